"""``actx.np``, written once over the primitives of the graph."""
