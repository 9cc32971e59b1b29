"""Guards: what must still hold of a call's static objects for a cached program to be right.

The cache key has only an object's identity or type. Its state is a flat list of guards, each of
which fetches one part of an earlier value and compares it with what the trace saw::

    gas.eos         is the same object
    gas.eos.gamma   is 1.4
"""

from __future__ import annotations

import dataclasses
import enum
import reprlib
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from arrayctx.lazy import objects, watching
from arrayctx.lazy.objects import Comparison, Part
from arrayctx.lazy.watching import Watcher
from arrayctx.util.caching import exact_key, is_constant

#: The most guards on the objects in a result, of which nobody knows what will be read.
MAX_RESULT_GUARDS = 200

#: In place of a value that this call had no need to fetch.
SKIPPED = object()

_ITSELF = Part("{}", lambda value: value)
_NAMES = Part("the attributes of {}", objects.state_names)


class _When(enum.Enum):
    """For which holders a guard applies: the very object that was traced, or one in its place."""

    ALWAYS = enum.auto()
    SAME = enum.auto()
    OTHER = enum.auto()


class _Guard(NamedTuple):
    #: The position of the value that has the part.
    holder: int
    part: Part
    when: _When
    #: The part after the trace, and how to compare with it. A constant has a key instead.
    expected: object
    comparison: Comparison | None
    key: Hashable
    #: The position of an earlier value that it must be.
    alias: int | None
    #: Whether the function itself changes the part.
    volatile: bool


class _Pending(NamedTuple):
    holder: int
    part: Part
    when: _When
    #: Whether its entries count, however many there are.
    in_full: bool


class Guards:
    """The state of the static objects in one traced call."""

    def __init__(self, roots: Sequence[object], watcher: Watcher) -> None:
        #: The roots and then the part that each guard fetches, as they were in the traced call.
        self.values = list(roots)
        self._roots = len(roots)
        self._guards: list[_Guard] = []
        #: The position among the values of each object whose parts are guarded, by its id.
        self.positions: dict[int, int] = {}
        pending = [_Pending(k, _ITSELF, _When.ALWAYS, True) for k in range(len(roots))]
        self._extend(pending, self.positions, watcher)

    def add_results(self, results: Sequence[object]) -> None:
        """Guard objects that each call returns, and that the caller may therefore change."""
        pending = [
            _Pending(-1, Part("a static value in the result", _giving(x)), _When.ALWAYS, False)
            for x in results
        ]
        self._extend(pending, {}, None)

    def check(self, values: list[object]) -> bool:
        """Whether all guards hold. This appends what each fetches to the roots in *values*."""
        traced = self.values
        for guard in self._guards:
            position, part, when, expected, _, _, alias, _ = guard
            holder = values[position] if position >= 0 else None
            if holder is SKIPPED or (
                when is not _When.ALWAYS and (holder is traced[position]) == (when is _When.OTHER)
            ):
                values.append(SKIPPED)
                continue
            value = part.get(holder)
            values.append(value)
            if watching.active and part.name and when is not _When.OTHER:
                watching.note(holder, part.name)
            if alias is not None and values[alias] is not SKIPPED:
                expected = values[alias]
            if value is not expected and not _will_do(value, guard):
                if not (guard.volatile and watching.was_left_by_a_trace(holder, part.label, value)):
                    return False
                values[-1] = SKIPPED
        return True

    def explain(self, roots: Sequence[object], names: Mapping[int, str]) -> str | None:
        """The first guard that fails for *roots*, whose *names* go by their ids."""
        values = list(roots)
        if self.check(values):
            return None
        position, labels = len(values) - 1, []
        failed = self._guards[position - self._roots]
        while position >= self._roots:
            guard = self._guards[position - self._roots]
            labels.append(guard.part.label)
            position = guard.holder
        path = "" if position < 0 else names.get(id(roots[position]), "a static value")
        for label in reversed(labels):
            path = label.format(path)
        if failed.comparison is not None and type(values[-1]) is type(failed.expected):
            return f"{path} is another {type(failed.expected).__name__}"
        if isinstance(failed.expected, bytes):
            return f"{path} changed"
        return f"{path} was {reprlib.repr(failed.expected)} and is now {reprlib.repr(values[-1])}"

    def _extend(
        self, first: list[_Pending], positions: dict[int, int], watcher: Watcher | None
    ) -> None:
        # What was read comes first, so that it never hangs from a guard that may be skipped.
        needed, others = deque(first), deque[_Pending]()
        limit = len(self._guards) + MAX_RESULT_GUARDS
        while (needed or others) and (watcher or len(self._guards) < limit):
            queue = needed or others
            holder, part, when, in_full = queue.popleft()
            owner = self.values[holder] if holder >= 0 else None
            value = part.get(owner)
            comparison = None if is_constant(value) else objects.comparison_of(value)
            alias = positions.get(id(value))
            if comparison is not None and not in_full and objects.is_large(value):
                comparison = Comparison.IDENTITY
            key = exact_key(value) if comparison is None else None
            volatile = watcher is not None and (id(owner), part.label) in watcher.changed
            self._guards.append(_Guard(holder, part, when, value, comparison, key, alias, volatile))
            self.values.append(value)
            if comparison is not None and alias is None and not objects.is_opaque(value):
                position = positions[id(value)] = len(self.values) - 1
                for each in _parts(position, value, comparison, in_full, watcher):
                    (queue if each.when is _When.ALWAYS else others).append(each)


def _parts(
    position: int, value: object, comparison: Comparison, in_full: bool, watcher: Watcher | None
) -> Iterator[_Pending]:
    """The parts of *value* that need a guard."""
    replaceable = comparison is not Comparison.IDENTITY
    in_full &= replaceable
    for part in objects.contents(value, entries=in_full or not objects.is_large(value)):
        yield _Pending(position, part, _When.ALWAYS, in_full)
    state = objects.state_names(value)
    # The watcher does not look into large collections.
    read = watcher.reads_of(value) if watcher and (watcher.has_met(value) or not in_full) else None
    names = {
        name: _When.SAME
        if replaceable and objects.is_cached_property(name, value)
        else _When.ALWAYS
        for name in (state if read is None else read)
        if not objects.is_cache(name, value)
    }
    if replaceable:
        names = dict.fromkeys(state, _When.OTHER) | names
    if (read is None or replaceable) and (state or objects.has_attributes(value)):
        yield _Pending(position, _NAMES, _When.ALWAYS if read is None else _When.OTHER, False)
    # What == compares is no more work for the guards.
    fields = dataclasses.fields(value) if in_full and dataclasses.is_dataclass(value) else ()
    compared = {field.name for field in fields if field.compare}
    for name, when in names.items():
        yield _Pending(position, objects.attribute_part(name), when, name in compared)


def _will_do(value: object, guard: _Guard) -> bool:
    """Whether *value* may take the place of the one that was traced, as far as *guard* goes."""
    if type(value) is not type(guard.expected) or guard.alias is not None:
        return False
    if guard.comparison is None:
        return is_constant(value) and exact_key(value) == guard.key
    if guard.comparison is Comparison.EQUALITY:
        return bool(value == guard.expected)
    return guard.comparison is Comparison.PARTS


def _giving(value: object) -> Callable[[object], object]:
    return lambda _: value
