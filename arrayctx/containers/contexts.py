"""Finds the array context that a container remembers."""

from __future__ import annotations

from functools import singledispatch
from typing import TYPE_CHECKING, cast

from arrayctx.containers.protocol import is_array_container, serialize_container
from arrayctx.containers.trees import path_step
from arrayctx.core.errors import MixedContextsError

if TYPE_CHECKING:
    from arrayctx.context import ArrayContext


@singledispatch
def get_container_context_opt(ary: object) -> ArrayContext | None:
    """The attribute ``array_context`` of *ary* itself, or None if it has none."""
    try:
        # Not getattr: a container may forward unknown attributes to its children.
        return cast("ArrayContext | None", object.__getattribute__(ary, "array_context"))
    except AttributeError:
        return None


def get_container_context_recursively_opt(ary: object) -> ArrayContext | None:
    """The context of *ary*, or else the one that the containers in it share, or None.

    Raises :class:`MixedContextsError` if those containers have different contexts.
    """
    found = get_container_context_opt(ary)
    if found is not None or not is_array_container(ary):
        return found
    for key, child in serialize_container(ary):
        actx = get_container_context_recursively_opt(child)
        if found is None:
            found = actx
        elif actx is not None and actx is not found:
            raise MixedContextsError(
                f"{type(ary).__name__}{path_step(ary, key)} belongs to another array context "
                "than the children before it"
            )
    return found


def get_container_context_recursively(ary: object) -> ArrayContext:
    """Like :func:`get_container_context_recursively_opt`, but finding none is an error."""
    actx = get_container_context_recursively_opt(ary)
    if actx is None:
        raise ValueError(
            f"nothing in this {type(ary).__name__} has an array context. If it is frozen, call "
            "actx.thaw(x) first."
        )
    return actx
