"""Runs a function on stand-ins, and keeps the graph of what it returned."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from arrayctx.containers.trees import Structure, flatten_tree, leaf_paths, unflatten_tree
from arrayctx.core.spec import ArraySpec
from arrayctx.core.transfers import Transfer
from arrayctx.graph import Graph, Input, Node
from arrayctx.graph.primitives import Trace
from arrayctx.lazy.arguments import Arguments, accepted
from arrayctx.lazy.array import LazyArray
from arrayctx.schedule.stages import Crossing
from arrayctx.util.garbage import rare_collections

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext


class _Current(threading.local):
    trace: Trace | None = None

    def __init__(self) -> None:
        #: The transfers so far of the function that is being recorded, each with what it sends.
        self.crossings: list[tuple[Crossing, Sequence[Node]]] = []


#: The trace that this thread is making, if any.
current = _Current()


@contextmanager
def tracing(name: str) -> Iterator[Trace]:
    """A new trace, unless one is under way. Once it ends, its values are of no use."""
    if current.trace is not None:
        yield current.trace
        return
    trace = current.trace = Trace(name)
    try:
        with trace.source_map.applied(), rare_collections():
            yield trace
    finally:
        current.trace, trace.active = None, False


@dataclass(frozen=True)
class ResultForm:
    """What a function returned, but for its arrays."""

    structure: Structure | None
    #: The position and value of each leaf that is no array. Every call returns it as it is.
    plain: Sequence[tuple[int, object]]

    @cached_property
    def _is_tuple_of_arrays(self) -> bool:
        tree = self.structure
        return (
            tree is not None
            and type(tree.template) is tuple
            and not (self.plain or any(tree.children))
        )

    def fill(self, arrays: Iterable[object]) -> object:
        leaves = list(arrays)
        if self._is_tuple_of_arrays:
            return tuple(leaves)
        for position, leaf in self.plain:
            leaves.insert(position, leaf)
        return unflatten_tree(self.structure, leaves)


class Recording(NamedTuple):
    #: Its outputs are the function's results, and then what it sends.
    graph: Graph
    #: In the order of ``arguments.inputs``.
    inputs: list[Input]
    form: ResultForm
    crossings: list[Crossing]

    @property
    def received(self) -> dict[Input, ArraySpec]:
        """The graph's other inputs."""
        return {op: spec for each in self.crossings for op, spec in each.received.items()}

    def results_of(self, graph: Graph) -> Graph:
        """The recorded graph or a rewritten one, without what is sent."""
        sent = {name for each in self.crossings for name in each.sent}
        return Graph({name: node for name, node in graph.items() if name not in sent})


def record_transfer(transfer: Transfer, operands: Sequence[Node]) -> list[Node]:
    """Have the function run *transfer* at each call, whether or not it uses the results."""
    name = f"{transfer.name} #{len(current.crossings)}"
    sent = [f"operand {k} of {name}" for k in range(len(operands))]
    received = {
        Input(f"result {k} of {name}", trace=current.trace): spec
        for k, spec in enumerate(transfer.results)
    }
    current.crossings.append((Crossing(transfer, sent, received), operands))
    return [Node(op, (), spec) for op, spec in received.items()]


def record(
    actx: LazyArrayContext,
    f: Callable[..., object],
    arguments: Arguments,
    trace: Trace,
    prefix: str = "",
) -> Recording:
    args, kwargs, inputs = arguments.stand_ins(trace, prefix)
    outer, current.crossings = current.crossings, []
    try:
        leaves, structure = flatten_tree(f(*args, **kwargs))
    finally:
        crossings, current.crossings = current.crossings, outer
    outputs, plain = {}, []
    for position, (path, leaf) in enumerate(
        zip(leaf_paths(structure, "result"), actx._converted(leaves), strict=True)
    ):
        result = accepted(actx, leaf, f"{path} of {trace.name}()")
        if isinstance(result, LazyArray):
            outputs[f"{path} #{position}" if path in outputs else path] = result.node
        else:
            plain.append((position, result))
    for crossing, operands in crossings:
        outputs.update(zip(crossing.sent, operands, strict=True))
    form = ResultForm(structure, plain)
    return Recording(Graph(outputs), inputs, form, [crossing for crossing, _ in crossings])
