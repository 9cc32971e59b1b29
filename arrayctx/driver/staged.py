"""Runs a function that communicates, as several programs with transfers between them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Generic, cast

from arrayctx.core.spec import ArraySpec
from arrayctx.core.tags import Tape
from arrayctx.core.transfers import Request, Transfer
from arrayctx.driver.faults import MaybeUnverified, split
from arrayctx.driver.pipeline import Pipeline, Program, Value
from arrayctx.driver.staged_control import StagedLoop, StagedSwitch
from arrayctx.graph import Graph, Input, Loop, Node, Switch
from arrayctx.graph.crossing import Crossing, cut_out
from arrayctx.graph.primitives import Trace
from arrayctx.schedule.plan import OverMemoryLimitError
from arrayctx.schedule.stages import Compute, Follow, Phase, Receive, Send, split_into_stages
from arrayctx.targets.base import B, BuildOptions, Observer
from arrayctx.targets.report import ProgramPlan, joined_plan


@dataclass(frozen=True)
class Staging(Generic[B]):
    """How the parts of a program are compiled."""

    pipeline: Pipeline[B]
    #: Runs the passes on the body of a loop or branch.
    rewrite: Callable[[Graph], Graph]
    observe: Observer
    #: Says which constants are passed as arguments, and not compiled in.
    varies: Callable[[Node], bool] = lambda _: False


class StagedProgram(Generic[B]):
    """Takes a value for each input. It returns the results, and then every value it has received.

    The part that reads an *owned* input may overwrite it.
    """

    def __init__(
        self,
        staging: Staging[B],
        graph: Graph,
        inputs: Sequence[Input],
        crossings: Sequence[Crossing],
        options: BuildOptions,
        owned: Collection[Input] = (),
    ) -> None:
        self._staging, self._pipeline = staging, staging.pipeline
        self._inputs, self._crossings = inputs, crossings
        self._steps = split_into_stages(graph, crossings, self._pipeline.target.splits_stencils)
        self._sent = [[Input(name) for name in each.sent] for each in crossings]
        sent = {op for each in self._sent for op in each}
        results = [op for op in map(Input, graph) if op not in sent]
        self._returned = [*results, *(op for each in crossings for op in each.received)]
        self._writes = [list(self._written(step)) for step in self._steps]
        self._specs = {op: spec for each in self._writes for op, spec in each}
        tapes = {x.op: x.nbytes for x in graph.nodes if not x.inputs and x.tags_of_type(Tape)}
        self._tape_bytes = sum(nbytes for op, nbytes in tapes.items() if op in self._specs)
        self._expired = self._last_uses()
        self._held = self._bytes_between_parts(set(results))
        self._programs: dict[int, Program[B] | StagedLoop[B] | StagedSwitch[B]] = {}
        self._compile(options, owned)

    def __call__(self, values: Sequence[Value[B]]) -> Sequence[Value[B]]:
        known = dict(zip(self._inputs, values, strict=True))
        with ExitStack() as stack:
            requests = self._open(0, stack)
            for k, step in enumerate(self._steps):
                new: Sequence[Value[B]]
                if isinstance(step, Send):
                    new = self._send(step, requests, known)
                elif isinstance(step, Receive):
                    arrays = [x for at in step.positions for x in requests[at].finish()]
                    new = self._pipeline.target.upload_all(arrays)
                else:
                    new = self._programs[k]([known[op] for op in self._read(step)])
                if isinstance(step, Follow):
                    requests = self._open(step.position + 1, stack)
                known.update(zip([op for op, _ in self._writes[k]], new, strict=True))
                for op in self._expired[k]:
                    del known[op]
        return [known[op] for op in self._returned]

    def plan(self) -> ProgramPlan:
        pieces: list[ProgramPlan | str] = []
        peak = max(self._held, default=0)
        for k, step in enumerate(self._steps):
            if isinstance(step, Send | Receive):
                verb = "start" if isinstance(step, Send) else "await"
                pieces += [f"{verb} {self._crossings[at].name}" for at in step.positions]
                continue
            program = self._programs[k]
            for piece in [program.plan()] if isinstance(program, Program) else program.pieces():
                pieces.append(piece)
                if isinstance(piece, ProgramPlan):
                    peak = max(peak, self._held[k] + piece.temporary_bytes)
        plan = joined_plan(pieces, peak)
        return replace(plan, tape_bytes=plan.tape_bytes + self._tape_bytes)

    def _open(self, first: int, stack: ExitStack) -> dict[int, Request]:
        """Open the transfers from crossing number *first* up to the next loop or branch.

        From then on, their messages can be received.
        """
        requests = {}
        for at in itertools.count(first):
            action = self._crossings[at].action if at < len(self._crossings) else None
            if not isinstance(action, Transfer):
                break
            requests[at] = stack.enter_context(action.open())
        return requests

    def _last_uses(self) -> list[list[Input]]:
        """For each step, the values that nothing needs after it."""
        last_use = {op: k for k, step in enumerate(self._steps) for op in self._read(step)}
        expired: list[list[Input]] = [[] for _ in self._steps]
        for op in self._specs.keys() - self._returned:
            expired[last_use[op]].append(op)
        return expired

    def _bytes_between_parts(self, results: set[Input]) -> list[int]:
        """For each step, the bytes of the live values that are neither arguments nor results."""
        held, alive = [], 0
        for writes, expired in zip(self._writes, self._expired, strict=True):
            alive += sum(spec.nbytes for op, spec in writes if op not in results)
            held.append(alive)
            alive -= sum(self._specs[op].nbytes for op in expired)
        return held

    def _compile(self, options: BuildOptions, owned: Collection[Input]) -> None:
        given_up, limit = {self._inputs[k] for k in options.donated}, options.memory_limit
        if any(isinstance(step, Follow) for step in self._steps):
            given_up = set()  # A result of a loop or branch may be an argument's own buffer.
        needs = []
        for k, step in enumerate(self._steps):
            room = None if limit is None else limit - self._held[k]
            own = replace(options, memory_limit=room, donated=())
            try:
                if isinstance(step, Compute):
                    # Only the last step may reuse an argument, since a send may still be reading
                    # it.
                    free = {*owned, *(given_up if k == len(self._steps) - 1 else ())}
                    free.update(op for op in self._expired[k] if op in step.patched)
                    self._programs[k] = self._part(step, own, free)
                elif isinstance(step, Follow):
                    self._programs[k] = self._control_flow(step, own)
            except OverMemoryLimitError as error:
                needs.append(error.least + self._held[k])
        if limit is not None and (least := max([0, *needs, *self._held])) > limit:
            raise OverMemoryLimitError(limit, least)

    def _part(self, part: Compute, options: BuildOptions, free: Collection[Input]) -> Program[B]:
        donated = tuple(at for at, op in enumerate(part.inputs) if op in free)
        return self._pipeline.program(
            part.graph,
            part.inputs,
            varies=self._staging.varies,
            observe=self._staging.observe,
            options=replace(options, donated=donated),
        )

    def _control_flow(self, step: Follow, options: BuildOptions) -> StagedLoop[B] | StagedSwitch[B]:
        def compile(
            body: Graph, inputs: Sequence[Input], trace: Trace, owned: Collection[Input]
        ) -> StagedProgram[B]:
            graph, crossings = cut_out(body, trace)
            graph = self._staging.rewrite(graph)
            return StagedProgram(self._staging, graph, inputs, crossings, options, owned)

        op, name, *_ = self._crossings[step.position]
        operands = [spec for _, spec in step.operands]
        if isinstance(op, Loop):
            return StagedLoop(self._pipeline, name, op, operands, compile)
        assert isinstance(op, Switch)
        return StagedSwitch(self._pipeline, name, op, operands, compile)

    def _send(
        self, step: Send, requests: dict[int, Request], known: dict[Input, Value[B]]
    ) -> Sequence[B]:
        sent = list(self._read(step))
        buffers = cast("list[MaybeUnverified[B]]", [known[op] for op in sent])
        own = [split(each)[0] for each in buffers]
        arrays = iter(self._pipeline.target.lend_all(own, [self._specs[op] for op in sent]))
        self._pipeline.wait(buffers)  # Raise here, so as never to send the result of a fault.
        for at in step.positions:
            requests[at].start([next(arrays) for _ in self._sent[at]])
        requests[step.positions[0]].flush()
        return ()

    def _read(self, step: Phase) -> Iterator[Input]:
        if isinstance(step, Compute):
            yield from step.inputs
        elif isinstance(step, Send):
            yield from (op for at in step.positions for op in self._sent[at])
        elif isinstance(step, Follow):
            yield from (op for op, _ in step.operands)

    def _written(self, step: Phase) -> Iterator[tuple[Input, ArraySpec]]:
        if isinstance(step, Compute):
            yield from ((Input(name), node.spec) for name, node in step.graph.items())
        elif isinstance(step, Receive):
            for at in step.positions:
                yield from self._crossings[at].received.items()
        elif isinstance(step, Follow):
            yield from self._crossings[step.position].received.items()
