"""Nests that share tiles. ``python test/random_stencils.py`` runs many more programs."""

import numpy as np
import pytest
from helpers import assert_same, check, random
from random_stencils import check_seeds, tiny_cache

import arrayctx
from arrayctx.tags import CommonSubexpressionTag


@pytest.fixture
def made():
    with tiny_cache(1 << 14) as tilings:
        yield tilings


@pytest.fixture
def cpu(made):
    return arrayctx.create_array_context("lazy-cpu", cache_dir=None)


def laplace(xp, u):
    return sum(xp.roll(u, by, axis) for axis in range(u.ndim) for by in (1, -1)) - 4 * u


def inner_laplace(xp, u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


@pytest.mark.parametrize(
    ("stencil", "shape", "slides"),
    [
        (laplace, (151, 100), True),
        (inner_laplace, (151, 110), True),
        (lambda xp, u: xp.pad(inner_laplace(xp, u), 1), (211, 110), True),
        (laplace, (2003, 5), False),
        (lambda xp, u: xp.sqrt(abs(laplace(xp, u))), (10_007,), False),
    ],
)
def test_a_chain_of_stencils_needs_no_temporaries(cpu, made, stencil, shape, slides):
    def chain(xp, u):
        return stencil(xp, stencil(xp, stencil(xp, u) ** 2) ** 2)

    plan = check(cpu, chain, random(*shape), rtol=0)
    assert (plan.kernel_count, plan.temporary_bytes, made[-1].slides) == (1, 0, slides)


def test_sums_and_products_between_pointwise_parts_share_tiles(made, lazy_loops):
    def relax(xp, f, c):
        rho = xp.sum(f, axis=0)
        u = xp.einsum("qd,qxy->dxy", c, f) / rho
        f = f + rho * xp.einsum("qd,dxy->qxy", c, u)
        return xp.stack([xp.roll(f[q], q - 2, 0) for q in range(5)])

    plan = check(lazy_loops, relax, random(5, 120, 100), random(5, 2))
    assert (plan.kernel_count, plan.temporary_bytes) == (1, 0)


def test_a_reader_of_all_rows_ends_the_tiles(cpu):
    def centred(xp, u):
        y = xp.sqrt(u)
        return laplace(xp, y) + y[::-1] - xp.max(y)

    plan = check(cpu, centred, random(150, 100), rtol=0)
    assert [each.reason for each in plan.buffers if each.nbytes == 120_000 and each.reason] == [
        "its entries are used again, and cost more to recompute than to store"
    ]
    assert "stores temporary" in str(plan)


@pytest.mark.parametrize("columns", [3000, 3001])
def test_loops_over_independent_columns_run_whole_on_each_tile(cpu, columns):
    def solve(actx, k):
        def down(above, level):
            return (below := level / (2 + above)), below

        _, rows = actx.scan(down, k[0], k)
        return actx.scan(lambda x, row: (row - x / 2,) * 2, k[1], rows, reverse=True)[1]

    k, compiled = random(12, columns), cpu.compile(lambda k: solve(cpu, k))
    want = solve(arrayctx.create_array_context("numpy"), k)
    assert_same(cpu.to_numpy(compiled(cpu.from_numpy(k))), want, rtol=0)
    plan = compiled.plan(cpu.from_numpy(k))
    assert (plan.kernel_count, plan.temporary_bytes, plan.blocks) == (1, 0, ())


@pytest.mark.parametrize("is_traced", [False, True])
def test_trips_of_a_stencil_share_tiles(cpu, made, is_traced):
    def march(actx, u, trips):
        return actx.fori_loop(0, trips, lambda i, u: u + i * laplace(actx.np, u) / 64, u)

    u, plain = random(400, 128), arrayctx.create_array_context("numpy")
    compiled = cpu.compile(lambda u, trips: march(cpu, u, trips if is_traced else 11))
    for trips in (-2, 3, 8, 11) if is_traced else (11,):
        got = compiled(cpu.from_numpy(u), trips)
        assert_same(cpu.to_numpy(got), march(plain, u, trips), rtol=0)
    assert (len(made[-1].members), made[-1].halo) == (4, 6)


def test_a_donated_argument_is_overwritten_only_where_no_other_tile_reads_it(cpu):
    def step(old, now):
        force = cpu.tag(CommonSubexpressionTag(), laplace(cpu.np, now))
        return now + 1, old + laplace(cpu.np, force)

    old, now = random(2, 150, 100)
    got = cpu.compile(step, donate_argnames=("old", "now"))(*cpu.from_numpy((old, now)))
    assert_same(cpu.to_numpy(got), (now + 1, old + laplace(np, laplace(np, now))), rtol=0)


@pytest.mark.parametrize(("backend", "count"), [("lazy-cpu", 24), ("lazy-opencl", 2)])
def test_random_chains(made, backend, count):
    actx = arrayctx.create_array_context(backend)
    assert "\n".join(check_seeds(actx, range(count))) == ""
    assert made
