"""Layout assignment: stores operands in the form in which loops read them fastest.

A matrix that an einsum reads many times is transposed to be contiguous along the result's last
axis, so that the inner loop loads whole vectors. Known index arrays are narrowed to 32 bits::

    einsum("ij,ej->ei", matrix, x)
    # becomes
    einsum("ji,ej->ei", copy(matrix.T), x)
"""

from __future__ import annotations

import math

import numpy as np

from arrayctx.core.tagsets import asks_for_storage
from arrayctx.graph import Data, DynamicUpdate, Einsum, Gather, Node, Update, View, build
from arrayctx.rewrite.driver import RuleSet

RULES = RuleSet()

#: An operand is worth copying if each of its elements is used this often.
MIN_REUSE = 16
#: A matrix of up to this many elements is rearranged by the kernel itself, in each work-item.
SMALL_MATRIX = 2048
#: An update is not fused if its step along the last axis, and the array's size, are at least these.
SPARSE_STEP, MIN_PATCHED = 3, 1 << 14


def row_operand(node: Node) -> int | None:
    """The position of the one operand of a two-operand einsum that has the result's last axis."""
    if not (isinstance(node.op, Einsum) and len(node.inputs) == 2 and node.ndim):
        return None
    having = [k for k, labels in enumerate(node.op.operands) if node.op.output[-1] in labels]
    return having[0] if len(having) == 1 and node.dtype.kind == "f" else None


def has_contiguous_rows(node: Node, position: int) -> bool:
    """Whether an operand of an einsum is contiguous along the result's last axis."""
    assert isinstance(node.op, Einsum)
    x, axis = node.inputs[position], node.op.operands[position].index(node.op.output[-1])
    if not isinstance(x.op, View) or asks_for_storage(x.tags):
        return axis == x.ndim - 1
    return [row[axis] for row in x.op.steps] == [*[0] * (len(x.op.steps) - 1), 1]


def is_small_matrix(node: Node, position: int) -> bool:
    """Whether an operand of an einsum is small, and the same for every row of the result."""
    assert isinstance(node.op, Einsum)
    shared = set(node.op.operands[position]).isdisjoint(node.op.output[:-1])
    return shared and node.inputs[position].size <= SMALL_MATRIX


@RULES.rule(Einsum)
def transpose_matrix(node: Node) -> Node | None:
    """Store an often-read operand so that it is contiguous along the result's last axis."""
    position = row_operand(node)
    if position is None or not isinstance(node.op, Einsum) or has_contiguous_rows(node, position):
        return None
    x, labels = node.inputs[position], node.op.operands[position]
    if x.trace is not None and is_small_matrix(node, position):
        return None
    reuse = math.prod(n for k, n in zip(node.op.output, node.shape, strict=True) if k not in labels)
    if reuse < MIN_REUSE or node.shape[-1] == 1 or set(labels) <= set(node.op.output):
        return None
    last = labels.index(node.op.output[-1])
    order = [*range(last), *range(last + 1, x.ndim), last]
    inputs, operands = list(node.inputs), list(node.op.operands)
    from arrayctx.core.tags import CommonSubexpressionTag

    inputs[position] = build.copy(build.transpose(x, order)).tagged(CommonSubexpressionTag())
    operands[position] = tuple(labels[axis] for axis in order)
    return Node(Einsum(tuple(operands), node.op.output), inputs, node.spec)


@RULES.rule(Update)
def patch_sparsely(node: Node) -> Node | None:
    """Do a widely strided update by writing into a copy of the array.

    Fused, it would have to test at every element whether that belongs to the patch.
    """
    op = node.op
    if isinstance(op, Update) and op.steps[-1] >= SPARSE_STEP and node.size >= MIN_PATCHED:
        return Node(DynamicUpdate(op.starts, op.steps), node.inputs, node.spec)
    return None


@RULES.rule(Gather)
def narrow_tables(node: Node) -> Node | None:
    """Convert a large, known index array to 32 bits. Constant folding then does so only once."""
    source, *tables = node.inputs
    if node.trace is None or node.op != Gather(in_bounds=True) or source.size >= 2**31:
        return None
    wide = [
        x.trace is None and x.itemsize == 8 and x.size > 4096 and isinstance(x.op, Data | Gather)
        for x in tables
    ]
    narrow = [
        build.cast(x, np.dtype(np.int32)) if flag else x
        for x, flag in zip(tables, wide, strict=True)
    ]
    return node.with_inputs([source, *narrow])
