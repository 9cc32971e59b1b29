"""Lowering: turns a user's graph into the plain function that a target compiles.

Data is replaced by numbered inputs, and tags that no target acts on are dropped. Graphs with the
same structure then consist of the same nodes, and so share a program::

    tagged(x + data)
    # becomes
    in0 + in1
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from arrayctx.core.spec import ArraySpec
from arrayctx.core.tagsets import NO_TAGS, Tags, inherit_tags
from arrayctx.graph import Graph, Input, Node
from arrayctx.graph.bodies import map_graphs
from arrayctx.rewrite.hoisting import hoist
from arrayctx.rewrite.liveness import prune


class Abstraction(NamedTuple):
    """A graph as a function of numbered inputs."""

    graph: Graph
    inputs: list[Node]
    #: The node of the original graph for which each input stands.
    arguments: list[Node]


def abstract(graph: Graph, is_argument: Callable[[Node], bool] = lambda _: False) -> Abstraction:
    """Replace inputs, data, and the nodes that satisfy *is_argument*, by numbered inputs."""
    if graph.has_bodies:
        graph = prune(hoist(prune(graph), is_argument))
    found: dict[object, tuple[Node, Node]] = {}
    new: dict[Node, Node] = {}
    for node in graph.nodes:
        if not (node.op.is_external or is_argument(node)):
            new[node] = node.with_inputs([new[each] for each in node.inputs])
            continue
        key = node.op, node.shape, node.dtype
        if key not in found:
            by_value = node.op.by_value if isinstance(node.op, Input) else not node.op.is_external
            op = Input(f"in{len(found)}", by_value)
            found[key] = Node(op, (), ArraySpec(node.shape, node.dtype)), node
        new[node] = found[key][0].with_spec(node.spec)
    outputs = [new[node] for node in graph.outputs]
    return Abstraction(
        Graph.of(*outputs), [x for x, _ in found.values()], [old for _, old in found.values()]
    )


def drop_annotations(graph: Graph) -> Graph:
    """Keep only the tags that targets act on, so that nodes which differ only in others merge."""
    return map_graphs(graph, _drop_annotations)


def _drop_annotations(graph: Graph) -> Graph:
    if not any(n.tags or n.spec.axis_tags or n.spec.weak for n in graph.nodes):
        return graph
    bare: dict[Node, Node] = {}
    hints: dict[Node, Tags] = {}
    for node in graph.nodes:
        plain = bare[node] = Node(
            node.op, [bare[x] for x in node.inputs], ArraySpec(node.shape, node.dtype), node.origin
        )
        if node.tags and node.inputs:
            from arrayctx.core.tags import CommonSubexpressionTag, NameHint

            own = node.tags_of_type(NameHint) | node.tags_of_type(CommonSubexpressionTag)
            hints[plain] = inherit_tags([hints.get(plain, NO_TAGS), own])
    if not hints:
        return Graph({name: bare[node] for name, node in graph.items()})
    hinted: dict[Node, Node] = {}
    for node in bare.values():
        spec = node.spec._replace(tags=hints.get(node, NO_TAGS))
        hinted[node] = Node(node.op, [hinted[x] for x in node.inputs], spec, node.origin)
    return Graph({name: hinted[bare[node]] for name, node in graph.items()})
