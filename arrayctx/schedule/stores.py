"""The groups that compute each primitive whose entries cannot be computed one by one.

Such a node always gets a buffer, and groups of its own that fill it::

    y = cumsum(x)
    # becomes
    for i in order: y[i] = x[i] if i < 1 else y[i - 1] + x[i]
"""

from __future__ import annotations

from arrayctx.graph import Call, Cumulative, Node, Scatter
from arrayctx.graph.tables import RuleTable
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import call
from arrayctx.schedule.expand import replaced
from arrayctx.schedule.groups import Grouping, Write, element

#: Adds the groups for a node. The last of them to run has the given level.
STORE: RuleTable[[Node, Grouping, int], None] = RuleTable("storing it")


@STORE.rule(Cumulative)
def _cumulative(op: Cumulative, node: Node, grouping: Grouping, level: int) -> None:
    """Each entry combines the one stored before it with an entry of the input."""
    group = grouping.new_group(level, node.shape)
    index = ix.spread(group.loops, node.shape)
    along = index[op.axis]
    group.ordered = (along,)
    before = ix.clamp(ix.shifted(along, -1), 0, node.shape[op.axis] - 1)
    entry = grouping.read(group, node.inputs[0], index)
    running = call(op.function, element(node, replaced(index, op.axis, before)), entry)
    group.write(Write(node, index, ix.select(ix.below(along, 1), entry, running)))


@STORE.rule(Scatter)
def _scatter(op: Scatter, node: Node, grouping: Grouping, level: int) -> None:
    """One group copies the base, and a later one updates the copy."""
    base, positions, values = node.inputs
    update = grouping.new_group(level, positions.shape)
    update.ordered = () if op.unique else update.loops
    index = ix.spread(update.loops, positions.shape)
    at = (ix.lookup(grouping.read(update, positions, index), node.size, False),)
    value = grouping.read(update, values, index)
    if op.combine:
        value = call(op.combine, element(node, at), value)
    update.write(Write(node, at, value))

    copy = grouping.new_group(level + 1, node.shape)
    index = ix.spread(copy.loops, node.shape)
    copy.write(Write(node, index, grouping.read(copy, base, index)))


@STORE.rule(Call)
def _call(op: Call, node: Node, grouping: Grouping, level: int) -> None:
    """A group without loops stands for the call, and needs each operand in a buffer."""
    group = grouping.new_group(level, ())
    group.call = node
    for x in node.inputs:
        grouping.read(group, x, ())
