"""Medians and quantiles, read from sorted lines."""

from __future__ import annotations

import math

import numpy as np

from arrayctx.core.dtypes import FLOAT64, INT64, inexact_dtype
from arrayctx.core.shapes import AxesLike, Shape, several_axes
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.build.gathers import picked
from arrayctx.library.sorting import sorted_along
from arrayctx.namespace.routine import Table, routine
from arrayctx.namespace.sizes import refuse_if

#: Hyndman and Fan's alpha and beta for the methods that interpolate.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "rint"}
_DISCRETE = [*_ROUNDINGS, "inverted_cdf", "closest_observation"]
_METHODS = ["linear", "midpoint", "averaged_inverted_cdf", *_PLOTTING_POSITIONS, *_DISCRETE]


class _SortedLines:
    """An array with the reduced axes merged into one last axis, and sorted along that."""

    def __init__(self, a: Node, axis: AxesLike, keepdims: bool, skips_nan: bool) -> None:
        axes = several_axes(axis, a.ndim)
        kept = [k for k in range(a.ndim) if k not in axes]
        self.length = math.prod(a.shape[k] for k in axes)
        lines = build.reshape(
            build.transpose(a, [*kept, *axes]), (*(a.shape[k] for k in kept), self.length)
        )
        if self.length == 0:
            nan = complex(math.nan, math.nan) if a.dtype.kind == "c" else math.nan
            lines = build.full((*lines.shape[:-1], 1), nan, inexact_dtype(a.dtype))
        self._sorted, self._skips_nan = sorted_along(lines, -1), skips_nan
        #: The shape of a statistic.
        self.shape: Shape = tuple(
            1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k in kept
        )
        #: How many entries of each line count. If all are NaN, one counts, so the result is NaN.
        self.count = build.full((1,), lines.shape[-1], INT64)
        if skips_nan and a.dtype.kind in "fc":
            numbers = cast(pointwise("logical_not", pointwise("isnan", lines)), INT64)
            count = pointwise("maximum", build.reduce("add", numbers, [lines.ndim - 1]), 1)
            self.count = build.reshape(count, (*count.shape, 1))

    def at(self, positions: Node) -> Node:
        """The entries at *positions*, which are clamped to the entries that count."""
        last = pointwise("subtract", self.count, 1)
        inside = pointwise("maximum", pointwise("minimum", cast(positions, INT64), last), 0)
        return picked(self._sorted, inside, -1)

    def finished(self, values: Node, leading: Shape) -> Node:
        """Give *values* the result's shape. Their last axis goes in front, reshaped to *leading*.

        Unless NaN is skipped, a line that contains NaN gives NaN.
        """
        if not self._skips_nan and self._sorted.dtype.kind in "fc":
            last = build.slice_axis(self._sorted, values.ndim - 1, slice(-1, None))
            values = build.where(pointwise("isnan", last), last, values)
        moved = build.transpose(values, [values.ndim - 1, *range(values.ndim - 1)])
        return build.reshape(moved, (*leading, *self.shape))


def _median(a: Node, axis: AxesLike, keepdims: bool, skips_nan: bool) -> Node:
    lines = _SortedLines(a, axis, keepdims, skips_nan)
    lower = pointwise("right_shift", pointwise("subtract", lines.count, 1), 1)
    upper = pointwise("right_shift", lines.count, 1)
    x, y = (cast(lines.at(each), inexact_dtype(a.dtype)) for each in (lower, upper))
    mean = pointwise("divide", pointwise("add", x, y), 2)
    return lines.finished(build.where(pointwise("equal", lower, upper), x, mean), ())


