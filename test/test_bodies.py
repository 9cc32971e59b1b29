"""What may happen in the body of a loop or branch, and how the tools see into it."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import fields
import numpy as np
import pytest
from helpers import assert_same, random
from schedules import watched

import arrayctx
from arrayctx import TracedValueError, TypeMismatchError
from arrayctx.graph import build

X = random(4, 3)


def run(actx, f, *args):
    return actx.to_numpy(actx.compile(f)(*actx.from_numpy(args)))


def test_containers_keep_their_context(actx):
    def body(i, state):
        assert state.mass.array_context is actx
        return state + 0.5 * i * state

    def loop(state):
        return actx.fori_loop(0, 3, body, state)

    state = actx.from_numpy(fields.state())
    for result in (actx.compile(loop)(state), loop(state), loop(actx.freeze(state))):
        fields.assert_matches(actx, result, lambda x: 3 * x, fields.state())


def test_a_dict_may_change_its_order(actx):
    def swap(_, old):
        return {"b": old["a"], "none": None, "a": old["b"] + 1}

    got = run(actx, lambda x: actx.fori_loop(0, 3, swap, {"none": None, "a": x[0], "b": x[1]}), X)
    assert_same([got["a"], got["b"]], [X[1] + 2, X[0] + 1])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda u: [u[1:]], r"carry\['u'\]\[0\] from float64\[4, 3\] to float64\[3, 3\]"),
        (lambda u: [u > 0], r"carry\['u'\]\[0\] from float64\[4, 3\] to bool\[4, 3\]"),
        (lambda u: [u, u], r"carry\['u'\] from a list of 1 to a list of 2"),
        (lambda u: None, r"carry\['u'\] from a list of 1 to None"),
    ],
)
def test_a_carry_keeps_its_type(actx, change, words):
    with pytest.raises(TypeMismatchError, match=words):
        actx.fori_loop(0, 2, lambda _, c: {"u": change(c["u"][0])}, {"u": [actx.from_numpy(X)]})


def test_branches_must_agree(lazy):
    x = lazy.from_numpy(X)
    with pytest.raises(TypeMismatchError, match=r"\[3\] from false_fun and .*\[4, 3\] from true_"):
        lazy.cond(x[0, 0] > 0, lambda: x, lambda: x[0])


def test_a_huge_index_picks_the_last_branch(actx):
    index = np.array(2**64 - 1, np.uint64)
    assert run(actx, lambda k: actx.switch(k, [lambda: 1, lambda: 2]), index) == 2


def test_the_index_is_a_python_integer(lazy):
    def body(i, carry):
        single, small = carry
        return single * (i / 2) + 2**i + (-1) ** i + divmod(i, 3)[1], small + (i > 1) + (i << 1)

    want = first = np.ones(3, np.float32), np.ones(3, np.int8)
    for i in range(4):
        want = body(i, want)
    assert_same(run(lazy, lambda c: lazy.fori_loop(0, 4, body, c), first), want)
    with pytest.raises(OverflowError, match="64 bits"):
        run(lazy, lambda n: lazy.fori_loop(0, n, lambda _, k: 2 * k, 1), 70)


def test_values_stay_in_their_body(lazy):
    x, kept = lazy.from_numpy(X), []
    lazy.fori_loop(0, 3, lambda _, u: kept.append(u + 1) or u, x)
    with pytest.raises(TracedValueError, match="in the body of a fori_loop"):
        kept[0] + 1
    with pytest.raises(TracedValueError, match=r"the loop's index\. .* do that outside the body"):
        lazy.fori_loop(0, 3, lambda i, u: u + float(i), x)


def test_effects_keep_their_order(actx, capsys):
    say = actx.debug_print
    outlined = actx.outline(lambda k: say("outlined") or k + 1)

    def body(i, k):
        actx.host_call(lambda i: print("unused", i) or 1.0, 0.0, i)
        actx.cond(i == 1, lambda: say("odd"), lambda: None)
        return outlined(outlined(k))

    def f(k):
        k = actx.fori_loop(0, 2, body, k)
        actx.while_loop(lambda k: say("test {k}", k=k) or k < 5, lambda k: say("body") or k + 1, k)

    compiled = actx.compile(f)
    for call in (f, compiled, compiled):
        call(actx.np.zeros((), int))
        assert ",".join(capsys.readouterr().out.splitlines()) == (
            "unused 0,outlined,outlined,unused 1,odd,outlined,outlined,test 4,body,test 5"
        )


def test_effects_stop_at_the_first_fault(lazy):
    actx, seen = lazy, []

    def f(x):
        def body(i, total):
            actx.host_call(seen.append, None, i)
            return total + x[3 * i]

        total = actx.fori_loop(0, 5, body, x[0])
        actx.host_call(seen.append, None, "after")
        return total

    with pytest.raises(IndexError, match=r"index 6 is out .* return total \+ x\[3 \* i\]"):
        run(actx, f, X)
    assert seen == [0, 1, 2]


def test_a_host_function_may_return_any_sequence(actx):
    def f(x):
        values, _ = actx.host_call(np.linalg.eigh, (x[0], x), x)
        return values, actx.host_call(lambda u: {"u": [list(u)]}, {"u": (x[0],)}, x[1])["u"][0]

    assert_same(run(actx, f, X[:3]), (np.linalg.eigh(X[:3])[0], X[1]))


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda u: u[1:], TypeMismatchError, r"returned float64\[3, 3\] .* has float64\[4, 3\]"),
        (lambda u: u * 1j, TypeMismatchError, r"returned complex128\[4, 3\]"),
        (lambda u: {}["missing"], KeyError, "missing"),
    ],
)
def test_a_host_function_that_fails(lazy, f, error, words):
    actx = lazy
    with pytest.raises(error, match=words):
        run(actx, lambda x: actx.fori_loop(0, 2, lambda _, u: actx.host_call(f, u, u), x), X)


def test_a_host_function_may_call_its_caller_from_several_threads(lazy_loops):
    actx = lazy_loops

    @actx.compile
    def f(u, n):
        stored = actx.tag(arrayctx.CommonSubexpressionTag(), 2 * u)
        return actx.host_call(again, u, stored, n) + stored[::-1]

    def again(u, n):
        return actx.to_numpy(f(actx.from_numpy(u), n - 1)) if n else u

    with ThreadPoolExecutor(3) as pool:
        got = list(pool.map(again, X, [2] * len(X)))
    assert_same(got, [4 * u + 6 * u[::-1] for u in X])


def test_a_host_function_may_wait_for_a_thread_that_uses_the_context(lazy_loops):
    actx = lazy_loops

    def doubled(u):
        return pool.submit(run, actx, lambda x: 2 * x, u).result(timeout=20)

    with ThreadPoolExecutor(1) as pool:
        assert_same(run(actx, lambda x: actx.host_call(doubled, x, x + 1), X), 2 * (X + 1))


def test_a_counted_loop_neither_allocates_nor_reads_in_its_trips(lazy_cl):
    @lazy_cl.compile
    def f(x, n):
        return lazy_cl.fori_loop(0, n, lambda i, u: lazy_cl.np.roll(u, 1) + x[i % 4], x)

    x, counts = lazy_cl.from_numpy(X), []
    stream = lazy_cl._pipeline.target.stream
    for trips in (1, 2, 100):
        with (
            mock.patch.object(stream, "allocate", wraps=stream.allocate) as allocate,
            mock.patch.object(stream, "read", wraps=stream.read) as read,
        ):
            f(x, trips)
        counts.append((allocate.call_count, read.call_count))
    assert counts[1] == counts[2] > (0, 0)


def test_a_sparse_product_and_an_outlined_function(actx):
    arrays = actx.from_numpy((np.array([1.0, 2, 3]), np.array([2, 0, 1]), np.arange(4)))
    matrix, shifted = actx.make_csr_matrix((3, 3), *arrays), actx.outline(lambda u, i: u + i)
    got = run(actx, lambda u: actx.fori_loop(1, 3, lambda i, u: shifted(matrix @ u, i), u), X[0])
    dense = np.array([[0, 0, 1], [2, 0, 0], [0, 3, 0]])
    assert_same(got, dense @ (dense @ X[0] + 1) + 2)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no pthread_kill")
def test_ctrl_c_stops_an_endless_loop(lazy, request):
    # A shell starts a job in the background with this signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    actx, x = lazy, lazy.from_numpy(X)
    f = actx.compile(lambda x, n: actx.fori_loop(0, n, lambda _, u: actx.np.sin(u), x))
    actx.wait(f(x, 1))
    threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        actx.wait(f(x, 10**15))
    assert_same(actx.to_numpy(f(x, 1)), np.sin(X))


def branching(actx, x):
    def body(i, u):
        return actx.cond(i > 0, lambda: actx.np.sqrt(u - 9), lambda: u**2)

    return actx.fori_loop(0, 2, body, x)


def test_pictures_and_plans_show_bodies(lazy_loops):
    f, x = lazy_loops.compile(lambda x: branching(lazy_loops, x)), lazy_loops.from_numpy(X)
    dot = f.graph(x).to_dot()
    assert ("sqrt" in dot, dot.count("subgraph")) == (True, 3)
    lines = [line.line for line in f.plan(x).kernels[-1].source_lines]
    assert branching.__code__.co_firstlineno + 2 in lines


def test_checks_see_into_bodies():
    actx = arrayctx.create_array_context("lazy-cpu", check_nans=True, check_passes=True)
    with pytest.raises(FloatingPointError, match=r"sqrt made at .*sqrt\(u - 9\)"):
        run(actx, lambda x: branching(actx, x), X)
    actx.passes["simplify"].rule("square")(lambda node: build.pointwise("exp", *node.inputs))
    with pytest.raises(arrayctx.RewriteError, match="simplify"):
        run(actx, lambda x: branching(actx, x), X + 9)


@pytest.mark.parametrize(("factor", "reverse"), [(2, False), (3, False), (3, True)])
def test_the_disk_cache_tells_bodies_apart(factor, reverse):
    def f(actx, x):
        def step(u, row):
            return actx.cond(row[0] > 0, lambda: factor * u + row, lambda: u), None

        return actx.scan(step, x[0], x, reverse=reverse)[0]

    actx, numpy = map(arrayctx.create_array_context, ["lazy-cpu", "numpy"])
    assert_same(run(actx, lambda x: f(actx, x), X), f(numpy, X))


ROW_UPDATES = {
    "add": lambda actx, at, h, i: at(h)[i].add(h[i - 1] + h[i]),
    "scatter": lambda actx, at, h, i: at(h)[actx.np.arange(2) + i].set(h[:2]),
    "swap": lambda actx, at, h, i: at(at(h)[i].set(h[0]))[0].set(h[i]),
    "branch": lambda actx, at, h, i: actx.cond(i > 2, lambda: at(h)[i].set(h[0]), lambda: h),
    "nested": lambda actx, at, h, i: actx.fori_loop(0, 2, lambda j, h: at(h)[i, j].add(1), h),
    "window": lambda actx, at, h, i: actx.np.dynamic_update_slice(h, h[:2, :3], (i, 1)),
}


@pytest.mark.parametrize("name", ROW_UPDATES)
def test_updating_a_row_costs_that_row(name):
    actx, plans = watched(arrayctx.create_array_context("lazy-cpu"))

    def f(h, n):
        def update(i, h):
            return ROW_UPDATES[name](actx, actx.np.at, h, i)

        return actx.fori_loop(1, n, update, update(n, h))

    actx.compile(f, donate_argnames="h").plan(actx.from_numpy(np.ones((5000, 20))), 3)
    assert 0 < max(kernel.work for kernel in plans[-1].kernels) < 1000
    assert plans[-1].temporary_bytes < 1000


def test_the_program_does_not_grow_with_the_trips(lazy_loops):
    actx = lazy_loops

    @actx.compile(static_argnames="n")
    def f(x, n):
        return actx.fori_loop(0, n, lambda i, u: actx.np.roll(u, 1) + i, x)

    few, many = (f.plan(actx.from_numpy(X), n) for n in (10, 10**6))
    assert few.temporary_bytes == many.temporary_bytes
    assert few.source.count("\n") == many.source.count("\n")
