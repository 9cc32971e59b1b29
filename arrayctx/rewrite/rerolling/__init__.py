"""Loop rerolling: turns the repeated parts of a long trace back into loops.

A Python loop is unrolled by tracing. Its iterations may differ in offsets, numbers and lengths::

    for i in range(1, 1000):
        x[i] -= a[i, :i] @ x[:i]
    # becomes
    loop(x) {x[i] -= sum(where(iota < i, a[i] * x, 0))}

:mod:`.steps` lists the operations in the order in which they were traced, :mod:`.repeats` finds the
loops in that list, and :mod:`.costs` decides which are worth building. :mod:`.loops` builds them,
with :mod:`.generalizing` for each operation and :mod:`.nests` for the numbers that vary.
"""

from __future__ import annotations

from dataclasses import dataclass

from arrayctx.graph import Graph, provenance

#: A graph with fewer nodes compiles quickly as it is.
MIN_NODES = 200


@dataclass
class Rerolling:
    """The pass. It does nothing unless the graph comes from a function that is being traced."""

    enabled: bool = True

    def apply(self, graph: Graph) -> Graph:
        requests = provenance.current.requests
        if not requests or len(graph.nodes) < MIN_NODES:
            return graph
        from arrayctx.rewrite.rerolling.loops import rerolled

        return rerolled(graph, requests)
