"""Turns a scheduled plan and its generated kernels into a :class:`CompiledPlan`.

Each buffer becomes the number of a slot, and each step gets a description for ``f.plan()``. This is
apart from ``compiled_plan.py`` so that running a cached program does not import the scheduler.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from arrayctx.graph import Call, Node
from arrayctx.loopir.control import Move, Repeat, renamed, walk
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Invocation, Step
from arrayctx.schedule.plan import Plan
from arrayctx.schedule.reasons import Reason
from arrayctx.targets.compiled_plan import CompiledPlan, Invoke, Launch, callees
from arrayctx.targets.report import BufferPlan, KernelPlan, MovePlan, Role


class Slots(dict[Buffer, int]):
    """The slot of each buffer: the position of its memory in the list that a call works on.

    The list has the call's arguments first, then the memory that each call allocates anew, and then
    the scratch blocks that calls reuse. Buffers that share a block have the same slot.
    """

    def __init__(self, plan: Plan) -> None:
        given = set(plan.inputs)
        fresh = [each for each in dict.fromkeys(plan.outputs) if each not in given]
        blocks = sorted(plan.blocks, key=lambda block: -max(each.nbytes for each in block))
        slots = [*((each,) for each in (*plan.inputs, *fresh)), *plan.movable_blocks, *blocks]
        super().__init__({buffer: slot for slot, block in enumerate(slots) for buffer in block})
        self.count = len(slots)
        self.own_sizes = [each.nbytes for each in (*fresh, *(x[0] for x in plan.movable_blocks))]
        self.scratch_sizes = [max(each.nbytes for each in block) for block in blocks]


def make_compiled_plan(
    plan: Plan, nodes: Sequence[Node], slots: Slots, launches: Iterable[Launch], source: str
) -> CompiledPlan[Launch]:
    """The compiled form of *plan*, which was made for the graph of *nodes*.

    There is one of the *launches* for each step that is a kernel, and *source* is their code.
    """
    buffers, known = _describe_buffers(plan, slots), callees(nodes)
    positions = {node: position for position, node in enumerate(nodes)}

    def describe(step: Step, name: str, note: str, flops: int = 0) -> KernelPlan:
        own = [each for each in step.buffers if each in buffers]
        reads = tuple(buffers[each] for each in own if each not in step.written)
        writes = tuple(buffers[each] for each in own if each in step.written)
        computed = tuple(positions[node] for node in step.nodes if node in positions)
        return KernelPlan(name, note, reads, writes, flops, nodes=computed)

    steps: list[Launch | Invoke] = []
    kernels, remaining = [], iter(launches)
    for step in plan.kernels:
        if isinstance(step, Invocation):
            operands, results = ([slots[b] for b in each] for each in (step.operands, step.results))
            assert isinstance(step.op, Call)
            callee = step.op.callee
            steps.append(Invoke(known.index(callee), operands, results))
            kernels.append(describe(step, callee.name, callee.description))
        else:
            steps.append(launch := next(remaining))
            kernels.append(describe(step, launch.name, launch.note, step.flops))
    moves = [each for each in walk(plan.control) if isinstance(each, Move)]
    counters = {each.counter for each in walk(plan.control) if isinstance(each, Repeat)}
    return CompiledPlan(
        steps=steps,
        control=renamed(plan.control, slots.__getitem__),
        own_sizes=slots.own_sizes,
        scratch_sizes=slots.scratch_sizes,
        outputs=[slots[each] for each in plan.outputs],
        kernels=tuple(kernels),
        buffers=tuple(buffers.values()),
        source=source,
        temporary_bytes=plan.temporary_bytes,
        moves=tuple(_describe_move(each, counters, buffers) for each in moves),
        host_bytes=sum(host.nbytes for host in {each.host for each in moves}),
    )


def _describe_move(
    move: Move[Buffer], counters: Collection[Buffer], buffers: Mapping[Buffer, BufferPlan]
) -> MovePlan:
    row = str(move.offset)
    if move.base is not None:
        row = "trip" if move.base in counters else "trips"
        if move.offset:
            row += f" {'+' if move.offset > 0 else '-'} {abs(move.offset)}"
    place = f"host{move.host.number}" + (f"[{row}]" if move.host.rows > 1 else "")
    return MovePlan("offload" if move.to_host else "fetch", buffers[move.buffer], place)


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
            reason = str(buffer.reason or Reason.WORKSPACE) if role == "temporary" else ""
            dtype, lifetime = str(buffer.dtype), lifetimes.get(buffer)
            described[buffer] = BufferPlan(
                name, role, shape, dtype, buffer.nbytes, slot, lifetime, reason
            )
    return described
