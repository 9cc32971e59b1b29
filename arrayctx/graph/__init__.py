"""The lazy graph: what ``transform_dag`` receives, and the pieces to rewrite it with.

A :class:`Graph` names its output :class:`Node` objects. Each node applies one primitive, its
``op``, to its ``inputs``. The functions in :mod:`arrayctx.graph.build` make new nodes.
"""

from arrayctx.graph import build
from arrayctx.graph.graph import Graph
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import (
    Call,
    Checked,
    Concatenate,
    Constant,
    Cumulative,
    Data,
    DynamicSlice,
    DynamicUpdate,
    Einsum,
    Gather,
    Input,
    Iota,
    Loop,
    Pointwise,
    Primitive,
    Reduce,
    Reshape,
    Result,
    Roll,
    Scatter,
    SegmentSum,
    Switch,
    Update,
    View,
)

#: The earlier name of :class:`Cumulative`.
Scan = Cumulative

__all__ = [
    "Call",
    "Checked",
    "Concatenate",
    "Constant",
    "Cumulative",
    "Data",
    "DynamicSlice",
    "DynamicUpdate",
    "Einsum",
    "Gather",
    "Graph",
    "Input",
    "Iota",
    "Loop",
    "Node",
    "Pointwise",
    "Primitive",
    "Reduce",
    "Reshape",
    "Result",
    "Roll",
    "Scan",
    "Scatter",
    "SegmentSum",
    "Switch",
    "Update",
    "View",
    "build",
]
