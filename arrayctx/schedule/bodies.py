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
#: Gives the numbers of the trips that a region does, from its counter.
Numbers = Callable[[Node], Sequence[Node]]


@dataclass(frozen=True)
class Region:
    outputs: Sequence[Node]
    given: Mapping[Node, Buffer]
    #: The buffers that it may overwrite. A body must leave its first outputs in them.
    homes: Sequence[Buffer] = ()
    #: Where the last outputs go: for each a buffer, and an address in it.
    rows: Sequence[tuple[Buffer, Expr]] = ()
    #: For each node, that of the body, by which a plan finds the user's lines.
    originals: Mapping[Node, Node] = field(default_factory=dict)

    def exchanges(self, results: Sequence[Buffer]) -> list[Exchange[Buffer]]:
        """What brings the contents of each of some distinct buffers to its home."""
        holders, exchanges = list(results), []
        for k, home in enumerate(self.homes):
            if (holder := holders[k]) is not home and home.size:
                exchanges.append(Exchange(home, holder))
                holders[k + 1 :] = [holder if x is home else x for x in holders[k + 1 :]]
        return exchanges

    def own_nodes(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(self.originals.get(each, each) for each in nodes)


@dataclass(frozen=True)
class _Output(Tag):
    """Keeps the copy that is made for one output apart from all other nodes."""

    position: int


def stand_in(name: int | str, spec: ArraySpec, buffer: Buffer) -> Node:
    """The input of a region that *buffer* holds."""
    return Node(Input(f"in{name}", by_value=buffer.space == "value"), (), spec)


def loop_region(
    step: Invocation,
    counter: Buffer,
    numbers: Numbers = lambda count: [count],
    more: Mapping[Node, Buffer] | None = None,
) -> Region:
    """One trip of a loop, or several in a row if *numbers* makes several of the *counter*.

    It may use *more* inputs for that.
    """
    op = step.op
    assert isinstance(op, Loop)
    carries, stacked = step.results[: op.carries], step.results[op.carries :]
    sliced = range(1 + op.carries, op.first_captured)
    specs = {at: x.spec for x, at in op.body.parameters.items() if at}
    specs |= {at: specs[at].stacked(op.length or 0) for at in sliced if at in specs}
    nodes = {at: stand_in(at, spec, step.operands[at]) for at, spec in specs.items()}
    count = stand_in(0, INDEX, counter)
    given = {count: counter, **{x: step.operands[at] for at, x in nodes.items()}, **(more or {})}
    originals: dict[Node, Node] = {}
    outputs: Sequence[Node] = ()
    for number in numbers(count):
        rows = {
            at: build.gather(x, [number], in_bounds=True) for at, x in nodes.items() if at in sliced
        }
        carried = {at: x.with_spec(specs[at]) for at, x in enumerate(outputs, 1) if at in specs}
        outputs = _bound(op.body, {0: number, **nodes, **rows, **carried}, originals)
    row = ix.lookup(load(counter, ix.fixed(0)), op.length or 1, True)
    places = [(x, ix.affine([(row, x.size // (op.length or 1))])) for x in stacked]
    return Region(_distinct(outputs, given, carries), given, carries, places, originals)


def branch_region(body: Body, step: Invocation) -> Region:
    """One of the branches of *step*."""
    nodes = {at: stand_in(at, x.spec, step.operands[at]) for x, at in body.parameters.items()}
    given = {node: step.operands[at] for at, node in nodes.items()}
    originals: dict[Node, Node] = {}
    outputs = _distinct(_bound(body, nodes, originals), given, step.results)
    return Region(outputs, given, step.results, (), originals)


def _bound(body: Body, values: Mapping[int, Node], originals: dict[Node, Node]) -> list[Node]:
    bound = {x: values[at] for x, at in body.parameters.items()}
    new = dict(zip(body.nodes, Graph.of(*body.nodes).substitute(bound).outputs, strict=True))
    originals.update({node: own for own, node in new.items()})
    return [new[x] for x in body.outputs]


def _distinct(
    outputs: Sequence[Node], given: Mapping[Node, Buffer], homes: Sequence[Buffer]
) -> list[Node]:
    """*outputs*, each with a buffer of its own, which the region may give away."""
    taken = {node for node, buffer in given.items() if buffer not in homes}
    found = []
    for k, node in enumerate(outputs):
        is_free = k < len(homes) and storage_of(node) not in taken and node.size
        found.append(node if is_free else build.copy(node).tagged(_Output(k)))
        taken.add(storage_of(found[-1]))
    return found
