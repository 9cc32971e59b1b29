"""Removes the nodes that only guide differentiation, once all derivatives have been taken."""

from __future__ import annotations

from arrayctx.graph import Graph, Node, Result
from arrayctx.graph.bodies import map_graphs


def without_markers(graph: Graph) -> Graph:
    """*graph* without ``stop_gradient`` and custom derivatives."""
    if not any(node.op.is_marker for node in graph.all_nodes):
        return graph
    return map_graphs(graph, lambda each: each.map_nodes(_unmarked))


def _unmarked(node: Node) -> Node | None:
    if isinstance(node.op, Result) and node.inputs[0].op.is_marker:
        return node.inputs[0].inputs[node.op.position].with_spec(node.spec)
    is_plain_marker = node.op.is_marker and not node.op.has_several_results
    return node.inputs[0].with_spec(node.spec) if is_plain_marker else None
