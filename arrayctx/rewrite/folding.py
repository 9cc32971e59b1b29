"""Constant folding: computes once, at compile time, whatever does not depend on the inputs.

Each largest constant subexpression becomes data, unless that would materialise a broadcast. Checks
whose outcome is then known are dropped, or raise their error::

    x * sin(grid)
    # becomes
    x * table
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from arrayctx.graph import (
    Call,
    Checked,
    Concatenate,
    Constant,
    Gather,
    Graph,
    Node,
)
from arrayctx.graph.bodies import Body
from arrayctx.graph.build.gathers import lies_within

#: A result up to this many elements is folded even if it is a broadcast of smaller arrays.
SMALL = 4096


@dataclass
class ConstantFolding:
    """The pass. *evaluate* computes a graph that has no inputs, and gives a leaf per output."""

    evaluate: Callable[[Graph], Sequence[Node]]
    enabled: bool = True

    def apply(self, graph: Graph) -> Graph:
        may_not_run = isinstance(graph, Body)
        while True:
            known = _known(graph, may_not_run)
            if worthwhile := worth_precomputing(graph, known):
                leaves = zip(worthwhile, self.evaluate(Graph.of(*worthwhile)), strict=True)
                graph = graph.substitute({old: new.with_spec(old.spec) for old, new in leaves})
            elif not may_not_run:
                return graph
            old, graph = graph, graph.map_nodes(partial(_without_needless_checks, may_not_run))
            # In a body, nothing past a check is folded. So repeat while checks are being removed.
            if not may_not_run or graph == old:
                return graph


def is_speculable(node: Node) -> bool:
    """Whether it is harmless to compute *node* even if the program would have skipped it."""
    if isinstance(node.op, Call):
        return node.op.callee.is_library
    return not (isinstance(node.op, Checked) or node.op.has_several_results)


def distinct_entries(nodes: Iterable[Node]) -> dict[Node, int]:
    """For each node, an estimate of how many of its elements are not copies made by broadcasting.

    The *nodes* must come after their inputs.
    """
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


def _known(graph: Graph, may_not_run: bool) -> list[Node]:
    """The nodes that can be computed now. In a graph that *may_not_run*, they must be harmless."""
    known: dict[Node, None] = {}
    for node in graph.nodes:
        if node.trace is None and (
            not may_not_run or (is_speculable(node) and all(x in known for x in node.inputs))
        ):
            known[node] = None
    return list(known)


def worth_precomputing(graph: Graph, known: Iterable[Node]) -> list[Node]:
    """The outermost *known* nodes that compute something and are not large broadcasts."""
    distinct = distinct_entries(known)
    needed, found = set(graph.outputs), []
    for node in (each for each in reversed(graph.nodes) if each in needed):
        computes = node.inputs and not (node.op.is_reindexing or node.op.has_several_results)
        if computes and node in distinct and node.size <= max(distinct[node], SMALL):
            found.append(node)
        else:
            needed.update(node.inputs)
    return found


def _without_needless_checks(may_not_run: bool, node: Node) -> Node | None:
    """Drop or raise a check whose condition is now constant, and mark gathers as in bounds."""
    match node.op:
        case Checked() as check if isinstance(condition := node.inputs[1].op, Constant):
            if condition.value and may_not_run:
                return None
            if condition.value:
                culprits = [x.op.value for x in node.inputs[2:] if isinstance(x.op, Constant)]
                raise check.error(check.describe(culprits, node.origin))
            return node.inputs[0]
        case Gather(False) if all(map(lies_within, node.inputs[1:], node.inputs[0].shape)):
            return Node(Gather(True), node.inputs, node.spec, node.origin)
    return None
