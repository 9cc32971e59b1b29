"""``actx.np.linalg``: systems of equations and factorisations, of matrices or stacks of them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Literal, NamedTuple, SupportsIndex, cast

import numpy as np
from numpy.linalg import LinAlgError

from arrayctx.core.dtypes import FLOAT64, INT64, inexact_dtype, real_dtype
from arrayctx.core.shapes import broadcast_shapes, one_axis, several_axes
from arrayctx.graph import Node, build
from arrayctx.library.linalg import decompositions, systems
from arrayctx.library.linalg.matrices import epsilon
from arrayctx.library.linalg.terms import Term, identity, where
from arrayctx.library.linalg.tridiagonal import TridiagonalSolve
from arrayctx.namespace import products
from arrayctx.namespace.routine import routine


class EigResult(NamedTuple):
    eigenvalues: Node
    eigenvectors: Node


class EighResult(NamedTuple):
    eigenvalues: Node
    eigenvectors: Node


class QRResult(NamedTuple):
    Q: Node
    R: Node


class SlogdetResult(NamedTuple):
    sign: Node
    logabsdet: Node


class SVDResult(NamedTuple):
    U: Node
    S: Node
    Vh: Node


def _inexact(*arrays: Node) -> list[Node]:
    """*arrays* cast to the floating dtype in which NumPy's linear algebra returns results."""
    dtype = np.result_type(*(inexact_dtype(x.dtype) for x in arrays))
    return [build.cast(x, dtype) for x in arrays]


def _matrices(a: Node) -> Node:
    if a.ndim < 2:
        raise LinAlgError(
            f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    return _inexact(a)[0]


def _square(a: Node) -> Node:
    a = _matrices(a)
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"Last 2 dimensions of the array must be square, not of shape {a.shape}")
    return a


@routine(np.linalg.solve)
def solve(a: Node, b: Node) -> Node:
    """The *x* for which ``a @ x == b``. *b* is a vector if it has one axis, and else matrices."""
    a, b = _inexact(_square(a), b)
    if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise ValueError(
            f"solve: {a.spec} and {b.spec} are not aligned. For a stack of vectors, write "
            "solve(a, b[..., None])[..., 0]"
        )
    (x,) = systems.Solve().checked(a, b if b.ndim > 1 else build.reshape(b, (b.size, 1)))
    return x if b.ndim > 1 else build.reshape(x, x.shape[:-1])


@routine(None, weak=True)
def solve_tridiagonal(
    lower: Node, diagonal: Node, upper: Node, b: Node, axis: SupportsIndex = -1
) -> Node:
    """The *x* with ``lower[i] * x[i - 1] + diagonal[i] * x[i] + upper[i] * x[i + 1] == b[i]``.

    ``i`` runs along *axis*, and so does any operand that has one axis only. The other axes
    broadcast. *lower* and *upper* may leave out their entry that lies outside the matrix.
    """
    given = lower, diagonal, upper, b
    dtype = inexact_dtype(build.common_dtype(given))
    ndim = max(1, *(x.ndim for x in given))
    along = one_axis(axis, ndim)

    def aligned(x: Node) -> Node:
        after = [1] * (ndim - 1 - along) * (x.ndim == 1)
        shape = (*[1] * (ndim - x.ndim - len(after)), *x.shape, *after)
        return build.reshape(build.cast(x, dtype), shape)

    operands = list(map(aligned, given))
    n = operands[3].shape[along]
    for k, x in enumerate(operands[:3]):
        lengths = [(*x.shape[:along], m, *x.shape[along + 1 :]) for m in (1, n)]
        if k != 1 and x.shape[along] == n - 1:
            unused = build.full(lengths[0], 0, dtype)
            operands[k] = build.concatenate([x, unused] if k else [unused, x], along)
        elif x.shape in lengths:
            operands[k] = build.broadcast_to(x, lengths[1])
        else:
            raise ValueError(
                f"solve_tridiagonal: along axis {along}, b has {n} entries, so the diagonal needs "
                f"{n}, and lower and upper {n} or {n - 1}. They are "
                f"{lower.spec}, {diagonal.spec} and {upper.spec}"
            )
    if 0 in (shape := broadcast_shapes(*(x.shape for x in operands))):
        return build.full(shape, 0, dtype)
    x, failed = TridiagonalSolve.of(operands, along)
    return build.fail_if(failed, LinAlgError, systems.Solve.failure, x)


@routine(np.linalg.inv)
def inv(a: Node) -> Node:
    """The inverse."""
    return systems.Inverse().checked(_square(a))[0]


@routine(np.linalg.det)
def det(a: Node) -> Node:
    """The determinant."""
    return systems.Determinant()(_square(a))[0]


