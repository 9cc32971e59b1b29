"""Guards: what must still hold of a call's static objects for a cached program to be right.

The cache key has only an object's identity or type. Its state is checked by a flat list of guards.
Each fetches one *part* of a value that was fetched earlier, its *holder*, and compares that with
what the trace saw::

    gas.eos         is the same object
    gas.eos.gamma   is 1.4
"""

from __future__ import annotations

import dataclasses
import enum
import reprlib
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from arrayctx.lazy import static_objects, watching
from arrayctx.lazy.static_objects import Comparison, Part
from arrayctx.lazy.watching import Watcher
from arrayctx.util.caching import exact_key, is_constant

#: Beyond this many guards, all collections within objects count as large.
MAX_GUARDS = 4000
#: The most guards on the objects in a result. It is not known what the caller will read of those.
MAX_RESULT_GUARDS = 200

#: In place of a value that this call had no need to fetch.
SKIPPED = object()

_ITSELF = Part("{}", lambda value: value)
_NAMES = Part("the attributes of {}", static_objects.state_names)


class _When(enum.IntEnum):
    """When a guard applies: always, or only if its holder is (not) the very object traced.

    Of the same object, only what the trace has read matters. Another must be like it in all parts.
    """

    ALWAYS = enum.auto()
    SAME = enum.auto()
    OTHER = enum.auto()


class _Guard(NamedTuple):
    #: The position of the holder among the values, or -1 if there is none.
    holder: int
    part: Part
    when: _When
    #: The part as it was after the trace, and how to compare with it. A constant is compared by
    #: *key*.
    expected: object
    comparison: Comparison | None
    key: Hashable
    #: If the trace has met this object before, its position. It must again be the same as that one.
    alias: int | None
    #: Whether the function itself changes the part.
    volatile: bool


class _Pending(NamedTuple):
    """A guard that has yet to be made."""

    holder: int
    part: Part
    when: _When
    #: Whether all elements of a collection get guards, however many there are.
    in_full: bool


class Guards:
    """The guards on the static objects *roots* of one traced call, and on what it read of them."""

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
            if value is not expected and not _matches(value, guard):
                if not (guard.volatile and watching.was_left_by_a_trace(holder, part.label, value)):
                    return False
                values[-1] = SKIPPED
        return True

    def explain(self, roots: Sequence[object], names: Mapping[int, str]) -> str | None:
        """Describe the first guard that fails for *roots*, whose *names* are keyed by id."""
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
        """Add the guards in *first*, and breadth first those on the parts of what they fetch."""
        # Guards that always apply come first, so that none has a holder that may be skipped.
        queues = {when: deque(first if when is _When.ALWAYS else ()) for when in _When}
        limit = len(self._guards) + MAX_RESULT_GUARDS
        while any(queues.values()) and (watcher or len(self._guards) < limit):
            level, queue = next(item for item in queues.items() if item[1])
            holder, part, when, in_full = queue.popleft()
            owner = self.values[holder] if holder >= 0 else None
            value = part.get(owner)
            comparison = None if is_constant(value) else static_objects.comparison_of(value)
            alias = positions.get(id(value))
            room = MAX_GUARDS - len(self._guards) - sum(map(len, queues.values()))
            elements = in_full or not static_objects.is_large(value, room)
            if comparison is not None and not elements:
                comparison = Comparison.IDENTITY
            key = exact_key(value) if comparison is None else None
            volatile = watcher is not None and (id(owner), part.label) in watcher.changed
            self._guards.append(_Guard(holder, part, when, value, comparison, key, alias, volatile))
            self.values.append(value)
            if comparison is not None and alias is None and not static_objects.is_opaque(value):
                position = positions[id(value)] = len(self.values) - 1
                replaceable = comparison is not Comparison.IDENTITY
                in_full &= replaceable
                # What a partial or a method holds is no part of its value, so size limits apply.
                queue += [
                    _Pending(position, each, _When.ALWAYS, in_full and not callable(value))
                    for each in static_objects.contents(value, elements)
                ]
                reached = level is _When.ALWAYS and (in_full or room > 0)
                read = watcher.reads_of(value, reached) if watcher else None
                for each in _attributes(position, value, replaceable, in_full, read):
                    queues[max(level, each.when)].append(each)


def _attributes(
    position: int, value: object, replaceable: bool, in_full: bool, read: Iterable[str] | None
) -> Iterator[_Pending]:
    """The guards on the attributes of *value* that were *read*, where None means on all.

    If another object may take its place (*replaceable*), that one is checked in all attributes.
    """
    state = static_objects.state_names(value)
    names = dict.fromkeys(state if replaceable else (), _When.OTHER)
    for name in state if read is None else read:
        if replaceable and static_objects.is_cached_property(name, value):
            names[name] = _When.SAME  # An equal object need not have computed it yet.
        elif not static_objects.is_cache(name, value):
            names[name] = _When.ALWAYS
    if (read is None or replaceable) and (state or static_objects.has_attributes(value)):
        yield _Pending(position, _NAMES, _When.ALWAYS if read is None else _When.OTHER, False)
    in_full_names = _compared_in_full(value) if in_full else ()
    for name, when in names.items():
        yield _Pending(position, static_objects.attribute_part(name), when, name in in_full_names)


def _compared_in_full(value: object) -> set[str]:
    """The fields that make up the value of a dataclass, and so count whatever their size."""
    if not dataclasses.is_dataclass(value):
        return set()
    is_mutable = type(value).__hash__ is None
    return {
        field.name
        for field in dataclasses.fields(value)
        if field.compare
        and (is_mutable or isinstance(static_objects.stored(field.name, value), Hashable))
    }


def _matches(value: object, guard: _Guard) -> bool:
    """Whether *guard* lets *value* take the place of the one that was traced."""
    if type(value) is not type(guard.expected) or guard.alias is not None:
        return False
    if guard.comparison is None:
        return is_constant(value) and exact_key(value) == guard.key
    if guard.comparison is Comparison.EQUALITY:
        try:
            return bool(value == guard.expected)
        except (TypeError, ValueError):  # It compares arrays, and has no one answer.
            return False
    return guard.comparison is Comparison.PARTS


def _giving(value: object) -> Callable[[object], object]:
    return lambda _: value
