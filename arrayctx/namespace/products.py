"""Products and norms."""

from __future__ import annotations

import math
import operator
import typing
from collections.abc import Hashable, Sequence
from typing import Literal, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import BOOL, Casting, inexact_dtype
from arrayctx.core.shapes import (
    AxesLike,
    ShapeLike,
    broadcast_shapes,
    is_several,
    several_axes,
)
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.namespace.joining import stack, unstack
from arrayctx.namespace.pointwise import power, requested_dtype, zero_derivative_at_zero
from arrayctx.namespace.reductions import max_, min_, squared_modulus, sum_
from arrayctx.namespace.routine import routine
from arrayctx.namespace.shape import diagonal, expand_dims, moveaxis, ravel, squeeze
from arrayctx.ops import FUNCTIONS


def _require_aligned(
    name: str, a: Node, a_axes: Sequence[int], b: Node, b_axes: Sequence[int]
) -> None:
    if [a.shape[k] for k in a_axes] != [b.shape[k] for k in b_axes]:
        raise ValueError(
            f"{name}: {a.spec} and {b.spec} are not aligned: the axes {list(a_axes)} of the first "
            f"do not match the axes {list(b_axes)} of the second"
        )


def _contract(name: str, a: Node, a_axes: Sequence[int], b: Node, b_axes: Sequence[int]) -> Node:
    """The sum of products over pairs of axes. *name* is the caller's, for error messages."""
    _require_aligned(name, a, a_axes, b, b_axes)
    paired = dict(zip(b_axes, a_axes, strict=True))
    labels = [list(range(a.ndim)), [paired.get(k, a.ndim + k) for k in range(b.ndim)]]
    return build.einsum([a, b], labels, [k for k in (*labels[0], *labels[1]) if k not in a_axes])


def conjugated(x: Node) -> Node:
    """The complex conjugate, in the dtype of *x*."""
    return pointwise("conjugate", x) if x.dtype.kind == "c" else x


@routine()
def tensordot(a: Node, b: Node, axes: SupportsIndex | tuple[ShapeLike, ShapeLike] = 2) -> Node:
    """The sum of products over pairs of axes, or over *a*'s last *axes* and *b*'s first."""
    if not is_several(axes):
        count = operator.index(typing.cast(SupportsIndex, axes))
        axes = (range(-count, 0), range(count))
    if len(axes) != 2:
        raise ValueError(f"tensordot: axes must be a number, or the axes of a and of b, not {axes}")
    return _contract(
        "tensordot", a, several_axes(axes[0], a.ndim), b, several_axes(axes[1], b.ndim)
    )


@routine(on_scalars=True)
def dot(a: Node, b: Node, out: None = None) -> Node:
    """The sum of products over the last axis of *a* and the last but one of *b*."""
    if a.ndim == 0 or b.ndim == 0:
        return pointwise("multiply", a, b)
    return _contract("dot", a, [a.ndim - 1], b, [max(b.ndim - 2, 0)])


@routine(on_scalars=True)
def inner(a: Node, b: Node, /) -> Node:
    """The sum of products over the last axes of both."""
    if a.ndim == 0 or b.ndim == 0:
        return pointwise("multiply", a, b)
    return _contract("inner", a, [a.ndim - 1], b, [b.ndim - 1])


@routine(on_scalars=True, collapse="add")
def vdot(a: Node, b: Node, /) -> Node:
    """The sum of ``conj(a) * b`` over all entries."""
    if a.shape != b.shape:
        a, b = ravel(a), ravel(b)
    return _contract("vdot", conjugated(a), range(a.ndim), b, range(b.ndim))


def _factors(x1: Node, x2: Node, dtype: DTypeLike | None, casting: Casting) -> tuple[Node, Node]:
    """The operands of ``matmul`` or ``vecdot``, cast as their ``dtype=`` and ``casting=`` ask."""
    _, common = FUNCTIONS["multiply"].resolve([x1.dtype, x2.dtype], requested_dtype(dtype), casting)
    return (x1, x2) if dtype is None else (cast(x1, common), cast(x2, common))


