"""Pointwise functions: those of the operation table, and those composed of them."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import FLOAT64, Casting, DType, integer_range, supported_dtype
from arrayctx.graph import Constant, Node, build, scopes
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.build.pointwise import complex_of
from arrayctx.namespace.routine import Routine, Table, routine, unless_given
from arrayctx.ops import FUNCTIONS

#: Small whole and half powers are multiplied out, which is far quicker and within a few ulp.
MAX_MULTIPLIED_POWER = 8

pointwise_routine = functools.partial(routine, weak=True, on_scalars=True)


def requested_dtype(dtype: DTypeLike | None) -> DType | None:
    """The ``dtype=`` argument of a ufunc as a supported dtype, or None if none was given."""
    return None if dtype is None else supported_dtype(dtype)


def ufunc(name: str) -> Routine[..., Node]:
    """The routine for a row of the operation table."""
    row = FUNCTIONS[name]

    def unary(
        x: Node, /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
    ) -> Node:
        return pointwise(name, x, dtype=requested_dtype(dtype), casting=casting)

    def binary(
        x1: Node, x2: Node, /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
    ) -> Node:
        return pointwise(name, x1, x2, dtype=requested_dtype(dtype), casting=casting)

    assert row.promotes_like is not None
    function: Callable[..., Node] = unary if row.promotes_like.nin == 1 else binary
    function.__doc__ = f"``{name}`` of each entry."
    numpy_function = row.numpy if isinstance(row.numpy, np.ufunc) else None
    return Routine(name, function, numpy_function, weak=True, on_scalars=True)


@pointwise_routine()
def reciprocal(
    x: Node, /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Node:
    """``1 / x``, in the dtype of *x*."""
    result = pointwise("reciprocal", x, dtype=requested_dtype(dtype), casting=casting)
    if result.dtype.kind != "c":
        return result
    with np.errstate(all="ignore"):
        at_zero = complex(np.reciprocal(0j))  # Its real part is NaN before NumPy 2.6, and then inf.
    if math.isnan(at_zero.real):
        return result
    return build.where(pointwise("equal", cast(x, result.dtype), 0), at_zero, result)


@pointwise_routine()
def power(
    x1: Node, x2: Node, /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Node:
    """``x1 ** x2``. An integer to a negative integer power is an error."""
    result = pointwise("power", x1, x2, dtype=requested_dtype(dtype), casting=casting)
    base, exponent = result.inputs
    known = exponent.op.value if isinstance(exponent.op, Constant) else None
    if result.dtype.kind == "i" and result.size:
        message = "Integers to negative integer powers are not allowed."
        if known is None:
            return build.fail_if(pointwise("less", exponent, 0), ValueError, message, result)
        if known.real < 0:
            raise ValueError(message)
    if known is None or result.dtype.kind == "c":
        return result
    if known == 0.5:
        return pointwise("sqrt", base)
    if 2 * known.real in range(1 - MAX_MULTIPLIED_POWER, MAX_MULTIPLIED_POWER, 2):
        # pow() treats -0.0 as 0.0 and -inf as inf, which sqrt() does not.
        size = build.where(pointwise("equal", base, -math.inf), math.inf, pointwise("add", base, 0))
        root, whole = zero_derivative_at_zero(pointwise("sqrt", size), size), int(abs(known.real))
        raised = pointwise("multiply", _multiplied(size, whole), root) if whole else root
        return raised if known.real > 0 else pointwise("reciprocal", raised)
    if known in range(-MAX_MULTIPLIED_POWER // 2, MAX_MULTIPLIED_POWER + 1) and known != 0:
        factor = base if known.real > 0 else pointwise("reciprocal", base)
        return _multiplied(factor, abs(int(known.real)))
    return result


def zero_derivative_at_zero(value: Node, size: Node) -> Node:
    """*value*, with a derivative of 0 wherever *size* is 0. There *value* must be 0 too.

    Without this, the derivative of a root or a norm at zero would be infinite or NaN.
    """
    return (
        build.where(pointwise("equal", size, 0), 0, value) if scopes.current.derivatives else value
    )


def _multiplied(x: Node, times: int) -> Node:
    """``x ** times``, by repeated squaring."""
    if times == 1:
        return x
    square = pointwise("square", _multiplied(x, times // 2))
    return pointwise("multiply", square, x) if times % 2 else square


@pointwise_routine(operator.pow)
def power_operator(x1: Node, x2: Node, /) -> Node:
    """The operator ``**``. As in NumPy, some Python exponents call ``square`` and the like."""
    known = (
        x2.op.value if isinstance(x2.op, Constant) and x2.spec.weak and not x1.spec.weak else None
    )
    if type(known) is int and known == 2:
        return pointwise("square", x1)
    if x1.dtype.kind == "c" and (type(known), known) in [(int, -1), (float, 0.5)]:
        return pointwise("sqrt", x1) if known == 0.5 else reciprocal(x1)
    return power(x1, x2)


@pointwise_routine()
def divmod_(
    x1: Node, x2: Node, /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> tuple[Node, Node]:
    """``(x1 // x2, x1 % x2)``."""
    apply = functools.partial(pointwise, dtype=requested_dtype(dtype), casting=casting)
    return apply("floor_divide", x1, x2), apply("remainder", x1, x2)


@pointwise_routine(unless_given(np.where, "size", "fill_value"))
def where(
    condition: Node,
    x: Node | None = None,
    y: Node | None = None,
    /,
    *,
    size: SupportsIndex | None = None,
    fill_value: Table | None = None,
) -> Node | tuple[Node, ...]:
    """*x* where *condition* is true, and *y* elsewhere. Without those two, it is ``nonzero``."""
    if x is None and y is None:
        from arrayctx.namespace.selecting import nonzero

        return nonzero(condition, size=size, fill_value=fill_value)
    if x is None or y is None or size is not None or fill_value is not None:
        raise ValueError("where takes both x and y, or else neither and perhaps a size")
    return build.where(condition, x, y)


@routine(on_scalars=True)
def real(val: Node) -> Node:
    """The real part."""
    return pointwise("real", val) if val.dtype.kind == "c" else val


@routine(on_scalars=True)
def imag(val: Node) -> Node:
    """The imaginary part."""
    return pointwise("imag", val) if val.dtype.kind == "c" else build.full(val.shape, 0, val.dtype)


@routine(on_scalars=True)
def angle(z: Node, deg: bool = False) -> Node:
    """The angle between a complex number and the positive real axis."""
    result = pointwise("arctan2", imag(z) if z.dtype.kind == "c" else 0, real(z))
    return pointwise("multiply", result, 180 / math.pi) if deg else result


@pointwise_routine()
def clip(
    a: Node,
    a_min: Node | None = None,
    a_max: Node | None = None,
    out: None = None,
    *,
    min: Node | None = None,
    max: Node | None = None,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Node:
    """*a* limited to an interval. A bound that is None does not apply."""
    if (a_min or a_max) and (min or max):
        raise ValueError("clip() takes either a_min and a_max, or min and max")
    a = cast(a, a.dtype)
    given = {"maximum": a_min or min, "minimum": a_max or max}
    bounds = {
        name: each for name, each in given.items() if each and not _never_binds(name, each, a)
    }
    apply = functools.partial(pointwise, dtype=requested_dtype(dtype), casting=casting)
    result = a if dtype is not None else cast(a, build.common_dtype([a, *bounds.values()]))
    for name, bound in bounds.items():
        result = apply(name, result, _clamped_to_dtype(name, bound, a))
    return result if bounds else apply("positive", result)


def _never_binds(function: str, bound: Node, a: Node) -> bool:
    """Whether *bound* is a Python integer that no value of the dtype of *a* can exceed."""
    if not (
        a.dtype.kind in "iu" and isinstance(bound.op, Constant) and type(bound.op.value) is int
    ):
        return False
    least, greatest = integer_range(a.dtype)
    return bound.op.value <= least if function == "maximum" else bound.op.value >= greatest


def _clamped_to_dtype(function: str, bound: Node, a: Node) -> Node:
    """Clamp a Python integer *bound* that is only known at run time to the range of *a*'s dtype.

    A bound beyond that range clips nothing, and must not overflow when it is cast.
    """
    kinds = {a.dtype.kind, bound.dtype.kind}
    if isinstance(bound.op, Constant) or not (bound.spec.weak and kinds <= {"i", "u"}):
        return bound
    least, greatest = zip(integer_range(a.dtype), integer_range(bound.dtype), strict=True)
    limit = max(least) if function == "maximum" else min(greatest)
    tightened = pointwise(function, cast(bound, bound.dtype), limit)
    return tightened.with_spec(tightened.spec._replace(weak=True))


@routine(on_scalars=True)
def round_(a: Node, decimals: SupportsIndex = 0, out: None = None) -> Node:
    """*a* rounded to *decimals* places, with ties to even."""
    places = operator.index(decimals)
    if a.dtype.kind in "iu":
        return a if places >= 0 else cast(round_(cast(a, FLOAT64), places), a.dtype)
    if places == 0:
        return pointwise("rint", a)
    if a.dtype.kind == "b":
        raise TypeError(f"round() cannot scale {a.spec} to {places} decimals: convert it first")
    if a.dtype.kind == "c":
        return complex_of(round_(real(a), places), round_(imag(a), places))
    there, back = ("multiply", "divide") if places > 0 else ("divide", "multiply")
    scale = 10.0 ** abs(places) if abs(places) <= sys.float_info.max_10_exp else math.inf
    return pointwise(back, pointwise("rint", pointwise(there, a, scale)), scale)


@pointwise_routine()
def isclose(
    a: Node, b: Node, rtol: Node | None = None, atol: Node | None = None, equal_nan: bool = False
) -> Node:
    """Whether ``abs(a - b) <= atol + rtol * abs(b)``. The defaults are 1e-5 and 1e-8."""
    if b.dtype.kind not in "fc":
        b = as_weak(cast(b, FLOAT64)) if b.spec.weak else cast(b, FLOAT64)
    size = pointwise("absolute", b)
    allowed = pointwise("add", atol or 1e-8, pointwise("multiply", rtol or 1e-5, size))
    distance = pointwise("absolute", pointwise("subtract", a, b))
    near = pointwise(
        "less_equal", distance, as_weak(allowed) if b.spec.weak and not allowed.ndim else allowed
    )
    close = pointwise(
        "logical_or",
        pointwise("logical_and", near, pointwise("isfinite", b)),
        pointwise("equal", a, b),
    )
    return pointwise("logical_or", close, both_nan(a, b)) if equal_nan else close


def both_nan(a: Node, b: Node) -> Node:
    """Where *a* and *b* are both NaN."""
    return pointwise("logical_and", pointwise("isnan", a), pointwise("isnan", b))


def as_weak(node: Node) -> Node:
    """A 0-d *node* as a placeholder for a Python number."""
    if isinstance(node.op, Constant):
        return build.constant(np.asarray(node.op.value).item())
    return node.with_spec(node.spec._replace(weak=True))
