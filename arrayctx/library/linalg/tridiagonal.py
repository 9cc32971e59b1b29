"""Tridiagonal systems, by elimination with partial pivoting, as in LAPACK's ``gtsv``.

The two sweeps are written once, for any kind of number: Python's, NumPy's, JAX's or a kernel's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self, TypeVar, cast

import numpy as np

from arrayctx.core.dtypes import BOOL, INT64, HostArray
from arrayctx.core.shapes import broadcast_shapes
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, Switch, build
from arrayctx.graph.bodies import Body, parameters_for
from arrayctx.graph.build import calls
from arrayctx.library.function import LibraryFunction
from arrayctx.library.linalg.matrices import Numbers
from arrayctx.library.linalg.terms import Term, where

#: Fewer systems than this are quicker one by one in Python than together in NumPy.
MIN_VECTORISED = 12
#: A GPU uses cyclic reduction only for systems with at least this many equations.
LONG_SYSTEM = 1024
#: It also needs this many times as many equations in a system as there are systems.
EQUATIONS_PER_SYSTEM = 16


class Number(Protocol):
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __truediv__(self, other: Self, /) -> Self: ...


N = TypeVar("N", bound=Number)
#: Returns two equations in the order that puts the larger first coefficient first.
Pivoting = Callable[[Sequence[N], Sequence[N]], tuple[Sequence[N], Sequence[N]]]


def forward(
    held: Sequence[N], following: Sequence[N], zero: N, pivoting: Pivoting[N]
) -> tuple[list[N], list[N], N]:
    """Eliminate one unknown from the *held* equation and the *following* one.

    An equation is its coefficients and then its right side. This returns the next equation to hold,
    the finished equation, and the pivot. The finished equation is divided by the pivot, and its
    first coefficient, which is then 1, is left out.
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
    """Takes three diagonals and the right sides, and returns the solutions and singularity flags.

    The diagonals have as many axes as the right sides, and broadcast along any but *axis*. Along
    *axis* all operands have the same length, so the first entry of the lower diagonal and the last
    of the upper one are unused.
    """

    axis: int = field(kw_only=True)
    #: Whether the equations of a system must be eliminated one after another.
    in_order: bool = field(default=False, kw_only=True)

    name = "solve_tridiagonal"
    description = "NumPy on the host"
    has_kernel = True

    @property
    def host_work(self) -> int:
        n, systems = self.results[0].shape[self.axis], math.prod(self.results[1].shape)
        return n * (3000 * min(systems, MIN_VECTORISED) + 30 * systems)

    @classmethod
    def of(cls, operands: Sequence[Node], axis: int) -> Sequence[Node]:
        """The result nodes of a call on *operands*."""
        *diagonals, b = operands
        b = build.broadcast_to(b, broadcast_shapes(*(x.shape for x in operands)))
        results = (
            ArraySpec(b.shape, b.dtype),
            ArraySpec((*b.shape[:axis], *b.shape[axis + 1 :]), BOOL),
        )
        specs = tuple(ArraySpec(x.shape, x.dtype) for x in (*diagonals, b))
        return calls.call(cls(specs, results=results, axis=axis), [*diagonals, b])

    def expanded_for_gpu(self, operands: Sequence[Node]) -> Sequence[Node] | None:
        """Use cyclic reduction for a few long systems.

        If that finds a pivot that may be rounding error, the sequential sweeps solve the systems
        again.
        """
        from arrayctx.library.linalg.cyclic_reduction import solved_by_reduction

        (x, failed), axis = self.results, self.axis
        fewest = max(LONG_SYSTEM, EQUATIONS_PER_SYSTEM * math.prod(failed.shape))
        if self.in_order or x.shape[axis] < fewest:
            return None
        order = [axis, *(k for k in range(len(x.shape)) if k != axis)]
        solved, doubtful = solved_by_reduction(
            [build.transpose(build.broadcast_to(each, x.shape), order) for each in operands]
        )
        solved = build.transpose(solved, list(map(order.index, range(len(order)))))
        inputs = [build.cast(doubtful, INT64), solved, *operands]
        _, found, *given = parameters_for(inputs)
        branches = (
            Body.returning([found, build.full(failed.shape, False, BOOL)]),
            Body.returning(calls.call(replace(self, in_order=True), given)),
        )
        return calls.compound(Switch(branches), inputs)

    def batched(self, operands: Sequence[Node], is_batched: Sequence[bool]) -> Sequence[Node]:
        pairs = zip(operands, is_batched, strict=True)
        aligned = [x if own else build.reshape(x, (1, *x.shape)) for x, own in pairs]
        return self.of(aligned, self.axis + 1)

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

    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        x, failed = (np.zeros(spec.shape, spec.dtype) for spec in self.results)
        solved, *rows = (np.moveaxis(a, self.axis, 0) for a in (x, *operands))
        with np.errstate(all="ignore"):
            if failed.size >= MIN_VECTORISED:
                zero = cast(Numbers, np.zeros((), x.dtype))
                solved[...], pivots = _sweeps(rows, zero, _pivoting_arrays)
                for pivot in pivots:
                    np.logical_or(failed, pivot == 0, out=failed)
                return x, failed
            rows = list(np.broadcast_arrays(*rows))
            for at in np.ndindex(failed.shape):
                line = (slice(None), *at)
                try:
                    solved[line] = _sweeps([a[line].tolist() for a in rows], 0.0, _pivoting)[0]
                except ZeroDivisionError:
                    solved[line], failed[at] = np.nan, True
        return x, failed


def _sweeps(
    system: Sequence[Sequence[N] | HostArray], zero: N, pivoting: Pivoting[N]
) -> tuple[list[N], list[N]]:
    """Solve *system* by a forward and a backward sweep. Return the unknowns and the pivots."""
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
