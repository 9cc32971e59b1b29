"""The scheduler's driver: takes a lowered graph, and gives kernels in order and their buffers.

It runs fusion, donation, the target's loop schedule, merging and buffer assignment. Under a memory
limit it repeats that with ever more rematerialisation, until the plan fits::

    y = exp(x); out = y + roll(y, 1)
    # becomes two kernels and one temporary
    for i: y[i] = exp(x[i]);  for i: out[i] = y[i] + y[(i - 1) % n]
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from arrayctx.core.tags import name_hint
from arrayctx.graph import Call, Graph, Input, Node, Reshape, Result, View, build
from arrayctx.loopir.expr import Buffer, Space
from arrayctx.loopir.kernel import Invocation, Kernel, Nest, Step
from arrayctx.schedule.donation import donate_buffers
from arrayctx.schedule.effort import worth_tuning
from arrayctx.schedule.fusion import fuse
from arrayctx.schedule.memory import assign_blocks, order_for_low_peak, total_bytes
from arrayctx.schedule.merging import merge_serial
from arrayctx.schedule.nests import nest_of
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.stack import within_stack
from arrayctx.util.tables import format_bytes

#: Arranges the loops of a nest for one device.
LoopSchedule: TypeAlias = Callable[[Nest], list[Kernel]]

#: Under a memory limit, how many times dearer storing is made, until the plan fits.
STORE_PENALTIES = (1, 4, 16, 64)


@dataclass(frozen=True)
class Plan:
    kernels: tuple[Step, ...]
    inputs: tuple[Buffer, ...]
    #: An output may be an input, or the same buffer as another output.
    outputs: tuple[Buffer, ...]
    #: The temporaries. Those of one block share its memory.
    blocks: tuple[tuple[Buffer, ...], ...]

    @classmethod
    def of(
        cls, kernels: Sequence[Step], inputs: Sequence[Buffer], outputs: Sequence[Buffer]
    ) -> Plan:
        blocks = assign_blocks(kernels, {*inputs, *outputs})
        return cls(tuple(kernels), tuple(inputs), tuple(outputs), tuple(map(tuple, blocks)))


def make_plan(
    graph: Graph,
    inputs: Sequence[Node],
    arrange: LoopSchedule,
    options: ScheduleOptions,
    memory_limit: int | None = None,
) -> Plan:
    """Plan *graph*, whose only leaves are constants and *inputs*.

    Intermediates are recomputed as far as it takes to keep temporaries within *memory_limit*.
    """
    if any(isinstance(node.op, Call) for node in graph.nodes):
        graph = graph.map_nodes(_with_stored_operands)
    graph, least = Graph.of(*map(storage_of, graph.outputs)), []
    for store_penalty, siblings in itertools.product(STORE_PENALTIES, (True, False)):
        plan = _plan(
            graph,
            inputs,
            arrange,
            replace(options, store_penalty=store_penalty, fuse_siblings=siblings),
        )
        least.append(total_bytes(plan.blocks))
        if memory_limit is None or least[-1] <= memory_limit:
            return plan
    assert memory_limit is not None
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
    buffers = _Buffers()
    results = {(n.inputs[0], n.op.position): n for n in graph.nodes if isinstance(n.op, Result)}
    work = [
        _invocation(g.call, results, buffers) if g.call else nest_of(g, buffers)
        for g in fuse(graph, options)
    ]
    given, outputs = [buffers[node] for node in inputs], [buffers[node] for node in graph.outputs]
    external = {*given, *outputs}
    work = order_for_low_peak(work, external)
    if options.donated:
        work, reused = donate_buffers(
            work, [given[position] for position in options.donated], outputs
        )
        outputs = [reused.get(each, each) for each in outputs]
    operations = sum(bool(node.inputs) for node in graph.nodes)
    nests = [each for each in work if isinstance(each, Nest)]
    verdicts = iter(worth_tuning(nests, operations, options.negligible_work))
    steps: list[Step] = []
    for each in work:
        if isinstance(each, Nest):
            first, *rest = arrange(each if next(verdicts) else replace(each, worth_tuning=False))
            steps += [
                replace(first, nodes=each.nodes, flops=each.flops),
                *(replace(k, nodes=each.nodes) for k in rest),
            ]
        else:
            steps.append(each)
    if not options.any_size:
        steps = merge_serial(steps, external, options)
    return Plan.of(list(map(within_stack, steps)), given, outputs)


def _invocation(
    call: Node, results: Mapping[tuple[Node, int], Node], buffers: Mapping[Node, Buffer]
) -> Invocation:
    assert isinstance(call.op, Call)
    callee = call.op.callee
    made = [
        results.get((call, k)) or Node(Result(k), [call], spec)
        for k, spec in enumerate(callee.results)
    ]
    return Invocation(
        callee, tuple(buffers[x] for x in call.inputs), tuple(buffers[x] for x in made), (call,)
    )


def storage_of(node: Node) -> Node:
    """The node whose buffer can serve as *node*'s, since it has the same entries in order."""
    while _is_contiguous_alias(node):
        node = node.inputs[0]
    return build.copy(node) if _is_passed_by_value(node) else node


def _is_contiguous_alias(node: Node) -> bool:
    if not isinstance(node.op, View):
        return isinstance(node.op, Reshape)
    x = node.inputs[0]
    old = [row for row, length in zip(node.op.steps, x.shape, strict=True) if length != 1]
    new = [axis for axis, length in enumerate(node.shape) if length != 1]
    followed = [[axis for axis in new if row[axis]] for row in old]
    return node.size == x.size and not any(node.op.offsets) and followed == [[axis] for axis in new]


def _is_passed_by_value(node: Node) -> bool:
    return isinstance(node.op, Input) and node.op.by_value


def _with_stored_operands(node: Node) -> Node | None:
    return node.with_inputs(map(storage_of, node.inputs)) if isinstance(node.op, Call) else None


class _Buffers(dict[Node, Buffer]):
    def __missing__(self, node: Node) -> Buffer:
        space: Space = "value" if _is_passed_by_value(node) else "global"
        return self.setdefault(
            node, Buffer(node.size, node.dtype, space, name_hint(node.tags), node.shape)
        )
