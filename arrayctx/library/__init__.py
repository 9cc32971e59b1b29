"""Functions that a library computes, such as an FFT or a large factorisation.

In a graph each is one ``Call`` node, whose callee has its own rules for derivatives and batching. A
target may later expand the call into primitives.
"""
