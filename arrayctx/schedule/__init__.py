"""Scheduling, from a graph to a plan: what is stored, what is fused, in which order and buffer.

:mod:`.plan` is the driver. It has :mod:`.regions` schedule the graph, and each body of a loop or
branch, in these steps:

1. :mod:`.fusion` groups the nodes, and :mod:`.nests` turns each group into a loop nest.
2. :mod:`.ordering` orders the nests, and runs copy elision, :mod:`.tiling` and donation on them.
3. The target's loop schedule, from :mod:`arrayctx.loops`, arranges each nest as kernels.
4. :mod:`.merging` joins small kernels, and :mod:`.spilling` keeps their arrays within a stack.

:mod:`.memory` then assigns the temporaries to blocks of memory. A graph that communicates is first
cut by :mod:`.stages` into parts that do not.
"""
