"""Random programs against NumPy. ``python test/random_programs.py`` runs many more."""

import pytest
import random_loops
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from oracle import InterpretedContext, disagreements, report
from random_programs import check_seeds, random_program

import arrayctx

SETTINGS = settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize(
    ("backend", "batches", "size", "large"),
    [
        ("numpy", 5, 60, 0.02),
        ("opencl", 2, 6, 0),
        ("opencl", 2, 3, 1),
        ("jax", 2, 15, 0.05),
        ("lazy-jax", 3, 40, 0.05),
        ("lazy-cpu", 4, 50, 0),
        ("lazy-cpu", 3, 21, 1),
        ("lazy-opencl", 4, 50, 0),
        ("lazy-opencl", 3, 20, 1),
    ],
)
def test_batches_of_programs(backend, batches, size, large):
    """A report names the one program that is wrong, so there is nothing to shrink."""
    actx = arrayctx.create_array_context(backend)

    @seed(size)
    @settings(SETTINGS, max_examples=batches, phases=[Phase.generate])
    @given(st.lists(st.integers(10**6, 2**32), min_size=size, max_size=size, unique=True))
    def check(seeds):
        assert report(check_seeds(actx, seeds, large)) == ""

    check()


@seed(0)
@settings(SETTINGS, max_examples=300)
@given(st.randoms(use_true_random=False))
def test_graph_of_a_program(rng):
    """Here hypothesis makes each choice, so it tries the extremes and shrinks a failure."""
    assert report(disagreements(InterpretedContext(), [random_program(rng, large=0)])) == ""


@pytest.mark.parametrize(
    ("backend", "count", "large"),
    [("numpy", 15, 0), ("lazy-cpu", 10, 0), ("lazy-cpu", 2, 1), ("lazy-opencl", 2, 0)],
)
def test_programs_with_loops(backend, count, large):
    actx = arrayctx.create_array_context(backend)
    assert "\n".join(random_loops.check_seeds(actx, range(1, 1 + count), large)) == ""


@pytest.mark.parametrize(("backend", "seeds"), [("numpy", [0, 1, 2]), ("lazy-cpu", [0])])
def test_derivatives_agree_with_jax(backend, seeds):
    import random_derivatives  # The other tests here need no JAX.

    actx = arrayctx.create_array_context(backend)
    assert "\n".join(random_derivatives.check_seeds(actx, seeds)) == ""
