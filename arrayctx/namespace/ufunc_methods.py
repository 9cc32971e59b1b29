"""``outer``, ``reduce``, ``accumulate`` and ``reduceat``, for the functions of two operands."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import BOOL, FLOAT64, INT64, DType, HostArray, sum_dtype, supported_dtype
from arrayctx.core.shapes import AxesLike, one_axis, removed_axes
from arrayctx.core.tags import CommonSubexpressionTag
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.build.segments import segment_sum
from arrayctx.namespace import reductions, skipping_nan
from arrayctx.namespace.joining import unstack
from arrayctx.namespace.routine import Indices, Routine
from arrayctx.namespace.semirings import logsumexp
from arrayctx.namespace.shape import expand_dims, moveaxis, squeeze
from arrayctx.namespace.shorthand import add, both, either, equal, isnan, less, subtract
from arrayctx.namespace.sizes import known_value, refuse_if
from arrayctx.ops import FUNCTIONS, identity_element

#: The ufuncs that the reduction primitives support, and the function that those use for each.
_PRIMITIVE = {
    **{name: name for name in ("add", "multiply", "maximum", "minimum")},
    "logical_or": "add",
    "logical_and": "multiply",
}
#: Other ufuncs that may be reduced in any order, and so in a tree of logarithmic depth.
_ASSOCIATIVE = {
    "fmax", "fmin", "hypot", "logaddexp", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor",
}  # fmt: skip
#: Any other ufunc takes one operation for each entry, so the axis may be at most this long.
MAX_IN_ORDER = 1000
#: About how many entries each node of such a tree combines.
BRANCHES = 8
#: This is true since NumPy 2.6.
_OUTER_KEEPS_NUMBERS_WEAK = np.add.outer(np.zeros(1, np.int8), 0).dtype == np.int8


@functools.cache
def method(function: Routine[..., Node], name: str) -> Routine[..., Node]:
    """The routine for the method *name* of the ufunc that *function* stands for."""
    ufunc: np.ufunc = getattr(np, function.name)

    def outer(A: Node, B: Node, /, *, dtype: DTypeLike | None = None) -> Node:
        """The function of each entry of *A* with each entry of *B*."""
        left = build.reshape(A, A.shape + (1,) * B.ndim) if A.ndim else A
        return function(left, B) if dtype is None else function(left, B, dtype=dtype)

    def reduce(
        array: Node,
        axis: AxesLike = 0,
        dtype: DTypeLike | None = None,
        out: None = None,
        keepdims: bool = False,
        initial: Node | None = None,
        where: Node | None = None,
    ) -> Node:
        """The entries along some axes, combined by the function."""
        x, axes = cast(array, _folded_dtype(ufunc, array, dtype)), removed_axes(axis, array.ndim)
        initial = initial and reductions.checked_initial(initial, x.dtype)
        result = _reduce(function, ufunc, x, axes, initial, reductions.checked_mask(where))
        return expand_dims(result, axes) if keepdims else result

    def accumulate(
        array: Node, axis: SupportsIndex = 0, dtype: DTypeLike | None = None, out: None = None
    ) -> Node:
        """The running results of combining the entries along an axis."""
        if array.ndim == 0:
            raise TypeError(f"{function.name}.accumulate() needs an array with an axis")
        x = cast(array, _folded_dtype(ufunc, array, dtype))
        return _accumulate(function, x, one_axis(axis, x.ndim))

    def reduceat(
        array: Node,
        indices: Indices,
        axis: SupportsIndex = 0,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Node:
        """Reduce each slice from one of the *indices* to the next, taking at least one entry."""
        if function.name not in {*_PRIMITIVE, *_ASSOCIATIVE}:
            raise TypeError(f"{function.name} depends on the order, and has no reduceat()")
        if array.ndim == 0 or indices.dtype.kind not in "iub":
            raise TypeError("reduceat() needs an array with an axis, and integer indices")
        if indices.ndim != 1:
            raise ValueError(f"reduceat() needs a vector of indices, not the shape {indices.shape}")
        rows = moveaxis(cast(array, _folded_dtype(ufunc, array, dtype)), axis, 0)
        return moveaxis(_reduce_at(function, rows, cast(indices, INT64)), 0, axis)

    builds: dict[str, Callable[..., Node]] = {
        "outer": outer,
        "reduce": reduce,
        "accumulate": accumulate,
        "reduceat": reduceat,
    }
    weak = name == "outer" and _OUTER_KEEPS_NUMBERS_WEAK
    return Routine(f"{function.name}.{name}", builds[name], getattr(ufunc, name), weak=weak)


def _folded_dtype(ufunc: np.ufunc, x: Node, dtype: DTypeLike | None) -> DType:
    """The dtype in which NumPy reduces *x* with *ufunc*."""
    if dtype is None and ufunc in (np.add, np.multiply):
        return sum_dtype(x.dtype)
    with np.errstate(all="ignore"):
        return supported_dtype(ufunc.reduce(np.ones(2, x.dtype), dtype=dtype).dtype)


def _reduce(
    function: Routine[..., Node],
    ufunc: np.ufunc,
    x: Node,
    axes: tuple[int, ...],
    initial: Node | None,
    where: Node | None,
) -> Node:
    name = function.name
    if name in _PRIMITIVE:
        return reductions.fold(_PRIMITIVE[name], x, axes, False, initial, where)
    if name in ("fmax", "fmin"):
        search = skipping_nan.nanmax if name == "fmax" else skipping_nan.nanmin
        return search(x, axes, initial=initial, where=where)
    if len(axes) > 1 and name not in _ASSOCIATIVE:
        raise ValueError(f"{name}.reduce() depends on the order, and so takes only one axis")
    kept = tuple(length for k, length in enumerate(x.shape) if k not in axes)
    count = math.prod(x.shape[k] for k in axes)

    def in_rows(entries: Node) -> Node:
        spread = build.broadcast_to(entries, x.shape)
        return build.reshape(moveaxis(spread, axes, range(len(axes))), (count, *kept))

    if ufunc.identity is not None:
        identity = build.constant(np.array(ufunc.identity).astype(x.dtype).flat[0])
        x = build.where(where, x, identity) if where else x
        if name == "logaddexp":
            total = logsumexp(x, axes)
        elif name == "logical_xor":
            total = cast(pointwise("bitwise_and", reductions.count_nonzero(x, axes), 1), BOOL)
        else:
            total = _tree_reduce(function, in_rows(x), identity)
        return function(initial or identity, total)
    if initial is None and (where or count == 0):
        raise ValueError(f"{name} has no identity to reduce a mask or no entries to: pass initial=")
    entries = _entries_in_order(name, in_rows(x), 0)
    masks = unstack(in_rows(where)) if where else ()
    result = build.broadcast_to(initial, kept) if initial else entries.pop(0)
    for k, entry in enumerate(entries):
        combined = function(result, entry)
        result = build.where(masks[k], combined, result) if where else combined
    return result


def _tree_reduce(function: Routine[..., Node], rows: Node, identity: Node) -> Node:
    """Reduce the first axis of *rows* in a tree, with an associative *function*."""
    if rows.shape[0] == 0:
        return build.broadcast_to(identity, rows.shape[1:])
    while (count := rows.shape[0]) > 1:
        width = max(count // BRANCHES, 1)
        end = count - count % width
        parts = [build.slice_axis(rows, 0, slice(k, k + width)) for k in range(0, end, width)]
        rest = build.slice_axis(rows, 0, slice(end, None))
        rows = _stored(build.concatenate([functools.reduce(function, parts), rest], 0))
    return squeeze(rows, 0)


def _stored(level: Node) -> Node:
    """Mark a *level* of a tree to be stored.

    If the levels were fused, they would be one expression with a term for each entry.
    """
    return level.tagged(frozenset({CommonSubexpressionTag()}))


def _entries_in_order(name: str, x: Node, axis: int) -> list[Node]:
    if x.shape[axis] > MAX_IN_ORDER:
        raise ValueError(
            f"{name} must combine entries one after another, and {x.shape[axis]} are more than "
            f"{MAX_IN_ORDER}: write that loop with actx.scan"
        )
    return list(unstack(x, axis=axis))


def _accumulate(function: Routine[..., Node], x: Node, axis: int) -> Node:
    name, length = function.name, x.shape[axis]
    if name in _PRIMITIVE or length < 2:
        return build.scan(_PRIMITIVE.get(name, "add"), x, axis)

    def part(start: int | None, stop: int | None) -> Node:
        return build.slice_axis(x, axis, slice(start, stop))

    if name == "subtract":
        terms = [part(0, 1), pointwise("negative", part(1, None))]
        return build.scan("add", build.concatenate(terms, axis), axis)
    if name in ("fmax", "fmin") and x.dtype.kind != "c":
        extremum, missing = "maximum" if name == "fmax" else "minimum", isnan(x)
        filled = build.where(missing, identity_element(FUNCTIONS[extremum], x.dtype), x)
        found = build.scan(extremum, filled, axis)
        return build.where(build.scan("multiply", missing, axis), x, found)
    if name in _ASSOCIATIVE:
        for reach in (1 << k for k in range((length - 1).bit_length())):
            later = function(part(None, -reach), part(reach, None))
            x = _stored(build.concatenate([part(None, reach), later], axis))
        return x
    results = itertools.accumulate(_entries_in_order(name, x, axis), function)
    return build.concatenate([expand_dims(each, axis) for each in results], axis)


def _reduce_at(function: Routine[..., Node], rows: Node, starts: Node) -> Node:
    """``reduceat`` along the first axis.

    The slices may overlap, so this uses a segment tree: each slice takes at most two rows from each
    level of a tree of pairs.
    """
    count, shape = rows.shape[0], (starts.size, *rows.shape[1:])
    outside = either(less(starts, 0), less(count - 1, starts))
    problem = f"an index of reduceat() is out of bounds for an axis of size {count}"
    starts = refuse_if(outside, problem, starts, IndexError)
    if count == 0 or 0 in shape:
        return build.fail_if(outside, IndexError, problem, build.full(shape, 0, rows.dtype))
    known = known_value(starts)
    if known is not None and (found := _reduce_at_rising(function, rows, known)):
        return found

    def taken(level: Node, positions: Node) -> Node:
        inside = pointwise("minimum", pointwise("maximum", positions, 0), level.shape[0] - 1)
        return build.gather(level, [inside], in_bounds=True)

    ends = [build.slice_axis(starts, 0, slice(1, None)), build.full((1,), count, INT64)]
    result, stops = taken(rows, starts), _stored(build.concatenate(ends, 0))
    for depth in range(count.bit_length() - 1):
        if depth:
            even, odd = (build.slice_axis(rows, 0, slice(k, k - 1 or None, 2)) for k in range(2))
            rows = _stored(function(even, odd))
        # What is left of the slice after its first row, in the rows of this level.
        low = add(pointwise("right_shift", starts, depth), 1)
        high = pointwise("right_shift", stops, depth)
        for end, position in (low, low), (high, subtract(high, 1)):
            is_single = both(less(low, high), equal(pointwise("bitwise_and", end, 1), 1))
            is_single = expand_dims(is_single, range(1, rows.ndim))
            result = build.where(is_single, function(result, taken(rows, position)), result)
    return result


def _reduce_at_rising(function: Routine[..., Node], rows: Node, starts: HostArray) -> Node | None:
    """``reduceat`` in one pass for known, increasing *starts*, or None if that is not possible.

    The starts must be evenly spaced, unless the reduction is a sum.
    """
    edges = np.append(starts, rows.shape[0]).astype(np.int64)
    lengths, terms = np.diff(edges), build.slice_axis(rows, 0, slice(int(edges[0]), None))
    if lengths.min() <= 0:
        return None
    if function.name in _PRIMITIVE and len(set(lengths[:-1].tolist())) == 1:
        count, length = len(lengths) - int(lengths[-1] != lengths[0]), int(lengths[0])
        even, last = (
            build.slice_axis(terms, 0, part)
            for part in (slice(count * length), slice(count * length, None))
        )
        groups = [build.reshape(even, (count, length, *rows.shape[1:]))]
        groups += [expand_dims(last, 0)] if last.size else []
        folded = [build.reduce(_PRIMITIVE[function.name], each, [1]) for each in groups]
        return build.concatenate(folded, 0)
    if function.name != "add" or rows.dtype.kind == "b":
        return None
    wide = np.promote_types(rows.dtype, FLOAT64) if rows.dtype.kind in "fc" else rows.dtype
    return cast(segment_sum(cast(terms, wide), build.from_host(edges - edges[0])), rows.dtype)
