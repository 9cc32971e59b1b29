"""Chooses the einsums that BLAS computes faster than a kernel, although nothing fuses with it."""

from __future__ import annotations

import math

from arrayctx.graph import Einsum, Node
from arrayctx.graph.inference import label_lengths
from arrayctx.rewrite import RuleSet

RULES = RuleSet()

#: The least multiplications in each real and in each complex product of a stack.
MIN_WORK, MIN_COMPLEX_WORK = 1 << 22, 1 << 17
#: A kernel does shorter sums as fast as memory lets it, and fuses them.
MIN_TERMS, MIN_COMPLEX_TERMS = 96, 16
#: Up to so many results for each row of a matrix, a kernel keeps them in registers.
FEW_COLUMNS = 16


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
        is_thin = columns <= FEW_COLUMNS < rows and left[-1] in summed
        pays = work >= MIN_WORK and terms >= MIN_TERMS and min(rows, columns) > 1 and not is_thin
    if not pays:
        return None
    from arrayctx.library.products import as_call

    return as_call(node, [k for k in op.output if k in left and k in right], *own)
