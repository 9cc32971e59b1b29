"""Graph partitioning: splits a graph that communicates into parts that do not, and orders them.

It takes the graph and its transfers, and gives phases in which computation hides communication::

    out = f(x) + g(exchange(edge(x)))
    # becomes
    compute edge(x); send; compute f(x); receive; compute out

What is sent is an output of the graph, and what is received an input. So no pass can drop, merge
or repeat a communication: none of them sees one.

A stage computes what it sends, sends that, and then computes what else it can while the messages
travel. Those two parts of stage ``s`` have the *slots* ``2 * s`` and ``2 * s + 1``.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Input, Node, Primitive, Result
from arrayctx.graph.crossing import Crossing
from arrayctx.graph.walk import postorder
from arrayctx.schedule.liveness import live_across_stages
from arrayctx.schedule.stencil_splitting import split_stencils


class Compute(NamedTuple):
    """Run a part. Later ones read its output ``name`` as ``Input(name)``."""

    graph: Graph
    inputs: Sequence[Input]
    #: The inputs that it only patches, and may overwrite if no later part reads them.
    patched: Collection[Input]


class Send(NamedTuple):
    """Start the crossings at these positions together."""

    positions: Sequence[int]


class Receive(NamedTuple):
    """Wait for the crossings at these positions."""

    positions: Sequence[int]


class Follow(NamedTuple):
    """Run the loop or branch at this position. No message is on its way meanwhile."""

    position: int
    operands: Sequence[tuple[Input, ArraySpec]]


Phase: TypeAlias = Compute | Send | Receive | Follow


def split_into_stages(
    graph: Graph, crossings: Sequence[Crossing], splits_stencils: bool
) -> list[Phase]:
    """The steps that compute *graph*, whose *crossings* are in the order of the user's program."""
    stages, send_stages = _stages(graph, crossings)
    early: dict[Node, Node] = {}
    if splits_stencils:
        starts = zip(crossings, send_stages, strict=True)
        graph, early = split_stencils(graph, stages, {s + 1 for x, s in starts if not x.has_bodies})
        stages, send_stages = _stages(graph, crossings)
    sends: dict[int, list[int]] = defaultdict(list)  # The crossings that start after each slot.
    deadlines: dict[str, int] = {}  # For each output, the slot that must compute it.
    for position, (crossing, stage) in enumerate(zip(crossings, send_stages, strict=True)):
        sends[2 * stage].append(position)
        deadlines.update(dict.fromkeys(crossing.sent, 2 * stage))
    follows = {k: _follow(graph, k, each) for k, each in enumerate(crossings) if each.has_bodies}
    # An input, such as a tape, goes to a loop as it is, and not through a part.
    bypassing = {
        name
        for k, each in follows.items()
        for name, (op, _) in zip(crossings[k].sent, each.operands, strict=True)
        if op != Input(name)
    }
    graph = Graph({name: node for name, node in graph.items() if name not in bypassing})
    last = max(sends, default=-2) + 2
    slots = _slots(graph, stages, {name: deadlines.get(name, last) for name in graph})
    # Nothing travels in the stage of a loop, so its work is not split.
    idle = {slot + 1 for slot, at in sends.items() if crossings[at[0]].has_bodies}
    slots = {node: slot + 1 if slot in idle else slot for node, slot in slots.items()}
    for name, node in graph.items():
        # The last part may overwrite an argument, so no earlier one returns that argument's memory.
        deadlines.setdefault(name, slots[node] if _memory_owner(node).inputs else last)
    stored = {*early, *early.values()}
    parts, names = _parts(graph, deadlines, live_across_stages(graph, slots, stored), last)
    returned = set(map(_memory_owner, graph.outputs))
    patched = {
        Input(names[x])
        for x in early.values()
        if x in names and x not in returned and not x.op.may_alias and x.inputs
    }
    return _phases(parts, crossings, sends, follows, patched)


