"""Caches and other plumbing that knows nothing of graphs."""
