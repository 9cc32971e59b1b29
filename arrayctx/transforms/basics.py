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
    """A new input that equals no other. It must be substituted before the graph is compiled."""
    return Node(Input(f"unknown #{next(_serials)}"), (), ArraySpec(like.shape, like.dtype))


def is_inexact(x: HasSpec | ArraySpec) -> bool:
    """Whether *x* is real or complex, and so can have a derivative."""
    return x.dtype.kind in "fc"


def zeros(like: HasSpec | ArraySpec) -> Node:
    return build.full(like.shape, 0, like.dtype)


def or_zeros(node: Node | None, like: HasSpec | ArraySpec) -> Node:
    """The tangent or cotangent *node*, or zeros if it is None."""
    return zeros(like) if node is None else node


def strong(node: Node) -> Node:
    """*node* with its dtype fixed, so that it is no longer promoted like a Python number."""
    return cast(node, node.dtype)


def total(terms: Iterable[Node | None]) -> Node | None:
    """The sum of those *terms* that are not None, or None if there are none."""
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
    """*x* padded with *value* along *axis*, by the lengths *before* and *after*."""
    first, last = (
        build.full((*x.shape[:axis], n, *x.shape[axis + 1 :]), value, x.dtype)
        for n in (before, after)
    )
    return build.concatenate([first, x, last], axis)


def delayed(x: Node, axis: int, by: int, value: int) -> Node:
    """*x* shifted towards higher indices along *axis*. The gap is filled with *value*."""
    return padded(build.slice_axis(x, axis, slice(x.shape[axis] - by)), axis, by, 0, value)


def downstream(
    sources: Iterable[Node], outputs: Iterable[Node], ends: Collection[Node] = ()
) -> dict[Node, None]:
    """The *sources*, and in order all nodes between them and the *outputs*.

    The search goes backwards from the *outputs*, and does not look past the nodes in *ends*.
    """
    found = dict.fromkeys(sources)
    for node in postorder(outputs, lambda x: () if x in ends else x.inputs):
        if any(x in found for x in node.inputs):
            found[node] = None
    return found


def cut(outputs: Sequence[Node], inside: Iterable[Node]) -> list[Node]:
    """The nodes not in *inside* that are inputs of those in it, or are among the *outputs*.

    Constants and index ranges are left out, since they can be generated anywhere.
    """
    inside = dict.fromkeys(inside)
    taken = dict.fromkeys([*(x for node in inside for x in node.inputs), *outputs])
    return [x for x in taken if x not in inside and not x.op.is_generated]
