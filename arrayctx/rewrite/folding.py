"""Constant folding: computes once, at compile time, whatever does not depend on the inputs.

The outermost such nodes become data, unless that would spell a broadcast out in memory. Checks
whose outcome is then known are dropped, or raise their error::

    x * sin(grid)
    # becomes
    x * table
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from arrayctx.graph import (
    Checked,
    Concatenate,
    Constant,
    Gather,
    Graph,
    Node,
)
from arrayctx.graph.build.gathers import lies_within

#: A result up to this many entries is folded even if it is a broadcast of smaller arrays.
SMALL = 4096


@dataclass
class ConstantFolding:
    """*evaluate* gives a leaf for each output of a graph without inputs."""

    evaluate: Callable[[Graph], Sequence[Node]]
    enabled: bool = True

    def apply(self, graph: Graph) -> Graph:
        if not (worthwhile := _worth_folding(graph)):
            return graph
        leaves = self.evaluate(Graph.of(*worthwhile))
        folded = {old: new.with_spec(old.spec) for old, new in zip(worthwhile, leaves, strict=True)}
        return graph.substitute(folded).map_nodes(_without_needless_checks)


def distinct_entries(nodes: Iterable[Node]) -> dict[Node, int]:
    """How many entries each of the ordered *nodes* may have without being made of copies."""
    distinct: dict[Node, int] = {}
    for node in nodes:
        inputs = [distinct[x] for x in node.inputs]
        if not inputs or node.op.is_given or isinstance(node.op, Gather):
            distinct[node] = node.size
        else:
            distinct[node] = min(
                node.size, sum(inputs) if isinstance(node.op, Concatenate) else max(inputs)
            )
    return distinct


def _worth_folding(graph: Graph) -> list[Node]:
    """The outermost known nodes that compute something, and do not inflate a broadcast."""
    distinct = distinct_entries(each for each in graph.nodes if each.trace is None)
    needed, found = set(graph.outputs), []
    for node in (each for each in reversed(graph.nodes) if each in needed):
        computes = node.inputs and not (node.op.is_reindexing or node.op.has_several_results)
        if computes and node in distinct and node.size <= max(distinct[node], SMALL):
            found.append(node)
        else:
            needed.update(node.inputs)
    return found


def _without_needless_checks(node: Node) -> Node | None:
    """Act on conditions and indices that folding has made known."""
    match node.op:
        case Checked() as check if isinstance(condition := node.inputs[1].op, Constant):
            if condition.value:
                culprits = [x.op.value for x in node.inputs[2:] if isinstance(x.op, Constant)]
                raise check.error(check.describe(culprits, node.origin))
            return node.inputs[0]
        case Gather(False) if all(map(lies_within, node.inputs[1:], node.inputs[0].shape)):
            return Node(Gather(True), node.inputs, node.spec, node.origin)
    return None
