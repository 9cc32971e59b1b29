"""The pass manager: the default passes, and the loop that runs a context's passes in order."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol

from arrayctx.graph import Graph
from arrayctx.graph.bodies import map_graphs
from arrayctx.graph.graph import require_same_outputs
from arrayctx.rewrite import einsums, gathers, views
from arrayctx.rewrite.driver import RuleSet
from arrayctx.rewrite.rerolling import Rerolling


class Pass(Protocol):
    """Graph in, equivalent graph out."""

    enabled: bool

    def apply(self, graph: Graph) -> Graph: ...


def default_passes() -> dict[str, Pass]:
    """New rule sets, which can be changed without touching another context's."""
    return {
        # It comes first, since it goes by the order in which the nodes were traced.
        "reroll": Rerolling(),
        "simplify": RuleSet([*views.RULES, *gathers.RULES, *einsums.MERGING]),
        # Apart from the rule that merges einsums, which would undo it.
        "split": RuleSet(einsums.SPLITTING),
    }


def transform_all(graph: Graph, transform: Callable[[Graph], Graph], culprit: str) -> Graph:
    """Apply *transform* to the bodies in *graph*, the innermost first, and then to *graph*."""
    return map_graphs(graph, lambda each: require_same_outputs(each, transform(each), culprit))


def run_passes(
    graph: Graph, passes: Mapping[str, Pass], after: Callable[[str, Graph], None] | None = None
) -> Graph:
    """Apply the enabled *passes*, and tell *after* of each that changed the graph."""
    for name, each in passes.items():
        if each.enabled:
            old, graph = graph, transform_all(graph, each.apply, f"the pass {name}")
            if after and graph.outputs != old.outputs:
                after(name, graph)
    return graph
