"""Runs a small graph with NumPy, for as long as that is cheaper than compiling it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias, cast

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.graph import Call, Einsum, Graph, Input, Loop, Node, Pointwise
from arrayctx.graph.build.calls import is_open_ended, known_count
from arrayctx.graph.inference import folded_shape
from arrayctx.targets.base import Argument, B, Executable, Target, read_argument
from arrayctx.targets.interpreter import EVALUATE, Interpreter
from arrayctx.targets.report import ProgramPlan

#: Python's overhead for interpreting a node, as a number of array elements that take as long.
WORK_PER_NODE = 5000
#: A larger result is uploaded at once, so that it is not kept on both the host and the device.
MAX_BYTES_KEPT = 1 << 20

#: The function that computes a node, and its inputs' positions among the values so far.
_Step: TypeAlias = tuple[Callable[[Sequence[HostArray]], object], list[int]]


class OnHost:
    """Stands in for a buffer. It holds a read-only NumPy array, which is uploaded when needed."""

    __slots__ = ("_uploaded", "entries")

    def __init__(self, entries: HostArray) -> None:
        self.entries = entries
        self._uploaded: list[object] = []

    def buffer(self, target: Target[B]) -> B:
        """The buffer on the device, which the first call uploads."""
        if not self._uploaded:
            self._uploaded = [target.upload(self.entries)]
        return cast(B, self._uploaded[0])

    @staticmethod
    def upload_all(held: Iterable[OnHost], target: Target[B]) -> None:
        """Upload several arrays with a single wait."""
        if missing := [each for each in held if not each._uploaded]:
            buffers = target.upload_all([each.entries for each in missing])
            for each, buffer in zip(missing, buffers, strict=True):
                each._uploaded = [buffer]


class HostEvaluation(Executable[B]):
    """Interprets its graph until that has cost *budget* elements in all, and then compiles it."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Node],
        target: Target[B],
        budget: int,
        build: Callable[[], Executable[B]],
    ) -> None:
        self._graph, self._inputs, self._target = graph, inputs, target
        self._calls_left = budget // max(_total_work(graph), 1)
        self._build = functools.cache(build)

    def __call__(self, arguments: Sequence[Argument[B]]) -> Sequence[B]:
        if not self.has_budget:
            return self._build()(arguments)
        pairs = zip(self._inputs, arguments, strict=True)
        results = self.interpret([read_argument(self._target, node, x) for node, x in pairs])
        return self._target.upload_all(results)

    @property
    def has_budget(self) -> bool:
        """Whether the next call is still interpreted."""
        return self._calls_left >= 1

    def interpret(self, arguments: Sequence[HostArray]) -> list[HostArray]:
        """Run the graph on NumPy arrays. The results may share memory with the arguments."""
        self._calls_left -= 1
        if (steps := self._steps) is None:
            return Interpreter().run(self._graph, dict(zip(self._inputs, arguments, strict=True)))
        values, (program, outputs) = list(arguments), steps
        with np.errstate(all="ignore"):
            for evaluate, positions in program:
                values.append(np.asarray(evaluate([*map(values.__getitem__, positions)])))
        return [values[k] for k in outputs]

    @functools.cached_property
    def _steps(self) -> tuple[list[_Step], list[int]] | None:
        """The graph as a list of steps, and the positions of the outputs.

        Running that list is faster than the interpreter, but frees nothing until the end. So it is
        None if the values are large, and also if there are calls, loops or branches.
        """
        nodes = [node for node in self._graph.nodes if not isinstance(node.op, Input)]
        if sum(x.nbytes for x in nodes) > MAX_BYTES_KEPT or any(
            x.op.has_several_results for x in nodes
        ):
            return None
        places = {node: k for k, node in enumerate([*self._inputs, *nodes])}
        on = Interpreter()
        steps: list[_Step] = [
            (functools.partial(EVALUATE[x.op], x.op, on, x), [places[y] for y in x.inputs])
            for x in nodes
        ]
        return steps, [places[node] for node in self._graph.outputs]

    def plan(self) -> ProgramPlan:
        return self._build().plan()


def _total_work(graph: Graph) -> float:
    return sum(map(_work, graph.nodes))


def _work(node: Node) -> float:
    """The cost of interpreting *node*, in elements. It is infinite if that must be compiled."""
    if (isinstance(node.op, Call) and not node.op.callee.is_library) or is_open_ended(node):
        return math.inf
    if isinstance(node.op, Call):
        return WORK_PER_NODE + node.op.callee.host_work
    if node.op.bodies:
        runs = known_count(node) if isinstance(node.op, Loop) else 1
        return (runs or 1) * max(map(_total_work, node.op.bodies))
    each = math.prod(folded_shape(node)) if isinstance(node.op, Einsum) else 1
    each += node.op.function.cost // 8 if isinstance(node.op, Pointwise) else 0
    return WORK_PER_NODE + node.size * each
