"""Large products on lazy-cpu."""

import numpy as np
import pytest
from helpers import assert_same, check, random

import arrayctx


@pytest.fixture(scope="module")
def cpu():
    return arrayctx.create_array_context("lazy-cpu")


@pytest.mark.parametrize(
    ("source", "kernels"),
    [
        ("a @ b", 0),
        ("a.T @ a", 0),
        ("a[5:, 3:-2] @ b.T[5:, 1:]", 0),
        ("xp.einsum('ik,kj->ji', a, b)", 0),
        ("a @ (b + 1) - a", 2),
        ("a[::-1] @ b", 1),
        ("a @ xp.broadcast_to(b[0], b.shape)", 1),
        ("xp.einsum('ikl,klj->ij', a.reshape(200, 10, 20), b.reshape(10, 20, 200))", None),
        ("xp.einsum('ikl,lkj->ij', a.reshape(200, 10, 20), b.reshape(20, 10, 200))", None),
        ("xp.einsum('iab,jba->ibj', xp.stack([a, b], -1), xp.stack([b, a], 1))", None),
        ("xp.stack([a, b]) @ b", None),
        ("a.astype(np.float32) @ b.astype(np.float32)", None),
        ("(a[:60] + 1j) @ (b[:, :20] * 1j).conj()", None),
    ],
)
def test_a_large_product_goes_to_blas(cpu, source, kernels):
    plan = check(
        cpu, eval(f"lambda xp, a, b: {source}"), random(200, 200), random(200, 200, seed=1)
    )
    assert "BLAS" in str(plan)
    assert kernels in (None, plan.kernel_count - 1)


@pytest.mark.parametrize("shapes", [((5000, 35), (35, 35)), ((1000,), (1000, 4203))])
def test_a_product_that_memory_limits_stays_fused(cpu, shapes):
    plan = check(cpu, lambda xp, a, b: (2 * a) @ (b + 1), *(random(*each) for each in shapes))
    assert "BLAS" not in str(plan)


def test_a_smaller_product_goes_to_blas_if_its_sums_cross_rows(cpu):
    a = random(1000, 40)
    assert "BLAS" in str(check(cpu, lambda xp, a: a.T @ a[:, :20], a))
    assert "BLAS" not in str(check(cpu, lambda xp, a: a @ a[:20].T, a.T.copy()))


def test_it_has_derivatives_and_runs_in_loops(cpu):
    a, x = random(170, 170) / 170, random(170, 170, seed=1)

    def total(a, x):
        return cpu.fori_loop(0, 3, lambda _, x: a @ x, x).sum()

    gradient = cpu.compile(cpu.grad(total, 1))(*cpu.from_numpy((a, x)))
    assert_same(cpu.to_numpy(gradient), np.linalg.matrix_power(a, 3).T @ np.ones_like(x))


def test_a_short_sum_over_a_computed_operand_stays_fused():
    def divergence(xp, metric, matrices, v):
        return xp.einsum("re,rij,ej->ei", metric, matrices, v)

    actx = arrayctx.create_array_context("lazy-cpu")
    plan = check(actx, divergence, random(3, 4000), random(3, 20, 20), random(4000, 20))
    assert "BLAS" not in str(plan)
