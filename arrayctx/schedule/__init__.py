"""Scheduling, from a graph to a plan: what is stored, what is fused, in which order and buffer.

:mod:`.fusion` groups nodes, and :mod:`.nests` turns each group into a loop nest over scalar
expressions. A target's loop schedule arranges each nest as kernels. :mod:`.plan` runs those steps,
orders the kernels, and gives their buffers memory.
"""
