"""How a static object compares with another, and which parts it has that guards can check.

Nothing here may run the object's own code. So types are found with ``type()``: ``isinstance`` would
ask a proxy or a mock for its ``__class__``.
"""

from __future__ import annotations

import array
import builtins
import dataclasses
import enum
import functools
import operator
import types
import weakref
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol, TypeGuard, TypeVar, cast

import numpy as np

from arrayctx.compiled import CompiledMethod
from arrayctx.core.dtypes import HostArray
from arrayctx.util.caching import Handle, Identity, exact_key, is_constant, is_python_class
from arrayctx.util.imported import derives_from

T = TypeVar("T")

#: Within an object, a collection with more elements than this counts by identity and length.
MAX_ELEMENTS = 1000
#: Likewise, a NumPy array with more bytes than this counts by identity and shape.
MAX_BYTES = 1 << 16

_PRIMITIVES = (int, float, complex, str, bytes)
_SEQUENCES = (tuple, list, deque, bytearray, array.array)
#: Python has ``frozendict`` since 3.15.
_MAPPINGS = (dict, types.MappingProxyType, vars(builtins).get("frozendict", dict))
_COLLECTIONS = (*_SEQUENCES, *_MAPPINGS, set, frozenset)
_NAMED_PARTS: Mapping[type, tuple[str, ...]] = {
    functools.partial: ("func", "args", "keywords"),
    types.MethodType: ("__func__", "__self__"),
    slice: ("start", "stop", "step"),
    CompiledMethod: ("function", "instance"),
}


class Missing(enum.Enum):
    """In place of a part that is not there."""

    MISSING = enum.auto()

    def __repr__(self) -> str:
        return "absent"


MISSING = Missing.MISSING


class Comparison(enum.Enum):
    """When another object of the same type may take the place of the one that was traced."""

    #: Never.
    IDENTITY = enum.auto()
    #: If its parts match.
    PARTS = enum.auto()
    #: If its parts match, and ``==`` holds.
    EQUALITY = enum.auto()


class Part(NamedTuple):
    """One step from an object to something in it, such as an attribute or an element."""

    #: How to spell it, with ``{}`` for the object.
    label: str
    get: Callable[..., object]
    #: The name, if it is an attribute.
    name: str | None = None


def comparison_of(value: object) -> Comparison:
    kind = type(value)
    if is_opaque(value) or issubclass(kind, enum.Enum):
        return Comparison.IDENTITY
    if issubclass(kind, (*_PRIMITIVES, *_COLLECTIONS, *_NAMED_PARTS, np.ndarray)):
        return Comparison.PARTS
    if _class_attribute(kind, "__eq__") is object.__eq__ or kind in weakref.ProxyTypes:
        return Comparison.IDENTITY
    if dataclasses.is_dataclass(kind) and getattr(kind, "__dataclass_params__").eq:  # noqa: B009
        return Comparison.PARTS
    return (
        Comparison.EQUALITY
        if _class_attribute(kind, "__hash__") is not None
        else Comparison.IDENTITY
    )


def static_key(value: object, found: list[object], any_object: bool = False) -> Hashable:
    """The cache key of a static *value*. If guards must check its state, it is added to *found*.

    An unhashable object that cannot be compared by its parts raises :class:`TypeError`, unless
    *any_object* lets it count by identity.
    """
    if is_constant(value):
        return exact_key(value)
    found.append(value)
    if comparison_of(value) is not Comparison.IDENTITY:
        kind: type = type(value)
        return kind
    if type(value).__hash__ is None and not any_object:
        raise TypeError(f"unhashable type: {type(value).__name__!r}")
    return Identity(id(value), value)


def is_opaque(value: object) -> bool:
    """Whether *value* counts by identity alone, as a context, a logger or a device array does."""
    kind = type(value)
    if issubclass(kind, np.ndarray):
        return False
    return (
        issubclass(kind, Handle)
        or derives_from(kind, "logging", "Logger")
        or hasattr(kind, "__array_namespace__")
        or (hasattr(kind, "__array_priority__") and hasattr(kind, "dtype"))
    )


def is_large(value: object, room: int = MAX_ELEMENTS) -> bool:
    """Whether *value* has too many elements to look at in each call."""
    if _is(value, np.ndarray):
        return value.nbytes > (8 * MAX_ELEMENTS if value.dtype.hasobject else MAX_BYTES)
    return _is_collection(value) and len(value) > min(room, MAX_ELEMENTS)


def has_attributes(value: object) -> bool:
    """Whether *value* is an instance of a class whose attributes are looked up in Python's way."""
    kind = type(value)
    return is_python_class(kind) and not issubclass(kind, type | types.ModuleType)


