"""NumPy's writes and views on the lazy contexts that are made with ``mutable=True``."""

import numpy as np
import pytest
from helpers import LAZY

import arrayctx


@pytest.fixture(scope="module", params=LAZY)
def mutable(request):
    return arrayctx.create_array_context(request.param, mutable=True)


def smooth(u, v):
    inner = u[1:-1]
    inner += 0.25 * (u[2:] - 2 * inner + u[:-2])
    u[0] = u[1]
    v[::-1] *= u
    v.T[:, 0] = 7


@pytest.mark.parametrize("compiled", [False, True])
def test_writes_reach_the_caller(mutable, compiled):
    expected = np.random.default_rng(0).random((2, 6, 4))
    both = mutable.from_numpy(expected)
    before = both + 0
    original = expected.copy()
    (mutable.compile(smooth) if compiled else smooth)(both[0], both[1])
    smooth(expected[0], expected[1])
    np.testing.assert_array_equal(mutable.to_numpy(both), expected)
    np.testing.assert_array_equal(mutable.to_numpy(before), original)