@routine(np.linalg.slogdet)
def slogdet(a: Node) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its modulus."""
    return SlogdetResult(*systems.LogDeterminant()(_square(a))[:2])


@routine(np.linalg.tensorsolve)
def tensorsolve(a: Node, b: Node, axes: Sequence[int] | None = None) -> Node:
    """The *x* for which ``tensordot(a, x, x.ndim) == b``, once *a*'s *axes* are moved last."""
    last = () if axes is None else several_axes(axes, a.ndim)
    a = build.transpose(a, [*(k for k in range(a.ndim) if k not in last), *last])
    shape = a.shape[b.ndim :]
    if a.size != b.size**2 or math.prod(shape) != b.size:
        raise LinAlgError(f"tensorsolve: {a.spec} is not a square matrix for {b.spec}")
    x = solve(build.reshape(a, (b.size, b.size)), build.reshape(b, (b.size,)))
    return build.reshape(x, shape)


@routine(np.linalg.tensorinv)
def tensorinv(a: Node, ind: int = 2) -> Node:
    """The inverse for ``tensordot(..., ind)``."""
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    rows, columns = a.shape[:ind], a.shape[ind:]
    inverse = inv(build.reshape(a, (math.prod(rows), math.prod(columns))))
    return build.reshape(inverse, (*columns, *rows))


@routine(np.linalg.matrix_power)
def matrix_power(a: Node, n: SupportsIndex) -> Node:
    """The product of *n* copies of *a*, or of its inverse if *n* is negative."""
    _square(a)
    if (count := operator.index(n)) == 0:
        return build.broadcast_to(identity(a.shape[-1], a.dtype).node, a.shape)
    result = base = inv(a) if count < 0 else a
    for digit in bin(abs(count))[3:]:
        result = products.matmul(result, result)
        result = products.matmul(result, base) if digit == "1" else result
    return result


@routine(np.linalg.cholesky)
def cholesky(a: Node, /, *, upper: bool = False) -> Node:
    """The lower triangular ``L`` with ``L @ L.mT.conj() == a``, or if *upper* its adjoint.

    Only the matching triangle of *a* is read.
    """
    a = _square(a)
    (factor,) = decompositions.Cholesky().checked(Term(a).T.node if upper else a)
    return Term(factor).T.node if upper else factor


@routine(np.linalg.qr)
def qr(a: Node, mode: Literal["reduced", "complete", "r"] = "reduced") -> QRResult | Node:
    """The factors ``Q``, with orthonormal columns, and upper triangular ``R``, or only ``R``."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: the mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    factors = decompositions.QR(mode)(_matrices(a))
    return factors[0] if mode == "r" else QRResult(*factors[:2])


@routine(np.linalg.svd)
def svd(
    a: Node, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Node:
    """The singular value decomposition, or only the values."""
    if not compute_uv:
        return _singular_values(a, hermitian)
    function = decompositions.SVD("full" if full_matrices else "reduced", bool(hermitian))
    return SVDResult(*function.checked(_square(a) if hermitian else _matrices(a)))


def _singular_values(a: Node, hermitian: bool) -> Node:
    function = decompositions.SVD("none", bool(hermitian))
    return function.checked(_square(a) if hermitian else _matrices(a))[0]


@routine(np.linalg.svdvals)
def svdvals(x: Node, /) -> Node:
    """The singular values, in descending order."""
    return _singular_values(x, False)


def _hermitian_eigen(a: Node, vectors: bool, triangle: str) -> list[Node]:
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return decompositions.Eigh(vectors, "L" if triangle in "Ll" else "U").checked(_square(a))


@routine(np.linalg.eigh)
def eigh(a: Node, UPLO: str = "L") -> EighResult:
    """The eigenvalues of a Hermitian matrix in ascending order, and its eigenvectors as columns."""
    return EighResult(*_hermitian_eigen(a, True, UPLO))


@routine(np.linalg.eigvalsh)
def eigvalsh(a: Node, UPLO: str = "L") -> Node:
    """The eigenvalues of a Hermitian matrix in ascending order. Only one triangle is read."""
    return _hermitian_eigen(a, False, UPLO)[0]


@routine(None)
def eig(a: Node) -> EigResult:
    """The eigenvalues, and the eigenvectors as columns. Both are complex, whatever their values."""
    return EigResult(*decompositions.Eig().checked(_square(a)))


@routine(None)
def eigvals(a: Node) -> Node:
    """The eigenvalues. They are complex, whatever their values."""
    return decompositions.Eig(False).checked(_square(a))[0]


def _default_cutoff(a: Node) -> Node:
    """The fraction of the largest singular value below which one may be rounding error."""
    return build.constant(np.float64(max(a.shape[-2:]) * epsilon(a.dtype)))


def _count_above(values: Node, cutoff: Node) -> Node:
    """How many of the singular *values* exceed *cutoff* times the largest."""
    least = Term(values).fold("maximum", -1) * Term(cutoff)
    return _count(Term(values) > least.reshaped(1, replacing=0))


def _count(mask: Term) -> Node:
    return mask.cast(INT64).fold("add", -1).node


@routine(np.linalg.matrix_rank)
def matrix_rank(
    A: Node, tol: Node | None = None, hermitian: bool = False, *, rtol: Node | None = None
) -> Node:
    """How many singular values exceed *tol*, or *rtol* times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    if A.ndim < 2:
        return build.cast(Term(A).apply("not_equal", 0).fold("maximum", *range(A.ndim)).node, INT64)
    values = _singular_values(A, hermitian)
    if tol is not None:
        return _count(Term(values) > Term(tol).reshaped(1, replacing=0))
    return _count_above(values, _default_cutoff(_matrices(A)) if rtol is None else rtol)


