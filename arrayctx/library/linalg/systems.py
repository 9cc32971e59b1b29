"""The functions that Gaussian elimination computes: solutions, inverses and determinants."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from arrayctx.core.dtypes import HostArray, real_dtype
from arrayctx.core.shapes import broadcast_shapes
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, build
from arrayctx.library.function import UnrollLimit
from arrayctx.library.linalg.elimination import Elimination, eliminate
from arrayctx.library.linalg.matrices import MatrixFunction, Numbers, epsilon, spec_like
from arrayctx.library.linalg.terms import Term, identity, where


@dataclass(frozen=True, repr=False)
class ByElimination(MatrixFunction):
    """A function that is unrolled into primitives if the matrices are small."""

    has_kernel = True

    def right_side(self, *operands: Node) -> Node | None:
        """The right sides that the elimination solves for, if any."""
        return None

    @abstractmethod
    def from_elimination(self, found: Elimination) -> Sequence[Term]:
        """The results, with the failure flags, from the triangular system *found*."""

    def expanded(
        self, operands: Sequence[Node], unroll_limit: UnrollLimit
    ) -> Sequence[Node] | None:
        found = eliminate(operands[0], self.right_side(*operands), unroll_limit)
        return None if found is None else [x.node for x in self.from_elimination(found)]


@dataclass(frozen=True, repr=False)
class Solve(ByElimination):
    """``x`` with ``a @ x == b``. *b* has all the axes of the stack, along which *a* broadcasts."""

    name = "solve"

    def __call__(self, *operands: Node) -> Sequence[Node]:
        a, b = operands
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a = build.reshape(a, (*[1] * (len(batch) + 2 - a.ndim), *a.shape))
        return super().__call__(a, build.broadcast_to(b, (*batch, *b.shape[-2:])))

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        return [spec_like(operands[1], *operands[1].shape[-2:])]

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        return [np.linalg.solve(*operands)]

    def write(self, operands: Sequence[HostArray], results: Sequence[HostArray]) -> None:
        """Factorise a broadcast matrix only once, by joining all its right sides as columns."""
        (a, b), (x, failed) = operands, results
        shared = [k for k in range(a.ndim - 2) if a.shape[k] != b.shape[k]]
        if not shared:
            return super().write(operands, results)
        b, x = (np.moveaxis(each, shared, range(-len(shared), 0)) for each in (b, x))
        a = a.squeeze(tuple(shared))
        columns = b.reshape(*a.shape[:-1], -1)
        solved = np.empty_like(columns)
        super().write([a, columns], [solved, failed.squeeze(tuple(shared))])
        x[...] = solved.reshape(x.shape)
        return None

    def right_side(self, *operands: Node) -> Node:
        return operands[1]

    def expanded(
        self, operands: Sequence[Node], unroll_limit: UnrollLimit
    ) -> Sequence[Node] | None:
        """Treat many right sides as a further axis of the stack, so that they are not unrolled."""
        a, b = map(Term, operands)
        n, k = b.node.shape[-2:]
        if k <= 2 * n:
            return super().expanded(operands, unroll_limit)
        columns = b.T.reshaped(n, 1, replacing=1)
        found = eliminate(a.reshaped(1, n, n, replacing=2).node, columns.node, unroll_limit)
        if found is None:
            return None
        x, failed = found.solution()
        return x.reshaped(replacing=1).T.node, failed.reshaped(replacing=1).node

    def from_elimination(self, found: Elimination) -> Sequence[Term]:
        return found.solution()

    def batched(self, operands: Sequence[Node], is_batched: Sequence[bool]) -> Sequence[Node]:
        x, failed = self(*operands)
        return x, build.broadcast_to(failed, (x.shape[0], *failed.shape[1:]))

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term]:
        (da, db), (x,) = tangents, results
        change = db if da is None else -(da @ x) if db is None else db - da @ x
        assert change is not None
        return self.unchecked(operands[0], change)

    def transposed(
        self, operands: Sequence[Node], position: int, cotangents: Sequence[Node | None]
    ) -> Node:
        assert cotangents[0] is not None
        return self(Term(operands[0]).T.node, cotangents[0])[0]


def solve(a: Term, b: Term) -> Term:
    """Solve without a check, for formulas. Where *a* is singular, the result is not finite."""
    return Solve().unchecked(a, b)[0]


@dataclass(frozen=True, repr=False)
class Inverse(ByElimination):
    name = "inv"

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        return [spec_like(operands[0], *operands[0].shape[-2:])]

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        return [np.linalg.inv(operands[0])]

    def right_side(self, *operands: Node) -> Node:
        return identity(operands[0].shape[-1], operands[0].dtype).node

    def from_elimination(self, found: Elimination) -> Sequence[Term]:
        return found.solution()

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term]:
        assert tangents[0] is not None
        return [-(results[0] @ tangents[0] @ results[0])]


@dataclass(frozen=True, repr=False)
class Adjugate(Inverse):
    """``det(a) * inv(a)`` from one elimination, which is accurate even where neither factor is."""

    name = "adjugate"

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        return [np.linalg.inv(operands[0]) * np.linalg.det(operands[0])[..., None, None]]

    def from_elimination(self, found: Elimination) -> Sequence[Term]:
        inverse, failed = found.solution()
        return inverse * found.determinant().as_matrix, failed

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term]:
        assert tangents[0] is not None
        ratio = solve(operands[0], tangents[0])
        return [ratio.diagonal.fold("add", -1).as_matrix * results[0] - ratio @ results[0]]


@dataclass(frozen=True, repr=False)
class Determinant(ByElimination):
    """The determinant. Its failure flags are always false."""

    name = "det"

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        return [spec_like(operands[0])]

    def results_for_empty(self) -> Sequence[Node]:
        return [build.full(self.batch, 1, self.results[0].dtype), *super().results_for_empty()[1:]]

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        return [np.linalg.det(operands[0])]

    def from_elimination(self, found: Elimination) -> Sequence[Term]:
        return found.determinant(), Term(build.full(self.batch, False, self.results[-1].dtype))

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term | None]:
        assert tangents[0] is not None
        return [(_cofactors(operands[0], results[0]) * tangents[0]).fold("add", -2, -1)]


def _cofactors(a: Term, determinant: Term) -> Term:
    """The gradient of the determinant, also of a singular matrix."""
    n, ndim, dtype = a.node.shape[-1], a.node.ndim, a.node.dtype

    def shifted(rows: int, columns: int) -> Term:
        return Term(build.roll(build.roll(a.node, ndim - 2, -rows), ndim - 1, -columns))

    if n == 1:
        return identity(1, dtype)
    if n == 2:
        return shifted(1, 1) * (identity(2, dtype) * 2 - 1)
    if n == 3:
        return shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)
    # A singular matrix is perturbed slightly, in a pseudo-random direction, to make it regular.
    numbers = Term(build.iota(n * n)).reshaped(n, n, replacing=1).cast(real_dtype(dtype)) + 1
    step = math.pow(epsilon(dtype), 0.75)
    scale = a.magnitude.fold("maximum", -2, -1)
    perturbation = (scale + scale.is_zero).as_matrix * (numbers * numbers).apply("sin") * step
    (adjugate,) = Adjugate().unchecked(where(determinant.is_zero.as_matrix, a + perturbation, a))
    return adjugate.T


@dataclass(frozen=True, repr=False)
class LogDeterminant(Determinant):
    """The sign of the determinant, and the logarithm of its modulus."""

    name = "slogdet"

    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        return [spec_like(operands[0]), spec_like(operands[0], dtype=real_dtype(operands[0].dtype))]

    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        return np.linalg.slogdet(operands[0])

    def from_elimination(self, found: Elimination) -> Sequence[Term]:
        return *found.log_determinant(), super().from_elimination(found)[-1]

    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term | None]:
        assert tangents[0] is not None
        change = (Inverse().unchecked(operands[0])[0].T * tangents[0]).fold("add", -2, -1)
        return [(change - change.real) * results[0] if change.is_complex else None, change.real]
