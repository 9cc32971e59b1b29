"""Routines such as ``nonzero`` and ``unique``, whose result's length depends on the data.

A compiled function needs fixed shapes, so each routine takes a ``size=``. Entries beyond that size
are dropped, and missing ones are filled with ``fill_value``.
"""

from __future__ import annotations

import math
from typing import Generic, NamedTuple, SupportsIndex, TypeVar

import numpy as np

from arrayctx.core.dtypes import BOOL, INT64, Scalar
from arrayctx.core.shapes import one_axis
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.library.sorting import sorted_along
from arrayctx.namespace.routine import Table, routine, unless_given
from arrayctx.namespace.shape import moveaxis, ravel
from arrayctx.namespace.sizes import refuse_if, static_size, total, true_positions, unraveled
from arrayctx.namespace.sorting import lexsort

T = TypeVar("T")


class _TrueEntries:
    """The positions at which a boolean vector is true, cut or padded to a fixed size."""

    def __init__(self, mask: Node, size: SupportsIndex | None) -> None:
        self.count = total(mask)
        self.size = static_size(size, self.count)
        self.positions = true_positions(mask, self.size)

    def padded(self, values: Node, fill_value: Node | Scalar | None) -> Node:
        """*values* with *fill_value*, by default 0, in the rows beyond the count."""
        rows = build.reshape(build.iota(self.size), (self.size, *[1] * (values.ndim - 1)))
        filler = cast(build.constant(0 if fill_value is None else fill_value), values.dtype)
        filler = build.broadcast_to(filler, values.shape)
        return build.where(pointwise("less", rows, self.count), values, filler)

    def rows(self, x: Node, fill_value: Node | Scalar | None) -> Node:
        """The rows of *x* at these positions, padded with *fill_value*."""
        if x.shape[0] == 0:
            return self.padded(build.full((self.size, *x.shape[1:]), 0, x.dtype), fill_value)
        return self.padded(build.gather(x, [self.positions], in_bounds=True), fill_value)


def _indices(a: Node, size: SupportsIndex | None, fill_value: Node | None) -> list[Node]:
    chosen = _TrueEntries(ravel(cast(a, BOOL)), size)
    indices = unraveled(chosen.positions, tuple(max(n, 1) for n in a.shape))
    if fill_value is None:
        return indices
    if fill_value.shape not in ((), (a.ndim,)):
        raise ValueError(f"fill_value must be one index, or one for each of the {a.ndim} axes")
    fillers = build.broadcast_to(fill_value, (a.ndim,))
    return [
        chosen.padded(each, build.slice_axis(fillers, 0, slice(k, k + 1)))
        for k, each in enumerate(indices)
    ]


@routine(unless_given(np.nonzero, "size", "fill_value"))
def nonzero(
    a: Node, *, size: SupportsIndex | None = None, fill_value: Table | None = None
) -> tuple[Node, ...]:
    """For each axis, the indices of the entries that are not zero."""
    if a.ndim == 0:
        raise ValueError("nonzero needs an array with at least one axis")
    return tuple(_indices(a, size, fill_value))


@routine(unless_given(np.flatnonzero, "size", "fill_value"))
def flatnonzero(
    a: Node, *, size: SupportsIndex | None = None, fill_value: Table | None = None
) -> Node:
    """The positions of the flattened entries that are not zero."""
    return _indices(ravel(a), size, fill_value)[0]


@routine(unless_given(np.argwhere, "size", "fill_value"))
def argwhere(
    a: Node, *, size: SupportsIndex | None = None, fill_value: Table | None = None
) -> Node:
    """A row of indices for each entry that is not zero."""
    columns = [build.reshape(each, (each.size, 1)) for each in _indices(a, size, fill_value)]
    return build.slice_axis(build.concatenate(columns, 1), 1, slice(a.ndim))


@routine(unless_given(np.compress, "size", "fill_value"))
def compress(
    condition: Table,
    a: Node,
    axis: SupportsIndex | None = None,
    out: None = None,
    *,
    size: SupportsIndex | None = None,
    fill_value: Node | None = None,
) -> Node:
    """The slices of *a* along an axis, or its flattened entries, for which a vector is true."""
    if condition.ndim != 1:
        raise ValueError(f"condition must be a vector, not an array of shape {condition.shape}")
    if axis is None or a.ndim == 0:
        a = ravel(a)
    along = one_axis(0 if axis is None else axis, a.ndim)
    mask, length = cast(condition, BOOL), a.shape[along]
    beyond = build.slice_axis(mask, 0, slice(length, None))
    problem = f"condition is true beyond the {length} entries of axis {along}"
    mask = refuse_if(beyond, problem, build.slice_axis(mask, 0, slice(length)), IndexError)
    return moveaxis(_TrueEntries(mask, size).rows(moveaxis(a, along, 0), fill_value), 0, along)


@routine(unless_given(np.extract, "size", "fill_value"))
def extract(
    condition: Table,
    arr: Node,
    *,
    size: SupportsIndex | None = None,
    fill_value: Node | None = None,
) -> Node:
    """``arr[condition]``, for a mask of the same shape."""
    return compress(ravel(condition), ravel(arr), size=size, fill_value=fill_value)


