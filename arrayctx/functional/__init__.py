"""``actx.grad``, ``actx.vmap`` and the like, on users' functions and trees of arrays.

Each traces its function on placeholders, has :mod:`arrayctx.transforms` transform that graph, and
puts the resulting nodes in place of the call. An eager context lends its arrays to a lazy one for
that, in :mod:`.eager`.
"""
