"""Functions and sums of complex numbers, in terms of real ones that a CPU's compiler vectorises."""

from __future__ import annotations

from arrayctx.core.dtypes import BOOL, real_dtype
from arrayctx.graph import Constant, Pointwise
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Reduction, call, number
from arrayctx.loopir.intrinsics import (
    FROM_ANGLE,
    FROM_PARTS,
    INLINE,
    INLINE_COMPLEX,
    TIMES_LOGARITHM,
)
from arrayctx.ops import FUNCTIONS

#: NumPy computes an integer power below this by repeated multiplication.
MULTIPLIED_POWERS = 100

_NAMES = {"absolute", *FROM_ANGLE, *INLINE_COMPLEX}


def by_parts(expr: Expr) -> Expr:
    """*expr*, whose first argument is complex, without a branch or a call of the math library."""
    if isinstance(expr.op, Reduction) and expr.op.function.name == "add":
        sums = (Expr(expr.op, [part], part.dtype) for part in _parts(*expr.args))
        return call(FROM_PARTS, *sums, dtype=expr.dtype)
    if not isinstance(expr.op, Pointwise):
        return expr
    if (name := expr.op.function.name) == "power" and isinstance(op := expr.args[1].op, Constant):
        return _power(expr.args[0], complex(op.value)) or expr
    return _applied(name, *expr.args) if name in _NAMES else expr


def _applied(name: str, a: Expr, *others: Expr) -> Expr:
    if name in INLINE_COMPLEX:
        return call(INLINE_COMPLEX[name], a, *others)
    x, y = _parts(a)
    if name == "absolute":
        return call(INLINE["hypot"], x, y)
    angle = x if name in ("sin", "cos", "tan") else y
    return call(FROM_ANGLE[name], call(FUNCTIONS["cos"], angle), call(FUNCTIONS["sin"], angle), a)


def _parts(a: Expr) -> list[Expr]:
    return [call(FUNCTIONS[part], a, dtype=real_dtype(a.dtype)) for part in ("real", "imag")]


def _power(a: Expr, exponent: complex) -> Expr | None:
    """``a ** exponent`` as ``complex.c`` computes it. None if *exponent* is 0 or not finite."""
    if not 0 < abs(exponent.real) + abs(exponent.imag) < float("inf"):
        return None
    if exponent.imag or exponent.real % 1 or abs(exponent.real) >= MULTIPLIED_POWERS:
        value = _applied(
            "exp", call(TIMES_LOGARITHM, _applied("log", a), number(exponent, a.dtype))
        )
    else:
        value = _multiplied(a, int(exponent.real))
    x, y = (call(FUNCTIONS["absolute"], part) for part in _parts(a))
    size = call(FUNCTIONS["add"], x, y)
    is_zero = call(FUNCTIONS["equal"], size, number(0, size.dtype), dtype=BOOL)
    at_zero = number(0 if exponent.real > 0 else complex("nan+nanj"), a.dtype)
    pairs = zip(_parts(at_zero), _parts(value), strict=True)
    return call(FROM_PARTS, *(ix.select(is_zero, *each) for each in pairs), dtype=a.dtype)


def _multiplied(a: Expr, times: int) -> Expr:
    """``a ** times``, by repeated squaring."""
    multiply, one = FUNCTIONS["multiply"], number(1, a.dtype)
    if 1 <= times <= 3:
        return a if times == 1 else call(multiply, a, _multiplied(a, times - 1))
    result = one
    for bit in range(times.bit_length()):
        result = call(multiply, result, a) if abs(times) >> bit & 1 else result
        a = call(multiply, a, a)
    return _applied("divide", one, result) if times < 0 else result
