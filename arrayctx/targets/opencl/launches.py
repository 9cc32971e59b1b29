"""Generates and builds the kernels of a plan, and works out how to launch each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from arrayctx.codegen.listing import list_kernel
from arrayctx.graph import Node
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Kernel
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.plan import Plan
from arrayctx.targets.base import Observer
from arrayctx.targets.compiled_plan import CompiledPlan, Label
from arrayctx.targets.opencl.builder import Builder, BuiltKernel
from arrayctx.targets.plan_builder import Slots, make_compiled_plan


@dataclass(frozen=True)
class Launch(Label):
    """All that is needed to launch one kernel."""

    #: The source of the OpenCL program that has the kernel.
    program: str
    entry: str
    workers: int
    group_size: int
    #: The position and the slot of each argument that changes from call to call, and whether it
    #: is a number.
    slots: list[tuple[int, int, bool]]
    #: The position and the value of each other argument. None is a null pointer.
    fixed: list[tuple[int, int | None]]


def build_kernels(
    plan: Plan, nodes: Sequence[Node], builder: Builder, options: ScheduleOptions, observe: Observer
) -> CompiledPlan[Launch]:
    """Build the kernels of *plan*, which was made for the graph of *nodes*."""
    kernels = [step for step in plan.kernels if isinstance(step, Kernel)]
    listed = [list_kernel(each, options) for each in kernels]
    built = builder.kernels([listing for listing, _ in listed])
    for each in built:
        observe("loopy", each.generated.unit)
    slots = Slots(plan)
    launches = (
        _launch(kernel, own, passed, slots)
        for kernel, own, (_, passed) in zip(kernels, built, listed, strict=True)
    )
    return make_compiled_plan(plan, nodes, slots, launches, builder.source(built)[0])


def _launch(
    kernel: Kernel, built: BuiltKernel, passed: Sequence[Buffer | int], slots: Slots
) -> Launch:
    assert built.entry is not None
    note = f"{kernel.workers} work-item{'s' * (kernel.workers > 1)}"
    if kernel.item:
        note = f"{kernel.workers} x {kernel.group_size} work-items"
    placed = list(zip(built.entry.positions, passed, strict=True))
    varying = [(k, slots[x], x.space == "value") for k, x in placed if isinstance(x, Buffer)]
    fixed = [*built.entry.fixed, *((k, x) for k, x in placed if isinstance(x, int))]
    grid = kernel.workers, kernel.group_size
    return Launch(built.name, note, built.program, built.entry.name, *grid, varying, fixed)
