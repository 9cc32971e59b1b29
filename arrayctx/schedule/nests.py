"""Storage flattening: turns a fusion group into a loop nest that reads and writes flat buffers.

A group still refers to elements of nodes. In the nest each is replaced by its expansion, or by a
load if the node is stored, so that loop schedules need not know the graph::

    y at (i, j) = t at (i, j) + 1, where t = -x has 8 columns
    # becomes
    y[8 * i + j] = -x[8 * i + j] + 1
"""

from __future__ import annotations

from collections.abc import Mapping

from arrayctx.graph import Node
from arrayctx.graph.walk import postorder
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Element, Expr, load
from arrayctx.loopir.kernel import Assign, Nest
from arrayctx.schedule.groups import Group


def nest_of(group: Group, buffers: Mapping[Node, Buffer]) -> Nest:
    """*group* with each element replaced by its expansion, or else by a load."""

    def parts(expr: Expr) -> tuple[Expr, ...]:
        return (group.expansions[expr],) if expr in group.expansions else expr.args

    def element(node: Node, index: list[Expr]) -> Expr:
        return load(buffers[node], ix.linear(index, node.shape))

    done: dict[Expr, Expr] = {}
    roots = [expr for write in group.writes for expr in (write.value, *write.at)]
    for expr in postorder(roots, parts):
        args = [done[part] for part in parts(expr)]
        if expr in group.expansions:
            done[expr] = args[0]
        elif isinstance(expr.op, Element):
            done[expr] = element(expr.op.node, args)
        else:
            done[expr] = ix.rebuild(expr, args)

    assignments = [
        Assign(element(write.node, [done[i] for i in write.at]), done[write.value], write.inner)
        for write in reversed(group.writes)
    ]
    computed = (expr.op.node for expr in group.expansions if isinstance(expr.op, Element))
    nodes = dict.fromkeys([*computed, *(write.node for write in group.writes)])
    return Nest(
        group.loops, tuple(assignments), group.ordered, nodes=tuple(n for n in nodes if n.inputs)
    )
