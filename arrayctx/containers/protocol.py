"""The container protocol: how an object lists its children, and is rebuilt with new ones."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable
from functools import singledispatch
from typing import TypeAlias, TypeGuard, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from arrayctx.core.dtypes import is_scalar
from arrayctx.core.errors import NotAnArrayContainerError

T = TypeVar("T")
Children: TypeAlias = Iterable[tuple[Hashable, object]]


@singledispatch
def serialize_container(ary: object) -> Children:
    """The children of the container *ary*, as (key, child) pairs in a fixed order.

    Register a class with this function and :func:`deserialize_container` to make it a container.
    """
    raise _not_a_container(ary)


@singledispatch
def deserialize_container(template: object, serialized: Children) -> object:
    """A container like *template*, whose children are the (key, child) pairs *serialized*."""
    raise _not_a_container(template)


@serialize_container.register(np.ndarray)
def _serialize_object_array(ary: NDArray[np.object_]) -> Children:
    if ary.dtype != object:
        raise _not_a_container(ary)
    return list(enumerate(ary) if ary.ndim == 1 else np.ndenumerate(ary))


@deserialize_container.register(np.ndarray)
def _deserialize_object_array(
    template: NDArray[np.object_], serialized: Children
) -> NDArray[np.object_]:
    if template.dtype != object:
        raise _not_a_container(template)
    result = np.empty(template.shape, object)
    for key, child in serialized:
        assert isinstance(key, int | tuple)
        result[key] = child
    return result


_UNREGISTERED = serialize_container.dispatch(object)


def is_array_container_type(cls: type) -> bool:
    """Whether instances of *cls* can be containers, as ``numpy.ndarray`` can."""
    return serialize_container.dispatch(cls) is not _UNREGISTERED


def is_array_container(ary: object) -> bool:
    """Whether *ary* is a container. Of NumPy arrays, only object arrays are."""
    if type(ary) is np.ndarray:
        return bool(ary.dtype.hasobject)
    return is_array_container_type(type(ary)) and (
        not isinstance(ary, np.ndarray) or ary.dtype.hasobject
    )


def is_object_array(ary: object) -> TypeGuard[NDArray[np.object_]]:
    """Whether *ary* is a NumPy array of objects."""
    return isinstance(ary, np.ndarray) and ary.dtype.hasobject


@singledispatch
def static_fields(ary: object) -> object:
    """What distinguishes the container *ary* from others of its type, besides its children.

    ``compile`` builds a program for each value of this.
    """
    if isinstance(ary, np.ndarray):
        return ary.shape
    if not dataclasses.is_dataclass(ary):
        return None
    children = dict(serialize_container(ary))
    names = [f.name for f in dataclasses.fields(ary) if f.name not in ("array_context", *children)]
    held = {id(child) for child in children.values() if not is_scalar(child)}
    return {name: getattr(ary, name) for name in names if not _holds_any(getattr(ary, name), held)}


def _holds_any(value: object, ids: set[int]) -> bool:
    if isinstance(value, tuple | list | dict):
        entries = value.values() if isinstance(value, dict) else value
        return any(_holds_any(entry, ids) for entry in entries)
    return id(value) in ids


@singledispatch
def with_array_context(ary: T, actx: object) -> T:
    """*ary* attached to the context *actx*, or detached if that is None.

    A container class that stores its context registers an implementation with this function. For
    any other container, the default applies it to the children.
    """
    if not is_array_container(ary):
        return ary
    children = [(key, with_array_context(child, actx)) for key, child in serialize_container(ary)]
    return cast(T, deserialize_container(ary, children))


def _not_a_container(ary: object) -> NotAnArrayContainerError:
    what = (
        f"a NumPy array of {ary.dtype}"
        if isinstance(ary, np.ndarray)
        else f"a {type(ary).__name__}"
    )
    return NotAnArrayContainerError(f"{what} is not an array container")
