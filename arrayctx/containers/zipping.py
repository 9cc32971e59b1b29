"""Applies a function to the matching children of several containers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from arrayctx.containers.protocol import (
    deserialize_container,
    is_array_container,
    serialize_container,
)
from arrayctx.containers.trees import path_step


def is_branch(arg: object, leaf_class: type | None = None) -> bool:
    """Whether a traversal descends into *arg*: it is a container, but not of *leaf_class*."""
    return type(arg) is not leaf_class and is_array_container(arg)


def zip_children(
    args: Sequence[object], path: str = "", leaf_class: type | None = None
) -> tuple[object, list[tuple[Hashable, list[object]]]]:
    """The first container among *args*, and for each of its keys the arguments for that child.

    Arguments that are not containers are repeated. *path* says where *args* were found.
    """
    positions = [k for k, arg in enumerate(args) if is_branch(arg, leaf_class)]
    template = args[positions[0]]
    where = path or type(template).__name__
    children = {k: dict(serialize_container(args[k])) for k in positions}
    keys = children[positions[0]].keys()
    for k in positions[1:]:
        if type(args[k]) is not type(template):
            raise TypeError(
                f"the containers differ at {where}: one is a {type(template).__name__}, "
                f"another a {type(args[k]).__name__}"
            )
        if children[k].keys() != keys:
            unmatched = next(
                key for key in (*keys, *children[k]) if (key in keys) != (key in children[k])
            )
            raise ValueError(
                f"the containers differ at {where}{path_step(template, unmatched)}: one has "
                f"{len(keys)} children and another {len(children[k])}, and only one has this child"
            )
    return template, [
        (key, [children[k][key] if k in children else arg for k, arg in enumerate(args)])
        for key in keys
    ]


def map_leaves(
    function: Callable[..., object],
    args: Sequence[object],
    leaf_class: type | None = None,
    path: str = "",
) -> object:
    """A container of ``function(*leaves)`` for all matching leaves of *args*."""
    if not any(is_branch(arg, leaf_class) for arg in args):
        return function(*args)
    template, rows = zip_children(args, path, leaf_class)
    path = path or type(template).__name__
    return deserialize_container(
        template,
        [
            (key, map_leaves(function, row, leaf_class, path + path_step(template, key)))
            for key, row in rows
        ],
    )


def map_children(
    function: Callable[..., object], args: Sequence[object], leaf_class: type | None = None
) -> object:
    """Like :func:`map_leaves`, but it goes only one level down."""
    if not any(is_branch(arg, leaf_class) for arg in args):
        return function(*args)
    template, rows = zip_children(args, leaf_class=leaf_class)
    return deserialize_container(template, [(key, function(*row)) for key, row in rows])


def matching_leaves(args: Sequence[object], path: str = "") -> list[Sequence[object]]:
    """The arguments with which :func:`map_leaves` would call its function."""
    if not any(map(is_array_container, args)):
        return [args]
    template, rows = zip_children(args, path)
    path = path or type(template).__name__
    return [
        each for key, row in rows for each in matching_leaves(row, path + path_step(template, key))
    ]
