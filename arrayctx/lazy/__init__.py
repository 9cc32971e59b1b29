"""Deferred evaluation: the lazy array, its context, and the tracing behind ``compile``."""
