"""Divisions, conversions and searches whose loops take another form than NumPy's."""

import numpy as np
import pytest
from helpers import assert_same, check
from oracle import InterpretedContext, quietly

import arrayctx
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Checked, Graph, Input, Node, build


def integers(dtype):
    """Of every magnitude, and those next to a power of two."""
    rng, bits = np.random.default_rng(0), 8 * np.dtype(dtype).itemsize
    drawn = rng.integers(-(2**63), 2**63, 20_000) >> rng.integers(64 - bits, 64, 20_000)
    edges = np.add.outer(1 << np.arange(bits), [-1, 0, 1]).ravel()
    return np.concatenate([drawn, edges, -edges]).astype(dtype)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
def test_division_by_a_constant_rounds_down(lazy_loops, dtype):
    def f(xp, n):
        return [*(each for d in (3, 100, -7) for each in divmod(n, d)), 0.5 * (n % 127)]

    check(lazy_loops, f, integers(dtype), rtol=0)


def test_conversions_of_int64_are_exact():
    n, special = integers("i8"), [np.nan, np.inf, -np.inf, 1e19, -1e19, -0.0]
    x = np.concatenate([n[6:] / 3, special])

    def f(xp, n, x):
        return n.astype("f8"), x.astype("i8"), x.astype("f4").astype("i8"), n % 1000

    actx = arrayctx.create_array_context("lazy-cpu")
    got = actx.to_numpy(actx.compile(lambda n, x: f(actx.np, n, x))(*actx.from_numpy((n, x))))
    whole = [np.where(abs(y) < 2.0**63, y, -(2.0**63)).astype("i8") for y in (x, x.astype("f4"))]
    assert_same(got, (n.astype("f8"), *whole, n % 1000), rtol=0)


@pytest.mark.parametrize("side", ["left", "right"])
def test_bisection_takes_any_length_and_nan(side):
    table = np.array([-np.inf, -1, -0.0, 0, 0, 2, 2, 3, np.inf, np.inf, np.nan, np.nan])
    spans = [(start, stop) for stop in range(13) for start in (0, stop // 2, max(stop - 1, 0))]

    def f(xp, a, v):
        return [xp.searchsorted(a[start:stop], v, side) for start, stop in spans]

    with quietly():
        check(InterpretedContext(), f, table, np.append(table, [-5, 1, 7]))


@pytest.mark.parametrize(
    ("source", "is_checked"),
    [
        ("op('bitwise_and', n, 63)", False),
        ("op('bitwise_and', n, 64)", True),
        ("op('bitwise_and', n, -64)", True),
        ("op('right_shift', byte, 2)", False),
        ("op('right_shift', byte, 1)", True),
        ("op('absolute', op('subtract', op('remainder', n, 127), 63))", False),
        ("op('minimum', op('absolute', n), 63)", True),
        ("build.concatenate([op('remainder', n, 64), build.iota(64)], 0)", False),
        ("build.concatenate([op('remainder', n, 64), build.iota(65)], 0)", True),
        ("build.reduce('maximum', op('remainder', n, 64), [0])", False),
        ("build.reduce('add', op('remainder', n, 64), [0])", True),
    ],
)
def test_an_index_is_checked_unless_its_range_is_known(source, is_checked):
    n, byte = (Node(Input(t), (), ArraySpec((9,), np.dtype(t))) for t in ("i8", "u1"))
    index = eval(source, {"op": build.pointwise, "build": build, "n": n, "byte": byte})
    nodes = Graph.of(build.gather(build.iota(64), [index])).nodes
    assert any(isinstance(each.op, Checked) for each in nodes) == is_checked
