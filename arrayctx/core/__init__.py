"""What every layer speaks of: errors, dtypes, shapes, tags and the descriptions of arrays."""
