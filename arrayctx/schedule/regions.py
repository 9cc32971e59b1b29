"""Schedules a graph, and the bodies within it, each as a region of straight-line kernels.

A region runs :mod:`.ordering`, the target's loop schedule and merging. A loop gives
its body the carries to overwrite, as a caller gives donated arguments::

    loop(u, v) {return v, v + 2 * u}
    # becomes
    repeat {for i: u[i] = v[i] + 2 * u[i]; exchange(u, v)}
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Call, Loop, Node, Switch
from arrayctx.graph.build.calls import ENDLESS, known_count
from arrayctx.graph.primitives import Callee
from arrayctx.loopir.control import Block, Choose, Repeat, Run
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Invocation, Kernel, Nest, Step
from arrayctx.schedule.bodies import INDEX, Numbers, Region, branch_region, loop_region, stand_in
from arrayctx.schedule.bounds_checks import fused, hosts
from arrayctx.schedule.effort import worth_tuning
from arrayctx.schedule.merging import merge_serial
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.ordering import UNUSED, in_order
from arrayctx.schedule.spilling import within_stack
from arrayctx.schedule.tile_groups import TileGroup
from arrayctx.schedule.tiling import Work
from arrayctx.schedule.time_tiling import numbers_left, numbers_of, split_count, trips_at_once


class LoopSchedule(Protocol):
    """Makes the kernels for one device."""

    def __call__(self, nest: Nest) -> list[Kernel]:
        """Arrange the loops of *nest*."""

    def for_tiles(self, tiles: TileGroup) -> Kernel:
        """One kernel for several nests. It is asked for only if the options name a cache."""

    def for_call(self, callee: Callee, step: Invocation) -> Kernel | None:
        """A kernel that does what *callee* would, if there is one."""


#: How many trips a loop is taken to make, if that is not known.
USUAL_TRIPS = 100


class RegionScheduler:
    """Collects the steps of all regions of one plan."""

    def __init__(self, arrange: LoopSchedule, options: ScheduleOptions) -> None:
        self._arrange, self._options = arrange, options
        self.steps: list[Step] = []

    def schedule(self, region: Region, runs: int = 1) -> tuple[Block[Buffer], list[Buffer]]:
        """The control flow for a *region* that *runs* about so often, and its outputs' buffers."""
        work, results, fixed, operations = in_order(region, self._options)
        steps = self._kernels(work, operations, runs)
        if not self._options.any_size:
            steps = merge_serial(steps, {*fixed, *results}, self._options)
        return tuple(x for step in steps for x in self._items(within_stack(step), runs)), results

    def _kernels(self, work: Sequence[Work], operations: int, runs: int) -> list[Step]:
        nests = [nest for each in work for nest in _nests_in(each)]
        verdicts = iter(worth_tuning(nests, operations, self._options.negligible_work))
        tuned = [
            [replace(x, worth_tuning=next(verdicts), runs=runs) for x in _nests_in(each)]
            for each in work
        ]
        arranged: dict[int, list[Kernel]] = {}
        for host, check in hosts(work).items() if self._options.fuses_checks else ():
            if kernels := fused(tuned[host][0], tuned[check][0], self._arrange):
                arranged[host], arranged[check] = kernels, []
        steps: list[Step] = []
        for position, (each, own) in enumerate(zip(work, tuned, strict=True)):
            if isinstance(each, TileGroup):
                steps.append(self._arrange.for_tiles(each.with_nests(own)))
            elif isinstance(each, Nest):
                kernels = arranged[position] if position in arranged else self._arrange(*own)
                read = set(each.buffers) - each.written
                main = min(kernels, key=lambda k: read.isdisjoint(k.buffers), default=None)
                steps += [
                    replace(k, nodes=each.nodes, flops=each.flops * (k is main), work=each.work)
                    for k in kernels
                ]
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
            return self._loop(step.op, step, runs)
        assert isinstance(step.op, Switch)
        branches = (self._body(branch_region(each, step), runs) for each in step.op.branches)
        return (Choose(tuple(branches), step.operands[0], tuple(step.buffers)),)

    def _loop(self, op: Loop, step: Invocation, runs: int) -> Block[Buffer]:
        def repeat(
            count: int | Buffer, numbers: Numbers, more: Mapping[Node, Buffer]
        ) -> Repeat[Buffer]:
            counter = Buffer(1, INT64, "value")
            trips, place = (None, count) if isinstance(count, Buffer) else (count, None)
            often = USUAL_TRIPS if trips in (None, ENDLESS) else max(trips or 1, 1)
            body = self._body(loop_region(step, counter, numbers, more), runs * often)
            flag = None if op.flag is None else step.results[op.flag]
            shared = [each for each in (*step.buffers, *more.values(), place) if each is not UNUSED]
            return Repeat(
                body, counter, trips, place, flag, op.reverse, tuple(filter(None, shared))
            )

        count, together = known_count(step.nodes[0]), trips_at_once(step, self._options)
        if together == 1:
            return (repeat(step.operands[0] if count is None else count, numbers_of(1), {}),)
        if count is not None:
            (whole, left), total = divmod(count, together), step.nodes[0].inputs[0]
            first = repeat(whole, numbers_of(together), {})
            return (first, repeat(left, numbers_left(total, together), {})) if left else (first,)
        total = stand_in("count", INDEX, step.operands[0])
        given = {total: step.operands[0]}
        split, counts = self.schedule(Region(split_count(total, together), given), runs)
        first = repeat(counts[0], numbers_of(together), {})
        return *split, first, repeat(counts[1], numbers_left(total, together), given)

    def _body(self, region: Region, runs: int) -> Block[Buffer]:
        """The steps that leave the first outputs of *region* in its homes."""
        first = len(self.steps)
        block, results = self.schedule(region, runs)
        self.steps[first:] = [
            replace(x, nodes=region.own_nodes(x.nodes)) for x in self.steps[first:]
        ]
        return (*block, *region.exchanges(results))


def _nests_in(step: Work) -> list[Nest]:
    return step.nests if isinstance(step, TileGroup) else [step] if isinstance(step, Nest) else []
