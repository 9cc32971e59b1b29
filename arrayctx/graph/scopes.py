"""Closure conversion: makes a body of the nodes that a Python function builds on stand-ins.

The function sees the real nodes of all that it captures. Afterwards the graph is cut where it
meets those, and they become inputs of the loop or branch::

    y = exp(x); cond(p, lambda: y[i] + 1, ...)
    # becomes
    switch(p, y, i) {parameter1[parameter2] + 1}

So what Python would do inside stays inside, even if it depends on no stand-in: the check of ``i``.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from arrayctx.core.spec import ArraySpec
from arrayctx.graph.bodies import Body, parameter
from arrayctx.graph.crossing import communicates
from arrayctx.graph.graph import Graph
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Input, Result, Trace
from arrayctx.graph.walk import postorder


class Scope:
    """One run of a body's function. With *keeps_known*, values without a trace are not captured."""

    def __init__(self, trace: Trace, keeps_known: bool) -> None:
        self.trace, self.keeps_known, self._outer = trace, keeps_known, current.scope
        self._made: set[Node] = set()
        self._outside: dict[Hashable, Node] = {}
        self._stand_ins = 0

    def stand_in(self, name: str, spec: ArraySpec, bounds: tuple[int, int] | None = None) -> Node:
        """A new node for a value that the loop or branch gives its body."""
        self._stand_ins += 1
        op = Input(f"{name} #{self._stand_ins}", trace=self.trace, sources=(name,), bounds=bounds)
        return Node(op, (), spec)

    @contextmanager
    def entered(self) -> Iterator[None]:
        current.scope = self
        try:
            yield
        finally:
            current.scope = self._outer

    def note_made(self, node: Node) -> None:
        """The function has computed *node*."""
        self._made.add(node)

    def note_used(self, node: Node) -> None:
        """The function has got hold of *node*, from wherever."""
        scope: Scope | None = self
        while scope is not None and node not in scope._made and node.trace is not scope.trace:
            scope._outside.setdefault(_value(node), node)
            scope = scope._outer

    def close(
        self, stand_ins: Sequence[Node | None], outputs: Sequence[Node], captured: dict[Node, int]
    ) -> Body:
        """The body whose first parameters are *stand_ins*. The others are added to *captured*."""
        positions = {node.op: k for k, node in enumerate(stand_ins) if node is not None}
        parameters: dict[Node, Node] = {}

        def inputs_within(node: Node) -> Sequence[Node]:
            if node.trace is self.trace and not node.inputs:
                parameters[node] = parameter(positions[node.op], node.spec)
            elif (source := self._source(node)) is not None:
                position = captured.setdefault(source, len(stand_ins) + len(captured))
                parameters[node] = parameter(position, node.spec)
            return () if node in parameters else node.inputs

        postorder(outputs, inputs_within)
        return Body(Graph.of(*outputs).substitute(parameters))

    def _source(self, node: Node) -> Node | None:
        """The node outside whose value *node* has, if it is to be captured."""
        if node.trace is self.trace or (node.trace is None and self.keeps_known):
            return None
        # What only moves or makes up entries costs nothing inside, and a copy outside.
        if node.op.is_generated:
            return None
        if node.op.is_reindexing:
            if _value(node) in self._outside:
                self._outside.setdefault(_value(node.inputs[0]), node.inputs[0])
            return None
        has_effects = isinstance(node.op, Result) and happens_once(node.inputs[0])
        return self._outside.get(_value(node), node if node.op.is_external or has_effects else None)


class TransformedScope(Scope):
    """For a function whose body is put back at once, so that all else may as well be captured."""

    def _source(self, node: Node) -> Node | None:
        is_own = node.trace is self.trace or node.op.is_generated or node.op.has_several_results
        return None if is_own else node


def happens_once(node: Node) -> bool:
    """Whether *node* has effects or communicates, so that it must not be computed again."""
    return node.op.token is not None or communicates(node)


def _value(node: Node) -> Hashable:
    """Equal for nodes that differ only in their tags."""
    return node.op, node.inputs, node.shape, node.dtype


class _Current(threading.local):
    #: The innermost body that this thread is tracing, if any.
    scope: Scope | None = None
    #: How many derivatives are being taken of what this thread is tracing.
    derivatives = 0
    #: How many transformations of any kind it is traced for.
    transformations = 0


current = _Current()
