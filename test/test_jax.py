"""The JAX contexts beside JAX itself: its fusion, and its transformations."""

import jax
import numpy as np
import pytest
from helpers import assert_same, random
from workloads import WORKLOADS

import arrayctx
from arrayctx.core.errors import ForeignArrayError


@pytest.mark.parametrize("name", ["euler2d", "kinetics", "cg"])
def test_exact_rounding_does_not_hinder_fusion(name):
    def kernel_count(fast_math):
        actx = arrayctx.create_array_context("lazy-jax", fast_math=fast_math)
        step, args = WORKLOADS[name](actx, scale=0.01)
        return actx.compile(step).plan(*args).kernel_count

    assert kernel_count(fast_math=False) <= kernel_count(fast_math=True) + 3


def test_integers_wrap_around_under_fast_math():
    actx = arrayctx.create_array_context("lazy-jax", fast_math=True)
    k = np.array([50_000, -46_341, 3], "i4")
    assert_same(actx.to_numpy(actx.compile(lambda k: abs(k * k))(actx.from_numpy(k))), abs(k * k))


@pytest.mark.parametrize("transform", [jax.grad, jax.jit, jax.vmap])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_lazy_context_says_that_jax_cannot_trace_it(transform, compiled):
    actx = arrayctx.create_array_context("lazy-jax")

    def f(x):
        return actx.np.sum(x * x)

    with pytest.raises(ForeignArrayError, match=r"cannot trace.*create_array_context\('jax'\)"):
        transform(actx.compile(f) if compiled else f)(np.ones(3))


def test_jax_transforms_functions_on_the_eager_context():
    xp, x = arrayctx.create_array_context("jax").np, random(5)
    slope = jax.jit(jax.vmap(jax.grad(lambda x: xp.divide(xp.sin(x), 3))))
    assert_same(slope(x), np.cos(x) / 3)
    assert_same(jax.jit(lambda x: xp.divide(x, 49))(x), x / 49, rtol=0)


def test_a_branch_that_overflows_does_not_spoil_a_derivative():
    xp, z = arrayctx.create_array_context("jax").np, np.array([800 + 1j, 0.5 + 1j])
    slope = jax.vmap(jax.grad(xp.tanh, holomorphic=True))(z)
    np.testing.assert_allclose(slope, 1 - np.tanh(z) ** 2, atol=1e-14)
