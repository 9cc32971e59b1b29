"""Sums over consecutive stretches of an axis, as over the rows of a sparse matrix."""

from __future__ import annotations

from arrayctx.core.dtypes import INT64
from arrayctx.graph.build.gathers import scatter
from arrayctx.graph.build.leaves import constant
from arrayctx.graph.build.pointwise import cast, fail_if, pointwise
from arrayctx.graph.build.reductions import reduce, scan
from arrayctx.graph.build.views import full, reshape, slice_axis
from arrayctx.graph.inference import make_node
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import SegmentSum


def segment_sum(terms: Node, starts: Node) -> Node:
    """The sum of ``terms[starts[i] : starts[i + 1]]`` for each ``i``. The *starts* are valid."""
    if terms.size == 0 or starts.size == 1:
        return full((starts.size - 1, *terms.shape[1:]), 0, terms.dtype)
    return make_node(SegmentSum(), [terms, starts])


def checked_starts(starts: Node, count: int) -> Node:
    """*starts*, with a check that they rise from 0 to *count*."""
    first, last = (reshape(slice_axis(starts, 0, at), ()) for at in (slice(1), slice(-1, None)))
    earlier, later = (slice_axis(starts, 0, at) for at in (slice(-1), slice(1, None)))
    falls = reduce("maximum", pointwise("less", later, earlier), [0])
    ends = pointwise("not_equal", first, 0), pointwise("not_equal", last, count)
    message = f"row starts must rise from 0 to the number of stored entries, {count}"
    is_bad = pointwise("logical_or", falls, pointwise("logical_or", *ends))
    return fail_if(is_bad, IndexError, message, starts)


def segment_numbers(starts: Node, count: int) -> Node:
    """The number of the segment of each of *count* terms. It is in range even for bad *starts*."""
    inner = cast(slice_axis(starts, 0, slice(1, -1)), INT64)
    inner = pointwise("minimum", pointwise("maximum", inner, 0), count)
    begun = scatter(full((count + 1,), 0, INT64), inner, constant(1), "add", False)
    return scan("add", slice_axis(begun, 0, slice(count)), 0)
