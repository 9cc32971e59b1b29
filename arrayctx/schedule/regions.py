"""Schedules a graph, and the bodies within it, each as a region of straight-line kernels.

A region runs :mod:`.ordering`, the target's loop schedule and merging. A loop gives
its body the carries to overwrite, as a caller gives donated arguments::

    loop(u, v) {return v, v + 2 * u}
    # becomes
    repeat {for i: u[i] = v[i] + 2 * u[i]; exchange(u, v)}
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from pytools.tag import Tag

from arrayctx.core.dtypes import INT64
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Call, Graph, Input, Loop, Node, Switch, build
from arrayctx.graph.bodies import Body
from arrayctx.graph.build.calls import ENDLESS, known_count
from arrayctx.graph.primitives import Callee
from arrayctx.loopir import index as ix
from arrayctx.loopir.control import Block, Choose, Exchange, Item, Repeat, Run
from arrayctx.loopir.expr import Buffer, load
from arrayctx.loopir.kernel import Invocation, Kernel, Nest, Step
from arrayctx.schedule.effort import worth_tuning
from arrayctx.schedule.merging import merge_serial
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.ordering import UNUSED, Rows, in_order
from arrayctx.schedule.stack import within_stack
from arrayctx.schedule.storage import storage_of
from arrayctx.schedule.tiles import Tiles
from arrayctx.schedule.tiling import Work


class LoopSchedule(Protocol):
    """Makes the kernels for one device."""

    def __call__(self, nest: Nest) -> list[Kernel]:
        """Arrange the loops of *nest*."""

    def for_tiles(self, tiles: Tiles) -> Kernel:
        """One kernel for several nests. It is asked for only if the options name a cache."""

    def for_call(self, callee: Callee, step: Invocation) -> Kernel | None:
        """A kernel that does what *callee* would, if there is one."""


#: How many trips a loop is taken to make, if that is not known.
USUAL_TRIPS = 100


@dataclass(frozen=True)
class _Output(Tag):
    """Keeps the copy that is made for one output apart from all other nodes."""

    position: int


class RegionScheduler:
    """Collects the steps of all regions of one plan."""

    def __init__(self, arrange: LoopSchedule, options: ScheduleOptions) -> None:
        self._arrange, self._options = arrange, options
        self.steps: list[Step] = []

    def schedule(
        self,
        outputs: Sequence[Node],
        given: Mapping[Node, Buffer],
        donated: Sequence[Buffer],
        runs: int = 1,
        rows: Rows = (),
    ) -> tuple[Block[Buffer], list[Buffer]]:
        """The control flow that computes *outputs*, and their buffers.

        The last outputs go to the *rows*, each a buffer and an address in it. The region *runs*
        about so often.
        """
        work, results, fixed, operations = in_order(outputs, given, donated, rows, self._options)
        steps = self._kernels(work, operations, runs)
        if not self._options.any_size:
            steps = merge_serial(steps, {*fixed, *results}, self._options)
        return tuple(self._item(within_stack(step), runs) for step in steps), results

    def _kernels(self, work: Sequence[Work], operations: int, runs: int) -> list[Step]:
        nests = [nest for each in work for nest in _nests_in(each)]
        verdicts = iter(worth_tuning(nests, operations, self._options.negligible_work))
        steps: list[Step] = []
        for each in work:
            own = [replace(x, worth_tuning=next(verdicts), runs=runs) for x in _nests_in(each)]
            if isinstance(each, Tiles):
                steps.append(self._arrange.for_tiles(each.with_nests(own)))
            elif isinstance(each, Nest):
                kernels = self._arrange(*own)
                read = set(each.buffers) - each.written
                main = next((k for k in kernels if not read.isdisjoint(k.buffers)), kernels[0])
                steps += [
                    replace(k, nodes=each.nodes, flops=each.flops * (k is main), work=each.work)
                    for k in kernels
                ]
            elif isinstance(each.op, Call) and each.op.callee.has_kernel:
                kernel = self._arrange.for_call(each.op.callee, each)
                steps.append(each if kernel is None else replace(kernel, nodes=each.nodes))
            else:
                steps.append(each)
        return steps

    def _item(self, step: Step, runs: int) -> Item[Buffer]:
        if isinstance(step, Kernel) or isinstance(step.op, Call):
            self.steps.append(step)
            return Run(len(self.steps) - 1)
        if isinstance(step.op, Loop):
            return self._loop(step.op, step, runs)
        assert isinstance(step.op, Switch)
        return self._switch(step.op, step, runs)

    def _loop(self, op: Loop, step: Invocation, runs: int) -> Repeat[Buffer]:
        trips, counter = known_count(step.nodes[0]), Buffer(1, INT64, "value")
        carries, stacked = step.results[: op.carries], step.results[op.carries :]
        arguments = [counter, *step.operands[1:]]
        nodes = {
            at: _stand_in(at, x.spec, arguments[at]) for x, at in op.body.parameters.items()
        } | {0: _stand_in(0, ArraySpec((), INT64), counter)}
        given = {node: arguments[at] for at, node in nodes.items()}
        for at in nodes.keys() & range(1 + op.carries, op.first_captured):
            whole = _stand_in(at, nodes[at].spec.stacked(op.length or 0), arguments[at])
            given[whole] = given.pop(nodes[at])
            nodes[at] = build.gather(whole, [nodes[0]], in_bounds=True)
        row = ix.lookup(load(counter, ix.fixed(0)), op.length or 1, True)
        rows = [(x, ix.affine([(row, x.size // (op.length or 1))])) for x in stacked]
        runs *= USUAL_TRIPS if trips in (None, ENDLESS) else max(trips or 1, 1)
        body = self._body(op.body, nodes, given, carries, runs, rows)
        count = step.operands[0] if trips is None else None
        flag = None if op.flag is None else carries[op.flag]
        shared = tuple(each for each in step.buffers if each is not UNUSED)
        return Repeat(body, counter, trips, count, flag, op.reverse, shared)

    def _switch(self, op: Switch, step: Invocation, runs: int) -> Choose[Buffer]:
        branches = []
        for body in op.branches:
            nodes = {
                at: _stand_in(at, x.spec, step.operands[at]) for x, at in body.parameters.items()
            }
            given = {node: step.operands[at] for at, node in nodes.items()}
            branches.append(self._body(body, nodes, given, step.results, runs))
        return Choose(tuple(branches), step.operands[0], tuple(step.buffers))

    def _body(
        self,
        body: Body,
        parameters: Mapping[int, Node],
        given: Mapping[Node, Buffer],
        homes: Sequence[Buffer],
        runs: int,
        rows: Rows = (),
    ) -> Block[Buffer]:
        """The steps that leave the first outputs of *body* in *homes*, which it may overwrite."""
        bound = {x: parameters[at] for x, at in body.parameters.items()}
        new = dict(zip(body.nodes, Graph.of(*body.nodes).substitute(bound).outputs, strict=True))
        outputs, first = [new[x] for x in body.outputs], len(self.steps)
        taken = {node for node, buffer in given.items() if buffer not in homes}
        for k, node in enumerate(outputs):
            if k >= len(homes) or storage_of(node) in taken or not node.size:
                outputs[k] = build.copy(node).tagged(_Output(k))
            taken.add(storage_of(outputs[k]))
        block, results = self.schedule(outputs, given, homes, runs, rows)
        # A plan finds the user's lines by the body's own nodes.
        old = {node: own for own, node in new.items()}
        self.steps[first:] = [
            replace(step, nodes=tuple(old.get(x, x) for x in step.nodes))
            for step in self.steps[first:]
        ]
        return (*block, *_exchanges(results, homes))


def _nests_in(step: Work) -> list[Nest]:
    return step.nests if isinstance(step, Tiles) else [step] if isinstance(step, Nest) else []


def _stand_in(position: int, spec: ArraySpec, buffer: Buffer) -> Node:
    return Node(Input(f"in{position}", by_value=buffer.space == "value"), (), spec)


def _exchanges(values: Sequence[Buffer], homes: Sequence[Buffer]) -> list[Exchange[Buffer]]:
    """What brings the contents of each of some distinct buffers to its home."""
    holders, exchanges = list(values), []
    for k, home in enumerate(homes):
        if (holder := holders[k]) is not home and home.size:
            exchanges.append(Exchange(home, holder))
            holders[k + 1 :] = [holder if x is home else x for x in holders[k + 1 :]]
    return exchanges
