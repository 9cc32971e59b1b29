"""Sorts a call's arguments into arrays, numbers and static values, and builds its cache key."""

from __future__ import annotations

import dataclasses
import enum
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from arrayctx.containers.trees import (
    Structure,
    children_of,
    flatten_tree,
    leaf_keys,
    leaf_paths,
    structure_key,
    unflatten_tree,
)
from arrayctx.core.dtypes import is_scalar, scalar_dtype
from arrayctx.core.errors import ForeignArrayError, TracedValueError
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Input, Node, scopes
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.numbers import (
    GraphNumber,
    KnownNumber,
    Tape,
    TracedNumber,
    array_for,
    number_type,
)
from arrayctx.lazy.static_objects import is_opaque, static_key
from arrayctx.util.caching import Handle, exact_key, is_constant
from arrayctx.util.signatures import Signature

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

#: Leaves that are static without being declared, as functions and frozen dataclasses are too.
_IMMUTABLE = (
    str,
    bytes,
    range,
    slice,
    frozenset,
    enum.Enum,
    np.dtype,
    Handle,
    type(None),
    type(...),
)


class Role(enum.Enum):
    """What a leaf is to the program. Arrays and numbers are inputs, and static values are not."""

    ARRAY = enum.auto()
    NUMBER = enum.auto()
    STATIC = enum.auto()


class Argument(NamedTuple):
    """One argument, flattened into leaves."""

    name: str
    #: A static argument is one leaf, whatever it holds.
    leaves: list[object]
    structure: Structure | None
    roles: list[Role]
    #: For each leaf: the key of an array, the type of a number, or the key of a static value.
    keys: list[Hashable]

    def described(self) -> Iterator[tuple[str, object, Role, Hashable]]:
        """The path, the value, the role and the key of each leaf."""
        paths = leaf_paths(self.structure, self.name)
        return zip(paths, self.leaves, self.roles, self.keys, strict=True)


