"""Trees: array containers, tuples, lists and dicts, nested in any way.

``flatten_tree`` takes a tree apart into its leaves and a structure, and ``unflatten_tree`` puts it
together again. The contexts use these wherever they accept more than one array.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar, cast

import numpy as np

from arrayctx.containers.protocol import (
    deserialize_container,
    is_array_container,
    serialize_container,
    static_fields,
    with_array_context,
)
from arrayctx.util.records import record

T = TypeVar("T")


@record
class Structure:
    """The nesting of a tree, without its leaves. Among the children, None stands for a leaf."""

    template: object
    keys: tuple[Hashable, ...]
    children: tuple[Structure | None, ...]


class Composite:
    """The base of trees that are not array containers, such as sparse matrices.

    ``compile`` and ``freeze`` see their arrays, but container arithmetic and ``actx.np`` do not.
    """

    def _children(self) -> dict[str, object]:
        raise NotImplementedError

    def _static_parts(self) -> dict[str, object]:
        raise NotImplementedError

    def _with_children(self, children: Mapping[str, object]) -> Composite:
        raise NotImplementedError


class FieldKey(NamedTuple):
    """The key of a child that lies in a tuple, list or dict in a field of a dataclass."""

    field: str
    #: The subscripts that lead from the field to the child, such as ``[1]``.
    path: str


def flatten_tree(
    tree: object, is_leaf: Callable[[object], bool] | None = None
) -> tuple[list[object], Structure | None]:
    """The leaves of *tree* in order, and its structure, which is None if *tree* is a leaf."""
    leaves: list[object] = []
    return leaves, _flatten(tree, is_leaf, leaves)


# This is not a closure, because a recursive closure is a reference cycle. That would keep the
# leaves alive, and their device memory out of its pool, until the garbage collector runs.
def _flatten(
    tree: object, is_leaf: Callable[[object], bool] | None, leaves: list[object]
) -> Structure | None:
    pairs = None if is_leaf and is_leaf(tree) else children_of(tree)
    if pairs is None:
        leaves.append(tree)
        return None
    children = tuple(_flatten(child, is_leaf, leaves) for _, child in pairs)
    return Structure(tree, tuple(key for key, _ in pairs), children)


def unflatten_tree(structure: Structure | None, leaves: Iterable[object]) -> object:
    """The tree with *structure* and *leaves*."""
    remaining = iter(leaves)
    if structure is None:
        return next(remaining)
    children = [
        unflatten_tree(each, remaining) if each else next(remaining) for each in structure.children
    ]
    return rebuild(structure.template, structure.keys, children)


def map_all_leaves(
    convert: Callable[[list[object]], Iterable[object]],
    tree: T,
    is_leaf: Callable[[object], bool] | None = None,
) -> T:
    """*tree* with new leaves, which *convert* computes from the list of all the old ones."""
    leaves, structure = flatten_tree(tree, is_leaf)
    return cast(T, unflatten_tree(structure, convert(leaves)))


def structure_key(structure: Structure | None, key: Callable[[object], Hashable]) -> Hashable:
    """A cache key that is equal for trees that differ only in their leaves.

    *key* makes the key of each static value in the tree.
    """
    if structure is None:
        return None
    kind: type = type(structure.template)
    try:
        static = [(name, key(value)) for name, value in static_parts(structure.template).items()]
    except TypeError as error:
        raise TypeError(
            f"a field of this {kind.__name__} is neither an array nor hashable ({error}), so "
            "programs cannot be told apart by it"
        ) from None
    is_sequence = kind is tuple or kind is list
    return (
        kind,
        None if is_sequence else key(structure.keys),
        *static,
        *[structure_key(child, key) if child else None for child in structure.children],
    )


def static_parts(tree: object) -> Mapping[str, object]:
    """The static values, by name, that distinguish *tree* from others of its type and keys."""
    if isinstance(tree, Composite):
        return tree._static_parts()
    if isinstance(tree, defaultdict):
        return {"default_factory": tree.default_factory}
    static = static_fields(tree) if is_array_container(tree) else {}
    is_named = type(static) is dict and all(type(name) is str for name in static)
    return cast("dict[str, object]", static) if is_named else {"(static part)": static}


def leaf_paths(structure: Structure | None, root: str) -> Iterator[str]:
    """How Python would spell each leaf, such as ``state.momentum[1]``."""
    if structure is None:
        yield root
        return
    for key, child in zip(structure.keys, structure.children, strict=True):
        yield from leaf_paths(child, root + path_step(structure.template, key))


def leaf_keys(structure: Structure | None, *above: Hashable) -> Iterator[tuple[Hashable, ...]]:
    """For each leaf, the keys that lead to it, with the keys *above* in front."""
    if structure is None:
        yield above
        return
    for key, child in zip(structure.keys, structure.children, strict=True):
        yield from leaf_keys(child, *above, key)


def path_step(parent: object, key: Hashable) -> str:
    """How Python would spell the step from *parent* to its child *key*."""
    if isinstance(key, FieldKey):
        return f".{key.field}{key.path}"
    if isinstance(key, str) and not isinstance(parent, dict):
        return f".{key}"
    if isinstance(key, tuple) and isinstance(parent, np.ndarray):
        return f"[{', '.join(map(str, key)) or '()'}]"
    return f"[{key!r}]"


def children_of(tree: object) -> list[tuple[Hashable, object]] | None:
    """The (key, child) pairs of *tree*, or None if it is a leaf."""
    if is_array_container(tree):
        return list(serialize_container(tree))
    if isinstance(tree, tuple | list):
        return list(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    if isinstance(tree, Composite):
        return list(tree._children().items())
    return list(tree.items()) if isinstance(tree, dict) else None


def rebuild(template: object, keys: Sequence[Hashable], children: Sequence[object]) -> object:
    """A tree like *template* with other *children*."""
    if type(template) is tuple:
        return tuple(children)
    if is_array_container(template):
        return deserialize_container(template, list(zip(keys, children, strict=True)))
    if isinstance(template, Composite):
        return template._with_children(dict(zip(map(str, keys), children, strict=True)))
    if isinstance(template, defaultdict):
        result = copy.copy(template)
        result.update(zip(keys, children, strict=True))
        return result
    kind: Callable[..., object] = type(template)
    if isinstance(template, dict):
        return kind(dict(zip(keys, children, strict=True)))
    return kind(*children) if hasattr(template, "_fields") else kind(children)


def attached(tree: T, actx: object) -> T:
    """*tree* with its containers attached to the context *actx*, or detached if that is None."""
    return map_all_leaves(
        lambda leaves: [with_array_context(leaf, actx) for leaf in leaves], tree, is_array_container
    )
