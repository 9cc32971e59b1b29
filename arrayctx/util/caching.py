"""A bounded cache, and keys that tell values apart more strictly than ``==`` does."""

from __future__ import annotations

import dataclasses
import struct
import threading
from abc import ABC
from collections import OrderedDict
from collections.abc import Hashable, Iterator, MutableMapping
from typing import TypeVar

import numpy as np

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class LRUCache(MutableMapping[K, V]):
    """A mapping that forgets its least recently used entry beyond ``capacity`` entries."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries: OrderedDict[K, V] = OrderedDict()
        self._lock = threading.RLock()

    def __getitem__(self, key: K) -> V:
        with self._lock:
            self._entries.move_to_end(key)
            return self._entries[key]

    def find(self, key: K) -> V | None:
        """Like ``get``, but quick enough for the path of every call."""
        try:
            self._entries.move_to_end(key)
            return self._entries[key]
        except KeyError:
            return None

    def __setitem__(self, key: K, value: V) -> None:
        with self._lock:
            self._entries[key] = value
            self._entries.move_to_end(key)
            while len(self._entries) > self.capacity:
                self._entries.popitem(last=False)

    def __delitem__(self, key: K) -> None:
        with self._lock:
            del self._entries[key]

    def __iter__(self) -> Iterator[K]:
        with self._lock:
            return iter(list(self._entries))

    def snapshot(self) -> list[V]:
        """The values, without counting that as a use of them."""
        with self._lock:
            return list(self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)


class Handle(ABC):  # noqa: B024
    """Stands for one thing that does not change, such as a communicator. It is its own key."""


@dataclasses.dataclass(frozen=True)
class _Identity:
    number: int
    #: Kept alive, so that nothing else gets its number.
    handle: Handle = dataclasses.field(compare=False)


def exact_key(value: object) -> Hashable:
    """A key that is equal only for interchangeable values.

    ``1``, ``1.0`` and ``True`` differ, as do ``0.0`` and ``-0.0``; NaN equals itself. Lists,
    dicts, NumPy arrays and dataclasses count by their present contents. Any other unhashable
    value raises :class:`TypeError`.
    """
    kind: type = type(value)
    if value is None or kind is int or kind is str or kind is bool:
        return kind, value
    if isinstance(value, float | complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if isinstance(value, tuple | list):
        return kind, *map(exact_key, value)
    if isinstance(value, slice):
        return kind, exact_key((value.start, value.stop, value.step))
    if isinstance(value, dict):
        return kind, *map(exact_key, value.items())
    if isinstance(value, set | frozenset):
        return kind, frozenset(map(exact_key, value))
    if isinstance(value, np.ndarray | np.generic):
        contents = exact_key(value.tolist()) if value.dtype.hasobject else value.tobytes()
        return kind, value.dtype, value.shape, contents
    if isinstance(value, Handle):
        return kind, _Identity(id(value), value)
    if kind.__hash__ is None and dataclasses.is_dataclass(value):
        return kind, *(exact_key(getattr(value, f.name)) for f in dataclasses.fields(value))
    hash(value)
    return kind, value
