"""The data of loops: indices, scalar expressions, statements, nests and kernels."""
