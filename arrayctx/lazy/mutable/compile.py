"""``actx.compile`` on a mutable context.

The program is that of a pure function, which also returns the arguments that were written to. A
call donates those, and stores their new values back.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, ParamSpec, TypeVar, cast
from weakref import ref

from arrayctx.compiled import CompileOptions
from arrayctx.containers.trees import flatten_tree, unflatten_tree
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Input
from arrayctx.lazy import tracing
from arrayctx.lazy.arguments import Arguments
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.compile import TracedFunction
from arrayctx.lazy.mutable.handles import (
    ArrayView,
    base_of,
    cell_of,
    may_overlap,
    path_of,
    require_writeable,
    take_value,
)
from arrayctx.lazy.mutable.lenses import Path, Window
from arrayctx.lazy.mutable.semantics import captures
from arrayctx.lazy.numbers import LazyNumber
from arrayctx.lazy.results import ResultForm
from arrayctx.util.caching import Handle
from arrayctx.util.signatures import Signature

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

P = ParamSpec("P")
R = TypeVar("R")


class _Alias(NamedTuple):
    """A result that shares memory with an argument or with another result."""

    #: The position of its base among the arguments' arrays, and then the bases that are shared.
    base: int
    #: None if it is that array itself.
    path: Path | None
    spec: ArraySpec


@dataclass(frozen=True, eq=False)
class _Footprint(Handle):
    """What a traced call did besides giving a result."""

    #: The positions among the arguments' arrays of those that it wrote to.
    written: tuple[int, ...]
    #: By position among the leaves of the result.
    aliases: Mapping[int, _Alias]
    #: The arrays from outside that it read, each with its version.
    captured: Sequence[tuple[ref[LazyArray], int]]

    @classmethod
    def of(cls, form: ResultForm) -> _Footprint:
        return cast(_Footprint, form.plain[0])

    def is_stale(self) -> bool:
        living = ((base(), version) for base, version in self.captured)
        return any(
            base is not None and cell_of(base).version != version for base, version in living
        )

    def has_hazard(self, arrays: Sequence[LazyArray]) -> bool:
        """Whether a write would show in an array that the trace took for another."""
        others = [*arrays, *(base() for base, _ in self.captured)]
        return any(
            k != at and other is not None and may_overlap(arrays[at], other)
            for at in self.written
            for k, other in enumerate(others)
        )


class MutableFunction(TracedFunction[P, R]):
    """A call whose arguments overlap where it matters runs the function as it is."""

    def __init__(
        self,
        actx: LazyArrayContext,
        f: Callable[P, R],
        signature: Signature,
        options: CompileOptions,
    ) -> None:
        super().__init__(actx, f, signature, options)
        self._recorded = self._pure

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if tracing.current.trace:
            return self.f(*args, **kwargs)
        arguments = Arguments(self.actx, self._signature, args, kwargs)
        match, arrays = self._program_for(arguments), arguments.arrays
        if _Footprint.of(match[0].form).is_stale():
            self.program_cache.discard(lambda each: _Footprint.of(each.form).is_stale())
            match = self._program_for(arguments)
        footprint = _Footprint.of(match[0].form)
        if footprint.has_hazard(arrays):
            return self.f(*args, **kwargs)
        written = [k for k in footprint.written if not cell_of(base_of(arrays[k])).is_scalar]
        for k in written:
            require_writeable(arrays[k])
        values = self._values_for(
            match,
            arguments,
            [
                k
                for k in self._donated(arguments, match[0].form)
                if k not in footprint.written or k in written
            ],
        )
        for k in set(footprint.written) - set(written):
            values[k] = self.actx._pipeline.duplicate(values[k], arrays[k].spec)
        try:
            _, new, shared, result = cast(
                "tuple[object, list[LazyArray], list[LazyArray], R]", self._run(match, values)
            )
        except BaseException:
            for k in written:  # As in NumPy, they may have been changed in part.
                take_value(arrays[k], LazyArray(self.actx, arrays[k].spec, None, values[k]))
            raise
        for k, value in zip(footprint.written, new, strict=True):
            if k in written:
                take_value(arrays[k], value)
        return _with_aliases(result, footprint.aliases, [*arrays, *shared])

    def _donated(self, arguments: Arguments, form: ResultForm) -> tuple[int, ...]:
        return tuple(sorted({*arguments.donated(), *_Footprint.of(form).written}))

    def _pure(self, /, *args: P.args, **kwargs: P.kwargs) -> object:
        """The footprint, the new values of arguments, the shared bases and the result."""
        leaves, trace = flatten_tree((args, kwargs))[0], tracing.current.trace
        given = [
            x for x in leaves if type(x) is LazyArray and x._node and isinstance(x._node.op, Input)
        ]
        for each in given:
            cell_of(each).home = trace
        outer, captures.read = captures.read, {}
        try:
            result = self.f(*args, **kwargs)
            aliases, shared = self._aliases(flatten_tree(result)[0], given)
            read = captures.read
        finally:
            captures.read = outer
        written = tuple(k for k, each in enumerate(given) if cell_of(each).version)
        return (
            _Footprint(written, aliases, list(read.values())),
            [given[k] for k in written],
            shared,
            result,
        )

    def _aliases(
        self, leaves: Sequence[object], given: Sequence[LazyArray]
    ) -> tuple[dict[int, _Alias], list[LazyArray]]:
        arrays = {
            k: self.actx._thaw(x)
            for k, x in enumerate(leaves)
            if isinstance(x, LazyArray) and not isinstance(x, LazyNumber) and _is_static(path_of(x))
        }
        bases = [base_of(each) for each in arrays.values()]
        counts = Counter(map(id, bases))
        known = {id(each): each for each in given}
        known |= {id(each): each for each in bases if counts[id(each)] > 1}
        places = {key: position for position, key in enumerate(known)}
        aliases = {
            k: _Alias(places[id(base)], None if x is base else path_of(x), x.spec)
            for (k, x), base in zip(arrays.items(), bases, strict=True)
            if id(base) in known
        }
        return aliases, list(known.values())[len(given) :]


def _is_static(path: Path) -> bool:
    return not any(isinstance(lens, Window) and any(lens.shifts) for lens in path.lenses)


def _with_aliases(result: R, aliases: Mapping[int, _Alias], bases: Sequence[LazyArray]) -> R:
    if not aliases:
        return result
    leaves, structure = flatten_tree(result)
    for position, (at, inner, spec) in aliases.items():
        path: Path | None = path_of(bases[at])
        for lens in inner.lenses if inner else ():
            path = path and path.then(lens)
        if inner is None:
            leaves[position] = bases[at]
        elif path is not None:
            is_writeable = path.is_writeable and inner.is_writeable
            leaves[position] = view = ArrayView(
                base_of(bases[at]), replace(path, is_writeable=is_writeable), spec
            )
            view.refresh()
    return cast(R, unflatten_tree(structure, leaves))
