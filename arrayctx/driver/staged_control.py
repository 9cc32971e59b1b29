"""Runs loops and branches that communicate.

Their control flow runs in Python on the host, and each body is a staged program.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Generic, Protocol, TypeAlias, cast

import numpy as np

from arrayctx.core.spec import ArraySpec
from arrayctx.core.transfers import RunningLoop
from arrayctx.driver.faults import MaybeUnverified
from arrayctx.driver.pipeline import Pipeline, Value
from arrayctx.graph import Graph, Input, Loop, Node, Switch, build
from arrayctx.graph.crossing import transfers_in
from arrayctx.graph.primitives import Trace
from arrayctx.targets.base import B
from arrayctx.targets.report import ProgramPlan


class BodyProgram(Protocol[B]):
    def __call__(self, values: Sequence[Value[B]]) -> Sequence[Value[B]]: ...

    def plan(self) -> ProgramPlan: ...


#: Compiles a body, given its graph, its inputs, their trace, and the inputs that it may overwrite.
CompileBody: TypeAlias = Callable[
    [Graph, Sequence[Input], Trace, Collection[Input]], BodyProgram[B]
]


class StagedLoop(Generic[B]):
    """Takes the inputs of a loop, and gives its results. Stacked rows are written in place."""

    def __init__(
        self,
        pipeline: Pipeline[B],
        name: str,
        op: Loop,
        operands: Sequence[ArraySpec],
        compile: CompileBody[B],
    ) -> None:
        self._pipeline, self._name, self._op, self._operands = pipeline, name, op, operands
        trace, self._stacked = Trace(name), op.results[op.carries :]
        ops = _inputs(len(operands) + len(self._stacked), name, trace)
        ops[0] = Input("the loop's index", by_value=True, trace=trace)
        nodes = [
            Node(x, (), spec) for x, spec in zip(ops, [*operands, *self._stacked], strict=True)
        ]
        index, arguments = nodes[0], nodes[: len(operands)]
        for k in range(1 + op.carries, op.first_captured):
            arguments[k] = build.gather(arguments[k], [index], in_bounds=True)
        outputs = list(op.body(arguments))
        for k, whole in enumerate(nodes[len(operands) :], op.carries):
            row = build.reshape(build.cast(outputs[k], whole.dtype), (1, *whole.shape[1:]))
            outputs[k] = build.dynamic_update(whole, row, [index, *[0] * (whole.ndim - 1)])
        self._body = compile(Graph.of(*outputs), ops, trace, ops[len(operands) :])

    def __call__(self, values: Sequence[Value[B]]) -> Sequence[Value[B]]:
        op, target = self._op, self._pipeline.target
        carry, fixed = values[1 : 1 + op.carries], values[1 + op.carries :]
        stacked: Sequence[Value[B]] = [
            target.upload(np.zeros(x.shape, x.dtype)) for x in self._stacked
        ]
        with RunningLoop(self._name) as loop:
            counters = range(_read(self._pipeline, values[0], self._operands[0]))
            for counter in reversed(counters) if op.reverse else counters:
                if op.flag is not None and not _read(
                    self._pipeline, carry[op.flag], self._operands[1 + op.flag]
                ):
                    break
                outputs = self._body([np.int64(counter), *carry, *fixed, *stacked])
                carry, stacked = outputs[: op.carries], outputs[op.carries : len(op.body)]
                loop.trips += 1
            if not loop.trips:  # Another process may have started an iteration, and be waiting.
                for transfer in transfers_in(op.body):
                    transfer.join(loop)
        return [*carry, *stacked]

    def pieces(self) -> Iterator[ProgramPlan | str]:
        yield from (f"repeat {self._name}", self._body.plan(), f"end {self._name}")


class StagedSwitch(Generic[B]):
    """Takes the inputs of a branch, and gives its results."""

    def __init__(
        self,
        pipeline: Pipeline[B],
        name: str,
        op: Switch,
        operands: Sequence[ArraySpec],
        compile: CompileBody[B],
    ) -> None:
        self._pipeline, self._name, self._op, self._index = pipeline, name, op, operands[0]
        trace = Trace(name)
        ops = _inputs(len(operands), name, trace)
        nodes = [Node(x, (), spec) for x, spec in zip(ops, operands, strict=True)]
        self._branches = [compile(Graph.of(*body(nodes)), ops, trace, ()) for body in op.branches]

    def __call__(self, values: Sequence[Value[B]]) -> Sequence[Value[B]]:
        branch = self._branches[_read(self._pipeline, values[0], self._index)]
        return branch(values)[: len(self._op.results)]

    def pieces(self) -> Iterator[ProgramPlan | str]:
        for k, branch in enumerate(self._branches):
            yield from (f"case {k} of {self._name}", branch.plan())
        yield f"end {self._name}"


def _inputs(count: int, name: str, trace: Trace) -> list[Input]:
    return [Input(f"input {k} of {name}", trace=trace) for k in range(count)]


def _read(pipeline: Pipeline[B], value: Value[B], spec: ArraySpec) -> int:
    return int(pipeline.read(cast("MaybeUnverified[B]", value), spec))
