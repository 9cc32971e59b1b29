"""Builds the graph of a sequence of steps and repeats.

What is in a loop nest is built once, from a *column*: the item that each trip has in one place.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from arrayctx.core.dtypes import INT64
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Loop, Node, build
from arrayctx.graph.build.calls import compound
from arrayctx.graph.node import innermost
from arrayctx.graph.primitives import Trace
from arrayctx.graph.provenance import Request, attributed_to
from arrayctx.graph.scopes import Scope
from arrayctx.rewrite.rerolling import costs
from arrayctx.rewrite.rerolling.generalizing import Generalization, Padding
from arrayctx.rewrite.rerolling.nests import Nest, Within
from arrayctx.rewrite.rerolling.repeats import Item, Place, Repeat, with_repeats
from arrayctx.rewrite.rerolling.steps import Keys, Step, steps_of


def rerolled(graph: Graph, requests: Iterable[Request]) -> Graph:
    keys = Keys()
    steps, outputs = steps_of(graph, requests, keys)
    trace = innermost({x.trace for x in graph.outputs if x.trace is not None})
    new: dict[Step, Node] = {}
    for item in with_repeats(list(steps), keys):
        inputs = [new.get(x, x.node) for x in item.inputs]
        attempts = []
        for padding in (Padding(comes_first=False), Padding(comes_first=True)):
            attempts.append((_Builder(Nest(), padding, trace).item([item], inputs), padding))
            if not padding.clamped:
                break
        nodes, _ = min(attempts, key=lambda each: each[1].clamped)
        new.update(zip(item.outputs, nodes, strict=True))
    named = zip(graph, outputs, strict=True)
    return Graph({name: new.get(x, x.node).with_spec(x.node.spec) for name, x in named})


@dataclass
class _Builder:
    nest: Nest
    padding: Padding
    trace: Trace | None

    def item(self, column: Sequence[Item], inputs: Sequence[Node]) -> Sequence[Node]:
        """The outputs of an item."""
        if isinstance(model := column[0], Step):
            if len(column) == 1:
                return [model.node.with_inputs(inputs)]
            nodes = [x.node for x in column if isinstance(x, Step)]
            with attributed_to(model.origin):
                return [Generalization(nodes, self.nest, self.padding).of(inputs)]
        runs = [x.trips for x in column if isinstance(x, Repeat)]
        first, captured = inputs[: len(model.carries)], inputs[len(model.carries) :]
        last = self._runs(model, runs, first, captured)
        return [last[model.carries.index(place)] for place in model.results]

    def _runs(
        self,
        model: Repeat,
        runs: Sequence[costs.Trips],
        state: Sequence[Node],
        captured: Sequence[Node],
        least_saving: float | None = None,
    ) -> Sequence[Node]:
        """The carries after a loop. *runs* has its trips, for each trip of the nest around it."""
        count, *others = set(map(len, runs))
        if others:
            return self._loop(model, runs, state, captured)
        if costs.stays_unrolled(model, count):
            for trips in zip(*runs, strict=True):
                state = self._trip(model, trips, state, captured)
            return state
        halves = [[run[: count // 2] for run in runs], [run[count // 2 :] for run in runs]]
        whole, *parts = (costs.padded_work(_joined(each)) for each in (runs, *halves))
        if whole > sum(parts):
            least_saving = least_saving or costs.least_saving(_joined(runs))
            if whole - sum(parts) > least_saving:
                for half in halves:
                    state = self._runs(model, half, state, captured, least_saving)
                return state
        return self._loop(model, runs, state, captured)

    def _loop(
        self,
        model: Repeat,
        runs: Sequence[costs.Trips],
        state: Sequence[Node],
        captured: Sequence[Node],
    ) -> Sequence[Node]:
        scope = Scope(Trace("a Python loop", outer=self.trace, is_body=True), keeps_known=False)
        for each in captured:
            scope.note_used(each)
        counts = np.array(list(map(len, runs)))
        counter = scope.stand_in("counter", ArraySpec((), INT64))
        old = [scope.stand_in("carry", ArraySpec(x.shape, x.dtype)) for x in state]
        inner = replace(self, nest=Within(self.nest, counter, counts), trace=scope.trace)
        new = inner._trip(model, _joined(runs), old, captured)
        outside: dict[Node, int] = {}
        body = scope.close([counter, *old], list(map(_strong, new)), outside)
        count = build.cast(build.constant(self.nest.integer(counts)), INT64)
        loop = Loop(body, len(state), length=int(counts.max()))
        with attributed_to(new[0].origin):
            return compound(loop, [count, *map(_strong, state), *outside])

    def _trip(
        self, model: Repeat, trips: costs.Trips, state: Sequence[Node], captured: Sequence[Node]
    ) -> Sequence[Node]:
        """The carries after one trip."""
        values, remaining = dict(zip(model.carries, state, strict=True)), iter(captured)
        for position, column in enumerate(zip(*trips, strict=True)):
            inputs = []
            for k, wire in enumerate(model.wires[position]):
                if wire == "number":
                    inputs.append(self.nest.number([item.inputs[k].node for item in column]))
                else:
                    inputs.append(next(remaining) if wire == "captured" else values[wire])
            for k, output in enumerate(self.item(column, inputs)):
                values[Place(position, k, 0)] = output
        return [values[place._replace(delay=place.delay - 1)] for place in model.carries]


def _joined(runs: Sequence[costs.Trips]) -> costs.Trips:
    return [trip for run in runs for trip in run]


def _strong(node: Node) -> Node:
    return build.cast(node, node.dtype)
