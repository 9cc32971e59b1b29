"""From a graph to a plan: what is stored, what is fused, in which order and in which buffer.

:mod:`.fusion` groups nodes, :mod:`.nests` turns each group into a loop nest over scalar
expressions, the target arranges the loops of each nest as kernels, and :mod:`.plan` puts the
kernels in order and gives their buffers memory.
"""
