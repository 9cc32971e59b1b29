"""``actx.random``."""

import statistics

import numpy as np
import pytest
from helpers import assert_same
from oracle import InterpretedContext

import arrayctx
from arrayctx.graph import Graph, build
from arrayctx.namespace import random as routines
from arrayctx.namespace.threefry import encrypted
from arrayctx.targets.interpreter import Interpreter

HOST = arrayctx.create_array_context("numpy")
random, KEY = HOST.random, HOST.random.key(7)


@pytest.mark.parametrize(
    ("counter", "key", "block"),
    [
        (0, 0, (0x6B200159, 0x99BA4EFE)),
        (2**64 - 1, 2**64 - 1, (0x1CB996FC, 0xBB002BE7)),
        (0x243F6A88_85A308D3, 0x13198A2E_03707344, (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_known_answers_of_random123(counter, key, block):
    assert tuple(random.fold_in(random.key(key), counter)) == block


def test_keys_and_uniform_numbers_are_those_of_jax():
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        key = jax.random.PRNGKey(7)
        assert_same(random.split(KEY, 3), np.array(jax.random.split(key, 3)))
        for dtype in "f4", "f8":
            want = np.array(jax.random.uniform(key, (3, 5), dtype))
            assert_same(random.uniform(KEY, (3, 5), dtype), want)


def test_every_context_draws_the_same(actx, backend):
    def draws(random, key, top):
        found = [random.uniform(key, (3, 41), minval=-0.3, maxval=1.4)]
        if "lazy" in backend:  # The others build a program for each call.
            found += [random.uniform(key, (3, 41), "f4", 1, 7.7), random.normal(key, (3, 41))]
            found += [random.integers(key, (3, 41), -5, top)]
        return found

    f = actx.compile(lambda key, top: draws(actx.random, key, top))
    results = actx.to_numpy(f(actx.from_numpy(KEY), 2**61 + 3))
    for k, (got, want) in enumerate(zip(results, draws(random, KEY, 2**61 + 3), strict=True)):
        if k == 2:
            np.testing.assert_allclose(got, want, 1e-13)
        else:
            assert_same(got, want)


def test_a_seed_may_be_traced():
    actx = InterpretedContext()
    f = actx.compile(lambda seed: actx.random.split(actx.random.key(seed)))
    for seed in 3, -1, 2**40:
        assert_same(actx.to_numpy(f(seed)), random.split(random.key(seed)))


@pytest.mark.parametrize("backend", ["lazy-cpu"])
def test_keys_pass_through_loops_and_vmap(actx):
    def walk(actx, key):
        def step(key, _):
            key, draw = actx.random.split(key)
            return key, actx.random.uniform(draw, 3)

        return actx.scan(step, key, actx.np.arange(4))[1]

    f = actx.compile(actx.vmap(lambda key: walk(actx, key)))
    for keys in random.split(KEY, 4).reshape(2, 2, 2):
        want = np.stack([walk(HOST, key) for key in keys])
        assert_same(actx.to_numpy(f(actx.from_numpy(keys))), want)


@pytest.mark.parametrize("backend", ["lazy-cpu"])
def test_a_draw_is_fused_into_its_consumer(actx):
    f = actx.compile(lambda key, x: x + actx.random.normal(key, x.shape))
    assert len(f.plan(*actx.from_numpy((KEY, np.zeros(10_000)))).kernels) == 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("word", [0, 2**32 - 1])
def test_extreme_bits_stay_inside_the_range(monkeypatch, dtype, word):
    words = word, word if dtype == "f8" else 0
    blocks = [build.constant(np.uint32(each)) for each in words]
    monkeypatch.setattr(routines, "_blocks", lambda key, shape: blocks)
    assert 0 <= random.uniform(KEY, (), dtype) < 1
    assert 1000 <= random.uniform(KEY, (), dtype, 1000, 1001) < 1001
    least = statistics.NormalDist().inv_cdf(2.0**-53 if dtype == "f8" else 2.0**-33)
    assert random.normal(KEY, (), dtype) == pytest.approx(-least if word else least, 1e-6)


def test_normal_numbers_are_quantiles_of_uniform_ones():
    quantiles = map(statistics.NormalDist().inv_cdf, random.uniform(KEY, 2000) + 2.0**-53)
    np.testing.assert_allclose(random.normal(KEY, 2000), list(quantiles), 1e-14)
    z = random.normal(KEY, 20_000, "c8")
    assert z.dtype == np.complex64
    np.testing.assert_allclose(np.cov(z.real, z.imag), np.eye(2) / 2, atol=0.02)


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 6, "i8"), (-128, 128, "i1"), (0, 2**32, "u4"), (-7, 3 * 2**61, "i8"), (0, 2**64, "u8")],
)
def test_integers_scale_a_long_fraction(low, high, dtype):
    def bits(first):
        counters = build.from_host(np.arange(50, dtype="u8") + np.uint64(first))
        x, y = Interpreter().run(Graph.of(*encrypted(build.from_host(KEY), counters)))
        return x.astype(object) << 32 | y.astype(object)

    fractions = bits(0) << 64 | bits(2**63) * (high - low > 2**32)
    want = np.array(low + (fractions * (high - low) >> 128), dtype)
    assert_same(random.integers(KEY, 50, low=low, high=high, dtype=dtype), want)


def test_bounds_have_derivatives():
    actx = InterpretedContext()
    slope = actx.grad(lambda top: actx.random.uniform(actx.from_numpy(KEY), 9, high=top).sum())
    assert float(slope(2.0)) == pytest.approx(random.uniform(KEY, 9).sum())


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("key(1.5)", TypeError, "one integer"),
        ("uniform(7)", TypeError, "random.key"),
        ("normal(split(KEY))", TypeError, "vmap"),
        ("uniform(KEY, 2, int)", TypeError, "float32 or float64"),
        ("uniform(KEY, 2, low=3)", ValueError, "in order"),
        ("uniform(KEY, 2, minval=0, low=0)", TypeError, "not both"),
        ("uniform(KEY, 2, high=[1, 2, 3])", ValueError, "broadcast"),
        ("integers(KEY, 2, 5, 5)", ValueError, "minval < maxval"),
        ("integers(KEY, 2, 0, 257, 'u1')", ValueError, "uint8 holds"),
        ("integers(KEY, 2, 0, 2.5)", TypeError, "must be integers"),
    ],
)
def test_bad_arguments(source, error, message):
    with pytest.raises(error, match=message):
        eval(source, {name: getattr(random, name) for name in dir(random)} | {"KEY": KEY})
