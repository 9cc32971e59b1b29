"""Loop interchange: moves a program's own loop inside the loop over tiles.

That is possible if the rows of the loop's carries do not depend on each other, as in the Thomas
algorithm on many columns, or in an ensemble of trajectories. Each tile then stays in the cache for
all trips::

    repeat {for i: y[i] += dt * f(y[i])}
    # becomes
    for block: repeat {for i in block: y[i] += dt * f(y[i])}

This module takes a loop, and offers the nests of its body as the members of a tile group.
:mod:`.tile_groups` checks that the rows are independent.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Loop
from arrayctx.graph.build.calls import known_count
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Load, Op, load
from arrayctx.loopir.kernel import Assign, Invocation, Nest
from arrayctx.schedule.bodies import Region, loop_region
from arrayctx.schedule.row_accesses import TiledNest, may_be_cut

#: The most nodes in such a body, and the fewest rows in its carries.
MAX_NODES, MIN_ROWS = 1500, 256
#: Each tile has its own copy of arrays as small as this, such as the time, and repeats their work.
MAX_SHARED = 32
#: A longer loop, in additions for each entry of its carries, could not be interrupted in time.
MAX_WORK = 10**7

#: Gives the nests of a region without tiles, and the buffers of its outputs.
Planner = Callable[[Region], tuple[Sequence[Nest], Sequence[Buffer]]]


def interchanges(
    step: Invocation, needed: Collection[Buffer], plan: Planner
) -> Iterator[list[TiledNest]]:
    """The ways in which a loop may be cut into tiles. Later steps read the *needed* buffers."""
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
    if any(x.size <= MAX_SHARED and x in needed for x in step.results):
        return
    trip, counter = ix.loop("trip", 0, trips), Buffer(1, INT64, "value")
    region = loop_region(step, counter)
    nests, results = plan(region)
    moves = [_exchange(x.first, x.second, x.first in results) for x in region.exchanges(results)]
    written = {x for each in (*nests, *moves) for x in each.written if x.space == "global"}
    shared = {x: replace(x, space="private") for x in written if x.size <= MAX_SHARED}
    ops: dict[Op, Op] = {Load(old): Load(new) for old, new in shared.items()}
    number = {
        load(counter, ix.fixed(0)): ix.affine([(trip, -1)], trips - 1) if op.reverse else trip
    }
    body = [
        replace(x.substituted(number, ops), nodes=region.own_nodes(x.nodes))
        for x in (*nests, *moves)
    ]
    if not all(map(may_be_cut, body)):
        return
    start = [_exchange(shared[x], x, False) for x in carries if x in shared]
    for position, length in enumerate(lengths):
        unused, earlier = ix.loop("row", 0, length), lengths[:position].count(length)
        members = [TiledNest(each, unused, step) for each in start]
        for nest in body:
            fitting = [x for x in nest.loops if ix.extent(x) == length and x not in nest.ordered]
            variable = fitting[min(earlier, len(fitting) - 1)] if fitting else unused
            members.append(TiledNest(nest, variable, step, trip))
        if all(x.variable is not unused or x.nest.iterations <= MAX_SHARED for x in members):
            yield members


def _exchange(home: Buffer, holder: Buffer, both_ways: bool) -> Nest:
    """Within a tile, arrays cannot change places. Their entries move."""
    shape = home.shape or (home.size,)
    loops = ix.loops_over("i", shape)
    first, second = (load(x, ix.linear(ix.spread(loops, shape), shape)) for x in (home, holder))
    if not both_ways:
        return Nest(loops, (Assign(first, second),))
    old, new = (load(Buffer(1, home.dtype, "private"), ix.fixed(0)) for _ in range(2))
    pairs = (old, first), (new, second), (first, new), (second, old)
    return Nest(loops, tuple(Assign(*each) for each in pairs))
