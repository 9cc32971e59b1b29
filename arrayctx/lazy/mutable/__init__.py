"""NumPy's writes and views on a lazy context that was made with ``mutable=True``.

An array is then a handle to a value. A view is a handle with a link to its base, and a write gives
the base a new value, which is a functional update of the old. The graph knows nothing of it::

    u[1:] += v
    # becomes
    u = update(u, u[1:] + v)

PyTorch calls this functionalization.
"""
