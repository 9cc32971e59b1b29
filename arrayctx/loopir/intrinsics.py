"""Scalar functions that only loop schedules bring in. No graph has them."""

from __future__ import annotations

import numpy as np

from arrayctx.core.dtypes import INT64
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Lookup, call, convert
from arrayctx.ops import FUNCTIONS, Function

#: Steps of sums and contractions, which the compiler may reorder and fuse.
ADD_ANY_ORDER = Function("add_any_order", np.add, None, {})
MULTIPLY_ADD = Function("multiply_add", lambda a, b, c: a * b + c, None, {})

#: Starts to fetch the entry that its argument names, which need not exist. Its value means nothing.
PREFETCH = Function("prefetch", np.isnan, None, {})

#: An index made safe for a length, by a branch that is seldom taken.
USUAL_INDEX = Function("usual_index", np.mod, None, {})
#: Steps of a search for an extreme, which by such a branch skip an index that suits a length.
IF_OUTSIDE = {
    name: Function(f"{name}_if_outside", FUNCTIONS[name].numpy, None, {})
    for name in ("minimum", "maximum")
}

#: Forms of functions, and of the search for an extreme, that a CPU's compiler vectorises.
INLINE = {
    name: Function(f"inline_{name}", FUNCTIONS[name].numpy, None, {}, FUNCTIONS[name].cost // 2)
    for name in (
        "exp", "exp2", "expm1", "sinh", "cosh", "tanh", "log", "log2", "log10", "log1p", "power",
        "cbrt", "hypot", "arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh",
        "erf", "erfc", "logaddexp",
    )
}  # fmt: skip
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
TIMES_LOGARITHM = Function("times_logarithm", np.multiply, None, {}, cost=2)
FROM_FMOD = {
    name: Function(f"{name}_from_fmod", FUNCTIONS[name].numpy, None, {}, cost=8)
    for name in ("remainder", "floor_divide")
}
BY_POSITIVE = {
    name: Function(f"{name}_by_positive", FUNCTIONS[name].numpy, None, {}, cost=6)
    for name in ("remainder", "floor_divide")
}
#: Conversions from and to int64, for vectors that have no instruction for them.
DOUBLE_BY_HALVES = Function("double_by_halves", np.asarray, None, {}, cost=2)
LONG_BY_HALVES = Function("long_by_halves", np.asarray, None, {}, cost=2)
RANKS = {
    name: Function(f"rank_for_{name}", np.asarray, None, {}) for name in ("maximum", "minimum")
}
#: A complex number of two real ones.
FROM_PARTS = Function("complex", lambda x, y: x + 1j * y, None, {}, cost=0)
FROM_RANK = Function("from_rank", np.asarray, None, {})

#: The functions of real numbers that need a math library for some arguments. No compiler vectorises
#: a loop around such a call, but each has a form that takes vectors.
LIBRARY_CALLS = frozenset(FUNCTIONS[name] for name in ("sin", "cos", "tan", "fmod"))


def branching(expr: Expr) -> Expr:
    """A lookup that makes its index safe by a branch. Any other *expr* stays as it is."""
    if not isinstance(op := expr.op, Lookup) or op.in_bounds:
        return expr
    safe = call(USUAL_INDEX, convert(expr.args[0], INT64), ix.fixed(op.length))
    return ix.lookup(safe, op.length, True)
