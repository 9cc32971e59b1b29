"""Kernels for stacks of small matrices and of tridiagonal systems, in place of calls of a library.

Their loops run over rows and columns, so the code does not grow with the matrices.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

from arrayctx.core.dtypes import BOOL, INT64, real_dtype
from arrayctx.core.shapes import contiguous_strides
from arrayctx.graph.primitives import Callee
from arrayctx.library.linalg import systems, tridiagonal
from arrayctx.library.linalg.decompositions import Cholesky
from arrayctx.library.linalg.elimination import pivot_tolerance
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Body, Kernel, Statement, private_scalar
from arrayctx.loops.simd_batches import Batch, Device, Place, Value, element, over, place

#: The most rows of a matrix, and the most right-hand sides.
MAX_ROWS, MAX_COLUMNS = 16, 32

Buffers = Sequence[Buffer]


@functools.singledispatch
def kernel_for(
    function: Callee, operands: Buffers, results: Buffers, device: Device
) -> Kernel | None:
    """The kernel that computes *function*, or None if that is left to the library."""
    return None


class _Matrices:
    """A batch of matrices in private memory, with *n* rows and ``n + k`` columns."""

    def __init__(self, function: Callee, k: int, device: Device) -> None:
        spec = function.operands[0]
        self.n, self.k, self.dtype = spec.shape[-1], k, spec.dtype
        self.batch = Batch(device, math.prod(spec.shape[:-2]), self.dtype)
        self._elements = self.batch.array(self.n * (self.n + k), self.dtype)
        self.row, self.step = (ix.loop(name, 0, self.n) for name in ("row", "step"))
        self.column = ix.loop("column", 0, self.n + k)

    def __call__(self, row: Place, column: Place) -> Value:
        return self._elements(place((row, self.n + self.k), (column, 1)))

    def outside(self, buffer: Buffer, first: int, width: int) -> Value:
        """The current element in the global *buffer*, which has *width* columns from *first* on."""
        at = (self.batch.problem, self.n * width), (self.row, width), (self.column, 1), (first, -1)
        return element(buffer, *at)

    def everywhere(self, first: int, width: int, *body: Statement) -> Statement:
        """*body* for each row, and each of *width* columns from *first* on."""
        return over(self.row, 0, self.n, over(self.column, first, first + width, *body))

    def read(self, buffer: Buffer, first: int, width: int) -> Body:
        """Copies the global *buffer* into *width* columns from *first* on."""
        copy = self(self.row, self.column).set(self.outside(buffer, first, width))
        return self.batch.one_by_one(self.everywhere(first, width, copy))


@kernel_for.register
def _elimination(
    function: systems.ByElimination, operands: Buffers, results: Buffers, device: Device
) -> Kernel | None:
    """Gaussian elimination with partial pivoting, with the arithmetic of ``elimination.py``."""
    shapes = [x.shape for x in function.operands]
    n = shapes[0][-1]
    k = 0 if isinstance(function, systems.Determinant) else shapes[-1][-1]
    if n > MAX_ROWS or k > MAX_COLUMNS or shapes[0][:-2] != shapes[-1][:-2]:
        return None
    m = _Matrices(function, k, device)
    batch, row, column, real = m.batch, m.row, m.column, real_dtype(m.dtype)
    parity = batch.array(1, m.dtype)(0)
    body = [*m.read(operands[0], 0, n), *batch.together(parity.set(Value.of(1, m.dtype)))]
    if isinstance(function, systems.Inverse):
        unit = Value(place((column, 1), (row, -1), (n, -1))).is_zero.cast(m.dtype)
        body.append(m.everywhere(n, k, *batch.together(m(row, column).set(unit))))
    elif k:
        body += m.read(operands[1], n, k)
    origins = batch.array(n, INT64)
    body += [
        over(row, 0, n, *batch.one_by_one(origins(row).set(Value(row).cast(INT64)))),
        over(m.step, 0, n - 1, *_pivot(m, parity, origins), _eliminate_column(m)),
        *(batch.one_by_one(*(_clear_noise(m, operands[0], i, origins(i)) for i in range(1, n)))),
    ]

    pivots = [m(i, i) for i in range(n)]
    singular = functools.reduce(lambda x, y: x.apply("logical_or", y), [p.is_zero for p in pivots])

    def product(factors: Sequence[Value]) -> Value:
        return singular.choose(
            Value.of(0, m.dtype), functools.reduce(operator.mul, factors, parity)
        )

    numbers, writes = [singular if k else Value.of(False, BOOL)], list[Statement]()
    logs = [p.part("absolute").apply("log") for p in pivots]
    log = singular.choose(Value.of(-math.inf, real), functools.reduce(operator.add, logs))
    sign, plain = product([p.apply("sign") for p in pivots]), product(pivots)
    if isinstance(function, systems.LogDeterminant):
        numbers[:0] = sign, log
    elif not k:
        numbers.insert(0, plain)
    else:
        body.append(_substitute(m))
        x = m(row, column) * plain if isinstance(function, systems.Adjugate) else m(row, column)
        writes.append(m.everywhere(n, k, m.outside(results[0], n, k).set(x)))
    for buffer, number in zip(results[len(writes) :], numbers, strict=True):
        writes.append(element(buffer, (batch.problem, 1)).set(number))
    if type(function) is systems.Determinant:
        safe = sign * log.apply("exp").cast(m.dtype)
        writes.append(_unless_in_range(element(results[0], (batch.problem, 1)), plain, safe))
    return batch.kernel([*body, *batch.for_each_problem(*writes)], n * n * (2 * n // 3 + 2 * k + 2))


def _unless_in_range(target: Value, plain: Value, safe: Value) -> Statement:
    """Writes the *safe* value, which costs more, if *plain* has overflowed or underflowed."""
    zero, infinity = (Value.of(x, plain.size.expr.dtype) for x in (0, math.inf))
    fits = infinity > (plain.size > zero).choose(plain.size, infinity)
    trips = ix.lookup(fits.apply("logical_not").cast(INT64).expr, 2, True)
    if not trips.loops:  # A loop's bound must vary with some index.
        return target.set(fits.choose(plain, safe))
    return over(ix.loop("again", 0, 1), 0, trips, target.set(safe))


def _pivot(m: _Matrices, parity: Value, origins: Callable[[Place], Value]) -> Body:
    """Brings the largest element of the step's column to the diagonal.

    *origins* holds the original number of each row, and *parity* the sign of the permutation.
    """
    batch, step, real = m.batch, m.step, real_dtype(m.dtype)
    # The row's number is kept as a real one, so that all arrays fill their vectors alike.
    largest, best = batch.array(1, real)(0), batch.array(1, real)(0)
    size, own = m(m.row, step).size, Value(step).cast(real)
    search = batch.together(
        best.set((size > largest).choose(Value(m.row).cast(real), best)),
        largest.set((size > largest).choose(size, largest)),
    )
    chosen = Value(private_scalar(INT64))
    other = ix.lookup(chosen.expr, m.n, True)
    return [
        *batch.together(largest.set(m(step, step).size), best.set(own)),
        over(m.row, ix.shifted(step, 1), m.n, *search),
        *batch.together(parity.set((best > own).choose(parity.apply("negative"), parity))),
        *batch.one_by_one(
            chosen.set(best.cast(INT64)),
            *_exchange(origins(step), origins(other)),
            over(m.column, step, m.n + m.k, *_exchange(m(step, m.column), m(other, m.column))),
        ),
    ]


def _exchange(here: Value, there: Value) -> Body:
    held = Value(private_scalar(here.expr.dtype))
    return held.set(there), there.set(here), here.set(held)


def _clear_noise(m: _Matrices, given: Buffer, step: int, origin: Value) -> Statement:
    """Sets the step's pivot to zero if it is within rounding error of the element in *given*."""
    pivot, row = m(step, step), ix.lookup(origin.expr, m.n, True)
    first = element(given, (m.batch.problem, m.n * m.n), (row, m.n), (step, 1))
    is_noise = (
        first.size * Value.of(pivot_tolerance(m.dtype, step), real_dtype(m.dtype)) > pivot.size
    )
    return pivot.set(is_noise.choose(Value.of(0, m.dtype), pivot))


