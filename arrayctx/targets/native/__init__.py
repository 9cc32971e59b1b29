"""Graphs as shared libraries, built by a C compiler and run on our own pool of threads.

:mod:`.program` writes the C for a plan, :mod:`.toolchain` builds it, and :mod:`.runtime` loads it
and calls it. :mod:`.machine` says what the processor offers, and :mod:`.memory` gives the buffers.
"""
