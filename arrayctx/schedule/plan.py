"""The scheduler's driver: takes a lowered graph, and gives kernels in order and their buffers.

It has :mod:`.regions` make the kernels, and assigns their buffers to memory. Under a memory limit
it repeats that with ever more rematerialisation, until the plan fits::

    y = exp(x); out = y + roll(y, 1)
    # becomes two kernels and one temporary
    for i: y[i] = exp(x[i]);  for i: out[i] = y[i] + y[(i - 1) % n]
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from arrayctx.graph import Graph, Node
from arrayctx.loopir.control import Block, Exchange, Repeat, Run, walk
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Step
from arrayctx.schedule.bodies import Region
from arrayctx.schedule.memory import assign_blocks, buffers_in_use, total_bytes
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.regions import LoopSchedule, RegionScheduler
from arrayctx.schedule.storage import Buffers
from arrayctx.util.tables import format_bytes

#: Under a memory limit, the factors on the cost of storing that are tried until the plan fits.
STORE_PENALTIES = (1, 4, 16, 64)
#: The factor on the cost of storing an array if it is kept on the host, and not on the device.
OFFLOAD_PENALTY = 16
#: A kernel's arrays are all on the device at once, so as a last resort it gets only this many.
FEW_ARGUMENTS = 10


@dataclass(frozen=True)
class Plan:
    """The kernels of a program, the order in which they run, and their buffers."""

    kernels: tuple[Step, ...]
    inputs: tuple[Buffer, ...]
    #: An output may be an input, or the same buffer as another output.
    outputs: tuple[Buffer, ...]
    #: The temporaries. Those of one block share its memory.
    blocks: tuple[tuple[Buffer, ...], ...]
    #: In which order, and how often, the kernels run.
    control: Block[Buffer]
    #: The blocks of the temporaries that are exchanged or count iterations. Their memory may end up
    #: in an output, so each call needs its own.
    movable_blocks: tuple[tuple[Buffer, ...], ...]

    @classmethod
    def of(
        cls,
        kernels: Sequence[Step],
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        control: Block[Buffer] | None = None,
    ) -> Plan:
        control = tuple(map(Run, range(len(kernels)))) if control is None else control
        external, items = {*inputs, *outputs}, list(walk(control))
        pairs = [(each.first, each.second) for each in items if isinstance(each, Exchange)]
        movable = {buffer for pair in pairs for buffer in pair} - external
        uses = list(buffers_in_use(control, kernels))
        blocks = assign_blocks(uses, external | movable)
        movable_blocks = [[each.counter] for each in items if isinstance(each, Repeat)]
        for size in sorted({each.nbytes for each in movable}):
            alike = [[x for x in step if x in movable and x.nbytes == size] for step in uses]
            movable_blocks += assign_blocks(alike, ())
        return cls(
            tuple(kernels),
            tuple(inputs),
            tuple(outputs),
            tuple(map(tuple, blocks)),
            control,
            tuple(map(tuple, movable_blocks)),
        )

    @property
    def temporary_bytes(self) -> int:
        return total_bytes([*self.blocks, *self.movable_blocks])


def make_plan(
    graph: Graph,
    inputs: Sequence[Node],
    arrange: LoopSchedule,
    options: ScheduleOptions,
    memory_limit: int | None = None,
    offload: Callable[[Plan, int], Plan] | None = None,
) -> Plan:
    """Plan *graph*, whose only leaves are constants and *inputs*.

    Intermediates are recomputed as far as it takes to keep temporaries within *memory_limit*.
    Once that costs more than moving them to the host, a plan is given to *offload* with the limit.
    """
    if memory_limit is None:
        return _plan(graph, inputs, arrange, options)

    @cache
    def planned(own: ScheduleOptions) -> Plan:
        return _plan(graph, inputs, arrange, own)

    attempts = [(penalty, False) for penalty in STORE_PENALTIES]
    if offload:
        attempts += [(penalty, True) for penalty in STORE_PENALTIES]
        attempts.sort(key=lambda attempt: (attempt[0] > OFFLOAD_PENALTY, attempt[1]))
    least = []
    for (penalty, offloads), siblings in itertools.product(attempts, (True, False)):
        own = replace(options, store_penalty=penalty, fuse_siblings=siblings)
        if offload and offloads:  # Tiles would join the iterations between which rows must move.
            most = own.max_arguments if siblings else min(own.max_arguments, FEW_ARGUMENTS)
            plan = offload(planned(replace(own, cache_bytes=0, max_arguments=most)), memory_limit)
        else:
            plan = planned(own)
        least.append(plan.temporary_bytes)
        if least[-1] <= memory_limit:
            return plan
    raise OverMemoryLimitError(memory_limit, min(least))


class OverMemoryLimitError(MemoryError):
    def __init__(self, limit: int, least: int) -> None:
        super().__init__(limit, least)
        self.limit, self.least = limit, least

    def __str__(self) -> str:
        return (
            f"this function does not fit in memory_limit={self.limit}: the least that it needs for "
            f"temporaries is {self.least} bytes ({format_bytes(self.least)})"
        )


def _plan(
    graph: Graph, inputs: Sequence[Node], arrange: LoopSchedule, options: ScheduleOptions
) -> Plan:
    buffers, scheduler = Buffers({}), RegionScheduler(arrange, options)
    given = {node: buffers[node] for node in inputs}
    donated = [given[inputs[position]] for position in options.donated]
    control, outputs = scheduler.schedule(Region(graph.outputs, given, donated))
    return Plan.of(scheduler.steps, [given[node] for node in inputs], outputs, control)
