"""Differences, integrals, interpolation and convolution of sampled functions, and polynomials."""

from __future__ import annotations

import functools
import math
from typing import Literal, SupportsIndex

from arrayctx.core.dtypes import COMPLEX128, FLOAT64, inexact_dtype
from arrayctx.core.shapes import AxesLike, one_axis, several_axes
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise, where
from arrayctx.namespace.arranging import atleast_rank
from arrayctx.namespace.indexing import searchsorted
from arrayctx.namespace.joining import diff, pad, unstack
from arrayctx.namespace.pointwise import as_weak
from arrayctx.namespace.products import conjugated
from arrayctx.namespace.reductions import sum_
from arrayctx.namespace.routine import Table, routine
from arrayctx.namespace.shape import flip
from arrayctx.namespace.shorthand import (
    add,
    both,
    divide,
    either,
    equal,
    isnan,
    less,
    multiply,
    subtract,
)
from arrayctx.namespace.sorting import argsort

Mode = Literal["full", "same", "valid"]

#: A convolution with at most this many weights is a sum of shifted slices, which fuses.
MAX_UNROLLED_WEIGHTS = 16


def _part(x: Node, axis: int, start: int | None, stop: int | None) -> Node:
    return build.slice_axis(x, axis, slice(start, stop))


def _along(vector: Node, axis: int, ndim: int) -> Node:
    """*vector* with the shape in which it broadcasts along one of *ndim* axes."""
    return build.reshape(vector, (vector.size, *[1] * (ndim - axis - 1)))


@routine(weak=True)
def gradient(
    f: Node, *varargs: Table, axis: AxesLike = None, edge_order: Literal[1, 2] = 1
) -> Node | tuple[Node, ...]:
    """The derivative along each axis, by central differences inside and one-sided ones at the ends.

    *varargs* is one spacing for all axes, or for each axis a spacing or a vector of coordinates.
    """
    axes = several_axes(axis, f.ndim)
    spacings = varargs or (build.constant(1.0),)
    if len(spacings) == 1 and spacings[0].ndim == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient() got {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order}")
    f = cast(f, f.dtype if f.dtype.kind == "b" else inexact_dtype(f.dtype))
    slopes = [_slopes(f, k, h, edge_order) for k, h in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Node, axis: int, spacing: Node, edge_order: int) -> Node:
    """The derivative of *f* along one axis."""
    length = f.shape[axis]
    if spacing.shape not in ((), (length,)):
        raise ValueError(
            f"gradient: coordinates of shape {spacing.shape} do not fit an axis of length {length}"
        )
    if length <= edge_order:
        raise ValueError(f"gradient: an axis of length {length} is too short for its edges")
    if spacing.ndim:
        spacing = _along(diff(cast(spacing, inexact_dtype(spacing.dtype))), axis, f.ndim)

    def width(start: int | None, stop: int | None) -> Node:
        return _part(spacing, 0, start, stop) if spacing.ndim else spacing

    def secant(start: int, stop: int, reach: int, run: Node) -> Node:
        rise = subtract(_part(f, axis, start + reach, stop + reach), _part(f, axis, start, stop))
        return divide(rise, run)

    def parabola(start: int, stop: int, at: int) -> Node:
        weights = _parabola_weights(width(start, stop), width(start + 1, stop + 1), at)
        terms = [multiply(w, _part(f, axis, start + k, stop + k)) for k, w in enumerate(weights)]
        return functools.reduce(add, terms)

    if spacing.ndim:
        inside = parabola(0, length - 2, 1)
    else:
        inside = secant(0, length - 2, 2, _weak_like(spacing, multiply(spacing, 2.0)))
    if edge_order == 2:
        first, last = parabola(0, 1, 0), parabola(length - 3, length - 2, 2)
    else:
        first, last = (secant(k, k + 1, 1, width(k, k + 1)) for k in (0, length - 2))
    return cast(build.concatenate([first, inside, last], axis), f.dtype)


def _weak_like(spacing: Node, value: Node) -> Node:
    """*value*, made weak if the *spacing* that it was computed from is a Python number."""
    return as_weak(value) if spacing.spec.weak else value


