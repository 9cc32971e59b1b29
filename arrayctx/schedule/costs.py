"""The cost model for rematerialisation: whether to store a reused value, or to recompute it.

It takes the reuse that a trial fusion found, and answers for each node. Costs are in additions per
element. What may be fused at all is decided in :mod:`.fusion`::

    y + roll(y, 1)
    # recomputes y if that is 2 * x,
    # and stores y if that is exp(x)
"""

from __future__ import annotations

import math
from collections.abc import Collection, Container, Iterable, Mapping
from typing import NamedTuple

from arrayctx.graph import (
    Checked,
    Concatenate,
    Constant,
    Cumulative,
    Data,
    DynamicSlice,
    DynamicUpdate,
    Einsum,
    Gather,
    Input,
    Iota,
    Node,
    Pointwise,
    Primitive,
    Reduce,
    Reshape,
    Result,
    Roll,
    Scatter,
    SegmentSum,
    Update,
    View,
)
from arrayctx.graph.inference import folded_shape
from arrayctx.graph.primitives import Compound
from arrayctx.graph.tables import RuleTable
from arrayctx.schedule.options import UNCACHED_SIZE, ScheduleOptions

#: Writing an element to memory and reading it back.
STORE_COST = 24
#: Reading an element of one more array from memory.
STREAM_COST = 10
#: The factor on the cost of storing a value that stays within tiles.
TILE_PENALTY = 0.3
#: Nothing that costs more is recomputed, even where it is hoisted out of a loop.
CHEAP = 40
#: The factor on the cost of storing a table of all pairs, such as ``x[:, None] - x``, which needs
#: memory out of proportion to its sources.
PAIRS_PENALTY = 4
#: Such a table has at least this many elements for each element of a source.
PAIRS_GROWTH = 256

#: What an element of a node costs, given those of its inputs.
COST: RuleTable[[Node], float] = RuleTable("its cost")


class Reuse(NamedTuple):
    """How a node would be evaluated if it were not stored."""

    #: Evaluations for each element, beyond the first.
    repeats: float
    #: The number of loop nests in which they happen.
    nests: int
    #: Whether some are free only because the compiler moves them out of an inner loop.
    hoisted: bool
    #: Whether some are in the terms of a product of matrices, whose loops want plain loads.
    contracted: bool


class CostModel:
    """Estimates what each node costs to recompute from stored arrays.

    That depends on what is stored upstream, so one forward pass settles the nodes whose *reuse*
    a trial fusion found, in order.
    """

    def __init__(
        self,
        nodes: Iterable[Node],
        reuse: Mapping[Node, Reuse],
        stored: Collection[Node],
        options: ScheduleOptions,
        in_tiles: Container[Node],
    ) -> None:
        self._options, self._in_tiles = options, in_tiles
        reuse = {**_shared_operands(reuse), **reuse}
        # For each cheap node, its fan-in cone: the nodes that recomputing it would evaluate, each
        # with its cost, and the stored arrays that it would load, which cost nothing.
        self._cones: dict[Node, dict[Node, float]] = {}
        self._stored: set[Node] = set()
        for node in nodes:
            if (cone := self._cone(node, reuse)) is not None:
                self._cones[node] = cone
            if (
                node in stored
                or node.op.is_given
                or (node in reuse and self.worth_storing(node, reuse[node]))
            ):
                self._stored.add(node)

    def worth_storing(self, node: Node, reuse: Reuse) -> bool:
        """Whether storing *node* costs less than recomputing it for this *reuse*."""
        if node in self._stored or node not in self._cones:
            return True
        cone = self._cones[node]
        streams = sum(each in self._stored and each.size >= node.size > 1 for each in cone)
        traffic = (reuse.nests - 1) * max(streams - 2, 0) * STREAM_COST
        penalty = self._store_penalty_for(node, cone, reuse.contracted)
        return reuse.repeats * sum(cone.values()) + traffic > penalty * STORE_COST

    def _store_penalty_for(
        self, node: Node, cone: Collection[Node], contracted: bool = False
    ) -> float:
        is_uncached = node.size >= UNCACHED_SIZE and not contracted
        uncached = self._options.uncached_penalty if is_uncached else 1
        if self._is_table_of_pairs(node, cone):
            return self._options.store_penalty * uncached * PAIRS_PENALTY
        return self._options.store_penalty * (TILE_PENALTY if node in self._in_tiles else uncached)

    def _is_table_of_pairs(self, node: Node, cone: Collection[Node]) -> bool:
        largest = max([each.size for each in self._stored.intersection(cone)], default=0)
        return largest > 1 and node.size >= PAIRS_GROWTH * largest

    def _cone(self, node: Node, reuse: Mapping[Node, Reuse]) -> dict[Node, float] | None:
        """The cone of *node*, or None if it is too costly ever to be recomputed."""
        cone = {node: own_cost(node)}
        for x in node.inputs:
            if x in self._stored:
                cone[x] = 0
            elif x not in self._cones:
                return None
            else:
                # In a stencil of a stencil the evaluations multiply. In a table of pairs, repeats
                # come from broadcasting instead.
                is_copied = (
                    x in reuse
                    and x.size >= node.size
                    and not self._is_table_of_pairs(x, self._cones[x])
                )
                copies = 1 + reuse[x].repeats if is_copied else 1
                for each, cost in self._cones[x].items():
                    if copies * cost > cone.get(each, -1):
                        cone[each] = copies * cost
        cheap = self._store_penalty_for(node, cone) * CHEAP
        return cone if sum(cone.values()) <= cheap and len(cone) <= 2 * cheap else None


def _shared_operands(reuse: Mapping[Node, Reuse]) -> dict[Node, Reuse]:
    """Each ``x`` with several cheap reused users, such as ``2 * x`` and ``-x``.

    Storing it serves them all.
    """
    found: dict[Node, list[Reuse]] = {}
    for node, own in reuse.items():
        arrays = {x for x in node.inputs if x.ndim}
        if isinstance(node.op, Pointwise) and node.op.function.cost <= 1 and len(arrays) == 1:
            found.setdefault(arrays.pop(), []).append(own)
    return {x: max(uses) for x, uses in found.items() if len(uses) > 1}


def own_cost(node: Node) -> float:
    """What an element of *node* costs, given those of its inputs."""
    return COST[node.op](node.op, node)


@COST.rule(Input, Data, Constant, Iota, Result)
def _free(op: Primitive, node: Node) -> float:
    return 0


@COST.rule(
    View,
    Reshape,
    Roll,
    Concatenate,
    Update,
    Scatter,
    SegmentSum,
    Cumulative,
    Checked,
    Compound,
    DynamicSlice,
    DynamicUpdate,
)
def _indexing(op: Primitive, node: Node) -> float:
    return 1 if node.inputs and node.inputs[0].ndim else 0


@COST.rule(Pointwise)
def _pointwise(op: Pointwise, node: Node) -> float:
    return op.function.cost


@COST.rule(Reduce, Einsum)
def _reduction(op: Primitive, node: Node) -> float:
    return math.prod(folded_shape(node)) * (len(node.inputs) + 1)


@COST.rule(Gather)
def _gather(op: Gather, node: Node) -> float:
    return 8 * (len(node.inputs) - 1)
