"""Joins scatters that follow one another into one array, so that they share a loop.

That changes the order of the updates, so it is only for functions that may be regrouped::

    scatter(scatter(base, p, u), q, v)
    # becomes
    for i: base[p[i]] += u[i]; base[q[i]] += v[i]
"""

from __future__ import annotations

from collections import Counter

from arrayctx.graph import Graph, Node, Scatter
from arrayctx.ops import may_regroup
from arrayctx.util.records import record

#: Fewer updates stay in NumPy's order.
MIN_UPDATES = 1 << 12
#: The most scatters in one loop: the 27 points of a quadratic shape function in three dimensions.
MAX_LINKS = 27


@record
class ScatterChain(Scatter):
    """A scatter with several pairs of positions and values, all of one shape."""


def join_scatters(graph: Graph) -> Graph:
    """*graph* with each chain of scatters as one node."""
    if sum(map(_may_join, graph.nodes)) < 2:
        return graph
    uses = Counter([*graph.outputs, *(x for node in graph.nodes for x in node.inputs)])
    new: dict[Node, Node] = {}
    for old in graph.nodes:
        node = new[old] = old.with_inputs([new[x] for x in old.inputs])
        if not (isinstance(op := old.op, Scatter) and _may_join(old)):
            continue
        base, earlier = old.inputs[0], node.inputs[0].inputs
        is_link = base.op == op and uses[base] == 1 and not base.tags
        if is_link and base.inputs[1].shape == old.inputs[1].shape and len(earlier) < 2 * MAX_LINKS:
            inputs = [*earlier, *node.inputs[1:]]
            new[old] = Node(ScatterChain(op.combine, False), inputs, node.spec, node.origin)
    return Graph({name: new[node] for name, node in graph.items()})


def _may_join(node: Node) -> bool:
    return (
        isinstance(op := node.op, Scatter)
        and op.combine is not None
        and may_regroup(op.combine, node.dtype)
        and not op.unique
        and node.inputs[1].size >= MIN_UPDATES
    )
