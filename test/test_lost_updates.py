"""An augmented assignment whose result is never used warns, and no other does."""

import linecache
import operator

import numpy as np
import pytest
from helpers import assert_same, run_python

import arrayctx
from arrayctx import LostUpdateWarning

pytestmark = pytest.mark.filterwarnings("error::arrayctx.LostUpdateWarning")


@pytest.fixture
def actx():
    return arrayctx.create_array_context("lazy-jax", host_work=10**8)


class Groups:
    """Forwards its in-place operator to its arrays, and drops their results."""

    def __init__(self, *arrays):
        self.arrays = arrays

    def _each(self, op, other):
        for array in self.arrays:
            op(array, other)
        return self

    def __iadd__(self, other):
        return self._each(operator.iadd, other)


def argument(u):
    u += 1  # lost


def view(u):
    v = u[1:].T
    v += 1  # lost
    return u


def alias(u):
    (v,) = [u]
    v += 1  # lost
    return u


def repeatedly(u):
    for _ in range(3):
        u += 1  # lost
    return u.shape


def overwritten(u):
    u += 1  # lost
    u = 2.0
    return u, u


def forwarded(u):
    groups = Groups(u)
    groups += 1  # lost
    return groups.arrays


def assert_warns_at_the_marked_line(f, *args):
    with pytest.warns(LostUpdateWarning, match="mutable=True") as caught:
        f(*args)
    assert all(linecache.getline(w.filename, w.lineno).endswith("# lost\n") for w in caught)


@pytest.mark.parametrize("f", [argument, view, alias, repeatedly, overwritten, forwarded])
def test_a_lost_update_warns_at_its_line(actx, f):
    u = actx.from_numpy(np.zeros((2, 2)))
    for each in (f, actx.compile(f)):
        with pytest.raises(LostUpdateWarning):
            each(u)
        assert_warns_at_the_marked_line(each, u)
    assert_same(actx.to_numpy(u), np.zeros((2, 2)))


@pytest.mark.parametrize(
    "op", ["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^", "<<", ">>"]
)
def test_every_operator_warns(actx, op):
    scope, u = {}, actx.np.ones((2, 2), float if op == "/" else int)
    exec(f"def helper(v, w):\n    v {op}= w", scope)
    with pytest.warns(LostUpdateWarning):
        scope["helper"](u, u)


def coupled(state):
    a, b = state["a"], state["b"]
    for _ in range(2):
        a += b  # lost
        b += a  # lost


def entry(state):
    state["a"] += 1  # lost
    return state["b"]


@pytest.mark.parametrize("f", [coupled, entry])
def test_a_trace_shows_that_no_result_depends_on_an_update(actx, f):
    state = actx.from_numpy({"a": np.ones(2), "b": np.ones(2)})
    assert_warns_at_the_marked_line(actx.compile(f), state)


def accumulates(u):
    total = u
    for x in (u, u):
        total += x
    return total


def never_reads_its_own_total(u):
    total = 2 * u
    for x in (u, u):
        total += x
    return u


def steps(t):
    u = t
    for _ in range(3):
        u = u * t
        t += 1
    return u


def reads_in_a_handler(u):
    try:
        u += 1
        raise KeyError
    except KeyError:
        return u


def reads_in_a_closure(u):
    u += 1
    return (lambda: u)()


def updates_an_entry(u):
    state = {"u": u}
    state["u"] += 1
    state["u"] *= 2
    return state["u"]


@pytest.mark.parametrize(
    "f",
    [
        accumulates,
        never_reads_its_own_total,
        steps,
        reads_in_a_handler,
        reads_in_a_closure,
        updates_an_entry,
    ],
)
def test_other_updates_do_not_warn(actx, f):
    u = actx.from_numpy(np.ones(2))
    assert_same(*actx.to_numpy([f(u), actx.compile(f)(u)]))


def test_numbers_and_errors_do_not_warn(actx):
    def fails(u):
        u += 1
        u[0] += 1

    actx.compile(argument)(1.5)
    for each in (fails, actx.compile(fails)):
        with pytest.raises(TypeError, match="immutable"):
            each(actx.np.ones(2))


def test_a_script_warns_of_its_own_variables():
    code = """
        import warnings, arrayctx
        u = arrayctx.create_array_context("lazy-cpu").np.ones(3)
        with warnings.catch_warnings(record=True) as caught:
            v, w = u[1:], u[1:]
            v += 1
            w += 1
        def later():
            return w
        print([each.lineno for each in caught])
    """
    assert run_python(code) == "[6]\n"
