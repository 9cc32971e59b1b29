"""Runs a small graph with NumPy, for as long as that is cheaper than compiling it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from arrayctx.graph import Call, Einsum, Graph, Loop, Node, Pointwise
from arrayctx.graph.build.calls import is_open_ended, known_count
from arrayctx.graph.inference import folded_shape
from arrayctx.targets.base import Argument, B, Executable, Target, read_argument
from arrayctx.targets.interpreter import Interpreter
from arrayctx.targets.report import ProgramPlan

#: What Python spends on a node, in entries.
WORK_PER_NODE = 5000


class HostEvaluation(Executable[B]):
    """Interprets its graph until that has cost *budget* entries in all, and then compiles it."""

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
        if self._calls_left < 1:
            return self._build()(arguments)
        self._calls_left -= 1
        values = {
            node: read_argument(self._target, node, x)
            for node, x in zip(self._inputs, arguments, strict=True)
        }
        return [self._target.upload(each) for each in Interpreter().run(self._graph, values)]

    def plan(self) -> ProgramPlan:
        return self._build().plan()


def _total_work(graph: Graph) -> float:
    return sum(map(_work, graph.nodes))


def _work(node: Node) -> float:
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
