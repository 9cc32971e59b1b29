"""Pointwise operations, with NumPy's promotion made explicit as casts."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import (
    BOOL,
    FLOAT64,
    PYTHON_TYPES,
    UINT64,
    Casting,
    DType,
    Scalar,
    as_scalar,
    integer_range,
    real_dtype,
    supported_dtype,
)
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.build.leaves import constant
from arrayctx.graph.inference import make_node
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Checked, Constant, Pointwise, Reduce
from arrayctx.ops import CAST, COPY, FUNCTIONS, WHERE, Function
from arrayctx.ops.function import OperandType

_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}


def pointwise(
    name: str, *operands: Node | Scalar, dtype: DType | None = None, casting: Casting = "same_kind"
) -> Node:
    """The NumPy ufunc called *name*, applied to *operands* with NumPy's broadcasting and promotion.

    *dtype* and *casting* mean what they do for a ufunc.
    """
    function = FUNCTIONS[name]
    nodes = [constant(operand) for operand in operands]
    if name.startswith("logical_"):
        return apply(function, [cast(_strong(node), BOOL) for node in nodes], BOOL)
    if name in _COMPARISONS and all(node.dtype.kind in "iu" for node in nodes):
        return _compare_integers(function, *nodes)
    if all(node.spec.weak for node in nodes):
        nodes = [_strong(node) for node in nodes]
    dtypes, result = function.resolve([_operand_type(node) for node in nodes], dtype, casting)
    return apply(function, [cast(*pair) for pair in zip(nodes, dtypes, strict=True)], result)


def apply(function: Function, operands: Sequence[Node], dtype: DType) -> Node:
    """*function* of *operands* that already have the dtypes it computes in. It gives *dtype*."""
    try:
        return make_node(Pointwise(function), operands, dtype=dtype)
    except ValueError as error:
        dtypes = ", ".join(str(operand.dtype) for operand in operands)
        raise ValueError(f"{function.name}: {error} (as {dtypes})") from None


def where(condition: Node | Scalar, x: Node | Scalar, y: Node | Scalar) -> Node:
    """*x* where *condition* is true, else *y*."""
    branches = [constant(x), constant(y)]
    dtype = common_dtype(branches)
    wraps = dtype.kind in "iu" and _where_wraps_around()
    branches = [cast(_strong(node) if wraps else node, dtype) for node in branches]
    return apply(WHERE, [cast(constant(condition), BOOL), *branches], dtype)


@functools.cache
def _where_wraps_around() -> bool:
    """Whether ``numpy.where`` wraps a Python integer that its dtype cannot hold, as before 2.5."""
    try:
        np.where(True, np.uint8(0), -1)
    except OverflowError:
        return False
    return True


def sorts_before(x: Node, y: Node) -> Node:
    """Like ``x < y``, but NaN comes last."""
    only_y_is_nan = pointwise("less", pointwise("isnan", x), pointwise("isnan", y))
    return pointwise("logical_or", pointwise("less", x, y), only_y_is_nan)


def copy(x: Node) -> Node:
    """*x* as the result of an operation, so that it gets memory of its own."""
    return apply(COPY, [x], x.dtype)


def complex_of(real: Node, imag: Node) -> Node:
    """``real + imag * 1j``, without the NaN that an infinite *imag* would give the real part."""
    finite = pointwise("multiply", imag, 1j)
    infinite = where(pointwise("greater", imag, 0), complex(0, math.inf), complex(0, -math.inf))
    other = cast(where(pointwise("isnan", imag), complex(0, math.nan), infinite), finite.dtype)
    return pointwise("add", real, where(pointwise("isfinite", imag), finite, other))


def common_dtype(nodes: Sequence[Node]) -> DType:
    """``numpy.result_type`` of *nodes*."""
    weak = {PYTHON_TYPES[node.dtype.kind] for node in nodes if node.spec.weak}
    strong = {node.dtype for node in nodes if not node.spec.weak}
    return supported_dtype(np.result_type(*strong, *(kind() for kind in weak)))


def cast(node: Node, dtype: DTypeLike) -> Node:
    """*node* converted to *dtype*. The result is never weak."""
    if node.dtype == dtype and not node.spec.weak:
        return node
    dtype = supported_dtype(dtype)
    if node.dtype.kind == "c" and dtype.kind not in "cb":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
        node = apply(FUNCTIONS["real"], [node], real_dtype(node.dtype))
    if isinstance(node.op, Constant):
        return constant(as_scalar(node.op.value, dtype)).tagged(node.tags)
    if node.spec.weak and node.dtype.kind in "iu" and dtype.kind in "iu" and node.dtype != dtype:
        least, greatest = integer_range(dtype)
        outside = [pointwise("less", node, least), pointwise("greater", node, greatest)]
        message = f"a Python integer in a compiled function is out of bounds for {dtype}"
        node = fail_if(pointwise("logical_or", *outside), OverflowError, message, node)
    return _strong(node) if node.dtype == dtype else apply(CAST, [node], dtype)


def fail_if(
    condition: Node, error: type[Exception], message: str, value: Node, culprit: Node | None = None
) -> Node:
    """*value*, with a run-time check that raises ``error(message)`` if any of *condition* is true.

    *culprit* is an integer array of offending values. The greatest for which the condition holds
    replaces ``{}`` in *message*.
    """
    if condition.size == 0:
        return value
    evidence = [condition]
    if culprit is not None:
        least = as_scalar(integer_range(culprit.dtype)[0], culprit.dtype)
        evidence.append(where(condition, culprit, least))
    return Node(Checked(error, message), [value, *map(_greatest, evidence)], value.spec)


def _greatest(node: Node) -> Node:
    op = Reduce(FUNCTIONS["maximum"], tuple(range(node.ndim)))
    return Node(op, [node], ArraySpec((), node.dtype)) if node.ndim else node


def _strong(node: Node) -> Node:
    """*node* with its dtype fixed, so that it is no longer promoted like a Python number."""
    if not node.spec.weak:
        return node
    if isinstance(node.op, Constant):
        return cast(node, node.dtype)
    return node.with_spec(node.spec._replace(weak=False))


def _operand_type(node: Node) -> OperandType:
    return PYTHON_TYPES[node.dtype.kind] if node.spec.weak and node.dtype != BOOL else node.dtype


def _compare_integers(function: Function, a: Node, b: Node) -> Node:
    """NumPy compares integers exactly, even where no dtype holds both."""
    a, b = _comparable(a, b.dtype), _comparable(b, a.dtype)
    dtype = np.result_type(a.dtype, b.dtype)
    if dtype.kind != "f" or FLOAT64 in (a.dtype, b.dtype):
        return apply(function, [cast(a, dtype), cast(b, dtype)], BOOL)
    signed, if_negative = (
        (a, function.numpy(-1, 0)) if b.dtype == UINT64 else (b, function.numpy(0, -1))
    )
    unsigned = apply(function, [cast(a, UINT64), cast(b, UINT64)], BOOL)
    return where(pointwise("less", signed, 0), bool(if_negative), unsigned)


def _comparable(node: Node, other: DType) -> Node:
    """*node* in a dtype in which it compares exactly with integers of the dtype *other*."""
    if isinstance(node.op, Constant) and isinstance(node.op.value, int):
        least, greatest = integer_range(other)
        if least <= node.op.value <= greatest:
            return cast(node, other)
        if not -(2**63) <= node.op.value < 2**64:
            return constant(np.float64(math.inf if node.op.value > 0 else -math.inf))
    return _strong(node)
