"""Functions that rearrange one array."""

from __future__ import annotations

import math
import operator
from typing import Literal, SupportsIndex

import numpy as np

from arrayctx.core.shapes import (
    AxesLike,
    ShapeLike,
    as_shape,
    broadcast_shapes,
    integers,
    one_axis,
    removed_axes,
    resolve_reshape,
    several_axes,
)
from arrayctx.graph import Node, build
from arrayctx.namespace.routine import Indices, routine, unless_given
from arrayctx.namespace.sizes import known_value, repeated_positions

Order = Literal["C", "F", "A", "K"]


def _check_order(order: object, ndim: int) -> None:
    if order not in ("C", "F", None) and (order not in ("A", "K") or ndim > 1):
        raise ValueError(
            f"order must be 'C' or 'F', not {order!r}: 'A' and 'K' would depend on how a "
            "context lays out its memory"
        )


def _numpy_reshape(
    a: np.ndarray[tuple[int, ...]],
    /,
    shape: ShapeLike,
    order: Order = "C",
    *,
    copy: bool | None = None,
) -> object:
    _check_order(order, np.ndim(a))
    return np.reshape(a, shape, order="F" if order == "F" else "C", copy=copy)


@routine(_numpy_reshape, views=True)
def reshape(a: Node, /, shape: ShapeLike, order: Order = "C", *, copy: bool | None = None) -> Node:
    """The entries of *a* under another shape, in which one length may be -1."""
    _check_order(order, a.ndim)
    new = resolve_reshape(a.shape, shape)
    result = (
        transpose(build.reshape(transpose(a), new[::-1])) if order == "F" else build.reshape(a, new)
    )
    return build.copy(result) if copy else result


@routine(lambda a, order="C": _numpy_reshape(a, np.size(a), order), views=True)
def ravel(a: Node, order: Order = "C") -> Node:
    """The entries of *a* as a vector."""
    return reshape(a, a.size, order)


@routine(views=True)
def transpose(a: Node, axes: AxesLike = None) -> Node:
    """*a* with its axes in another order, by default reversed."""
    if axes is not None and len(integers(axes)) != a.ndim:
        raise ValueError(f"axes {axes} don't match an array of shape {a.shape}")
    return build.transpose(a, range(a.ndim)[::-1] if axes is None else several_axes(axes, a.ndim))


@routine(views=True)
def swapaxes(a: Node, axis1: SupportsIndex, axis2: SupportsIndex) -> Node:
    """*a* with two axes exchanged."""
    order = list(range(a.ndim))
    first, second = one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    order[first], order[second] = second, first
    return build.transpose(a, order)


@routine(views=True)
def matrix_transpose(x: Node, /) -> Node:
    """*x* with its last two axes exchanged."""
    if x.ndim < 2:
        raise ValueError(f"an array of shape {x.shape} is not a matrix or a stack of matrices")
    return swapaxes(x, -1, -2)


