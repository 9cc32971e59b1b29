"""The batching rule of each primitive except loops, branches and calls.

A batched node has one more axis, which runs over the members of the batch::

    sum(x * k), for a batch of x
    # becomes
    sum(xs * k, axis=1)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from arrayctx.core.dtypes import INT64
from arrayctx.core.shapes import Shape, broadcast_shapes, contiguous_strides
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
from arrayctx.graph.build import pointwise
from arrayctx.graph.inference import make_node, rebuild
from arrayctx.graph.primitives import StopGradient, filled
from arrayctx.graph.tables import RuleTable
from arrayctx.transforms.basics import move_axis, strong

T = TypeVar("T")


class Value(NamedTuple):
    """A node, and whether it has a batch axis. If it has none, all members share its value."""

    node: Node
    is_batched: bool = False


@dataclass(frozen=True)
class Batch:
    """The size and layout of a batch, with helpers that place its axis."""

    size: int
    #: Whether its axis comes last, so that loops vectorise across members, or first.
    is_last: bool
    #: A mask of the members that would run this code, of which there is at least one. None means
    #: all.
    active: Node | None = None

    def along(self, members: Sequence[T], own: T) -> tuple[T, ...]:
        """*members*, which has an item for each axis of a member, with *own* at the batch axis."""
        return (*members, own) if self.is_last else (own, *members)

    def shape(self, member: Shape) -> Shape:
        return self.along(member, self.size)

    def axis(self, member_axis: int) -> int:
        return member_axis + (not self.is_last)

    def full(self, value: Value) -> Node:
        """*value* with a batch axis, which is broadcast if it had none."""
        node, axes = value.node, range(value.node.ndim)
        if value.is_batched:
            return node
        return build.relabel(node, axes, self.along(axes, -1), self.shape(node.shape))

    def first(self, value: Value) -> Node:
        """*value* with a batch axis in front."""
        return move_axis(self.full(value), -self.is_last, 0)

    def from_first(self, node: Node) -> Node:
        """*node* with its first axis moved to where the batch axis belongs."""
        return move_axis(node, 0, -self.is_last)

    def aligned(self, value: Value, ndim: int) -> Node:
        """*value*, reshaped to broadcast with batched arrays whose members have *ndim* axes."""
        node = value.node
        if self.is_last:
            return (
                node if value.is_batched or not node.ndim else build.reshape(node, (*node.shape, 1))
            )
        if not value.is_batched:
            return node
        return build.reshape(node, (self.size, *[1] * (ndim + 1 - node.ndim), *node.shape[1:]))

    def select(self, mask: Node, if_true: Value, if_false: Value) -> Node:
        """For each member, *if_true* or *if_false* as *mask* says. Both have the same shape."""
        ndim = if_true.node.ndim - if_true.is_batched
        return build.where(*(self.aligned(x, ndim) for x in (Value(mask, True), if_true, if_false)))

    def restricted(self, mask: Node) -> Node:
        """*mask*, but false for the members that are not active."""
        return mask if self.active is None else pointwise("logical_and", mask, self.active)


#: The batched form of a node. At least one of its inputs is batched.
BATCH: RuleTable[[Node, Sequence[Value], Batch], Node] = RuleTable("its batching")


@BATCH.rule(Pointwise)
def _pointwise(op: Pointwise, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    return rebuild(node, [batch.aligned(x, node.ndim) for x in inputs])


@BATCH.rule(StopGradient)
def _marker(op: StopGradient, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    return rebuild(node, [inputs[0].node])


@BATCH.rule(Checked)
def _checked(op: Checked, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    value, condition, *culprits = inputs
    if not condition.is_batched:
        return rebuild(node, [batch.full(value), *(x.node for x in inputs[1:])])
    failing = batch.restricted(condition.node)
    return build.fail_if(
        failing, op.error, op.message, batch.full(value), *map(batch.full, culprits)
    )


@BATCH.rule(View)
def _view(op: View, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    steps = batch.along([batch.along(row, 0) for row in op.steps], batch.along([0] * node.ndim, 1))
    return build.view(inputs[0].node, batch.shape(node.shape), batch.along(op.offsets, 0), steps)


@BATCH.rule(Reshape)
def _reshape(op: Reshape, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    return build.reshape(inputs[0].node, batch.shape(node.shape))


@BATCH.rule(Roll, Concatenate, Cumulative)
def _along_axis(op: Primitive, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    assert isinstance(op, Roll | Concatenate | Cumulative)
    return make_node(replace(op, axis=batch.axis(op.axis)), list(map(batch.full, inputs)))


@BATCH.rule(Reduce)
def _reduce(op: Reduce, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    return build.reduce(op.function.name, inputs[0].node, list(map(batch.axis, op.axes)))


@BATCH.rule(SegmentSum)
def _segment_sum(op: SegmentSum, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    terms, starts = inputs
    if not starts.is_batched:
        sums = make_node(
            op, [terms.node if batch.is_last else move_axis(terms.node, 0, -1), starts.node]
        )
        return sums if batch.is_last else move_axis(sums, -1, 0)
    # Concatenate all members' terms, and shift each member's starts to match.
    count, *trailing = node.inputs[0].shape
    offsets = pointwise("multiply", build.reshape(build.iota(batch.size), (batch.size, 1)), count)
    own = build.cast(build.slice_axis(batch.first(starts), 1, slice(-1)), INT64)
    firsts = build.reshape(pointwise("add", own, offsets), (own.size,))
    joined = build.concatenate([firsts, build.full((1,), batch.size * count, INT64)], 0)
    sums = make_node(
        op, [build.reshape(batch.first(terms), (batch.size * count, *trailing)), joined]
    )
    return batch.from_first(build.reshape(sums, (batch.size, *node.shape)))


@BATCH.rule(Einsum)
def _einsum(op: Einsum, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    pairs = zip(op.operands, inputs, strict=True)
    labels = [batch.along(own, -1) if x.is_batched else own for own, x in pairs]
    return build.einsum([x.node for x in inputs], labels, batch.along(op.output, -1))


@BATCH.rule(Update)
def _update(op: Update, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    wider = Update(batch.along(op.starts, 0), batch.along(op.steps, 1))
    return make_node(wider, list(map(batch.full, inputs)))


@BATCH.rule(Gather)
def _gather(op: Gather, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    source, *indices = inputs
    ndim = len(broadcast_shapes(*(x.shape for x in node.inputs[1:])))
    if not any(x.is_batched for x in indices):  # The batch axis is just a trailing axis.
        moved = source.node if batch.is_last else move_axis(source.node, 0, len(indices))
        result = make_node(op, [moved, *(x.node for x in indices)])
        return result if batch.is_last else move_axis(result, ndim, 0)
    tables, whole = [batch.aligned(x, ndim) for x in indices], source.node
    if source.is_batched:
        tables.insert(0, batch.aligned(Value(build.iota(batch.size), True), ndim))
        whole = batch.first(source)
    result = make_node(op, [whole, *tables])
    return move_axis(result, ndim, -1) if batch.is_last else result


@BATCH.rule(Scatter)
def _scatter(op: Scatter, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    base, places, values = inputs
    return _scattered(op, batch.full(base), batch.full(places), batch.full(values), batch)


def _scattered(op: Scatter, base: Node, places: Node, values: Node, batch: Batch) -> Node:
    """A scatter of three batched arrays. The *places* are flat positions within a member."""
    member = batch.aligned(Value(build.iota(batch.size), True), places.ndim - 1)
    if batch.is_last:
        places = pointwise("add", pointwise("multiply", places, batch.size), member)
    else:
        places = pointwise("add", places, pointwise("multiply", member, base.size // batch.size))
    return build.reshape(
        make_node(op, [build.reshape(base, (base.size,)), places, values]), base.shape
    )


@BATCH.rule(DynamicSlice)
def _dynamic_slice(op: DynamicSlice, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    source, *computed = inputs
    if not any(x.is_batched for x in computed):
        starts = batch.along(filled(op.starts, [x.node for x in computed]), 0)
        return build.dynamic_slice(source.node, starts, batch.shape(node.shape))
    whole = node.inputs[0]
    places = _window_places(
        whole.shape, filled(op.starts, computed), [1] * node.ndim, node.shape, batch
    )
    flat = build.reshape(
        source.node, batch.shape((whole.size,)) if source.is_batched else (whole.size,)
    )
    member = make_node(
        Gather(True), [build.reshape(whole, (whole.size,)), build.full(node.shape, 0, INT64)]
    )
    return _gather(
        Gather(True), member, [Value(flat, source.is_batched), Value(places, True)], batch
    )


@BATCH.rule(DynamicUpdate)
def _dynamic_update(op: DynamicUpdate, node: Node, inputs: Sequence[Value], batch: Batch) -> Node:
    base, patch, computed = batch.full(inputs[0]), batch.full(inputs[1]), inputs[2:]
    if not any(x.is_batched for x in computed):
        starts = batch.along(filled(op.starts, [x.node for x in computed]), 0)
        return build.dynamic_update(base, patch, starts, batch.along(op.steps, 1))
    places = _window_places(
        node.shape, filled(op.starts, computed), op.steps, node.inputs[1].shape, batch
    )
    return _scattered(Scatter(None, True), base, places, patch, batch)


def _window_places(
    whole: Shape, starts: Sequence[int | Value], steps: Sequence[int], shape: Shape, batch: Batch
) -> Node:
    """The flat positions of each member's window. A start that is out of range is clamped."""
    places = batch.full(Value(build.full(shape, 0, INT64)))
    for axis, (start, stride) in enumerate(zip(starts, contiguous_strides(whole), strict=True)):
        first = (
            build.constant(start) if isinstance(start, int) else batch.aligned(start, len(shape))
        )
        last = whole[axis] - steps[axis] * (shape[axis] - 1) - 1
        first = pointwise("minimum", pointwise("maximum", strong(first), 0), last)
        along = build.reshape(
            build.iota(shape[axis]), (shape[axis], *[1] * (len(shape) - axis - 1))
        )
        index = pointwise(
            "add",
            first,
            pointwise("multiply", batch.aligned(Value(along), len(shape)), steps[axis]),
        )
        places = pointwise("add", places, pointwise("multiply", index, stride))
    return places
