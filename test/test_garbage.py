"""Compiling holds the cycle collector back, and leaves its settings as it found them."""

import gc
import weakref

import numpy as np
import pytest
from schedules import schedule

from arrayctx.graph import build
from arrayctx.namespace.linalg_products import multi_dot
from arrayctx.util.garbage import THRESHOLD


@pytest.fixture(autouse=True)
def _usual_settings():
    usual = gc.get_threshold()
    yield
    gc.set_threshold(*usual)


@pytest.mark.parametrize(("before", "during"), [(500, THRESHOLD), (0, 0), (10**7, 10**7)])
def test_the_threshold_is_only_ever_raised_and_comes_back_after_an_error(before, during):
    def f(xp, x):
        raise KeyError(gc.get_threshold()[0])

    gc.set_threshold(before)
    settings = gc.get_threshold()
    with pytest.raises(KeyError, match=f"^{during}$"):
        schedule(f, np.ones(3))
    assert gc.get_threshold() == settings


def test_a_threshold_that_the_function_sets_stays():
    schedule(lambda xp, x: gc.set_threshold(123) or x + 1, np.ones(3))
    assert gc.get_threshold()[0] == 123


def test_a_chain_of_products_leaves_no_cycle_around_its_operands():
    matrices = [build.from_host(np.ones((2, 2))) for _ in range(3)]
    first = weakref.ref(matrices[0])
    gc.set_threshold(0)
    multi_dot(matrices)
    del matrices
    assert first() is None
