"""A side effect that a compiled program would not repeat gives a warning, or in jit an error."""

import functools
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import assert_same

import arrayctx
from arrayctx import Array, LostUpdateWarning, TracedValueError

pytestmark = pytest.mark.filterwarnings("error::arrayctx.LostUpdateWarning")


@pytest.fixture
def actx():
    return arrayctx.create_array_context("lazy-cpu", host_work=10**8)


@arrayctx.dataclass_array_container
@dataclass
class State:
    u: Array


class Clock:
    def __init__(self):
        self.time = 0.0

    def tick(self, _, u):
        self.time += 0.1
        return u + self.time

    @functools.cached_property
    def rate(self):
        return 2.0


def variable(loop, u):
    time = 0.0

    def advance():
        nonlocal time
        time += 0.1

    return loop(0, 4, lambda _, u: advance() or u + time, u)


def swap(loop, u):
    a, b = u + 1, u + 2

    def body(_, u):
        nonlocal a, b
        a, b = b, a
        return u + a

    return loop(0, 4, body, u)


def method(loop, u):
    return loop(0, 4, Clock().tick, u)


def item(loop, u):
    state = {"counts": [0]}

    def body(_, u):
        state["counts"][0] += 1
        return u + state["counts"][0]

    return loop(0, 4, body, u)


def generator(loop, u):
    rng = np.random.default_rng(0)
    return loop(0, 4, lambda _, u: u + rng.normal(), u)


def harmless(loop, u):
    clock, cache = Clock(), SimpleNamespace(weight=None)

    def body(_, carry):
        if cache.weight is None:
            cache.weight = 0.5
        carry["u"] = carry["u"] + clock.rate * cache.weight
        return carry

    return loop(0, 4, body, {"u": u})["u"]


CHANGED = {
    variable: "time",
    swap: "a",
    method: r"self\.time",
    item: r"state\['counts'\]\[0\]",
    generator: "the random state of rng",
}


@pytest.mark.parametrize("f", CHANGED)
def test_a_body_that_changes_python_state(actx, f):
    with pytest.warns(LostUpdateWarning, match=f"changes {CHANGED[f]},") as caught:
        f(actx.fori_loop, actx.np.zeros(1))
    assert caught[0].filename == __file__
    with pytest.raises(TracedValueError, match=f"changes {CHANGED[f]},|would draw once"):
        arrayctx.jit(lambda u: f(arrayctx.fori_loop, u))(np.zeros(1))


def test_a_branch_that_draws_from_the_global_generator(actx, monkeypatch):
    monkeypatch.setattr("threading.active_count", lambda: 1)
    x = actx.np.ones(())
    with pytest.warns(LostUpdateWarning, match="np.random"):
        actx.cond(x > 0, lambda: x + np.random.normal(), lambda: x)


def test_a_body_may_fill_caches_and_change_its_carry(actx):
    assert_same(actx.to_numpy(harmless(actx.fori_loop, actx.np.zeros(1))), np.array([4.0]))
    jitted = arrayctx.jit(lambda u: harmless(arrayctx.fori_loop, u))
    assert_same(jitted(np.zeros(1)), np.array([4.0]))


@pytest.mark.parametrize("mutable", [False, True])
def test_a_compiled_function_that_replaces_an_array_in_its_argument(mutable):
    actx = arrayctx.create_array_context("lazy-cpu", mutable=mutable)

    def step(q):
        q["state"].u = q["state"].u + 1
        return q["state"].u.max()

    class Solver:
        def __init__(self):
            self.u = actx.np.zeros(1)

        @actx.compile
        def step(self):
            self.u = self.u + 1

    q = {"state": State(actx.np.zeros(1))}
    with pytest.warns(LostUpdateWarning, match=r"step\(\) assigns to q\['state'\]\.u,"):
        actx.compile(step).graph(q)
    with pytest.warns(LostUpdateWarning, match=r"assigns to self\.u,"):
        Solver().step.graph()
    assert len(actx.compile(lambda q: (step(q), q)).graph(q)) == 2


@pytest.mark.parametrize("name", ["numpy", "lazy-cpu"])
def test_a_dropped_copy_from_at(name):
    xp = arrayctx.create_array_context(name).np
    u = xp.zeros(2)
    for _ in range(20):  # Python specialises the call after a few iterations.
        with pytest.warns(LostUpdateWarning, match="changed copy") as caught:
            xp.at(u)[0].set(7.0)
        assert caught[0].filename == __file__
    assert xp.at(u)[0].add(7.0)[0] == 7
