"""The arguments of a traced function: which are inputs, and what tells its programs apart."""

from __future__ import annotations

import dataclasses
import enum
import itertools
import types
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from arrayctx.containers.trees import (
    Structure,
    flatten_tree,
    leaf_keys,
    leaf_paths,
    structure_key,
    unflatten_tree,
)
from arrayctx.core.dtypes import Scalar, is_scalar, is_weak, scalar_dtype
from arrayctx.core.errors import ForeignArrayError
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Input, Node
from arrayctx.graph.primitives import Trace
from arrayctx.lazy.array import LazyArray
from arrayctx.util.caching import Handle, exact_key
from arrayctx.util.signatures import Signature

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

#: Leaves that cannot change between calls, and so are static without being declared.
_IMMUTABLE = (
    str, bytes, type, range, slice, frozenset, enum.Enum, np.dtype, Handle,
    types.NoneType, types.EllipsisType, types.FunctionType, types.BuiltinFunctionType,
)  # fmt: skip


class Number(NamedTuple):
    """Describes a number that is passed by value."""

    spec: ArraySpec


class Argument(NamedTuple):
    name: str
    #: A static argument is one leaf, whatever it holds.
    leaves: list[object]
    structure: Structure | None
    #: For each leaf: the spec of an array, a :class:`Number`, or the key of a static value.
    kinds: list[Hashable]

    def described(self) -> Iterator[tuple[str, object, Hashable]]:
        """The path, the value and the kind of each leaf."""
        return zip(leaf_paths(self.structure, self.name), self.leaves, self.kinds, strict=True)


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
        names = [*map(signature.name_at, range(len(args))), *kwargs]
        self.each = list(map(self._take_apart, names, [*args, *kwargs.values()]))
        #: The arrays and numbers whose values may change without a new trace.
        self.inputs: list[LazyArray | Scalar] = [
            leaf
            for argument in self.each
            for leaf, kind in zip(argument.leaves, argument.kinds, strict=True)
            if is_input(kind) and (isinstance(leaf, LazyArray) or is_scalar(leaf))
        ]
        keys = [
            a.kinds[0] if a.structure is None else (structure_key(a.structure), *a.kinds)
            for a in self.each
        ]
        #: The input descriptor.
        self.key: Hashable = (*keys, *self.keywords)

    def input_ids(self) -> Iterator[tuple[Hashable, ...]]:
        """For each input: the position or keyword of its argument, and the keys that lead to it."""
        places = [*range(len(self.each) - len(self.keywords)), *self.keywords]
        for place, argument in zip(places, self.each, strict=True):
            ids = leaf_keys(argument.structure, place)
            yield from itertools.compress(ids, map(is_input, argument.kinds))

    def donated(self) -> tuple[int, ...]:
        """The positions among the inputs of the arrays that the caller gives up."""
        if not self._signature.donated:
            return ()
        flags = [
            self._signature.is_donated(argument.name) and isinstance(kind, ArraySpec)
            for argument in self.each
            for kind in argument.kinds
            if is_input(kind)
        ]
        return tuple(position for position, flag in enumerate(flags) if flag)

    def stand_ins(
        self, trace: Trace, prefix: str = ""
    ) -> tuple[list[object], dict[str, object], list[Input]]:
        """The arguments with a traced array for each input, and those inputs."""
        inputs: dict[Input, None] = {}

        def stand_in(path: str, leaf: object, kind: Hashable) -> object:
            spec = kind.spec if isinstance(kind, Number) else kind
            if not isinstance(spec, ArraySpec):
                return leaf
            op = Input(prefix + path, isinstance(kind, Number), trace)
            if op in inputs:
                op = dataclasses.replace(op, name=f"{op.name} #{len(inputs)}")
            inputs[op] = None
            return LazyArray(self._actx, spec, Node(op, (), spec))

        trees = [
            unflatten_tree(a.structure, [stand_in(*leaf) for leaf in a.described()])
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
        if self._signature.is_static(name):
            try:
                return Argument(name, [value], None, [("static", exact_key(value))])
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
        return Argument(name, leaves, structure, list(map(_kind, leaves)))


_OR_STATIC = ", or name the parameter in static_argnames"


def accepted(actx: LazyArrayContext, leaf: object, what: str = "this", or_else: str = "") -> object:
    """A leaf of an argument or a result, as an array of *actx*, a number or an immutable value."""
    if isinstance(leaf, np.ndarray) and leaf.ndim == 0:
        return leaf[()]
    if not actx.is_array_type(leaf) and (is_scalar(leaf) or _is_immutable(leaf)):
        return leaf
    try:
        return actx._thaw(leaf)
    except ForeignArrayError as error:
        raise ForeignArrayError(f"{what}: {error}") from None
    except TypeError:
        raise TypeError(
            f"{what} is a {type(leaf).__name__}, which cannot pass into or out of a compiled "
            f"function. Use tuples, lists and dicts, or make its class an array container{or_else}."
        ) from None


def is_input(kind: Hashable) -> bool:
    """Whether a leaf of this kind gets its value when the program runs."""
    return isinstance(kind, ArraySpec | Number)


def _is_immutable(leaf: object) -> bool:
    if isinstance(leaf, _IMMUTABLE):
        return True
    if not (dataclasses.is_dataclass(leaf) and getattr(leaf, "__dataclass_params__").frozen):  # noqa: B009
        return False
    fields = [getattr(leaf, field.name) for field in dataclasses.fields(leaf)]
    return all(is_scalar(each) or _is_immutable(each) for each in flatten_tree(fields)[0])


def _kind(leaf: object) -> Hashable:
    if isinstance(leaf, LazyArray):
        return leaf.spec
    if is_scalar(leaf) and not isinstance(leaf, enum.Enum):
        return Number(ArraySpec((), scalar_dtype(leaf), weak=is_weak(leaf)))
    return "static", exact_key(leaf)
