"""Reductions and cumulative operations."""

from __future__ import annotations

import functools
import math
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import BOOL, INT64, DType, inexact_dtype, sum_dtype, supported_dtype
from arrayctx.core.shapes import AxesLike, one_axis, removed_axes, several_axes
from arrayctx.graph import Constant, Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.build.gathers import picked, positions_along
from arrayctx.namespace.pointwise import both_nan, imag, isclose, real
from arrayctx.namespace.routine import routine
from arrayctx.namespace.shape import expand_dims, ravel
from arrayctx.ops import FUNCTIONS, identity_element

#: From this length on, the place of an extreme is found without a second pass over all entries.
MIN_BLOCKED_SEARCH = 1 << 14

_reduction = functools.partial(routine, weak=True, on_scalars=True, collapse="flatten")


def fold(
    name: str,
    x: Node,
    axis: AxesLike,
    keepdims: bool,
    initial: Node | None = None,
    where: Node | None = None,
) -> Node:
    """Reduce *x* with the scalar function *name*, in the dtype of *x*, as ``ufunc.reduce`` does."""
    x = cast(x, x.dtype)
    axes, where = removed_axes(axis, x.ndim), checked_mask(where)
    if (
        name in ("maximum", "minimum")
        and initial is None
        and (where or 0 in [x.shape[k] for k in axes])
    ):
        cause = "a where= mask" if where else f"an empty axis of an array of shape {x.shape}"
        raise ValueError(f"the {name} over {cause} has no identity: pass initial=")
    if where:
        x = build.where(
            build.broadcast_to(where, x.shape), x, identity_element(FUNCTIONS[name], x.dtype)
        )
    result = build.reduce(name, x, axes)
    if initial:
        result = pointwise(name, checked_initial(initial, x.dtype), result)
    return expand_dims(result, axes) if keepdims else result


def checked_mask(where: Node | None) -> Node | None:
    """The ``where=`` of a reduction, or None if it is NumPy's default, True."""
    if where is None:
        return None
    if where.dtype != BOOL:
        raise TypeError(f"where= must be boolean, not {where.dtype}")
    return None if not where.ndim and isinstance(where.op, Constant) and where.op.value else where


def checked_initial(initial: Node, dtype: DType) -> Node:
    """The ``initial=`` of a reduction, converted to the dtype in which that is computed."""
    if initial.ndim:
        raise ValueError(f"initial= must be one number, not an array of shape {initial.shape}")
    return cast(initial, dtype)


def _widened(a: Node, dtype: DTypeLike | None) -> Node:
    """*a* in the dtype of its sum or product: *dtype* if given, and else NumPy's default."""
    return cast(cast(a, a.dtype), sum_dtype(a.dtype) if dtype is None else supported_dtype(dtype))


@_reduction()
def sum_(
    a: Node,
    axis: AxesLike = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: Node | None = None,
    where: Node | None = None,
) -> Node:
    """The sum over some axes, by default over all."""
    return fold("add", _widened(a, dtype), axis, keepdims, initial, where)


@_reduction()
def prod(
    a: Node,
    axis: AxesLike = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: Node | None = None,
    where: Node | None = None,
) -> Node:
    """The product over some axes, by default over all."""
    return fold("multiply", _widened(a, dtype), axis, keepdims, initial, where)


@_reduction()
def max_(
    a: Node,
    axis: AxesLike = None,
    out: None = None,
    keepdims: bool = False,
    initial: Node | None = None,
    where: Node | None = None,
) -> Node:
    """The greatest entry along some axes. It is NaN if any entry is."""
    return fold("maximum", a, axis, keepdims, initial, where)


@_reduction()
def min_(
    a: Node,
    axis: AxesLike = None,
    out: None = None,
    keepdims: bool = False,
    initial: Node | None = None,
    where: Node | None = None,
) -> Node:
    """The least entry along some axes. It is NaN if any entry is."""
    return fold("minimum", a, axis, keepdims, initial, where)


@_reduction()
def all_(
    a: Node,
    axis: AxesLike = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Node | None = None,
) -> Node:
    """Whether all entries along some axes are true, that is, not zero."""
    return fold("multiply", cast(a, BOOL), axis, keepdims, None, where)


