"""Takes a graph through the compiler to a program, caches that, and runs it."""
