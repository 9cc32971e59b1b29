"""``actx.np``, written once in terms of the primitives of the graph.

``routine.py`` says how a function is defined, ``names.py`` lists the functions, and ``dispatch.py``
takes a call to a context. Most other modules define the routines for one topic.

Two idioms recur in the routines. A node is always true, so ``if weights:`` and ``dx or default``
test only whether an argument was given. And ``cast(x, x.dtype)`` turns a weak Python number into an
ordinary 0-d array.
"""