@_reduction()
def any_(
    a: Node,
    axis: AxesLike = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Node | None = None,
) -> Node:
    """Whether any entry along some axes is true, that is, not zero."""
    return fold("add", cast(a, BOOL), axis, keepdims, None, where)


@_reduction()
def count_nonzero(a: Node, axis: AxesLike = None, *, keepdims: bool = False) -> Node:
    """How many entries along some axes are not zero."""
    return fold("add", cast(cast(a, BOOL), INT64), axis, keepdims)


@_reduction()
def mean(
    a: Node,
    axis: AxesLike = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Node | None = None,
) -> Node:
    """The arithmetic mean along some axes."""
    total = sum_(a, axis, _mean_dtype(a, dtype), keepdims=keepdims, where=where)
    return _averaged(total, a, axis, keepdims, where)


@_reduction()
def var(
    a: Node,
    axis: AxesLike = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Node | None = None,
    correction: float | None = None,
) -> Node:
    """The variance along some axes, with ``count - ddof`` as the divisor."""
    if ddof and correction is not None:
        raise ValueError("ddof and correction mean the same: pass only one of them")
    centre = mean(a, axis, dtype, keepdims=True, where=where)
    deviation = pointwise("subtract", cast(a, a.dtype), centre)
    total = sum_(squared_modulus(deviation), axis, dtype, keepdims=keepdims, where=where)
    return _averaged(total, a, axis, keepdims, where, correction or ddof)


@_reduction()
def std(
    a: Node,
    axis: AxesLike = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Node | None = None,
    correction: float | None = None,
) -> Node:
    """The standard deviation along some axes."""
    variance = var(a, axis, dtype, None, ddof, keepdims, where=where, correction=correction)
    return cast(pointwise("sqrt", variance), variance.dtype)


def squared_modulus(x: Node) -> Node:
    """``abs(x) ** 2``, without the square root."""
    square = pointwise("square", real(x))
    return pointwise("add", square, pointwise("square", imag(x))) if x.dtype.kind == "c" else square


def _mean_dtype(a: Node, dtype: DTypeLike | None) -> DType:
    return inexact_dtype(a.dtype) if dtype is None else supported_dtype(dtype)


def _averaged(
    total: Node, a: Node, axis: AxesLike, keepdims: bool, where: Node | None, ddof: float = 0
) -> Node:
    """*total* divided by the number of entries of *a* that went into it, less *ddof*."""
    if where:
        counts = count_nonzero(build.broadcast_to(where, a.shape), axis, keepdims=keepdims)
        divisor = pointwise("maximum", pointwise("subtract", counts, float(ddof)), 0)
    else:
        count = math.prod(a.shape[k] for k in several_axes(axis, a.ndim))
        divisor = build.constant(float(max(count - ddof, 0)))
    return cast(pointwise("divide", total, divisor), total.dtype)


@_reduction()
def argmax(
    a: Node, axis: SupportsIndex | None = None, out: None = None, *, keepdims: bool = False
) -> Node:
    """The first index of the greatest entry, along an axis or among all. NaN counts as greatest."""
    return _first_index_of("maximum", a, axis, keepdims)


@_reduction()
def argmin(
    a: Node, axis: SupportsIndex | None = None, out: None = None, *, keepdims: bool = False
) -> Node:
    """The first index of the least entry, along an axis or among all. NaN counts as least."""
    return _first_index_of("minimum", a, axis, keepdims)


def _first_index_of(extremum: str, a: Node, axis: SupportsIndex | None, keepdims: bool) -> Node:
    if axis is None or a.ndim == 0:
        found = _first_index_of(extremum, ravel(a), 0 if axis is None else axis, False)
        return build.reshape(found, (1,) * a.ndim) if keepdims else found
    along = one_axis(axis, a.ndim)
    length = a.shape[along]
    if length == 0:
        raise ValueError(f"an empty axis of an array of shape {a.shape} has no {extremum}")
    if length >= MIN_BLOCKED_SEARCH and math.prod(a.shape[along + 1 :]) == 1:
        found = _search_by_blocks(extremum, build.reshape(a, a.shape[: along + 1]))
    else:
        found = _search(extremum, a, along)
    kept = (*a.shape[:along], *[1] * bool(keepdims), *a.shape[along + 1 :])
    return build.reshape(found, kept)