#: NumPy's default, which differs from the standard's ``rtol=None``.
_RTOL = cast(Node, 1e-15)


@routine(np.linalg.pinv)
def pinv(
    a: Node, rcond: Node | None = None, hermitian: bool = False, *, rtol: Node | None = _RTOL
) -> Node:
    """The pseudo-inverse. Singular values up to *rcond* or *rtol* times the largest count as 0."""
    if rcond is not None and isinstance(rtol, Node):
        raise ValueError("`rtol` and `rcond` can't be both set.")
    a = _square(a) if hermitian else _matrices(a)
    cutoff = rcond or (_default_cutoff(a) if rtol is None else build.constant(rtol))
    batch = broadcast_shapes(a.shape[:-2], cutoff.shape)
    return decompositions.PseudoInverse(bool(hermitian)).checked(
        build.broadcast_to(a, (*batch, *a.shape[-2:])),
        build.broadcast_to(build.cast(cutoff, real_dtype(a.dtype)), batch),
    )[0]


@routine(None)
def lstsq(a: Node, b: Node, rcond: Node | None = None) -> tuple[Node, Node, Node, Node]:
    """The least-squares solution of ``a @ x == b``, the residuals, rank and singular values.

    Of several solutions, the shortest is returned. Unlike in NumPy, there are residuals whenever
    *a* has more rows than columns, whatever its rank.
    """
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise LinAlgError(f"lstsq takes a matrix and a vector or matrix, not {a.spec} and {b.spec}")
    if a.shape[0] != b.shape[0]:
        raise LinAlgError(f"Incompatible dimensions: {a.spec} and {b.spec}")
    a, b = _inexact(a, b)
    real, rounding = real_dtype(a.dtype), epsilon(FLOAT64)
    cutoff = Term(build.cast(rcond or build.constant(max(a.shape) * rounding), real))
    cutoff = where(Term(build.pointwise("less", cutoff.node, 0)), rounding, cutoff)
    columns = b if b.ndim == 2 else build.reshape(b, (b.size, 1))
    if columns.size:
        x, values = decompositions.LeastSquares().checked(a, columns, cutoff.node)
    else:
        x, values = build.full((a.shape[1], columns.shape[1]), 0, a.dtype), svdvals(a)
    error = Term(columns) - Term(a) @ Term(x)
    residuals = (error * error.conjugate).real.fold("add", 0).node
    return (
        x if b.ndim == 2 else build.reshape(x, (x.size,)),
        residuals if a.shape[0] > a.shape[1] else build.full((0,), 0, real),
        build.cast(_count_above(values, cutoff.node), np.dtype(np.int32)),
        values,
    )


@routine(np.linalg.cond)
def cond(x: Node, p: float | Literal["fro", "nuc"] | None = None) -> Node:
    """The condition number in the norm of order *p*, by default 2. It may be infinite."""
    x = _matrices(x)
    if 0 in x.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")
    if p is None or p in (2, -2):
        values = Term(svdvals(x))
        ends = values.columns(0, 1), values.columns(-1)
        ratio = (ends[1] / ends[0] if p == -2 else ends[0] / ends[1]).reshaped(replacing=1)
    else:
        inverse, is_singular = map(Term, systems.Inverse()(_square(x)))
        inverse = where(is_singular.as_matrix, 0, inverse)
        own, other = (Term(products.norm(each, p, (-2, -1))) for each in (x, inverse.node))
        ratio = where(is_singular, np.nan, own * other)
    has_nan = Term(x).apply("isnan").fold("maximum", -2, -1)
    return where(has_nan, np.nan, where(ratio.apply("isnan"), np.inf, ratio)).node
