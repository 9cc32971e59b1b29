"""Liveness across stages: which values pass in memory from one part of a program to a later one.

It takes a graph that :mod:`.stages` is splitting, and gives the nodes that are too costly to
recompute. Any choice is correct, but a cheap value is better fused into each part::

    y is used before a halo exchange and after it
    # y = 2 * x is computed in both parts,
    # y = exp(sin(x)) is an output of the first and an input of the second
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

from arrayctx.graph import Graph, Node, Primitive
from arrayctx.rewrite.folding import distinct_entries
from arrayctx.schedule.costs import CHEAP, own_cost

#: A value with more elements than this for each of its sources' is always recomputed.
MAX_INFLATION = 16


def live_across_stages(
    graph: Graph, slots: Mapping[Node, int], stored: Collection[Node]
) -> dict[Node, int]:
    """The slot of each node that later parts read. They recompute the others, which stay fused."""
    live: dict[Node, int] = {}
    costs: dict[Node, float] = {}
    distinct = distinct_entries(graph.nodes)
    for node in graph.nodes:
        own = math.inf if node.op.must_be_stored else own_cost(node)
        fused = [x for x in set(node.inputs) if x not in live or live[x] == slots[node]]
        costs[node] = float(own) + sum(costs[x] for x in fused)
        inflated = node.size > MAX_INFLATION * distinct[node]
        if node in stored or (_may_be_live(node.op) and costs[node] > CHEAP and not inflated):
            live[node] = slots[node]
    return live


def _may_be_live(op: Primitive) -> bool:
    """A node that only passes its inputs on is no cheaper to read than they are.

    An update is the exception.
    """
    return op.is_update or not (op.moves_entries or op.may_alias or op.has_several_results)
