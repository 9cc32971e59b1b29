"""Every scalar operation, one row each.

A row's NumPy function supplies its name, arity, promotion and meaning. JAX finds the same name
in ``jax.numpy``. For OpenCL and C a row gives a C expression in the operands ``a``, ``b`` and ``c``
for each dtype kind (``b``ool, ``i``nt, ``u``nsigned, ``f``loat, ``c``omplex). A kind that the
row leaves out is defined in ``codegen/library``. ``codegen/functions.py`` explains
the notation.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from arrayctx.core.dtypes import DType, HostArray, integer_range
from arrayctx.ops.function import Function

#: The cost of such operations, in additions.
DIVISION, TRANSCENDENTAL = 6, 40


def _row(ufunc: np.ufunc, cost: int = 1, **c: str) -> Function:
    return Function(ufunc.__name__, ufunc, ufunc, c, cost)


def _libm(ufunc: np.ufunc, c_name: str = "") -> Function:
    """The row for a function of C's math library."""
    operands = ", ".join("ab"[: ufunc.nin])
    return _row(ufunc, TRANSCENDENTAL, f=f"{c_name or ufunc.__name__}({operands})")


def _order(ufunc: np.ufunc, symbol: str) -> Function:
    """The row for a comparison such as ``<``."""
    # Complex numbers are ordered by real part, then by imaginary part.
    lexical = (
        f"(a.x {symbol[0]} b.x && a.y == a.y && b.y == b.y) || (a.x == b.x && a.y {symbol} b.y)"
    )
    return _row(ufunc, biuf=f"a {symbol} b", c=lexical)


def _extremum(ufunc: np.ufunc, beats: str, nan_operand: str) -> Function:
    """The row for a maximum or minimum, which gives ``a`` if it *beats* ``b``.

    It also gives ``a`` if *nan_operand* is NaN. So ``"a"`` propagates NaN, and ``"b"`` ignores it.
    """
    return _row(
        ufunc,
        2,
        biuf=f"({beats}_T(a, b) | isnan_T({nan_operand})) ? a : b",
        c=f"({beats}_equal_T(a, b) | isnan_T({nan_operand})) ? a : b",
    )


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):  # Python raises where C returns infinity.
        return math.inf


def _special(function: Callable[[float], float]) -> Function:
    """The row for a function that Python's ``math`` has and NumPy lacks."""

    def on_host(x: HostArray) -> HostArray:
        return np.asarray(np.frompyfunc(function, 1, 1)(x), x.dtype)

    name = function.__name__.removeprefix("_")
    return Function(name, on_host, np.cbrt, {"f": f"{name}(a)"}, TRANSCENDENTAL)


#: Converts to the dtype of its result.
CAST = Function("astype", np.asarray, None, {})
COPY = Function("copy", np.copy, None, {"biufc": "a"}, cost=0)
WHERE = Function("where", np.where, None, {"biufc": "a ? b : c"})

