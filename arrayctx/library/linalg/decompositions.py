"""The factorisations of matrices. Their derivatives follow JAX's conventions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from arrayctx.core.dtypes import HostArray, real_dtype
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, build
from arrayctx.library.linalg.matrices import MatrixFunction, Numbers, require_finite, spec_like
from arrayctx.library.linalg.systems import solve
from arrayctx.library.linalg.terms import Term, identity, where


@dataclass(frozen=True, repr=False)
class Decomposition(MatrixFunction):
    """A function of one matrix."""

    def results_for_empty(self) -> Sequence[Node]:
        """A factor of an empty matrix that is not empty itself is a full basis: the identity."""
        *factors, failed = super().results_for_empty()
        bases = [
            build.broadcast_to(identity(x.shape[-1], x.dtype).node, x.shape) if x.size else x
            for x in factors
        ]
        return [*bases, failed]


@dataclass(frozen=True, repr=False)
class Cholesky(Decomposition):
    """The lower factor, from the lower triangle."""

    name = "cholesky"
    failure = "Matrix is not positive definite"
    has_kernel = True

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        return [spec_like(operands[0], *operands[0].shape[-2:])]

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        return [np.linalg.cholesky(operands[0])]

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term]:
        (factor,), (da,) = results, tangents
        assert da is not None
        inner = solve(factor, solve(factor, da.hermitian_part).H)
        return [factor @ (inner.masked("greater") + inner.masked("equal") * 0.5)]


@dataclass(frozen=True, repr=False)
class QR(Decomposition):
    mode: Literal["reduced", "complete", "r"] = "reduced"

    name = "qr"
    failure = "Incorrect argument found while performing QR factorization"

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        a, (m, n) = operands[0], operands[0].shape[-2:]
        k = m if self.mode == "complete" else min(m, n)
        return [spec_like(a, m, k), spec_like(a, k, n)][self.mode == "r" :]

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        if self.mode == "r":
            return [np.asarray(np.linalg.qr(operands[0], "r"))]
        return np.linalg.qr(operands[0], self.mode)

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term]:
        (da,), (m, n) = tangents, operands[0].node.shape[-2:]
        assert da is not None
        basis, r = QR().unchecked(*operands) if self.mode == "r" else results
        k = min(m, n)
        q, r = basis.columns(0, k), r.rows(0, k)
        scaled = solve(r.columns(0, k).T, da.columns(0, k).T).T
        inner = q.H @ scaled
        rotation = inner.masked("greater") - inner.masked("greater").H
        if inner.is_complex:
            rotation += (inner - inner.real).masked("equal")
        dq, dr = q @ (rotation - inner) + scaled, (q.H @ da - rotation @ r).masked("less_equal")
        if self.mode == "complete" and m > n:
            dr = dr.T.beside(Term(build.full((*self.batch, n, m - n), 0, r.node.dtype))).T
        return [_completed(basis, dq), dr][self.mode == "r" :]


def _completed(basis: Term, tangent: Term) -> Term:
    """Extend the *tangent* of the first columns of *basis* to all its columns.

    The other columns get the least rotation that keeps them orthogonal to the first.
    """
    k = tangent.node.shape[-1]
    if k == basis.node.shape[-1]:
        return tangent
    return tangent.beside(-(basis.columns(0, k) @ (tangent.H @ basis.columns(k))))


def _reciprocal(x: Term) -> Term:
    """``1 / x``, but 0 where *x* is 0."""
    return where(x.is_zero, 0, where(x.is_zero, 1, x).apply("reciprocal"))


def _divided_by_gaps(x: Term, values: Term) -> Term:
    """``x[i, j] / (values[j] - values[i])``, and zero on the diagonal."""
    one = identity(values.node.shape[-1], values.node.dtype)
    return x * (values.row - values.row.T + one).apply("reciprocal").masked("not_equal")


@dataclass(frozen=True, repr=False)
class SVD(Decomposition):
    #: Which singular vectors come with the values.
    vectors: Literal["full", "reduced", "none"] = "reduced"
    hermitian: bool = False

    name = "svd"
    failure = "SVD did not converge"

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        a, (m, n) = operands[0], operands[0].shape[-2:]
        values = spec_like(a, min(m, n), dtype=real_dtype(a.dtype))
        left, right = (m, n) if self.vectors == "full" else [min(m, n)] * 2
        return (
            [values]
            if self.vectors == "none"
            else [spec_like(a, m, left), values, spec_like(a, right, n)]
        )

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        a = require_finite(operands[0])
        if self.vectors == "none":
            return [np.linalg.svd(a, compute_uv=False, hermitian=self.hermitian)]
        return np.linalg.svd(a, self.vectors == "full", hermitian=self.hermitian)

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term]:
        (da,), (m, n) = tangents, operands[0].node.shape[-2:]
        assert da is not None
        da = da.hermitian_part if self.hermitian else da
        if self.vectors == "none":
            u, _, vh = SVD("reduced", self.hermitian).unchecked(*operands)
            return [(u.conjugate * (da @ vh.H)).real.fold("add", -2)]
        left, s, right = results[0], results[1], results[2].H
        u, v = left.columns(0, min(m, n)), right.columns(0, min(m, n))
        inner, inverse = u.H @ da @ v, _reciprocal(s).row
        rotation_u = _divided_by_gaps((inner * s.row).hermitian_part * 2, s * s)
        rotation_v = _divided_by_gaps((inner * s.row.T).hermitian_part * 2, s * s)
        if inner.is_complex:
            rotation_u += ((inner - inner.real) * inverse).masked("equal")
        du, dv = u @ rotation_u, v @ rotation_v
        if m > n:
            du += (da @ v - u @ inner) * inverse
        if n > m:
            dv += (da.H @ u - v @ inner.H) * inverse
        return [_completed(left, du), inner.diagonal.real, _completed(right, dv).H]


@dataclass(frozen=True, repr=False)
class Eigh(Decomposition):
    """The eigenvalues of a Hermitian matrix in rising order, and perhaps its eigenvectors."""

    vectors: bool = True
    #: The triangle that is read.
    triangle: Literal["L", "U"] = "L"

    name = "eigh"
    failure = "Eigenvalues did not converge"

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        a, n = operands[0], operands[0].shape[-1]
        return [spec_like(a, n, dtype=real_dtype(a.dtype)), spec_like(a, n, n)][: 1 + self.vectors]

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        if self.vectors:
            return np.linalg.eigh(operands[0], self.triangle)
        return [np.linalg.eigvalsh(operands[0], self.triangle)]

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term]:
        assert tangents[0] is not None
        w, v = results if self.vectors else Eigh(True, self.triangle).unchecked(*operands)
        moved = tangents[0].hermitian_part @ v
        dw = (v.conjugate * moved).real.fold("add", -2)
        return [dw, v @ _divided_by_gaps(v.H @ moved, w)] if self.vectors else [dw]


@dataclass(frozen=True, repr=False)
class Eig(Decomposition):
    """The eigenvalues of any square matrix, and perhaps its eigenvectors. Both are complex."""

    vectors: bool = True

    name = "eig"
    failure = "Array must not contain infs or NaNs, or eigenvalues did not converge"

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        a, n = operands[0], operands[0].shape[-1]
        dtype = np.result_type(a.dtype, np.complex64)
        return [spec_like(a, n, dtype=dtype), spec_like(a, n, n, dtype=dtype)][: 1 + self.vectors]

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        return np.linalg.eig(operands[0]) if self.vectors else [np.linalg.eigvals(operands[0])]

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term]:
        assert tangents[0] is not None
        w, v = results if self.vectors else Eig().unchecked(*operands)
        inner = solve(v, tangents[0] @ v)
        if not self.vectors:
            return [inner.diagonal]
        # LAPACK gives each vector the length 1, and makes its largest entry real.
        dv = v @ _divided_by_gaps(inner, w)
        stretch = (v.conjugate * dv).real.fold("add", -2).row
        size = where(v.apply("imag").is_zero, v.apply("absolute"), 0)
        pinned = where(size.apply("equal", size.fold("maximum", -2).row), v.real, 0)
        rotation = (pinned * dv.apply("imag")).fold("add", -2) / (pinned * pinned).fold("add", -2)
        return [inner.diagonal, dv - v * (stretch + rotation.row * 1j)]


@dataclass(frozen=True, repr=False)
class PseudoInverse(MatrixFunction):
    """The Moore-Penrose inverse.

    Its second operand is the cutoff: singular values up to that times the largest count as zero.
    """

    hermitian: bool = False

    name = "pinv"
    failure = SVD.failure

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        return [spec_like(operands[0], *operands[0].shape[:-3:-1])]

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        return [np.linalg.pinv(require_finite(operands[0]), operands[1], self.hermitian)]

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term | None]:
        """Golub and Pereyra's formula, which holds as long as the rank does not change."""
        a, (p,), da = operands[0], results, tangents[0]
        if da is None:
            return [None]
        da = da.hermitian_part if self.hermitian else da
        if is_wide := a.node.shape[-2] < a.node.shape[-1]:  # Transposing keeps the products small.
            a, p, da = a.H, p.H, da.H
        left, right = p @ p.H @ da.H, da.H @ p.H @ p
        dp = left + right - (left @ a + p @ da) @ p - p @ a @ right
        return [dp.H if is_wide else dp]


