"""From a graph to something that can be called: the steps that every compiling context shares."""

from __future__ import annotations

import functools
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from arrayctx.core.dtypes import BOOL, HostArray, as_scalar
from arrayctx.core.spec import ArraySpec
from arrayctx.driver.host_evaluation import HostEvaluation
from arrayctx.graph import Checked, Constant, Data, Graph, Input, Node
from arrayctx.graph.primitives import IN_TRANSIT
from arrayctx.rewrite.lowering import abstract, drop_annotations, extract_checks
from arrayctx.targets.base import BuildOptions, Executable, Observer, Target
from arrayctx.targets.report import ProgramPlan
from arrayctx.util.caching import LRUCache

#: How many programs' checks may wait for the next synchronisation.
MAX_PENDING_CHECKS = 256


@dataclass(frozen=True)
class _Compiled:
    executable: Executable
    #: One for each of the executable's last outputs.
    checks: Sequence[Checked]


@dataclass
class _Pending:
    """A check of a program that has been started."""

    check: Checked
    condition: object
    #: Whether it is known to hold, or the thread that started it has been told of a fault.
    settled: bool = False


class _OwnChecks(threading.local):
    def __init__(self) -> None:
        self.pending: deque[_Pending] = deque()


class Program:
    """A compiled graph with its data bound. It takes a value for each of its inputs."""

    def __init__(
        self,
        pipeline: Pipeline,
        compiled: _Compiled,
        arguments: Sequence[Node],
        inputs: Sequence[Input],
        graph: Graph,
    ) -> None:
        self._executable, self._checks = compiled.executable, compiled.checks
        self._pipeline = pipeline
        # Functions of one structure share an executable, but not their source lines.
        self._origins = [node.origin for node in graph.nodes]
        positions = {op: position for position, op in enumerate(inputs)}
        self._bound: list[object] = []
        self._order: list[int] = []
        for node in arguments:
            if isinstance(node.op, Input):
                if node.op not in positions:
                    raise ValueError(
                        f"the graph has an input named {node.op.name!r}, but no value for it"
                    )
                self._order.append(positions[node.op])
            else:
                self._order.append(len(inputs) + len(self._bound))
                self._bound.append(_value_of(node, pipeline.target))

    @property
    def has_checks(self) -> bool:
        return bool(self._checks)

    def plan(self) -> ProgramPlan:
        return self._executable.plan().with_origins(self._origins)

    def __call__(self, values: Sequence[object]) -> Sequence[object]:
        """Start the program, and return the buffers that will hold its outputs."""
        available = [*values, *self._bound]
        outputs = self._executable([available[position] for position in self._order])
        if not self._checks:
            return outputs
        self._pipeline.defer(zip(self._checks, outputs[-len(self._checks) :], strict=True))
        return outputs[: -len(self._checks)]


class Pipeline:
    """Compiles graphs for one target, and reports the faults that their checks find."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._compiled: LRUCache[Hashable, _Compiled] = LRUCache(1024)
        self._pending: deque[_Pending] = deque()
        self._own = _OwnChecks()

    def program(
        self,
        graph: Graph,
        inputs: Sequence[Input] = (),
        *,
        varies: Callable[[Node], bool] = lambda _: False,
        observe: Observer = lambda *_: None,
        options: BuildOptions | None = None,
    ) -> Program:
        """Compile the rewritten *graph*, unless one of the same structure has been.

        Data is never built in, nor are the constants for which *varies* is true.
        """
        function = abstract(graph, lambda node: isinstance(node.op, Constant) and varies(node))
        graph, checks = extract_checks(drop_annotations(function.graph))
        options = options or BuildOptions()
        given_up = {inputs[position] for position in options.donated}
        donated = [k for k, node in enumerate(function.arguments) if node.op in given_up]
        options = replace(options, donated=tuple(donated))
        key = graph.outputs, tuple(function.inputs), tuple(checks), options
        compiled = None if options.afresh else self._compiled.get(key)
        if compiled is None:
            build = functools.partial(self.target.build, graph, function.inputs, observe, options)
            hosted = (
                HostEvaluation(graph, function.inputs, self.target, options.host_work, build)
                if options.host_work
                else None
            )
            compiled = self._compiled[key] = _Compiled(hosted or build(), checks)
        return Program(self, compiled, function.arguments, inputs, graph)

    def data_node(self, buffer: object, spec: ArraySpec) -> Node:
        """The leaf that stands for *buffer*."""
        return Node(Data(buffer, functools.partial(self._read, buffer, spec), id(buffer)), (), spec)

    def small_data_node(self, buffer: object, entries: HostArray) -> Node:
        """The leaf for *buffer*, which holds *entries*. Equal entries give one node."""
        op = Data(buffer, entries.copy().copy, (self, entries.tobytes()))
        return Node(op, (), ArraySpec(entries.shape, entries.dtype))

    def defer(self, checks: Iterable[tuple[Checked, object]]) -> None:
        """Keep checks, each with the buffer of its condition, until the host waits anyway."""
        new = [_Pending(*pair) for pair in checks if self.target.can_read(pair[1])]
        self._own.pending.extend(new)
        self._pending.extend(new)
        if max(len(self._pending), len(self._own.pending)) > MAX_PENDING_CHECKS:
            self.wait(())

    def wait(self, buffers: Iterable[object]) -> None:
        """Block until *buffers* are computed. Raise the first fault of any program so far.

        Results may pass between threads, so a fault goes to the first thread that waits. The
        thread that started the program is told too, if that is another.
        """
        self.target.wait(buffers)
        own = self._own.pending
        if (fault := self._first_fault(own)) is not None:
            for each in (fault, *own):
                each.settled = True
            own.clear()
        elif (fault := self._first_fault(self._pending)) is not None:
            self._pending.clear()
        if fault is not None:
            raise fault.check.error(fault.check.message)

    def _first_fault(self, pending: deque[_Pending]) -> _Pending | None:
        """Take checks from *pending* until one fails."""
        while pending:
            try:
                each = pending.popleft()
            except IndexError:  # Another thread took it.
                break
            if not each.settled and self.target.download(each.condition, ArraySpec((), BOOL)):
                return each
            each.settled = True
        return None

    def _read(self, buffer: object, spec: ArraySpec) -> HostArray:
        self.wait([buffer])
        return self.target.download(buffer, spec)


def _value_of(node: Node, target: Target) -> object:
    if isinstance(node.op, Constant):
        return as_scalar(node.op.value, node.dtype)
    assert isinstance(node.op, Data)
    if node.op.buffer is IN_TRANSIT:
        return target.upload(node.op.read())
    return (
        target.upload(node.op.buffer) if isinstance(node.op.buffer, np.ndarray) else node.op.buffer
    )
