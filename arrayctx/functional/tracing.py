"""Traces a function into a body, for a derivative or ``vmap`` to transform."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from arrayctx.control.host import TOKEN
from arrayctx.control.tree_types import TreeType
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Input, Node, build, scopes
from arrayctx.graph.bodies import Body
from arrayctx.graph.build.calls import results_of
from arrayctx.graph.crossing import BATON
from arrayctx.graph.scopes import TransformedScope, happens_once
from arrayctx.lazy import tracing
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.control import as_node
from arrayctx.lazy.lost_updates import recording_updates
from arrayctx.lazy.tracing import Effects
from arrayctx.transforms.basics import placeholder

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

DIFFERENTIATING = "differentiating"


class Tree:
    """A user's tree, with a node for each of its arrays and numbers."""

    def __init__(self, actx: LazyArrayContext, tree: object, root: str, message: str = "") -> None:
        self._actx, self.root, self.type = actx, root, TreeType(tree, root, message)
        self.nodes = self._nodes(self.type.first)

    def build(self, nodes: Sequence[Node]) -> object:
        """The same tree with other arrays."""
        return self.type.build(map(self._actx._deferred, nodes))

    def like(self, other: object, source: str = "") -> list[Node]:
        """The nodes of a tree that must have the same structure, shapes and dtypes."""
        nodes = self._nodes(self.type.admit(other, source))
        return [build.cast(x, own.dtype) for x, own in zip(nodes, self.nodes, strict=True)]

    def _nodes(self, leaves: Sequence[object]) -> list[Node]:
        return [as_node(self._actx._control._leaf(each)) for each in leaves]


@dataclass(frozen=True)
class Traced:
    """A traced function. Its body's last outputs are the baton and the token, if it has those."""

    body: Body
    #: The nodes that its parameters stand for: the given arrays, any unknowns, baton and token, and
    #: what it captures.
    arguments: list[Node]
    result: Tree
    has_effects: bool
    #: If it communicates, the positions of the baton among its parameters and its outputs.
    baton: tuple[int, int] | None
    #: The results of effects that have happened already.
    _known: dict[Node, Node] = field(default_factory=dict)

    def finish(self, actx: LazyArrayContext, outputs: Sequence[Node]) -> list[Node]:
        """The *outputs* of the transformed body, without the baton and the token.

        Those two are passed on to the caller's trace. If there is none, the effects and
        communications happen now.
        """
        count = len(outputs) - self.has_effects - (self.baton is not None)
        if count == len(outputs):
            return list(outputs)
        if tracing.current.effects is not None:
            if self.has_effects:
                tracing.current.effects.advance(outputs[-1])
            if self.baton is not None:
                tracing.pass_baton(outputs[count])
            return list(outputs[:count])
        effects = filter(happens_once, Graph.of(*outputs[count:]).nodes)
        results = [each for node in effects for each in results_of(node)]
        if self.baton is None:
            values = [x.node for x in actx._ready([LazyArray(actx, x.spec, x) for x in results])]
        else:
            values = actx._communicated(results, outputs[count])
        self._known.update(zip(results, values, strict=True))
        return self.after_effects(outputs[:count])

    def after_effects(self, nodes: Sequence[Node]) -> list[Node]:
        """*nodes* with data for the results of effects, so that evaluating them repeats none."""
        if not self._known:
            return list(nodes)
        by_value = {(old.op, old.inputs): new for old, new in self._known.items()}
        graph = Graph.of(*nodes)
        found = {
            x: by_value[x.op, x.inputs].with_spec(x.spec)
            for x in graph.nodes
            if (x.op, x.inputs) in by_value
        }
        return list(graph.substitute(found).outputs)


class Unknowns(dict[Node, Node]):
    """Maps the traced tangents or cotangents of a custom rule to nodes outside its trace."""

    def like(self, nodes: Sequence[Node]) -> list[Node]:
        """New placeholders with the types of *nodes*."""
        placeholders = []
        for unknown in map(placeholder, nodes):
            assert isinstance(unknown.op, Input)
            op = Input(unknown.op.name, trace=tracing.current.trace, sources=("a derivative",))
            placeholders.append(Node(op, (), unknown.spec))
            self[placeholders[-1]] = unknown
        return placeholders


def trace(
    actx: LazyArrayContext,
    name: str,
    activity: str,
    call: Callable[[list[Node]], object],
    given: Sequence[tuple[str, Node, ArraySpec]],
    *,
    derivatives: int = 0,
    effects: type[Effects] = Effects,
    unknowns: Unknowns | None = None,
    may_communicate: bool = False,
) -> Traced:
    """Run *call* on a placeholder for each *given* array, which comes with its name and type.

    *name* and *activity* are for messages, as in "while mapping f()". *derivatives* is added to the
    number of derivatives that are being taken meanwhile.
    """
    outer = tracing.current.effects
    with tracing.nested(name) as own, _transforming(derivatives), recording_updates() as updates:
        scope, own.activity = TransformedScope(own, False), activity
        placeholders = [scope.placeholder(path, spec) for path, _, spec in given]
        arguments = [node for _, node, _ in given]
        if activity == DIFFERENTIATING:
            own.actual = {x.op: node for x, node in zip(placeholders, arguments, strict=True)}
        messages = Effects(lambda: scope.placeholder("a message", BATON))
        order = effects(
            lambda: scope.placeholder("an effect", TOKEN), messages if may_communicate else None
        )
        with order.recording():
            result = Tree(actx, call(placeholders), "result")
        outputs = list(result.nodes)
        if unknowns is not None:
            placeholders, arguments = [*placeholders, *unknowns], [*arguments, *unknowns.values()]
        baton = None
        if messages.first is not None and messages.last is not None:
            baton = len(placeholders), len(outputs)
            placeholders, outputs = [*placeholders, messages.first], [*outputs, messages.last]
            arguments.append(tracing.baton(f"{name}()"))
        if order.first is not None and order.last is not None:
            placeholders, outputs = [*placeholders, order.first], [*outputs, order.last]
            arguments.append(build.constant(np.False_) if outer is None else outer.token())
        updates.warn_of_unused(Graph.of(*outputs))
        captured: dict[Node, int] = {}
        body = scope.close(placeholders, outputs, captured)
        own.actual = {}
    return Traced(body, [*arguments, *captured], result, order.last is not None, baton)


@contextmanager
def _transforming(derivatives: int) -> Iterator[None]:
    """Within this context, one more transformation is under way, with more *derivatives*."""
    state = scopes.current
    before = state.derivatives, state.transformations
    state.derivatives, state.transformations = before[0] + derivatives, before[1] + 1
    try:
        yield
    finally:
        state.derivatives, state.transformations = before
