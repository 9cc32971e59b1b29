"""Divisions and conversions of integers, in forms for which a CPU has vector instructions."""

from __future__ import annotations

from arrayctx.core.dtypes import FLOAT64, INT64
from arrayctx.graph import Constant, Pointwise
from arrayctx.loopir.expr import Expr, Lookup, Running, call, convert, number, subexpressions
from arrayctx.loopir.intrinsics import BY_POSITIVE, DOUBLE_BY_HALVES, LONG_BY_HALVES
from arrayctx.loopir.kernel import Nest
from arrayctx.ops import CAST, FUNCTIONS

#: AVX-512 has instructions that convert between int64 and float64, and AVX2 has none.
AVX2_BYTES, AVX512_BYTES = 32, 64
#: Up to this divisor, ``divisor * 2**31`` is small enough for float64 to find a quotient exactly.
MAX_FLOAT_DIVISOR = 1 << 18


def by_constant_divisor(expr: Expr) -> Expr:
    """A division by a positive constant as a shift or a mask, or else without needless tests."""
    name = expr.op.function.name if isinstance(expr.op, Pointwise) else ""
    if name not in BY_POSITIVE or not isinstance(op := expr.args[1].op, Constant):
        return expr
    if (divisor := int(op.value.real)) <= 0:
        return expr
    if divisor.bit_count() > 1:
        return call(BY_POSITIVE[name], *expr.args) if expr.dtype.kind == "i" else expr
    if name == "remainder":
        return _apply("bitwise_and", expr.args[0], divisor - 1)
    return _apply("right_shift", expr.args[0], divisor.bit_length() - 1)


def with_vector_integers(nest: Nest, vector_bytes: int) -> Nest:
    """*nest* without the operations on int64 that would keep its loops from being vectorised."""
    if vector_bytes == AVX512_BYTES:
        return nest.rewritten(_remainder_in_floats)
    # In a loop that stays scalar anyway, the instructions for single numbers are quicker.
    values = subexpressions(each.value for each in nest.assignments)
    is_scalar = any(isinstance(x.op, Lookup | Running) and x.loops for x in values)
    if vector_bytes != AVX2_BYTES or is_scalar or not any(map(_is_conversion, nest.subexpressions)):
        return nest
    return nest.rewritten(_remainder_in_floats).rewritten(_conversion_by_halves)


def _apply(name: str, a: Expr, b: Expr | float) -> Expr:
    return call(FUNCTIONS[name], a, b if isinstance(b, Expr) else number(b, a.dtype))


def _remainder_in_floats(expr: Expr) -> Expr:
    """An int64's remainder by a small constant. Each step but the estimated quotient is exact."""
    if expr.op != Pointwise(BY_POSITIVE["remainder"]) or expr.dtype != INT64:
        return expr
    x, op = expr.args[0], expr.args[1].op
    if not (isinstance(op, Constant) and (divisor := int(op.value.real)) <= MAX_FLOAT_DIVISOR):
        return expr
    high = convert(_apply("right_shift", x, 32), FLOAT64)
    low = convert(_apply("bitwise_and", x, 2**32 - 1), FLOAT64)
    congruent = _apply("add", _apply("multiply", high, 2**32 % divisor), low)
    # The half keeps the quotient further from a whole number than rounding can move it.
    quotient = call(
        FUNCTIONS["floor"], _apply("multiply", _apply("add", congruent, 0.5), 1 / divisor)
    )
    return convert(_apply("subtract", congruent, _apply("multiply", quotient, divisor)), INT64)


def _is_conversion(expr: Expr) -> bool:
    """Whether *expr* is a cast within a loop, from int64 to float64 or from a float to int64."""
    if expr.op != Pointwise(CAST) or not expr.loops:
        return False
    source = expr.args[0].dtype
    return (source, expr.dtype) == (INT64, FLOAT64) or (source.kind, expr.dtype) == ("f", INT64)


def _conversion_by_halves(expr: Expr) -> Expr:
    if not _is_conversion(expr):
        return expr
    (x,) = expr.args
    if expr.dtype == INT64:
        return call(LONG_BY_HALVES, x, dtype=INT64)
    return call(DOUBLE_BY_HALVES, x, dtype=FLOAT64)
