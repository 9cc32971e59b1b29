"""Reading entries by index."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Literal, SupportsIndex

from arrayctx.core.dtypes import INT64
from arrayctx.core.shapes import one_axis
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.build.gathers import positions_along
from arrayctx.graph.build.pointwise import sorts_before
from arrayctx.namespace.routine import Indices, Subscript, routine
from arrayctx.namespace.shape import moveaxis, ravel
from arrayctx.namespace.subscripts import Selection, select


@routine(lambda a, index, counts=None: a[index], views=True)
def getitem(a: Node, index: Subscript, counts: Sequence[int] | None = None) -> Node:
    """``a[index]``."""
    return selected(a, select(a.shape, index, counts))


def selected(a: Node, selection: Selection) -> Node:
    """The entries of *a* that *selection* picks.

    A view applies the slices and puts the axes with index arrays first. A gather then reads from
    it.
    """
    gathered = [(pick.axis, pick.taken) for pick in selection.picks if isinstance(pick.taken, Node)]
    kept = [(axis, range(1 if axis is None else a.shape[axis])) for axis, _ in gathered]
    kept += [(pick.axis, pick.taken) for pick in selection.picks if isinstance(pick.taken, range)]
    starts = {axis: part.start for axis, part in kept}
    starts |= {pick.axis: pick.taken for pick in selection.picks if isinstance(pick.taken, int)}
    steps = [
        [part.step if axis == source else 0 for axis, part in kept] for source in range(a.ndim)
    ]
    view = build.view(
        a, tuple(len(part) for _, part in kept), [starts[k] for k in range(a.ndim)], steps
    )
    if not gathered:
        return view
    result = build.gather(
        view, [at for _, at in gathered], axes=[axis or 0 for axis, _ in gathered]
    )
    count = result.ndim - (view.ndim - len(gathered))
    return moveaxis(result, range(count), range(selection.arrays_at, selection.arrays_at + count))


@routine()
def take(
    a: Node,
    indices: Indices,
    axis: SupportsIndex | None = None,
    out: None = None,
    mode: Literal["raise", "wrap", "clip"] = "raise",
) -> Node:
    """The entries at *indices* along an axis, or among the flattened entries."""
    if axis is None or a.ndim == 0:
        a = ravel(a)
    along = one_axis(0 if axis is None else axis, a.ndim)
    if indices.dtype.kind not in "iub":
        raise TypeError(f"take: indices must be integers, not {indices.dtype}")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    length = a.shape[along]
    if mode != "raise" or indices.dtype.kind not in "iu":
        indices = cast(indices, INT64)
    if mode == "wrap":
        indices = pointwise("remainder", indices, length)
    elif mode == "clip":
        indices = pointwise("maximum", pointwise("minimum", indices, length - 1), 0)
    result = build.gather(
        moveaxis(a, along, 0), [indices], axes=[along], in_bounds=mode != "raise" and length > 0
    )
    return moveaxis(result, range(indices.ndim), range(along, along + indices.ndim))


@routine()
def take_along_axis(arr: Node, indices: Indices, axis: SupportsIndex | None = -1) -> Node:
    """For each line of *arr* along an axis, the entries at the matching line of *indices*."""
    if axis is None:
        arr, axis = ravel(arr), 0
    if indices.dtype.kind not in "iu":
        raise IndexError(f"take_along_axis: indices must be integers, not {indices.dtype}")
    if indices.ndim != arr.ndim:
        raise ValueError(
            f"take_along_axis: {arr.spec} and {indices.spec} must have equally many axes"
        )
    along = one_axis(axis, arr.ndim)
    grid = [positions_along(arr, k) for k in range(arr.ndim)]
    return build.gather(arr, [*grid[:along], indices, *grid[along + 1 :]])


@routine()
def searchsorted(
    a: Node, v: Node, side: Literal["left", "right"] = "left", sorter: Indices | None = None
) -> Node:
    """The positions at which the values *v* would be inserted into the sorted vector *a*."""
    if a.ndim != 1:
        raise ValueError(f"searchsorted needs a vector, not an array of shape {a.shape}")
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    if sorter:
        if sorter.shape != a.shape:
            raise ValueError(f"searchsorted: sorter has shape {sorter.shape}, but a has {a.shape}")
        a = take(a, sorter)
    dtype = build.common_dtype([a, v])
    a, v = cast(a, dtype), cast(v, dtype)
    if a.size == 0:
        return build.full(v.shape, 0, INT64)
    if dtype.kind == "c":
        if side == "left":
            return _count_leading(a, v, sorts_before)
        return _count_leading(a, v, lambda x, y: pointwise("logical_not", sorts_before(y, x)))
    test = functools.partial(pointwise, "less" if side == "left" else "less_equal")
    found = _count_leading(a, v, test)
    if dtype.kind != "f":
        return found
    last = _count_leading(a, build.constant(math.inf), functools.partial(pointwise, "less_equal"))
    return build.where(pointwise("isnan", v), last if side == "left" else a.size, found)


def _count_leading(a: Node, v: Node, test: Callable[[Node, Node], Node]) -> Node:
    """For each of *v*, how many entries of *a* pass *test* against it, found by bisection.

    The entries that pass must come before those that do not.
    """
    passed, candidates = build.full(v.shape, 0, INT64), a.size + 1
    while half := candidates // 2:
        entry = build.gather(
            build.slice_axis(a, 0, slice(half - 1, None)), [passed], in_bounds=True
        )
        passed = pointwise("add", passed, pointwise("multiply", test(entry, v), half))
        candidates -= half
    return passed
