"""Transformations of graphs that users ask for: derivatives and batching.

Each takes a :class:`~arrayctx.graph.bodies.Body` and nodes for its parameters, and builds ordinary
nodes. So they compose in any order, and the rest of the compiler knows nothing of them.

:mod:`.forward` computes tangents by the rules in :mod:`.tangents`, and :mod:`.transpose` runs a
linear graph backwards. :mod:`.reverse` applies the two in turn, with a tape for each loop.
:mod:`.batching` implements ``vmap`` by the rules in :mod:`.batch_rules`.
"""
