"""The groups that compute each primitive whose elements cannot be computed one by one.

Such a node always gets a buffer, and groups of its own that fill it::

    y = cumsum(x)
    # becomes
    for i in order: y[i] = running sum of x[i]
"""

from __future__ import annotations

from arrayctx.graph import Call, Cumulative, DynamicUpdate, Loop, Node, Scatter, SegmentSum, Switch
from arrayctx.graph.build.calls import known_count, results_of
from arrayctx.graph.primitives import Compound
from arrayctx.graph.tables import RuleTable
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Running, Scattered, Segment, call
from arrayctx.schedule.expand import window
from arrayctx.schedule.groups import Grouping, Write, element
from arrayctx.schedule.in_place import overwritten_inputs

#: Adds the groups for a node. The last of them to run has the given level.
STORE: RuleTable[[Node, Grouping, int], None] = RuleTable("storing it")


@STORE.rule(Cumulative)
def _cumulative(op: Cumulative, node: Node, grouping: Grouping, level: int) -> None:
    group = grouping.new_group(level, node.shape)
    index = ix.spread(group.loops, node.shape)
    value = grouping.read(group, node.inputs[0], index)
    if node.shape[op.axis] > 1:
        group.ordered, value = (index[op.axis],), Expr(Running(op.function), [value], node.dtype)
    group.write(Write(node, index, value))


@STORE.rule(SegmentSum)
def _segment_sum(op: SegmentSum, node: Node, grouping: Grouping, level: int) -> None:
    """The group's loops are those of the terms, since each is needed once."""
    terms, starts = node.inputs
    row, along = ix.loop("row", 0, node.shape[0]), ix.loop("term", 0, terms.shape[0])
    group = grouping.new_group(level, terms.shape[1:])
    trailing = ix.spread(group.loops, terms.shape[1:])
    group.loops, group.ordered = (along, *group.loops), (along,)
    ends = [
        ix.lookup(grouping.read(group, starts, (ix.shifted(row, k),)), terms.shape[0] + 1, False)
        for k in range(2)
    ]
    term = grouping.read(group, terms, (along, *trailing))
    group.write(Write(node, (row, *trailing), Expr(Segment(row), [term, *ends], node.dtype)))


@STORE.rule(Scatter)
def _scatter(op: Scatter, node: Node, grouping: Grouping, level: int) -> None:
    """One group copies the base, and a later one updates the copy. A chain has several pairs."""
    base, *pairs = node.inputs
    update = grouping.new_group(level, pairs[0].shape)
    update.ordered = () if op.unique else update.loops
    index = ix.spread(update.loops, pairs[0].shape)
    for positions, values in zip(pairs[::2], pairs[1::2], strict=True):
        at = (ix.lookup(grouping.read(update, positions, index), node.size, False),)
        value = grouping.read(update, values, index)
        if update.ordered:
            value = Expr(Scattered(op.combine), [value], node.dtype)
        elif op.combine:
            value = call(op.combine, element(node, at), value)
        update.write(Write(node, at, value))
    _copy(node, base, grouping, level + 1)


@STORE.rule(DynamicUpdate)
def _dynamic_update(op: DynamicUpdate, node: Node, grouping: Grouping, level: int) -> None:
    """One group copies the base, and a later one writes the patch into a window of the copy."""
    base, patch, *starts = node.inputs
    update = grouping.new_group(level, patch.shape)
    index = ix.spread(update.loops, patch.shape)
    computed = [grouping.read(update, each, ()) for each in starts]
    at = window(node.shape, op.starts, computed, op.steps, patch.shape, index)
    update.write(Write(node, at, grouping.read(update, patch, index)))
    _copy(node, base, grouping, level + 1)


@STORE.rule(Call, Loop, Switch)
def _compound(op: Compound, node: Node, grouping: Grouping, level: int) -> None:
    """A group without loops stands for *node*, and needs each operand in a buffer.

    An operand that *node* overwrites is copied to the result first.
    """
    group = grouping.new_group(level, ())
    group.call = node
    results, overwritten = results_of(node), {at: k for k, at in overwritten_inputs(op).items()}
    for position, x in enumerate(node.inputs):
        if position in overwritten:
            _copy(results[overwritten[position]], x, grouping, level + 1)
        elif position or not isinstance(op, Loop) or known_count(node) is None:
            grouping.read(group, x, ())


def _copy(node: Node, source: Node, grouping: Grouping, level: int) -> None:
    """A group that fills *node* from *source*, which has as many elements."""
    if node.size:
        group = grouping.new_group(level, source.shape)
        index = ix.spread(group.loops, source.shape)
        at = (
            ix.unravel(ix.linear(index, source.shape), node.shape)
            if node.shape != source.shape
            else index
        )
        group.write(Write(node, at, grouping.read(group, source, index)))
