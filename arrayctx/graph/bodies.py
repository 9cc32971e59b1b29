"""The graphs that are nested in loops and branches.

A body reads nothing of the graph around it but through its *parameters*, which are numbered like
the inputs of its loop. So equal bodies are the same nodes, and a pass can treat one as any graph.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Self, TypeVar, cast

from arrayctx.core.spec import ArraySpec
from arrayctx.graph.graph import Graph
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import ControlFlow, Input, Loop, Trace

T = TypeVar("T")

#: The trace of every parameter. So in a body, as anywhere else, a node that has no trace is known
#: at compile time.
_PARAMETERS = Trace("a body")
_PREFIX = "parameter"


def parameter(position: int, spec: ArraySpec) -> Node:
    """The node that stands, inside a body, for input number *position* of its loop or branch."""
    return Node(Input(f"{_PREFIX}{position}", trace=_PARAMETERS), (), spec)


def position_of(node: Node) -> int | None:
    """The position of *node* if it is a parameter, and else None."""
    if isinstance(node.op, Input) and node.op.trace is _PARAMETERS:
        return int(node.op.name.removeprefix(_PREFIX))
    return None


class Body(Graph):
    """A nested graph. It may never run, so nothing in it may fail ahead of time."""

    @classmethod
    def returning(cls, outputs: Iterable[Node]) -> Self:
        """The body with these outputs."""
        return cls(Graph.of(*outputs))

    @cached_property
    def parameters(self) -> dict[Node, int]:
        """The position of each parameter that it reads. One may occur under several tags."""
        return {node: at for node in self.nodes if (at := position_of(node)) is not None}

    def analysis(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of ``compute()``, which is kept under *key* for as long as this body lives."""
        if key not in self._analyses:
            self._analyses[key] = compute()
        return cast(T, self._analyses[key])

    @cached_property
    def _analyses(self) -> dict[Hashable, object]:
        return {}

    def bind(self, values: Sequence[T]) -> dict[Node, T]:
        """A dict from each parameter to the item of *values* at its position."""
        return {node: values[at] for node, at in self.parameters.items()}

    def __call__(self, arguments: Sequence[Node]) -> tuple[Node, ...]:
        """Its outputs, with *arguments* in place of its parameters."""
        bound = self.bind(arguments).items()
        return self.substitute({old: new.with_spec(old.spec) for old, new in bound}).outputs


def parameters_for(nodes: Iterable[Node], first: int = 0) -> list[Node]:
    """Parameters of the types of *nodes*, from the position *first* on."""
    return [parameter(k, node.spec) for k, node in enumerate(nodes, first)]


def loop_parameters(op: Loop, inputs: Sequence[Node]) -> list[Node]:
    """The parameters of the body of a loop with these *inputs*."""
    sliced = range(1 + op.carries, op.first_captured)
    return [parameter(k, x.spec.row() if k in sliced else x.spec) for k, x in enumerate(inputs)]


def map_bodies(graph: Graph, change: Callable[[Body], Graph]) -> Graph:
    """*graph* with ``change(body)`` for each of its own bodies."""

    def replace(node: Node) -> Node | None:
        if not isinstance(node.op, ControlFlow):
            return None
        op = node.op.with_bodies([Body(change(each)) for each in node.op.bodies])
        return Node(op, node.inputs, node.spec, node.origin)

    return graph.map_nodes(replace) if graph.has_bodies else graph


def map_graphs(graph: Graph, change: Callable[[Graph], Graph]) -> Graph:
    """``change(graph)``, once the same has been done to each body, at any depth."""
    if not graph.has_bodies:
        return change(graph)
    return change(type(graph)(map_bodies(graph, lambda body: map_graphs(body, change))))
