"""Tridiagonal systems, by elimination with partial pivoting, as in LAPACK's ``gtsv``.

The two sweeps are written once, for any kind of number: nodes, NumPy's arrays or JAX's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self, TypeVar, cast

import numpy as np

from arrayctx.core.dtypes import BOOL, INT64, HostArray
from arrayctx.core.shapes import Shape, broadcast_shapes
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Loop, Node, build
from arrayctx.graph.bodies import Body, loop_parameters
from arrayctx.graph.build import calls
from arrayctx.library.function import LibraryFunction
from arrayctx.library.linalg.elimination import pivoting_terms
from arrayctx.library.linalg.matrices import Numbers
from arrayctx.library.linalg.terms import Term, where

#: Fewer systems than this are quicker one by one in Python than together in NumPy.
MIN_VECTORISED = 12


class Number(Protocol):
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __truediv__(self, other: Self, /) -> Self: ...


N = TypeVar("N", bound=Number)
#: Takes two equations, and gives first the one whose first coefficient is larger.
Pivoting = Callable[[Sequence[N], Sequence[N]], tuple[Sequence[N], Sequence[N]]]


def forward(
    held: Sequence[N], following: Sequence[N], zero: N, pivoting: Pivoting[N]
) -> tuple[list[N], list[N], N]:
    """Eliminate one unknown from the *held* equation and the *following* one.

    An equation is its coefficients and then its right side. This gives the next equation to hold,
    the one that is done, scaled so that its first coefficient can be left out, and the pivot.
    """
    (pivot, *top), (first, *other) = pivoting([held[0], held[1], zero, held[2]], following)
    factor = first / pivot
    rest = [x - factor * above for x, above in zip(other, top, strict=True)]
    return rest, [x / pivot for x in top], pivot


def backward(known: Sequence[N], done: Sequence[N]) -> N:
    """An unknown, from its equation and the two unknowns after it."""
    return done[2] - done[1] * known[1] - done[0] * known[0]


@dataclass(frozen=True, repr=False)
class TridiagonalSolve(LibraryFunction):
    """From three diagonals and right sides: the solutions, and which matrices are singular.

    The diagonals have all the axes of the right sides, and broadcast along any but *axis*.
    On that, all have the same length, and the lower's first entry and the upper's last are unused.
    """

    axis: int = field(kw_only=True)

    name = "solve_tridiagonal"

    @classmethod
    def of(cls, operands: Sequence[Node], axis: int) -> Sequence[Node]:
        *diagonals, b = operands
        matrices = broadcast_shapes(*(x.shape for x in diagonals))
        b = build.broadcast_to(b, broadcast_shapes(matrices, b.shape))
        results = ArraySpec(b.shape, b.dtype), ArraySpec(without(matrices, axis), BOOL)
        specs = tuple(ArraySpec(x.shape, x.dtype) for x in (*diagonals, b))
        return calls.call(cls(specs, results=results, axis=axis), [*diagonals, b])

    def batched(self, operands: Sequence[Node], is_batched: Sequence[bool]) -> Sequence[Node]:
        pairs = zip(operands, is_batched, strict=True)
        aligned = [x if own else build.reshape(x, (1, *x.shape)) for x, own in pairs]
        x, failed = self.of(aligned, self.axis + 1)
        return x, build.broadcast_to(failed, (x.shape[0], *failed.shape[1:]))

    def tangents(
        self, operands: Sequence[Node], results: Sequence[Node], tangents: Sequence[Node | None]
    ) -> Sequence[Node | None]:
        x, terms = results[0], [Term(t) for t in tangents[3:] if t]
        for offset, t in enumerate(tangents[:3], -1):
            if t is not None:
                product = Term(t) * Term(build.roll(x, self.axis, -offset))
                terms.append(-self._inside(product, offset))
        return self.of([*operands[:3], sum(terms[1:], terms[0]).node], self.axis)[0], None

    def _inside(self, x: Term, offset: int) -> Term:
        """*x*, with zero for the entry of that diagonal which lies outside the matrix."""
        n, after = x.node.shape[self.axis], x.node.ndim - self.axis - 1
        rows = Term(build.reshape(build.iota(n), (n, *[1] * after)))
        return where(rows.apply("equal", n - 1 if offset > 0 else 0), 0, x) if offset else x

    def transposed(
        self, operands: Sequence[Node], position: int, cotangents: Sequence[Node | None]
    ) -> Node:
        (lower, diagonal, upper, _), b = operands, cotangents[0]
        assert b is not None
        lower, upper = build.roll(upper, self.axis, 1), build.roll(lower, self.axis, -1)
        return self.of([lower, diagonal, upper, b], self.axis)[0]

    def expanded(self, operands: Sequence[Node]) -> Sequence[Node]:
        """Two loops over the rows."""
        shape, dtype, n = self.results[1].shape, operands[0].dtype, operands[0].shape[self.axis]
        order = [self.axis, *without(tuple(range(operands[0].ndim)), self.axis)]
        inside = (self._inside(Term(x), k * (k < 2)).node for k, x in enumerate(operands, -1))
        rows = [build.transpose(x, order) for x in inside]
        rows[:3] = [build.broadcast_to(x, (n, *shape)) for x in rows[:3]]
        first = [build.reshape(build.slice_axis(x, 0, slice(1)), x.shape[1:]) for x in rows[1:]]

        def eliminate(carry: Sequence[Term], row: Sequence[Term]) -> Sequence[Term]:
            zero = Term(build.constant(dtype.type(0)))
            held, done, pivot = forward(carry[:3], row, zero, pivoting_terms)
            return *held, carry[3] | pivot.is_zero, *done

        def substitute(known: Sequence[Term], done: Sequence[Term]) -> Sequence[Term]:
            return (x := backward(known, done)), known[0], x

        following = [
            build.concatenate(
                [build.slice_axis(x, 0, slice(1, None)), build.full((1, *x.shape[1:]), 0, dtype)], 0
            )
            for x in rows
        ]
        swept = _scan(eliminate, [*first, build.full(shape, False, BOOL)], following, False)
        x = _scan(substitute, [build.full(first[2].shape, 0, dtype)] * 2, swept[4:], True)[2]
        return build.transpose(x, list(map(order.index, range(x.ndim)))), swept[3]

    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        x, shape = np.empty_like(operands[3], order="C"), self.results[1].shape
        rows, solved = (
            [np.moveaxis(a, self.axis, 0) for a in operands],
            np.moveaxis(x, self.axis, 0),
        )
        with np.errstate(all="ignore"):
            if solved[0].size >= MIN_VECTORISED:
                rows[:3] = [np.broadcast_to(a, (len(a), *shape)) for a in rows[:3]]
                solved[...], pivots = _sweeps(
                    rows, cast(Numbers, np.zeros(shape, x.dtype)), _pivoting_arrays
                )
                return x, np.asarray(np.any(np.equal(pivots, 0), 0))
            failed, rows = np.zeros(solved.shape[1:], BOOL), list(np.broadcast_arrays(*rows))
            for at in np.ndindex(failed.shape):
                line = (slice(None), *at)
                try:
                    solved[line] = _sweeps([a[line].tolist() for a in rows], 0.0, _pivoting)[0]
                except ZeroDivisionError:
                    solved[line], failed[at] = np.nan, True
        return x, np.array(failed[tuple(map(slice, shape))])


def without(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], *shape[axis + 1 :])


def _sweeps(
    system: Sequence[Sequence[N] | HostArray], zero: N, pivoting: Pivoting[N]
) -> tuple[list[N], list[N]]:
    """The unknowns and the pivots."""
    lower, diagonal, upper, b = cast("Sequence[Sequence[N]]", system)
    first, *rows = zip(lower, diagonal, [*upper[:-1], zero], b, strict=True)
    held, equations, pivots = list(first[1:]), [], []
    for row in [*rows, [zero] * 4]:
        held, done, pivot = forward(held, row, zero, pivoting)
        equations.append(done)
        pivots.append(pivot)
    unknowns = [zero, zero]
    for done in reversed(equations):
        unknowns.append(backward(unknowns[:-3:-1], done))
    return unknowns[:1:-1], pivots


def _pivoting(a: Sequence[float], b: Sequence[float]) -> tuple[Sequence[float], Sequence[float]]:
    return (b, a) if abs(b[0]) > abs(a[0]) else (a, b)


def _pivoting_arrays(
    a: Sequence[Numbers], b: Sequence[Numbers]
) -> tuple[Sequence[Numbers], Sequence[Numbers]]:
    if not (swap := np.abs(b[0]) > np.abs(a[0])).any():
        return a, b
    pairs = list(zip(a, b, strict=True))
    return [np.where(swap, y, x) for x, y in pairs], [np.where(swap, x, y) for x, y in pairs]


def _scan(
    step: Callable[[Sequence[Term], Sequence[Term]], Sequence[Term]],
    initial: Sequence[Node],
    sliced: Sequence[Node],
    reverse: bool,
) -> Sequence[Node]:
    """*step* takes the carries and the rows, and gives the carries and the rows to stack."""
    length, carries = sliced[0].shape[0], len(initial)
    inputs = [build.full((), length, INT64), *initial, *sliced]
    op = Loop(Body({}), carries, len(sliced), length, reverse)
    given = list(map(Term, loop_parameters(op, inputs)[1:]))
    body = Body.returning(x.node for x in step(given[:carries], given[carries:]))
    return calls.compound(op.with_bodies([body]), inputs)
