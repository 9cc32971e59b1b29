"""Frozen dataclasses whose methods are generated when one of them is first needed.

``dataclass`` compiles six functions for each class. A short program uses few of the classes that
it imports, and would spend a quarter of its start-up on the rest.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, is_dataclass
from typing import TypeVar, dataclass_transform

T = TypeVar("T")

_INHERITED = ("__dataclass_fields__", "__dataclass_params__")
_GENERATED = (*_INHERITED, "__match_args__", "__init__", "__repr__", "__eq__", "__hash__")


class _Pending:
    """A descriptor in place of a generated attribute. Its first use generates all of them."""

    def __init__(self, cls: type, name: str, generate: Callable[[], None]) -> None:
        self._cls, self._name, self._generate = cls, name, generate

    def __get__(self, instance: object, owner: type) -> object:
        self._generate()
        found = vars(self._cls)[self._name]
        return found.__get__(instance, owner) if callable(found) else found


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """``dataclass(frozen=True)``, for the modules that every program imports."""
    annotations = inspect.get_annotations(cls)
    body = {name: getattr(cls, name) for name in annotations if hasattr(cls, name)}
    missing = [name for name in _GENERATED if vars(cls).get(name) is None]

    def generate() -> None:
        """Take the methods from a copy of *cls*, so that no thread sees *cls* half done."""
        bases = [
            type(base.__name__, (), {name: getattr(base, name) for name in _INHERITED})
            for base in cls.__bases__
            if is_dataclass(base)
        ]
        shared = ("__doc__", "__module__", "__qualname__", "__post_init__")
        own = {name: getattr(cls, name) for name in shared if hasattr(cls, name)}
        copy = type(cls.__name__, tuple(bases), {**body, **own, "__annotations__": annotations})
        dataclass(frozen=True)(copy)
        for name in missing:
            setattr(cls, name, vars(copy)[name])

    def refusing(verb: str, method: str) -> Callable[..., None]:
        def refuse(self: T, name: str, *value: object) -> None:
            if type(self) is cls or name in annotations:
                raise FrozenInstanceError(f"cannot {verb} field {name!r}")
            getattr(super(cls, self), method)(name, *value)

        return refuse

    for name, value in body.items():
        if isinstance(value, Field) and value.default is MISSING:
            delattr(cls, name)
        elif isinstance(value, Field):
            setattr(cls, name, value.default)
    for name in missing:
        setattr(cls, name, _Pending(cls, name, generate))
    for verb, method in (("assign to", "__setattr__"), ("delete", "__delattr__")):
        setattr(cls, method, refusing(verb, method))
    return cls
