"""The forward rules of the primitives, except loops, branches and calls.

A rule builds nodes that are linear in the tangents, so that :mod:`.transpose` can reverse them::

    y = x * z
    # gives
    dy = dx * z + x * dz
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

from arrayctx.core.dtypes import INT64
from arrayctx.graph import (
    Checked,
    Concatenate,
    Cumulative,
    DynamicSlice,
    DynamicUpdate,
    Einsum,
    Gather,
    Node,
    Pointwise,
    Primitive,
    Reduce,
    Reshape,
    Roll,
    Scatter,
    SegmentSum,
    Update,
    View,
    build,
)
from arrayctx.graph.build import cast, pointwise, where
from arrayctx.graph.inference import rebuild
from arrayctx.graph.tables import RuleTable
from arrayctx.ops import CAST, WHERE
from arrayctx.transforms.basics import delayed, flip, is_inexact, or_zeros, spread, total, zeros
from arrayctx.transforms.formulas import partial_tangent

#: A tangent or cotangent for each of some values. None stands for zero.
Tangents: TypeAlias = Sequence[Node | None]

#: The tangent of a node. At least one of its inputs has one.
TANGENT: RuleTable[[Node, Tangents], Node | None] = RuleTable("its derivative")


@TANGENT.rule(
    View, Reshape, Roll, Concatenate, Update, DynamicSlice, DynamicUpdate, Gather, SegmentSum
)
def _linear(op: Primitive, node: Node, tangents: Tangents) -> Node:
    """The same operation on the tangents, with the same indices."""
    pairs = zip(tangents, node.inputs, strict=True)
    return rebuild(node, [or_zeros(t, x) if is_inexact(x) else x for t, x in pairs])


@TANGENT.rule(Checked)
def _checked(op: Checked, node: Node, tangents: Tangents) -> Node | None:
    return tangents[0] and rebuild(node, [tangents[0], *node.inputs[1:]])


@TANGENT.rule(Pointwise)
def _pointwise(op: Pointwise, node: Node, tangents: Tangents) -> Node | None:
    if op.function in (CAST, WHERE):
        return _linear(op, node, tangents)
    if op.function.name == "subtract" and all(tangents):
        return _linear(op, node, tangents)
    return total(t and partial_tangent(node, k, t) for k, t in enumerate(tangents))


@TANGENT.rule(Einsum)
def _einsum(op: Einsum, node: Node, tangents: Tangents) -> Node | None:
    inputs = node.inputs
    return total(
        t and rebuild(node, [*inputs[:k], t, *inputs[k + 1 :]]) for k, t in enumerate(tangents)
    )


@TANGENT.rule(Reduce)
def _reduce(op: Reduce, node: Node, tangents: Tangents) -> Node:
    (x,), t = node.inputs, or_zeros(tangents[0], node.inputs[0])
    if op.function.name == "add":
        return rebuild(node, [t])
    if op.function.name == "multiply":
        kept = [axis for axis in range(x.ndim) if axis not in op.axes]
        lines = (*node.shape, math.prod(x.shape[axis] for axis in op.axes))
        x, t = (build.reshape(build.transpose(a, [*kept, *op.axes]), lines) for a in (x, t))
        last = x.ndim - 1
        others = pointwise(
            "multiply", _product_before(x, last), flip(_product_before(flip(x, last), last), last)
        )
        return build.reduce("add", pointwise("multiply", t, others), [last])
    # Elements that tie for the maximum or minimum share the derivative equally.
    is_extreme = pointwise("equal", x, spread(node, op.axes, x.shape))
    count = build.reduce("add", cast(is_extreme, x.dtype), op.axes)
    return pointwise("divide", build.reduce("add", where(is_extreme, t, 0), op.axes), count)


def _product_before(x: Node, axis: int) -> Node:
    """The exclusive cumulative product. Dividing by *x* to get it would fail at a zero."""
    return delayed(build.scan("multiply", x, axis), axis, 1, 1)


@TANGENT.rule(Cumulative)
def _cumulative(op: Cumulative, node: Node, tangents: Tangents) -> Node:
    (x,), t, axis = node.inputs, or_zeros(tangents[0], node), op.axis
    if op.function.name == "add":
        return rebuild(node, [t])
    # Recursive doubling solves a recurrence from each element to the next in these steps.
    reaches = [1 << k for k in range((x.shape[axis] - 1).bit_length())]
    if op.function.name == "multiply":
        factor, t = x, pointwise("multiply", t, delayed(node, axis, 1, 1))
        for reach in reaches:
            t = pointwise("add", t, pointwise("multiply", factor, delayed(t, axis, reach, 0)))
            factor = pointwise("multiply", factor, delayed(factor, axis, reach, 1))
        return t
    # An extreme has the tangent of the last element that reached it. Selecting that, as opposed
    # to multiplying by 0 or 1, keeps out the infinite tangents of other elements.
    found = pointwise("equal", x, node)
    t = where(found, t, 0)
    for reach in reaches:
        t = where(found, t, delayed(t, axis, reach, 0))
        found = pointwise("logical_or", found, delayed(found, axis, reach, 0))
    return t


@TANGENT.rule(Scatter)
def _scatter(op: Scatter, node: Node, tangents: Tangents) -> Node | None:
    if op.combine is None or op.combine.name == "add":
        return _linear(op, node, tangents)
    base, positions, values = node.inputs
    of_base, of_values = or_zeros(tangents[0], base), or_zeros(tangents[2], values)

    def added(to: Node, terms: Node) -> Node:
        return build.scatter(to, positions, terms, "add", op.unique)

    def at(x: Node) -> Node:
        return build.gather(x, [positions], in_bounds=True)

    if op.combine.name != "multiply":
        kept, taken = pointwise("equal", base, node), pointwise("equal", values, at(node))
        count = added(cast(kept, base.dtype), taken)
        return pointwise(
            "divide", added(where(kept, of_base, 0), where(taken, of_values, 0)), count
        )
    ones, others = build.full(base.shape, 1, base.dtype), at(base)
    if not op.unique:
        is_zero = pointwise("equal", values, 0)
        nonzero = where(is_zero, 1, values)
        rest = pointwise("divide", at(rebuild(node, [base, positions, nonzero])), nonzero)
        nulls = where(is_zero, values, 0)
        count = pointwise("subtract", at(added(build.full(base.shape, 0, INT64), is_zero)), is_zero)
        # If exactly one other value is zero, multiply by it, so that the second derivative is
        # right.
        other = pointwise("subtract", at(added(zeros(base), nulls)), nulls)
        factor = where(
            pointwise("equal", count, 0), 1, where(pointwise("equal", count, 1), other, 0)
        )
        others = pointwise("multiply", rest, factor)
    scaled = pointwise("multiply", of_base, rebuild(node, [ones, positions, values]))
    return added(scaled, pointwise("multiply", of_values, others))