def _search(extremum: str, a: Node, axis: int) -> Node:
    """The first index of the extreme along *axis*: one pass finds the value, and one the index.

    The indices are about as wide as the entries of *a*, so that both fill a vector register alike.
    """
    length = a.shape[axis]
    dtype = np.promote_types(np.min_scalar_type(-length - 1), f"i{min(a.itemsize, 4)}")
    hit = pointwise("equal", a, fold(extremum, a, axis, keepdims=True))
    positions = cast(positions_along(a, axis), dtype)
    candidates = build.where(pointwise("logical_or", hit, pointwise("isnan", a)), positions, length)
    return cast(fold("minimum", candidates, axis, keepdims=True), INT64)


def _search_by_blocks(extremum: str, a: Node) -> Node:
    """Like :func:`_search` along the last axis, in about one pass.

    That pass finds the extreme of each block. Only the best block is read again.
    """
    *outer, length = a.shape
    axis, width = len(outer), 2 << (length.bit_length() // 2)
    whole = build.slice_axis(a, axis, slice(length - length % width))
    blocks = [build.reshape(whole, (*outer, length // width, width))]
    if length % width:  # The last block overlaps the one before.
        blocks.append(expand_dims(build.slice_axis(a, axis, slice(-width, None)), axis))
    extremes = build.concatenate([fold(extremum, x, -1, keepdims=False) for x in blocks], axis)
    start = pointwise("multiply", _search(extremum, extremes, axis), width)
    start = pointwise("minimum", start, length - width)
    best = picked(a, pointwise("add", start, build.iota(width)), axis)
    return pointwise("add", start, _search(extremum, best, axis))


@routine()
def cumsum(
    a: Node, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None, out: None = None
) -> Node:
    """The running sum along an axis, or along the flattened entries."""
    return _running("add", _widened(a, dtype), axis)


@routine()
def cumprod(
    a: Node, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None, out: None = None
) -> Node:
    """The running product along an axis, or along the flattened entries."""
    return _running("multiply", _widened(a, dtype), axis)


@routine(None)
def cumulative_sum(
    x: Node,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    include_initial: bool = False,
) -> Node:
    """The running sum along an axis. With *include_initial*, it starts with a zero."""
    return _cumulative("add", _widened(x, dtype), axis, include_initial)


@routine(None)
def cumulative_prod(
    x: Node,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    include_initial: bool = False,
) -> Node:
    """The running product along an axis. With *include_initial*, it starts with a one."""
    return _cumulative("multiply", _widened(x, dtype), axis, include_initial)


def _running(name: str, x: Node, axis: SupportsIndex | None) -> Node:
    if axis is None or x.ndim == 0:
        x = ravel(x)
    return build.scan(name, x, one_axis(0 if axis is None else axis, x.ndim))


def _cumulative(name: str, x: Node, axis: SupportsIndex | None, include_initial: bool) -> Node:
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} needs an axis to accumulate along")
    result = _running(name, x, axis)
    along = one_axis(0 if axis is None else axis, result.ndim)
    layer = (*result.shape[:along], int(include_initial), *result.shape[along + 1 :])
    return build.concatenate(
        [build.full(layer, identity_element(FUNCTIONS[name], x.dtype), x.dtype), result], along
    )


@routine(on_scalars=True, collapse="logical_and")
def array_equal(a1: Node, a2: Node, equal_nan: bool = False) -> Node:
    """Whether two arrays have the same shape and entries, as a 0-d array."""
    if a1.shape != a2.shape:
        return build.full((), False, BOOL)
    same = pointwise("equal", a1, a2)
    return all_(pointwise("logical_or", same, both_nan(a1, a2)) if equal_nan else same)


@routine(weak=True, on_scalars=True, collapse="logical_and")
def allclose(
    a: Node, b: Node, rtol: Node | None = None, atol: Node | None = None, equal_nan: bool = False
) -> Node:
    """Whether :func:`isclose` holds everywhere, as a 0-d array."""
    return all_(isclose(a, b, rtol, atol, equal_nan))
