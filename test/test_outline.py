from dataclasses import replace

import numpy as np
from helpers import assert_same, random
from schedules import Scheduling, applications, watched

from arrayctx.codegen.listing import list_kernel
from arrayctx.schedule.options import ScheduleOptions


def test_an_outlined_function_is_traced_once(actx, backend):
    traces = []

    def rates(state, t):
        traces.append(None)
        return {"u": t * state["u"] + actx.np.roll(state["u"], 1)}

    def step(rates, u, t):
        return rates(rates(rates({"u": u}, t), t / 2), t + 1)["u"]

    u, outlined = actx.from_numpy(random(4).astype("f4")), actx.outline(rates)
    got = actx.compile(step, static_argnames="rates")(outlined, u, 0.5)
    assert len(traces) == (1 if "lazy" in backend else 3)
    assert_same(actx.to_numpy(got), actx.to_numpy(step(rates, u, 0.5)))
    assert_same(actx.to_numpy(step(outlined, u, 0.5)), actx.to_numpy(got))


def test_a_captured_traced_value_is_not_kept_for_the_next_trace(lazy):
    captured = {}
    add = lazy.outline(lambda x: x + captured["y"])

    def f(x, y):
        captured["y"] = y
        return add(add(x))

    for y in (random(3), np.array(2.0)):
        got = lazy.compile(f)(*lazy.from_numpy((random(3), y)))
        assert_same(lazy.to_numpy(got), random(3) + y + y)


def test_each_call_uses_the_same_kernels():
    actx, plans = watched(Scheduling())
    xp = actx.np
    rates = actx.outline(lambda u, t: xp.roll(xp.sin(u), 1) - t * xp.sin(u))

    def step(u, t):
        k = rates(u, t)
        for weight in (0.5, 0.25, 0.125):
            k = rates(u + weight * k, t + weight)
        return u + k

    actx.compile(step).plan(actx.from_numpy(random(100_000)), 0.0)
    with_sines = [
        k for k in plans[0].kernels if applications(replace(plans[0], kernels=[k]), "sin")
    ]
    assert len(with_sines) == 4
    assert len({list_kernel(each, ScheduleOptions())[0] for each in with_sines}) == 1


def test_a_loop_of_outlined_calls_keeps_a_bounded_history(lazy):
    step, u = lazy.outline(lambda u: u + 1), lazy.from_numpy(np.zeros(3))
    for _ in range(550):
        u = step(u)
    assert u.node.depth <= 500
    assert_same(lazy.to_numpy(u), np.full(3, 550.0))
