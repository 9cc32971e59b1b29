"""Tells from a dataclass's annotations which of its fields hold arrays."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import numbers
import sys
import types
import typing
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from arrayctx.containers.protocol import is_array_container_type
from arrayctx.typing import Array, ArrayContainer
from arrayctx.util.imported import derives_from


class Holds(enum.Flag):
    """What may be found in a field."""

    #: Arrays, containers or numbers.
    CHILDREN = enum.auto()
    #: Tuples, lists or dicts of children, or None in place of a child.
    COLLECTIONS = enum.auto()
    #: Anything else.
    OTHER = enum.auto()


_COLLECTIONS = (tuple, list, dict, Sequence, Mapping)


def field_holds(cls: type, field: dataclasses.Field[object], scope: Mapping[str, object]) -> Holds:
    """What *field* of *cls* holds. *scope* has the local names where *cls* is defined."""
    if field.metadata.get("static") or field.name == "array_context":
        return Holds.OTHER
    owner = next(base for base in cls.__mro__ if field.name in inspect.get_annotations(base))
    parameters = {each.__name__: each for each in getattr(owner, "__type_params__", ())}
    scope = {**scope, **parameters, owner.__name__: owner}
    try:
        holds = _holds(_resolved(field.type, owner.__module__, scope), cls, scope)
    except NameError as error:
        raise TypeError(
            f"cannot tell whether {cls.__name__}.{field.name} holds arrays: {error}. Import that "
            "name at run time, or give the field field(metadata={'static': True})."
        ) from None
    if Holds.CHILDREN in holds and Holds.OTHER in holds:
        raise TypeError(
            f"{cls.__name__}.{field.name} is annotated {field.type}, which mixes arrays or numbers "
            "with other things. Split it in two, or give it field(metadata={'static': True})."
        )
    return holds


def _resolved(annotation: object, module: str, scope: Mapping[str, object]) -> object:
    """*annotation*, with its strings looked up in *scope* and then in *module*."""
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    names = getattr(sys.modules.get(module), "__dict__", {})
    return typing.get_type_hints(holder, names, scope)["it"]


def _holds(annotation: object, container: type, scope: Mapping[str, object]) -> Holds:
    def any_of(alternatives: Iterable[object]) -> Holds:
        found = Holds(0)
        for each in alternatives:
            found |= _holds(each, container, scope)
        return found

    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation in (None, types.NoneType, Ellipsis):
        return Holds.COLLECTIONS
    if origin in (typing.Union, types.UnionType):
        return any_of(args)
    if origin in _COLLECTIONS:
        return Holds.COLLECTIONS | any_of(args[1:] if issubclass(origin, Mapping) else args)
    if origin is not None:
        return any_of([origin])
    if isinstance(annotation, typing.TypeVar):
        bounds = annotation.__constraints__ or [annotation.__bound__ or object]
        return any_of(_resolved(each, annotation.__module__, scope) for each in bounds)
    if not isinstance(annotation, type):  # It may be a NewType, or come from a `type` statement.
        meaning = getattr(annotation, "__supertype__", getattr(annotation, "__value__", object))
        return any_of([meaning])
    if annotation is bool:  # Alone it is a static flag, but it may be in a union of numbers.
        return Holds(0)
    return Holds.CHILDREN if annotation is container or _is_child(annotation) else Holds.OTHER


def _is_child(cls: type) -> bool:
    if issubclass(cls, numbers.Number | np.generic):
        return not issubclass(cls, enum.Enum | np.flexible)
    return (
        is_array_container_type(cls)
        or hasattr(cls, "__array_namespace__")
        or any(base in (Array, ArrayContainer) for base in cls.__mro__)
        or derives_from(cls, "pytools.obj_array", "ObjectArray")
    )
