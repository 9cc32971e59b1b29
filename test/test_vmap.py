"""``vmap`` as users call it. ``test_namespace.py`` maps each function."""

import fields
import numpy as np
import pytest
from helpers import assert_same, check_both_ways, random

from arrayctx import TracedValueError
from arrayctx.lazy.context import LazyArrayContext

X, A, B = random(3), random(4, 3), random(3, 4, seed=1)


@pytest.fixture
def actx(quick):
    return quick


def test_axes_as_trees(actx):
    def f(p, k, *, shift):
        return {"sum": p["a"] + p["b"][0] * p["b"][1] + shift, "fixed": (2 * k, k)}

    in_axes, out_axes = ({"a": 0, "b": (-1, None)}, None), {"sum": -1, "fixed": (None, 0)}
    mapped = actx.vmap(f, in_axes, out_axes)
    want = {"sum": A.T + B * X[:, None] + B[0], "fixed": (2 * X, np.tile(X, (4, 1)))}
    args = {"a": A, "b": (B, X)}, X, B[0]
    check_both_ways(actx, lambda p, k, shift: mapped(p, k, shift=shift), want, *args)


def test_static_arguments_numbers_and_axis_size(actx):
    def f(x, name, k):
        return getattr(actx.np, name)(x) * k, 1.5, None

    mapped = actx.vmap(f, [0, None, None])
    want = np.sin(A.astype("f4")) * 2, np.full(4, 1.5), None
    check_both_ways(actx, lambda x, k: mapped(x, "sin", k), want, A.astype("f4"), 2.0, rtol=1e-6)
    check_both_ways(actx, actx.vmap(lambda x: x, None, axis_size=2), np.stack([X, X]), X)


def test_containers(actx):
    def f(mixture, k):
        return mixture * actx.np.sum(k * k)

    mixture, weights = fields.mixture(), fields.Field(None, [random(2, 5)])
    got = actx.vmap(f, (0, 1))(*actx.from_numpy((mixture, weights)))
    fields.assert_matches(actx, got, lambda x: x * (weights.groups[0] ** 2).sum(0), mixture)
    axes = fields.Mixture(0, (None, 0))
    got = actx.vmap(lambda m: m.density + m.species[0], (axes,))(actx.from_numpy(mixture))
    assert_same(actx.to_numpy(got), mixture.density[:, None] + mixture.species[0])
    axes = fields.Mixture(None, (0, 0))
    got = actx.vmap(lambda m: m.density + m.species[0], (axes,))(actx.from_numpy(mixture))
    assert_same(actx.to_numpy(got), mixture.density + mixture.species[0][:, None])


def test_nested(actx):
    table = actx.vmap(actx.vmap(actx.np.dot, (None, 1)), (0, None))
    check_both_ways(actx, table, A @ B, A, B)
    check_both_ways(actx, actx.vmap(lambda a: actx.vmap(lambda x: a * x)(a)[1]), A * A[:, 1:2], A)


@pytest.mark.parametrize("size", [0, 1, 3, 40])
def test_sizes(actx, size):
    def f(x, n):
        x = actx.fori_loop(0, n, lambda i, u: actx.np.at(u)[i].add(1), x)
        x = actx.while_loop(lambda u: u[0] < 2, lambda u: u + 1, x, max_steps=3)
        return actx.cond(n > 1, lambda: x[n], lambda: actx.np.max(x) + actx.host_call(abs, n, n))

    xs, counts = random(size, 3), np.arange(size) % 3
    want = [actx.to_numpy(f(*actx.from_numpy((xs[k], counts[k, ...])))) for k in range(size)]
    check_both_ways(actx, actx.vmap(f), np.array(want, float), xs, counts)
    squares = actx.vmap(actx.grad(lambda x, n: x[n] ** 2))
    check_both_ways(actx, squares, 2 * xs * np.eye(3)[counts], xs, counts)


