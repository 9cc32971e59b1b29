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
    """A transformation from a graph to an equivalent one. It is skipped unless ``enabled``."""

    enabled: bool

    def apply(self, graph: Graph) -> Graph: ...


def default_passes() -> dict[str, Pass]:
    """The default passes in order. They are new objects, which a context may change freely."""
    return {
        # This comes first, since it relies on the order in which the nodes were traced.
        "reroll": Rerolling(),
        "simplify": RuleSet([*views.RULES, *gathers.RULES, *einsums.MERGING]),
        # This is a separate pass, since the rule that merges einsums would undo it.
        "split": RuleSet(einsums.SPLITTING),
    }


def transform_all(graph: Graph, transform: Callable[[Graph], Graph], author: str) -> Graph:
    """Apply *transform* to the bodies in *graph*, the innermost first, and then to *graph*.

    If it changes the name or type of an output, the error names *author*.
    """
    return map_graphs(graph, lambda each: require_same_outputs(each, transform(each), author))


def run_passes(
    graph: Graph, passes: Mapping[str, Pass], after: Callable[[str, Graph], None] | None = None
) -> Graph:
    """Apply the enabled *passes*. Call ``after(name, graph)`` after each that changes anything."""
    for name, each in passes.items():
        if each.enabled:
            old, graph = graph, transform_all(graph, each.apply, f"the pass {name}")
            if after and graph.outputs != old.outputs:
                after(name, graph)
    return graph