@routine()
def vecdot(
    x1: Node,
    x2: Node,
    /,
    *,
    axis: SupportsIndex = -1,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Node:
    """The sum of ``conj(x1) * x2`` along one axis. The other axes broadcast."""
    x1, x2 = (moveaxis(x, axis, -1) for x in _factors(x1, x2, dtype, casting))
    _require_aligned("vecdot", x1, [-1], x2, [-1])
    ndim = len(broadcast_shapes(x1.shape, x2.shape))
    return build.einsum(
        [conjugated(x1), x2], [range(-x1.ndim, 0), range(-x2.ndim, 0)], range(-ndim, -1)
    )


@routine()
def matmul(
    x1: Node, x2: Node, /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Node:
    """The matrix product. Leading axes broadcast."""
    if x1.ndim == 0 or x2.ndim == 0:
        raise ValueError(f"matmul: {x1.spec} and {x2.spec} must both have at least one axis")
    _require_aligned("matmul", x1, [x1.ndim - 1], x2, [max(x2.ndim - 2, 0)])
    batch = broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
    rows: list[Hashable] = ["i"] if x1.ndim > 1 else []
    columns: list[Hashable] = ["k"] if x2.ndim > 1 else []
    labels = [[*range(2 - x1.ndim, 0), *rows, "j"], [*range(2 - x2.ndim, 0), "j", *columns]]
    return build.einsum(
        _factors(x1, x2, dtype, casting), labels, [*range(-len(batch), 0), *rows, *columns]
    )


@routine()
def outer(a: Node, b: Node, out: None = None) -> Node:
    """Every product of an entry of *a* and an entry of *b*, as a matrix."""
    return pointwise("multiply", build.reshape(a, (a.size, 1)), ravel(b))


@routine()
def cross(
    a: Node, b: Node, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Node:
    """The cross product of vectors with three components."""
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = unstack(a, axis=axisa), unstack(b, axis=axisb)
    if len(u) != 3 or len(v) != 3:
        raise ValueError(f"cross: the vectors in {a.spec} and {b.spec} must have three components")

    def component(j: int, k: int) -> Node:
        return pointwise(
            "subtract", pointwise("multiply", u[j], v[k]), pointwise("multiply", u[k], v[j])
        )

    return stack([component(1, 2), component(2, 0), component(0, 1)], axisc)


@routine()
def trace(
    a: Node,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Node:
    """The sum along a diagonal."""
    return sum_(diagonal(a, offset, axis1, axis2), -1, dtype)


@routine(np.linalg.norm, on_scalars=True, collapse="flatten")
def norm(
    x: Node,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: AxesLike = None,
    keepdims: bool = False,
) -> Node:
    """A vector or matrix norm."""
    x = cast(x, inexact_dtype(x.dtype))
    axes = several_axes(axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError(
            f"a norm runs over one or two axes, not over {len(axes)} of shape {x.shape}"
        )
    if ord is None or ord == (2 if len(axes) == 1 else "fro"):
        squares = sum_(squared_modulus(x), axes, keepdims=keepdims)
        return zero_derivative_at_zero(pointwise("sqrt", squares), squares)
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        result = _singular_value_norm(x, ord, axes)
        return expand_dims(result, axes) if keepdims else result
    size = pointwise("absolute", x)
    result = _vector_norm(size, ord, *axes) if len(axes) == 1 else _matrix_norm(size, ord, *axes)
    result = zero_derivative_at_zero(result, result)
    return result if keepdims else squeeze(result, axes)


def _vector_norm(size: Node, order: float | str, axis: int) -> Node:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order {order!r} for vectors")
    if order == math.inf:
        return max_(size, axis, keepdims=True, initial=build.constant(0))
    if order == -math.inf:
        return min_(size, axis, keepdims=True)
    if order == 0:
        return sum_(cast(cast(size, BOOL), size.dtype), axis, keepdims=True)
    total = sum_(power(size, build.constant(float(order))), axis, keepdims=True)
    return power(total, build.constant(1 / float(order)))


def _singular_value_norm(x: Node, order: float | str, axes: Sequence[int]) -> Node:
    from arrayctx.library.linalg.decompositions import SVD

    (values,) = SVD("none").checked(moveaxis(x, axes, (-2, -1)))
    if order == 2:
        return max_(values, -1, initial=build.constant(0))
    return sum_(values, -1) if order == "nuc" else min_(values, -1)


def _matrix_norm(size: Node, order: float | str, rows: int, columns: int) -> Node:
    if isinstance(order, str) or abs(order) not in (1, math.inf):
        raise ValueError(f"Invalid norm order {order!r} for matrices")
    summed, other = (rows, columns) if abs(order) == 1 else (columns, rows)
    return _vector_norm(sum_(size, summed, keepdims=True), math.copysign(math.inf, order), other)
