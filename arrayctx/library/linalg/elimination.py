"""Gaussian elimination with partial pivoting, written out entry by entry.

Each entry is an array over the stack, and rows change places by selection. So the result is
pointwise in the stack: it fuses with what makes the matrix, and is vectorised across matrices::

    swap = abs(c) > abs(a)
    a, c = where(swap, c, a), where(swap, a, c)
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

from arrayctx.core.dtypes import DType, real_dtype
from arrayctx.core.tags import Boundary
from arrayctx.graph import Node, Pointwise, build
from arrayctx.graph.build.views import unit_steps
from arrayctx.graph.walk import postorder
from arrayctx.library.function import UnrollLimit
from arrayctx.library.linalg.matrices import epsilon
from arrayctx.library.linalg.terms import Term, pivoted, where

#: Beyond this many operations, a kernel with loops is better for matrices that lie in memory.
FEW_OPERATIONS = 260
#: A product of more pivots than this falls back on logarithms if it overflows or underflows.
SHORT_PRODUCT = 3


@dataclass(frozen=True)
class Elimination:
    """The upper triangular system that elimination leaves."""

    #: Each row from its pivot on, with the right side at its end.
    rows: Sequence[Sequence[Term]]
    #: -1 if rows have changed places an odd number of times, and else 1. Here and below, a real
    #: number serves as a flag, since a loop that computes on bytes needs far longer vectors.
    parity: Term
    #: 0 if a pivot counts as zero, and else 1.
    regular: Term

    def solution(self) -> tuple[Term, Term]:
        """The stack of solutions, and whether each matrix is singular."""
        solved: list[list[Term]] = []
        for pivot, *rest in reversed(self.rows):
            factors, sides = rest[: len(solved)], rest[len(solved) :]
            for factor, known in reversed(list(zip(factors, solved, strict=True))):
                sides = [side - factor * x for side, x in zip(sides, known, strict=True)]
            solved.insert(0, [side / pivot for side in sides])
        entries, regular = [x.node for row in solved for x in row], self.regular.node
        batch, count = entries[0].shape, len(entries)
        if is_stacked_too := batch == regular.shape:
            # Stored in one array with the solution, the flag is computed by the same loop.
            entries.append(build.cast(regular, entries[0].dtype))
        stacked = build.concatenate([build.reshape(x, (1, *batch)) for x in entries], 0)
        stacked = stacked.tagged(Boundary())
        if is_stacked_too:
            regular = build.reshape(build.slice_axis(stacked, 0, slice(count, None)), batch)
        n, k, axes = len(solved), len(solved[0]), range(len(batch))
        steps = [[*[0] * len(batch), k, 1], *unit_steps(axes, [*axes, "row", "column"])]
        x = build.view(stacked, (*batch, n, k), [0] * stacked.ndim, steps)
        return Term(x), Term(regular).is_zero

    def determinant(self) -> Term:
        plain = self._product()
        if len(self.rows) <= SHORT_PRODUCT:
            return plain
        sign, log = self.log_determinant()
        magnitude = plain.magnitude
        return where(
            where(magnitude > 0, magnitude, math.inf).apply("isfinite"),
            plain,
            sign * log.apply("exp"),
        )

    def _product(self) -> Term:
        product = functools.reduce(operator.mul, [row[0] for row in self.rows])
        return where(self.regular.is_zero, 0, where(self.parity > 0, product, -product))

    def log_determinant(self) -> tuple[Term, Term]:
        """The determinant's sign, and the logarithm of its modulus."""
        signs = replace(self, rows=[[row[0].apply("sign")] for row in self.rows])
        logs = [row[0].apply("absolute").apply("log") for row in self.rows]
        total = functools.reduce(operator.add, logs)
        return signs._product(), where(self.regular.is_zero, -math.inf, total)


def eliminate(a: Node, b: Node | None, unroll_limit: UnrollLimit) -> Elimination | None:
    """Reduce the stack *a* to triangular form, and apply the same steps to the right sides *b*.

    This returns None if the unrolled code would be too long.
    """
    n, k = a.shape[-1], 0 if b is None else b.shape[-1]
    is_shared = b is not None and b.ndim > 2 and b.shape[:-2] != a.shape[:-2]
    trips = math.prod((b if b is not None and is_shared else a).shape[:-2])
    limit = FEW_OPERATIONS if _is_in_memory(a) and not is_shared else unroll_limit(trips)
    if _operations(n, k) * (2 if a.dtype.kind == "c" else 1) > limit:
        return None
    rows = [_entries(a, i) + ([] if b is None else _entries(b, i)) for i in range(n)]
    real, given = real_dtype(a.dtype), [row[:n] for row in rows]
    rows = [[*row, Term(build.full((), i, real))] for i, row in enumerate(rows)]
    done: list[list[Term]] = []
    parity = regular = Term(build.full((), 1, real))
    while rows:
        top, *rows = rows
        for i, row in enumerate(rows):
            parity = where(row[0].magnitude > top[0].magnitude, -parity, parity)
            top, rows[i] = pivoted(top, row)
        rows = [_reduced(row, top) for row in rows]
        pivot, *rest, origin = top
        regular = where(pivot.is_zero, 0, regular)
        if step := len(done):
            entry = _chosen([row[step] for row in given], origin)
            regular = where(
                entry.magnitude * pivot_tolerance(a.dtype, step) > pivot.magnitude, 0, regular
            )
        done.append([pivot, *rest])
    return Elimination(done, parity, regular)


def _reduced(row: Sequence[Term], top: Sequence[Term]) -> list[Term]:
    """Eliminate the first unknown of *row* with the pivot row *top*.

    The last entry of a row is its original number, and is kept. The factor is a true quotient,
    since a product with the pivot's reciprocal would not always cancel two equal rows.
    """
    factor, pairs = row[0] / top[0], zip(row[1:-1], top[1:-1], strict=True)
    return [*(x - factor * above for x, above in pairs), row[-1]]


def _chosen(column: Sequence[Term], row: Term) -> Term:
    """The entry of *column* whose number is *row*."""
    entry = column[0]
    for i, other in enumerate(column[1:], 1):
        entry = where(row.apply("equal", i), other, entry)
    return entry


def pivot_tolerance(dtype: DType, steps: int) -> float:
    """The fraction of its original entry below which a pivot counts as zero, after *steps* steps.

    It is just small enough to accept ``[[1, 1], [1, 1 + eps]]``, whose pivot is exact.
    """
    return 0.99 * math.sqrt(steps) * epsilon(dtype)


def _is_in_memory(a: Node) -> bool:
    """Whether *a* is computed entry by entry from matrices that lie in memory.

    A C compiler loads the entries of such matrices one by one, so unrolling gains less.
    """

    def sources(x: Node) -> Sequence[Node]:
        is_direct = x.op.is_reindexing or isinstance(x.op, Pointwise)
        return [each for each in x.inputs if is_direct and each.size >= a.size]

    return any(x.op.is_given and x.shape[-2:] == a.shape[-2:] for x in postorder([a], sources))


def _operations(n: int, k: int) -> int:
    """About how many operations it takes to solve *n* equations for *k* right sides."""
    return sum(m * (4 * (m + k) + 6) for m in range(n)) + n * n * k


def _entries(x: Node, row: int) -> list[Term]:
    axes = range(x.ndim - 2)
    steps = unit_steps(range(x.ndim), axes)
    return [
        Term(build.view(x, x.shape[:-2], [*[0] * len(axes), row, column], steps))
        for column in range(x.shape[-1])
    ]
