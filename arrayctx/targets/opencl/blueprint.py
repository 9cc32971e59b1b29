"""A plan with its kernels generated, as plain data: all that running it takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arrayctx.codegen.listing import list_kernel
from arrayctx.graph import Node
from arrayctx.graph.primitives import Callee
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Invocation, Kernel, Step
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.plan import Plan
from arrayctx.targets.base import Observer
from arrayctx.targets.opencl.builder import Builder
from arrayctx.targets.report import BufferPlan, KernelPlan, Role


class Launch(NamedTuple):
    plan: KernelPlan
    #: The source of the OpenCL program that has the kernel.
    program: str
    entry: str
    workers: int
    group_size: int
    #: The position and the slot of each argument that changes from call to call, and whether it
    #: is a number.
    slots: list[tuple[int, int, bool]]
    #: The position and the value of each other argument.
    sizes: list[tuple[int, int | None]]


class Invoke(NamedTuple):
    plan: KernelPlan
    callee: Callee
    operands: list[int]
    results: list[int]


@dataclass(frozen=True)
class Blueprint:
    """A call has a list of slots: its arguments, then new outputs, then temporaries."""

    steps: list[Launch | Invoke]
    output_sizes: list[int]
    #: The largest first.
    scratch_sizes: list[int]
    outputs: list[int]
    buffers: tuple[BufferPlan, ...]
    #: The kernels of this plan alone, for people to read.
    source: str


def build_blueprint(
    plan: Plan, nodes: Sequence[Node], builder: Builder, options: ScheduleOptions, observe: Observer
) -> Blueprint:
    """Generate and build the kernels of *plan*, which was made for the graph of *nodes*."""
    listed = [list_kernel(step, options) for step in plan.kernels if isinstance(step, Kernel)]
    built = builder.kernels([listing for listing, _ in listed])
    for kernel in built:
        observe("loopy", kernel.generated.unit)

    fresh = [each for each in dict.fromkeys(plan.outputs) if each not in plan.inputs]
    blocks = sorted(plan.blocks, key=lambda block: -max(each.nbytes for each in block))
    slots = [*((each,) for each in (*plan.inputs, *fresh)), *blocks]
    slot_of = {buffer: slot for slot, block in enumerate(slots) for buffer in block}
    buffers = _describe_buffers(plan, slot_of)
    positions = {node: position for position, node in enumerate(nodes)}

    def described(step: Step, name: str, note: str, flops: int = 0) -> KernelPlan:
        own = [each for each in step.buffers if each in buffers]
        reads, writes = (
            [buffers[b] for b in own if (b in step.written) == w] for w in (False, True)
        )
        computed = tuple(positions[node] for node in step.nodes if node in positions)
        return KernelPlan(name, note, tuple(reads), tuple(writes), flops, nodes=computed)

    steps: list[Launch | Invoke] = []
    generated = zip(built, listed, strict=True)
    for step in plan.kernels:
        if isinstance(step, Invocation):
            operands, results = (
                [slot_of[b] for b in each] for each in (step.operands, step.results)
            )
            steps.append(
                Invoke(
                    described(step, step.callee.name, "a loopy kernel"),
                    step.callee,
                    operands,
                    results,
                )
            )
            continue
        kernel, (_, passed) = next(generated)
        note = f"{step.workers} work-item{'s' * (step.workers > 1)}"
        if step.item:
            note = f"{step.workers} x {step.group_size} work-items"
        assert kernel.entry is not None
        placed = list(zip(kernel.entry.positions, passed, strict=True))
        varying = [
            (k, slot_of[each], each.space == "value")
            for k, each in placed
            if isinstance(each, Buffer)
        ]
        sizes = [*kernel.entry.fixed, *((k, each) for k, each in placed if isinstance(each, int))]
        about = described(step, kernel.name, note, step.flops)
        grid = step.workers, step.group_size
        steps.append(Launch(about, kernel.program, kernel.entry.name, *grid, varying, sizes))

    return Blueprint(
        steps,
        [each.nbytes for each in fresh],
        [max(each.nbytes for each in block) for block in blocks],
        [slot_of[each] for each in plan.outputs],
        tuple(buffers.values()),
        builder.source(built)[0],
    )


def _describe_buffers(plan: Plan, slot_of: Mapping[Buffer, int]) -> dict[Buffer, BufferPlan]:
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    for position, step in enumerate(plan.kernels):
        for buffer in step.buffers:
            lifetimes[buffer] = lifetimes.get(buffer, (position,))[0], position
    inputs, outputs = set(plan.inputs), set(plan.outputs)
    counts: Counter[str] = Counter()
    described = {}
    for buffer, slot in slot_of.items():
        role: Role = "output" if buffer in outputs else "input" if buffer in inputs else "temporary"
        name, counts[role] = buffer.name or f"{role}{counts[role]}", counts[role] + 1
        if buffer.space == "global":
            shape = (buffer.size,) if buffer.shape is None else buffer.shape
            described[buffer] = BufferPlan(
                name, role, shape, str(buffer.dtype), buffer.nbytes, slot, lifetimes.get(buffer)
            )
    return described
