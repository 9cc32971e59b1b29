"""Linear algebra on stacks of matrices: LAPACK's functions, and generated code for small ones."""
