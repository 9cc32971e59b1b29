"""Kernels as source text.

:mod:`.listing` gives names to everything in a kernel. :mod:`.c_kernel` prints such a listing as C,
and :mod:`.loopy_kernel` as OpenCL C. Both take the scalar functions from :mod:`.functions`.
"""