_ROWS = [
    CAST,
    COPY,
    WHERE,
    # Signed overflow is undefined in C, so integers wrap around as unsigned ones.
    _row(np.add, b="a | b", iu="(U)a + (U)b", f="a + b",
         c="complex_T(a.x + b.x, a.y + b.y)"),
    _row(np.subtract, iu="(U)a - (U)b", f="a - b", c="complex_T(a.x - b.x, a.y - b.y)"),
    _row(np.multiply, b="a & b", iu="(U)a * (U)b", f="a * b"),
    _row(np.divide, DIVISION, f="a / b"),
    _row(np.floor_divide, TRANSCENDENTAL, u="b ? a / b : 0",
         f="floor_divide_from_fmod_T(a, b, fmod_T(a, b))"),
    _row(np.remainder, TRANSCENDENTAL, u="b ? a % b : 0",
         f="remainder_from_fmod_T(a, b, fmod_T(a, b))"),
    # PoCL's own fmod, built for AVX-512, is wrong or never ends if the quotient is huge.
    _row(np.fmod, TRANSCENDENTAL, i="b && b != -1 ? a % b : 0", u="b ? a % b : 0",
         f="builtin_fmod(a, b)"),
    _row(np.power, 2 * TRANSCENDENTAL, f="pow(a, b)"),
    _row(np.negative, iu="-(U)a", f="-a", c="complex_T(-a.x, -a.y)"),
    _row(np.positive, 0, biufc="a"),
    _row(np.square, iufc="multiply_T(a, a)"),
    _row(np.reciprocal, DIVISION, i="a ? 1 / a : BITS < 32 ? 0 : (U)1 << (BITS - 1)",
         u="a == 1", f="1 / a"),
    _row(np.sqrt, DIVISION, f="builtin_sqrt(a)"),
    _row(np.absolute, bu="a", i="a < 0 ? -(U)a : (U)a", f="builtin_fabs(a)", c="hypot(a.x, a.y)"),
    _row(np.fabs, f="builtin_fabs(a)"),
    _row(np.sign, 2, iu="(a > 0) - (a < 0)", f="a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a"),
    _row(np.signbit, f="as_I(a) < 0"),
    _row(np.copysign, f="builtin_copysign(a, b)"),
    _row(np.floor, biu="a", f="builtin_floor(a)"),
    _row(np.ceil, biu="a", f="builtin_ceil(a)"),
    _row(np.trunc, biu="a", f="builtin_trunc(a)"),
    _row(np.rint, f="builtin_rint(a)", c="complex_T(rint_R(a.x), rint_R(a.y))"),
    _row(np.conjugate, iuf="a", c="complex_T(a.x, -a.y)"),
    Function("real", np.real, np.absolute, {"c": "a.x"}, cost=0),
    Function("imag", np.imag, np.absolute, {"c": "a.y"}, cost=0),
    _extremum(np.maximum, "greater", nan_operand="a"),
    _extremum(np.minimum, "less", nan_operand="a"),
    _extremum(np.fmax, "greater", nan_operand="b"),
    _extremum(np.fmin, "less", nan_operand="b"),
    _row(np.equal, biuf="a == b", c="a.x == b.x && a.y == b.y"),
    _row(np.not_equal, biuf="a != b", c="a.x != b.x || a.y != b.y"),
    _order(np.less, "<"),
    _order(np.less_equal, "<="),
    _order(np.greater, ">"),
    _order(np.greater_equal, ">="),
    _row(np.isnan, biu="0", f="a != a", c="a.x != a.x || a.y != a.y"),
    _row(np.isinf, biu="0", f="fabs_T(a) == INFINITY", c="isinf_R(a.x) | isinf_R(a.y)"),
    _row(np.isfinite, biu="1", f="fabs_T(a) < INFINITY", c="isfinite_R(a.x) & isfinite_R(a.y)"),
    _row(np.logical_and, b="a & b"),
    _row(np.logical_or, b="a | b"),
    _row(np.logical_xor, b="a != b"),
    _row(np.logical_not, b="!a"),
    _row(np.bitwise_and, biu="a & b"),
    _row(np.bitwise_or, biu="a | b"),
    _row(np.bitwise_xor, biu="a ^ b"),
    _row(np.invert, b="!a", iu="~a"),
    _row(np.left_shift, iu="(U)b < BITS ? (U)a << b : 0"),
    _row(np.right_shift, iu="(U)b < BITS ? a >> b : -(a < 0)"),
    _libm(np.sin),
    _libm(np.cos),
    _libm(np.tan),
    _libm(np.arcsin, "asin"),
    _libm(np.arccos, "acos"),
    _libm(np.arctan, "atan"),
    _libm(np.arctan2, "atan2"),
    _libm(np.sinh),
    _libm(np.cosh),
    _libm(np.tanh),
    _libm(np.arcsinh, "asinh"),
    _libm(np.arccosh, "acosh"),
    _libm(np.arctanh, "atanh"),
    _libm(np.exp),
    _libm(np.exp2),
    _libm(np.expm1),
    _libm(np.log),
    _libm(np.log2),
    _libm(np.log10),
    _row(np.log1p, TRANSCENDENTAL, f="fabs_T(a) < 0x1p-60f ? a : log1p(a)"),  # PoCL loses 5e-324.
    _libm(np.cbrt),
    _libm(np.hypot),
    _special(math.erf),
    _special(math.erfc),
    _special(_lgamma),
    _row(np.logaddexp, TRANSCENDENTAL),
    _row(np.nextafter, 4),
]  # fmt: skip

FUNCTIONS = {row.name: row for row in _ROWS}


def identity_element(function: Function, dtype: DType) -> np.generic:
    """The value from which a reduction with *function* starts."""
    if function.name in ("add", "multiply"):
        return dtype.type(function.name == "multiply")
    least, greatest = (-math.inf, math.inf) if dtype.kind in "fc" else integer_range(dtype)
    bound = {"maximum": least, "minimum": greatest}[function.name]
    return dtype.type(complex(bound, bound) if dtype.kind == "c" else bound)


def may_regroup(function: Function, dtype: DType) -> bool:
    """Whether a scan or a scatter with *function* may be computed in parts that are combined.

    A floating-point product may not, because the product of a part could overflow where the whole
    product does not.
    """
    is_exact_product = function.name == "multiply" and dtype.kind in "biu"
    return is_exact_product or function.name in ("add", "maximum", "minimum")
