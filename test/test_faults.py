"""A result whose check failed, and all that is computed from it, raises whenever it is read."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import LAZY, assert_same
from pytools.tag import Tag

import arrayctx
from arrayctx.driver.faults import Unverified
from arrayctx.graph import Checked, Graph, Node, build

VECTOR = np.arange(3.0)
MESSAGE = r"index 7 is out of bounds for axis 0 with size 3, at .*test_faults.py:\d+: .*x\[i\]"


class Mark(Tag):
    pass


def pick(x, i):
    return x[i]


def assert_keeps_raising(actx, array, error=IndexError, message=MESSAGE):
    for read in (actx.to_numpy, actx.wait, actx.freeze, actx.to_numpy):
        with pytest.raises(error, match=message):
            read(array)


@pytest.mark.parametrize("name", ["opencl", *LAZY])
def test_all_that_comes_from_a_bad_index_keeps_raising(name):
    actx = arrayctx.create_array_context(name)
    x, i = actx.from_numpy((VECTOR, np.array([1, 7, 0])))
    y = actx.compile(pick)(x, i)
    double = actx.compile(lambda y: 2 * y, donate_argnames="y")
    for _ in range(2):  # Before the fault is known, and after.
        derived = [y, y + 1, y[1:], actx.tag(Mark(), y), double(double(y + 1))]
        derived.append(actx.compile(lambda x: x + y)(x))
        for each in derived:
            assert_keeps_raising(actx, each)
        assert_same(actx.to_numpy(x + 1), VECTOR + 1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(assert_keeps_raising, actx, y).result()


def test_eager_jax_raises_at_the_call():
    actx = arrayctx.create_array_context("jax")
    with pytest.raises(IndexError, match=r"index -4 is out .*test_faults.py.*take"):
        actx.np.take(*actx.from_numpy((VECTOR, np.array([-4]))))


def test_a_spoilt_value_is_not_assigned(eager_cl):
    x, i = eager_cl.from_numpy((VECTOR, np.array([1, 7, 0])))
    with pytest.raises(IndexError, match=MESSAGE):
        x += x[i]
    assert_same(eager_cl.to_numpy(x), VECTOR)


@pytest.mark.parametrize("host_work", [0, 10**8])
@pytest.mark.parametrize("name", LAZY)
def test_arrays_that_were_computed_alongside_stay_good(name, host_work):
    actx = arrayctx.create_array_context(name, host_work=host_work)
    x, i = actx.from_numpy((VECTOR, np.array([6])))
    bad, good = pick(x, i + 1), x + 1
    assert_keeps_raising(actx, (good, bad))
    assert_keeps_raising(actx, bad)
    assert_same(actx.to_numpy(good), VECTOR + 1)


def test_a_fault_that_nobody_reads_is_reported_once(lazy):
    x, i = lazy.from_numpy((VECTOR, np.array([7])))
    lazy.compile(pick)(x, i)
    with pytest.raises(IndexError, match=MESSAGE):
        lazy.wait(x)
    lazy.wait(x)


def test_each_function_names_its_own_line(lazy):
    x, i = lazy.from_numpy((VECTOR, np.array([-(2**63)])))
    first = lazy.compile(lambda x, i: x[i])
    other = lazy.compile(lambda x, i: x[i])
    for f, name in [(first, "first"), (other, "other")]:
        assert_keeps_raising(lazy, f(x, i), message=f"index {-(2**63)} is .*: {name} = ")


def test_other_checks_keep_raising(lazy):
    n = lazy.from_numpy(np.array([2, -1]))
    assert_keeps_raising(lazy, lazy.compile(lambda n: n**n)(n) + 1, ValueError, r"negative.*n\*\*n")

    def guard(node):
        condition = build.pointwise("less", node, 0)
        return Node(Checked(ArithmeticError, "{} is negative"), [node, condition], node.spec)

    lazy.transform_dag = lambda dag: Graph({name: guard(node) for name, node in dag.items()})
    assert_keeps_raising(lazy, n[1] * 2, ArithmeticError, "^{} is negative")


def test_checks_that_pass_leave_nothing_behind(lazy):
    x, i = lazy.from_numpy((VECTOR, np.array([1, 2, 0])))
    step = lazy.compile(pick)
    for _ in range(600):
        x = step(x, i)
    assert len(lazy._pipeline._pending.verdicts) <= 256
    assert_same(lazy.to_numpy(x), VECTOR)
    assert not isinstance(lazy.compile(lambda x: x + 1)(x)._buffer, Unverified)
