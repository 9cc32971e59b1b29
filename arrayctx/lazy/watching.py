"""Finds out which attributes of its static objects a function reads, and which it changes.

A discretisation has far too much in it to compare in each call, and a solver's ``self.time``
changes at each step. But what a trace never read cannot have entered its program, and so needs no
guard. To see the reads, each class that is met gets a ``__getattribute__`` that reports them, until
the trace ends.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, Self

from arrayctx.lazy import static_objects
from arrayctx.util.caching import LRUCache, fingerprint, is_constant, is_python_class

#: Beyond this many parts, a watcher looks into no more collections.
MAX_PARTS = 20_000

#: Code that reads one of these can get at all attributes unseen.
_REVEAL_ALL = frozenset({"__dict__", "__getstate__", "__reduce__", "__reduce_ex__"})
_CACHED_PROPERTY = functools.cached_property.__get__.__code__

#: The fingerprint of what a trace last stored in a part, by the object's id and the part's label.
_left_by_traces: LRUCache[tuple[int, str], Hashable] = LRUCache(4096)

#: The watchers of all threads. A function may hand its objects to another thread.
active: list[Watcher] = []


class _Visited(NamedTuple):
    """An object as it was when the watcher first came to it."""

    value: object
    room: int
    #: The fingerprint of each part, by its label.
    parts: dict[str, Hashable]


class Watcher:
    """A context manager that watches *roots*, and whatever is reached through them."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._roots = list(roots)
        self._visited: dict[int, _Visited] = {}
        self._room = MAX_PARTS
        #: The attributes that were read, of each object whose class reports that.
        self._reads: dict[int, dict[str, None]] = {}
        #: The classes that it has hooked into. None once it has stopped.
        self._classes: set[type] | None = set()
        #: The object's id and the label of each part that the function has changed.
        self.changed: set[tuple[int, str]] = set()

    def __enter__(self) -> Self:
        active.append(self)
        try:
            self._visit(self._roots)
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()
        for number, (value, room, before) in list(self._visited.items()):
            for label, now in _fingerprints(_parts(value, room)).items():
                if label not in before or before[label] != now:
                    self.changed.add((number, label))
                    _left_by_traces[number, label] = now

    def reads_of(self, value: object, reached: bool) -> Iterable[str] | None:
        """The attributes of *value* that were read, or None if any may have been.

        An object that was never visited has no reads, unless the function may have *reached* it
        unseen.
        """
        return self._reads.get(id(value), None if reached or id(value) in self._visited else ())

    def note(self, holder: object, name: str) -> None:
        """Note that the attribute *name* of *holder* has been read, and watch what it holds."""
        reads = self._reads.get(id(holder))
        if reads is None:
            return
        if name in _REVEAL_ALL:
            self._reads.pop(id(holder), None)
            self._visit(static_objects.attributes(holder).values())
        elif not (name.startswith("__") and name.endswith("__")):
            reads[name] = None
            if not static_objects.is_cache(name, holder):
                self._visit([static_objects.stored(name, holder)])

    def _stop(self) -> None:
        active.remove(self)
        with _hooks.lock:  # Another thread may be in a hook, about to report a read.
            classes, self._classes = self._classes, None
            for kind in classes or ():
                _hooks.release(kind)

    def _visit(self, values: Iterable[object]) -> None:
        """Start watching *values*, and what can be got from them without reading an attribute."""
        pending = list(values)
        while pending:
            value = pending.pop()
            if id(value) in self._visited or is_constant(value) or static_objects.is_opaque(value):
                continue
            parts = _parts(value, self._room)
            self._visited[id(value)] = _Visited(value, self._room, _fingerprints(parts))
            self._room = max(self._room - len(parts), 0)
            reports = static_objects.has_attributes(value) and self._hook_into(type(value))
            pending += [each for part, each in parts if not (reports and part.name)]
            if reports:
                self._reads[id(value)] = {}

    def _hook_into(self, kind: type) -> bool:
        """Make the class *kind* report reads. False if that is not possible."""
        with _hooks.lock:
            if self._classes is None:
                return False
            if kind not in self._classes and _hooks.acquire(kind):
                self._classes.add(kind)
            return kind in self._classes


def note(holder: object, name: str) -> None:
    """Tell the traces that are under way of a read."""
    for watcher in tuple(active):
        watcher.note(holder, name)


def was_left_by_a_trace(holder: object, label: str, value: object) -> bool:
    """Whether a part has the *value* that tracing gave it, as a counter of calls has."""
    return _left_by_traces.find((id(holder), label)) == _fingerprint(value)


def _parts(value: object, room: int) -> list[tuple[static_objects.Part, object]]:
    parts = [
        *static_objects.contents(value, elements=not static_objects.is_large(value, room)),
        *map(static_objects.attribute_part, static_objects.attributes(value)),
    ]
    return [(part, part.get(value)) for part in parts]


def _fingerprints(parts: list[tuple[static_objects.Part, object]]) -> dict[str, Hashable]:
    return {part.label: _fingerprint(value) for part, value in parts}


def _fingerprint(value: object) -> Hashable:
    """Tuples go by their elements, since parts such as a dict's keys are a new tuple each time."""
    return tuple(map(fingerprint, value)) if type(value) is tuple else fingerprint(value)


class _ReadHooks:
    """The classes that report reads, each for as long as any watcher needs it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._users: Counter[type] = Counter()

    def acquire(self, kind: type) -> bool:
        with self.lock:
            if not self._users[kind]:
                if any(map(self._has_own_lookup, kind.__mro__)):
                    return False
                try:
                    type.__setattr__(kind, "__getattribute__", _reporting_getattribute(kind))
                except TypeError:  # Its metaclass is written in C.
                    return False
            self._users[kind] += 1
            return True

    def release(self, kind: type) -> None:
        with self.lock:
            self._users[kind] -= 1
            if not self._users[kind]:
                del self._users[kind]
                type.__delattr__(kind, "__getattribute__")

    def _has_own_lookup(self, kind: type) -> bool:
        """Whether *kind* has a ``__getattribute__``, which may read other attributes too."""
        return is_python_class(kind) and "__getattribute__" in vars(kind) and not self._users[kind]


def _reporting_getattribute(kind: type) -> Callable[..., object]:
    def __getattribute__(holder: object, name: str) -> object:
        try:
            return super(kind, holder).__getattribute__(name)  # type: ignore[arg-type]
        finally:
            if name != "__dict__" or not _is_filling_a_cached_property():
                note(holder, name)

    return __getattribute__


def _is_filling_a_cached_property() -> bool:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name == "__getattribute__":
        frame = frame.f_back
    return frame.f_code is _CACHED_PROPERTY


_hooks = _ReadHooks()
