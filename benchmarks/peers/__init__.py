"""The workloads as C and as numba loops."""
