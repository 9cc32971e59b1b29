"""Finding values in a table, by bisection."""

from __future__ import annotations

from arrayctx.core.dtypes import BOOL
from arrayctx.graph import Node, build
from arrayctx.graph.build import pointwise
from arrayctx.namespace.indexing import searchsorted
from arrayctx.namespace.reductions import any_
from arrayctx.namespace.routine import Table, routine
from arrayctx.namespace.shape import flip, ravel
from arrayctx.namespace.shorthand import both, equal, less, subtract
from arrayctx.namespace.sorting import sort


@routine()
def digitize(x: Node, bins: Table, right: bool = False) -> Node:
    """The bin of each entry, among edges that rise or fall. *right* says which end is included."""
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
