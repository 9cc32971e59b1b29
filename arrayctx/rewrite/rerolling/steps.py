"""A graph as the sequence of operations that the traced function asked for.

Equal nodes are one object, so a graph hides that two iterations did the same work. Here each
request is a step of its own, and takes its inputs from the latest requests for them.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Sequence

from arrayctx.graph import (
    Constant,
    DynamicSlice,
    DynamicUpdate,
    Einsum,
    Graph,
    Input,
    Iota,
    Node,
    Pointwise,
    Reduce,
    Update,
    View,
)
from arrayctx.graph.provenance import Origin, Request
from arrayctx.graph.walk import postorder


class Step:
    """One request for a node during the trace, or a leaf of the graph."""

    __slots__ = ("end", "inputs", "key", "last_use", "node", "origin")

    def __init__(self, node: Node, origin: Origin | None, inputs: Sequence[Step]) -> None:
        self.node, self.origin, self.inputs = node, origin, inputs
        #: Its position in the sequence, and that of the last step that reads it.
        self.end = self.last_use = -1
        #: Steps with the same key can become one operation in the body of a loop.
        self.key = -1

    @property
    def outputs(self) -> Sequence[Step]:
        return (self,)

    @property
    def is_number(self) -> bool:
        """Whether it is a scalar that is known before the program runs, and so fits in a table."""
        op = self.node.op
        return isinstance(op, Constant) or (isinstance(op, Input) and op.by_value)


class Keys(dict[Hashable, int]):
    """A dict that gives each new key the next number."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = number = len(self)
        return number


def steps_of(
    graph: Graph, requests: Iterable[Request], keys: Keys
) -> tuple[list[Step], list[Step]]:
    """The steps of *graph* in traced order, without the leaves, and the steps of its outputs."""
    nodes, steps = set(graph.nodes), list[Step]()
    latest: dict[Node, Step] = {}

    def add(node: Node, origin: Origin | None) -> Step:
        step = Step(node, origin, [source(x, origin) for x in node.inputs])
        if node.inputs or isinstance(node.op, Iota):
            steps.append(step)
        latest[node] = step
        return step

    def source(node: Node, origin: Origin | None) -> Step:
        if isinstance(node.op, Iota):
            return add(node, origin)
        if node not in latest:  # It is a leaf, or was made before the trace.
            for each in postorder([node], lambda x: [y for y in x.inputs if y not in latest]):
                add(each, each.origin)
        return latest[node]

    for reference, origin in requests:
        if (node := reference()) is not None and node in nodes:
            add(node, origin)
    outputs = [source(node, None) for node in graph.outputs]

    for each in outputs:
        each.last_use = sys.maxsize
    for position in reversed(range(len(steps))):
        if (step := steps[position]).last_use >= 0:
            step.end, step.key = position, keys[_key(step)]
            for each in step.inputs:
                each.last_use = max(each.last_use, position)
    return [step for step in steps if step.last_use >= 0], outputs


def _key(step: Step) -> Hashable:
    """Everything about a step that must be the same in all iterations of a loop.

    Offsets may vary. So may the lengths of operations that can be padded, and of those the key only
    has whether they are 0, 1 or more. A step with side effects matches no other.
    """
    node = step.node
    op: Hashable = node.op
    specs = [each.spec for each in (node, *node.inputs)]
    may_be_ragged = isinstance(op, View | Pointwise | Reduce | Einsum | Iota)
    match node.op:
        case View(_, steps):
            op = View, steps
        case Update(_, steps):
            op, may_be_ragged = (Update, steps), set(steps) == {1}
        case DynamicSlice(starts):
            op = DynamicSlice, *(at is None for at in starts)
        case DynamicUpdate(starts, steps):
            op = DynamicUpdate, steps, *(at is None for at in starts)
        case effect if effect.token is not None:
            return step
    types = [
        (x.dtype, *([min(n, 2) for n in x.shape] if may_be_ragged else x.shape)) for x in specs
    ]
    return op, step.origin, specs[0].tags, specs[0].axis_tags, *types
