"""Pointwise functions that are short formulas in the functions of the operation table."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import BOOL, Casting, HostArray, inexact_dtype
from arrayctx.graph import Node, build, scopes
from arrayctx.graph.build import cast, pointwise, where
from arrayctx.graph.build import digamma as gamma
from arrayctx.graph.build.pointwise import complex_of
from arrayctx.namespace.pointwise import imag, pointwise_routine, power, real, requested_dtype
from arrayctx.namespace.routine import routine
from arrayctx.namespace.shorthand import add, divide, equal, less, multiply
from arrayctx.ops import FUNCTIONS


def _as_real(
    x: Node, name: str, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Node:
    """*x* cast to the floating dtype in which NumPy computes a function of real numbers."""
    if x.dtype.kind == "c":
        raise TypeError(f"{name}() takes real numbers, not {x.dtype}")
    return cast(x, FUNCTIONS["fabs"].resolve([x.dtype], requested_dtype(dtype), casting)[1])


@pointwise_routine()
def deg2rad(x: Node, /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind") -> Node:
    """Degrees as radians."""
    return multiply(_as_real(x, "deg2rad", dtype, casting), math.pi / 180)


@pointwise_routine()
def rad2deg(x: Node, /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind") -> Node:
    """Radians as degrees."""
    return multiply(_as_real(x, "rad2deg", dtype, casting), 180 / math.pi)


@pointwise_routine()
def heaviside(
    x1: Node, x2: Node, /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Node:
    """0 where *x1* is negative, 1 where it is positive, and *x2* where it is zero."""
    # copysign has the same promotion.
    x1, x2 = pointwise("copysign", x1, x2, dtype=requested_dtype(dtype), casting=casting).inputs
    return where(equal(x1, 0), x2, pointwise("maximum", pointwise("sign", x1), 0))


@pointwise_routine()
def float_power(
    x1: Node, x2: Node, /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Node:
    """``x1 ** x2`` in double precision."""
    signature = None, None, requested_dtype(dtype)
    *_, wide = np.float_power.resolve_dtypes(
        (x1.dtype, x2.dtype, None), signature=signature, casting=casting
    )
    return power(cast(x1, wide), cast(x2, wide))


@routine(on_scalars=True)
def sinc(x: Node) -> Node:
    """``sin(pi * x) / (pi * x)``, and 1 at zero."""
    angle = multiply(cast(x, inexact_dtype(x.dtype)), math.pi)
    # The quotient is accurate, but its derivative cancels near zero. So a series is used there.
    near = less(pointwise("absolute", angle), 0.1) if scopes.current.derivatives else equal(x, 0)
    series = build.full((), 1, angle.dtype)
    if scopes.current.derivatives:
        square = pointwise("square", where(near, angle, 0))
        for k in (10, 8, 6, 4, 2):
            series = add(multiply(multiply(square, series), -1 / (k * (k + 1))), 1)
    away = where(near, 1, angle)
    return where(near, series, divide(pointwise("sin", away), away))


@pointwise_routine(None)
def digamma(x: Node, /) -> Node:
    """The derivative of ``lgamma``."""
    return gamma.digamma(_as_real(x, "digamma"))


def _is_infinite(x: Node, infinity: float) -> Node:
    if x.dtype.kind == "c":
        raise TypeError(f"the sign of an infinity is ambiguous in {x.dtype}")
    return equal(x, infinity)


@routine(on_scalars=True)
def isposinf(x: Node, out: None = None) -> Node:
    """Where *x* is positive infinity."""
    return _is_infinite(x, math.inf)


@routine(on_scalars=True)
def isneginf(x: Node, out: None = None) -> Node:
    """Where *x* is negative infinity."""
    return _is_infinite(x, -math.inf)


@routine(on_scalars=True)
def isreal(x: Node) -> Node:
    """Where the imaginary part is zero."""
    return equal(imag(x), 0)


@routine(on_scalars=True)
def iscomplex(x: Node) -> Node:
    """Where the imaginary part is not zero."""
    return pointwise("not_equal", imag(x), 0)


@routine(weak=True)
def select(
    condlist: Sequence[Node], choicelist: Sequence[Node], default: Node | None = None
) -> Node:
    """The entry of the first choice whose condition holds, or else of *default*, which is 0."""
    if len(condlist) != len(choicelist) or not condlist:
        raise ValueError(
            f"select() needs as many choices as conditions, and at least one: it got "
            f"{len(choicelist)} and {len(condlist)}"
        )
    if wrong := [each.dtype for each in condlist if each.dtype != BOOL]:
        raise TypeError(f"the conditions of select() must be boolean, not {wrong[0]}")
    default = default or build.constant(0)
    dtype = build.common_dtype([*choicelist, default])
    result = cast(cast(default, default.dtype), dtype)
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        result = where(condition, cast(cast(choice, choice.dtype), dtype), result)
    return result


def _numpy_nan_to_num(
    x: HostArray,
    copy: bool = True,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> object:
    """NumPy's ``nan_to_num``, except that it always copies, so that all contexts agree."""
    return np.nan_to_num(x, nan=0.0 if nan is None else nan, posinf=posinf, neginf=neginf)


@pointwise_routine(_numpy_nan_to_num)
def nan_to_num(
    x: Node,
    copy: bool = True,
    nan: Node | None = None,
    posinf: Node | None = None,
    neginf: Node | None = None,
) -> Node:
    """*x* with NaN and the infinities replaced: by default by 0, and the extreme finite numbers."""
    x = cast(x, x.dtype)
    if x.dtype.kind not in "fc":
        return x
    if x.dtype.kind == "c":
        parts = [nan_to_num(part, copy, nan, posinf, neginf) for part in (real(x), imag(x))]
        # Finite entries stay as they are, so that their zeros keep their signs.
        return where(pointwise("isfinite", x), x, complex_of(*parts))
    largest = float(np.finfo(x.dtype.name).max)
    result = x
    for condition, given, default in [
        (pointwise("isnan", x), nan, 0.0),
        (isposinf(x), posinf, largest),
        (isneginf(x), neginf, -largest),
    ]:
        result = where(condition, cast(given or build.constant(default), x.dtype), result)
    return result