def test_a_member_may_index_an_array_that_it_captures(actx):
    table, indices = actx.from_numpy(A), np.array([3, 0, 3])
    check_both_ways(actx, actx.vmap(lambda i: table[i]), A[indices], indices)
    check_both_ways(actx, actx.vmap(lambda i: table[i]), A[:0], indices[:0])
    traces = []
    thawed = actx.vmap(lambda i: traces.append(i) or actx.thaw(table)[i])
    check_both_ways(actx, thawed, A[indices], indices)
    assert len(traces) == 2
    rows = actx.vmap(actx.grad(lambda x, i: actx.np.sum(table[i] * x)), (None, 0))
    check_both_ways(actx, rows, A[indices], X, indices)
    nested = actx.vmap(actx.vmap(lambda i, j: table[i, j], (None, 0)), (0, None))
    check_both_ways(actx, nested, A[indices][:, :2], indices, np.arange(2))


def test_a_branch_that_is_not_taken_neither_hangs_nor_fails(actx):
    def f(n, x):
        def count_down():
            return x[n] + actx.while_loop(lambda k: k != 0, lambda k: k - 1, n)

        return actx.cond((n >= 0) & (n < 3), count_down, lambda: -x[0])

    for counts in ([2, -5, 7, 0], [-1, 9]):
        want = np.array([X[n] if 0 <= n < 3 else -X[0] for n in counts])
        check_both_ways(actx, actx.vmap(f, (0, None)), want, np.array(counts), X)


def test_a_member_that_has_finished_keeps_its_value_and_raises_nothing(actx):
    def f(start, x, stop=3):
        return actx.while_loop(
            lambda c: c[0] < stop, lambda c: (c[0] + 1, c[1] + x[c[0]]), (start, 0)
        )

    starts = np.array([0, 2, 50])
    want = np.array([3, 3, 50]), np.array([X.sum(), X[2], 0])
    check_both_ways(actx, actx.vmap(f, (0, None)), want, starts, X)
    with pytest.raises(IndexError, match="3"):
        actx.to_numpy(actx.vmap(f, (0, None, None))(*actx.from_numpy((starts, X)), 4))


def test_only_active_members_have_effects(actx, capsys):
    def f(n):
        actx.debug_print("once")
        actx.fori_loop(0, n, lambda i, _: actx.debug_print("trip{}of{}", i, n), None)
        actx.cond(n > 0, lambda: actx.debug_print("yes{}", n), lambda: actx.debug_print("no{}", n))
        return n

    counts = np.array([2, 0, 1])
    check_both_ways(actx, actx.vmap(f), counts, counts)
    want = ["once", "trip0of2", "trip0of1", "trip1of2", "no0", "yes2", "yes1"]
    assert capsys.readouterr().out.split() == want * 2


ERRORS = {
    "vmap(add)(a, x)": (ValueError, "must have one length, but have 4 for .* 3 for"),
    "vmap(add, (0,))(a, a)": (ValueError, "in_axes has 1 entries for 2"),
    "vmap(add, (0, 2))(a, a)": (ValueError, "in_axes has 2 for"),
    "vmap(add)(a, 1.0)": (ValueError, "which has 0 axes"),
    "vmap(lambda x, p: x)(a, [object()])": (ValueError, r"cannot map over p\[0\]"),
    "vmap(add, None)(a, a)": (ValueError, "pass axis_size"),
    "vmap(add, axis_size=2)(a, a)": (ValueError, "2 for axis_size"),
    "vmap(add, axis_size=2.5)(a, a)": (TypeError, "axis_size must be a whole number"),
    "vmap(add, 0.5)(a, a)": (TypeError, "must hold integers and None"),
    "vmap(add, 0, None)(a, a)": (ValueError, "depends on a mapped array"),
    "vmap(add, 0, 2)(a, a)": (ValueError, "out_axes has 2"),
    "vmap(add, 0, (0, 0))(a, a)": (ValueError, "out_axes has a tuple of 2"),
    "vmap(lambda p: p, ({'b': 0},))({'a': a})": (ValueError, "in_axes has a dict"),
}


@pytest.mark.parametrize("source", ERRORS)
def test_errors(actx, source):
    with pytest.raises(ERRORS[source][0], match=ERRORS[source][1]):
        eval(source, {"vmap": actx.vmap, "add": actx.np.add} | actx.from_numpy({"a": A, "x": X}))


def test_python_branches_on_a_member_only_on_an_eager_context(actx):
    f, x = actx.vmap(lambda x: x if x > 1 else -x), actx.from_numpy(X)
    if not isinstance(actx, LazyArrayContext):
        assert_same(actx.to_numpy(f(x)), np.where(X > 1, X, -X))
        return
    with pytest.raises(TracedValueError, match="while mapping"):
        f(x)
