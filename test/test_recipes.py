"""A call that recurs outside compile records what it did the first time."""

import inspect

import numpy as np
import pytest
from helpers import assert_same, random
from pytools.tag import Tag

import arrayctx
from arrayctx.lazy import recipes


class Rows(Tag):
    pass


CALLS = {
    "number": lambda xp, u, v: 0.5 * u,
    "promotion": lambda xp, u, v: u / v,
    "same operand": lambda xp, u, v: u - u,
    "power": lambda xp, u, v: u**3,
    "comparison": lambda xp, u, v: v < -1,
    "function": lambda xp, u, v: xp.maximum(u, np.float64(0.25)),
    "reduction": lambda xp, u, v: xp.sum(v, 0),
    "einsum": lambda xp, u, v: xp.einsum("ij,j->i", u, v),
    "zeros": lambda xp, u, v: xp.zeros_like(u),
}


@pytest.fixture
def lazy():
    return arrayctx.create_array_context("lazy-cpu", host_work=10**8)


@pytest.mark.parametrize("name", CALLS)
def test_the_nodes_are_those_of_the_general_way(lazy, name, monkeypatch):
    u = lazy.tag_axis(0, Rows(), lazy.from_numpy(random(3, 4).astype(np.float32)))
    v = lazy.from_numpy(np.arange(1, 5, dtype=np.uint8))
    first = CALLS[name](lazy.np, u, v).node
    CALLS[name](lazy.np, u, v)
    monkeypatch.setattr(lazy, "_record", None)
    assert CALLS[name](lazy.np, u, v).node is first


def test_numbers_that_compare_equal_are_told_apart(lazy, monkeypatch):
    monkeypatch.setattr(recipes, "CAPACITY", 12)
    for x in (np.arange(1, 4, dtype=np.int8), np.arange(1, 4, dtype=np.float32)) * 2:
        for number in (0.0, -0.0, 0, False, np.float64(0), np.nan, 1):
            for _ in range(3):
                got = lazy.to_numpy(lazy.from_numpy(x) * number)
                assert (got.dtype, got.tobytes()) == ((x * number).dtype, (x * number).tobytes())


def test_a_constant_operand_is_still_seen(lazy):
    u = lazy.from_numpy(random(3))
    first = (u ** lazy.np.asarray(3.0)).node
    for _ in range(3):
        assert_same(lazy.to_numpy(u ** lazy.from_numpy(np.array(1.0))), random(3))
    assert (u ** lazy.np.asarray(3.0)).node is first


def test_lines_warnings_and_errors_recur(lazy):
    other = arrayctx.create_array_context("lazy-cpu")
    for k in range(4):
        u = lazy.from_numpy(np.full(3, k, np.float32))
        assert (u + 2).node.origin.line == inspect.currentframe().f_lineno
        with pytest.warns(np.exceptions.ComplexWarning):
            lazy.np.sum(lazy.from_numpy(np.full(3, k + 1j)), 0, "float64")
        u + u
        with pytest.raises(TypeError):
            u + other.from_numpy(np.ones(3, np.float32))
