"""Array containers: trees of arrays, with their protocol, traversal and arithmetic."""
