"""The graphs that are nested in loops and branches.

A body reads nothing of the graph around it but through its *parameters*, which are numbered like
the inputs of its loop. So equal bodies are the same nodes, and a pass can treat one as any graph.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Self, TypeVar

from arrayctx.core.spec import ArraySpec
from arrayctx.graph.graph import Graph
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import ControlFlow, Input, Trace

T = TypeVar("T")

#: The trace of every parameter. A node without a trace is known, in a body as anywhere.
_PARAMETERS = Trace("a body")
_PREFIX = "parameter"


def parameter(position: int, spec: ArraySpec) -> Node:
    """What stands in a body for the input of its loop or branch at *position*."""
    return Node(Input(f"{_PREFIX}{position}", trace=_PARAMETERS), (), spec)


def position_of(node: Node) -> int | None:
    """The position of a parameter. Any other node has none."""
    if isinstance(node.op, Input) and node.op.trace is _PARAMETERS:
        return int(node.op.name.removeprefix(_PREFIX))
    return None


class Body(Graph):
    """A nested graph. It may never run, so nothing in it may fail ahead of time."""

    @classmethod
    def returning(cls, outputs: Iterable[Node]) -> Self:
        return cls(Graph.of(*outputs))

    @cached_property
    def parameters(self) -> dict[Node, int]:
        """The position of each parameter that it reads. One may occur under several tags."""
        return {node: at for node in self.nodes if (at := position_of(node)) is not None}

    def bind(self, values: Sequence[T]) -> dict[Node, T]:
        """Each parameter's entry of *values*."""
        return {node: values[at] for node, at in self.parameters.items()}

    def __call__(self, arguments: Sequence[Node]) -> tuple[Node, ...]:
        """Its outputs, with *arguments* in place of its parameters."""
        bound = self.bind(arguments).items()
        return self.substitute({old: _standing_for(old, new) for old, new in bound}).outputs


def _standing_for(old: Node, new: Node) -> Node:
    """A parameter keeps the tags that the body has given it."""
    return new.with_spec(old.spec if not new.inputs else new.spec._replace(weak=old.spec.weak))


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