def _parabola_weights(h1: Node, h2: Node, at: int) -> list[Node]:
    """The weights of three values in the slope of the parabola through them.

    The points are *h1* and *h2* apart, and the slope is taken at the point numbered *at*.
    """
    if h1.ndim == 0:
        factors = (0.5, -2.0, 1.5) if at else (-1.5, 2.0, -0.5)
        return [_weak_like(h1, divide(factor, h1)) for factor in factors]
    span, negative = add(h1, h2), functools.partial(pointwise, "negative")
    numerators = [
        (negative(add(multiply(2, h1), h2)), span, negative(h1)),
        (negative(h2), subtract(h2, h1), h1),
        (h2, negative(span), add(multiply(2, h2), h1)),
    ][at]
    return list(map(divide, numerators, [multiply(h1, span), multiply(h1, h2), multiply(h2, span)]))


@routine(weak=True)
def trapezoid(
    y: Node, x: Table | None = None, dx: Node | None = None, axis: SupportsIndex = -1
) -> Node:
    """The integral along an axis by the trapezoidal rule, over the points *x* or in steps *dx*."""
    along = one_axis(axis, y.ndim)
    widths = dx or build.constant(1.0)
    if x:
        widths = _along(diff(x), along, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    heights = add(_part(y, along, 1, None), _part(y, along, None, -1))
    return sum_(divide(multiply(widths, heights), 2.0), axis)


@routine()
def interp(
    x: Node,
    xp: Table,
    fp: Table,
    left: Node | None = None,
    right: Node | None = None,
    period: Node | None = None,
) -> Node:
    """Interpolate linearly between the points ``(xp, fp)``, at *x*. *xp* must be increasing."""
    if xp.ndim != 1 or xp.shape != fp.shape or not (xp.size or x.size == 0):
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, and not empty, but have the shapes "
            f"{xp.shape} and {fp.shape}"
        )
    if "c" in (x.dtype.kind, xp.dtype.kind):
        raise TypeError("interp: x and xp must be real")
    x, xp = cast(x, FLOAT64), cast(xp, FLOAT64)
    fp = cast(fp, COMPLEX128 if fp.dtype.kind == "c" else FLOAT64)
    if x.size == 0:
        return cast(x, fp.dtype)
    if period:
        x, xp, fp = _periodic(x, xp, fp, period)
        left = right = None
    (first_x, last_x), (first_f, last_f) = (
        [build.reshape(_part(v, 0, *end), ()) for end in ((0, 1), (-1, None))] for v in (xp, fp)
    )
    below, above = less(x, first_x), less(last_x, x)
    inside = first_f
    if xp.size > 1:
        inside = _interpolate(where(either(below, above), first_x, x), xp, fp)
    result = where(above, cast(right or last_f, fp.dtype), inside)
    return where(below, cast(left or first_f, fp.dtype), result)


def _interpolate(x: Node, xp: Node, fp: Node) -> Node:
    """The interpolant at points in the range of *xp*. It is exact at the knots."""
    at = searchsorted(_part(xp, 0, 1, -1), x, "right")
    x0, x1, f0, f1 = (
        build.gather(_part(v, 0, *side), [at], in_bounds=True)
        for v in (xp, fp)
        for side in ((None, -1), (1, None))
    )
    slope = divide(subtract(f1, f0), where(equal(x0, x1), 1, subtract(x1, x0)))
    from_left = add(multiply(slope, subtract(x, x0)), f0)
    from_right = add(multiply(slope, subtract(x, x1)), f1)
    value = where(either(equal(x, x1), isnan(from_left)), from_right, from_left)
    # An infinite or missing value must not spoil the knot beside it.
    flat = both(equal(f0, f1), pointwise("logical_not", isnan(x)))
    exact = where(equal(x, x1), f1, where(either(equal(x, x0), flat), f0, value))
    return where(pointwise("isfinite", slope), value, exact)


def _periodic(x: Node, xp: Node, fp: Node, period: Node) -> tuple[Node, Node, Node]:
    """The points moved into one period, with a further knot on each side."""
    size = pointwise("absolute", cast(period, FLOAT64))
    size = build.fail_if(equal(size, 0), ValueError, "period must be a non-zero value", size)
    x, xp = pointwise("remainder", x, size), pointwise("remainder", xp, size)
    order = argsort(xp)
    xp, fp = (build.gather(v, [order], in_bounds=True) for v in (xp, fp))
    before, after = subtract(_part(xp, 0, -1, None), size), add(_part(xp, 0, 0, 1), size)
    return x, build.concatenate([before, xp, after], 0), pad(fp, 1, "wrap")