def _eliminate_column(m: _Matrices) -> Statement:
    factor, below, x = m.batch.array(1, m.dtype)(0), ix.shifted(m.step, 1), m(m.row, m.column)
    update = m.batch.together(x.set(x - factor * m(m.step, m.column)))
    return over(
        m.row,
        below,
        m.n,
        *m.batch.together(factor.set(m(m.row, m.step) / m(m.step, m.step))),
        over(m.column, below, m.n + m.k, *update),
    )


def _substitute(m: _Matrices) -> Statement:
    """Back substitution: replaces the right-hand sides of a triangular system by its solutions."""
    last = ix.affine([(m.step, -1)], m.n - 1)
    known, x, sides = m(last, m.column), m(m.row, m.column), (m.column, m.n, m.n + m.k)
    return over(
        m.step,
        0,
        m.n,
        over(*sides, *m.batch.together(known.set(known / m(last, last)))),
        over(m.row, 0, last, over(*sides, *m.batch.together(x.set(x - m(m.row, last) * known)))),
    )


@kernel_for.register
def _cholesky(
    function: Cholesky, operands: Buffers, results: Buffers, device: Device
) -> Kernel | None:
    if (n := function.operands[0].shape[-1]) > MAX_ROWS:
        return None
    m = _Matrices(function, 0, device)
    batch, row, column, step, real = m.batch, m.row, m.column, m.step, real_dtype(m.dtype)
    failed, root, x = batch.array(1, real)(0), m(step, step), m(row, column)
    square, mirrored, below = root, m(column, step), ix.shifted(step, 1)
    if m.dtype != real:
        square, mirrored = root.part("real"), mirrored.apply("conjugate")
    zero, one = Value.of(0, real), Value.of(1, real)
    update = batch.together(x.set(x - m(row, step) * mirrored))
    steps = [
        *batch.together(
            failed.set(square.apply("less_equal", zero, dtype=BOOL).choose(one, failed))
        ),
        *batch.together(root.set(square.apply("sqrt").cast(m.dtype))),
        over(
            row,
            below,
            n,
            *batch.together(m(row, step).set(m(row, step) / root)),
            over(column, below, ix.shifted(row, 1), *update),
        ),
    ]
    lower = (Value(column) > Value(row)).choose(Value.of(0, m.dtype), x)
    writes = batch.for_each_problem(
        m.everywhere(0, n, m.outside(results[0], 0, n).set(lower)),
        element(results[1], (batch.problem, 1)).set(failed > zero),
    )
    body = [*m.read(operands[0], 0, n), *batch.together(failed.set(zero)), over(step, 0, n, *steps)]
    return batch.kernel([*body, *writes], n * n * (n // 3 + 2))


def _pivoting(a: Sequence[Value], b: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    """The equations *a* and *b*, with the one whose leading coefficient is larger first."""
    swap, pairs = b[0].size > a[0].size, list(zip(a, b, strict=True))
    return [swap.choose(y, x) for x, y in pairs], [swap.choose(x, y) for x, y in pairs]


@kernel_for.register
def _tridiagonal(
    function: tridiagonal.TridiagonalSolve, operands: Buffers, results: Buffers, device: Device
) -> Kernel:
    """Copies the equations to the batch, pads them with two of zeros, and solves them there."""
    axis, dtype, stack = function.axis, function.results[0].dtype, function.results[1].shape
    n, real = function.results[0].shape[axis], real_dtype(dtype)
    # A second vector hides the latency of the division, on which the next row waits.
    batch, row = Batch(device, math.prod(stack), dtype, vectors=2), ix.loop("row", 0, n)
    elements, starts = batch.array(4 * (n + 2), dtype, is_long=True), batch.array(4, INT64)
    failed, zero = batch.array(1, real)(0), Value.of(0, dtype)

    def equation(at: Place, later: int = 0) -> list[Value]:
        return [elements(place((at, 4), (4 * later + k, 1))) for k in range(4)]

    index = ix.unravel(batch.problem, stack)
    setup, outside = list[Statement](), []
    for k, spec in enumerate(function.operands):
        strides = [
            s * (m > 1) for s, m in zip(contiguous_strides(spec.shape), spec.shape, strict=True)
        ]
        stride = strides.pop(axis)
        setup.append(starts(k).set(Value(place(*zip(index, strides, strict=True)))))
        outside.append(((ix.lookup(starts(k).expr, operands[k].size, True), 1), (row, stride)))
    reads = [
        x.set(element(b, *at)) for x, b, at in zip(equation(row), operands, outside, strict=True)
    ]

    # The equation that elimination has reached lies in the last three of the row's four elements.
    # The sweep replaces it by the finished one, and leaves the next in the following row.
    held, done, pivot = tridiagonal.forward(equation(row)[1:], equation(row, 1), zero, _pivoting)
    changed = [*equation(row)[1:], *equation(row, 1)[1:], failed]
    values = [*done, *held, pivot.is_zero.choose(Value.of(1, real), failed)]
    kept = [Value(private_scalar(x.expr.dtype)) for x in values]
    sweep = [*map(Value.set, kept, values), *map(Value.set, changed, kept)]
    last = ix.affine([(row, -1)], n - 1)
    known = [equation(last, k)[0] for k in (1, 2)]
    unknown = equation(last)[0].set(tridiagonal.backward(known, equation(last)[1:]))
    ends = [equation(n - 1)[2], *equation(n), equation(n, 1)[0]]

    write = element(results[0], *outside[3]).set(equation(row)[0])
    if math.prod(function.results[0].shape[axis + 1 :]) == 1:  # A system is contiguous.
        reading = batch.one_by_one(over(row, 0, n, *reads))
        writing = batch.for_each_problem(over(row, 0, n, write))
    else:
        reading = [over(row, 0, n, *batch.one_by_one(*reads))]
        writing = [over(row, 0, n, *batch.for_each_problem(write))]
    body = [
        *batch.one_by_one(*setup),
        *reading,
        *batch.together(*(x.set(zero) for x in ends), failed.set(Value.of(0, real))),
        over(row, 0, n, *batch.together(*sweep)),
        over(row, 0, n, *batch.together(unknown)),
        *writing,
        *batch.for_each_problem(
            element(results[1], (batch.problem, 1)).set(failed > Value.of(0, real))
        ),
    ]
    return batch.kernel(body, 40 * n)
