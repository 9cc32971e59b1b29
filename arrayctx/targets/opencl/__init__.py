"""Graphs as OpenCL programs, generated through loopy.

A nest gets its loops from :mod:`.cpu`, becomes a list of statements in :mod:`.listing` and a
loopy kernel in :mod:`.loopy_kernel`, is built by :mod:`.builder` and run by :mod:`.executable`.
"""
