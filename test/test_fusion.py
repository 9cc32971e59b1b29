"""What the scheduler stores and fuses, without any tag."""

import numpy as np
import pytest
from helpers import check, random
from schedules import Scheduling, applications, check_schedule, loops, watched

import arrayctx
from arrayctx.schedule.memory import total_bytes

pytestmark = pytest.mark.usefixtures("untiled")

N = 400
FIELD = 8 * N * N


def laplace(xp, u):
    return sum(xp.roll(u, by, axis) for axis in (0, 1) for by in (1, -1)) - 4 * u


def test_sibling_outputs_share_a_kernel_that_uses_every_core(lazy_loops):
    def f(xp, a, b):
        shared = xp.sqrt(a * a + b)
        return shared + a, shared * b, a / b

    plan = check_schedule(lazy_loops, f, random(N, N), random(N, N, seed=1), rtol=0)
    (kernel,) = plan.kernels
    assert total_bytes(plan.blocks) == 0
    assert len(applications(plan, "sqrt")) == 1
    assert kernel.workers > 1
    assert any(kernel.worker in loop.start.loops for loop in loops(plan))


def test_a_wide_stencil_is_stored_and_a_narrow_one_recomputed(lazy_loops):
    wide = check(lazy_loops, lambda xp, u: laplace(xp, laplace(xp, u)), random(N, N), rtol=0)
    assert (wide.kernel_count, wide.temporary_bytes) == (2, FIELD)
    narrow = check(lazy_loops, lambda xp, u: xp.diff(u, 2), random(N, N), rtol=0)
    assert (narrow.kernel_count, narrow.temporary_bytes) == (1, 0)


def test_a_costly_function_is_not_recomputed(lazy_loops):
    plan = check(lazy_loops, lambda xp, u: xp.exp(u) + xp.roll(xp.exp(u), 1, 0), random(N, N))
    assert (plan.kernel_count, plan.temporary_bytes) == (2, FIELD)


def test_a_tree_of_sums_is_not_one_huge_expression(lazy_loops):
    def f(xp, x):
        while len(x) > 1:
            x = x[::2] + x[1::2]
        return x

    plan = check_schedule(lazy_loops, f, random(1 << 16), rtol=0)
    assert len(applications(plan, "add")) < 300


def test_sibling_sums_over_a_broadcast_store_nothing(lazy_loops):
    def f(xp, x):
        d = x[:, None] + x
        return xp.sum(d, 1), xp.sum(d * d, 1) / 2

    plan = check(lazy_loops, f, random(N))
    assert (plan.kernel_count, plan.temporary_bytes) == (1, 0)


def test_stacked_fields_share_their_work(lazy_loops):
    def f(xp, q):
        c = xp.exp(q[0])
        return q + xp.stack([c * q[1], c * q[2], c])

    plan = check(lazy_loops, f, random(3, N, N))
    assert (plan.kernel_count, plan.temporary_bytes) == (1, 0)


def test_a_tiny_function_is_one_kernel(lazy_loops):
    def f(xp, u):
        for _ in range(3):
            u = laplace(xp, u) ** 2 / xp.max(u) + 1
        return u

    plan = check(lazy_loops, f, random(6, 7))
    assert (plan.kernel_count, plan.temporary_bytes) == (1, 0)


def test_temporaries_share_memory(lazy_loops):
    def f(xp, u):
        for _ in range(10):
            u = u + 0.1 * laplace(xp, u)
        return u

    plan = check(lazy_loops, f, random(N, N), rtol=0)
    assert (plan.kernel_count, plan.temporary_bytes) == (10, 2 * FIELD)
    assert len({kernel.name for kernel in plan.kernels}) == 1


def test_a_tag_forces_a_store():
    actx, plans = watched(Scheduling())
    tags = [arrayctx.CommonSubexpressionTag(), arrayctx.NameHint("pressure")]
    actx.compile(lambda x: actx.tag(tags, x + 1) * 2).plan(actx.from_numpy(random(N, N)))
    assert [buffer.name for block in plans[0].blocks for buffer in block] == ["pressure"]


@pytest.mark.parametrize("shape", [(1, 37), (211, 301), (70001,), (3, 50, 1, 401)])
def test_split_loops_and_workers_shares_cover_every_entry(lazy_loops, shape):
    def f(xp, u):
        n = u.shape[-1]
        joined = xp.concatenate([u[..., n // 3 :], -u[..., : n // 3]], -1)
        padded = xp.pad(u, 2, "reflect")[(slice(1, -3),) * u.ndim]
        moved = xp.roll(xp.flip(xp.roll(u, n // 2, -1)), -2, -1)
        return joined + padded * moved + xp.roll(u.T, 3).T, xp.sum(joined * moved, -1)

    u = np.round(8 * random(*shape))
    check(lazy_loops, f, u, rtol=0)


@pytest.mark.parametrize("shape", [(3, 90001), (90001, 3), (700, 650), (20, 30, 1100)])
def test_large_reductions_on_each_axis(any_loops, shape):
    def f(xp, u):
        return [fold(u, axis) for fold in (xp.sum, xp.max) for axis in (None, 0, 1, -1)]

    check(any_loops, f, random(*shape))


def test_forces_and_energy_need_no_table_of_pairs(lazy_loops):
    def f(xp, x, y):
        dx, dy = (d - xp.round(d) for d in (x - x[:, None], y - y[:, None]))
        r2 = dx**2 + dy**2 + 0.01
        s = (0.01 / r2) ** 3
        return xp.sum(s / r2 * abs(dx), 1), xp.sum(s / r2 * abs(dy), 1), xp.sum(s * (s + 1))

    assert check(lazy_loops, f, random(600), random(600, seed=1)).temporary_bytes < 8 * 600


def test_one_stored_value_serves_its_multiples(lazy_loops):
    def f(xp, u):
        costly = xp.exp(xp.sin(u))
        return sum(xp.roll(k * costly, k) + k * costly for k in (2, 3, 5))

    assert check(lazy_loops, f, random(50_000)).temporary_bytes == 8 * 50_000
