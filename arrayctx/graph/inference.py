"""Shape inference: each primitive's result shape, and which input axes run along its axes.

The pairs of axes carry the tags of axes from inputs to results, and tell the scheduler which
axis of a result its stacked fields have moved to.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from arrayctx.core.dtypes import DType
from arrayctx.core.shapes import Shape, broadcast_shapes, contiguous_strides
from arrayctx.core.spec import ArraySpec
from arrayctx.core.tagsets import Tags, inherit_tags
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import (
    Checked,
    Compound,
    Concatenate,
    Constant,
    Cumulative,
    Data,
    DynamicSlice,
    DynamicUpdate,
    Einsum,
    Gather,
    Input,
    Iota,
    Pointwise,
    Primitive,
    Reduce,
    Reshape,
    Result,
    Roll,
    Scatter,
    SegmentSum,
    StopGradient,
    Update,
    View,
)
from arrayctx.graph.tables import RuleTable

#: For the input at a position, the pairs (its axis, the result's axis that runs along it).
Pairing: TypeAlias = Callable[[int], Iterable[tuple[int, int]]]
Inferred: TypeAlias = tuple[Shape, Pairing]

#: A rule takes the inputs and the requested shape. Only primitives such as a view, whose inputs do
#: not determine their shape, use the latter.
SHAPE: RuleTable[[Sequence[Node], Shape], Inferred] = RuleTable("its shape")


def make_node(
    op: Primitive, inputs: Sequence[Node], *, shape: Shape = (), dtype: DType | None = None
) -> Node:
    """*op* applied to *inputs*, whose axes pass their tags on.

    *shape* is for a primitive that leaves it open, as a view does. *dtype* is by default that of
    the first input.
    """
    shape, pairs = SHAPE[op](op, inputs, shape)
    spec = ArraySpec(shape, inputs[0].dtype if dtype is None else dtype)
    if any(x.spec.axis_tags for x in inputs):
        sources: list[list[Tags]] = [[] for _ in shape]
        for position, x in enumerate(inputs):
            for source, axis in pairs(position):
                sources[axis].append(x.spec.tags_of_axis(source))
        spec = spec.with_axis_tags(map(inherit_tags, sources))
    return Node(op, inputs, spec)


def rebuild(node: Node, inputs: Sequence[Node], dtype: DType | None = None) -> Node:
    """The operation of *node* on *inputs*, which may have new shapes. *dtype* is the result's."""
    return make_node(
        node.op, inputs, shape=node.shape, dtype=node.dtype if dtype is None else dtype
    )


def paired_axes(node: Node) -> Pairing:
    """Which axes of its inputs run along which axes of *node*."""
    return SHAPE[node.op](node.op, node.inputs, node.shape)[1]


def label_lengths(op: Einsum, inputs: Sequence[Node]) -> dict[int, int]:
    """The length of each label of an einsum, in order of first mention."""
    return {
        label: length
        for x, labels in zip(inputs, op.operands, strict=True)
        for label, length in zip(labels, x.shape, strict=True)
    }


def summed_labels(op: Einsum, inputs: Sequence[Node]) -> dict[int, int]:
    """The length of each label that the output lacks."""
    return {k: n for k, n in label_lengths(op, inputs).items() if k not in op.output}


def folded_shape(node: Node) -> Shape:
    """The lengths of the axes that *node* reduces over."""
    match node.op:
        case Reduce(_, axes):
            return tuple(node.inputs[0].shape[axis] for axis in axes)
        case Einsum() as op:
            return tuple(summed_labels(op, node.inputs).values())
    return ()


@SHAPE.rule(Input, Data, Constant, Iota, Compound, Result)
def _as_requested(op: Primitive, inputs: Sequence[Node], asked: Shape) -> Inferred:
    return asked, lambda _: ()


@SHAPE.rule(Roll, Cumulative, Scatter, DynamicUpdate, Checked, StopGradient)
def _like_first_input(op: Primitive, inputs: Sequence[Node], asked: Shape) -> Inferred:
    return inputs[0].shape, lambda position: () if position else _same_axes(inputs[0])


