"""Trees of arrays."""
