"""From a graph to something that can be called: the steps that every compiling context shares."""

from __future__ import annotations

import copy
import functools
import operator
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeAlias, cast
from weakref import WeakKeyDictionary

import numpy as np

from arrayctx.core.dtypes import HostArray, as_scalar
from arrayctx.core.spec import ArraySpec
from arrayctx.driver.faults import (
    Fault,
    MaybeUnverified,
    Unverified,
    Verdict,
    report,
    split,
    subject_to,
    verified,
)
from arrayctx.driver.host_evaluation import HostEvaluation, OnHost
from arrayctx.graph import Constant, Data, Graph, Input, Node
from arrayctx.graph.build.calls import is_open_ended
from arrayctx.graph.primitives import IN_TRANSIT
from arrayctx.graph.provenance import Origin
from arrayctx.rewrite.checks import Check, extract_checks, lift_checks
from arrayctx.rewrite.lowering import abstract, drop_annotations
from arrayctx.targets.base import Argument, B, BuildOptions, Executable, Observer, Target
from arrayctx.targets.report import ProgramPlan
from arrayctx.util.caching import LRUCache
from arrayctx.util.records import record

#: With more unread verdicts than this, the pipeline waits for the device and reads them.
MAX_PENDING_CHECKS = 256
#: The host keeps its copy of data up to this size, for as long as the node lives.
MAX_BYTES_COPIED = 1 << 16

#: What a program takes for an input: a buffer, or a NumPy scalar if the input is by value.
Value: TypeAlias = MaybeUnverified[B] | np.generic


@record
class _Compiled(Generic[B]):
    """An executable, which all graphs of the same structure share."""

    executable: Executable[B]
    #: The graph with its checks still in it, and its inputs.
    graph: Graph
    inputs: Sequence[Node]
    checks: Sequence[Check]

    @functools.cached_property
    def needs_true_inputs(self) -> bool:
        """Whether the checks of its inputs must pass before it starts.

        They must if meaningless inputs could reach a side effect, or keep a loop from ending.
        """
        return any(x.op.token is not None or is_open_ended(x) for x in self.graph.all_nodes)

    @functools.cached_property
    def sources(self) -> list[tuple[int, ...]]:
        """For each output, the inputs and checks that it depends on. Checks are numbered last."""
        bits = {node: 1 << position for position, node in enumerate(self.inputs)}
        for position, check in enumerate(self.checks, len(self.inputs)):
            bits.update(dict.fromkeys(check.nodes, 1 << position))
        for node in self.graph.nodes:
            bits[node] = functools.reduce(
                operator.or_, [bits[x] for x in node.inputs], bits.get(node, 0)
            )
        masks = [bits[node] for node in self.graph.outputs]
        return [tuple(k for k in range(mask.bit_length()) if mask >> k & 1) for mask in masks]


class _Pending(threading.local):
    """The verdicts of the programs that this thread has started since it last waited."""

    def __init__(self) -> None:
        self.verdicts: list[Verdict] = []


