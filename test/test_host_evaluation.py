"""Outside compile, a small graph is not worth compiling."""

import numpy as np
import pytest
from helpers import LAZY, assert_same, random

import arrayctx


@pytest.mark.parametrize("name", LAZY)
def test_small_graphs_run_on_the_host_until_they_recur_often(name):
    actx, builds = arrayctx.create_array_context(name, host_work=100_000), []
    target = actx._pipeline.target
    build = target.build
    target.build = lambda *args: builds.append(None) or build(*args)
    x, counts = actx.from_numpy(random(3, 2)), []
    for k in range(12):
        assert_same(actx.to_numpy((x * (k + 0.5)).T), (random(3, 2) * (k + 0.5)).T)
        counts.append(len(builds))
    assert (counts[0], counts[-1]) == (0, 1)
    with pytest.raises(IndexError):
        actx.freeze(x[actx.from_numpy(np.array([1])) + 2])
    actx.compile(lambda x: x + 1)(x)
    actx.freeze(actx.np.ones(100_000) + 1)
    assert len(builds) == 3


def test_unknown_options_are_refused():
    with pytest.raises(TypeError, match="host_wrok"):
        arrayctx.create_array_context("lazy-jax", host_wrok=0)
