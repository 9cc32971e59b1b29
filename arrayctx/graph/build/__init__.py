"""The builders: functions that take nodes, check them as NumPy would, and return a new node.

Use them to make the replacements in a rewrite rule or in ``transform_dag``. A negative axis counts
from the end. A builder may return a simpler node than it was asked for, such as its operand.
"""

from arrayctx.graph.build.gathers import dynamic_slice, dynamic_update, gather, scatter
from arrayctx.graph.build.leaves import constant, from_host, iota
from arrayctx.graph.build.pointwise import cast, common_dtype, copy, fail_if, pointwise, where
from arrayctx.graph.build.reductions import einsum, reduce, scan
from arrayctx.graph.build.views import (
    broadcast_to,
    concatenate,
    full,
    relabel,
    reshape,
    roll,
    slice_axis,
    transpose,
    update,
    view,
)

__all__ = [
    "broadcast_to",
    "cast",
    "common_dtype",
    "concatenate",
    "constant",
    "copy",
    "dynamic_slice",
    "dynamic_update",
    "einsum",
    "fail_if",
    "from_host",
    "full",
    "gather",
    "iota",
    "pointwise",
    "reduce",
    "relabel",
    "reshape",
    "roll",
    "scan",
    "scatter",
    "slice_axis",
    "transpose",
    "update",
    "view",
    "where",
]