@routine(collapse="flatten")
def median(
    a: Node,
    axis: AxesLike = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Node:
    """The middle entry over some axes, or the mean of the two in the middle."""
    return _median(a, axis, keepdims, skips_nan=False)


@routine(collapse="flatten")
def nanmedian(
    a: Node,
    axis: AxesLike = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Node:
    """The median of the entries that are not NaN."""
    return _median(a, axis, keepdims, skips_nan=True)


def _position(method: str, n: Node, q: Node) -> Node:
    """Where the quantile *q* lies among *n* sorted entries, counted from 0."""
    if method in ("linear", "midpoint", *_ROUNDINGS):
        position = pointwise("multiply", pointwise("subtract", n, 1), q)
        return pointwise(_ROUNDINGS[method], position) if method in _ROUNDINGS else position
    rank = pointwise("multiply", n, q)
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        shift = pointwise("add", alpha, pointwise("multiply", q, 1 - alpha - beta))
        rank = pointwise("add", rank, shift)
    elif method in _DISCRETE:
        rank = pointwise("ceil" if method == "inverted_cdf" else "rint", rank)
    return pointwise("subtract", rank, 1)


def _quantile(
    a: Node, q: Node, scale: int, axis: AxesLike, method: str, keepdims: bool, skips_nan: bool
) -> Node:
    """The quantiles ``q / scale``. The *scale* is 1, or 100 for percentiles."""
    if a.dtype.kind == "c" or q.dtype.kind == "c":
        raise TypeError("quantiles are of real numbers")
    if method not in _METHODS:
        raise ValueError(f"{method!r} is not a valid method. Use one of: {', '.join(_METHODS)}")
    inside = pointwise(
        "logical_and", pointwise("greater_equal", q, 0), pointwise("less_equal", q, scale)
    )
    problem = f"{'Quantiles' if scale == 1 else 'Percentiles'} must be in the range [0, {scale}]"
    is_endpoint = scale == 1 and q.dtype.kind != "f" and method == "linear"
    precision = q.dtype if q.dtype.kind == "f" else FLOAT64
    fractions = refuse_if(pointwise("logical_not", inside), problem, cast(q, precision))
    fractions = pointwise("divide", build.reshape(fractions, (q.size,)), scale)
    lines = _SortedLines(cast(a, a.dtype), axis, keepdims, skips_nan)
    if lines.length == 0 and not skips_nan:
        raise IndexError(f"an empty axis of an array of shape {a.shape} has no quantiles")
    position = _position(method, cast(lines.count, precision), fractions)
    if method in _DISCRETE or is_endpoint:
        return lines.finished(lines.at(position), q.shape)

    below = pointwise("floor", position)
    weight = pointwise("subtract", position, below)
    if method in ("midpoint", "averaged_inverted_cdf"):
        on_entry, between = (0, 0.5) if method == "midpoint" else (0.5, 1)
        weight = build.where(pointwise("equal", weight, 0), precision.type(on_entry), between)
    if a.dtype.kind == "b":
        raise TypeError("cannot interpolate between booleans: convert them with astype()")
    dtype = inexact_dtype(a.dtype) if q.spec.weak else np.result_type(a.dtype, precision)
    x, y = (cast(lines.at(each), dtype) for each in (below, pointwise("add", below, 1)))
    return lines.finished(_lerp(x, y, cast(weight, dtype)), q.shape)


def _lerp(x: Node, y: Node, weight: Node) -> Node:
    """Interpolate linearly from the nearer end, so that both ends are exact."""
    gap = pointwise("subtract", y, x)
    from_x = pointwise("add", x, pointwise("multiply", gap, weight))
    from_y = pointwise("subtract", y, pointwise("multiply", gap, pointwise("subtract", 1, weight)))
    return build.where(pointwise("less", weight, 0.5), from_x, from_y)


@routine(weak=True, collapse="flatten")
def quantile(
    a: Node,
    q: Table,
    axis: AxesLike = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Node:
    """The values below which the fractions *q* of the entries lie. The axes of *q* come first."""
    return _quantile(a, q, 1, axis, method, keepdims, skips_nan=False)


@routine(weak=True, collapse="flatten")
def percentile(
    a: Node,
    q: Table,
    axis: AxesLike = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Node:
    """:func:`quantile`, with *q* in percent."""
    return _quantile(a, q, 100, axis, method, keepdims, skips_nan=False)


@routine(weak=True, collapse="flatten")
def nanquantile(
    a: Node,
    q: Table,
    axis: AxesLike = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Node:
    """The quantiles of the entries that are not NaN."""
    return _quantile(a, q, 1, axis, method, keepdims, skips_nan=True)


@routine(weak=True, collapse="flatten")
def nanpercentile(
    a: Node,
    q: Table,
    axis: AxesLike = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Node:
    """The percentiles of the entries that are not NaN."""
    return _quantile(a, q, 100, axis, method, keepdims, skips_nan=True)