@SHAPE.rule(SegmentSum)
def _segment_sum(op: SegmentSum, inputs: Sequence[Node], asked: Shape) -> Inferred:
    terms, starts = inputs
    trailing = [(axis, axis) for axis in range(1, terms.ndim)]
    return (starts.size - 1, *terms.shape[1:]), lambda position: () if position else trailing


@SHAPE.rule(Pointwise)
def _pointwise(op: Pointwise, inputs: Sequence[Node], asked: Shape) -> Inferred:
    shape = broadcast_shapes(*[x.spec.shape for x in inputs])
    return shape, lambda position: _aligned_right(inputs[position], shape)


@SHAPE.rule(View)
def _view(op: View, inputs: Sequence[Node], asked: Shape) -> Inferred:
    return asked, lambda _: [
        (source, axis) for source, row in enumerate(op.steps) for axis, by in enumerate(row) if by
    ]


@SHAPE.rule(Reshape)
def _reshape(op: Reshape, inputs: Sequence[Node], asked: Shape) -> Inferred:
    def surviving(_: int) -> list[tuple[int, int]]:
        """An axis survives if as many elements lie after it, and along it, as before."""
        old, new = (
            list(zip(shape, contiguous_strides(shape), strict=True))
            for shape in (inputs[0].shape, asked)
        )
        return [(k, new.index(axis)) for k, axis in enumerate(old) if axis[0] != 1 and axis in new]

    return asked, surviving


@SHAPE.rule(Concatenate)
def _concatenate(op: Concatenate, inputs: Sequence[Node], asked: Shape) -> Inferred:
    first, length = inputs[0].shape, sum(x.shape[op.axis] for x in inputs)
    return (*first[: op.axis], length, *first[op.axis + 1 :]), lambda _: _same_axes(inputs[0])


@SHAPE.rule(Update)
def _update(op: Update, inputs: Sequence[Node], asked: Shape) -> Inferred:
    return inputs[0].shape, lambda _: _same_axes(inputs[0])


@SHAPE.rule(DynamicSlice)
def _dynamic_slice(op: DynamicSlice, inputs: Sequence[Node], asked: Shape) -> Inferred:
    return asked, lambda position: _same_axes(inputs[position])


@SHAPE.rule(Gather)
def _gather(op: Gather, inputs: Sequence[Node], asked: Shape) -> Inferred:
    source, *indices = inputs
    leading = broadcast_shapes(*[index.shape for index in indices])
    shape = (*leading, *source.shape[len(indices) :])

    def pairs(position: int) -> Iterable[tuple[int, int]]:
        if position:
            return _aligned_right(inputs[position], leading)
        return enumerate(range(len(leading), len(shape)), len(indices))

    return shape, pairs


@SHAPE.rule(Reduce)
def _reduce(op: Reduce, inputs: Sequence[Node], asked: Shape) -> Inferred:
    kept = [axis for axis in range(inputs[0].ndim) if axis not in op.axes]
    shape = tuple(inputs[0].shape[axis] for axis in kept)
    return shape, lambda _: [(source, axis) for axis, source in enumerate(kept)]


@SHAPE.rule(Einsum)
def _einsum(op: Einsum, inputs: Sequence[Node], asked: Shape) -> Inferred:
    def pairs(position: int) -> list[tuple[int, int]]:
        labels = enumerate(op.operands[position])
        return [(source, op.output.index(k)) for source, k in labels if k in op.output]

    lengths = label_lengths(op, inputs)
    return tuple(lengths[label] for label in op.output), pairs


def _same_axes(x: Node) -> Iterable[tuple[int, int]]:
    return enumerate(range(x.ndim))


def _aligned_right(x: Node, shape: Shape) -> list[tuple[int, int]]:
    """The pairs of axes when *x* broadcasts to *shape*, without those that stretch."""
    pairs = enumerate(range(len(shape) - x.ndim, len(shape)))
    return [(source, axis) for source, axis in pairs if x.shape[source] == shape[axis]]
