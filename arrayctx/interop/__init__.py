"""Conversions to and from the graphs of other libraries, each of which is optional."""
