"""The target of the JAX contexts: ``jax.jit`` traces an interpreter of the graph.

:mod:`.interpreter` is that interpreter, with :mod:`.control` for loops and branches, and
    :mod:`.functions`, :mod:`.library` and :mod:`.linalg` for functions. :mod:`.opaque` and
    :mod:`.overlap` keep XLA from changing results. :mod:`.callbacks`, :mod:`.polling` and
    :mod:`.interruptible` let a running program call Python, and let Ctrl-C stop it.
"""
