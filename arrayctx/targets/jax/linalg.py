"""JAX's forms of the functions of matrices.

The last result of each says for which matrices it failed. JAX does not tell, so that is read off
the other results.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.scipy.linalg import lu_solve

from arrayctx.library.linalg import decompositions, systems, tridiagonal
from arrayctx.targets.jax.library import on_jax

Arrays = Sequence[jax.Array]


def _has_nan(x: jax.Array, axes: int = 2) -> jax.Array:
    return jnp.isnan(x).any(range(-axes, 0))


def _is_finite(a: jax.Array) -> jax.Array:
    return jnp.isfinite(a).all((-2, -1))


def _made_finite(a: jax.Array) -> jax.Array:
    return jnp.where(_is_finite(a)[..., None, None], a, 0)


def _never_fails(a: jax.Array) -> jax.Array:
    return jnp.zeros(a.shape[:-2], bool)


class _LU:
    """The LU factorisation of a stack of matrices."""

    def __init__(self, a: jax.Array) -> None:
        self._factors, self._swaps, _ = jax.lax.linalg.lu(a)
        self.pivots = jnp.diagonal(self._factors, axis1=-2, axis2=-1)
        self.is_singular = (self.pivots == 0).any(-1)

    def solve(self, b: jax.Array) -> jax.Array:
        one = jnp.vectorize(
            lambda factors, swaps, b: lu_solve((factors, swaps), b),
            signature="(n,n),(n),(n,k)->(n,k)",
        )
        return jnp.asarray(one(self._factors, self._swaps, b))

    def inverse(self) -> jax.Array:
        return self.solve(jnp.eye(self.pivots.shape[-1], dtype=self.pivots.dtype))

    def signed_product(self, factors: jax.Array) -> jax.Array:
        """The product of *factors* times the sign of the permutation, or 0 if singular."""
        stays = self._swaps == jnp.arange(factors.shape[-1])
        return jnp.where(self.is_singular, 0, jnp.where(stays, factors, -factors).prod(-1))


@on_jax.register
def _solve(function: systems.Solve, a: jax.Array, b: jax.Array) -> Arrays:
    lu = _LU(a)
    return lu.solve(b), lu.is_singular


@on_jax.register
def _inverse(function: systems.Inverse, a: jax.Array) -> Arrays:
    lu = _LU(a)
    return lu.inverse(), lu.is_singular


@on_jax.register
def _adjugate(function: systems.Adjugate, a: jax.Array) -> Arrays:
    lu = _LU(a)
    return lu.inverse() * lu.signed_product(lu.pivots)[..., None, None], lu.is_singular


@on_jax.register
def _determinant(function: systems.Determinant, a: jax.Array) -> Arrays:
    lu = _LU(a)
    # By logarithms, a long product does not overflow on its way.
    size = jnp.exp(jnp.log(jnp.abs(lu.pivots)).sum(-1))
    plain, safe = lu.signed_product(lu.pivots), lu.signed_product(jnp.sign(lu.pivots)) * size
    return jnp.where(
        lu.is_singular | (jnp.isfinite(plain) & (plain != 0)), plain, safe
    ), _never_fails(a)


@on_jax.register
def _log_determinant(function: systems.LogDeterminant, a: jax.Array) -> Arrays:
    lu = _LU(a)
    size = jnp.where(lu.is_singular, -jnp.inf, jnp.log(jnp.abs(lu.pivots)).sum(-1))
    return lu.signed_product(jnp.sign(lu.pivots)), size, _never_fails(a)


@on_jax.register
def _cholesky(function: decompositions.Cholesky, a: jax.Array) -> Arrays:
    factor = jax.lax.linalg.cholesky(a, symmetrize_input=False)
    return factor, _has_nan(factor) & ~_has_nan(jnp.tril(a))


@on_jax.register
def _qr(function: decompositions.QR, a: jax.Array) -> Arrays:
    q, r = jax.lax.linalg.qr(a, full_matrices=function.mode == "complete")
    return (q, r, _never_fails(a))[function.mode == "r" :]


def _from_lower(a: jax.Array) -> jax.Array:
    return jnp.tril(a) + jnp.tril(a, -1).mT.conj()


@on_jax.register
def _svd(function: decompositions.SVD, a: jax.Array) -> Arrays:
    own = _made_finite(_from_lower(a) if function.hermitian else a)
    svd = functools.partial(jnp.linalg.svd, own, hermitian=function.hermitian)
    if function.vectors == "none":
        values = jnp.asarray(svd(compute_uv=False))
        return values, _has_nan(values, 1) | ~_is_finite(a)
    u, values, vh = svd(full_matrices=function.vectors == "full")
    return u, values, vh, _has_nan(values, 1) | ~_is_finite(a)


@on_jax.register
def _eigh(function: decompositions.Eigh, a: jax.Array) -> Arrays:
    v, w = jax.lax.linalg.eigh(a, lower=function.triangle == "L", symmetrize_input=False)
    return *(w, v)[: 1 + function.vectors], _has_nan(w, 1) & _is_finite(a)


@on_jax.register
def _eig(function: decompositions.Eig, a: jax.Array) -> Arrays:
    found = jax.lax.linalg.eig(
        _made_finite(a),
        compute_left_eigenvectors=False,
        compute_right_eigenvectors=function.vectors,
    )
    return *found, _has_nan(found[0], 1) | ~_is_finite(a)


def _inverted(a: jax.Array, share: jax.Array) -> Arrays:
    """The two factors of the pseudo-inverse, the singular values, and whether that failed."""
    u, values, vh, failed = _svd(decompositions.SVD(), a)
    inverse = jnp.where(values > share[..., None] * values[..., :1], 1 / values, 0)
    return vh.mT.conj() * inverse[..., None, :], u.mT.conj(), values, failed


_product = functools.partial(jnp.matmul, precision="highest")


@on_jax.register
def _pinv(function: decompositions.PseudoInverse, a: jax.Array, share: jax.Array) -> Arrays:
    left, right, _, failed = _inverted(_from_lower(a) if function.hermitian else a, share)
    return _product(left, right), failed


@on_jax.register
def _lstsq(
    function: decompositions.LeastSquares, a: jax.Array, b: jax.Array, share: jax.Array
) -> Arrays:
    left, right, values, failed = _inverted(a, share)
    return _product(left, _product(right, b)), values, failed


def _pivoting(a: Arrays, b: Arrays) -> tuple[Arrays, Arrays]:
    swap, pairs = jnp.abs(b[0]) > jnp.abs(a[0]), list(zip(a, b, strict=True))
    return [jnp.where(swap, y, x) for x, y in pairs], [jnp.where(swap, x, y) for x, y in pairs]


@on_jax.register
def _tridiagonal(function: tridiagonal.TridiagonalSolve, *operands: jax.Array) -> Arrays:
    """Eliminates by two scans, since JAX's own solver does not say which systems are singular."""
    *diagonals, b = (jnp.moveaxis(x, function.axis, 0) for x in operands)
    lower, diagonal, upper = jnp.broadcast_arrays(*diagonals)
    rows, zero = [lower, diagonal, upper.at[-1].set(0), b], jnp.zeros((), b.dtype)

    def eliminate(held: Arrays, row: Arrays) -> tuple[list[jax.Array], list[jax.Array]]:
        rest, done, pivot = tridiagonal.forward(held, row, zero, _pivoting)
        return rest, [*done, pivot == 0]

    def substitute(known: Arrays, done: Arrays) -> tuple[list[jax.Array], jax.Array]:
        return [x := tridiagonal.backward(known, done), known[0]], x

    following = [jnp.concatenate([x[1:], jnp.zeros_like(x[:1])]) for x in rows]
    *done, singular = jax.lax.scan(eliminate, [x[0] for x in rows[1:]], following)[1]
    _, x = jax.lax.scan(substitute, [jnp.zeros_like(b[0])] * 2, done, reverse=True)
    return jnp.moveaxis(x, 0, function.axis), jnp.broadcast_to(singular.any(0), b.shape[1:])
