"""Long Python loops in a compiled function become loops again."""

import numpy as np
import pytest
from helpers import LAZY, assert_same, random
from random_python_loops import check_seeds, counting_context

import arrayctx


def diffusion(np, u, v):
    for _ in range(60):
        v[1:-1] = 0.25 * (u[:-2] + 2 * u[1:-1] + u[2:])
        u[1:-1] = 0.25 * (v[:-2] + 2 * v[1:-1] + v[2:])


def leapfrog(np, u, v):
    old, t = v, 0.0
    for _ in range(100):
        old, u, t = u, 2 * u - old + 0.1 * (np.roll(u, 1) - u) + t * t, t + 0.01
    return u


def history(np, u, v):
    peaks, states = [], []
    for _ in range(80):
        u = u + 0.1 * (np.roll(u, 1) - u)
        peaks.append(u.max())
        states.append(u[::2])
    return np.stack(states, axis=1) * np.array(peaks) + states[7][0]


def running_sum(np, u, v):
    for k in range(20):
        for i in range(1, len(u)):
            u[i] += u[i - 1] * v[(i * k) % 7] / 9


def factorization(np, u, v):
    a = np.outer(u, v) + 50 * np.eye(len(u))
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        a[i, i:] -= a[i, :i] @ a[:i, i:]
    return a


def substitution(np, u, v):
    """The entries that a trip leaves out are infinite, and must not reach its sum."""
    x = np.full(len(u), np.inf)
    for i in reversed(range(len(u))):
        x[i] = (u[i] - v[i + 1 :] @ x[i + 1 :]) / 20 + np.append(x[i + 1 : i + 2], 0)[-1]
        v[i] = np.min(x[i:]) * np.prod(np.cos(x[i:]))
    return x


@pytest.mark.parametrize("name", LAZY)
@pytest.mark.parametrize(
    "f", [diffusion, leapfrog, history, running_sum, factorization, substitution]
)
def test_a_python_loop_becomes_a_loop(name, f):
    actx, loops = counting_context(name)
    arrays = [random(30), random(30, seed=1)]
    given = actx.from_numpy(arrays)
    result = actx.compile(lambda u, v: f(actx.np, u, v))(*given)
    if (expected := f(np, *arrays)) is not None:
        assert_same(actx.to_numpy(result), expected, 1e-10)
    assert_same(actx.to_numpy(given), arrays, 1e-10)
    assert loops


def test_the_program_does_not_grow_with_the_trips():
    actx = arrayctx.create_array_context("lazy-cpu")

    def sweep(x):
        totals = []
        for i in range(1, len(x)):
            x = actx.np.at(x)[i].add(x[i - 1] / i)
            totals.append(x.sum())
        return actx.np.array(totals)

    short, long = (actx.compile(sweep).plan(actx.np.zeros(n)) for n in (200, 800))
    assert len(short.kernels) == len(long.kernels) <= 6


def test_a_short_loop_stays_unrolled_and_fuses():
    actx, loops = counting_context("lazy-cpu")

    def convolution(u):
        return sum(0.1 * k * u[k : k + 50] for k in range(125))

    assert len(actx.compile(convolution).plan(actx.np.zeros(200)).kernels) == 1
    assert not loops


def test_a_bad_index_in_a_trip_names_its_line():
    actx, loops = counting_context("lazy-cpu")

    @actx.compile
    def count(indices):
        counts = actx.np.zeros(5)
        for k in range(len(indices)):
            counts[indices[k]] += 1
        return counts

    indices = np.arange(100) % 5
    assert_same(actx.to_numpy(count(actx.from_numpy(indices))), np.full(5, 20.0))
    assert loops
    indices[60] = 17
    with pytest.raises(IndexError, match=r"index 17 .* counts\[indices\[k\]\] \+= 1"):
        actx.to_numpy(count(actx.from_numpy(indices)))


def test_a_trace_that_is_too_long_points_to_fori_loop():
    actx = arrayctx.create_array_context("lazy-cpu", max_operations=500)

    def endless(x):
        while True:
            x = x * 2 + 1

    with pytest.raises(arrayctx.GraphTooLargeError, match="fori_loop"):
        actx.compile(endless)(actx.np.zeros(3))


@pytest.mark.parametrize(("name", "seeds"), [("interpreter", range(25)), ("lazy-cpu", range(3))])
def test_random_loop_nests(name, seeds):
    actx, loops = counting_context(name)
    assert not "\n".join(check_seeds(actx, seeds))
    assert loops
