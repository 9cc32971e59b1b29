"""The derivative of each scalar operation whose result is a real or complex number.

An entry has one formula for each operand. The formula gives the tangent of the result from the
tangent ``t`` of that operand, and must be linear in ``t``. It is a Python expression, which may use
the operands ``a`` and ``b``, the result ``y``, the constant ``half`` in the result's dtype, the
functions of the table, and ``digamma``. An empty formula means zero. At ties and kinks, the
conventions are JAX's.
"""

_EXTREMUM = (
    "where(a == y, t * where(b == y, half, 1), 0)",
    "where(b == y, t * where(a == y, half, 1), 0)",
)
#: The logistic function, in a form whose own derivatives do not overflow.
_LOGISTIC = "t * exp(-logaddexp(0, where(logical_and(isinf(a), a == b), 0, {})))"
_MODULUS = ("where(a >= 0, t, -t)",)

DERIVATIVES: dict[str, tuple[str, ...]] = {
    "add": ("t", "t"),
    "subtract": ("t", "-t"),
    "multiply": ("t * b", "a * t"),
    "divide": ("t / b", "-(t / b * y)"),
    "floor_divide": ("", ""),
    "remainder": ("t", "t * -floor_divide(a, b)"),
    "fmod": ("t", "t * rint((y - a) / b)"),
    "power": (
        "t * (b * power(a, where(logical_and(a == 0, b == 0), 1, b - 1)))",
        "t * (y * log(where(a == 0, 1, a)))",
    ),
    "negative": ("-t",),
    "positive": ("t",),
    "copy": ("t",),
    "square": ("t * (2 * a)",),
    "reciprocal": ("t * -(y * y)",),
    "sqrt": ("t / (2 * y)",),
    "cbrt": ("t / (3 * y * y)",),
    "hypot": ("t * (a / where(y == 0, 1, y))", "t * (b / where(y == 0, 1, y))"),
    "absolute": _MODULUS,
    "fabs": _MODULUS,
    "copysign": ("where(signbit(a) == signbit(b), t, -t)", ""),
    "sign": ("",),
    "floor": ("",),
    "ceil": ("",),
    "trunc": ("",),
    "rint": ("",),
    "conjugate": ("conjugate(t)",),
    "real": ("real(t)",),
    "imag": ("imag(t)",),
    "maximum": _EXTREMUM,
    "minimum": _EXTREMUM,
    "fmax": _EXTREMUM,
    "fmin": _EXTREMUM,
    "sin": ("t * cos(a)",),
    "cos": ("t * -sin(a)",),
    "tan": ("t * (1 + y * y)",),
    "arcsin": ("t / sqrt((1 - a) * (1 + a))",),
    "arccos": ("t / -sqrt((1 - a) * (1 + a))",),
    "arctan": ("t / (1 + a * a)",),
    "arctan2": ("t * (b / (a * a + b * b))", "t * (-a / (a * a + b * b))"),
    "sinh": ("t * cosh(a)",),
    "cosh": ("t * sinh(a)",),
    "tanh": ("t * ((1 - y) * (1 + y))",),
    "arcsinh": ("t / sqrt(a * a + 1)",),
    "arccosh": ("t / (sqrt(a - 1) * sqrt(a + 1))",),
    "arctanh": ("t / ((1 - a) * (1 + a))",),
    "exp": ("t * y",),
    "exp2": ("t * (y * 0.6931471805599453)",),
    "expm1": ("t * exp(a)",),
    "log": ("t / a",),
    "log2": ("t / (a * 0.6931471805599453)",),
    "log10": ("t / (a * 2.302585092994046)",),
    "log1p": ("t / (a + 1)",),
    "erf": ("t * (1.1283791670955126 * exp(-(a * a)))",),
    "erfc": ("t * (-1.1283791670955126 * exp(-(a * a)))",),
    "lgamma": ("t * digamma(a)",),
    "logaddexp": (_LOGISTIC.format("b - a"), _LOGISTIC.format("a - b")),
    "nextafter": ("t", ""),
}

#: Where a complex operand needs another formula.
COMPLEX_DERIVATIVES: dict[str, tuple[str, ...]] = {
    "absolute": ("real(t * (conjugate(a) / where(y == 0, 1, y)))",),
    "sign": ("(t - y * real(t * conjugate(y))) / where(a == 0, 1, absolute(a))",),
}
