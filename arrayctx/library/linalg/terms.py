"""Nodes with Python's operators, so that a formula in matrices reads as it does on paper."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from arrayctx.core.dtypes import DType
from arrayctx.core.shapes import broadcast_shapes
from arrayctx.graph import Node, build
from arrayctx.graph.build import pointwise

Operand: TypeAlias = "Term | complex"


@dataclass(frozen=True)
class Term:
    """An array whose last two axes are the rows and columns of its matrices."""

    node: Node

    def apply(self, name: str, *others: Operand) -> Term:
        """The scalar function *name* of this term and *others*."""
        return Term(pointwise(name, self.node, *map(_node, others)))

    def __add__(self, other: Operand) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> Term:
        return self.apply("subtract", other)

    def __mul__(self, other: Operand) -> Term:
        return self.apply("multiply", other)

    def __truediv__(self, other: Operand) -> Term:
        return self.apply("divide", other)

    def __neg__(self) -> Term:
        return self.apply("negative")

    def __gt__(self, other: Operand) -> Term:
        return self.apply("greater", other)

    def __or__(self, other: Term) -> Term:
        return self.apply("logical_or", other)

    def __matmul__(self, other: Term) -> Term:
        a, b = self.node, other.node
        batch = range(-len(broadcast_shapes(a.shape[:-2], b.shape[:-2])), 0)
        labels = [[*range(2 - a.ndim, 0), "i", "j"], [*range(2 - b.ndim, 0), "j", "k"]]
        return Term(build.einsum([a, b], labels, [*batch, "i", "k"]))

    @property
    def is_complex(self) -> bool:
        return self.node.dtype.kind == "c"

    @property
    def is_zero(self) -> Term:
        return self.apply("equal", 0)

    @property
    def real(self) -> Term:
        return self.apply("real") if self.is_complex else self

    @property
    def conjugate(self) -> Term:
        return self.apply("conjugate") if self.is_complex else self

    @property
    def magnitude(self) -> Term:
        """``abs(real) + abs(imag)``, by which LAPACK compares pivots."""
        magnitude = self.real.apply("absolute")
        return magnitude + self.apply("imag").apply("absolute") if self.is_complex else magnitude

    @property
    def T(self) -> Term:
        ndim = self.node.ndim
        return Term(build.transpose(self.node, [*range(ndim - 2), ndim - 1, ndim - 2]))

    @property
    def H(self) -> Term:
        return self.T.conjugate

    @property
    def hermitian_part(self) -> Term:
        return (self + self.H) * 0.5

    @property
    def diagonal(self) -> Term:
        """The diagonal of square matrices, as vectors."""
        x, axes = self.node, range(self.node.ndim - 1)
        return Term(build.relabel(x, [*axes, axes[-1]], axes, x.shape[:-1]))

    @property
    def row(self) -> Term:
        """Vectors as matrices of one row."""
        return self.reshaped(1, self.node.shape[-1], replacing=1)

    @property
    def as_matrix(self) -> Term:
        """Numbers as 1 by 1 matrices, which broadcast against a stack."""
        return self.reshaped(1, 1, replacing=0)

    def reshaped(self, *lengths: int, replacing: int) -> Term:
        """The same entries, with *lengths* in place of the last *replacing* axes."""
        x = self.node
        return Term(build.reshape(x, (*x.shape[: x.ndim - replacing], *lengths)))

    def cast(self, dtype: DType) -> Term:
        return Term(build.cast(self.node, dtype))

    def fold(self, name: str, *axes: int) -> Term:
        """The reduction over *axes* with the scalar function *name*."""
        return Term(build.reduce(name, self.node, [k % self.node.ndim for k in axes]))

    def columns(self, start: int, stop: int | None = None) -> Term:
        return Term(build.slice_axis(self.node, self.node.ndim - 1, slice(start, stop)))

    def rows(self, start: int, stop: int | None = None) -> Term:
        return self.T.columns(start, stop).T

    def beside(self, other: Term) -> Term:
        """The columns of this term, followed by those of *other*."""
        return Term(build.concatenate([self.node, other.node], self.node.ndim - 1))

    def masked(self, comparison: str) -> Term:
        """The entries where ``comparison(row, column)`` holds, and zeros elsewhere."""
        rows, columns = (Term(build.iota(n)).row for n in self.node.shape[-2:])
        return where(rows.T.apply(comparison, columns), self, 0)


def where(condition: Term, x: Operand, y: Operand) -> Term:
    return Term(build.where(condition.node, _node(x), _node(y)))


def pivoted(a: Sequence[Term], b: Sequence[Term]) -> tuple[list[Term], list[Term]]:
    """Two rows, swapped wherever that puts the larger first entry in the first row."""
    swap, pairs = b[0].magnitude > a[0].magnitude, list(zip(a, b, strict=True))
    return [where(swap, y, x) for x, y in pairs], [where(swap, x, y) for x, y in pairs]


def identity(n: int, dtype: DType) -> Term:
    return Term(build.full((n, n), 1, dtype)).masked("equal").cast(dtype)


def _node(operand: Operand) -> Node:
    return operand.node if isinstance(operand, Term) else build.constant(operand)
