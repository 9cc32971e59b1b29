"""A graph as kernels to launch in order, and the buffers that they use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeGuard

from arrayctx.graph import Call, Graph, Input, Node, Reshape, Result, View, build
from arrayctx.schedule.expr import Buffer, Load, Op, Space
from arrayctx.schedule.fusion import fuse
from arrayctx.schedule.kernel import Invocation, Kernel, Nest, Step, substitute
from arrayctx.schedule.memory import share_memory
from arrayctx.schedule.nests import nest_of
from arrayctx.schedule.options import Options
from arrayctx.tags import name_hint

#: Arranges the loops of a nest for one device.
LoopSchedule: TypeAlias = Callable[[Nest], list[Kernel]]

#: A temporary up to this size that one work-item both makes and uses stays in private memory.
PRIVATE_BYTES = 2048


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
        blocks = share_memory(kernels, {*inputs, *outputs})
        return cls(tuple(kernels), tuple(inputs), tuple(outputs), tuple(map(tuple, blocks)))


def make_plan(
    graph: Graph, inputs: Sequence[Node], arrange: LoopSchedule, options: Options
) -> Plan:
    """Plan *graph*, whose only leaves are constants and *inputs*."""
    graph = Graph.of(*map(stored_form, graph.map_nodes(_with_stored_operands).outputs))
    outputs, groups = graph.outputs, fuse(graph, options)
    results = {(n.inputs[0], n.op.position): n for n in graph.nodes if isinstance(n.op, Result)}
    buffers: dict[Node, Buffer] = _Buffers()
    kernels: list[Step] = []
    for group in groups:
        if group.call and isinstance(group.call.op, Call):
            callee = group.call.op.callee
            made = [
                buffers[results.get((group.call, k)) or Node(Result(k), [group.call], spec)]
                for k, spec in enumerate(callee.results)
            ]
            kernels.append(
                Invocation(callee, tuple(buffers[x] for x in group.call.inputs), tuple(made))
            )
        else:
            kernels += arrange(nest_of(group, buffers))
    if not options.any_size:
        kernels = _merge_serial(kernels, options)
        kernels = _privatize(kernels, {buffers[node] for node in (*inputs, *outputs)})
    return Plan.of(kernels, [buffers[node] for node in inputs], [buffers[node] for node in outputs])


def stored_form(node: Node) -> Node:
    """The node whose buffer can serve as *node*'s, since it has the same entries in order."""
    while _keeps_order(node):
        node = node.inputs[0]
    return build.copy(node) if _is_value(node) else node


def _keeps_order(node: Node) -> bool:
    if not isinstance(node.op, View):
        return isinstance(node.op, Reshape)
    x = node.inputs[0]
    old = [row for row, length in zip(node.op.steps, x.shape, strict=True) if length != 1]
    new = [axis for axis, length in enumerate(node.shape) if length != 1]
    followed = [[axis for axis in new if row[axis]] for row in old]
    return node.size == x.size and not any(node.op.offsets) and followed == [[axis] for axis in new]


def _is_value(node: Node) -> bool:
    return isinstance(node.op, Input) and node.op.by_value


def _with_stored_operands(node: Node) -> Node | None:
    return node.with_inputs(map(stored_form, node.inputs)) if isinstance(node.op, Call) else None


class _Buffers(dict[Node, Buffer]):
    def __missing__(self, node: Node) -> Buffer:
        space: Space = "value" if _is_value(node) else "global"
        return self.setdefault(node, Buffer(node.size, node.dtype, space, name_hint(node.tags)))


def _merge_serial(kernels: Sequence[Step], options: Options) -> list[Step]:
    """Join neighbouring kernels that have one work-item each: they cost less than a launch."""
    merged: list[Step] = []
    buffers: set[Buffer] = set()
    size = 0
    for kernel in kernels:
        last = merged[-1] if merged else None
        if not _is_serial(kernel):
            merged.append(kernel)
            continue
        buffers.update(kernel.buffers)
        size += len(kernel.subexpressions)
        if (
            _is_serial(last)
            and len(buffers) <= options.max_arguments
            and size <= options.max_operations
        ):
            merged[-1] = replace(last, body=last.body + kernel.body)
        else:
            merged.append(kernel)
            buffers, size = set(kernel.buffers), len(kernel.subexpressions)
    return merged


def _is_serial(step: Step | None) -> TypeGuard[Kernel]:
    return isinstance(step, Kernel) and step.workers == 1


def _privatize(kernels: Sequence[Step], kept: Collection[Buffer]) -> list[Step]:
    users = Counter(buffer for kernel in kernels for buffer in kernel.buffers)

    def privatized(kernel: Kernel) -> Kernel:
        local = [each for each in kernel.buffers if users[each] == 1 and each not in kept]
        small = [each for each in local if each.space == "global" and each.nbytes <= PRIVATE_BYTES]
        moved: dict[Op, Op] = {Load(each): Load(replace(each, space="private")) for each in small}
        return replace(kernel, body=substitute(kernel.body, {}, moved))

    return [privatized(kernel) if _is_serial(kernel) else kernel for kernel in kernels]
