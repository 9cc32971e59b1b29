"""``actx.compile`` on a mutable context.

The program is that of a pure function, which also returns the new values of the arguments that were
written to. A call donates those arguments, and stores their new values back.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, ParamSpec, TypeVar, cast
from weakref import ref

from arrayctx.containers.trees import flatten_tree
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Input, Node
from arrayctx.lazy import tracing
from arrayctx.lazy.arguments import Arguments, Role, accepted
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.compile import Match, TracedFunction
from arrayctx.lazy.mutable.handles import (
    PLAIN,
    ArrayView,
    Traits,
    base_of,
    cell_of,
    may_overlap,
    note_read,
    noting_reads,
    path_of,
    release_views,
    take_buffer,
    traits_of,
)
from arrayctx.lazy.mutable.lenses import Path, Window
from arrayctx.lazy.numbers import GraphNumber, LazyNumber
from arrayctx.lazy.recording import WithMutations, is_output
from arrayctx.lazy.results import ResultTemplate

P = ParamSpec("P")
R = TypeVar("R")

_STALE = "an array that it captures has been written to"


class _Alias(NamedTuple):
    """A result that shares memory with an argument, a captured array or another result."""

    #: The position of its base in the list of: the arguments' arrays, the bases that results share,
    #: and the captured bases.
    base: int
    #: None if it is that array itself. Its shifts only mark which offsets the program outputs.
    path: Path | None
    spec: ArraySpec


@dataclass
class Mutations:
    """What a traced call wrote to, and which of its results share memory.

    The program's outputs are the arrays of the result, the new values of arguments, the bases that
    several results share, and the shifts of aliases.
    """

    #: How many arrays the result has.
    results: int = 0
    #: The positions among the arguments' arrays of those that it wrote to.
    written: tuple[int, ...] = ()
    #: The positions of the arrays for which it matters whether they overlap any other.
    sensitive: tuple[int, ...] = ()
    #: How many bases several results share.
    shared: int = 0
    #: The outputs that are views, and those with other traits than a new array's, by position.
    aliases: dict[int, _Alias] = field(default_factory=dict)
    traits: dict[int, Traits] = field(default_factory=dict)
    #: The captured bases that it returns, or returns views of.
    returned: Sequence[LazyArray] = ()
    #: The arrays from outside that it read, each with its version.
    captured: Sequence[tuple[ref[LazyArray], int]] = ()

    @staticmethod
    def of(form: ResultTemplate) -> Mutations:
        assert form.mutations is not None
        return form.mutations

    def is_stale(self) -> bool:
        """Whether a captured array has been written to since the trace."""
        return any(
            (base := held()) is not None and cell_of(base).version != version
            for held, version in self.captured
        )

    def has_hazard(self, arrays: Sequence[LazyArray]) -> bool:
        """Whether *arrays* overlap where the trace, which took them for separate, is then wrong."""
        others = [*arrays, *(base for held, _ in self.captured if (base := held()) is not None)]
        if len({id(base_of(each)) for each in others}) == len(others):
            return False
        return any(
            k != at and may_overlap(arrays[at], other)
            for at in self.sensitive
            for k, other in enumerate(others)
        )


class MutableFunction(TracedFunction[P, R]):
    """A compiled function that may write to its arguments.

    If they overlap where that matters, the call runs the Python function and not the program.
    """

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if tracing.current.trace:
            return self.f(*args, **kwargs)
        if found := self._is_simple and not kwargs and self._look_up_flat(args):
            match, values = found
            mutations = Mutations.of(match[0].form)
            arrays = [each for each in args if type(each) is LazyArray]
            if self._can_use_flat_match(mutations, arrays):
                for k in mutations.written:
                    values[k] = None  # This reference would force a copy.
                    values[k] = self._give_up(arrays[k])
                return self._finish(match, arrays, values)
        arguments = self._arguments(args, kwargs)
        match, arrays = self._current_program(arguments), arguments.arrays
        mutations = Mutations.of(match[0].form)
        if mutations.sensitive and mutations.has_hazard(arrays):
            return self.f(*args, **kwargs)
        return self._finish(match, arrays, self._buffers_for(match, arguments))

    def _buffers_for(self, match: Match, arguments: Arguments) -> list[object]:
        """The buffers to call a program with. Those that it overwrites have no other user."""
        arrays, mutations = arguments.arrays, Mutations.of(match[0].form)
        aliased = {alias.base for alias in mutations.aliases.values()}
        donated = self._donated(arguments, match[0].form)
        values = self._values_for(match, arguments, ())
        for k in donated:
            values[k] = None  # This reference would force a copy.
        # An array that is still needed, or is passed twice, stays with the caller.
        uses = Counter(id(base_of(each)) for each in arrays)
        for k in donated:
            array, is_written = arrays[k], k in mutations.written
            if is_written and path_of(array).lenses:
                self.actx._evaluate([self.actx._thaw(array)])
                values[k] = array._donate(self._signature.name)
                cast(ArrayView, array).forget()
            elif is_written:
                values[k] = self._give_up(base_of(array))
            elif k in aliased or uses[id(base_of(array))] > 1 or isinstance(array, ArrayView):
                self.actx._evaluate([self.actx._thaw(array)])
                values[k] = self.actx._pipeline.duplicate(array._value(), array.spec)
            else:
                values[k] = self._give_up(array)
        return values

    def _can_use_flat_match(self, mutations: Mutations, arrays: Sequence[LazyArray]) -> bool:
        """Whether the program from the fast path fits, though its key knows nothing of layouts."""
        for each in arrays:
            if (cell := getattr(each, "_cell", None)) is not None and cell.traits != PLAIN:
                return False
        if mutations.captured and mutations.is_stale():
            return False
        return not (mutations.sensitive and mutations.has_hazard(arrays))

    def _give_up(self, base: LazyArray) -> object:
        release_views(base)
        self.actx._evaluate([base])
        return base._donate(self._signature.name)

    def _current_program(self, arguments: Arguments) -> Match:
        """The program for *arguments*, made anew if an array that it captures has changed."""
        match = self._program_for(arguments)
        if not Mutations.of(match[0].form).is_stale():
            return match
        self.program_cache.discard(lambda each: Mutations.of(each.form).is_stale())
        self._note_recompilation(_STALE)
        return self._program_for(arguments)

    def _finish(self, match: Match, arrays: Sequence[LazyArray], values: list[object]) -> R:
        """Run the program, store what it writes, and build the result."""
        traced, statics, numbers = match
        mutations = Mutations.of(traced.form)
        try:
            outputs = cast("list[LazyArray]", self._outputs(match, values))
        except BaseException:
            for k in mutations.written:  # As in NumPy, they may have been changed in part.
                self._store(arrays[k], LazyArray(self.actx, arrays[k].spec, None, values[k]))
            raise
        for position, traits in mutations.traits.items():
            cell_of(outputs[position]).traits = traits
        count = mutations.results
        if len(outputs) > count or mutations.aliases:
            rest = iter(outputs[count:])
            for k in mutations.written:
                self._store(arrays[k], next(rest))
            shared = [next(rest) for _ in range(mutations.shared)]
            bases = [*arrays, *shared, *mutations.returned]
            for position, (at, path, spec) in mutations.aliases.items():
                outputs[position] = (
                    bases[at] if path is None else _view(bases[at], path, spec, rest.__next__)
                )
            del outputs[count:]
        return cast(R, traced.form.fill(self.actx, cast("list[object]", outputs), statics, numbers))

    def _store(self, array: LazyArray, value: LazyArray) -> None:
        if isinstance(array, ArrayView):
            array._semantics_for("memory").store(array, value)
        else:
            take_buffer(array, value._buffer)

    def _arguments(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Arguments:
        arguments = super()._arguments(args, kwargs)
        traits = list(map(traits_of, arguments.arrays))
        if any(each != PLAIN for each in traits):
            arguments.key = arguments.key, *traits
        return arguments

    def _why_not_cached(self, arguments: Arguments) -> str | None:
        reason = super()._why_not_cached(arguments)
        if reason is None:
            match = self.program_cache.match(arguments.key, arguments.statics, arguments.numbers)
            return _STALE if match and Mutations.of(match[0].form).is_stale() else None
        return reason or "an array has another layout, or is a scalar or read-only"

    def _donated(self, arguments: Arguments, form: ResultTemplate) -> tuple[int, ...]:
        return tuple(sorted({*arguments.donated(), *Mutations.of(form).written}))

    def _function_to_trace(self, arguments: Arguments) -> Callable[..., object]:
        return functools.partial(self._pure, arguments)

    def _pure(self, arguments: Arguments, /, *args: P.args, **kwargs: P.kwargs) -> WithMutations:
        """Run the function in a trace, and return its writes along with its result."""
        trace = tracing.current.trace
        given = [
            x
            for x in flatten_tree((args, kwargs))[0]
            if type(x) in (LazyArray, GraphNumber) and _is_input(cast(LazyArray, x))
        ]
        placeholders = cast("list[LazyArray]", given)
        for placeholder, array in zip(placeholders, arguments.arrays, strict=True):
            cell = cell_of(placeholder)
            cell.home, cell.traits = trace, traits_of(array)
        with noting_reads() as read:
            result = self.f(*args, **kwargs)
            arrays = self._arrays_in(result)
            for each in arrays:
                note_read(each)
        cells = list(map(cell_of, placeholders))
        mutations = Mutations(
            len(arrays),
            tuple(k for k, cell in enumerate(cells) if cell.version),
            tuple(k for k, cell in enumerate(cells) if cell.version or cell.is_compared),
            captured=[(ref(x), cell_of(x).version) for x in read.values()],
        )
        paths = [x[0] for each in arguments.each for x in each.described() if x[2] is Role.ARRAY]
        outputs = {f"{paths[k]} as written #{k}": placeholders[k].node for k in mutations.written}
        extra = _note_aliases(mutations, arrays, placeholders)
        outputs |= {f"what results share #{k}": node for k, node in enumerate(extra)}
        return WithMutations(result, outputs, mutations)

    def _arrays_in(self, result: object) -> list[LazyArray]:
        """The arrays in *result* that become outputs of the program."""
        arrays = []
        for leaf in self.actx._converted(flatten_tree(result)[0]):
            try:
                own = leaf if isinstance(leaf, LazyNumber) else accepted(self.actx, leaf)
            except TypeError:  # It is static, or else the recording will say what is wrong.
                continue
            if isinstance(own, GraphNumber):
                own = accepted(self.actx, own)
            if is_output(own):
                arrays.append(own)
        return arrays


def _is_input(array: LazyArray) -> bool:
    return array._node is not None and isinstance(array._node.op, Input)


def _note_aliases(
    mutations: Mutations, arrays: Sequence[LazyArray], placeholders: Sequence[LazyArray]
) -> list[Node]:
    """Note in *mutations* which *arrays* of a result are views, and of what.

    It returns the further outputs that those need: the shared bases, and the shifts.
    """
    trace = tracing.current.trace
    mutable = {k: x for k, x in enumerate(arrays) if not traits_of(x).is_scalar}
    bases = {id(base_of(x)): base_of(x) for x in mutable.values()}
    for each in placeholders:
        bases.pop(id(each), None)
    counts = Counter(id(base_of(x)) for x in mutable.values())
    captured = [x for x in bases.values() if cell_of(x).home is not trace]
    shared = [x for x in bases.values() if cell_of(x).home is trace and counts[id(x)] > 1]
    places = {id(x): k for k, x in enumerate([*placeholders, *shared, *captured])}
    mutations.shared, mutations.returned = len(shared), captured
    start = len(arrays) + len(mutations.written)
    shifts: list[Node] = []
    for k, array in [*enumerate(arrays), *enumerate(shared, start)]:
        if k in mutable and (place := places.get(id(base_of(array)))) is not None:
            path = array.path if isinstance(array, ArrayView) else None
            mutations.aliases[k] = _Alias(place, path, array.spec)
            shifts += path.shifts if path else ()
        elif (traits := traits_of(array)) != PLAIN:
            mutations.traits[k] = traits
    return [*(x.node for x in shared), *shifts]


def _view(
    parent: LazyArray, inner: Path, spec: ArraySpec, next_shift: Callable[[], LazyArray]
) -> ArrayView:
    """The view of *parent* that corresponds to the path *inner* from its placeholder."""
    path: Path | None = path_of(parent)
    for lens in inner.lenses:
        own = lens
        if isinstance(lens, Window):
            own = replace(lens, shifts=tuple(x and next_shift().node for x in lens.shifts))
        path = path and path.then(own)
    assert path is not None  # The placeholder had its layout.
    is_writeable = path.is_writeable and inner.is_writeable
    return ArrayView(base_of(parent), replace(path, is_writeable=is_writeable), spec)
