"""Sorting. Every sort is stable and puts NaN last, so that all contexts give one result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, SupportsIndex

from arrayctx.core.shapes import ShapeLike, integers, one_axis
from arrayctx.graph import Node
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.gathers import picked
from arrayctx.library.sorting import order_along, sorted_along
from arrayctx.namespace.routine import routine
from arrayctx.namespace.shape import ravel


def _check_options(kind: object, order: object, stable: object) -> None:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(
            f"kind must be 'quicksort', 'mergesort', 'heapsort' or 'stable', not {kind!r}"
        )
    if kind is not None and stable is not None:
        raise ValueError("pass kind or stable, but not both")
    if order is not None:
        raise ValueError("order names the fields of a structured array, and this has none")


def _order_reversed(x: Node) -> Node:
    """A map that reverses the order of all numbers but NaN, and is its own inverse."""
    return pointwise("negative" if x.dtype.kind in "fc" else "invert", x)


@routine(None)
def sort(
    a: Node,
    axis: SupportsIndex | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Node:
    """The entries in order along an axis, or all of them in a vector. NaN comes last."""
    _check_options(kind, order, stable)
    if axis is None:
        a, axis = ravel(a), 0
    along = one_axis(axis, a.ndim)
    return (
        _order_reversed(sorted_along(_order_reversed(a), along))
        if descending
        else sorted_along(a, along)
    )


@routine(None)
def argsort(
    a: Node,
    axis: SupportsIndex | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Node:
    """The positions that :func:`sort` takes its entries from. Equal entries keep their order."""
    _check_options(kind, order, stable)
    if axis is None or a.ndim == 0:
        a = ravel(a)
    along = one_axis(0 if axis is None else axis, a.ndim)
    return order_along(_order_reversed(a) if descending else a, along)


def _partitioned(
    arrange: Callable[[Node, int, int | None], Node],
    a: Node,
    kth: ShapeLike,
    axis: SupportsIndex | None,
    kind: str,
    order: None,
) -> Node:
    _check_options(None, order, None)
    if kind != "introselect":
        raise ValueError(f"kind must be 'introselect', not {kind!r}")
    if axis is None:
        a, axis = ravel(a), 0
    along, ranks = one_axis(axis, a.ndim), integers(kth)
    length = a.shape[along]
    if a.size and not all(-length <= k < length for k in ranks):
        raise ValueError(f"kth={kth} is out of bounds for {length} entries")
    # NumPy's sort is vectorised, but its selection of several ranks is not.
    return arrange(a, along, ranks[0] if len(ranks) == 1 else None)


@routine(None)
def partition(
    a: Node,
    kth: ShapeLike,
    axis: SupportsIndex | None = -1,
    kind: Literal["introselect"] = "introselect",
    order: None = None,
) -> Node:
    """The entries with the *kth* in its sorted place, and none that is greater before it."""
    return _partitioned(sorted_along, a, kth, axis, kind, order)


@routine(None)
def argpartition(
    a: Node,
    kth: ShapeLike,
    axis: SupportsIndex | None = -1,
    kind: Literal["introselect"] = "introselect",
    order: None = None,
) -> Node:
    """The positions that :func:`partition` takes its entries from."""
    return _partitioned(order_along, a if a.ndim else ravel(a), kth, axis, kind, order)


@routine()
def lexsort(keys: Sequence[Node], axis: SupportsIndex = -1) -> Node:
    """The positions that sort by the last of the *keys*, its ties by the one before, and so on."""
    if not keys:
        raise TypeError("lexsort needs at least one key")
    if len(shapes := {key.shape for key in keys}) > 1:
        raise ValueError(f"lexsort needs keys of one shape, not of {sorted(shapes)}")
    along = one_axis(axis, keys[0].ndim)
    order = order_along(keys[0], along)
    for key in keys[1:]:
        order = picked(order, order_along(picked(key, order, along), along), along)
    return order
