"""The rule that replaces large products of matrices by calls of BLAS.

Nothing can be fused with a call, so the thresholds are those from which BLAS wins all the same.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from arrayctx.graph import Einsum, Node, View
from arrayctx.graph.inference import label_lengths
from arrayctx.rewrite import RuleSet

RULES = RuleSet()

#: The fewest multiplications in each real and in each complex product of a stack.
MIN_WORK, MIN_COMPLEX_WORK = 1 << 22, 1 << 17
#: The fewest terms in each sum. On shorter ones a kernel is as fast as memory lets it be, and
#: fuses.
MIN_TERMS, MIN_COMPLEX_TERMS = 96, 16
#: With at most this many results in each row, a kernel keeps them in registers and beats BLAS.
FEW_COLUMNS = 16
#: The lower thresholds for a product whose kernel would sum across the rows of its first operand.
MIN_STRIDED_WORK, MIN_STRIDED_TERMS = 1 << 19, 32


@RULES.rule(Einsum)
def large_product(node: Node) -> Node | None:
    """A large product of matrices is a call of BLAS."""
    op = node.op
    if not (isinstance(op, Einsum) and len(op.operands) == 2 and node.dtype.kind in "fc"):
        return None
    left, right = op.operands
    own = [[k for k in op.output if k not in other] for other in (right, left)]
    if own[0] and own[1] and own[0][0] > own[1][0]:  # Or else the result would be transposed.
        return large_product(Node(Einsum((right, left), op.output), node.inputs[::-1], node.spec))
    summed = {*left, *right} - {*op.output}
    if not summed <= {*left} & {*right}:
        return None
    lengths = label_lengths(op, node.inputs)
    rows, columns, terms = (math.prod(lengths[k] for k in each) for each in (*own, summed))
    work = rows * columns * terms
    if node.dtype.kind == "c":
        pays = work >= MIN_COMPLEX_WORK and terms >= MIN_COMPLEX_TERMS and rows * columns > 1
    else:
        is_strided = not _is_contiguous(node.inputs[0], left, summed)
        # An operand that is computed would have to be stored for BLAS, and a kernel can fuse it.
        has_short_sums = is_strided and rows > columns > FEW_COLUMNS and _is_stored(node.inputs[0])
        is_long = terms >= (MIN_STRIDED_TERMS if has_short_sums else MIN_TERMS)
        is_thin = columns <= FEW_COLUMNS < rows and not is_strided
        is_large = work >= (MIN_STRIDED_WORK if is_strided else MIN_WORK)
        pays = is_large and is_long and min(rows, columns) > 1 and not is_thin
    if not pays:
        return None
    from arrayctx.library.products import as_call

    return as_call(node, [k for k in op.output if k in left and k in right], *own)


def _is_stored(x: Node) -> bool:
    return (x.inputs[0] if isinstance(x.op, View) else x).op.is_given


def _is_contiguous(x: Node, labels: Sequence[int], summed: Collection[int]) -> bool:
    """Whether one of the *summed* axes of *x* runs along the last axis in memory."""
    steps = x.op.steps[-1] if isinstance(x.op, View) and x.op.steps else [*[0] * (x.ndim - 1), 1]
    return any(step and label in summed for step, label in zip(steps, labels, strict=False))
