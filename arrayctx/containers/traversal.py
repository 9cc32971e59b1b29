"""Maps and folds over containers.

``multi`` takes several arguments: containers are zipped, and anything else is repeated. ``rec``
goes down to the leaves, or to objects whose type is exactly *leaf_class*. Without ``rec``, only
the children are visited. What is not a container goes straight to the function.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias, TypeVar, cast, overload

from arrayctx.containers.protocol import (
    deserialize_container,
    is_array_container,
    serialize_container,
)
from arrayctx.containers.trees import path_step
from arrayctx.containers.zipping import is_branch, map_children, map_leaves, zip_children

R = TypeVar("R")
T = TypeVar("T")
Function: TypeAlias = Callable[..., object]
Decorator: TypeAlias = Callable[[Function], Function]


def map_array_container(f: Function, ary: T) -> T:
    """Apply *f* to each child of *ary*, and return the results in a container like *ary*.

    If *ary* is not a container, this returns ``f(ary)``.
    """
    if not is_array_container(ary):
        return cast(T, f(ary))
    return keyed_map_array_container(lambda _, child: f(child), ary)


def rec_map_array_container(f: Function, ary: T, leaf_class: type | None = None) -> T:
    """Apply *f* to each leaf of *ary*, and return the results in a container like *ary*.

    An object whose type is exactly *leaf_class* counts as a leaf, even if it is a container.
    """
    if not is_branch(ary, leaf_class):
        return cast(T, f(ary))
    return map_array_container(lambda child: rec_map_array_container(f, child, leaf_class), ary)


def rec_map_container(f: Function, ary: T) -> T:
    """:func:`rec_map_array_container` without a *leaf_class*."""
    return rec_map_array_container(f, ary)


def multimap_array_container(f: Function, *args: object) -> object:
    """Call *f* on the matching children of *args*, and return a container of the results.

    The containers among *args* must have one type and the same keys. Any other argument is passed
    unchanged to each call.
    """
    return map_children(f, args)


def rec_multimap_array_container(
    f: Function, *args: object, leaf_class: type | None = None
) -> object:
    """Like :func:`multimap_array_container`, but on the matching leaves at any depth.

    An object whose type is exactly *leaf_class* counts as a leaf, even if it is a container.
    """
    return map_leaves(f, args, leaf_class)


def keyed_map_array_container(f: Function, ary: T) -> T:
    """A container like *ary* of ``f(key, child)``. A leaf has no key, and is an error."""
    if not is_array_container(ary):
        raise ValueError(f"a {type(ary).__name__} is not an array container, and so has no keys")
    children = [(key, f(key, child)) for key, child in serialize_container(ary)]
    return cast(T, deserialize_container(ary, children))


def rec_keyed_map_array_container(f: Function, ary: T) -> T:
    """A container like *ary* of ``f(keys, leaf)``, where the tuple *keys* leads to the leaf."""
    result: object = _map_with_keys(f, (), ary)
    for hook in KEYED_MAP_HOOKS:
        result = hook(result)
    return cast(T, result)


#: Functions that convert the result of :func:`rec_keyed_map_array_container`. ``compat`` adds one.
KEYED_MAP_HOOKS: set[Callable[[object], object]] = set()


def _map_with_keys(f: Function, keys: tuple[Hashable, ...], ary: T) -> T:
    if not is_array_container(ary):
        return cast(T, f(keys, ary))
    return keyed_map_array_container(lambda key, child: _map_with_keys(f, (*keys, key), child), ary)


# Decorators


@overload
def mapped_over_array_containers(f: Function, leaf_class: type | None = None) -> Function: ...
@overload
def mapped_over_array_containers(*, leaf_class: type | None = None) -> Decorator: ...
def mapped_over_array_containers(
    f: Function | None = None, leaf_class: type | None = None
) -> Function:
    """A decorator for :func:`rec_map_array_container`, used bare or with ``leaf_class=``."""
    return _decorate(rec_map_array_container, f, leaf_class)


@overload
def multimapped_over_array_containers(f: Function, leaf_class: type | None = None) -> Function: ...
@overload
def multimapped_over_array_containers(*, leaf_class: type | None = None) -> Decorator: ...
def multimapped_over_array_containers(
    f: Function | None = None, leaf_class: type | None = None
) -> Function:
    """A decorator for :func:`rec_multimap_array_container`, used bare or with ``leaf_class=``."""
    return _decorate(rec_multimap_array_container, f, leaf_class)


def _decorate(traversal: Function, f: Function | None, leaf_class: type | None) -> Function:
    if f is None:
        return functools.partial(_decorate, traversal, leaf_class=leaf_class)

    @functools.wraps(f)
    def mapped(*args: object) -> object:
        return traversal(f, *args, leaf_class=leaf_class)

    return mapped


# Folds


def map_reduce_array_container(
    reduce_func: Callable[[list[R]], R], map_func: Callable[..., R], ary: object
) -> R:
    """Call *map_func* on each child of *ary*, and *reduce_func* on the list of the results."""
    return multimap_reduce_array_container(reduce_func, map_func, ary)


def multimap_reduce_array_container(
    reduce_func: Callable[[list[R]], R], map_func: Callable[..., R], *args: object
) -> R:
    """Call *map_func* on the matching children of *args*, and *reduce_func* on the results."""
    if not any(map(is_array_container, args)):
        return map_func(*args)
    return reduce_func([map_func(*row) for _, row in zip_children(args)[1]])


def rec_map_reduce_array_container(
    reduce_func: Callable[[list[R]], R],
    map_func: Callable[..., R],
    ary: object,
    leaf_class: type | None = None,
) -> R:
    """Call *map_func* on each leaf of *ary*, and reduce the results from the leaves up.

    *reduce_func* is called once for each container, on the list of the results for its children.
    """
    return _fold(reduce_func, map_func, [ary], leaf_class, "")


def rec_multimap_reduce_array_container(
    reduce_func: Callable[[list[R]], R],
    map_func: Callable[..., R],
    *args: object,
    leaf_class: type | None = None,
) -> R:
    """Like :func:`rec_map_reduce_array_container`, on the matching leaves of several *args*."""
    return _fold(reduce_func, map_func, args, leaf_class, "")


def _fold(
    combine: Callable[[list[R]], R],
    f: Callable[..., R],
    args: Sequence[object],
    leaf_class: type | None,
    path: str,
) -> R:
    if not any(is_branch(arg, leaf_class) for arg in args):
        return f(*args)
    template, rows = zip_children(args, path, leaf_class)
    path = path or type(template).__name__
    return combine(
        [_fold(combine, f, row, leaf_class, path + path_step(template, key)) for key, row in rows]
    )
