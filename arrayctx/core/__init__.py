"""The lowest layer: errors, dtypes, shapes, tags and the descriptions of arrays."""
