"""The body of a loop or branch as a *region*: a graph whose inputs and outputs have buffers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pytools.tag import Tag

from arrayctx.core.dtypes import INT64
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Input, Loop, Node, build
from arrayctx.graph.bodies import Body
from arrayctx.loopir import index as ix
from arrayctx.loopir.control import Exchange
from arrayctx.loopir.expr import Buffer, Expr, load
from arrayctx.loopir.kernel import Invocation
from arrayctx.schedule.storage import storage_of

INDEX = ArraySpec((), INT64)
#: Takes a loop's counter, and gives the numbers of the iterations that a region does for it.
IterationNumbers = Callable[[Node], Sequence[Node]]


@dataclass(frozen=True)
class Region:
    """A graph to be scheduled as kernels in a straight line."""

    outputs: Sequence[Node]
    inputs: Mapping[Node, Buffer]
    #: The buffers that it may overwrite. A body must leave its first outputs in them.
    donated: Sequence[Buffer] = ()
    #: A scan's last outputs are rows of stacked results: for each a buffer, and the row's address.
    stacked: Sequence[tuple[Buffer, Expr]] = ()
    #: For each node, the one of the traced body that it was made from, which knows the user's line.
    originals: Mapping[Node, Node] = field(default_factory=dict)

    @property
    def external(self) -> set[Buffer]:
        """The buffers that come from outside."""
        return {*self.inputs.values(), *self.donated, *(buffer for buffer, _ in self.stacked)}

    def exchanges(self, results: Sequence[Buffer]) -> list[Exchange[Buffer]]:
        """The exchanges that bring the *results*, all distinct, into the donated buffers."""
        holders, exchanges = list(results), []
        for k, donated in enumerate(self.donated):
            if (holder := holders[k]) is not donated and donated.size:
                exchanges.append(Exchange(donated, holder))
                holders[k + 1 :] = [holder if x is donated else x for x in holders[k + 1 :]]
        return exchanges

    def original_nodes(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(self.originals.get(each, each) for each in nodes)


@dataclass(frozen=True, kw_only=True)
class LoopRegion(Region):
    """A region that is repeated."""

    counter: Buffer


@dataclass(frozen=True)
class _Output(Tag):
    """Keeps the copy that is made for one output apart from all other nodes."""

    position: int


def placeholder(name: int | str, spec: ArraySpec, buffer: Buffer) -> Node:
    """The input of a region that *buffer* holds."""
    return Node(Input(f"in{name}", by_value=buffer.space == "value"), (), spec)


def loop_region(
    step: Invocation,
    iteration_numbers: IterationNumbers = lambda counter: [counter],
    extra_inputs: Mapping[Node, Buffer] | None = None,
) -> LoopRegion:
    """One iteration of a loop, or several in a row. Their numbers may depend on *extra_inputs*."""
    op = step.op
    assert isinstance(op, Loop)
    # Parameter 0 is the iteration's number. The carries, sliced operands and captured values
    # follow.
    sliced = range(1 + op.carries, op.first_captured)
    specs = {at: x.spec for x, at in op.body.parameters.items() if at}
    specs |= {at: specs[at].stacked(op.length or 0) for at in sliced if at in specs}
    operands = {at: placeholder(at, spec, step.operands[at]) for at, spec in specs.items()}
    counter = Buffer(1, INT64, "value")
    counter_node = placeholder(0, INDEX, counter)
    inputs = {counter_node: counter} | {x: step.operands[at] for at, x in operands.items()}
    inputs |= extra_inputs or {}

    originals: dict[Node, Node] = {}
    outputs: Sequence[Node] = ()
    for number in iteration_numbers(counter_node):
        whole = ((at, x) for at, x in operands.items() if at in sliced)
        rows = {at: build.gather(x, [number], in_bounds=True) for at, x in whole}
        carried = {at: x.with_spec(specs[at]) for at, x in enumerate(outputs, 1) if at in specs}
        outputs = _inlined(op.body, {0: number, **operands, **rows, **carried}, originals)

    carries, length = step.results[: op.carries], op.length or 1
    row = ix.lookup(load(counter, ix.fixed(0)), length, True)
    stacked = [(x, ix.affine([(row, x.size // length)])) for x in step.results[op.carries :]]
    outputs = _with_own_buffers(outputs, inputs, carries)
    return LoopRegion(outputs, inputs, carries, stacked, originals, counter=counter)


def branch_region(body: Body, step: Invocation) -> Region:
    """One of the branches of *step*."""
    nodes = {at: placeholder(at, x.spec, step.operands[at]) for x, at in body.parameters.items()}
    inputs = {node: step.operands[at] for at, node in nodes.items()}
    originals: dict[Node, Node] = {}
    outputs = _with_own_buffers(_inlined(body, nodes, originals), inputs, step.results)
    return Region(outputs, inputs, step.results, (), originals)


def _inlined(body: Body, values: Mapping[int, Node], originals: dict[Node, Node]) -> list[Node]:
    """The outputs of *body* for these *values* of its parameters. It adds to *originals*."""
    bound = {x: values[at] for x, at in body.parameters.items()}
    new = dict(zip(body.nodes, Graph.of(*body.nodes).substitute(bound).outputs, strict=True))
    originals.update({node: own for own, node in new.items()})
    return [new[x] for x in body.outputs]


def _with_own_buffers(
    outputs: Sequence[Node], inputs: Mapping[Node, Buffer], donated: Sequence[Buffer]
) -> list[Node]:
    """*outputs*, with copies where needed for each to have a buffer that may be exchanged."""
    taken = {node for node, buffer in inputs.items() if buffer not in donated}
    found = []
    for k, node in enumerate(outputs):
        is_free = k < len(donated) and storage_of(node) not in taken and node.size
        found.append(node if is_free else build.copy(node).tagged(_Output(k)))
        taken.add(storage_of(found[-1]))
    return found
