"""Matrix products by NumPy's BLAS, which reads transposed and sliced operands where they lie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from arrayctx.core.dtypes import HostArray
from arrayctx.core.shapes import Shape, contiguous_strides
from arrayctx.core.spec import ArraySpec
from arrayctx.core.tagsets import asks_for_storage
from arrayctx.graph import Einsum, Node, View, build
from arrayctx.graph.build import calls
from arrayctx.graph.inference import label_lengths
from arrayctx.graph.primitives import Callee
from arrayctx.library.function import write_to_new_arrays


@dataclass(frozen=True)
class Layout:
    """Where a stack of matrices lies in a contiguous array. Strides and offset count entries."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int

    def of(self, array: HostArray) -> NDArray[np.float64]:
        """The stack of matrices, as a view of *array*."""
        size = array.itemsize
        strides = [each * size for each in self.strides]
        contiguous = np.ascontiguousarray(array)
        return np.ndarray(self.shape, array.dtype, contiguous, self.offset * size, strides)


@dataclass(frozen=True, repr=False)
class MatrixProduct(Callee):
    """``numpy.matmul`` of the two stacks of matrices that the layouts find in the operands."""

    operands: tuple[ArraySpec, ...]
    results: tuple[ArraySpec, ...]
    layouts: tuple[Layout, ...]

    name, description, is_library = "matmul", "BLAS on the host", True

    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        return write_to_new_arrays(self, operands)

    def write(self, operands: Sequence[HostArray], results: Sequence[HostArray]) -> None:
        a, b = map(Layout.of, self.layouts, operands)
        with np.errstate(all="ignore"):
            np.matmul(a, b, out=results[0])


def as_call(node: Node, batch: Sequence[int], rows: Sequence[int], columns: Sequence[int]) -> Node:
    """Rewrite an einsum of two operands as a call of :class:`MatrixProduct`.

    *batch*, *rows* and *columns* group the labels of its output. All other labels are summed over.
    """
    op = node.op
    assert isinstance(op, Einsum)
    lengths, order = label_lengths(op, node.inputs), [*batch, *rows, *columns]
    summed = [k for k in op.operands[0] if k not in op.output]
    stack = [[k] for k in batch]
    (a, left), (b, right) = (
        _as_matrices(x, [list(map(labels.index, group)) for group in (*stack, *groups)])
        for x, labels, groups in zip(
            node.inputs, op.operands, [(rows, summed), (summed, columns)], strict=True
        )
    )
    operands = ArraySpec(a.shape, a.dtype), ArraySpec(b.shape, b.dtype)
    result = ArraySpec((*left.shape[:-1], right.shape[-1]), node.dtype)
    (product,) = calls.call(MatrixProduct(operands, (result,), (left, right)), [a, b])
    product = build.reshape(product, tuple(lengths[k] for k in order))
    return build.transpose(product, list(map(order.index, op.output))).with_spec(node.spec)


def _as_matrices(x: Node, groups: Sequence[Sequence[int]]) -> tuple[Node, Layout]:
    """*x* as a stack of matrices, with each group of axes merged into one.

    This returns the array to read and the layout in it. That array is a copy of *x* if BLAS cannot
    use the strides, or if *x* is a small part of an array that would otherwise not be stored.
    """
    shape = tuple(math.prod(x.shape[axis] for axis in group) for group in groups)
    source, offset, strides = x, 0, contiguous_strides(x.shape)
    if isinstance(x.op, View) and not asks_for_storage(x.tags):
        source = x.inputs[0]
        outer = np.array(contiguous_strides(source.shape), np.int64)
        offset = int(outer @ np.array(x.op.offsets, np.int64))
        strides = tuple((outer @ np.reshape(x.op.steps, (-1, x.ndim)).astype(np.int64)).tolist())
    merged = [_merged([(x.shape[axis], strides[axis]) for axis in group]) for group in groups]
    *_, down, across = merged
    is_worth_storing = source.op.is_given or source.size <= 2 * x.size
    if all(each > 0 for each in merged) and 1 in (down, across) and is_worth_storing:
        return source, Layout(shape, tuple(merged), offset)
    copy = build.copy(build.transpose(x, [axis for group in groups for axis in group]))
    return copy, Layout(shape, contiguous_strides(shape), 0)


def _merged(axes: Sequence[tuple[int, int]]) -> int:
    """The stride of axes with these lengths and strides once they are merged, or 0 if none fits."""
    strides = [stride for length, stride in axes if length > 1]
    even = contiguous_strides(tuple(length for length, _ in axes if length > 1))
    step = strides[-1] if strides else 1
    return step if strides == [step * each for each in even] else 0
