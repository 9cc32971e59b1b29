"""Whole solvers, against NumPy and against what physics demands."""

import sys

import kelvin_helmholtz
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


def test_demo_conserves_and_agrees_with_numpy(actx):
    state, _ = kelvin_helmholtz.solve(actx, 24, 0.05)
    reference, _ = kelvin_helmholtz.solve(arrayctx.create_array_context("numpy"), 24, 0.05)
    initial = kelvin_helmholtz.initial_state(24)
    np.testing.assert_allclose(state, reference, rtol=0, atol=1e-11)
    np.testing.assert_allclose(np.sum(state, (1, 2)), np.sum(initial, (1, 2)), atol=1e-10)
    assert abs(state[0] - initial[0]).max() > 1e-4


def test_demo_prints_its_figures_and_draws(tmp_path, monkeypatch, capsys):
    picture = tmp_path / "density.png"
    arguments = ["--backend", "numpy", "--cells", "16", "--time", "0.1", "--output", str(picture)]
    monkeypatch.setattr(sys, "argv", ["demo", *arguments])
    kelvin_helmholtz.main()
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("device:", "time per step:", "drift in mass:"))
    assert picture.read_bytes().startswith(b"\x89PNG")
