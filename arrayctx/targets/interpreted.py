"""A target that compiles nothing: the NumPy interpreter runs each graph.

The NumPy context uses it for derivatives and batching, which need a graph.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Node
from arrayctx.targets.base import Argument, BuildOptions, Executable, Observer, Target
from arrayctx.targets.interpreter import Interpreter
from arrayctx.targets.report import ProgramPlan


class InterpretedTarget(Target[HostArray]):
    """Its buffers are NumPy arrays, which are never written to."""

    def upload(self, array: HostArray) -> HostArray:
        return np.array(array)

    def download(self, buffer: HostArray, spec: ArraySpec) -> HostArray:
        return np.array(buffer, order="C")

    def wait(self, buffers: Iterable[HostArray]) -> None:
        """There is nothing to wait for, since calls are synchronous."""

    def build(
        self, graph: Graph, inputs: Sequence[Node], observe: Observer, options: BuildOptions
    ) -> Executable[HostArray]:
        return _Interpretation(graph, inputs)


@dataclass
class _Interpretation(Executable[HostArray]):
    graph: Graph
    inputs: Sequence[Node]

    def __call__(self, arguments: Sequence[Argument[HostArray]]) -> Sequence[HostArray]:
        values = zip(self.inputs, map(np.asarray, arguments), strict=True)
        return Interpreter().run(self.graph, dict(values))

    def plan(self) -> ProgramPlan:
        return ProgramPlan("NumPy, which runs it one operation at a time")
