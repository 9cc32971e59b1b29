"""Structured matrices: identity, triangular, diagonal, Vandermonde and Kronecker products."""

from __future__ import annotations

import operator
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import BOOL, INT64
from arrayctx.core.shapes import as_shape
from arrayctx.graph import Node, build
from arrayctx.namespace.arranging import atleast_rank
from arrayctx.namespace.creation import eye, ones, tril
from arrayctx.namespace.joining import pad
from arrayctx.namespace.reductions import cumulative_prod
from arrayctx.namespace.routine import routine
from arrayctx.namespace.shape import diagonal, expand_dims, flip, ravel
from arrayctx.namespace.shorthand import multiply


@routine()
def identity(n: SupportsIndex, dtype: DTypeLike | None = None) -> Node:
    """The identity matrix."""
    return eye(n, dtype=dtype)


@routine()
def tri(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: DTypeLike | None = None,
) -> Node:
    """A matrix with ones on and below its *k*-th diagonal."""
    return tril(ones((N, N if M is None else M), dtype), k)


@routine(views=True)
def diag(v: Node, k: SupportsIndex = 0) -> Node:
    """The *k*-th diagonal of a matrix, or the matrix that has a vector there."""
    if v.ndim not in (1, 2):
        raise ValueError(f"diag() takes a vector or a matrix, not an array of shape {v.shape}")
    return diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


@routine()
def diagflat(v: Node, k: SupportsIndex = 0) -> Node:
    """The matrix that has the entries of *v* on its *k*-th diagonal."""
    offset = operator.index(k)
    by_column = pad(ravel(v), (max(offset, 0), max(-offset, 0)))
    return build.where(eye(by_column.size, k=offset, dtype=BOOL), by_column, v.dtype.type(0))


@routine()
def vander(x: Node, N: SupportsIndex | None = None, increasing: bool = False) -> Node:
    """The Vandermonde matrix, whose *N* columns are powers of the vector *x*."""
    if x.ndim != 1:
        raise ValueError(f"vander() takes a vector, not an array of shape {x.shape}")
    (count,) = as_shape(x.size if N is None else N)
    factors = build.broadcast_to(expand_dims(x, 1), (x.size, max(count - 1, 0)))
    dtype = np.promote_types(x.dtype, INT64)
    powers = cumulative_prod(factors, axis=1, dtype=dtype, include_initial=count > 0)
    return powers if increasing else flip(powers, 1)


@routine()
def kron(a: Node, b: Node) -> Node:
    """The Kronecker product: blocks of *b*, each scaled by an entry of *a*."""
    a, b = atleast_rank(a, b.ndim), atleast_rank(b, a.ndim)
    blocks = multiply(
        expand_dims(a, range(1, 2 * a.ndim, 2)), expand_dims(b, range(0, 2 * b.ndim, 2))
    )
    return build.reshape(blocks, tuple(map(operator.mul, a.shape, b.shape)))
