"""``bincount`` and histograms, which add up entries in bins by a scatter."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import SupportsIndex

import numpy as np

from arrayctx.core.dtypes import (
    COMPLEX128,
    FLOAT64,
    INT64,
    DType,
    HostArray,
    inexact_dtype,
    sum_dtype,
)
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.namespace.creation import linspace
from arrayctx.namespace.indexing import searchsorted
from arrayctx.namespace.routine import Indices, Table, routine, unless_given
from arrayctx.namespace.shape import ravel
from arrayctx.namespace.sizes import known_value, refuse_if, static_size


def _bin_sums(bins: Node, counted: Node, weights: Node | None, length: int, dtype: DType) -> Node:
    """The sum of *weights* in each bin. Entries that are not *counted* go to a discarded bin."""
    places = build.where(counted, cast(bins, INT64), length)
    blank = build.full((length + 1,), 0, dtype)
    sums = build.scatter(blank, places, weights or build.constant(1), "add", False)
    return build.slice_axis(sums, 0, slice(length))


@routine(unless_given(np.bincount, "length"))
def bincount(
    x: Indices,
    /,
    weights: Node | None = None,
    minlength: SupportsIndex = 0,
    *,
    length: SupportsIndex | None = None,
) -> Node:
    """How often each of 0, 1, 2... occurs in *x*, or the sum of the *weights* at its occurrences.

    *length* fixes the length of the result, and greater values are then not counted. A compiled
    function needs either that, or a *minlength* that is greater than all values.
    """
    if x.ndim != 1 or (weights and weights.shape != x.shape):
        shapes = " and ".join(str(each.shape) for each in (x, weights) if each)
        raise ValueError(
            f"bincount needs a vector, and as many weights, but got the shape {shapes}"
        )
    if x.dtype.kind not in "iub" or (weights and weights.dtype.kind == "c"):
        raise TypeError("bincount needs integers, and real weights")
    if (least := operator.index(minlength)) < 0:
        raise ValueError(f"minlength cannot be negative, but is {least}")
    x = cast(x, INT64)
    x = refuse_if(pointwise("less", x, 0), "bincount cannot count negative numbers", x)
    if length is None and least and x.trace is not None:
        problem = (
            f"bincount met a value that needs more than minlength={least} bins, but a compiled "
            "shape cannot grow. Raise minlength, or pass length= to leave such values out"
        )
        x, length = refuse_if(pointwise("greater_equal", x, least), problem, x), least
    needed = pointwise("add", pointwise("maximum", build.reduce("maximum", x, [0]), least - 1), 1)
    count = static_size(length, needed, "length")
    counted = pointwise(
        "logical_and", pointwise("greater_equal", x, 0), pointwise("less", x, count)
    )
    return _bin_sums(x, counted, weights, count, FLOAT64 if weights else INT64)


def _refuse_estimators(args: Sequence[object], kwargs: Mapping[str, object]) -> Sequence[object]:
    if isinstance(bins := args[1] if len(args) > 1 else kwargs.get("bins"), str):
        raise ValueError(f"bins={bins!r} is not supported: pass a number of bins, or their edges")
    return args


def _with_range_as_list(function: Callable[..., object]) -> Callable[..., object]:
    """Wrap NumPy's *function*, so that the dtype of *range* does not decide that of the edges."""

    def run(
        a: HostArray,
        bins: object = 10,
        range: HostArray | None = None,
        *args: object,
        **kwargs: object,
    ) -> object:
        return function(a, bins, None if range is None else range.tolist(), *args, **kwargs)

    return run


def _entry(vector: Node, position: int) -> Node:
    return build.view(vector, (), [position % vector.size], [[]])


def _outer_edges(a: Node, limits: Node | None) -> tuple[Node, Node]:
    """The first and last edge: the *limits*, or else the range of *a*, widened if it is a point."""
    if limits is not None:
        if limits.shape != (2,):
            raise ValueError(f"range must be a pair of numbers, not of shape {limits.shape}")
        first, last = _entry(limits, 0), _entry(limits, 1)
    elif a.size:
        first, last = build.reduce("minimum", a, [0]), build.reduce("maximum", a, [0])
    else:
        first, last = build.constant(0), build.constant(1)
    first, last = (cast(each, inexact_dtype(each.dtype)) for each in (first, last))
    finite = pointwise("logical_and", pointwise("isfinite", first), pointwise("isfinite", last))
    valid = pointwise("logical_and", finite, pointwise("less_equal", first, last))
    problem = "the range of a histogram must be finite, and cannot end before it starts"
    first = refuse_if(pointwise("logical_not", valid), problem, first)
    margin = build.where(pointwise("equal", first, last), first.dtype.type(0.5), 0)
    return pointwise("subtract", first, margin), pointwise("add", last, margin)


