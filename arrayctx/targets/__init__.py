"""Where graphs run: the NumPy interpreter, JAX, and OpenCL through loopy."""
