"""The cache of one function's programs, and the choice among those that share a key."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from arrayctx.lazy.guards import Guards
from arrayctx.lazy.numbers import Arithmetic, Operation
from arrayctx.util.caching import LRUCache

#: How many programs one function keeps. Set ``f.program_cache.capacity`` for another number.
PROGRAMS_PER_FUNCTION = 64


class Prologue(NamedTuple):
    """What Python does in each call, before the program runs."""

    guards: Guards
    arithmetic: Arithmetic


class HasPrologue(Protocol):
    @property
    def prologue(self) -> Prologue: ...


T = TypeVar("T", bound=HasPrologue)


class ProgramCache(LRUCache[int, T]):
    """A function's programs, by serial number.

    One key may have several, which differ in their guards or in the types of computed numbers.
    """

    def __init__(self) -> None:
        super().__init__(PROGRAMS_PER_FUNCTION)
        #: The programs of each key, the newest first.
        self._serials: dict[Hashable, list[int]] = {}
        #: The program whose tape was replayed last, and the values on that tape.
        self._latest: tuple[int | None, Sequence[object]] = None, ()
        self._counter = itertools.count()

    def add(self, key: Hashable, program: T) -> None:
        with self._lock:
            serial = next(self._counter)
            self[serial] = program
            serials = self._serials | {key: [serial, *self._serials.get(key, ())]}
            self._serials = {
                each: kept
                for each, known in serials.items()
                if (kept := [serial for serial in known if serial in self._entries])
            }

    def __delitem__(self, serial: int) -> None:
        super().__delitem__(serial)
        if not self:
            self._serials = {}

    def discard(self, is_stale: Callable[[T], bool]) -> None:
        with self._lock:
            # Another thread's `find` takes no lock, and may reorder the entries meanwhile.
            for serial, program in list(self._entries.items()):
                if is_stale(program):
                    del self[serial]

    def match(
        self,
        key: Hashable,
        statics: Sequence[object],
        numbers: Sequence[object],
        call: Operation = operator.call,
    ) -> tuple[T, list[object], list[object]] | None:
        """The program for a call, with the values of its guards and of its tape, or None.

        *call* applies each operation of the tape.
        """
        for serial in self._serials.get(key, ()):
            if (program := self._entries.get(serial)) is None:
                continue
            guards, arithmetic = program.prologue
            fetched, computed = [*statics], [*numbers]
            if guards.values and not guards.check(fetched):
                continue
            # A time loop passes the very same numbers again and again.
            latest, known = self._latest
            if (
                latest == serial
                and call is operator.call
                and all(map(operator.is_, numbers, known))
            ):
                computed = [*known]
            elif arithmetic.steps and arithmetic.replay(computed, call):
                continue
            elif call is operator.call:
                self._latest = serial, (*computed,)
            self.find(serial)
            return program, fetched, computed
        return None

    def under(self, key: Hashable) -> list[T]:
        """The programs that have *key*, the newest first."""
        return [x for serial in self._serials.get(key, ()) if (x := self._entries.get(serial))]