def _edges(a: Node, bins: Node | None, limits: Node | None) -> Node:
    if a.dtype.kind == "c":
        raise TypeError("a histogram is of real numbers")
    if bins and bins.ndim:
        if bins.ndim != 1 or bins.size == 0:
            raise ValueError(f"the edges of bins must be a vector, not of shape {bins.shape}")
        falls = pointwise("greater", *_neighbours(bins))
        return refuse_if(falls, "the edges of bins must increase monotonically", bins)
    count = known_value(bins) if bins else np.array(10)
    if count is None or count.dtype.kind not in "iub":
        raise TypeError(
            "bins must be a vector of edges, or a Python integer, which as an argument of a "
            "compiled function must be in static_argnames"
        )
    if int(count) < 1:
        raise ValueError(f"there must be at least one bin, not {count}")
    edges = linspace(*_outer_edges(a, limits), int(count) + 1, dtype=inexact_dtype(a.dtype))
    assert isinstance(edges, Node)
    return edges


def _neighbours(edges: Node) -> tuple[Node, Node]:
    return build.slice_axis(edges, 0, slice(-1)), build.slice_axis(edges, 0, slice(1, None))


def _uniform_bins(a: Node, edges: Node) -> Node:
    """The bin of each entry by arithmetic, corrected where rounding has crossed an edge."""
    count, first = edges.size - 1, _entry(edges, 0)
    width = pointwise("subtract", _entry(edges, -1), first)
    scaled = pointwise(
        "multiply", pointwise("divide", pointwise("subtract", a, first), width), count
    )
    inside = cast(pointwise("fmin", pointwise("fmax", scaled, 0), count), INT64)
    guess = pointwise("minimum", inside, count - 1)
    left, right = (build.gather(each, [guess], in_bounds=True) for each in _neighbours(edges))
    lowered = pointwise("subtract", guess, pointwise("less", a, left))
    return pointwise("add", lowered, pointwise("greater_equal", a, right))


@routine(_with_range_as_list(np.histogram_bin_edges), normalize=_refuse_estimators)
def histogram_bin_edges(
    a: Node, bins: Table | None = None, range: Table | None = None, weights: Node | None = None
) -> Node:
    """The edges that :func:`histogram` uses."""
    return _edges(ravel(a), bins, range)


@routine(_with_range_as_list(np.histogram), normalize=_refuse_estimators)
def histogram(
    a: Node,
    bins: Table | None = None,
    range: Table | None = None,
    density: bool | None = None,
    weights: Node | None = None,
) -> tuple[Node, Node]:
    """How many entries lie in each bin, and the edges. The last bin includes its right edge.

    *bins* is a vector of edges, or the number of equal bins in *range*. The default is 10 bins.
    """
    if weights and weights.shape != a.shape:
        raise ValueError(f"weights of shape {weights.shape} do not match the shape {a.shape}")
    a = ravel(a)
    edges = _edges(a, bins, range)
    count = edges.size - 1
    if bins and bins.ndim:
        found = pointwise("subtract", searchsorted(edges, a, "right"), 1)
    else:
        found = _uniform_bins(cast(a, edges.dtype), edges)
    counted = pointwise(
        "logical_and",
        pointwise("greater_equal", a, _entry(edges, 0)),
        pointwise("less_equal", a, _entry(edges, -1)),
    )
    found = pointwise("maximum", pointwise("minimum", found, count - 1), 0)
    dtype = weights.dtype if weights else INT64
    wide = {"f": FLOAT64, "c": COMPLEX128}.get(dtype.kind, dtype)
    sums = cast(_bin_sums(found, counted, weights and ravel(weights), count, wide), dtype)
    if density:
        widths = cast(pointwise("subtract", *_neighbours(edges)[::-1]), FLOAT64)
        whole = build.reduce("add", cast(sums, sum_dtype(dtype)), [0])
        sums = pointwise("divide", pointwise("divide", sums, widths), whole)
    return sums, edges
