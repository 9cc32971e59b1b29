"""Old and private names that code written for ``arraycontext`` uses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
from pytools.tag import Taggable

from arrayctx import testing
from arrayctx.containers import arithmetic
from arrayctx.containers.protocol import is_array_container, serialize_container
from arrayctx.containers.zipping import map_children, map_leaves
from arrayctx.core.tags import Axis
from arrayctx.typing import ArithArrayContainer, Array, ArrayContainer, ScalarLike

__all__ = [
    "ArrayOrArithContainerTc",
    "ArrayOrContainerTc",
    "Scalar",
    "_PytestEagerJaxArrayContextFactory",
    "_PytestNumpyArrayContextFactory",
    "_PytestPyOpenCLArrayContextFactoryWithClass",
    "_PytestPytatoJaxArrayContextFactory",
    "_PytestPytatoPyOpenCLArrayContextFactory",
    "_multimap_array_container_impl",
    "get_cl_axes_from_pt_axes",
    "is_scalar_like",
    "stringify_array_container_tree",
    "with_container_arithmetic",
]

ArrayOrContainerTc = TypeVar("ArrayOrContainerTc", Array, ArrayContainer)
ArrayOrArithContainerTc = TypeVar("ArrayOrArithContainerTc", Array, ArithArrayContainer)
Scalar = ScalarLike
is_scalar_like = np.isscalar

_PytestEagerJaxArrayContextFactory = testing.PytestEagerJAXArrayContextFactory
_PytestNumpyArrayContextFactory = testing.PytestNumpyArrayContextFactory
_PytestPyOpenCLArrayContextFactoryWithClass = testing.PytestPyOpenCLArrayContextFactory
_PytestPytatoJaxArrayContextFactory = testing.PytestPytatoJAXArrayContextFactory
_PytestPytatoPyOpenCLArrayContextFactory = testing.PytestPytatoPyOpenCLArrayContextFactory

_RENAMED_OPTIONS = {
    "bcast_obj_array": "bcasts_across_obj_array",
    "bcast_number": "number_bcasts_across",
    "bcast_container_types": "container_types_bcast_across",
}


def with_container_arithmetic(**options: object) -> object:
    """:func:`arrayctx.with_container_arithmetic`, with the old names of its options too."""
    given = {name: value for name, value in options.items() if value is not None}
    for old, new in _RENAMED_OPTIONS.items():
        if old in given and new in given:
            raise TypeError(f"{old} is the old name of {new}: pass only one of them")
    decorator: Callable[..., object] = arithmetic.with_container_arithmetic
    return decorator(**{_RENAMED_OPTIONS.get(name, name): value for name, value in given.items()})


def _multimap_array_container_impl(
    f: Callable[..., object], *args: object, leaf_cls: type | None = None, recursive: bool = False
) -> object:
    return (map_leaves if recursive else map_children)(f, args, leaf_cls)


def get_cl_axes_from_pt_axes(axes: Iterable[Taggable]) -> tuple[Axis, ...]:
    """arrayctx's axes with the tags of pytato's."""
    return tuple(Axis(axis.tags) for axis in axes)


def stringify_array_container_tree(ary: object) -> str:
    """An outline of *ary*: a line with the key and the type of each node, indented by its depth."""

    def lines(key: object, node: object, depth: int) -> Iterator[str]:
        yield f"{'  ' * depth}{key}: {type(node).__name__}"
        for name, child in serialize_container(node) if is_array_container(node) else ():
            yield from lines(name, child, depth + 1)

    return "\n".join(lines("root", ary, 0))
