"""Static planning, the memory limit, donation, and limits on growth."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from helpers import assert_same, check, random
from workloads import heat3d

import arrayctx

pytestmark = pytest.mark.usefixtures("untiled")

N = 200_000
FIELD = 8 * N


def test_twenty_heat_steps_need_few_temporaries_and_two_kernels(lazy_cl):
    actx = lazy_cl.clone()
    actx.passes["reroll"].enabled = False
    step, (u, dt) = heat3d(actx, 0.05)

    def steps(u, dt):
        for _ in range(20):
            (u,) = step(u, dt)
        return u

    plan = actx.compile(steps).plan(u, dt)
    assert plan.temporary_bytes <= 3 * u.nbytes
    assert (plan.kernel_count, len({k.name for k in plan.kernels})) == (40, 2)


def test_independent_work_of_one_form_is_one_kernel(lazy_cl):
    def derivatives(xp, d, *fields):
        return [xp.einsum("ij,ej->ei", d, u) for u in fields]

    def decay(xp, *species):
        return [u - 0.1 * u * u for u in species]

    fields = [random(3000, 10, seed=k) for k in range(50)]
    assert check(lazy_cl, derivatives, random(10, 10), *fields[:5]).kernel_count == 1
    assert check(lazy_cl, decay, *fields, rtol=0).kernel_count == 1


def test_one_result_is_finished_before_the_next_is_begun(lazy_cl):
    def f(xp, *arrays):
        return [xp.exp(x) + xp.roll(xp.exp(x), 1) for x in arrays]

    plan = check(lazy_cl, f, *(random(N - k) for k in range(3)))
    assert plan.temporary_bytes == FIELD


def test_functions_share_scratch_and_a_steady_loop_allocates_nothing(eager_cl):
    allocated = []

    def allocate(nbytes):
        allocated.append(nbytes)
        return cl.Buffer(eager_cl.context, cl.mem_flags.READ_WRITE, nbytes)

    actx = arrayctx.LazyOpenCLArrayContext(eager_cl.queue, allocate)
    f = actx.compile(lambda x: actx.np.exp(x) + actx.np.exp(x)[::-1], donate_argnames="x")
    large, small = actx.from_numpy((-random(N), -random(N // 2)))
    allocated.clear()
    for _ in range(2):
        large, small = f(large), f(small)
    assert allocated == [FIELD]


def test_release_memory_empties_the_pool(lazy_cl):
    f = lazy_cl.compile(lambda x: lazy_cl.np.exp(x) + lazy_cl.np.exp(x)[::-1])
    x = lazy_cl.from_numpy(random(N))
    before = lazy_cl.allocator.managed_bytes
    want = lazy_cl.to_numpy(f(x))
    assert lazy_cl.allocator.managed_bytes >= before + 2 * FIELD
    lazy_cl.release_memory()
    assert lazy_cl.allocator.managed_bytes == before
    assert_same(lazy_cl.to_numpy(f(x)), want, rtol=0)


def test_memory_limit_recomputes_or_says_the_least(lazy_cl):
    def f(x):
        a, b = lazy_cl.np.exp(x), lazy_cl.np.cumprod(1 + x / N)
        return a + a[::-1] + b

    x = lazy_cl.from_numpy(random(N))
    roomy, tight = lazy_cl.compile(f), lazy_cl.compile(f, memory_limit=1.5 * FIELD)
    assert (roomy.plan(x).temporary_bytes, tight.plan(x).temporary_bytes) == (2 * FIELD, FIELD)
    assert_same(lazy_cl.to_numpy(tight(x)), lazy_cl.to_numpy(roomy(x)))
    with pytest.raises(MemoryError, match=f"least .* {FIELD} bytes"):
        lazy_cl.compile(f, memory_limit=FIELD - 1)(x)
    with pytest.raises(ValueError, match="memory_limit"):
        lazy_cl.compile(f, memory_limit=-1)


STEPS = {
    "in place": lambda xp, u, v: (u + v, u - v),
    "stencil": lambda xp, u, v: (u + xp.roll(u, 1, 1), v[::-1] * 2),
    "stacked": lambda xp, u, v: (xp.stack([u[1], u[0] + v[1]]), v),
    "reduced": lambda xp, u, v: (u / xp.sum(u * v), xp.cumsum(v, 1)),
}


@pytest.mark.parametrize("name", STEPS)
def test_donation_keeps_values_and_ends_the_array(lazy, name):
    f = lazy.compile(lambda u, v: STEPS[name](lazy.np, u, v), donate_argnames=["u", "v"])
    want = random(2, 5000), random(2, 5000, seed=1)
    got = first = lazy.from_numpy(want)
    for _ in range(3):
        got, want = f(*got), STEPS[name](np, *want)
    assert_same(lazy.to_numpy(got), want, rtol=1e-10)
    for use in (lazy.to_numpy, lambda x: x + 1, lambda x: f(x, x), lazy.compile(abs)):
        with pytest.raises(arrayctx.DonatedArrayError, match="donate_argnames"):
            use(first[0])


def test_donated_memory_is_reused(lazy_cl):
    f = lazy_cl.compile(lambda u, v: (u + v, u - v), donate_argnames=["u", "v"])
    state = lazy_cl.from_numpy((random(N), random(N)))
    before = lazy_cl.allocator.managed_bytes
    lazy_cl.wait(f(*f(*state)))
    assert lazy_cl.allocator.managed_bytes == before


def test_donation_never_harms_another_array_with_the_same_memory(lazy):
    f, x = lazy.compile(lambda u, v: u * v + 1, donate_argnames="u"), random(N)
    keepers = [lazy.freeze, lambda u: u * 1.0, lazy.compile(lambda u: u), lambda u: u.reshape(N)]
    for keep in keepers:
        u = lazy.from_numpy(x)
        kept = keep(u)
        assert_same(lazy.to_numpy([f(u, 2.0), kept]), [2 * x + 1, x])
    u = lazy.from_numpy(x)
    assert_same(lazy.to_numpy(f(u, u)), x * x + 1)


def test_a_loop_that_never_freezes_keeps_a_bounded_history(lazy):
    def step(u, v):
        return u + 0.01 * v, v - 0.01 * u

    got, want = lazy.from_numpy((random(3), random(3))), (random(3), random(3))
    largest = 0
    for _ in range(40):
        for _ in range(20):
            got, want = step(*got), step(*want)
        largest = max(largest, len(lazy.graph(got).nodes))
    assert largest <= 1010
    assert_same(lazy.to_numpy(got), want)


def test_a_long_history_is_evaluated_apart_from_those_of_other_threads():
    actx = arrayctx.create_array_context("lazy-opencl", host_work=10**8)

    def count(steps):
        u = actx.from_numpy(np.zeros(3))
        for _ in range(steps):
            u = u + 1
        return u

    own = count(300)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(count, 600).result()
    assert (own.node.depth, other.node.depth) == (300, 99)
    assert_same(actx.to_numpy([own, other]), [np.full(3, 300.0), np.full(3, 600.0)])


def test_a_graph_beyond_the_limit_is_refused_while_it_is_traced():
    actx, steps = arrayctx.create_array_context("lazy-opencl", max_operations=100), []

    def endless(x):
        while True:
            x = actx.np.sin(x)
            steps.append(None)

    with pytest.raises(arrayctx.GraphTooLargeError, match=re.escape("endless() has more than 100")):
        actx.compile(endless)(actx.from_numpy(random(2)))
    assert len(steps) == 100


def test_an_expression_that_recurs_on_new_data_is_built_once(lazy):
    target, builds = lazy._pipeline.target, []
    build = target.build
    target.build = lambda *args: builds.append(None) or build(*args)
    for seed in range(3):
        x, t = random(1000, seed=seed), seed + 0.25
        assert_same(lazy.to_numpy(lazy.from_numpy(x) * t + 1.5), x * t + 1.5)
    assert len(builds) == 1
