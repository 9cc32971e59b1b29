"""What the keywords that NumPy lacks should do, in terms of NumPy: sizes, and ``descending``."""

import functools

import numpy as np


def _fitted(x, size, filler=None, axis=0):
    """*x* cut or filled up to *size*."""
    if size is None:
        return x
    rows = np.moveaxis(x, axis, 0)[:size]
    result = np.zeros((size, *rows.shape[1:]), x.dtype)
    result[...] = 0 if filler is None else filler
    result[: len(rows)] = rows
    return np.moveaxis(result, 0, axis)


def _sized(function):
    return lambda *args, size=None, fill_value=None: _fitted(function(*args), size, fill_value)


def _nonzero(a, size=None, fill_value=None):
    fillers = np.broadcast_to(fill_value, a.ndim)
    return tuple(_fitted(x, size, y) for x, y in zip(np.nonzero(a), fillers, strict=True))


def _compress(condition, a, axis=None, size=None, fill_value=None):
    return _fitted(np.compress(condition, a, axis), size, fill_value, axis or 0)


def _unique(x, index=0, inverse=0, return_counts=0, axis=None, size=None, fill_value=None, **rest):
    values, *extras = np.unique(x, True, True, True, axis, **rest)
    if fill_value is None and values.size:
        fill_value = values.take(0, axis)
    first = extras[0][0] if values.size else 0
    extras = [_fitted(extras[0], size, first), extras[1], _fitted(extras[2], size)]
    extras = [
        e for e, wanted in zip(extras, (index, inverse, return_counts), strict=True) if wanted
    ]
    values = _fitted(values, size, fill_value, axis or 0)
    return (values, *extras) if extras else values


def _bincount(x, weights=None, minlength=0, length=None):
    x = x if len(x) else np.zeros(0, int)
    return _fitted(np.bincount(x, weights, minlength), length)


def _repeat(a, repeats, axis=None, total_repeat_length=None):
    result = np.repeat(a, repeats, axis)
    if total_repeat_length is None:
        return result
    return _fitted(result, total_repeat_length, a.take(-1, axis), axis or 0)


def _argsort(a, axis=-1, *args, descending=False, **kwargs):
    if not descending:
        return np.argsort(a, axis, *args, **kwargs)
    ranks = np.unique(a, return_inverse=True)[1]
    return np.argsort(np.where(np.isnan(a), 1, -ranks), axis, stable=True)


def _sort(a, axis=-1, *args, descending=False, **kwargs):
    if not descending:
        return np.sort(a, axis, *args, **kwargs)
    return np.take_along_axis(a, _argsort(a, axis, descending=True), axis)


def _partition(whole):
    """Sorting is one way to partition. NumPy's own only says which calls are valid."""

    def reference(a, kth, axis=-1):
        np.partition(a, kth, axis)
        return whole(a, axis, stable=True)

    return reference


_distinct = functools.partial(_unique, equal_nan=False)

SIZED = {
    "argpartition": _partition(np.argsort),
    "argsort": _argsort,
    "argwhere": _sized(np.argwhere),
    "bincount": _bincount,
    "compress": _compress,
    "extract": _sized(np.extract),
    "flatnonzero": _sized(np.flatnonzero),
    "nonzero": _nonzero,
    "partition": _partition(np.sort),
    "repeat": _repeat,
    "sort": _sort,
    "unique": _unique,
    "unique_all": functools.partial(_distinct, index=True, inverse=True, return_counts=True),
    "unique_counts": functools.partial(_distinct, return_counts=True),
    "unique_inverse": functools.partial(_distinct, inverse=True),
    "unique_values": _distinct,
    "where": lambda *args, **kwargs: (_nonzero if len(args) == 1 else np.where)(*args, **kwargs),
}
