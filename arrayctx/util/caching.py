"""A bounded cache, and keys that tell values apart more strictly than ``==`` does."""

from __future__ import annotations

import dataclasses
import enum
import struct
import threading
import types
from abc import ABC
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, MutableMapping
from typing import TypeVar, cast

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
    """A base for objects whose identity alone matters to a cache key, such as a communicator."""


@dataclasses.dataclass(frozen=True)
class Identity:
    """A key that is equal only for one and the same object."""

    number: int
    #: The object is kept alive, so that no other gets its id.
    value: object = dataclasses.field(compare=False)


_COMPARED_EXACTLY = frozenset({int, str, bool, bytes, type(None), type(...)})
#: Immutable types whose instances are equal only if they are interchangeable.
_ATOMS = (np.dtype, np.ufunc, type(np.sum), types.BuiltinFunctionType)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def is_python_class(kind: type) -> bool:
    """Whether *kind* can be given attributes, as the result of a ``class`` statement can."""
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def is_constant(value: object) -> bool:
    """Whether *value* has no state that could change, so that its :func:`exact_key` lasts."""
    kind = type(value)
    if kind in _COMPARED_EXACTLY or kind is float or kind is complex or kind is range:
        return True
    if issubclass(kind, tuple | frozenset):
        return not kind.__dictoffset__ and all(map(is_constant, cast(Iterable[object], value)))
    if issubclass(kind, enum.Enum):
        names = object.__getattribute__(value, "__dict__")
        return all(name.startswith("_") for name in names) and is_constant(names["_value_"])
    if issubclass(kind, type):
        return not is_python_class(cast(type, value))
    return issubclass(kind, (*_ATOMS, np.number, np.bool_, Handle))


def _claimed_type(value: object) -> type:
    """What ``isinstance`` takes *value* for. A proxy or a traced number claims another type."""
    return value.__class__


def fingerprint(value: object) -> Hashable:
    """The key of a constant, and the id of anything else."""
    return exact_key(value) if is_constant(value) else id(value)


def exact_key(value: object) -> Hashable:
    """A key that is equal only for interchangeable values.

    ``1``, ``1.0`` and ``True`` differ, as do ``0.0`` and ``-0.0``; NaN equals itself. Lists,
    dicts and NumPy arrays count by their present contents. An object that might change without
    that showing in its key raises :class:`TypeError`.
    """
    kind: type = type(value)
    if kind in _COMPARED_EXACTLY:
        return kind, value
    if _claimed_type(value) is not kind:
        raise TypeError(f"a {kind.__name__} only stands for a value, and has no key")
    if isinstance(value, float | complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if isinstance(value, tuple | list):
        return kind, *map(exact_key, value)
    if isinstance(value, slice | range):
        return kind, exact_key((value.start, value.stop, value.step))
    if isinstance(value, dict):
        return kind, *map(exact_key, value.items())
    if isinstance(value, set | frozenset):
        return kind, frozenset(map(exact_key, value))
    if isinstance(value, np.ndarray | np.generic):
        contents = exact_key(value.tolist()) if value.dtype.hasobject else value.tobytes()
        return kind, value.dtype, value.shape, contents
    if isinstance(value, Handle | enum.Enum):
        return kind, Identity(id(value), value)
    if isinstance(value, (int, str, type, *_ATOMS)):
        return kind, value
    raise TypeError(f"a {kind.__name__} may change, and so has no key")
