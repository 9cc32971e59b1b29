"""Reductions that leave NaN out."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import supported_dtype
from arrayctx.core.shapes import AxesLike
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.namespace import reductions
from arrayctx.namespace.routine import routine
from arrayctx.namespace.shorthand import both, divide, isnan, less, subtract
from arrayctx.namespace.sizes import known_value

_reduction = functools.partial(routine, on_scalars=True, collapse="flatten")


def _filled(a: Node, value: float) -> Node:
    """*a* with *value* for NaN. An infinite *value* fills both parts of a complex number."""
    if a.dtype.kind not in "fc":
        return a
    whole = complex(value, value) if a.dtype.kind == "c" and math.isinf(value) else value
    return build.where(isnan(a), whole, a)


def _counted(a: Node, where: Node | None) -> Node:
    """The mask of the entries that are not NaN and that *where* selects."""
    present = pointwise("logical_not", isnan(a))
    return both(present, where) if where else present


def _require_inexact(a: Node, dtype: DTypeLike | None) -> None:
    if dtype is not None and supported_dtype(dtype).kind not in "fc":
        raise TypeError(f"the mean of {a.dtype} without NaN needs an inexact dtype, not {dtype}")


@_reduction()
def nansum(
    a: Node,
    axis: AxesLike = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: Node | None = None,
    where: Node | None = None,
) -> Node:
    """The sum over some axes, with NaN as 0."""
    return reductions.sum_(_filled(a, 0), axis, dtype, None, keepdims, initial, where)


@_reduction()
def nanprod(
    a: Node,
    axis: AxesLike = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: Node | None = None,
    where: Node | None = None,
) -> Node:
    """The product over some axes, with NaN as 1."""
    return reductions.prod(_filled(a, 1), axis, dtype, None, keepdims, initial, where)


@routine()
def nancumsum(
    a: Node, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None, out: None = None
) -> Node:
    """The running sum, with NaN as 0."""
    return reductions.cumsum(_filled(a, 0), axis, dtype)


@routine()
def nancumprod(
    a: Node, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None, out: None = None
) -> Node:
    """The running product, with NaN as 1."""
    return reductions.cumprod(_filled(a, 1), axis, dtype)


@_reduction()
def nanmax(
    a: Node,
    axis: AxesLike = None,
    out: None = None,
    keepdims: bool = False,
    initial: Node | None = None,
    where: Node | None = None,
) -> Node:
    """The greatest entry along some axes. It is NaN only if all are."""
    return _extremum("maximum", a, axis, keepdims, initial, where)


@_reduction()
def nanmin(
    a: Node,
    axis: AxesLike = None,
    out: None = None,
    keepdims: bool = False,
    initial: Node | None = None,
    where: Node | None = None,
) -> Node:
    """The least entry along some axes. It is NaN only if all are."""
    return _extremum("minimum", a, axis, keepdims, initial, where)


def _extremum(
    name: str, a: Node, axis: AxesLike, keepdims: bool, initial: Node | None, where: Node | None
) -> Node:
    """The ``maximum`` or ``minimum`` of those entries, and of *initial*, that are not NaN."""
    if a.dtype.kind not in "fc":
        return reductions.fold(name, a, axis, keepdims, initial, where)
    identity = -math.inf if name == "maximum" else math.inf
    initial = initial and reductions.checked_initial(initial, a.dtype)
    start = initial and _filled(initial, identity)
    found = reductions.fold(name, _filled(a, identity), axis, keepdims, start, where)
    if initial and (known := known_value(initial)) is not None and not np.isnan(known):
        return found
    all_nan = reductions.all_(isnan(a), axis, keepdims=keepdims, where=where)
    return build.where(both(all_nan, isnan(initial)) if initial else all_nan, math.nan, found)


@_reduction()
def nanargmax(
    a: Node, axis: SupportsIndex | None = None, out: None = None, *, keepdims: bool = False
) -> Node:
    """The first index of the greatest entry. If all are NaN, that is a ``ValueError``."""
    return _index_of(reductions.argmax, -math.inf, a, axis, keepdims)


@_reduction()
def nanargmin(
    a: Node, axis: SupportsIndex | None = None, out: None = None, *, keepdims: bool = False
) -> Node:
    """The first index of the least entry. If all are NaN, that is a ``ValueError``."""
    return _index_of(reductions.argmin, math.inf, a, axis, keepdims)


def _index_of(
    search: Callable[..., Node], filler: float, a: Node, axis: SupportsIndex | None, keepdims: bool
) -> Node:
    found = search(_filled(a, filler), axis, keepdims=keepdims)
    if a.dtype.kind not in "fc":
        return found
    all_nan = reductions.all_(isnan(a), axis)
    return build.fail_if(all_nan, ValueError, "All-NaN slice encountered", found)


@_reduction()
def nanmean(
    a: Node,
    axis: AxesLike = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Node | None = None,
) -> Node:
    """The mean of the entries along some axes that are not NaN."""
    if a.dtype.kind in "fc":
        _require_inexact(a, dtype)
        where = _counted(a, where)
    return reductions.mean(a, axis, dtype, keepdims=keepdims, where=where)


@_reduction()
def nanvar(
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
    """The variance of the entries along some axes that are not NaN."""
    if a.dtype.kind not in "fc" or (ddof and correction is not None):
        return reductions.var(
            a, axis, dtype, None, ddof, keepdims, where=where, correction=correction
        )
    counted = _counted(a, where)
    centre = nanmean(a, axis, dtype, keepdims=True, where=where)
    squares = reductions.squared_modulus(build.where(counted, subtract(a, centre), 0))
    total = reductions.sum_(squares, axis, dtype, keepdims=keepdims)
    count = reductions.count_nonzero(counted, axis, keepdims=keepdims)
    freedom = subtract(count, float(correction or ddof))
    return cast(divide(total, build.where(less(0, freedom), freedom, math.nan)), total.dtype)


@_reduction()
def nanstd(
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
    """The standard deviation of the entries along some axes that are not NaN."""
    variance = nanvar(a, axis, dtype, None, ddof, keepdims, where=where, correction=correction)
    return cast(pointwise("sqrt", variance), variance.dtype)