class Arguments:
    """The arguments of one call, taken apart."""

    def __init__(
        self,
        actx: LazyArrayContext,
        signature: Signature,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> None:
        self._actx, self._signature, self.keywords = actx, signature, list(kwargs)
        self.arrays: list[LazyArray] = []
        self.numbers: list[object] = []
        #: The static objects that may change, so that guards must check their state.
        self.statics: list[object] = []
        names = [*map(signature.name_at, range(len(args))), *kwargs]
        self.each = list(map(self._take_apart, names, [*args, *kwargs.values()]))
        keys = [
            a.keys[0] if a.structure is None else (structure_key(a.structure, self._key), *a.keys)
            for a in self.each
        ]
        #: The cache key. ``TracedFunction._look_up_flat`` must build the same one.
        self.key: Hashable = (*keys, *self.keywords)

    def input_ids(self) -> Iterator[tuple[Hashable, ...]]:
        """For each array and number: its argument's position or keyword, and the keys to it."""
        places = [*range(len(self.each) - len(self.keywords)), *self.keywords]
        for place, argument in zip(places, self.each, strict=True):
            ids = leaf_keys(argument.structure, place)
            yield from itertools.compress(ids, (r is not Role.STATIC for r in argument.roles))

    def donated(self) -> tuple[int, ...]:
        """The positions of the arrays that the caller gives up."""
        if not self._signature.donated:
            return ()
        flags = [
            self._signature.is_donated(argument.name)
            for argument in self.each
            for role in argument.roles
            if role is Role.ARRAY
        ]
        return tuple(position for position, flag in enumerate(flags) if flag)

    def placeholders(self, tape: Tape) -> tuple[list[object], dict[str, object], list[Input]]:
        """The arguments with a placeholder for each array and number, and the inputs of those."""
        inputs: dict[Input, None] = {}

        def placeholder(path: str, leaf: object, role: Role, _: Hashable) -> object:
            if role is Role.STATIC:
                return leaf
            op = Input(tape.prefix + path, role is Role.NUMBER, tape.trace)
            if op in inputs:
                op = dataclasses.replace(op, name=f"{op.name} #{len(inputs)}")
            inputs[op] = None
            if role is Role.NUMBER:
                return tape.argument(op, leaf)
            assert isinstance(leaf, LazyArray)
            return array_for(self._actx, Node(op, (), leaf.spec), leaf.spec)

        trees = [
            unflatten_tree(a.structure, [placeholder(*leaf) for leaf in a.described()])
            for a in self.each
        ]
        positional = len(trees) - len(self.keywords)
        return (
            trees[:positional],
            dict(zip(self.keywords, trees[positional:], strict=True)),
            list(inputs),
        )

    def _take_apart(self, name: str, value: object) -> Argument:
        function = self._signature.name
        if name == self._signature.receiver and _is_plain_object(self._actx, value):
            return Argument(name, [value], None, [Role.STATIC], [self._key(value, True)])
        if self._signature.is_static(name):
            value = _unwrapped(value)
            try:
                return Argument(name, [value], None, [Role.STATIC], [self._key(value)])
            except TypeError as error:
                raise TypeError(
                    f"the static argument {name} of {function}() must be hashable, but is not "
                    f"({error})"
                ) from None
        leaves, structure = flatten_tree(value)
        try:
            leaves = [accepted(self._actx, leaf) for leaf in leaves]
        except TypeError:  # Only now is it worth finding the path.
            for leaf, path in zip(leaves, leaf_paths(structure, name), strict=True):
                accepted(self._actx, leaf, f"the argument {path} of {function}()", _OR_STATIC)
            raise
        argument = Argument(name, leaves, structure, [], [])
        for leaf in leaves:
            role, key = self._classify(leaf)
            argument.roles.append(role)
            argument.keys.append(key)
        return argument

    def _classify(self, leaf: object) -> tuple[Role, Hashable]:
        if isinstance(leaf, LazyArray) and type(leaf) is not TracedNumber:
            self.arrays.append(leaf)
            return Role.ARRAY, array_key(leaf.spec)
        if type(leaf) is TracedNumber or (is_scalar(leaf) and not isinstance(leaf, enum.Enum)):
            self.numbers.append(leaf)
            return Role.NUMBER, number_type(leaf)
        return Role.STATIC, self._key(leaf, True)

    def _key(self, value: object, any_object: bool = False) -> Hashable:
        return "static", static_key(value, self.statics, any_object)


_OR_STATIC = ", or name the parameter in static_argnames"


def array_key(spec: ArraySpec) -> Hashable:
    """An array's part of the key: *spec*, with exact keys for the numbers in its tags.

    Tags compare by ``==``, which would take 1 for 1.0.
    """
    if not (spec.tags or spec.axis_tags):
        return spec
    numbers = [
        (axis, tag, name, exact_key(value))
        for axis, tags in enumerate((spec.tags, *spec.axis_tags))
        for tag in tags
        for name, value in getattr(tag, "__dict__", {}).items()
        if type(value) is not str and is_constant(value)
    ]
    return (spec, frozenset(numbers)) if numbers else spec


def accepted(actx: LazyArrayContext, leaf: object, what: str = "this", or_else: str = "") -> object:
    """A leaf of an argument or a result, as an array of *actx*, a number or a static value.

    For any other leaf it raises an error that calls it *what*, and ends with the advice *or_else*.
    """
    if type(leaf) is LazyArray and leaf._context is actx:
        return leaf
    if isinstance(leaf, np.ndarray) and leaf.ndim == 0:
        leaf = leaf[()]
    if isinstance(leaf, np.number) and is_scalar(leaf):
        scalar_dtype(leaf)  # It may be one that is not supported.
    if not actx.is_array_type(leaf) and (is_scalar(leaf) or _is_static(leaf)):
        return leaf
    try:
        array = actx._thaw(leaf)
    except ForeignArrayError as error:
        raise ForeignArrayError(f"{what}: {error}") from None
    except TracedValueError:
        raise
    except TypeError:
        raise TypeError(
            f"{what} is of type {type(leaf).__name__}, which cannot pass into or out of a compiled "
            f"function. Use tuples, lists and dicts, or make its class an array container (for a "
            f"dataclass, with @arrayctx.dataclass_array_container){or_else}."
        ) from None
    if array is not leaf and actx._semantics is not None:
        actx._semantics.protect(array)  # It is frozen.
    return _unwrapped(array)


def _unwrapped(value: object) -> object:
    """The Python number that *value* stands for, if that is known, and otherwise *value*."""
    if isinstance(value, GraphNumber) and value._state() != "traced" and not scopes.current.scope:
        return value.item()
    return value._number if isinstance(value, KnownNumber) else value


def _is_static(leaf: object) -> bool:
    if isinstance(leaf, _IMMUTABLE) or callable(leaf):
        return True
    if not (dataclasses.is_dataclass(leaf) and getattr(leaf, "__dataclass_params__").frozen):  # noqa: B009
        return False
    fields = [getattr(leaf, field.name) for field in dataclasses.fields(leaf)]
    return all(is_scalar(each) or _is_static(each) for each in flatten_tree(fields)[0])


def _is_plain_object(actx: LazyArrayContext, value: object) -> bool:
    """Whether *value* is neither an array nor a number nor a tree of those."""
    if actx.is_array_type(value) or is_opaque(value) or isinstance(value, np.ndarray):
        return False
    return not is_scalar(value) and children_of(value) is None
