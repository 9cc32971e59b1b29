"""The program of a function that communicates: several programs, and the transfers between."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Generic, cast

from arrayctx.core.spec import ArraySpec
from arrayctx.core.transfers import Delivery
from arrayctx.driver.faults import MaybeUnverified, split
from arrayctx.driver.pipeline import Pipeline, Program, Value
from arrayctx.graph import Graph, Input
from arrayctx.graph.crossing import Crossing
from arrayctx.schedule.plan import OverMemoryLimitError
from arrayctx.schedule.stages import Compute, Phase, Receive, Send, split_into_stages
from arrayctx.targets.base import B, BuildOptions, Observer
from arrayctx.targets.report import ProgramPlan, joined_plan


class StagedProgram(Generic[B]):
    """Takes a value for each input. It gives the results, and then all that it has received."""

    def __init__(
        self,
        pipeline: Pipeline[B],
        graph: Graph,
        inputs: Sequence[Input],
        crossings: Sequence[Crossing],
        observe: Observer,
        options: BuildOptions,
    ) -> None:
        self._pipeline, self._inputs, self._crossings = pipeline, inputs, crossings
        self._steps = split_into_stages(graph, crossings)
        self._sent = [[Input(name) for name in each.sent] for each in crossings]
        sent = {op for each in self._sent for op in each}
        results = [op for op in map(Input, graph) if op not in sent]
        self._returned = [*results, *(op for each in crossings for op in each.received)]
        self._writes = [list(self._written(step)) for step in self._steps]
        self._specs = {op: spec for each in self._writes for op, spec in each}
        self._expired = self._last_uses()
        self._held = self._bytes_between_parts(set(results))
        self._programs = self._compile(observe, options)

    def __call__(self, values: Sequence[Value[B]]) -> Sequence[Value[B]]:
        known = dict(zip(self._inputs, values, strict=True))
        with ExitStack() as stack:
            deliveries = [stack.enter_context(each.transfer.open()) for each in self._crossings]
            for k, step in enumerate(self._steps):
                if isinstance(step, Compute):
                    new = self._programs[k]([known[op] for op in step.inputs])
                elif isinstance(step, Send):
                    new = self._send(step, deliveries, known)
                else:
                    arrays = [x for at in step.positions for x in deliveries[at].finish()]
                    new = self._pipeline.target.upload_all(arrays)
                known.update(zip([op for op, _ in self._writes[k]], new, strict=True))
                for op in self._expired[k]:
                    del known[op]
        return [known[op] for op in self._returned]

    def plan(self) -> ProgramPlan:
        pieces: list[ProgramPlan | str] = []
        peak = max(self._held)
        for k, step in enumerate(self._steps):
            if isinstance(step, Compute):
                pieces.append(plan := self._programs[k].plan())
                peak = max(peak, self._held[k] + plan.temporary_bytes)
            else:
                verb = "start" if isinstance(step, Send) else "await"
                pieces += [f"{verb} {self._crossings[at].transfer.name}" for at in step.positions]
        return joined_plan(pieces, peak)

    def _last_uses(self) -> list[list[Input]]:
        """For each step, the values that nothing needs after it."""
        last_use = {op: k for k, step in enumerate(self._steps) for op in self._read(step)}
        expired: list[list[Input]] = [[] for _ in self._steps]
        for op in self._specs.keys() - self._returned:
            expired[last_use[op]].append(op)
        return expired

    def _bytes_between_parts(self, results: set[Input]) -> list[int]:
        """For each step, the size of the living values that are neither arguments nor results."""
        held, alive = [], 0
        for writes, expired in zip(self._writes, self._expired, strict=True):
            alive += sum(spec.nbytes for op, spec in writes if op not in results)
            held.append(alive)
            alive -= sum(self._specs[op].nbytes for op in expired)
        return held

    def _compile(self, observe: Observer, options: BuildOptions) -> dict[int, Program[B]]:
        parts = {k: step for k, step in enumerate(self._steps) if isinstance(step, Compute)}
        given_up, limit = {self._inputs[k] for k in options.donated}, options.memory_limit
        programs, needs = {}, []
        for k, part in parts.items():
            is_last = k == max(parts) and not any(isinstance(s, Send) for s in self._steps[k:])
            donated = [at for at, op in enumerate(part.inputs) if is_last and op in given_up]
            own = replace(
                options,
                memory_limit=None if limit is None else limit - self._held[k],
                donated=tuple(donated),
            )
            try:
                programs[k] = self._pipeline.program(
                    part.graph, part.inputs, observe=observe, options=own
                )
            except OverMemoryLimitError as error:
                needs.append(error.least + self._held[k])
        if limit is not None and (least := max([*needs, *self._held])) > limit:
            raise OverMemoryLimitError(limit, least)
        return programs

    def _send(
        self, step: Send, deliveries: Sequence[Delivery], known: dict[Input, Value[B]]
    ) -> Sequence[B]:
        sent = list(self._read(step))
        buffers = cast("list[MaybeUnverified[B]]", [known[op] for op in sent])
        own = [split(each)[0] for each in buffers]
        arrays = iter(self._pipeline.target.download_all(own, [self._specs[op] for op in sent]))
        self._pipeline.wait(buffers)  # What a failed check has spoilt must not leave.
        for at in step.positions:
            deliveries[at].start([next(arrays) for _ in self._sent[at]])
        deliveries[0].flush()
        return ()

    def _read(self, step: Phase) -> Iterator[Input]:
        if isinstance(step, Compute):
            yield from step.inputs
        elif isinstance(step, Send):
            yield from (op for at in step.positions for op in self._sent[at])

    def _written(self, step: Phase) -> Iterator[tuple[Input, ArraySpec]]:
        if isinstance(step, Compute):
            yield from ((Input(name), node.spec) for name, node in step.graph.items())
        elif isinstance(step, Receive):
            for at in step.positions:
                yield from self._crossings[at].received.items()
