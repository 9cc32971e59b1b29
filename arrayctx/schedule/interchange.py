"""Loop interchange: moves a program's own loop inside the loop over tiles.

That is possible if the rows of the loop's carries do not depend on each other, as in the Thomas
algorithm on many columns, or in an ensemble of trajectories. Each tile then stays in the cache for
all iterations::

    repeat {for i: y[i] += dt * f(y[i])}
    # becomes
    for block: repeat {for i in block: y[i] += dt * f(y[i])}

This module takes a loop, and offers the nests of its body as the members of a tile group.
:mod:`.tile_groups` checks that the rows are independent.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from arrayctx.graph import Loop
from arrayctx.graph.build.calls import known_count
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, load
from arrayctx.loopir.kernel import Assign, Invocation, Nest, private_scalar
from arrayctx.schedule.bodies import LoopRegion
from arrayctx.schedule.row_accesses import TiledNest, may_be_cut

#: The most nodes in the body of such a loop, and the fewest rows in its carries.
MAX_NODES, MIN_ROWS = 1500, 256
#: Each tile has its own copy of arrays as small as this, such as the time, and repeats their work.
MAX_REPLICATED = 32
#: The limit on the trip count times the nodes. A longer kernel could not be interrupted in time.
MAX_WORK = 10**7


class UntiledBody(NamedTuple):
    """One iteration of a loop: its region, its nests in order, and its new carries' buffers."""

    region: LoopRegion
    nests: Sequence[Nest]
    results: Sequence[Buffer]


#: Plans the body of a loop.
Planner = Callable[[Invocation], UntiledBody]


def interchanges(
    step: Invocation, needed: Collection[Buffer], plan: Planner
) -> Iterator[list[TiledNest]]:
    """The ways to cut a loop into tiles: one for each long axis of its largest carry.

    Later steps read the *needed* buffers.
    """
    op = step.op
    if not isinstance(op, Loop) or op.flag is not None or op.has_effects or not op.carries:
        return
    trips, carries = known_count(step.nodes[0]) or 0, step.results[: op.carries]
    largest = max(carries, key=lambda each: each.size)
    lengths = [n for n in largest.shape or () if n >= MIN_ROWS]
    if trips < 2 or not lengths or len(op.body.nodes) > min(MAX_NODES, MAX_WORK // trips):
        return
    if any(x.op.has_several_results for x in op.body.nodes):
        return
    if any(x.size <= MAX_REPLICATED and x in needed for x in step.results):
        return
    iteration = ix.loop("trip", 0, trips)
    number = ix.affine([(iteration, -1)], trips - 1) if op.reverse else iteration
    start, body = _within_a_tile(plan(step), number)
    if not all(map(may_be_cut, body)):
        return
    for position, length in enumerate(lengths):
        unused, earlier = ix.loop("row", 0, length), lengths[:position].count(length)
        members = [TiledNest(each, unused, step) for each in start]
        for nest in body:
            fitting = [x for x in nest.loops if ix.extent(x) == length and x not in nest.ordered]
            variable = fitting[min(earlier, len(fitting) - 1)] if fitting else unused
            members.append(TiledNest(nest, variable, step, iteration))
        if all(x.variable is not unused or x.nest.iterations <= MAX_REPLICATED for x in members):
            yield members


def _within_a_tile(planned: UntiledBody, number: Expr) -> tuple[list[Nest], list[Nest]]:
    """The nests that fill a tile's copies of small carries, and those of the iteration *number*."""
    region, nests, results = planned
    # Within a tile, arrays cannot change places, so their elements must move.
    moves = [
        (_swap if each.first in results else _copy)(each.first, each.second)
        for each in region.exchanges(results)
    ]
    written = {x for each in (*nests, *moves) for x in each.written if x.space == "global"}
    copies = {x: replace(x, space="private") for x in written if x.size <= MAX_REPLICATED}
    counter = {load(region.counter, ix.fixed(0)): number}
    body = [
        replace(each.substituted(counter, copies), nodes=region.original_nodes(each.nodes))
        for each in (*nests, *moves)
    ]
    return [_copy(copies[x], x) for x in region.donated if x in copies], body


def _copy(target: Buffer, source: Buffer) -> Nest:
    loops = ix.loops_over("i", target.shape or (target.size,))
    at = ix.position(loops)
    return Nest(loops, (Assign(load(target, at), load(source, at)),))


def _swap(a: Buffer, b: Buffer) -> Nest:
    loops = ix.loops_over("i", a.shape or (a.size,))
    first, second = load(a, ix.position(loops)), load(b, ix.position(loops))
    old, new = private_scalar(a.dtype), private_scalar(a.dtype)
    pairs = (old, first), (new, second), (first, new), (second, old)
    return Nest(loops, tuple(Assign(*each) for each in pairs))