def _phases(
    parts: Sequence[Graph],
    crossings: Sequence[Crossing],
    sends: Mapping[int, Sequence[int]],
    follows: Mapping[int, Follow],
    patched: set[Input],
) -> list[Phase]:
    """The *parts* in order, with each message sent early and awaited as late as possible."""
    steps: list[Phase] = []
    sources = {op: k for k, crossing in enumerate(crossings) for op in crossing.received}
    pending: set[int] = set()

    def receive(positions: set[int]) -> None:
        if positions:
            steps.append(Receive(sorted(positions)))
            pending.difference_update(positions)

    for slot, part in enumerate(parts):
        inputs = list(dict.fromkeys(n.op for n in part.nodes if isinstance(n.op, Input)))
        needed = {sources[op] for op in inputs if op in sources}
        receive(pending & needed if slot < len(parts) - 1 else set(pending))
        if part:
            steps.append(Compute(part, inputs, patched.intersection(inputs)))
        if slot in sends and sends[slot][0] in follows:
            receive(set(pending))
            steps.append(follows[sends[slot][0]])
        elif slot in sends:
            steps.append(Send(sends[slot]))
            pending.update(sends[slot])
    receive(set(pending))
    return steps


def _follow(graph: Graph, position: int, crossing: Crossing) -> Follow:
    def source(name: str) -> Input:
        op = graph[name].op
        return op if isinstance(op, Input) and not op.by_value else Input(name)

    return Follow(position, [(source(name), graph[name].spec) for name in crossing.sent])


def _stages(graph: Graph, crossings: Sequence[Crossing]) -> tuple[dict[Node, int], list[int]]:
    """The first stage that can compute each node, and the stage in which each crossing starts.

    Another process may answer a message only once it has all that the program sent before. So
    nothing counts as received until every earlier crossing has started. A program that runs
    eagerly without deadlock then does so in stages too, however the other processes cut theirs.
    A loop or branch has a stage to itself.
    """
    stages: dict[Node, int] = {}
    receive_stages: dict[Primitive, int] = {}

    def assign_stages(roots: Iterable[Node]) -> None:
        for node in postorder(roots, lambda each: () if each in stages else each.inputs):
            stages[node] = max(
                [stages[x] for x in node.inputs], default=receive_stages.get(node.op, 0)
            )

    send_stages: list[int] = []
    earliest, latest = 0, -1
    for crossing in crossings:
        assign_stages(sent := [graph[name] for name in crossing.sent])
        least = latest + 1 if crossing.has_bodies else earliest
        send_stages.append(max([least, *(stages[node] for node in sent)]))
        latest = max(latest, send_stages[-1])
        earliest = latest + 1 if crossing.has_bodies else earliest
        receive_stages.update(dict.fromkeys(crossing.received, latest + 1))
    assign_stages(graph.outputs)
    return stages, send_stages


def _slots(
    graph: Graph, stages: Mapping[Node, int], deadlines: Mapping[str, int]
) -> dict[Node, int]:
    """Each node is computed while its stage's messages travel, unless those need it."""
    slots = {node: 2 * stage + 1 for node, stage in stages.items()}
    for name, node in graph.items():
        slots[node] = min(slots[node], deadlines[name])
    for node in reversed(graph.nodes):
        for x in node.inputs:
            slots[x] = min(slots[x], slots[node])
    return slots | {n: slots[n.inputs[0]] for n in graph.nodes if isinstance(n.op, Result)}


def _parts(
    graph: Graph, deadlines: Mapping[str, int], live: Mapping[Node, int], last: int
) -> tuple[list[Graph], dict[Node, str]]:
    """A graph for each slot, and the names of what the earlier ones keep for the later."""
    outputs: list[dict[str, Node]] = [{} for _ in range(last + 1)]
    for name, node in graph.items():
        outputs[deadlines[name]][name] = node
    names: dict[Node, str] = {}

    def part_for(slot: int) -> Graph:
        def is_earlier(node: Node) -> bool:
            return live.get(node, slot) < slot

        nodes = postorder(outputs[slot].values(), lambda n: () if is_earlier(n) else n.inputs)
        read = {}
        for node in filter(is_earlier, nodes):
            name = names.setdefault(node, f"kept #{len(names)}")
            outputs[live[node]][name] = node
            read[node] = Node(Input(name), (), node.spec)
        return Graph(outputs[slot]).substitute(read)

    return [part_for(slot) for slot in range(last, -1, -1)][::-1], names


def _memory_owner(node: Node) -> Node:
    """The node whose memory a target may use for *node*."""
    while node.op.may_alias:
        node = node.inputs[0]
    return node
