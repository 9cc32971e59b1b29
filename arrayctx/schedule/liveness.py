"""Which values pass from one part of a staged program to a later one. Any choice is correct."""

from __future__ import annotations

import math
from collections.abc import Mapping

from arrayctx.graph import (
    Call,
    Checked,
    Concatenate,
    Cumulative,
    Graph,
    Node,
    Reshape,
    Roll,
    Scatter,
    View,
)
from arrayctx.rewrite.folding import distinct_entries
from arrayctx.schedule.costs import CHEAP, own_cost

#: A value with more entries than this for each of its sources' is not kept.
MAX_INFLATION = 16


def live_across_stages(graph: Graph, slots: Mapping[Node, int]) -> dict[Node, int]:
    """The slot of each node that later parts read. They recompute the others, which stay fused."""
    kept: dict[Node, int] = {}
    costs: dict[Node, float] = {}
    distinct = distinct_entries(graph.nodes)
    for node in graph.nodes:
        own = math.inf if isinstance(node.op, Call | Cumulative | Scatter) else own_cost(node)
        fused = [x for x in set(node.inputs) if x not in kept or kept[x] == slots[node]]
        costs[node] = float(own) + sum(costs[x] for x in fused)
        computes = not isinstance(node.op, View | Reshape | Checked | Roll | Concatenate | Call)
        if computes and costs[node] > CHEAP and node.size <= MAX_INFLATION * distinct[node]:
            kept[node] = slots[node]
    return kept
