"""Weighted means, ranges and covariances."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import FLOAT64, supported_dtype
from arrayctx.core.shapes import AxesLike, several_axes
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.namespace.arranging import atleast_rank
from arrayctx.namespace.pointwise import clip, imag, real
from arrayctx.namespace.products import conjugated, matmul
from arrayctx.namespace.reductions import max_, mean, min_, sum_
from arrayctx.namespace.routine import Table, routine
from arrayctx.namespace.shape import diagonal, expand_dims, squeeze, transpose
from arrayctx.namespace.shorthand import add, divide, equal, less, multiply, subtract


@routine(collapse="flatten")
def ptp(a: Node, axis: AxesLike = None, out: None = None, keepdims: bool = False) -> Node:
    """The range of the entries along some axes: the maximum minus the minimum."""
    return subtract(max_(a, axis, keepdims=keepdims), min_(a, axis, keepdims=keepdims))


@routine()
def average(
    a: Node,
    axis: AxesLike = None,
    weights: Table | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Node | tuple[Node, Node]:
    """The weighted mean along some axes, and if *returned* also the sum of the weights."""
    axes = several_axes(axis, a.ndim)
    if weights is None:
        result = mean(a, axes, keepdims=keepdims)
        total = build.full((), a.size // max(result.size, 1), result.dtype)
    else:
        if weights.shape != a.shape:
            what = f"weights of shape {weights.shape} for an array of shape {a.shape}"
            if axis is None:
                raise TypeError(f"average: {what} need an axis")
            if weights.shape != tuple(a.shape[k] for k in axes):
                raise ValueError(f"average: {what} do not fit the axes {axes}")
            spread = tuple(n if k in axes else 1 for k, n in enumerate(a.shape))
            weights = build.relabel(weights, axes, range(a.ndim), spread)
        dtype = np.result_type(a.dtype, weights.dtype, *[FLOAT64] * (a.dtype.kind not in "fc"))
        total = sum_(weights, axes, dtype, keepdims=keepdims)
        weighted = sum_(multiply(a, weights, dtype=dtype), axes, keepdims=keepdims)
        message = "Weights sum to zero, can't be normalized"
        result = build.fail_if(equal(total, 0), ZeroDivisionError, message, divide(weighted, total))
    return (result, build.broadcast_to(total, result.shape)) if returned else result


@routine()
def cov(
    m: Node,
    y: Node | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Table | None = None,
    aweights: Table | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Node:
    """The covariance matrix of the rows of *m* and *y*, or with ``rowvar=False`` of the columns."""
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"cov: ddof must be an integer, not {ddof}")
    given = [m, y] if y else [m]
    if any(each.ndim > 2 for each in given):
        raise ValueError("cov() takes arrays with at most two axes")
    common = np.result_type(*(each.dtype for each in given), FLOAT64)
    tables = [
        cast(atleast_rank(each, 2), supported_dtype(common if dtype is None else dtype))
        for each in given
    ]
    if not rowvar:
        transposes = [m.ndim != 1, tables[-1].shape[0] != 1]
        tables = [
            transpose(x) if is_transposed else x
            for x, is_transposed in zip(tables, transposes, strict=False)
        ]
    if tables[0].shape[0] == 0:
        return build.full((0, 0), 0, FLOAT64)
    x = build.concatenate(tables, 0)
    count, correction = x.shape[1], int(not bias) if ddof is None else ddof

    frequencies = fweights and _weights("fweights", fweights, count)
    importances = aweights and _weights("aweights", aweights, count)
    weights = frequencies or importances
    if frequencies and importances:
        weights = multiply(frequencies, importances)
    if weights:
        total = sum_(weights)
        centre = divide(sum_(multiply(x, weights), 1, keepdims=True), total)
        share = divide(sum_(multiply(weights, importances)), total) if importances else 1.0
        degrees_of_freedom = pointwise("maximum", subtract(total, multiply(share, correction)), 0)
    else:
        centre, degrees_of_freedom = (
            mean(x, 1, keepdims=True),
            build.constant(float(max(count - correction, 0))),
        )
    x = cast(subtract(x, centre), x.dtype)
    products = matmul(x, conjugated(transpose(multiply(x, weights) if weights else x)))
    return squeeze(cast(divide(products, degrees_of_freedom), products.dtype))


def _weights(name: str, weights: Node, count: int) -> Node:
    if weights.shape != (count,):
        raise RuntimeError(f"cov: {name} has shape {weights.shape}, but there are {count} samples")
    checked = cast(weights, FLOAT64)
    if name == "fweights" and weights.dtype.kind == "f":
        is_fractional = pointwise("not_equal", checked, pointwise("rint", checked))
        checked = build.fail_if(is_fractional, TypeError, "fweights must be integer", checked)
    return build.fail_if(less(weights, 0), ValueError, f"{name} cannot be negative", checked)


@routine()
def corrcoef(
    x: Node, y: Node | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Node:
    """Pearson's correlation coefficients, for the variables of :func:`cov`."""
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return divide(c, c)
    deviations = pointwise("sqrt", real(diagonal(c)))
    c = divide(divide(c, expand_dims(deviations, 1)), deviations)
    low, high = build.constant(-1), build.constant(1)
    result = clip(real(c), low, high)
    return add(result, multiply(clip(imag(c), low, high), 1j)) if c.dtype.kind == "c" else result
