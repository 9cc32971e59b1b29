"""``actx.compile`` on the lazy contexts: a program for each input descriptor."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ParamSpec, TypeVar, cast

import numpy as np

from arrayctx.context import CompiledFunction
from arrayctx.core.dtypes import FLOAT64, as_scalar, scalar_dtype
from arrayctx.core.spec import ArraySpec
from arrayctx.driver.checking import Replay, require_no_nans
from arrayctx.driver.pipeline import Program
from arrayctx.driver.staged import StagedProgram
from arrayctx.graph import Graph, Input
from arrayctx.graph.provenance import SourceMap
from arrayctx.lazy import tracing
from arrayctx.lazy.arguments import Arguments, Number
from arrayctx.lazy.array import DEFERRED, LazyArray
from arrayctx.lazy.explaining import Facts, explain, facts_of
from arrayctx.targets.base import BuildOptions
from arrayctx.targets.report import ProgramPlan
from arrayctx.util.caching import LRUCache
from arrayctx.util.signatures import Signature

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

P = ParamSpec("P")
R = TypeVar("R")

#: How many programs one function keeps. Set ``f.program_cache.capacity`` for another number.
PROGRAMS_PER_FUNCTION = 64

logger = logging.getLogger("arrayctx")

_PYTHON_FLOAT = Number(ArraySpec((), FLOAT64, weak=True))


@dataclass(frozen=True)
class TracedProgram:
    """The program for one kind of arguments, and how its outputs make up the result."""

    program: Program | StagedProgram
    outputs: Sequence[ArraySpec]
    form: tracing.ResultForm
    #: The name of each input in the graph, by :meth:`Arguments.input_ids`.
    input_id_to_name_in_program: Mapping[tuple[Hashable, ...], str]
    facts: Facts
    #: With ``check_nans``: the graph of the results, its inputs (the received last) and lines.
    checked: tuple[Graph, Sequence[Input], SourceMap] | None


class TracedFunction(CompiledFunction[P, R]):
    """Traces and compiles its function once for each input descriptor.

    A descriptor has the arguments' tree structure, static values, shapes, dtypes and tags.
    """

    actx: LazyArrayContext

    def __init__(
        self,
        actx: LazyArrayContext,
        f: Callable[P, R],
        signature: Signature | None = None,
        memory_limit: int | None = None,
    ) -> None:
        super().__init__(actx, f, signature)
        self.program_cache: LRUCache[Hashable, TracedProgram] = LRUCache(PROGRAMS_PER_FUNCTION)
        #: Why each of the latest programs, but for the first, had to be compiled.
        self.recompilations: deque[str] = deque(maxlen=PROGRAMS_PER_FUNCTION)
        self._memory_limit = memory_limit
        self._is_simple = not (self._signature.static or self._signature.donated)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if tracing.current.trace:
            return self.f(*args, **kwargs)
        traced, values = (
            self._is_simple and not kwargs and self._look_up_flat(args)
        ) or self._look_up(args, kwargs)
        actx, buffers = self.actx, traced.program(values)
        if traced.checked:
            graph, inputs, source_map = traced.checked
            target = actx._pipeline.target
            replay = Replay(target, inputs, [*values, *buffers[len(graph) :]])
            with source_map.applied():
                require_no_nans(graph, buffers[: len(graph)], target, replay)
        outputs = zip(traced.outputs, buffers, strict=False)
        return cast(
            R, traced.form.fill([LazyArray(actx, spec, None, buffer) for spec, buffer in outputs])
        )

    def plan(self, /, *args: P.args, **kwargs: P.kwargs) -> ProgramPlan:
        """What a call with these arguments would run. It is compiled, but not called."""
        return self._program_for(Arguments(self.actx, self._signature, args, kwargs)).program.plan()

    def graph(self, /, *args: P.args, **kwargs: P.kwargs) -> Graph:
        """The graph that the function records for these arguments. It is traced anew."""
        arguments = Arguments(self.actx, self._signature, args, kwargs)
        with tracing.tracing(self._signature.name) as trace:
            return tracing.record(self.actx, self.f, arguments, trace).graph

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        arguments = Arguments(self.actx, self._signature, args, kwargs)
        if arguments.key in self.program_cache:
            return "a program for these arguments is cached"
        return self._novelty(facts_of(arguments))

    def _look_up_flat(self, args: tuple[object, ...]) -> tuple[TracedProgram, list[object]] | None:
        """A quick way to a cached program, if all arguments are evaluated arrays and floats."""
        key: list[Hashable] = []
        values: list[object] = []
        for arg in args:
            if type(arg) is LazyArray and arg._context is self.actx and arg._buffer is not DEFERRED:
                key.append(arg.spec)
                values.append(arg._value())
            elif type(arg) is float:
                key.append(_PYTHON_FLOAT)
                values.append(np.float64(arg))
            else:
                return None
        traced = self.program_cache.find(tuple(key))
        return (traced, values) if traced else None

    def _look_up(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[TracedProgram, list[object]]:
        """The program for these arguments, and the values to call it with. This donates."""
        arguments = Arguments(self.actx, self._signature, args, kwargs)
        traced, donated = self._program_for(arguments), arguments.donated()
        values = self._values(arguments, skipped=donated)
        if donated:
            # An array that is passed twice is given up once, and its other uses get copies.
            arrays = {k: x for k in donated if isinstance(x := arguments.inputs[k], LazyArray)}
            last = {id(array): position for position, array in arrays.items()}
            for position, array in arrays.items():
                if last[id(array)] == position:
                    values[position] = array._donate(self._signature.name)
                else:
                    values[position] = self.actx._pipeline.target.duplicate(
                        array._value(), array.spec
                    )
        return traced, values

    def _values(self, arguments: Arguments, skipped: Collection[int] = ()) -> list[object]:
        self.actx._evaluate([x for x in arguments.inputs if isinstance(x, LazyArray)])
        values = [
            x._value() if isinstance(x, LazyArray) else as_scalar(x, scalar_dtype(x))
            for x in arguments.inputs
        ]
        return [None if position in skipped else value for position, value in enumerate(values)]

    def _program_for(self, arguments: Arguments) -> TracedProgram:
        if (traced := self.program_cache.get(arguments.key)) is not None:
            return traced
        actx, name, facts = self.actx, self._signature.name, facts_of(arguments)
        if self.program_cache:
            self.recompilations.append(self._novelty(facts))
            logger.info("%s() is compiled again: %s", name, self.recompilations[-1])
        values, checks_nans = self._values(arguments), actx._compiler.options["check_nans"]
        with tracing.tracing(name) as trace:
            recording = tracing.record(actx, self.f, arguments, trace)
            # The search for a NaN needs the arguments as they were.
            options = BuildOptions(self._memory_limit, () if checks_nans else arguments.donated())
            program, transformed = actx._compiler.compile(
                self.f, name, recording, values, actx._transform, options
            )
        graph, inputs, form, _ = recording
        names = dict(zip(arguments.input_ids(), (each.name for each in inputs), strict=True))
        specs = [node.spec for node in recording.results_of(graph).outputs]
        checked = (
            recording.results_of(transformed),
            [*inputs, *recording.received],
            trace.source_map,
        )
        traced = TracedProgram(program, specs, form, names, facts, checked if checks_nans else None)
        self.program_cache[arguments.key] = traced
        return traced

    def _novelty(self, facts: Facts) -> str:
        return explain(facts, [each.facts for each in self.program_cache.snapshot()])
