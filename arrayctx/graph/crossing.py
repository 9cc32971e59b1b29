"""Represents communication between processes in a graph, and cuts it out before compiling.

While a function is traced and differentiated, each communication is a node. It takes a dummy value,
the *baton*, from the communication before it, which keeps them in the order of the program. Before
any pass runs, each is cut out. What it sends becomes an output of the graph, what it receives
becomes an input, and a :class:`Crossing` records which those are::

    return sendrecv(2 * x) + 1
    # becomes
    return received + 1, 2 * x

So no pass can drop, merge or repeat a message.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from arrayctx.core.dtypes import FLOAT32
from arrayctx.core.spec import ArraySpec
from arrayctx.core.transfers import Transfer
from arrayctx.graph import build
from arrayctx.graph.bodies import Body
from arrayctx.graph.graph import Graph
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Compound, Input, Loop, Result, Switch, Trace
from arrayctx.util.records import record

#: The type of the baton, whose value means nothing. It is a float so that it has a cotangent. That
#: passes through every communication in reverse order, even on a process whose own result does not
#: depend on the communication.
BATON = ArraySpec((), FLOAT32)


@record
class Communication(Compound):
    """One run of a transfer. Its first input and its first result are the baton."""

    transfer: Transfer

    @property
    def results(self) -> tuple[ArraySpec, ...]:
        return BATON, *self.transfer.results


class Crossing(NamedTuple):
    """A transfer, or a loop or branch with transfers in it, that has been cut out of a graph."""

    action: Transfer | Loop | Switch
    #: What it does, for people to read.
    name: str
    #: The names of the graph's outputs that are its operands.
    sent: Sequence[str]
    #: The graph's inputs that are its results.
    received: Mapping[Input, ArraySpec]

    @property
    def has_bodies(self) -> bool:
        return not isinstance(self.action, Transfer)


def first_baton() -> Node:
    return build.full((), 0, BATON.dtype)


def transfers_in(body: Body) -> list[Transfer]:
    """The transfers in *body*, and in the bodies nested in it."""
    return body.analysis(
        "transfers",
        lambda: [x.op.transfer for x in body.all_nodes if isinstance(x.op, Communication)],
    )


def communicates(node: Node) -> bool:
    """Whether *node* is a communication, or a loop or branch with one in it."""
    if isinstance(node.op, Loop | Switch):
        return any(map(transfers_in, node.op.bodies))
    return isinstance(node.op, Communication)


def cut_out(graph: Graph, trace: Trace) -> tuple[Graph, list[Crossing]]:
    """*graph* without the nodes that communicate, and a crossing for each of those, in order.

    The inputs that stand for their results belong to *trace*.
    """
    crossings: list[Crossing] = []
    sent: dict[str, Node] = {}
    results: dict[Node, list[Node]] = {}
    new: dict[Node, Node] = {}
    # The length of the longest chain of crossings on which each node depends.
    after: dict[Node, int] = {}
    for node in graph.nodes:
        after[node] = max([after[x] for x in node.inputs], default=0)
        if isinstance(node.op, Result) and node.inputs[0] in results:
            new[node] = results[node.inputs[0]][node.op.position].with_spec(node.spec)
        elif not communicates(node):
            new[node] = node.with_inputs([new[x] for x in node.inputs])
        else:
            crossings.append(crossing := _crossing(node, len(crossings), trace))
            after[node] += 1
            if after[node] < len(crossings):
                raise NotImplementedError(
                    f"this derivative leaves the order of {crossing.name} open, so that processes "
                    "might disagree on it. Leave out checkpoints=, or take jvp of grad."
                )
            # A loop or branch has its baton among its ordinary inputs and results.
            batons = [] if crossing.has_bodies else [first_baton()]
            operands = [new[x] for x in node.inputs[len(batons) :]]
            sent.update(zip(crossing.sent, operands, strict=True))
            results[node] = [*batons, *(Node(op, (), x) for op, x in crossing.received.items())]
    return Graph({name: new[node] for name, node in graph.items()} | sent), crossings


def _crossing(node: Node, position: int, trace: Trace) -> Crossing:
    action: Transfer | Loop | Switch
    if isinstance(node.op, Communication):
        action, operands = node.op.transfer, len(node.inputs) - 1
        name = action.name
    else:
        assert isinstance(node.op, Loop | Switch)
        action, operands = node.op, len(node.inputs)
        name = f"the {'loop' if isinstance(action, Loop) else 'branch'} at {node.origin}"
    sent = [f"operand {k} of {name} #{position}" for k in range(operands)]
    received = {
        Input(f"result {k} of {name} #{position}", trace=trace): spec
        for k, spec in enumerate(action.results)
    }
    return Crossing(action, name, sent, received)
