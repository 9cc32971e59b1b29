"""Which values pass from one part of a staged program to a later one. Any choice is correct."""

from __future__ import annotations

import math
from collections.abc import Mapping

from arrayctx.graph import (
    Graph,
    Node,
    Primitive,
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
        own = math.inf if node.op.must_be_stored else own_cost(node)
        fused = [x for x in set(node.inputs) if x not in kept or kept[x] == slots[node]]
        costs[node] = float(own) + sum(costs[x] for x in fused)
        inflated = node.size > MAX_INFLATION * distinct[node]
        if _may_be_kept(node.op) and costs[node] > CHEAP and not inflated:
            kept[node] = slots[node]
    return kept


def _may_be_kept(op: Primitive) -> bool:
    """What only passes its inputs on is no cheaper to read than they are. An update may be."""
    return op.is_update or not (op.moves_entries or op.may_alias or op.has_several_results)
