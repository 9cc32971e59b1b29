"""Schedules a graph, and the bodies within it, each as a region of straight-line kernels.

Each region goes through :mod:`.ordering`, the target's loop schedule, merging and spilling. A loop
gives its body the carries to overwrite, as a caller gives donated arguments::

    loop(u, v) {return v, v + 2 * u}
    # becomes
    repeat {for i: u[i] = v[i] + 2 * u[i]; exchange(u, v)}
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from arrayctx.graph import Call, Loop, Switch
from arrayctx.graph.build.calls import ENDLESS, known_count
from arrayctx.graph.primitives import Callee
from arrayctx.loopir.control import Block, Choose, Repeat, Run
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Invocation, Kernel, Nest, Step
from arrayctx.schedule.bodies import INDEX, Region, branch_region, placeholder
from arrayctx.schedule.bounds_checks import fuse_checks
from arrayctx.schedule.effort import worth_tuning
from arrayctx.schedule.merging import merge_serial
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.ordering import UNUSED, Ordered, order_region
from arrayctx.schedule.spilling import within_stack
from arrayctx.schedule.tile_groups import TileGroup
from arrayctx.schedule.tiling import Work, map_nests
from arrayctx.schedule.time_tiling import (
    LoopBody,
    joined_iterations,
    leftover_iteration,
    split_count,
)


class LoopSchedule(Protocol):
    """Makes the kernels for one device."""

    def __call__(self, nest: Nest) -> list[Kernel]:
        """Arrange the loops of *nest*."""

    def for_tiles(self, tiles: TileGroup) -> Kernel:
        """One kernel for several nests. It is asked for only if the options name a cache."""

    def for_call(self, callee: Callee, step: Invocation) -> Kernel | None:
        """A kernel that does what *callee* would, if there is one."""


#: How many iterations a loop is taken to make, if that is not known.
USUAL_TRIPS = 100


class RegionScheduler:
    """Collects the steps of all regions of one plan.

    Throughout, *runs* estimates how often a region runs in one call, given the loops around it.
    """

    def __init__(self, arrange: LoopSchedule, options: ScheduleOptions) -> None:
        self._arrange, self._options = arrange, options
        self.steps: list[Step] = []

    def schedule(self, region: Region, runs: int = 1) -> tuple[Block[Buffer], list[Buffer]]:
        """The control flow for *region*, and the buffers of its outputs."""
        ordered = order_region(region, self._options)
        return self._block(region, ordered, runs), ordered.results

    def _block(self, region: Region, ordered: Ordered, runs: int) -> Block[Buffer]:
        steps = self._arranged(self._with_effort(ordered, runs))
        if not self._options.any_size:
            steps = merge_serial(steps, {*region.external, *ordered.results}, self._options)
        return tuple(x for step in steps for x in self._items(within_stack(step), runs))

    def _with_effort(self, ordered: Ordered, runs: int) -> list[Work]:
        """The work, with each nest knowing whether it is worth tuning."""
        nests = [nest for each in ordered.work for nest in _nests_in(each)]
        verdicts = iter(worth_tuning(nests, ordered.operations, self._options.negligible_work))

        def judged(nest: Nest) -> Nest:
            return replace(nest, worth_tuning=next(verdicts), runs=runs)

        return [map_nests(judged, each) for each in ordered.work]

    def _arranged(self, work: Sequence[Work]) -> list[Step]:
        """*work* after the loop schedule."""
        fused = fuse_checks(work, self._arrange) if self._options.fuses_checks else {}
        steps: list[Step] = []
        for position, each in enumerate(work):
            if isinstance(each, TileGroup):
                steps.append(self._arrange.for_tiles(each))
            elif isinstance(each, Nest):
                kernels = fused[position] if position in fused else self._arrange(each)
                steps += _attributed(kernels, each)
            elif isinstance(each.op, Call) and each.op.callee.has_kernel:
                kernel = self._arrange.for_call(each.op.callee, each)
                steps.append(each if kernel is None else replace(kernel, nodes=each.nodes))
            else:
                steps.append(each)
        return steps

    def _items(self, step: Step, runs: int) -> Block[Buffer]:
        if isinstance(step, Kernel) or isinstance(step.op, Call):
            self.steps.append(step)
            return (Run(len(self.steps) - 1),)
        if isinstance(step.op, Loop):
            return self._loop(step, runs)
        assert isinstance(step.op, Switch)
        regions = (branch_region(each, step) for each in step.op.branches)
        branches = (self._body(x, order_region(x, self._options), runs) for x in regions)
        return (Choose(tuple(branches), step.operands[0], tuple(step.buffers)),)

    def _loop(self, step: Invocation, runs: int) -> Block[Buffer]:
        """One loop, or with time tiling a second one for the iterations that are left over."""
        count, main = known_count(step.nodes[0]), joined_iterations(step, self._options)
        if main.trips == 1:
            return (self._repeat(step, main, step.operands[0] if count is None else count, runs),)
        block: Block[Buffer] = ()
        counts: Sequence[int | Buffer]
        if count is None:
            total = placeholder("count", INDEX, step.operands[0])
            inputs = {total: step.operands[0]}
            block, counts = self.schedule(Region(split_count(total, main.trips), inputs), runs)
        else:
            total, inputs, counts = step.nodes[0].inputs[0], {}, divmod(count, main.trips)
        block += (self._repeat(step, main, counts[0], runs),)
        if counts[1] == 0:
            return block
        rest = leftover_iteration(step, total, main.trips, inputs, self._options)
        return *block, self._repeat(step, rest, counts[1], runs)

    def _repeat(
        self, step: Invocation, body: LoopBody, count: int | Buffer, runs: int
    ) -> Repeat[Buffer]:
        op = step.op
        assert isinstance(op, Loop)
        trips, held = (None, count) if isinstance(count, Buffer) else (count, None)
        likely = USUAL_TRIPS if trips is None or trips == ENDLESS else max(trips, 1)
        block = self._body(body.region, body.ordered, runs * likely)
        flag = None if op.flag is None else step.results[op.flag]
        shared = tuple(x for x in (*step.buffers, held) if x is not None and x is not UNUSED)
        return Repeat(block, body.region.counter, trips, held, flag, op.reverse, shared)

    def _body(self, region: Region, ordered: Ordered, runs: int) -> Block[Buffer]:
        """The steps that leave the first outputs of *region* in its donated buffers."""
        first = len(self.steps)
        block = self._block(region, ordered, runs)
        self.steps[first:] = [
            replace(x, nodes=region.original_nodes(x.nodes)) for x in self.steps[first:]
        ]
        return (*block, *region.exchanges(ordered.results))


def _nests_in(step: Work) -> list[Nest]:
    if isinstance(step, TileGroup):
        return step.nests
    return [step] if isinstance(step, Nest) else []


def _attributed(kernels: Sequence[Kernel], nest: Nest) -> list[Kernel]:
    """*kernels*, with the nodes and work of *nest*. The first to read an input gets its flops."""
    read = set(nest.buffers) - nest.written
    main = min(kernels, key=lambda each: read.isdisjoint(each.buffers), default=None)
    return [
        replace(each, nodes=nest.nodes, flops=nest.flops if each is main else 0, work=nest.work)
        for each in kernels
    ]
