"""``actx.compile`` on the lazy contexts: a program for each input descriptor."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ParamSpec, TypeVar, cast

import numpy as np

from arrayctx.caching import LRUCache
from arrayctx.context import CompiledFunction
from arrayctx.dtypes import FLOAT64, as_scalar, scalar_dtype
from arrayctx.lazy import tracing
from arrayctx.lazy.arguments import Arguments, Number
from arrayctx.lazy.array import DEFERRED, LazyArray
from arrayctx.pipeline import Program
from arrayctx.signatures import Names
from arrayctx.spec import ArraySpec
from arrayctx.targets.report import ProgramPlan

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

P = ParamSpec("P")
R = TypeVar("R")

#: How many programs one function keeps. Set ``f.program_cache.capacity`` for another number.
PROGRAMS_PER_FUNCTION = 64

_PYTHON_FLOAT = Number(ArraySpec((), FLOAT64, weak=True))


@dataclass(frozen=True)
class TracedProgram:
    """The program for one kind of arguments, and how its outputs make up the result."""

    program: Program
    outputs: Sequence[ArraySpec]
    form: tracing.ResultForm
    #: The name of each input in the graph, by :meth:`Arguments.input_ids`.
    input_id_to_name_in_program: Mapping[tuple[Hashable, ...], str]


class TracedFunction(CompiledFunction[P, R]):
    """Traces and compiles its function once for each input descriptor.

    A descriptor has the arguments' tree structure, static values, shapes, dtypes and tags.
    """

    actx: LazyArrayContext

    def __init__(
        self, actx: LazyArrayContext, f: Callable[P, R], static_argnames: Names = ()
    ) -> None:
        super().__init__(actx, f, static_argnames)
        self.program_cache: LRUCache[Hashable, TracedProgram] = LRUCache(PROGRAMS_PER_FUNCTION)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if tracing.current.trace:
            return self.f(*args, **kwargs)
        traced, values = self._lookup(args, kwargs)
        outputs = zip(traced.outputs, traced.program(values), strict=True)
        return cast(
            R,
            traced.form.fill(
                [LazyArray(self.actx, spec, None, buffer) for spec, buffer in outputs]
            ),
        )

    def plan(self, /, *args: P.args, **kwargs: P.kwargs) -> ProgramPlan:
        """What a call with these arguments would run. It is compiled, but not called."""
        return self._lookup(args, kwargs)[0].program.executable.plan()

    def _lookup(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[TracedProgram, list[object]]:
        """The program for these arguments, and the values to call it with."""
        if not (kwargs or self._signature.static) and (flat := self._describe_flat(args)):
            if (traced := self.program_cache.get(flat[0])) is not None:
                return traced, flat[1]
        arguments = Arguments(self.actx, self._signature, args, kwargs)
        self.actx._evaluate([x for x in arguments.inputs if isinstance(x, LazyArray)])
        values = [
            x._buffer if isinstance(x, LazyArray) else as_scalar(x, scalar_dtype(x))
            for x in arguments.inputs
        ]
        traced = self.program_cache.get(arguments.key)
        if traced is None:
            traced = self.program_cache[arguments.key] = self._trace(arguments)
        return traced, values

    def _describe_flat(self, args: tuple[object, ...]) -> tuple[Hashable, list[object]] | None:
        """A quick way to the key and values, if all arguments are evaluated arrays and floats."""
        key: list[Hashable] = []
        values: list[object] = []
        for arg in args:
            if type(arg) is LazyArray and arg._context is self.actx and arg._buffer is not DEFERRED:
                key.append(arg.spec)
                values.append(arg._buffer)
            elif type(arg) is float:
                key.append(_PYTHON_FLOAT)
                values.append(np.float64(arg))
            else:
                return None
        return tuple(key), values

    def _trace(self, arguments: Arguments) -> TracedProgram:
        with tracing.tracing(self._signature.name) as trace:
            graph, inputs, form = tracing.record(self.actx, self.f, arguments, trace)
            program = self.actx._program(self.f, graph, inputs)
        names = dict(zip(arguments.input_ids(), (each.name for each in inputs), strict=True))
        return TracedProgram(program, [node.spec for node in graph.outputs], form, names)
