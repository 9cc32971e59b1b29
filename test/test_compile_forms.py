"""``compile`` as a decorator and on methods, what it takes as arguments, and what it reports."""

import functools
import inspect
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import LAZY, assert_same, random

import arrayctx


def test_methods(actx, backend):
    class Solver:
        def __init__(self, gain):
            self.gain, self.time = gain, 0.0

        @actx.compile
        def step(self, u):
            return u * self.gain

        @actx.compile(static_argnames="by")
        def shifted(this, u, by):
            return actx.np.roll(this.step(u), by)

        @actx.compile
        def no_method(u):
            return -u

        negative = actx.compile(lambda u: -u)

    solver, u = Solver(2.0), actx.from_numpy(random(3))
    for solver.time, solver.gain in [(0.0, 2.0), (0.1, 2.0), (0.2, 3.0)]:
        got = [solver.step(u), Solver.step(solver, u), solver.step(solver, u)]
        assert_same(actx.to_numpy(got), [random(3) * solver.gain] * 3)
    assert_same(actx.to_numpy(solver.shifted(u, 1)), np.roll(3 * random(3), 1))
    assert_same(actx.to_numpy([solver.no_method(u), solver.negative(u)]), [-random(3)] * 2)
    assert solver.step == solver.step != Solver(3.0).step
    assert list(inspect.signature(solver.step).parameters) == ["u"]
    assert solver.step.plan(u).kernel_count == ("lazy" in backend)
    if "lazy" in backend:
        assert "cached" in solver.step.explain(u)
        assert "multiply" in str(solver.step.graph(u))
        assert list(solver.step.recompilations) == ["self.gain was 2.0 and is now 3.0"]


def test_the_instance_may_be_a_container(lazy):
    @arrayctx.dataclass_array_container
    @dataclass(frozen=True)
    class Rod:
        heat: arrayctx.Array

        @lazy.compile
        def cooled(self, rate):
            return Rod(self.heat * rate)

    rod = Rod(lazy.from_numpy(random(3))).cooled(0.5).cooled(0.5)
    assert_same(lazy.to_numpy(rod.heat), random(3) / 4)
    assert len(Rod.cooled.program_cache) == 1


def test_bad_options_and_functions_are_refused_at_once(actx):
    with pytest.raises(ValueError, match="check_traces"):
        actx.compile(check_traces=-1)
    with pytest.raises(TypeError, match="expected a function"):
        actx.compile(None)


def test_functions_as_arguments(lazy):
    apply, x = lazy.compile(lambda f, x: f(x)), lazy.from_numpy(random(3))
    for _ in range(2):
        for f in (np.sin, np.sum, functools.partial(np.multiply, 2)):
            assert_same(lazy.to_numpy(apply(f, x)), f(random(3)))
    assert len(apply.program_cache) == 3
    assert_same(lazy.to_numpy(apply(lazy.compile(lazy.np.negative), x)), -random(3))


def test_a_function_that_keeps_recompiling_warns_once(lazy):
    f = lazy.compile(lambda dt: None, static_argnames="dt")
    with warnings.catch_warnings(record=True, action="always") as caught:
        for k in range(20):
            f(k)
    (warning,) = caught
    assert (warning.category, warning.filename) == (arrayctx.RecompilationWarning, __file__)
    assert "dt was 7 and is now 8" in str(warning.message)


def test_a_missing_function_is_named_with_its_namespace(actx):
    with pytest.raises(AttributeError, match=r"actx\.np\.linalg has no expm"):
        _ = actx.np.linalg.expm
    with pytest.raises(AttributeError, match=r"linalg has no dot\. There is actx\.np\.dot"):
        _ = actx.np.linalg.dot
    with pytest.raises(AttributeError, match=r"There is actx\.np\.linalg\.norm"):
        _ = actx.np.norm


@pytest.mark.parametrize("spelling", ["array", "number", "outlined", "result"])
def test_check_traces_names_a_captured_number(lazy, spelling):
    captured = {"nu": 0.25}
    scale = lazy.outline(lambda u: u * captured["nu"])
    step = {
        "array": lambda u, dt: u * captured["nu"],
        "number": lambda u, dt: u * (dt * captured["nu"]),
        "outlined": lambda u, dt: scale(scale(u)),
        "result": lambda u, dt: (u, captured["nu"]),
    }[spelling]
    f, u = lazy.compile(step, check_traces=3), lazy.from_numpy(random(3))
    f(u, 0.1)
    f(u, 0.2)
    captured["nu"] = 0.5
    with pytest.raises(arrayctx.StaleTraceError, match=r"0\.25 .*is now 0\.5") as error:
        f(u, 0.1)
    assert spelling == "result" or 'captured["nu"]' in str(error.value)


@pytest.mark.parametrize("name", LAZY)
def test_check_traces_finds_host_noise_and_then_stops(name):
    actx, traces = arrayctx.create_array_context(name, check_traces=2), []
    u, rng = actx.from_numpy(random(1000)), np.random.default_rng(0)
    with pytest.raises(arrayctx.StaleTraceError, match=r"float64\[1000\] array has other elements"):
        actx.compile(lambda u: u + actx.from_numpy(rng.random(1000)))(u)
    steady = actx.compile(lambda u: traces.append(None) or u + actx.from_numpy(random(1000)))
    for _ in range(5):
        assert_same(actx.to_numpy(steady(u)), 2 * random(1000))
    assert len(traces) == 3