@dataclass(frozen=True, repr=False)
class LeastSquares(MatrixFunction):
    """The shortest ``x`` with the least ``norm(a @ x - b)``, and the singular values of ``a``.

    Its third operand is the cutoff, as for :class:`PseudoInverse`.
    """

    name = "lstsq"
    failure = "SVD did not converge in Linear Least Squares"

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        a, b, _ = operands
        return [spec_like(a, a.shape[-1], b.shape[-1]), *SVD("none").result_specs(a)]

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        a, b, cutoff = operands
        batch = a.shape[:-2]
        each = [
            np.linalg.lstsq(require_finite(a[at]), b[at], cutoff.item(at))
            for at in np.ndindex(batch)
        ]
        return [np.reshape([x[k] for x in each], (*batch, *each[0][k].shape)) for k in (0, 3)]

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term | None]:
        (a, b, cutoff), (x, s), (da, db, _) = operands, results, tangents
        (p,) = PseudoInverse().unchecked(a, cutoff)
        if da is None:
            return [db and p @ db, None]
        sideways = da.H @ (p.H @ x)
        change = p.H @ (da.H @ (b - a @ x)) - da @ x - a @ sideways
        dx = sideways + p @ (change if db is None else change + db)
        return [dx, *SVD("none").derivative([a], [s], [da])]
