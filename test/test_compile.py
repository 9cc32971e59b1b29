import functools
import gc
import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import assert_same, random
from pytools.tag import Tag

import arrayctx
from arrayctx.graph import Graph, build

Pair = namedtuple("Pair", "first second")


@dataclass(frozen=True)
class Doubled(Tag):
    pass


def counted(actx, function, **options):
    """*function* compiled, and a list that grows each time that it is traced."""
    traces = []

    @functools.wraps(function)
    def traced(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return actx.compile(traced, **options), traces


def test_nested_arguments_and_results(actx):
    def f(state, weights=None, *, scale):
        u, (v, w) = state["u"], state["rest"]
        return {"sum": [scale * (u + v), Pair(w, None)], "label": "done", "weights": weights}

    u, v, w = (random(3, seed=k) for k in range(3))
    state = actx.from_numpy({"u": u, "rest": Pair(v, w)})
    state["u"] = state["u"] + 1  # Not yet evaluated.
    result = actx.compile(f)(state, scale=3)
    assert (result["label"], result["weights"], result["sum"][1].second) == ("done", None, None)
    assert_same(actx.to_numpy([result["sum"][0], result["sum"][1].first]), [3 * (u + 1 + v), w])


def test_traces_once_for_each_descriptor(lazy):
    f, traces = counted(lazy, lambda x, dt: x * dt)
    x = lazy.from_numpy(random(3))
    for dt in (0.5, 0.25):
        assert_same(lazy.to_numpy(f(x, dt)), random(3) * dt)
    f(x + 1, 2.0)
    assert len(traces) == 1
    others = [x[:2], x.astype("f4"), lazy.tag(Doubled(), x), lazy.tag_axis(0, Doubled(), x)]
    for other in others * 2:
        f(other, 0.5)
    assert len(traces) == len(f.program_cache) == 5


def test_static_arguments_get_a_program_each(lazy):
    f, traces = counted(lazy, lambda x, by: lazy.np.roll(x, int(by)), static_argnames="by")
    x = lazy.from_numpy(random(5))
    for by in (1, 2, 1, 1.0, True):
        assert_same(lazy.to_numpy(f(x, by)), np.roll(random(5), int(by)))
    assert len(traces) == 4
    assert_same(lazy.to_numpy(f(x, by=3)), np.roll(random(5), 3))
    with pytest.raises(TypeError, match=r"by .* hashable"):
        f(x, x)


def test_unknown_static_name_is_refused(actx):
    with pytest.raises(ValueError, match="nope"):
        actx.compile(lambda x: x, static_argnames=["nope"])


def test_python_numbers_stay_python_numbers(actx):
    def step(x, t, dt, count, flag):
        return x * (dt / 2) + count**-1 * (flag + flag), t + dt

    x = random(3).astype("f4")
    f, got, want = actx.compile(step), (actx.from_numpy(x), 0.0), (x, 0.0)
    for _ in range(3):
        got, want = f(*got, 0.5, 4, True), step(*want, 0.5, 4, True)
    assert_same(actx.to_numpy(got), want)


def test_program_cache_is_bounded(lazy):
    f, traces = counted(lazy, lambda x: x)
    f.program_cache.capacity = 2
    for n in (1, 2, 1, 3, 1, 2):
        f(lazy.from_numpy(random(n)))
    assert (len(f.program_cache), len(traces)) == (2, 4)


def test_compiled_functions_nest_and_capture_traced_values(lazy):
    square = lazy.compile(lambda x: x * x)
    f = lazy.compile(lambda x: lazy.compile(lambda y: square(y) + x)(x + 1))
    assert_same(lazy.to_numpy(f(lazy.from_numpy(random(3)))), (random(3) + 1) ** 2 + random(3))


def test_values_that_need_no_input_can_be_read_while_tracing(lazy):
    table = lazy.from_numpy(random(3))
    f = lazy.compile(lambda x: x * lazy.thaw(lazy.freeze(table + 1)) * float(table[0]))
    assert_same(lazy.to_numpy(f(table)), random(3) * (random(3) + 1) * random(3)[0])


def test_branching_names_the_cause_and_the_remedy(lazy):
    def limiter(state, flag):
        return state if (state["u"][1].sum() > 0 if flag is None else flag) else None

    f, state = lazy.compile(limiter), {"u": lazy.from_numpy((random(2), random(3)))}
    with pytest.raises(arrayctx.TracedValueError, match=r"limiter.*state\['u'\]\[1\].*np\.where"):
        f(state, None)
    with pytest.raises(arrayctx.TracedValueError, match=r"static_argnames=\['flag'\]"):
        f(state, True)
    assert not f.program_cache


def test_an_object_that_hides_arrays_is_refused(lazy):
    class Holder:
        u = lazy.from_numpy(random(2))

    with pytest.raises(TypeError, match=r"state\[0\] .* Holder.*static_argnames"):
        lazy.compile(lambda state: state[0].u)([Holder()])


def test_transform_dag_sees_tags_and_decides_what_runs(lazy):
    seen = []

    class Doubling(type(lazy)):
        def transform_dag(self, dag):
            seen.append({tag for node in dag.nodes for axis in node.axes for tag in axis.tags})
            return dag.map_nodes(
                lambda node: build.pointwise("add", node, node) if Doubled() in node.tags else None
            )

    actx = Doubling(lazy.queue) if hasattr(lazy, "queue") else Doubling()

    def f(x):
        return actx.tag(Doubled(), x + 1) - x

    x = actx.tag_axis(0, Doubled(), actx.from_numpy(random(3)))
    for result in (actx.compile(f)(x), actx.freeze(f(x))):
        assert_same(actx.to_numpy(result), random(3) + 2)
    assert seen == [{Doubled()}] * 2


@pytest.mark.parametrize(
    "broken",
    [
        lambda dag: None,
        lambda dag: Graph({}),
        lambda dag: {name: build.iota(7) for name in dag},
    ],
)
def test_a_broken_transform_dag_is_named(lazy, broken):
    lazy.transform_dag = broken
    with pytest.raises((TypeError, ValueError), match="transform_dag"):
        lazy.freeze(lazy.np.ones(3))


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("lazy-cpu", ["scheduled", "source"]),
        ("lazy-opencl", ["scheduled", "loopy", "source"]),
        ("lazy-jax", ["lowered"]),
    ],
)
def test_callback_sees_each_stage(name, last):
    calls = []
    actx = arrayctx.create_array_context(name, compile_trace_callback=lambda *a: calls.append(a))
    actx.compile(abs)(actx.from_numpy(random(3)))
    assert [stage for _, stage, _ in calls] == ["traced", "transformed", "rewritten", *last]
    assert {what for what, _, _ in calls} == {abs}
    assert "absolute(%0)" in str(calls[0][2])


