"""Builds the graph of a sequence of steps and repeats.

Each operation in a loop nest is built once, from its *column*: the items that all the iterations
have at that position in the body.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from arrayctx.core.dtypes import INT64
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Loop, Node, build
from arrayctx.graph.build.calls import compound
from arrayctx.graph.build.views import unit_steps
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
    """*graph* with loops in place of its repeats. *requests* are those of its trace, in order."""
    keys = Keys()
    steps, outputs = steps_of(graph, requests, keys)
    trace = innermost({x.trace for x in graph.outputs if x.trace is not None})
    new: dict[Step, Node] = {}
    for item in with_repeats(list(steps), keys):
        inputs = [new.get(x, x.node) for x in item.inputs]
        # Pad at the end. If that needs clamped reads, see whether padding in front needs fewer.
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
class _Run:
    """The state of a loop that is being built, after the iterations so far."""

    model: Repeat
    captured: Sequence[Node]
    state: Sequence[Node]
    #: For each place that is collected, its value in each iteration.
    rows: list[list[Node]]


@dataclass
class _Builder:
    """Builds the nodes for items that lie inside the loops of *nest*."""

    nest: Nest
    padding: Padding
    trace: Trace | None

    def item(self, column: Sequence[Item], inputs: Sequence[Node]) -> Sequence[Node]:
        """The outputs of the one operation or loop that stands for all the items in *column*."""
        if isinstance(model := column[0], Step):
            if len(column) == 1:
                return [model.node.with_inputs(inputs)]
            nodes = [x.node for x in column if isinstance(x, Step)]
            with attributed_to(model.origin):
                return [Generalization(nodes, self.nest, self.padding).of(inputs)]
        runs = [x.iterations for x in column if isinstance(x, Repeat)]
        carries = len(model.carries)
        run = _Run(model, inputs[carries:], inputs[:carries], [[] for _ in model.collected])
        self._advance(run, runs)
        last = [run.state[model.carries.index(place)] for place in model.results]
        return [*last, *(row for rows in run.rows for row in rows)]

    def _advance(
        self, run: _Run, runs: Sequence[costs.Iterations], least_saving: float | None = None
    ) -> None:
        """Add iterations to *run*: unrolled, as one loop, or as several loops that pad less.

        *runs* has the iterations to add, separately for each iteration of the nest around them.
        """
        count, *others = set(map(len, runs))
        if others:
            self._loop(run, runs)
            return
        if costs.stays_unrolled(run.model, count):
            for iterations in zip(*runs, strict=True):
                run.state, kept = self._iteration(run, iterations, run.state)
                for rows, row in zip(run.rows, kept, strict=True):
                    rows.append(row)
            return
        halves = [[each[: count // 2] for each in runs], [each[count // 2 :] for each in runs]]
        whole, *parts = (costs.padded_work(_joined(each)) for each in (runs, *halves))
        if whole > sum(parts):
            least_saving = least_saving or costs.least_saving(_joined(runs))
            if whole - sum(parts) > least_saving:
                for half in halves:
                    self._advance(run, half, least_saving)
                return
        self._loop(run, runs)

    def _loop(self, run: _Run, runs: Sequence[costs.Iterations]) -> None:
        """Add the iterations in *runs* to *run* as a single loop."""
        scope = Scope(Trace("a Python loop", outer=self.trace, is_body=True), keeps_known=False)
        for each in run.captured:
            scope.note_used(each)
        counts = np.array(list(map(len, runs)))
        counter = scope.placeholder("counter", ArraySpec((), INT64))
        old = [scope.placeholder("carry", ArraySpec(x.shape, x.dtype)) for x in run.state]
        inner = replace(self, nest=Within(self.nest, counter, counts), trace=scope.trace)
        new, kept = inner._iteration(run, _joined(runs), old)
        outside: dict[Node, int] = {}
        body = scope.close([counter, *old], list(map(_strong, [*new, *kept])), outside)
        count = build.cast(build.constant(self.nest.integer(counts)), INT64)
        loop = Loop(body, len(old), length=int(counts.max()))
        with attributed_to(body.outputs[0].origin):
            results = compound(loop, [count, *map(_strong, run.state), *outside])
            run.state = results[: len(old)]
            for rows, stacked in zip(run.rows, results[len(old) :], strict=True):
                rows += [_row(stacked, k) for k in range(stacked.shape[0])]

    def _iteration(
        self, run: _Run, iterations: costs.Iterations, state: Sequence[Node]
    ) -> tuple[Sequence[Node], Sequence[Node]]:
        """Build the body once. Return the new carries, and the values that are collected."""
        model = run.model
        values, remaining = dict(zip(model.carries, state, strict=True)), iter(run.captured)
        for position, column in enumerate(zip(*iterations, strict=True)):
            inputs = []
            for k, wire in enumerate(model.wires[position]):
                if wire == "number":
                    inputs.append(self.nest.number([item.inputs[k].node for item in column]))
                else:
                    inputs.append(next(remaining) if wire == "captured" else values[wire])
            for k, output in enumerate(self.item(column, inputs)):
                values[Place(position, k, 0)] = output
        carries = [values[place._replace(delay=place.delay - 1)] for place in model.carries]
        return carries, [values[place] for place in model.collected]


def _row(x: Node, position: int) -> Node:
    steps = unit_steps(range(x.ndim), range(1, x.ndim))
    return build.view(x, x.shape[1:], [position, *[0] * (x.ndim - 1)], steps)


def _joined(runs: Sequence[costs.Iterations]) -> costs.Iterations:
    return [iteration for run in runs for iteration in run]


def _strong(node: Node) -> Node:
    return build.cast(node, node.dtype)
