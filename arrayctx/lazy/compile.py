"""``actx.compile`` on the lazy contexts: finds or makes the program for each call, and runs it."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ParamSpec, TypeAlias, TypeVar, cast

from arrayctx.compiled import CompiledFunction, CompileOptions
from arrayctx.core.errors import RecompilationWarning
from arrayctx.core.spec import ArraySpec
from arrayctx.driver.checking import Replay, require_no_nans
from arrayctx.graph import Graph, Input
from arrayctx.graph.provenance import SourceMap, caller
from arrayctx.lazy import tracing
from arrayctx.lazy.arguments import Arguments, array_key
from arrayctx.lazy.array import DEFERRED, LazyArray
from arrayctx.lazy.compiler import AnyProgram
from arrayctx.lazy.explaining import Facts, explain, explain_mismatch, facts_of
from arrayctx.lazy.numbers import KnownNumber
from arrayctx.lazy.program_cache import PROGRAMS_PER_FUNCTION, ProgramCache, Prologue
from arrayctx.lazy.recording import EFFECTS, Recording, record_call
from arrayctx.lazy.results import ResultTemplate
from arrayctx.lazy.retracing import require_same_trace
from arrayctx.targets.base import BuildOptions
from arrayctx.targets.report import ProgramPlan
from arrayctx.util.log import log
from arrayctx.util.records import record
from arrayctx.util.signatures import Signature

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

P = ParamSpec("P")
R = TypeVar("R")

#: A function that has been compiled again this often gives a warning.
RECOMPILATIONS_BEFORE_WARNING = 8

_PYTHON_NUMBERS = frozenset({float, int, bool, complex})


@dataclass
class _TraceCheck:
    """The trace that ``check_traces`` compares with, and how many more calls it does so."""

    recording: Recording | None
    remaining: int


@record
class _NanCheck:
    """What ``check_nans`` needs to find the line that made a NaN."""

    graph: Graph
    #: Those for received messages come last.
    inputs: Sequence[Input]
    source_map: SourceMap


@record
class TracedProgram:
    """The program for one kind of arguments, and how its outputs make up the result."""

    program: AnyProgram
    outputs: Sequence[ArraySpec]
    #: The positions of the outputs that are Python numbers.
    numbers: Sequence[int]
    form: ResultTemplate
    prologue: Prologue
    #: The name of each input in the graph, by :meth:`Arguments.input_ids`.
    input_id_to_name_in_program: Mapping[tuple[Hashable, ...], str]
    facts: Facts
    nan_check: _NanCheck | None
    trace_check: _TraceCheck


#: A program, with the values of its guards and of its tape in one call.
Match: TypeAlias = tuple[TracedProgram, list[object], list[object]]


class TracedFunction(CompiledFunction[P, R]):
    """Traces and compiles its function once for each kind of arguments.

    The cache key has the arguments' tree structure, static values, shapes, dtypes and tags.
    """

    actx: LazyArrayContext

    def __init__(
        self,
        actx: LazyArrayContext,
        f: Callable[P, R],
        signature: Signature | None = None,
        options: CompileOptions | None = None,
    ) -> None:
        super().__init__(actx, f, signature)
        self.program_cache: ProgramCache[TracedProgram] = ProgramCache()
        #: Why each of the latest programs, but for the first, had to be compiled.
        self.recompilations: deque[str] = deque(maxlen=PROGRAMS_PER_FUNCTION)
        self._options = options or CompileOptions()
        self._is_simple = not (self._signature.static or self._signature.donated)
        self._has_warned = False

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if tracing.current.trace:
            return self.f(*args, **kwargs)
        if found := self._is_simple and not kwargs and self._look_up_flat(args):
            return cast(R, self._run(*found))
        arguments = self._arguments(args, kwargs)
        match = self._program_for(arguments)
        return cast(R, self._run(match, self._values_for(match, arguments, arguments.donated())))

    def plan(self, /, *args: P.args, **kwargs: P.kwargs) -> ProgramPlan:
        """The plan of the program for these arguments, which is compiled but not run."""
        traced, _, _ = self._program_for(self._arguments(args, kwargs))
        return traced.program.plan()

    def graph(self, /, *args: P.args, **kwargs: P.kwargs) -> Graph:
        """The graph that the function records for these arguments. It is traced anew."""
        arguments = self._arguments(args, kwargs)
        with tracing.tracing(self._signature.name) as trace:
            return record_call(
                self.actx, self._function_to_trace(arguments), arguments, trace
            ).graph

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        arguments = self._arguments(args, kwargs)
        return self._why_not_cached(arguments) or "a program for these arguments is cached"

    def _run(self, match: Match, values: list[object]) -> object:
        traced, statics, numbers = match
        return traced.form.fill(self.actx, self._outputs(match, values), statics, numbers)

    def _outputs(self, match: Match, values: list[object]) -> list[object]:
        """Run a program, and return an array for each of its outputs."""
        traced, _, numbers = match
        for position in traced.prologue.arithmetic.program_inputs:
            values.append(numbers[position])
        actx, buffers = self.actx, traced.program(values)
        if (check := traced.nan_check) is not None:
            target, count = actx._pipeline.target, len(check.graph)
            replay = Replay(target, check.inputs, [*values, *buffers[count:]])
            with check.source_map.applied():
                require_no_nans(check.graph, buffers[:count], target, replay)
        outputs = zip(traced.outputs, buffers, strict=False)
        arrays: list[object] = [LazyArray(actx, spec, None, buffer) for spec, buffer in outputs]
        for k in traced.numbers:
            arrays[k] = KnownNumber(actx, cast(LazyArray, arrays[k]).item())
        return arrays

    def _look_up_flat(self, args: tuple[object, ...]) -> tuple[Match, list[object]] | None:
        """The fast path to a cached program and its buffers, for evaluated arrays and numbers.

        It builds the same key as :class:`Arguments` does. None means to take the general path.
        """
        key: list[object] = []
        values: list[object] = []
        numbers: list[object] = []
        for arg in args:
            if type(arg) is LazyArray and arg._context is self.actx and arg._buffer is not DEFERRED:
                spec = arg.spec
                key.append(array_key(spec) if spec.tags or spec.axis_tags else spec)
                values.append(arg._value())
            elif (kind := type(arg)) in _PYTHON_NUMBERS:
                key.append(kind)
                numbers.append(arg)
            else:
                return None
        match = self.program_cache.match(tuple(key), (), numbers)
        return (match, values) if match and not match[0].trace_check.remaining else None

    def _values_for(
        self, match: Match, arguments: Arguments, donated: Sequence[int]
    ) -> list[object]:
        """The buffers to call a program with. The arrays at the *donated* positions lose theirs."""
        if match[0].trace_check.remaining:
            self._check_trace(match[0].trace_check, arguments)
        arrays = arguments.arrays
        self.actx._evaluate(arrays)
        values = [None if k in donated else x._value() for k, x in enumerate(arrays)]
        # An array that is passed twice is given up once, and its other uses get copies.
        last = {id(arrays[position]): position for position in donated}
        for position in donated:
            array = arrays[position]
            if last[id(array)] == position:
                values[position] = array._donate(self._signature.name)
            else:
                values[position] = self.actx._pipeline.duplicate(array._value(), array.spec)
        return values

    def _arguments(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Arguments:
        return Arguments(self.actx, self._signature, args, kwargs)

    def _function_to_trace(self, arguments: Arguments) -> Callable[..., object]:
        """The function to trace for these arguments."""
        return self.f

    def _donated(self, arguments: Arguments, form: ResultTemplate) -> tuple[int, ...]:
        """The positions of the arrays that a program may overwrite."""
        return arguments.donated()

    def _program_for(self, arguments: Arguments) -> Match:
        for number in arguments.numbers:
            if isinstance(number, LazyArray):
                number._require_value("evaluate")
        match = self.program_cache.match(arguments.key, arguments.statics, arguments.numbers)
        return match or self._compile(arguments)

    def _compile(self, arguments: Arguments) -> Match:
        """Make the program, with several traces if that is needed to meet ``memory_limit``."""
        if self._options.memory_limit is None:
            return self._compile_once(arguments)
        from arrayctx.transforms.checkpoints import within_memory  # Few programs get here.

        offloads = self._options.offload and self.actx._pipeline.target.can_offload
        return within_memory(
            self._options.memory_limit, lambda: self._compile_once(arguments), offloads
        )

    def _compile_once(self, arguments: Arguments) -> Match:
        actx, name = self.actx, self._signature.name
        facts, checks_nans = facts_of(arguments), actx._compiler.options["check_nans"]
        reason = self._why_not_cached(arguments) if self.program_cache else None
        actx._evaluate(arguments.arrays)
        values = [x._value() for x in arguments.arrays]
        earlier = [each.form for each in self.program_cache.snapshot()]
        with tracing.tracing(name) as trace:
            f = self._function_to_trace(arguments)
            recording = record_call(actx, f, arguments, trace, earlier=earlier)
            if reason:
                self._note_recompilation(reason)
            graph, inputs, form, _, prologue, numbers, names = recording
            values += [numbers[k] for k in prologue.arithmetic.program_inputs]
            # The search for a NaN needs the arguments as they were.
            donated = () if checks_nans else self._donated(arguments, form)
            options = BuildOptions(
                self._options.memory_limit, donated, offload=self._options.offload
            )
            program, transformed = actx._compiler.compile(
                self.f, name, recording, values, actx._transform, options
            )
        nan_check = _NanCheck(
            recording.results_of(transformed), [*inputs, *recording.received], trace.source_map
        )
        outputs = [x.spec for key, x in recording.results_of(graph).items() if key != EFFECTS]
        if (trace_checks := self._options.check_traces) is None:
            trace_checks = actx._compiler.options["check_traces"]
        traced = TracedProgram(
            program,
            outputs,
            [k for k, spec in enumerate(outputs) if spec.weak],
            form,
            prologue,
            dict(zip(arguments.input_ids(), names, strict=True)),
            facts,
            nan_check if checks_nans else None,
            _TraceCheck(recording if trace_checks else None, trace_checks),
        )
        self.program_cache.add(arguments.key, traced)
        return traced, prologue.guards.values, numbers

    def _check_trace(self, check: _TraceCheck, arguments: Arguments) -> None:
        if (old := check.recording) is None:
            return
        with tracing.tracing(self._signature.name, afresh=True) as trace:
            new = record_call(self.actx, self._function_to_trace(arguments), arguments, trace)
            require_same_trace(self._signature.name, old, new)
        check.remaining -= 1
        if check.remaining <= 0:
            check.recording, check.remaining = None, 0

    def _why_not_cached(self, arguments: Arguments) -> str | None:
        """Why no cached program fits *arguments*, or None if one does."""
        reasons = [
            explain_mismatch(each.prologue, arguments)
            for each in self.program_cache.under(arguments.key)
        ]
        if reasons:
            return reasons[0] if all(reasons) else None
        return explain(
            facts_of(arguments), [x.facts for x in reversed(self.program_cache.snapshot())]
        )

    def _note_recompilation(self, reason: str) -> None:
        name = self._signature.name
        self.recompilations.append(reason)
        log("%s() is compiled again: %s", name, reason)
        if len(self.recompilations) >= RECOMPILATIONS_BEFORE_WARNING and not self._has_warned:
            self._has_warned = True
            warnings.warn_explicit(
                f"{name}() keeps recompiling, {len(self.recompilations)} times so far. This time, "
                f"{reason}. A number that varies needs no new program as an ordinary argument. "
                "The function's attribute recompilations has all the reasons.",
                RecompilationWarning,
                *caller(),
            )
