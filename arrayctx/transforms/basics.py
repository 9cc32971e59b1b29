"""Small builders that the transformations share."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterable, Sequence

from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec, HasSpec
from arrayctx.graph import Input, Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.walk import postorder

_serials = itertools.count()


def placeholder(like: HasSpec | ArraySpec) -> Node:
    """A new unknown, which must be replaced before the graph is used."""
    return Node(Input(f"unknown #{next(_serials)}"), (), ArraySpec(like.shape, like.dtype))


def is_inexact(x: HasSpec | ArraySpec) -> bool:
    """Whether it can have a derivative."""
    return x.dtype.kind in "fc"


def zeros(like: HasSpec | ArraySpec) -> Node:
    return build.full(like.shape, 0, like.dtype)


def or_zeros(node: Node | None, like: HasSpec | ArraySpec) -> Node:
    """A tangent or cotangent, for which None stands for zero."""
    return zeros(like) if node is None else node


def strong(node: Node) -> Node:
    return cast(node, node.dtype)


def total(terms: Iterable[Node | None]) -> Node | None:
    """The sum of those *terms* that are not None."""
    present = [each for each in terms if each is not None]
    return functools.reduce(functools.partial(pointwise, "add"), present) if present else None


def move_axis(x: Node, source: int, target: int) -> Node:
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(target % x.ndim, source % x.ndim)
    return build.transpose(x, order)


def flip(x: Node, axis: int) -> Node:
    return build.slice_axis(x, axis, slice(None, None, -1))


def spread(x: Node, axes: Sequence[int], shape: Shape) -> Node:
    """The result of a reduction over *axes*, broadcast back to *shape*."""
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    return build.relabel(x, kept, range(len(shape)), shape)


def padded(x: Node, axis: int, before: int, after: int, value: int = 0) -> Node:
    """*x* between so many layers of *value*."""
    first, last = (
        build.full((*x.shape[:axis], n, *x.shape[axis + 1 :]), value, x.dtype)
        for n in (before, after)
    )
    return build.concatenate([first, x, last], axis)


def delayed(x: Node, axis: int, by: int, value: int) -> Node:
    """*x* shifted towards higher indices, with *value* coming in."""
    return padded(build.slice_axis(x, axis, slice(x.shape[axis] - by)), axis, by, 0, value)


def downstream(
    sources: Iterable[Node], outputs: Iterable[Node], ends: Collection[Node] = ()
) -> dict[Node, None]:
    """*sources*, and in order all between them and the *outputs*. Nothing before *ends* is."""
    found = dict.fromkeys(sources)
    for node in postorder(outputs, lambda x: () if x in ends else x.inputs):
        if any(x in found for x in node.inputs):
            found[node] = None
    return found


def cut(outputs: Sequence[Node], inside: Iterable[Node]) -> list[Node]:
    """The nodes that are not *inside*, but which those or the *outputs* take."""
    inside = dict.fromkeys(inside)
    taken = dict.fromkeys([*(x for node in inside for x in node.inputs), *outputs])
    return [x for x in taken if x not in inside and not x.op.is_generated]
