"""Time tiling: does several trips of a loop in one, so that they share tiles.

A stencil then passes over its large arrays once for several steps::

    repeat n {u = step(u)}
    # becomes
    repeat n // 4 {u = step(step(step(step(u))))}; repeat n % 4 {u = step(u)}
"""

from __future__ import annotations

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Loop, Node
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.calls import known_count
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Invocation
from arrayctx.schedule.bodies import Numbers, loop_region
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.ordering import in_order
from arrayctx.schedule.tile_groups import TileGroup
from arrayctx.schedule.tiling import is_worth_a_tile

#: The most nodes that the trips may have together. Longer bodies have enough to do for each entry.
MAX_NODES = 200
MAX_TRIPS = 4
#: The carries must be this many times as large as for other tiles, or a shared cache holds them.
LARGE = 16
#: Trips are done together if that leaves no more than this share of their traffic.
MAX_TRAFFIC = 0.55


def trips_at_once(step: Invocation, options: ScheduleOptions) -> int:
    """How many trips of a loop to do together."""
    op, count = step.op, known_count(step.nodes[0])
    assert isinstance(op, Loop)
    if op.flag is not None or op.reverse or len(step.results) > op.carries:
        return 1
    if not is_worth_a_tile(sum(each.nbytes for each in step.results) // LARGE, options):
        return 1
    if any(each.op.has_several_results for each in op.body.nodes):
        return 1
    most = min(MAX_NODES // len(op.body.nodes), MAX_TRIPS, MAX_TRIPS if count is None else count)
    # A number that divides the count needs no second loop.
    trips = next((n for n in (most, most - 1) if count and n > 2 and count % n == 0), most)
    if trips < 2:
        return 1
    alone, together = _traffic(step, 1, options), _traffic(step, trips, options)
    return trips if together <= MAX_TRAFFIC * trips * alone else 1


def numbers_of(trips: int) -> Numbers:
    """The numbers of so many trips, from the counter of the loop that does them together."""
    if trips == 1:
        return lambda counter: [counter]
    return lambda counter: [
        pointwise("add", pointwise("multiply", counter, trips), k) for k in range(trips)
    ]


def numbers_left(count: Node, trips: int) -> Numbers:
    """The same for the loop that does the rest of a *count*."""
    first = pointwise("multiply", split_count(count, trips)[0], trips)
    return lambda counter: [pointwise("add", first, counter)]


def split_count(count: Node, trips: int) -> list[Node]:
    """The counts of the two loops."""
    total = pointwise("maximum", count, 0)
    return [pointwise(name, total, trips) for name in ("floor_divide", "remainder")]


def _traffic(step: Invocation, trips: int, options: ScheduleOptions) -> int:
    """The bytes that so many trips move. An array that is written is fetched too."""
    region = loop_region(step, Buffer(1, INT64, "value"), numbers_of(trips))
    return sum(
        buffer.nbytes * (1 + (buffer in each.written))
        for each in in_order(region, options).work
        for buffer in each.buffers
        if not (isinstance(each, TileGroup) and buffer in each.scratch)
    )