class Program(Generic[B]):
    """A compiled graph with its data bound. It takes a value for each of its inputs."""

    def __init__(
        self,
        pipeline: Pipeline[B],
        compiled: _Compiled[B],
        arguments: Sequence[Node],
        inputs: Sequence[Input],
        graph: Graph,
    ) -> None:
        self._executable, self._checks = compiled.executable, compiled.checks
        self._pipeline, self._compiled = pipeline, compiled
        # Functions of one structure share an executable, but not their source lines.
        self._origins = [node.origin for node in graph.all_nodes]
        self._check_origins = [check.nodes[0].origin for check in self._checks]
        positions = {op: position for position, op in enumerate(inputs)}
        self._bound: list[Value[B]] = []
        self._order: list[int] = []
        #: The data and constants that it was made for.
        self.bound = [node for node in arguments if not isinstance(node.op, Input)]
        for node in arguments:
            if isinstance(node.op, Input):
                if node.op not in positions:
                    raise ValueError(
                        f"the graph has an input named {node.op.name!r}, but no value for it"
                    )
                self._order.append(positions[node.op])
            else:
                self._order.append(len(inputs) + len(self._bound))
                self._bound.append(value_of(node, pipeline.target))

    @property
    def has_checks(self) -> bool:
        return bool(self._checks)

    def unbound(self) -> Program[B]:
        """A copy that takes values for the :attr:`bound` nodes too, after those of its inputs."""
        twin = copy.copy(self)
        twin._bound, twin.bound = [], []
        return twin

    def plan(self) -> ProgramPlan:
        from arrayctx.core.tags import Tape

        tapes = (x.nbytes for x in self._compiled.graph.all_nodes if x.tags_of_type(Tape))
        return replace(self._executable.plan().with_origins(self._origins), tape_bytes=sum(tapes))

    def __call__(
        self, values: Sequence[Value[B]], origin: Origin | None = None
    ) -> Sequence[MaybeUnverified[B]]:
        """Start the program, and return the buffers that will hold its outputs.

        A fault names the line *origin*, or else the one that made the check.
        """
        available = [*values, *self._bound]
        arguments = [available[position] for position in self._order]
        if self._checks or Unverified in map(type, arguments):
            return self._call_checked(arguments, origin)
        return self._executable(cast("list[Argument[B]]", arguments))

    def on_host(self, leaves: Sequence[Node]) -> list[HostArray] | None:
        """The outputs of an unbound program for these data and constants, computed with NumPy.

        None if the program should run on the target instead.
        """
        hosted = self._executable
        if not (isinstance(hosted, HostEvaluation) and hosted.has_budget) or self._checks:
            return None
        entries = self._pipeline.entries_of([leaves[k] for k in self._order])
        return None if entries is None else hosted.interpret(entries)

    def _call_checked(
        self, arguments: Sequence[Value[B]], origin: Origin | None
    ) -> list[MaybeUnverified[B]]:
        """Make each output subject to the checks that it depends on, here and in its inputs."""
        pipeline = self._pipeline
        parts: list[tuple[Argument[B], Verdict | None]] = [split(each) for each in arguments]
        if self._compiled.needs_true_inputs:
            report(verdict.fault() for _, verdict in parts if verdict)
        outputs = self._executable([buffer for buffer, _ in parts])
        verdicts = [verdict for _, verdict in parts]
        for check, line in zip(self._checks, self._check_origins, strict=True):
            evidence = [outputs[position] for position in check.outputs]
            verdicts.append(pipeline.check(check, evidence, origin or line))
        sources = self._compiled.sources
        joined = {each: pipeline.join([verdicts[k] for k in each]) for each in set(sources)}
        return [subject_to(x, joined[each]) for x, each in zip(outputs, sources, strict=False)]


