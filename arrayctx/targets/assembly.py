"""Makes the blueprint of a plan: gives each buffer a slot, and describes each step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from arrayctx.graph import Call, Node
from arrayctx.loopir.control import Move, Repeat, renamed, walk
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Invocation, Step
from arrayctx.schedule.plan import Plan
from arrayctx.schedule.reasons import Reason
from arrayctx.targets.blueprint import Blueprint, Invoke, Launch, callees
from arrayctx.targets.report import BufferPlan, KernelPlan, MovePlan, Role


class Slots(dict[Buffer, int]):
    """The slot of each buffer. A call has its arguments first, then its own, then scratch."""

    def __init__(self, plan: Plan) -> None:
        given = set(plan.inputs)
        fresh = [each for each in dict.fromkeys(plan.outputs) if each not in given]
        blocks = sorted(plan.blocks, key=lambda block: -max(each.nbytes for each in block))
        slots = [*((each,) for each in (*plan.inputs, *fresh)), *plan.movable_blocks, *blocks]
        super().__init__({buffer: slot for slot, block in enumerate(slots) for buffer in block})
        self.count = len(slots)
        self.own_sizes = [each.nbytes for each in (*fresh, *(x[0] for x in plan.movable_blocks))]
        self.scratch_sizes = [max(each.nbytes for each in block) for block in blocks]


def assemble(
    plan: Plan, nodes: Sequence[Node], slots: Slots, launches: Iterable[Launch], source: str
) -> Blueprint[Launch]:
    """The blueprint of *plan*, which was made for the graph of *nodes*.

    There is one of the *launches* for each of its steps that is a kernel.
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
    outputs = [slots[each] for each in plan.outputs]
    sizes = slots.own_sizes, slots.scratch_sizes
    control = renamed(plan.control, slots.__getitem__)
    moves = [each for each in walk(plan.control) if isinstance(each, Move)]
    counters = {each.counter for each in walk(plan.control) if isinstance(each, Repeat)}
    return Blueprint(
        steps,
        control,
        *sizes,
        outputs,
        tuple(kernels),
        tuple(buffers.values()),
        source,
        plan.temporary_bytes,
        tuple(_describe_move(each, counters, buffers) for each in moves),
        sum(host.nbytes for host in {each.host for each in moves}),
    )


def _describe_move(
    move: Move[Buffer], counters: Collection[Buffer], buffers: Mapping[Buffer, BufferPlan]
) -> MovePlan:
    row = str(move.offset)
    if move.base is not None:
        row = "trip" if move.base in counters else "trips"
        row += f" {'-+'[move.offset > 0]} {abs(move.offset)}" * bool(move.offset)
    place = f"host{move.host.number}" + f"[{row}]" * (move.host.rows > 1)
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
