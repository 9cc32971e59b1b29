"""Builds, allocates and launches on an OpenCL device. loopy generates the kernels."""
