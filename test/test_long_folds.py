"""Folds that are long enough for vectors of accumulators, or for a search by blocks."""

import numpy as np
import pytest
from helpers import assert_same, check, random
from oracle import InterpretedContext
from schedules import applications, check_schedule

import arrayctx
from arrayctx.core.dtypes import integer_range
from arrayctx.namespace.reductions import MIN_BLOCKED_SEARCH


@pytest.fixture(scope="module")
def cpu():
    return arrayctx.create_array_context("lazy-cpu")


def test_a_dot_product_has_several_accumulators(cpu):
    plan = check_schedule(cpu, lambda xp, x, y: x @ y, random(20_003), random(20_003, seed=1))
    assert len(applications(plan, "multiply_add")) >= 4


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f4", "f8", "c8", "c16"])
def test_every_entry_counts_once(cpu, dtype):
    """Row k has its only entry that is not 1 at a place of its own, or at one of the ends."""
    x = np.ones((6, 5003), dtype)
    x[range(5), [0, 1, 2500, 4991, -1]] = 0

    def f(xp, x):
        rows = [fold(x, 1) for fold in (xp.sum, xp.min, xp.all, xp.prod)]
        return *rows, xp.any(x == 0, 1), xp.sum(x[1:, 3:]), xp.vdot(x, x), xp.min(x[-2:])

    check(cpu, f, x, rtol=0)


@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "c16"])
@pytest.mark.parametrize("length", [127, 128, MIN_BLOCKED_SEARCH, MIN_BLOCKED_SEARCH + 77])
def test_the_first_extreme_is_found(dtype, length):
    x = np.zeros((5, length), dtype)
    x[0, -1] = x[1, [-90, -1]] = x[2, [120, length // 2, -3]] = x[3, 5] = 1
    x[3, [100, -2]] = np.nan if x.dtype.kind in "fc" else 0

    def f(xp, x):
        along = xp.argmax(x, 1), xp.argmin(x == 0, -1, keepdims=True), xp.argmax(x.T, 0)
        return *along, xp.argmax(x), xp.argmin(x[1:, :, None], 1), xp.argmax(x[:3], keepdims=True)

    check(InterpretedContext(), f, x)


@pytest.mark.parametrize("dtype", ["i1", "f4", "c16"])
def test_sums_between_known_rising_starts(cpu, dtype):
    x = (9 * random(500, 2)).astype(dtype)
    check(
        cpu, lambda xp, x: [xp.add.reduceat(y, np.array([3, 4, 90, 499])) for y in (x, x[:, 1])], x
    )


def test_entries_far_apart_are_written_to_a_copy(lazy_loops):
    x = random(200, 201)
    update = lazy_loops.compile(lambda x: lazy_loops.np.at(2 * x)[1:, 2::7].add(x[:-1, ::7]) + x)
    want = 2 * x
    want[1:, 2::7] += x[:-1, ::7]
    assert_same(lazy_loops.to_numpy(update(lazy_loops.from_numpy(x))), want + x, rtol=0)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "i2"])
def test_narrow_accumulators_never_overflow(cpu, dtype):
    x = np.full(2_200_000, max(integer_range(np.dtype(dtype)), key=abs), dtype)
    check(cpu, lambda xp, x: [y.sum() for y in (x, x[:8192], x[:8160])] + [x.mean()], x, rtol=0)


def test_equal_steps_of_one_trip_each_count(cpu):
    check(cpu, lambda xp, n: xp.repeat(n, 2).sum(), np.full(30_001, 255, "u1"))


def test_rows_that_are_summed_together_each_count_however_deep_their_terms(cpu):
    """At some depth a step gets a temporary, which must not read the total ahead of its turn."""

    def f(xp, x):
        sums = []
        for depth in range(13):
            term = x[:, depth:]  # Each sum has another shape, and so a loop of its own.
            for k in range(depth):
                term = term * 2 if k % 2 else term + 1
            sums.append(xp.sum(term, axis=0))
        return sums

    check(cpu, f, np.round(9 * random(200, 300)), rtol=0)


def test_folds_with_other_functions(quick):
    x, n = random(203, 3), (1000 * random(203, 3)).astype("i4")
    x[:4, 0] = x[50:60] = x[:, 2] = np.nan

    def f(xp, x, n):
        even = [xp.maximum.reduceat(n, np.arange(start, 203, 10)) for start in (0, 3)]
        running = xp.fmax.accumulate(x), xp.fmin.accumulate(n, 1)
        return *even, *running, *(xp.bitwise_xor.reduce(n[:k]) for k in (7, 16, 203))

    check(quick, f, x, n, rtol=0)


def test_an_axis_of_one_operand_is_summed_before_the_product(cpu):
    plan = check(cpu, lambda xp, a, b: xp.einsum("ab,za->z", a, b), random(3, 5000), random(400, 3))
    assert sum(kernel.flops for kernel in plan.kernels) < 100_000
