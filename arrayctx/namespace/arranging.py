"""NumPy's shorthands for reshaping, joining and splitting, such as ``atleast_2d`` and ``rot90``."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import SupportsIndex

from arrayctx.core.shapes import ShapeLike, integers, is_several, one_axis, several_axes
from arrayctx.graph import Node, build
from arrayctx.namespace.joining import concatenate, split
from arrayctx.namespace.routine import routine
from arrayctx.namespace.shape import flip, ravel, swapaxes, transpose


def atleast_rank(x: Node, ndim: int) -> Node:
    """*x* with axes of length 1 in front, until it has *ndim*."""
    return build.reshape(x, (1,) * (ndim - x.ndim) + x.shape)


def _as_volume(x: Node) -> Node:
    return x if x.ndim > 2 else build.reshape(x, (*atleast_rank(x, 2).shape, 1))


def _each(change: Callable[[Node], Node], arrays: Sequence[Node]) -> Node | tuple[Node, ...]:
    return change(arrays[0]) if len(arrays) == 1 else tuple(map(change, arrays))


@routine(views=True)
def atleast_1d(*arys: Node) -> Node | tuple[Node, ...]:
    """Each array with at least one axis."""
    return _each(lambda x: atleast_rank(x, 1), arys)


@routine(views=True)
def atleast_2d(*arys: Node) -> Node | tuple[Node, ...]:
    """Each array with at least two axes. A vector becomes a row."""
    return _each(lambda x: atleast_rank(x, 2), arys)


@routine(views=True)
def atleast_3d(*arys: Node) -> Node | tuple[Node, ...]:
    """Each array with at least three axes. A matrix gets a new last axis."""
    return _each(_as_volume, arys)


@routine()
def column_stack(tup: Sequence[Node]) -> Node:
    """Vectors and matrices joined as columns."""
    return concatenate([x if x.ndim > 1 else transpose(atleast_rank(x, 2)) for x in tup], 1)


@routine()
def dstack(tup: Sequence[Node]) -> Node:
    """The arrays joined along a third axis."""
    return concatenate(list(map(_as_volume, tup)), 2)


@routine()
def append(arr: Node, values: Node, axis: SupportsIndex | None = None) -> Node:
    """*values* after *arr* along an axis, or after its flattened entries."""
    return concatenate([ravel(x) if axis is None else x for x in (arr, values)], axis)


@routine(views=True)
def array_split(ary: Node, indices_or_sections: ShapeLike, axis: SupportsIndex = 0) -> list[Node]:
    """Like ``split``, but the first sections may be one entry longer than the others."""
    if is_several(indices_or_sections):
        return split(ary, indices_or_sections, axis)
    (sections,) = integers(indices_or_sections)
    if sections < 1:
        raise ValueError(f"the number of sections must be positive, but is {sections}")
    each, extra = divmod(ary.shape[one_axis(axis, ary.ndim)], sections)
    ends = itertools.accumulate(each + (k < extra) for k in range(sections - 1))
    return split(ary, list(ends), axis)


def _require_rank(name: str, x: Node, ndim: int) -> None:
    if x.ndim < ndim:
        raise ValueError(f"{name}: an array of shape {x.shape} has too few axes")


@routine(views=True)
def hsplit(ary: Node, indices_or_sections: ShapeLike) -> list[Node]:
    """``split`` between columns, or along a vector."""
    _require_rank("hsplit", ary, 1)
    return split(ary, indices_or_sections, int(ary.ndim > 1))


@routine(views=True)
def vsplit(ary: Node, indices_or_sections: ShapeLike) -> list[Node]:
    """``split`` between rows."""
    _require_rank("vsplit", ary, 2)
    return split(ary, indices_or_sections, 0)


@routine(views=True)
def fliplr(m: Node) -> Node:
    """*m* with its columns reversed."""
    _require_rank("fliplr", m, 2)
    return flip(m, 1)


@routine(views=True)
def flipud(m: Node) -> Node:
    """*m* with its rows reversed."""
    _require_rank("flipud", m, 1)
    return flip(m, 0)


@routine(views=True)
def rot90(m: Node, k: SupportsIndex = 1, axes: ShapeLike = (0, 1)) -> Node:
    """*m* turned *k* times by a right angle, from the first of two axes towards the second."""
    _require_rank("rot90", m, 2)
    if len(integers(axes)) != 2:
        raise ValueError(f"rot90: axes must name two axes, not {axes}")
    first, second = several_axes(axes, m.ndim)
    for _ in range(operator.index(k) % 4):
        m = swapaxes(flip(m, second), first, second)
    return m