@routine(views=True)
def moveaxis(a: Node, source: ShapeLike, destination: ShapeLike) -> Node:
    """*a* with some axes in new places, and the others in their old order."""
    old, new = several_axes(source, a.ndim), several_axes(destination, a.ndim)
    if len(old) != len(new):
        raise ValueError("source and destination must name equally many axes")
    moved = dict(zip(new, old, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in old)
    return build.transpose(a, [moved[k] if k in moved else next(others) for k in range(a.ndim)])


@routine(views=True)
def squeeze(a: Node, axis: AxesLike = None) -> Node:
    """*a* without the given axes of length 1, by default without all of them."""
    ones = [k for k, n in enumerate(a.shape) if n == 1]
    dropped = ones if axis is None else removed_axes(axis, a.ndim)
    if any(a.shape[k] != 1 for k in dropped):
        raise ValueError(f"cannot squeeze axis {axis} out of shape {a.shape}: its length is not 1")
    kept = [k for k in range(a.ndim) if k not in dropped]
    return build.relabel(a, range(a.ndim), kept, tuple(a.shape[k] for k in kept))


@routine(views=True)
def expand_dims(a: Node, axis: ShapeLike) -> Node:
    """*a* with new axes of length 1."""
    ndim = a.ndim + len(integers(axis))
    new = several_axes(axis, ndim)
    old = [k for k in range(ndim) if k not in new]
    return build.relabel(
        a, old, range(ndim), tuple(1 if k in new else a.shape[old.index(k)] for k in range(ndim))
    )


@routine(views=True)
def broadcast_to(array: Node, shape: ShapeLike) -> Node:
    """*array* stretched to *shape*."""
    return build.broadcast_to(array, as_shape(shape))


@routine(views=True)
def broadcast_arrays(*args: Node) -> tuple[Node, ...]:
    """The arrays stretched to their common shape."""
    shape = broadcast_shapes(*(each.shape for each in args))
    return tuple(build.broadcast_to(each, shape) for each in args)


@routine(views=True)
def flip(m: Node, axis: AxesLike = None) -> Node:
    """*m* reversed along some axes, by default along all."""
    for each in several_axes(axis, m.ndim):
        m = build.slice_axis(m, each, slice(None, None, -1))
    return m


@routine()
def roll(a: Node, shift: ShapeLike, axis: AxesLike = None) -> Node:
    """*a* shifted periodically along some axes, or along its flattened entries."""
    if axis is None:
        return build.reshape(roll(ravel(a), shift, 0), a.shape)
    for by, along in np.broadcast(integers(shift), integers(axis)):
        a = build.roll(a, one_axis(along, a.ndim), int(by))
    return a


@routine(views=True)
def diagonal(
    a: Node, offset: SupportsIndex = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1
) -> Node:
    """A diagonal of the matrices along two axes, as the last axis of the result."""
    if a.ndim < 2:
        raise ValueError(f"an array of shape {a.shape} has no diagonal")
    rows, columns = several_axes((axis1, axis2), a.ndim)
    a = build.slice_axis(a, rows, slice(max(-operator.index(offset), 0), None))
    a = build.slice_axis(a, columns, slice(max(operator.index(offset), 0), None))
    others = [k for k in range(a.ndim) if k not in (rows, columns)]
    shape = (*(a.shape[k] for k in others), min(a.shape[rows], a.shape[columns]))
    return build.relabel(
        a, [rows if k == columns else k for k in range(a.ndim)], [*others, rows], shape
    )


@routine()
def tile(A: Node, reps: ShapeLike) -> Node:
    """*A* repeated as a whole, *reps* times along each axis."""
    ndim = max(A.ndim, len(as_shape(reps)))
    counts, lengths = ((1,) * (ndim - len(each)) + each for each in (as_shape(reps), A.shape))
    pairs = list(zip(counts, lengths, strict=True))
    spaced = build.reshape(A, tuple(n for _, length in pairs for n in (1, length)))
    copies = build.broadcast_to(spaced, tuple(n for pair in pairs for n in pair))
    return build.reshape(copies, tuple(map(math.prod, pairs)))


@routine(unless_given(np.repeat, "total_repeat_length"))
def repeat(
    a: Node,
    repeats: Indices,
    axis: SupportsIndex | None = None,
    *,
    total_repeat_length: SupportsIndex | None = None,
) -> Node:
    """*a* with each entry along *axis* repeated.

    If a compiled function computes the counts, *total_repeat_length* must fix the result's length.
    A shorter result is then padded with the last entry.
    """
    if axis is None or a.ndim == 0:
        a, axis = ravel(a), 0 if axis is None else axis
    along = one_axis(axis, a.ndim)
    if repeats.dtype.kind not in "iub":
        raise TypeError(f"repeat: the counts must be integers, not {repeats.dtype}")
    if repeats.ndim > 1:
        raise ValueError(f"repeat: the counts cannot have the shape {repeats.shape}")
    known = known_value(repeats) if total_repeat_length is None else None
    if known is None or known.size != 1:
        positions = repeated_positions(repeats, a.shape[along], total_repeat_length)
        rows = build.gather(moveaxis(a, along, 0), [positions], in_bounds=a.shape[along] > 0)
        return moveaxis(rows, 0, along)
    counts = as_shape(known.item())
    before, length, after = a.shape[:along], a.shape[along], a.shape[along + 1 :]
    copies = build.broadcast_to(expand_dims(a, along + 1), (*before, length, *counts, *after))
    return build.reshape(copies, (*before, length * counts[0], *after))
