"""``digitize``, ``isin`` and ``unravel_index``: looking up values and positions."""

from __future__ import annotations

import math
from typing import Literal

from arrayctx.core.dtypes import BOOL, INT64
from arrayctx.core.shapes import ShapeLike, as_shape
from arrayctx.graph import Node, build
from arrayctx.graph.build import pointwise
from arrayctx.namespace.indexing import searchsorted
from arrayctx.namespace.reductions import any_
from arrayctx.namespace.routine import Indices, Table, routine
from arrayctx.namespace.shape import flip, ravel
from arrayctx.namespace.shorthand import both, either, equal, less, subtract
from arrayctx.namespace.sizes import refuse_if, unraveled
from arrayctx.namespace.sorting import sort


@routine()
def digitize(x: Node, bins: Table, right: bool = False) -> Node:
    """The bin of each entry, given monotonic edges. If *right*, a bin includes its right edge."""
    if "c" in (x.dtype.kind, bins.dtype.kind):
        raise TypeError("digitize() takes real numbers")
    if bins.ndim != 1:
        raise ValueError(f"digitize: the bins must be a vector, not of shape {bins.shape}")
    earlier, later = (build.slice_axis(bins, 0, part) for part in (slice(-1), slice(1, None)))
    rises, falls = any_(less(earlier, later)), any_(less(later, earlier))
    found = searchsorted(build.where(falls, flip(bins), bins), x, "left" if right else "right")
    found = build.where(falls, subtract(bins.size, found), found)
    message = "bins must be monotonically increasing or decreasing"
    return build.fail_if(both(rises, falls), ValueError, message, found)


@routine()
def isin(
    element: Node, test_elements: Table, assume_unique: bool = False, invert: bool = False
) -> Node:
    """Whether each entry of *element* is among *test_elements*."""
    if test_elements.size == 0:
        return build.full(element.shape, invert, BOOL)
    table = sort(ravel(test_elements))
    at = searchsorted(build.slice_axis(table, 0, slice(-1)), element)
    found = equal(build.gather(table, [at], in_bounds=True), element)
    return pointwise("logical_not", found) if invert else found


@routine()
def unravel_index(
    indices: Indices, shape: ShapeLike, order: Literal["C", "F"] = "C"
) -> tuple[Node, ...]:
    """The indices along each axis, for positions among the flattened entries of that *shape*."""
    if indices.dtype.kind not in "iub":
        raise TypeError(f"unravel_index() takes integers, not {indices.dtype}")
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    shape, flat, step = as_shape(shape), build.cast(indices, INT64), 1 if order == "C" else -1
    size = math.prod(shape)
    outside = either(less(flat, 0), less(size - 1, flat))
    flat = refuse_if(outside, f"an index is out of bounds for an array of size {size}", flat)
    return tuple(unraveled(flat, shape[::step])[::step]) if shape else ()