def test_plan(actx, backend):
    plan = actx.compile(lambda x: 2 * x + 1).plan(actx.from_numpy(random(100)))
    assert (plan.kernel_count, plan.temporary_bytes) == (int("lazy" in backend), 0)
    assert actx.device_name in str(plan)
    words = {"lazy-cpu": "int run(", "lazy-opencl": "__kernel", "lazy-jax": "ENTRY"}
    assert words.get(backend, "") in plan.source


def test_arrays_are_deferred_and_evaluated_once(lazy):
    graphs = []
    lazy.transform_dag = lambda dag: graphs.append(dag) or dag
    y = lazy.np.sqrt(lazy.from_numpy(random(3)))
    assert not graphs
    lazy.wait(y)
    assert_same(lazy.to_numpy(y), np.sqrt(random(3)))
    assert len(graphs) == 1


def test_a_steady_loop_takes_all_its_memory_from_the_pool(lazy_cl):
    f = lazy_cl.compile(lambda state: {"u": state["u"] / state["u"].sum(axis=0)})
    state, pool = {"u": lazy_cl.from_numpy(random(300, 300))}, lazy_cl.allocator
    managed = []
    gc.disable()  # A reference cycle would keep buffers from the pool.
    try:
        for _ in range(20):
            state = f(state)
            managed.append(pool.managed_bytes)
    finally:
        gc.enable()
    assert len(set(managed[3:])) == 1


def test_calls_from_several_threads(lazy):
    f, results = lazy.compile(lambda x, k: (x * k).sum() + x), {}

    def work(k):
        x = lazy.from_numpy(random(500, seed=k))
        results[k] = [lazy.to_numpy(f(x, float(k))) for _ in range(50)]

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for k in range(4):
        assert_same(results[k], [(random(500, seed=k) * k).sum() + random(500, seed=k)] * 50)


def test_another_thread_cannot_take_away_an_index_error(lazy):
    x, index = lazy.from_numpy((np.arange(4.0), np.array([9])))
    result = lazy.compile(lambda x, index: x[index])(x, index)
    with ThreadPoolExecutor(1) as pool, pytest.raises(IndexError):
        pool.submit(lazy.to_numpy, result).result()
    with pytest.raises(IndexError):
        lazy.to_numpy(result)
    assert_same(lazy.to_numpy(x), np.arange(4.0))
