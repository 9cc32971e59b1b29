"""Loop rerolling: the stretches that repeat in a long trace become loops again.

A Python loop is unrolled by tracing. Its trips may differ in offsets, numbers and lengths::

    for i in range(1, 1000):
        x[i] -= a[i, :i] @ x[:i]
    # becomes
    loop(x) {x[i] -= sum(where(iota < i, a[i] * x, 0))}

:mod:`.steps` lines the graph up as it was traced, :mod:`.repeats` finds the loops in that,
:mod:`.loops` builds them, and :mod:`.generalizing` builds one operation for all its trips.
"""

from __future__ import annotations

from dataclasses import dataclass

from arrayctx.graph import Graph, provenance

#: A graph with fewer nodes compiles quickly as it is.
MIN_NODES = 200


@dataclass
class Rerolling:
    enabled: bool = True

    def apply(self, graph: Graph) -> Graph:
        requests = provenance.current.requests
        if not requests or len(graph.nodes) < MIN_NODES:
            return graph
        from arrayctx.rewrite.rerolling.loops import rerolled

        return rerolled(graph, requests)
