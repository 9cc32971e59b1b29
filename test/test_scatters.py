"""Scatters and running folds that are long enough to run in parallel."""

import numpy as np
import pytest
from helpers import assert_same, check, random
from schedules import CPU, applications, schedule

import arrayctx
from arrayctx.graph import SegmentSum
from arrayctx.loops.gpu import GPUSchedule, Limits
from arrayctx.targets.native import machine

COUNT = 70_001
GPU = GPUSchedule(Limits(16, 256, 48 * 1024, 4096))
POSITIONS = np.random.default_rng(0).integers(-(10**6), 10**6, COUNT)
UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum, "multiply": np.multiply}


def updated(xp, how, x, at, values):
    if xp is not np:
        return getattr(xp.at(x)[at], how)(values)
    x = x.copy()
    if how == "set":
        x[at] = values
    else:
        UFUNCS[how].at(x, at, values)
    return x


def scatters(xp, at, x):
    chain = xp.ones(64)
    for k in range(3):
        chain = updated(xp, "add", chain, (at // 8 + k) % 64, xp.sin(x) * k)
    rows = at[:500] % 7
    return (
        chain,
        updated(xp, "add", xp.ones(10**6), at, x),
        updated(xp, "set", xp.ones(1001), at % 1001, x),
        updated(xp, "max", xp.ones(1001), at % 1001, xp.where(at % 999 == 0, np.nan, x)),
        updated(xp, "min", xp.zeros(1001, "i4"), at % 1001, at.astype("i4")),
        updated(xp, "add", xp.ones((7, 3), "c16"), at % 7, x[:, None] * 1j),
        updated(xp, "add", xp.ones((7, 300)), rows, x[:500, None] * x[:300]),
        updated(xp, "add", xp.ones((300, 7)), (slice(None), rows), x[:500] * x[:300, None]),
    )


def scans(xp, at, x):
    return (
        xp.cumsum(xp.exp(x)),
        xp.cumsum(at),
        xp.cumprod(at | 1),
        xp.cumsum(x[:, None] * xp.arange(3), axis=0),
        xp.cumprod(1 + x * 1e-6),
    )


def run(actx, function):
    compiled = actx.compile(lambda *args: function(actx.np, *args))
    return actx.to_numpy(compiled(*actx.from_numpy((POSITIONS, random(COUNT)))))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("cores", [2, 8])
@pytest.mark.parametrize("function", [scatters, scans])
def test_the_values_are_numpys_and_the_threads_change_no_bit(monkeypatch, function, cores):
    monkeypatch.setattr(machine, "host_cores", lambda: cores)
    one, three = (
        run(arrayctx.create_array_context("lazy-cpu", threads=n), function) for n in (1, 3)
    )
    assert_same(one, function(np, POSITIONS, random(COUNT)), rtol=1e-10)
    assert [x.tobytes() for x in one] == [x.tobytes() for x in three]


def test_a_running_sum_of_non_negative_numbers_never_falls():
    def sparse_sum(xp, at, x):
        return xp.cumsum(xp.where(at % 50 == 0, x, 0).astype("f4"))

    assert np.diff(run(arrayctx.create_array_context("lazy-cpu"), sparse_sum)).min() == 0


@pytest.mark.parametrize("arrange", [CPU, GPU])
@pytest.mark.parametrize(
    "function",
    [lambda xp, at, x: xp.cumsum(x), lambda xp, at, x: xp.at(xp.zeros(99))[at % 99].add(x)],
)
def test_every_kernel_that_reads_the_terms_is_parallel(function, arrange):
    plan = schedule(function, POSITIONS, random(COUNT), arrange=arrange)
    assert min(k.workers for k in plan.kernels if plan.inputs[-1] in k.buffers) > 1


def test_a_chain_shares_its_loop():
    def deposit(xp, at, x):
        shares = xp.sqrt(x)
        return xp.at(xp.at(xp.zeros(64))[at % 64].add(shares))[(at + 1) % 64].add(1 - shares)

    plan = schedule(deposit, POSITIONS, random(COUNT))
    assert len(applications(plan, "sqrt")) == 1
    assert plan.temporary_bytes < COUNT
    assert not applications(plan, "remainder")


def test_a_few_updates_of_a_large_array_need_no_copies():
    plan = schedule(lambda xp, at, x: xp.at(x)[at].add(1.0), POSITIONS, np.ones(10**6))
    assert plan.temporary_bytes < COUNT


@pytest.mark.parametrize("trailing", [(), (3,)])
def test_known_positions_become_sums_by_rows(trailing):
    actx = arrayctx.create_array_context("lazy-cpu")
    near = np.arange(COUNT) // 4 + POSITIONS % 50
    far, x, base = POSITIONS % 20_000, random(COUNT, *trailing), random(20_000, *trailing)

    def both(xp, near, far, x, base):
        doubled = updated(xp, "add", base, far, 2 * base[near])
        return updated(xp, "add", base, near, xp.sqrt(x)), doubled

    tables, stages = actx.from_numpy((near, far)), {}
    actx._compiler.callback = lambda what, stage, ir: stages.update({stage: ir})
    got = actx.compile(lambda *args: both(actx.np, *tables, *args))(*actx.from_numpy((x, base)))
    assert_same(actx.to_numpy(got), both(np, near, far, x, base))
    assert sum(isinstance(node.op, SegmentSum) for node in stages["rewritten"].nodes) == 2


def test_remainders_and_quotients_by_constants_are_exact():
    divisors = 1, 3, 64, 100, 2**18 - 1, 2**18 + 1, -8

    def divided(xp, x):
        return [x % n for n in divisors], [(x // n * n - 1) % n for n in divisors], x // 64

    x = np.random.default_rng(0).integers(-(2**63), 2**63, COUNT) >> POSITIONS % 64
    x[:2] = -(2**63), 2**63 - 1
    check(arrayctx.create_array_context("lazy-cpu"), divided, x)
