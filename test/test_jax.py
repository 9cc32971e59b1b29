"""The JAX contexts beside JAX itself: its fusion, and its transformations."""

import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from helpers import assert_same, random
from test_control_flow import NUMPY, nested, newton, scans
from workloads import WORKLOADS

import arrayctx
from arrayctx.core.errors import ForeignArrayError
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Input, Loop, Node, build
from arrayctx.graph.bodies import Body, parameter
from arrayctx.graph.build.calls import compound
from arrayctx.targets.base import BuildOptions
from arrayctx.targets.interpreter import Interpreter
from arrayctx.targets.jax import control, polling
from arrayctx.targets.jax.target import JAXTarget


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


@pytest.fixture(scope="module")
def lazy():
    return arrayctx.create_array_context("lazy-jax")


@pytest.mark.parametrize("budget", [polling.WORK_PER_POLL, 500])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("flag", [None, 1])
def test_a_loop_that_fills_only_some_rows(monkeypatch, budget, reverse, flag):
    for module in (control, polling):
        monkeypatch.setattr(module, "WORK_PER_POLL", budget)
    x, target = random(6, 2), JAXTarget()
    count = Node(Input("count"), (), ArraySpec((), np.dtype(np.int64)))
    rows = Node(Input("rows"), (), ArraySpec(x.shape, x.dtype))
    initial = [build.full((2,), 0, x.dtype), build.constant(np.True_)]
    i, total, _, row = map(parameter, range(4), [y.spec for y in (count, *initial, initial[0])])
    new = build.pointwise("add", total, row)
    body = Body.returning([new, build.pointwise("not_equal", i, 2), new])
    op = Loop(body, 2, 1, len(x), reverse, flag)
    counts = [count, *(build.constant(np.int64(n)) for n in (4, -1))]
    graph = Graph.of(*(y for n in counts for y in compound(op, [n, *initial, rows])))
    program = target.build(graph, [count, rows], lambda *_: None, BuildOptions())
    for n in (-3, 0, 5, 6):
        got = program([target.upload(np.array(n)), target.upload(x)])
        want = Interpreter().run(graph, {count: np.array(n), rows: x})
        assert_same(list(map(np.array, got)), want, rtol=0)


def test_bodies_round_as_numpy_does(lazy):
    def program(actx, x, k):
        def step(u, row):
            v = actx.cond(u[0] > 0, lambda: u * 3 * 0.1 + row / k, lambda: u * row + u / 49)
            return v * k, v * row + u

        return actx.scan(step, x[0] * x[1], x)

    x = random(20, 33) - 0.5
    got = lazy.compile(lambda *args: program(lazy, *args))(lazy.from_numpy(x), 0.7)
    assert_same(lazy.to_numpy(got), program(NUMPY, x, 0.7), rtol=0)


def test_arrays_of_any_type_reach_the_host_and_return(lazy):
    given = [random(300_000), np.array([2**60 + 1]), random(2, 2) * 1j, random(3) > 0.5, random(0)]
    echo = lazy.compile(lambda xs: lazy.host_call(lambda xs: xs, xs, xs))
    assert_same(lazy.to_numpy(echo(lazy.from_numpy(given))), given, rtol=0)


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt])
def test_each_thread_gets_its_own_host_calls_and_exception(lazy, kind, caplog):
    local, together = threading.local(), threading.Barrier(2, timeout=60)

    def visit(i, last):
        local.seen.append(i)
        if i == 0 and last:
            together.wait()
        if i == last:
            raise local.error

    @lazy.compile
    def endless(u, last):
        def body(i, u):
            lazy.host_call(visit, None, i, last)
            return u + 1

        return lazy.fori_loop(0, 10**15, body, u)

    def call(last):
        local.seen, local.error = [], kind()
        with pytest.raises(kind) as caught:
            endless(lazy.np.zeros(100_000), last)
        return caught.value is local.error, local.seen

    assert call(0) == (True, [0])
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(call, [2, 4])) == [(True, [0, 1, 2]), (True, [0, 1, 2, 3, 4])]
    assert not caplog.records


@pytest.mark.parametrize(("size", "is_nested"), [(2, False), (2, True), (200_000, True)])
def test_a_signal_stops_an_endless_loop(lazy, size, is_nested, caplog):
    @lazy.compile
    def count_up(u, step):
        def inner(_, u):
            return lazy.while_loop(lambda v: v[0] < 3, lambda v: v + step, u)

        return lazy.fori_loop(0, 10**15 if is_nested else 1, inner, u)

    finite = lazy.compile(lambda u: lazy.while_loop(lambda v: v[0] < 3, lambda v: v + 1, u))
    u = lazy.np.zeros(size)
    count_up.plan(u, 0.0)
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            count_up(u, 0.0)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert_same(lazy.to_numpy(finite(u)), np.full(size, 3.0))
    assert not caplog.records


@pytest.mark.parametrize("program", [nested, newton, scans])
def test_results_do_not_depend_on_where_a_loop_polls(monkeypatch, program):
    for module in (control, polling):
        monkeypatch.setattr(module, "WORK_PER_POLL", 2000)
    actx, x = arrayctx.create_array_context("lazy-jax"), random(6, 9)
    got = actx.compile(lambda x: program(actx, x))(actx.from_numpy(x))
    assert_same(actx.to_numpy(got), program(NUMPY, x))


@pytest.mark.parametrize("is_in_loop", [False, True])
def test_a_history_is_updated_in_place(lazy, is_in_loop):
    at = lazy.np.at

    def step(i, h):
        return lazy.cond(i % 2 == 0, lambda: at(h)[i].set(h[i - 1] * 0.5 + 1), lambda: h)

    def run(h, i):
        return lazy.fori_loop(1, i, step, h) if is_in_loop else step(i, h)

    history, i = lazy.from_numpy((random(500, 8), np.array(5)))
    plan = lazy.compile(run, donate_argnames="h").plan(history, i)
    assert not re.search(r"f64\[500,8\]\S* copy\(", plan.source)


def test_a_patch_is_read_before_its_array_is_overwritten(lazy):
    """XLA fuses an update in place with reads of the same array, if those are of another shape."""

    def program(xp, stack, k):
        x, y, z = stack[0], 2 * stack[1:2], 3 * stack[1]
        w = xp.exp(xp.cumsum(stack[:1], 2)[0])
        window = xp.dynamic_slice(x, (k, k + 1), (2, 2))
        return (
            xp.dynamic_update_slice(x, window**2, (1 - k, k)) * xp.at(x)[k].multiply(x[k + 1]),
            xp.at(w)[1:].set(w[:2] ** 2),
            xp.at(y[0])[1:].set(y.reshape(12)[:8].reshape(2, 4) ** 2),
            xp.at(z)[k].set(z.reshape(12)[3::-1] ** 2),
        )

    stack, k = random(2, 3, 4), np.array(0)
    got = lazy.compile(lambda *args: program(lazy.np, *args))(*lazy.from_numpy((stack, k)))
    assert_same(lazy.to_numpy(got), program(NUMPY.np, stack, k))
