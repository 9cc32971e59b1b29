"""The routines behind sparse matrices, on the three arrays of the CSR format."""

from __future__ import annotations

from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.build.segments import checked_starts, segment_numbers, segment_sum
from arrayctx.namespace.routine import routine
from arrayctx.namespace.updates import update


@routine(None)
def product(values: Node, columns: Node, starts: Node, x: Node) -> Node:
    """The matrix times the first axis of *x*."""
    terms = _scaled(values, build.gather(x, [columns]))
    return segment_sum(terms, checked_starts(starts, values.size))


@routine(None)
def transposed_product(values: Node, columns: Node, starts: Node, x: Node, width: int) -> Node:
    """The transpose of the matrix, which has *width* columns, times the first axis of *x*."""
    rows = segment_numbers(checked_starts(starts, values.size), values.size)
    terms = _scaled(values, build.gather(x, [rows], in_bounds=starts.size > 1))
    return update(build.full((width, *x.shape[1:]), 0, terms.dtype), (columns,), terms, "add")


@routine(None)
def diagonal(values: Node, columns: Node, starts: Node, width: int, offset: int) -> Node:
    """The entries at ``(i, i + offset)``. Those that are stored more than once are added."""
    starts = checked_starts(starts, values.size)
    wanted = pointwise("add", segment_numbers(starts, values.size), offset)
    is_hit = pointwise("equal", build.gather(build.iota(width), [columns]), wanted)
    sums = segment_sum(cast(build.where(is_hit, values, False), values.dtype), starts)
    return build.slice_axis(sums, 0, slice(max(-offset, 0), max(width - offset, 0)))


def _scaled(values: Node, rows: Node) -> Node:
    return pointwise("multiply", build.reshape(values, (values.size, *[1] * (rows.ndim - 1))), rows)
