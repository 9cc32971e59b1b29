"""Functions that a library computes, such as an FFT or a large factorisation.

Each is a callee that knows its own derivative and batching. In a graph it is a ``Call``.
"""
