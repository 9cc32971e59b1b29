"""A graph as kernels to launch in order, and the buffers that they use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from arrayctx.graph import Graph, Input, Node, Reshape, View, build
from arrayctx.schedule.expr import Buffer, Load, Op
from arrayctx.schedule.fusion import fuse
from arrayctx.schedule.kernel import Kernel, Nest, substitute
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
    kernels: tuple[Kernel, ...]
    inputs: tuple[Buffer, ...]
    #: An output may be an input, or the same buffer as another output.
    outputs: tuple[Buffer, ...]
    #: The temporaries. Those of one block share its memory.
    blocks: tuple[tuple[Buffer, ...], ...]

    @classmethod
    def of(
        cls, kernels: Sequence[Kernel], inputs: Sequence[Buffer], outputs: Sequence[Buffer]
    ) -> Plan:
        blocks = share_memory(kernels, {*inputs, *outputs})
        return cls(tuple(kernels), tuple(inputs), tuple(outputs), tuple(map(tuple, blocks)))


def make_plan(
    graph: Graph, inputs: Sequence[Node], arrange: LoopSchedule, options: Options
) -> Plan:
    """Plan *graph*, whose only leaves are constants and *inputs*."""
    outputs = [stored_form(node) for node in graph.outputs]
    groups = fuse(Graph.of(*outputs), options)
    stored = [*inputs, *outputs, *(write.node for group in groups for write in group.writes)]
    buffers = {node: _buffer_for(node) for node in stored}
    kernels = [kernel for group in groups for kernel in arrange(nest_of(group, buffers))]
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


def _buffer_for(node: Node) -> Buffer:
    return Buffer(
        node.size, node.dtype, "value" if _is_value(node) else "global", name_hint(node.tags)
    )


def _merge_serial(kernels: Sequence[Kernel], options: Options) -> list[Kernel]:
    """Join neighbouring kernels that have one work-item each: they cost less than a launch."""
    runs: list[list[Kernel]] = []
    buffers: set[Buffer] = set()
    size = 0
    for kernel in kernels:
        buffers.update(kernel.buffers)
        size += len(kernel.subexpressions)
        if not (
            runs
            and kernel.workers == runs[-1][0].workers == 1
            and len(buffers) <= options.max_arguments
            and size <= options.max_operations
        ):
            runs.append([])
            buffers, size = set(kernel.buffers), len(kernel.subexpressions)
        runs[-1].append(kernel)
    return [
        replace(run[0], body=tuple(each for kernel in run for each in kernel.body)) for run in runs
    ]


def _privatize(kernels: Sequence[Kernel], kept: Collection[Buffer]) -> list[Kernel]:
    users = Counter(buffer for kernel in kernels for buffer in kernel.buffers)

    def privatized(kernel: Kernel) -> Kernel:
        local = [each for each in kernel.buffers if users[each] == 1 and each not in kept]
        small = [each for each in local if each.space == "global" and each.nbytes <= PRIVATE_BYTES]
        moved: dict[Op, Op] = {Load(each): Load(replace(each, space="private")) for each in small}
        return replace(kernel, body=substitute(kernel.body, {}, moved))

    return [privatized(kernel) if kernel.workers == 1 else kernel for kernel in kernels]