class Pipeline(Generic[B]):
    """Compiles graphs for one target, and reports the faults that their checks find."""

    def __init__(self, target: Target[B]) -> None:
        self.target = target
        self._compiled: LRUCache[Hashable, _Compiled[B]] = LRUCache(1024)
        self._pending = _Pending()
        #: Host copies of the small device arrays that host evaluation has read.
        self._copies: WeakKeyDictionary[Node, HostArray] = WeakKeyDictionary()

    def program(
        self,
        graph: Graph,
        inputs: Sequence[Input] = (),
        *,
        varies: Callable[[Node], bool] = lambda _: False,
        observe: Observer = lambda *_: None,
        options: BuildOptions | None = None,
    ) -> Program[B]:
        """Compile the rewritten *graph*, or reuse the executable of one with the same structure.

        Data is passed as an argument and never compiled in. So are the constants for which *varies*
        is true.
        """
        function = abstract(graph, lambda node: isinstance(node.op, Constant) and varies(node))
        checked = lift_checks(drop_annotations(function.graph))
        graph, checks = extract_checks(checked)
        options = options or BuildOptions()
        given_up = {inputs[position] for position in options.donated}
        donated = [k for k, node in enumerate(function.arguments) if node.op in given_up]
        options = replace(options, donated=tuple(donated))
        key = checked.outputs, tuple(function.inputs), options
        compiled = None if options.afresh else self._compiled.get(key)
        if compiled is None:
            build = functools.partial(self.target.build, graph, function.inputs, observe, options)
            hosted = (
                HostEvaluation(graph, function.inputs, self.target, options.host_work, build)
                if options.host_work
                else None
            )
            compiled = _Compiled(hosted or build(), checked, function.inputs, checks)
            self._compiled[key] = compiled
        return Program(self, compiled, function.arguments, inputs, graph)

    def data_node(self, buffer: MaybeUnverified[B] | OnHost, spec: ArraySpec) -> Node:
        """The leaf that stands for *buffer*."""
        if isinstance(buffer, OnHost):
            key = id(buffer) if spec.shape else (self, buffer.entries.tobytes())
            return Node(Data(buffer, buffer.entries.copy, key), (), spec)
        return Node(Data(buffer, functools.partial(self.read, buffer, spec), id(buffer)), (), spec)

    def small_data_node(self, buffer: B, entries: HostArray) -> Node:
        """The leaf for *buffer*, which holds *entries*. Equal elements give one node."""
        op = Data(buffer, entries.copy().copy, (self, entries.tobytes()))
        return Node(op, (), ArraySpec(entries.shape, entries.dtype))

    def check(self, check: Check, evidence: Sequence[B], origin: Origin | None) -> Verdict | None:
        """The verdict on a check that has been started, or None if the target cannot read it.

        *evidence* has the buffers of its condition and of any offending value.
        """
        target = self.target

        def read() -> Fault | None:
            values = map(target.download, evidence, [x.spec for x in check.nodes[0].inputs[1:]])
            if not next(values):
                return None
            return Fault(check.op.error, check.op.describe(list(values), origin))

        return self._defer(Verdict(read=read)) if target.can_read(evidence[0]) else None

    def join(self, verdicts: Iterable[Verdict | None]) -> Verdict | None:
        """One verdict that combines all of these."""
        distinct = [each for each in dict.fromkeys(verdicts) if each is not None]
        return self._defer(Verdict(distinct)) if len(distinct) > 1 else next(iter(distinct), None)

    @property
    def has_pending_checks(self) -> bool:
        """Whether :meth:`wait` may raise a fault, even if it is given no buffers."""
        return bool(self._pending.verdicts)

    def wait(self, buffers: Iterable[MaybeUnverified[B]]) -> None:
        """Block until *buffers* are computed, and raise any fault that one of them depends on.

        If there is none, raise the first fault of this thread's programs that has not been
        reported.
        """
        parts: list[tuple[B, Verdict | None]] = [split(each) for each in buffers]
        self.target.wait([buffer for buffer, _ in parts])
        pending, self._pending.verdicts = self._pending.verdicts, []
        news = [fault for each in pending if (fault := each.fault()) and not fault.reported]
        report([*(verdict.fault() for _, verdict in parts if verdict), *news])

    def read(self, buffer: MaybeUnverified[B], spec: ArraySpec) -> HostArray:
        """Wait for *buffer*, and copy it to the host."""
        self.wait([buffer])
        return self.target.download(verified(buffer), spec)

    def entries_of(self, leaves: Sequence[Node]) -> list[HostArray] | None:
        """The values of data and constants, as NumPy arrays that must not be written to.

        None if any of them depends on a check that is not known to have passed.
        """
        entries: dict[Node, HostArray] = {}
        remote: dict[Node, B] = {}
        for node in leaves:
            if isinstance(op := node.op, Constant):
                entries[node] = np.array(op.value, node.spec.dtype)
                continue
            assert isinstance(op, Data)
            if isinstance(op.buffer, OnHost):
                entries[node] = op.buffer.entries
            elif (copied := self._copies.get(node)) is not None:
                entries[node] = copied
            elif isinstance(op.buffer, np.ndarray) or op.buffer is IN_TRANSIT:
                entries[node] = op.read()
            else:
                remote[node], verdict = split(cast("MaybeUnverified[B]", op.buffer))
                if verdict is not None:
                    return None
        if remote:
            fetched = self.target.download_all([*remote.values()], [x.spec for x in remote])
            for node, values in zip(remote, fetched, strict=True):
                entries[node] = values
                if values.nbytes <= MAX_BYTES_COPIED:
                    self._copies[node] = values
        return [entries[node] for node in leaves]

    def duplicate(self, buffer: MaybeUnverified[B], spec: ArraySpec) -> MaybeUnverified[B]:
        """A new buffer with the elements of *buffer*, and subject to the same checks."""
        own, verdict = split(buffer)
        return subject_to(self.target.duplicate(own, spec), verdict)

    def _defer(self, verdict: Verdict) -> Verdict:
        self._pending.verdicts.append(verdict)
        if len(self._pending.verdicts) > MAX_PENDING_CHECKS:
            self.wait(())
        return verdict


#: For the layers above, which use one array class for all targets and so are not generic in ``B``.
AnyPipeline: TypeAlias = Pipeline[Any]


def value_of(node: Node, target: Target[B]) -> Value[B]:
    """The value to pass to a program for a data or constant node."""
    if isinstance(node.op, Constant):
        return as_scalar(node.op.value, node.dtype)
    assert isinstance(node.op, Data)
    if node.op.buffer is IN_TRANSIT:
        return target.upload(node.op.read())
    if isinstance(node.op.buffer, np.ndarray):
        return target.upload(node.op.buffer)
    if isinstance(node.op.buffer, OnHost):
        return node.op.buffer.buffer(target)
    return cast("MaybeUnverified[B]", node.op.buffer)  # The graph layer has no type for it.