@routine(weak=True)
def unwrap(
    p: Node, discont: Node | None = None, axis: SupportsIndex = -1, *, period: Node | None = None
) -> Node:
    """*p* with each jump of at least *discont* shortened by whole periods, by default of 2 pi."""
    period = period or build.constant(2 * math.pi)
    along, steps = one_axis(axis, p.ndim), diff(p, axis=axis)
    dtype = build.common_dtype([steps, period])
    if dtype.kind not in "if":
        raise TypeError(f"unwrap() takes real numbers with a sign, not {dtype}")
    whole = cast(period, dtype)
    half = pointwise("floor_divide" if dtype.kind == "i" else "divide", whole, 2)
    shortest = subtract(pointwise("remainder", add(steps, half), whole), half)
    is_tie = both(equal(add(shortest, half), 0), equal(multiply(half, 2), whole))
    shortest = where(both(is_tie, less(0, steps)), half, shortest)
    is_small = less(pointwise("absolute", steps), discont or divide(whole, 2))
    shifts = build.scan("add", where(is_small, 0, subtract(shortest, steps)), along)
    later = add(_part(p, along, 1, None), shifts)
    return cast(build.concatenate([_part(p, along, 0, 1), later], along), dtype)


@routine()
def polyval(p: Table, x: Node) -> Node:
    """The polynomial with the coefficients *p*, from the highest power down, by Horner's rule."""
    if p.ndim == 0:
        raise TypeError("polyval() takes a sequence of coefficients, not one number")
    result = build.full(x.shape, 0, x.dtype)
    for coefficient in unstack(p):
        result = add(multiply(result, x), coefficient)
    return result


@routine()
def convolve(a: Table, v: Table, mode: Mode = "full") -> Node:
    """The discrete convolution of two vectors."""
    a, v = _vectors("convolve", atleast_rank(a, 1), atleast_rank(v, 1), mode)
    a, v = (a, v) if a.size >= v.size else (v, a)
    return _sliding_products(a, flip(v), mode)


@routine()
def correlate(a: Table, v: Table, mode: Mode = "valid") -> Node:
    """For each shift ``k``, the sum of ``a[n + k] * conj(v[n])``."""
    a, v = _vectors("correlate", a, conjugated(v), mode)
    return (
        _sliding_products(a, v, mode) if a.size >= v.size else flip(_sliding_products(v, a, mode))
    )


def _vectors(name: str, a: Node, v: Node, mode: Mode) -> tuple[Node, Node]:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"{name}: mode must be 'full', 'same' or 'valid', not {mode!r}")
    if not (a.ndim == v.ndim == 1 and a.size and v.size):
        raise ValueError(f"{name}() takes vectors with entries, not {a.spec} and {v.spec}")
    dtype = build.common_dtype([a, v])
    return cast(a, dtype), cast(v, dtype)


def _sliding_products(a: Node, weights: Node, mode: Mode) -> Node:
    """For each shift, the sum of *weights* times a window of *a*, which is at least as long."""
    count = weights.size
    margins = {"full": (count - 1,) * 2, "same": (count // 2, (count - 1) // 2), "valid": (0, 0)}
    (before, after), length = margins[mode], a.size - count + 1
    if count <= MAX_UNROLLED_WEIGHTS:
        terms = [multiply(_part(a, 0, k, k + length), w) for k, w in enumerate(unstack(weights))]
        inside = functools.reduce(add, terms)
    else:
        windows = build.view(a, (count, length), [0], [[1, 1]])
        inside = build.einsum([weights, windows], ["k", "ki"], "i")
    ends = [_partial_overlaps(a, weights, *run) for run in [(-before, before), (length, after)]]
    return build.concatenate([ends[0], inside, ends[1]], 0)


def _partial_overlaps(a: Node, weights: Node, start: int, length: int) -> Node:
    """The sums for *length* shifts from *start* on, at which some weights lie outside *a*."""
    shifts = build.reshape(add(build.iota(length), start), (length, 1))
    at = add(shifts, build.iota(weights.size))
    clamped = pointwise("minimum", pointwise("maximum", at, 0), a.size - 1)
    terms = multiply(build.gather(a, [clamped], in_bounds=True), weights)
    return build.reduce("add", where(equal(at, clamped), terms, a.dtype.type(0)), [1])
