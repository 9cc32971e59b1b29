"""Scalar functions that only loop schedules bring in. No graph has them.

Most are defined in ``codegen/library``, under the name that they are given here.
"""

from __future__ import annotations

import numpy as np

from arrayctx.core.dtypes import INT64
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Lookup, call, convert
from arrayctx.ops import FUNCTIONS, Function

#: Steps of sums and contractions, which the compiler may reorder and fuse.
ADD_ANY_ORDER = Function("add_any_order", np.add, None, {})
MULTIPLY_ADD = Function("multiply_add", lambda a, b, c: a * b + c, None, {})

#: Starts to fetch the element that its argument names, which need not exist. Its value means
#: nothing.
PREFETCH = Function("prefetch", np.isnan, None, {})

#: ``usual_index(i, n)`` moves *i* into ``range(n)``, by a branch that is seldom taken.
USUAL_INDEX = Function("usual_index", np.mod, None, {})
#: ``minimum_if_outside(least, i, n)`` takes *i* into account only if it is not in ``range(n)``.
IF_OUTSIDE = {
    name: Function(f"{name}_if_outside", FUNCTIONS[name].numpy, None, {})
    for name in ("minimum", "maximum")
}

#: Forms of math functions that have no branch or call, and so can be vectorised.
INLINE = {
    name: Function(f"inline_{name}", FUNCTIONS[name].numpy, None, {}, FUNCTIONS[name].cost // 2)
    for name in (
        "exp", "exp2", "expm1", "sinh", "cosh", "tanh", "log", "log2", "log10", "log1p", "power",
        "cbrt", "hypot", "arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh",
        "erf", "erfc", "logaddexp",
    )
}  # fmt: skip
#: The same for complex numbers.
INLINE_COMPLEX = {
    "log": INLINE["log"],
    **{
        name: Function(f"inline_{name}", FUNCTIONS[name].numpy, None, {}, cost)
        for name, cost in [("sqrt", 30), ("divide", 12), ("reciprocal", 12)]
    },
}
#: Functions of a complex number, which are also given the cosine and the sine of one of its parts.
FROM_ANGLE = {
    name: Function(f"{name}_from_angle", FUNCTIONS[name].numpy, None, {}, cost=20)
    for name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")
}
#: The product in a complex power, ``b * log(a)``, with C's treatment of infinities.
TIMES_LOGARITHM = Function("times_logarithm", np.multiply, None, {}, cost=2)
#: Divisions of floats, which are also given the ``fmod`` of their arguments.
FROM_FMOD = {
    name: Function(f"{name}_from_fmod", FUNCTIONS[name].numpy, None, {}, cost=8)
    for name in ("remainder", "floor_divide")
}
#: Divisions of signed integers by a divisor that is known to be positive.
BY_POSITIVE = {
    name: Function(f"{name}_by_positive", FUNCTIONS[name].numpy, None, {}, cost=6)
    for name in ("remainder", "floor_divide")
}
#: Conversions from and to int64, for vectors that have no instruction for them.
DOUBLE_BY_HALVES = Function("double_by_halves", np.asarray, None, {}, cost=2)
LONG_BY_HALVES = Function("long_by_halves", np.asarray, None, {}, cost=2)
#: A float's *rank* is an integer that sorts as the float does, with NaN at the end that wins.
RANKS = {
    name: Function(f"rank_for_{name}", np.asarray, None, {}) for name in ("maximum", "minimum")
}
FROM_RANK = Function("from_rank", np.asarray, None, {})
#: A complex number from its two parts.
FROM_PARTS = Function("complex", lambda x, y: x + 1j * y, None, {}, cost=0)

#: The functions of real numbers that need a math library for some arguments. No compiler vectorises
#: a loop around such a call, but each has a form that takes vectors.
LIBRARY_CALLS = frozenset(FUNCTIONS[name] for name in ("sin", "cos", "tan", "fmod"))


def branching(expr: Expr) -> Expr:
    """A lookup that makes its index safe by a branch. Any other *expr* stays as it is."""
    if not isinstance(op := expr.op, Lookup) or op.in_bounds:
        return expr
    safe = call(USUAL_INDEX, convert(expr.args[0], INT64), ix.fixed(op.length))
    return ix.lookup(safe, op.length, True)
