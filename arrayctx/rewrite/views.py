"""Simplifies chains of views, reshapes and rolls.

Two in a row become one, which keeps index arithmetic short. A broadcast moves past the pointwise
operations that follow it, so that they work on fewer elements::

    exp(broadcast_to(x[1:][::2], shape))
    # becomes
    broadcast_to(exp(x[1::2]), shape)
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

from arrayctx.core.shapes import dot
from arrayctx.core.tagsets import asks_for_storage
from arrayctx.graph import Concatenate, Node, Pointwise, Reshape, Roll, View, build
from arrayctx.graph.inference import rebuild
from arrayctx.rewrite.driver import RuleSet

RULES = RuleSet()


def may_bypass(node: Node) -> bool:
    """Whether a rule may bypass *node*, which it may not if the user wants it stored."""
    return not asks_for_storage(node.tags)


@RULES.rule(View)
def merge_views(node: Node) -> Node | None:
    """Compose a view of a view into one."""
    (inner,) = node.inputs
    if not (isinstance(node.op, View) and isinstance(inner.op, View) and may_bypass(inner)):
        return None
    columns = [[row[axis] for row in node.op.steps] for axis in range(node.ndim)]
    rows = zip(inner.op.offsets, inner.op.steps, strict=True)
    offsets = [offset + dot(row, node.op.offsets) for offset, row in rows]
    steps = [[dot(row, column) for column in columns] for row in inner.op.steps]
    return build.view(inner.inputs[0], node.shape, offsets, steps)


@RULES.rule(Concatenate)
def join_rows(node: Node) -> Node | None:
    """Replace concatenated views of consecutive rows of one array by a single view."""
    assert isinstance(node.op, Concatenate)
    axis, runs = node.op.axis, list[list[Node]]()
    for part in node.inputs:
        if runs and _is_next_row(runs[-1][-1], part, axis):
            runs[-1].append(part)
        else:
            runs.append([part])
    if len(runs) == len(node.inputs):
        return None
    return build.concatenate([_joined(run, axis) if run[1:] else run[0] for run in runs], axis)


def _is_next_row(a: Node, b: Node, axis: int) -> bool:
    if not (isinstance(a.op, View) and isinstance(b.op, View) and a.inputs == b.inputs):
        return False
    is_alike = a.shape == b.shape and a.shape[axis] == 1 and a.op.steps == b.op.steps
    moves = list(map(operator.sub, b.op.offsets, a.op.offsets))
    return is_alike and moves[:1] == [1] and not any(moves[1:]) and may_bypass(a) and may_bypass(b)


def _joined(rows: Sequence[Node], axis: int) -> Node:
    first = rows[0]
    assert isinstance(first.op, View)
    steps = [[*row[:axis], int(k == 0), *row[axis + 1 :]] for k, row in enumerate(first.op.steps)]
    shape = (*first.shape[:axis], len(rows), *first.shape[axis + 1 :])
    return build.view(first.inputs[0], shape, first.op.offsets, steps)


@RULES.rule(Reshape)
def merge_reshapes(node: Node) -> Node | None:
    """Drop the first of two reshapes."""
    (inner,) = node.inputs
    if isinstance(inner.op, Reshape) and may_bypass(inner):
        return build.reshape(inner.inputs[0], node.shape)
    return None


@RULES.rule(Roll)
def merge_rolls(node: Node) -> Node | None:
    """Add up the shifts of two rolls along the same axis."""
    (inner,) = node.inputs
    if isinstance(node.op, Roll) and isinstance(inner.op, Roll) and may_bypass(inner):
        if node.op.axis == inner.op.axis:
            return build.roll(inner.inputs[0], node.op.axis, node.op.shift + inner.op.shift)
    return None


@RULES.rule(Pointwise)
def broadcast_last(node: Node) -> Node | None:
    """Apply a pointwise function before a broadcast, and not after it."""
    inputs = [_without_broadcast(x) for x in node.inputs]
    if inputs == list(node.inputs) or not may_bypass(node):
        return None
    return build.broadcast_to(rebuild(node, inputs), node.shape)


def _without_broadcast(x: Node) -> Node:
    """*x* with length 1 on the axes along which it is broadcast."""
    if not (isinstance(x.op, View) and x.size and may_bypass(x)):
        return x
    steps = x.op.steps
    shape = tuple(n if any(row[axis] for row in steps) else 1 for axis, n in enumerate(x.shape))
    if x.inputs[0].ndim == 0:
        return x.inputs[0]
    return x if shape == x.shape else build.view(x.inputs[0], shape, x.op.offsets, steps)
