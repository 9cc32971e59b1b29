"""Registers a dataclass as an array container, whose children are its array-valued fields."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TypeVar

from arrayctx.containers.annotations import Holds, field_holds
from arrayctx.containers.protocol import (
    Children,
    deserialize_container,
    is_array_container,
    serialize_container,
    static_fields,
    with_array_context,
)
from arrayctx.containers.trees import (
    FieldKey,
    Structure,
    flatten_tree,
    leaf_paths,
    unflatten_tree,
)

T = TypeVar("T")


def dataclass_array_container(cls: type[T]) -> type[T]:
    """A class decorator that makes the dataclass *cls* an array container.

    Its children are the fields annotated as arrays, containers or numbers, which may be optional
    or come in tuples, lists and dicts. The other fields are static, as is any field with
    ``metadata={"static": True}``.
    """
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
        raise TypeError(f"{cls!r} is not a dataclass: put @dataclass below this decorator")
    fields = dataclasses.fields(cls)
    for field in fields:
        if not field.init:
            raise ValueError(
                f"{cls.__name__}.{field.name} has init=False, so the constructor cannot rebuild it"
            )
    scope = sys._getframe(1).f_locals
    layout = _Layout({field.name: field_holds(cls, field, scope) for field in fields})
    if not layout.dynamic:
        raise ValueError(
            f"no field of {cls.__name__} is annotated as an array, a container or a number"
        )
    serialize_container.register(cls, layout.serialize)
    deserialize_container.register(cls, layout.deserialize)
    static_fields.register(cls, layout.static_fields)
    if any(field.name == "array_context" for field in fields):
        with_array_context.register(cls, layout.with_array_context)
    return cls


class _Layout:
    """Which fields of one dataclass hold children.

    Tuples and None never show as children, so that code which walks containers need not know
    them: each entry of a tuple is a child of the dataclass itself, and None is left out.
    """

    def __init__(self, fields: Mapping[str, Holds]) -> None:
        self.dynamic = [name for name, holds in fields.items() if Holds.CHILDREN in holds]
        self.nested = [name for name in self.dynamic if Holds.COLLECTIONS in fields[name]]

    def serialize(self, ary: object) -> Children:
        children: list[tuple[Hashable, object]] = []
        for name in self.dynamic:
            value = getattr(ary, name)
            if name in self.nested:
                children += [pair for pair in _entries(name, value) if pair[1] is not None]
            else:
                children.append((name, value))
        return children

    def deserialize(self, template: object, serialized: Children) -> object:
        return _construct_like(template, self._arguments(template, serialized))

    def static_fields(self, ary: object) -> object:
        static = self._static(ary)
        static.pop("array_context", None)
        structures = {
            name: flatten_tree(getattr(ary, name), is_array_container)[1] for name in self.nested
        }
        return static | {name: _skeleton(structure) for name, structure in structures.items()}

    def with_array_context(self, ary: object, actx: object) -> object:
        children = [(key, with_array_context(child, actx)) for key, child in self.serialize(ary)]
        return _construct_like(ary, {**self._arguments(ary, children), "array_context": actx})

    def _static(self, ary: object) -> dict[str, object]:
        """The fields that hold no children, including any that a subclass adds."""
        assert dataclasses.is_dataclass(ary)
        names = [f.name for f in dataclasses.fields(ary) if f.init and f.name not in self.dynamic]
        return {name: getattr(ary, name) for name in names}

    def _arguments(self, template: object, serialized: Children) -> dict[str, object]:
        """The constructor's arguments for a copy of *template* with the children *serialized*."""
        given = dict(serialized)
        arguments = self._static(template)
        for name in self.dynamic:
            if name in given or name not in self.nested:
                arguments[name] = given[name]
                continue
            old = getattr(template, name)
            leaves = [None if leaf is None else given[key] for key, leaf in _entries(name, old)]
            arguments[name] = unflatten_tree(flatten_tree(old, is_array_container)[1], leaves)
        return arguments


def _entries(name: str, value: object) -> Iterator[tuple[Hashable, object]]:
    """The (key, leaf) pairs in the tuples, lists and dicts of the field *name*."""
    leaves, structure = flatten_tree(value, is_array_container)
    for path, leaf in zip(leaf_paths(structure, ""), leaves, strict=True):
        yield FieldKey(name, path) if path else name, leaf


def _skeleton(structure: Structure | None) -> object:
    """The nesting of the tuples, lists and dicts in a field, without their leaves."""
    if structure is None:
        return None
    return type(structure.template), structure.keys, *map(_skeleton, structure.children)


def _construct_like(template: object, arguments: Mapping[str, object]) -> object:
    make: Callable[..., object] = type(template)
    return make(**arguments)
