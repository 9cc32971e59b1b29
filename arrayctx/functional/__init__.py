"""``actx.grad``, ``actx.vmap`` and their kin: from a user's function on trees to :mod:`transforms`.

Each traces its function on stand-ins, has the body transformed, and puts the nodes that result in
place of the call. An eager context lends its arrays to a lazy one for that, in :mod:`.eager`.
"""
