"""Time tiling: does several iterations of a loop in one, so that they share tiles.

A stencil then passes over its large arrays once for several steps::

    repeat n {u = step(u)}
    # becomes
    repeat n // 4 {u = step(step(step(step(u))))}; repeat n % 4 {u = step(u)}
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from arrayctx.graph import Loop, Node
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.calls import known_count
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Invocation
from arrayctx.schedule.bodies import LoopRegion, loop_region
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.ordering import Ordered, order_region
from arrayctx.schedule.tile_groups import TileGroup
from arrayctx.schedule.tiling import is_worth_a_tile

#: The most nodes that the iterations may have together. Longer bodies have enough to do for each
#: element.
MAX_NODES = 200
MAX_TRIPS = 4
#: The carries must be this many times as large as for other tiles, or a shared cache holds them.
LARGE = 16
#: Iterations are done together if that leaves no more than this share of their traffic.
MAX_TRAFFIC = 0.55


class LoopBody(NamedTuple):
    """Some consecutive *trips* of a loop as one region, and the work of that region."""

    trips: int
    region: LoopRegion
    ordered: Ordered


def joined_iterations(step: Invocation, options: ScheduleOptions) -> LoopBody:
    """The body of a loop: several iterations if that saves enough traffic, and otherwise one."""
    single = _ordered(1, loop_region(step), options)
    if (trips := _iterations_to_try(step, options)) < 2:
        return single

    def numbers(counter: Node) -> list[Node]:
        return [pointwise("add", pointwise("multiply", counter, trips), k) for k in range(trips)]

    joined = _ordered(trips, loop_region(step, numbers), options)
    return joined if _traffic(joined) <= MAX_TRAFFIC * trips * _traffic(single) else single


def leftover_iteration(
    step: Invocation,
    count: Node,
    trips: int,
    inputs: Mapping[Node, Buffer],
    options: ScheduleOptions,
) -> LoopBody:
    """The body of the loop that does the last ``count % trips``. *count* may be among *inputs*."""
    first = pointwise("multiply", split_count(count, trips)[0], trips)
    region = loop_region(step, lambda counter: [pointwise("add", first, counter)], inputs)
    return _ordered(1, region, options)


def split_count(count: Node, trips: int) -> list[Node]:
    """The counts of the loop that joins this many *trips*, and of the one for those left over."""
    total = pointwise("maximum", count, 0)
    return [pointwise(name, total, trips) for name in ("floor_divide", "remainder")]


def _ordered(trips: int, region: LoopRegion, options: ScheduleOptions) -> LoopBody:
    return LoopBody(trips, region, order_region(region, options))


def _iterations_to_try(step: Invocation, options: ScheduleOptions) -> int:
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
    return next((n for n in (most, most - 1) if count and n > 2 and count % n == 0), most)


def _traffic(body: LoopBody) -> int:
    """The bytes that *body* moves. An array that is written is fetched too."""
    return sum(
        buffer.nbytes * (1 + (buffer in each.written))
        for each in body.ordered.work
        for buffer in each.buffers
        if not (isinstance(each, TileGroup) and buffer in each.scratch)
    )
