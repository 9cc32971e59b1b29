"""The products and norms of ``actx.np.linalg``, which differ from ``actx.np``'s in their axes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Literal, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.shapes import AxesLike, several_axes
from arrayctx.graph import Node, build
from arrayctx.namespace import products, shape
from arrayctx.namespace.routine import routine


@routine(np.linalg.cross)
def cross(x1: Node, x2: Node, /, *, axis: int = -1) -> Node:
    """The cross product of vectors with three components."""
    return products.cross(x1, x2, axis=axis)


@routine(np.linalg.outer)
def outer(x1: Node, x2: Node, /) -> Node:
    """The outer product of two vectors."""
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"outer: {x1.spec} and {x2.spec} must both have one axis")
    return products.outer(x1, x2)


@routine(np.linalg.diagonal, views=True)
def diagonal(x: Node, /, *, offset: SupportsIndex = 0) -> Node:
    """A diagonal of the matrices in the last two axes."""
    return shape.diagonal(x, offset, -2, -1)


@routine(np.linalg.trace)
def trace(x: Node, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Node:
    """The sum along a diagonal of the matrices in the last two axes."""
    return products.trace(x, offset, -2, -1, dtype)


@routine(np.linalg.matrix_norm)
def matrix_norm(
    x: Node, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Node:
    """A norm of the matrices in the last two axes."""
    return products.norm(x, ord, (-2, -1), keepdims)


@routine(np.linalg.vector_norm, on_scalars=True, collapse="flatten")
def vector_norm(
    x: Node, /, *, axis: AxesLike = None, keepdims: bool = False, ord: float = 2
) -> Node:
    """A norm of the entries along any axes, taken as one vector."""
    axes = several_axes(axis, x.ndim)
    if len(axes) == 1:
        return products.norm(x, ord, axes, keepdims)
    others = [k for k in range(x.ndim) if k not in axes]
    length = math.prod(x.shape[k] for k in axes)
    rows = build.transpose(x, [*others, *axes])
    result = products.norm(build.reshape(rows, (*rows.shape[: len(others)], length)), ord, -1)
    return shape.expand_dims(result, axes) if keepdims else result


@routine(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Node], *, out: None = None) -> Node:
    """The product of matrices, in the cheapest order. The first and last may be vectors."""
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2:
        return products.dot(arrays[0], arrays[1])
    first, *middle, last = arrays
    if any(x.ndim != 2 for x in middle) or not {first.ndim, last.ndim} <= {1, 2}:
        raise np.linalg.LinAlgError("multi_dot: each array must be two-dimensional")
    edges = [first.shape[0] if first.ndim == 2 else 1, *(x.shape[0] for x in arrays[1:])]
    edges.append(last.shape[1] if last.ndim == 2 else 1)

    # For each run of neighbours: the fewest multiplications, and where its last product splits it.
    best = {(k, k + 1): (0, k) for k in range(len(arrays))}
    for length in range(2, len(arrays) + 1):
        for start, stop in enumerate(range(length, len(arrays) + 1)):
            best[start, stop] = min(
                (best[start, k][0] + best[k, stop][0] + edges[start] * edges[k] * edges[stop], k)
                for k in range(start + 1, stop)
            )
    return _chain_product(arrays, {run: k for run, (_, k) in best.items()}, 0, len(arrays))


def _chain_product(
    arrays: Sequence[Node], splits: Mapping[tuple[int, int], int], start: int, stop: int
) -> Node:
    """The product of ``arrays[start:stop]``, in the order that *splits* gives."""
    if stop - start == 1:
        return arrays[start]
    k = splits[start, stop]
    return products.dot(
        _chain_product(arrays, splits, start, k), _chain_product(arrays, splits, k, stop)
    )
