"""NumPy's writes and views on a lazy context that was made with ``mutable=True``.

An array is then a handle to a value. A *view* is a handle with a link to its *base*, the array that
owns the memory. A write gives the base a new value, which is a functional update of the old, so the
graph itself has no writes::

    u[1:] += v
    # becomes
    u = update(u, u[1:] + v)

PyTorch calls this functionalization.
"""
