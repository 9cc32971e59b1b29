"""Checks of indices in the loop of their gather or scatter, on lazy-cpu."""

import numpy as np
import pytest
from helpers import assert_same, random
from schedules import applications, watched

import arrayctx

#: For each function, whether its check takes the branch of its lookup. None leaves that open.
FUNCTIONS = {
    "x[i]": True,
    "x[i].sum()": None,
    "x[i, None] * x[:2]": None,
    "(x[:, None] * x[:9])[i, i % 9]": None,
    "xp.at(x)[i].max(1.0)": None,
    "xp.at(x)[i].add(1.0)": True,
    "x[i] + x[i[::-1]]": True,
    # The extremes of the valid indices are needed too.
    "x[i] * i.min()": False,
    # The loop does not read the first index.
    "xp.at(x[i])[0].set(0)": False,
}


@pytest.mark.parametrize("source", FUNCTIONS)
def test_a_bad_index_is_found_wherever_it_is(source):
    actx, plans = watched(arrayctx.create_array_context("lazy-cpu"))
    function, x = eval(f"lambda xp, x, i: {source}"), np.round(64 * random(100))
    compiled = actx.compile(lambda x, i: function(actx.np, x, i))
    indices = np.random.default_rng(0).integers(-100, 100, 70_001, np.int32)
    want = function(arrayctx.create_array_context("numpy").np, x, indices)
    assert_same(actx.to_numpy(compiled(*actx.from_numpy((x, indices)))), want, rtol=0)
    assert FUNCTIONS[source] in (None, bool(applications(plans[-1], "minimum_if_outside")))
    for position, bad in [(0, 100), (0, -101), (35_000, 2**31 - 1), (-1, -(2**31))]:
        wrong = indices.copy()
        wrong[position] = bad
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
            actx.to_numpy(compiled(*actx.from_numpy((x, wrong))))


def test_each_trip_of_a_loop_is_checked():
    actx = arrayctx.create_array_context("lazy-cpu")

    def shifted(x, indices, trips):
        return actx.fori_loop(0, trips, lambda k, x: x[indices + k], x)

    x, indices, run = random(40_000), np.arange(40_000) % 39_999, actx.compile(shifted)
    given = actx.from_numpy((x, indices))
    assert_same(actx.to_numpy(run(*given, 2)), x[indices][indices + 1], rtol=0)
    with pytest.raises(IndexError, match="index 40000 is out of bounds"):
        actx.to_numpy(run(*given, 3))