class _EqualRuns:
    """The runs of equal entries in a sorted array, or of equal slices along an axis."""

    def __init__(
        self,
        x: Node,
        axis: SupportsIndex | None,
        equal_nan: bool,
        size: SupportsIndex | None,
        needs_order: bool,
    ) -> None:
        self._axis = 0 if axis is None else one_axis(axis, x.ndim)
        rows = ravel(x) if axis is None else moveaxis(x, self._axis, 0)
        self._length, width = rows.shape[0], math.prod(rows.shape[1:])
        self._inverse_shape = x.shape if axis is None else (self._length,)
        table = build.reshape(rows, (self._length, width))
        keys = [ravel(build.slice_axis(table, 1, slice(k, k + 1))) for k in range(width)]
        self._order = lexsort(keys[::-1]) if keys else build.iota(self._length)
        if rows.ndim == 1 and not needs_order:
            self._sorted = sorted_along(rows, 0)
        else:
            self._sorted = build.gather(rows, [self._order], in_bounds=True)
        before, after = (build.slice_axis(self._sorted, 0, slice(*s)) for s in [(-1,), (1, None)])
        differs = pointwise("not_equal", before, after)
        if equal_nan and rows.ndim == 1:  # NaN comes last, so nothing after one differs from it.
            differs = pointwise("greater", differs, pointwise("isnan", before))
        first = build.full((min(self._length, 1),), True, BOOL)
        self._starts = build.concatenate(
            [first, build.reduce("add", differs, range(1, rows.ndim))], 0
        )
        self._chosen = _TrueEntries(self._starts, size)

    def values(self, fill_value: Node | None) -> Node:
        """The value of each run. Without a *fill_value*, the padding is the least value."""
        if fill_value is None and self._length:
            found = build.gather(self._sorted, [self._chosen.positions], in_bounds=True)
        else:
            found = self._chosen.rows(self._sorted, fill_value)
        return moveaxis(found, 0, self._axis)

    def indices(self) -> Node:
        """The position in the original array of the first entry of each run."""
        least = build.slice_axis(self._order, 0, slice(1)) if self._length else None
        return self._chosen.rows(self._order, least)

    def inverse(self) -> Node:
        """For each entry of the original array, the number of its run."""
        numbers = pointwise("subtract", build.scan("add", cast(self._starts, INT64), 0), 1)
        blank = build.full((self._length,), 0, INT64)
        spread = build.scatter(blank, self._order, numbers, None, True)
        return build.reshape(spread, self._inverse_shape)

    def counts(self) -> Node:
        """The length of each run."""
        edges = _TrueEntries(self._starts, self._chosen.size + 1)
        ends = edges.padded(edges.positions, self._length)
        after, before = (build.slice_axis(ends, 0, slice(*s)) for s in [(1, None), (-1,)])
        return pointwise("subtract", after, before)


@routine(unless_given(np.unique, "size", "fill_value"))
def unique(
    ar: Node,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: SupportsIndex | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
    size: SupportsIndex | None = None,
    fill_value: Node | None = None,
) -> Node | tuple[Node, ...]:
    """The distinct entries, or slices along an axis, in order.

    If asked, also where each first occurs, which of them each entry is, and how often each occurs.
    """
    groups = _EqualRuns(ar, axis, equal_nan, size, return_index or return_inverse)
    wanted = [
        (groups.indices, return_index),
        (groups.inverse, return_inverse),
        (groups.counts, return_counts),
    ]
    extras = [make() for make, is_wanted in wanted if is_wanted]
    return (groups.values(fill_value), *extras) if extras else groups.values(fill_value)


class UniqueAllResult(NamedTuple, Generic[T]):
    values: T
    indices: T
    inverse_indices: T
    counts: T


class UniqueCountsResult(NamedTuple, Generic[T]):
    values: T
    counts: T


class UniqueInverseResult(NamedTuple, Generic[T]):
    values: T
    inverse_indices: T


@routine(unless_given(np.unique_all, "size", "fill_value"))
def unique_all(
    x: Node, /, *, size: SupportsIndex | None = None, fill_value: Node | None = None
) -> UniqueAllResult[Node]:
    """All four results of :func:`unique`. Each NaN is distinct."""
    groups = _EqualRuns(x, None, False, size, needs_order=True)
    return UniqueAllResult(
        groups.values(fill_value), groups.indices(), groups.inverse(), groups.counts()
    )


@routine(unless_given(np.unique_counts, "size", "fill_value"))
def unique_counts(
    x: Node, /, *, size: SupportsIndex | None = None, fill_value: Node | None = None
) -> UniqueCountsResult[Node]:
    """The distinct entries in order, and how often each occurs. Each NaN is distinct."""
    groups = _EqualRuns(x, None, False, size, needs_order=False)
    return UniqueCountsResult(groups.values(fill_value), groups.counts())


@routine(unless_given(np.unique_inverse, "size", "fill_value"))
def unique_inverse(
    x: Node, /, *, size: SupportsIndex | None = None, fill_value: Node | None = None
) -> UniqueInverseResult[Node]:
    """The distinct entries in order, and which of them each entry is. Each NaN is distinct."""
    groups = _EqualRuns(x, None, False, size, needs_order=True)
    return UniqueInverseResult(groups.values(fill_value), groups.inverse())


@routine(None)
def unique_values(
    x: Node, /, *, size: SupportsIndex | None = None, fill_value: Node | None = None
) -> Node:
    """The distinct entries in order. Each NaN is distinct."""
    groups = _EqualRuns(x, None, False, size, needs_order=False)
    return groups.values(fill_value)
