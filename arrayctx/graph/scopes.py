"""Closure conversion: makes a body out of the nodes that a Python function builds on placeholders.

While it is traced, the function works on the real nodes of the values that it closes over.
Afterwards the graph is cut where it meets those, and they become inputs of the loop or branch::

    y = exp(x); cond(p, lambda: y[i] + 1, ...)
    # becomes
    switch(p, y, i) {parameter1[parameter2] + 1}

So whatever Python would do inside the function stays inside the body, even if it depends on no
placeholder. Here that keeps the bounds check of ``i`` from failing when the branch is not taken.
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
    """Records which nodes one run of a body's function computes, and which it takes from outside.

    With *keeps_known*, values that are known at compile time stay in the body, and are not
    captured.
    """

    def __init__(self, trace: Trace, keeps_known: bool) -> None:
        self.trace, self.keeps_known, self._outer = trace, keeps_known, current.scope
        self._made: set[Node] = set()
        self._outside: dict[Hashable, Node] = {}
        self._stand_ins = 0

    def placeholder(
        self, name: str, spec: ArraySpec, bounds: tuple[int, int] | None = None
    ) -> Node:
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
        """Record that the function has computed *node*."""
        self._made.add(node)

    def note_used(self, node: Node) -> None:
        """Record that the function uses *node*. Unless it has computed it, that is from outside."""
        scope: Scope | None = self
        while scope is not None and node not in scope._made and node.trace is not scope.trace:
            scope._outside.setdefault(_untagged_key(node), node)
            scope = scope._outer

    def close(
        self, stand_ins: Sequence[Node | None], outputs: Sequence[Node], captured: dict[Node, int]
    ) -> Body:
        """Make the body that computes *outputs*. Its first parameters replace the *stand_ins*.

        Each node that it takes from outside is added to *captured*, with its parameter's position.
        """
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
        # Constants and views are not captured. Inside the body they cost nothing, whereas an input
        # of the loop would have to be stored.
        if node.op.is_generated:
            return None
        if node.op.is_reindexing:
            if _untagged_key(node) in self._outside:
                self._outside.setdefault(_untagged_key(node.inputs[0]), node.inputs[0])
            return None
        has_effects = isinstance(node.op, Result) and happens_once(node.inputs[0])
        return self._outside.get(
            _untagged_key(node), node if node.op.is_external or has_effects else None
        )


class TransformedScope(Scope):
    """The scope of a function under ``grad``, ``vmap`` or the like.

    Its transformed body is inlined at once, so it may capture all that depends on no placeholder.
    """

    def _source(self, node: Node) -> Node | None:
        is_own = node.trace is self.trace or node.op.is_generated or node.op.has_several_results
        return None if is_own else node


def happens_once(node: Node) -> bool:
    """Whether *node* has effects or communicates, so that it must not be computed again."""
    return node.op.token is not None or communicates(node)


def _untagged_key(node: Node) -> Hashable:
    """A key that is equal for nodes that differ only in their tags."""
    return node.op, node.inputs, node.shape, node.dtype


class _Current(threading.local):
    #: The innermost body that this thread is tracing, if any.
    scope: Scope | None = None
    #: How many derivatives are being taken of what this thread is tracing.
    derivatives = 0
    #: How many transformations of any kind are being applied to it.
    transformations = 0


current = _Current()
