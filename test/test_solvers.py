"""The benchmarks' solvers, against NumPy."""

import more_workloads
import numpy as np
import pytest
import workloads

import arrayctx

WORKLOADS = workloads.WORKLOADS | more_workloads.WORKLOADS


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_workload(actx, name):
    compare_with_numpy(actx, name)


@pytest.mark.parametrize("name", more_workloads.WORKLOADS)
def test_other_spellings(lazy_cl, name):
    compare_with_numpy(lazy_cl, name)


def compare_with_numpy(actx, name):
    results = []
    for context in (actx, arrayctx.create_array_context("numpy")):
        step, args = WORKLOADS[name](context, 0.07)
        results.append(context.to_numpy(context.compile(step)(*args)))
    for got, want in zip(*results, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-12 * abs(want).max(), strict=True)