def contents(value: object, elements: bool = True) -> Iterator[Part]:
    """The parts of *value* that are read without asking it for an attribute."""
    kind = type(value)
    if issubclass(kind, np.ndarray):
        yield Part("{}.shape", operator.attrgetter("shape"))
        yield Part("{}.dtype", operator.attrgetter("dtype"))
        if elements:
            yield Part("the contents of {}", _array_elements)
    elif _is_collection(value):
        yield Part("len({})", len)
        yield from _elements(value) if elements else ()
    elif issubclass(kind, _PRIMITIVES):
        base = next(each for each in _PRIMITIVES if issubclass(kind, each))
        yield Part("{}", getattr(base, "__getnewargs__"))  # noqa: B009
    elif kind in weakref.ProxyTypes:
        yield Part("{}", _referent)
    elif kind is weakref.ref:
        yield Part("{}()", operator.call)
    elif _is(value, types.FunctionType):
        yield Part("the defaults of {}", operator.attrgetter("__defaults__"))
        yield Part("the keyword defaults of {}", operator.attrgetter("__kwdefaults__"))
        for position, name in enumerate(value.__code__.co_freevars):
            yield Part(f"{name} in {{}}", functools.partial(cell_value, position))
    elif issubclass(kind, type | types.ModuleType):
        owners = reversed(value.__mro__) if isinstance(value, type) else [value]
        for name, each in {k: x for owner in owners for k, x in vars(owner).items()}.items():
            if not name.startswith("_") and is_constant(each):
                yield Part(f"{{}}.{name}", functools.partial(_member, name))
    for known, names in _NAMED_PARTS.items():
        if issubclass(kind, known):
            yield from (Part(f"{{}}.{name}", operator.attrgetter(name)) for name in names)


def attribute_part(name: str) -> Part:
    return Part(f"{{}}.{name}", functools.partial(stored, name), name)


def stored(name: str, holder: object) -> object:
    """The data that *holder* or its class has under *name*. This runs no method or property."""
    value = _instance_dict(holder).get(name, MISSING)
    if value is not MISSING:
        return value
    value = _class_attribute(type(holder), name)
    if type(value) is types.MemberDescriptorType:
        try:
            return value.__get__(holder)
        except AttributeError:
            return MISSING
    return MISSING if hasattr(type(value), "__get__") else value


def attributes(holder: object) -> dict[str, object]:
    """All that is in the ``__dict__`` and the slots of *holder*."""
    if issubclass(type(holder), type | types.ModuleType):
        return {}
    slots = {name: stored(name, holder) for name in slot_names(type(holder))}
    found = {**slots, **_instance_dict(holder)}
    return {name: each for name, each in found.items() if each is not MISSING}


def slot_names(kind: type) -> list[str]:
    """The names under which the instances of *kind* have slots."""
    bases = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return [k for base in bases for k, x in base.items() if type(x) is types.MemberDescriptorType]


def state_names(holder: object) -> tuple[str, ...]:
    """The names of those attributes of *holder* that are not filled in on demand."""
    return tuple(
        name
        for name in attributes(holder)
        if not (is_cache(name, holder) or is_cached_property(name, holder))
    )


def is_cache(name: str, holder: object) -> bool:
    """Whether the attribute *name* looks like a memoisation table, which needs no guard."""
    if "memoize" in name:
        return True
    return "cache" in name and name.startswith("_") and isinstance(stored(name, holder), dict)


def is_cached_property(name: str, holder: object) -> bool:
    return isinstance(_class_attribute(type(holder), name), functools.cached_property)


def with_attributes(holder: object, changes: Mapping[str, object]) -> object:
    """A shallow copy of *holder* with other attributes. It runs none of the class's code."""
    twin = object.__new__(type(holder))
    for name, value in (attributes(holder) | dict(changes)).items():
        object.__setattr__(twin, name, value)
    return twin


def _is(value: object, kind: type[T]) -> TypeGuard[T]:
    return issubclass(type(value), kind)


def _is_collection(value: object) -> TypeGuard[Collection[object]]:
    return issubclass(type(value), _COLLECTIONS)


def _referent(proxy: object) -> object:
    """The object behind a weak proxy, which shows only as the owner of a bound method."""
    try:
        return getattr(proxy.__sizeof__, "__self__", MISSING)
    except ReferenceError:
        return MISSING


def _elements(collection: Iterable[object]) -> Iterator[Part]:
    if isinstance(collection, _MAPPINGS):
        yield Part("the keys of {}", tuple)
        for key in list(collection):
            label = "{}" + f"[{key!r}]".replace("{", "{{").replace("}", "}}")
            yield Part(label, functools.partial(_value_at, key))
    elif isinstance(collection, set):
        yield Part("{}", frozenset)
    elif isinstance(collection, frozenset):
        yield Part("list({})", tuple)
    else:
        for position, _ in enumerate(collection):
            yield Part(f"{{}}[{position}]", functools.partial(_item, position))


def _value_at(key: object, mapping: Mapping[object, object]) -> object:
    """``mapping[key]``. A key with a NaN in it equals no other, so that is found by its repr."""
    if (value := mapping.get(key, MISSING)) is not MISSING:
        return value
    text = repr(key)
    return next((x for other, x in mapping.items() if repr(other) == text), MISSING)


class _Indexed(Protocol):
    def __getitem__(self, position: int, /) -> object: ...


def _item(position: int, sequence: _Indexed) -> object:
    try:
        return sequence[position]
    except IndexError:
        return MISSING


def _array_elements(host: HostArray) -> object:
    return tuple(host.flat) if host.dtype.hasobject else host.tobytes()


def cell_value(position: int, function: types.FunctionType) -> object:
    try:
        return (function.__closure__ or ())[position].cell_contents
    except ValueError:  # The variable has no value.
        return MISSING


def _member(name: str, namespace: object) -> object:
    return getattr(namespace, name, MISSING)


def _instance_dict(holder: object) -> Mapping[str, object]:
    try:
        return cast(Mapping[str, object], object.__getattribute__(holder, "__dict__"))
    except AttributeError:
        return {}


def _class_attribute(kind: type, name: str) -> object:
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING
