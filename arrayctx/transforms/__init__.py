"""Transformations of graphs that users ask for: derivatives and batching.

Each takes a :class:`~arrayctx.graph.bodies.Body` and nodes for its parameters, and builds ordinary
nodes. So they compose in any order, and the rest of the compiler knows nothing of them.

:mod:`.forward` has a forward rule for each primitive, and :mod:`.transpose` a rule for each linear
one. :mod:`.reverse` is the one and then the other, with a tape for each loop.
"""
