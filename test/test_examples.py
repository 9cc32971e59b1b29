"""The examples, each against a truth from outside arrayctx."""

import re
import sys

import cavity
import dg_wave
import kelvin_helmholtz
import numpy as np
import own_tag
import poisson_cg
import pytest
import robertson
import sod
import taylor_green
import two_stream
import waveform_inversion

import arrayctx


def test_the_demo_conserves_and_agrees_with_numpy(actx):
    state, _ = kelvin_helmholtz.solve(actx, 24, 0.05)
    reference, _ = kelvin_helmholtz.solve(arrayctx.create_array_context("numpy"), 24, 0.05)
    initial = kelvin_helmholtz.initial_state(24)
    np.testing.assert_allclose(state, reference, rtol=0, atol=1e-11)
    np.testing.assert_allclose(np.sum(state, (1, 2)), np.sum(initial, (1, 2)), atol=1e-10)
    assert abs(state[0] - initial[0]).max() > 1e-4


def test_the_riemann_solution_satisfies_the_conservation_laws():
    """No wave has reached an end, so only the pressures there change a total."""
    rho, u, p = sod.exact(sod.centres(10**6))
    totals = [rho.mean(), (rho * u).mean(), (p / 0.4 + rho * u**2 / 2).mean()]
    np.testing.assert_allclose(totals, [1.125 / 2, 0.9 * sod.T_END, 1.1 / 0.8], atol=1e-6)
    np.testing.assert_allclose(sod.middle_state(), (0.30313, 0.92745), atol=1e-5)


def test_the_shock_tube_is_near_the_riemann_solution(actx):
    assert (sod.mean_errors(sod.solve(actx, 64)) < [0.011, 0.025, 0.009]).all()


def test_the_shock_tube_converges():
    actx = arrayctx.create_array_context("numpy")
    coarse, fine = (sod.mean_errors(sod.solve(actx, n)) for n in (100, 400))
    assert (fine < coarse / 3).all()


@pytest.mark.parametrize(
    ("backend", "degree"), [("numpy", 4), ("opencl", 2), ("lazy-opencl", 3), ("lazy-jax", 3)]
)
def test_dg_converges_at_one_order_above_its_degree(actx, degree):
    coarse, fine = (dg_wave.solve(dg_wave.Discretisation(actx, n, degree))[1] for n in (8, 16))
    assert np.log2(coarse / fine) == pytest.approx(degree + 1, abs=0.3)


def test_cg_converges_to_the_manufactured_solution_at_second_order(actx):
    errors = []
    for truth, source in map(poisson_cg.manufactured, (16, 32)):
        solution, history = poisson_cg.solve(actx, source)
        *_, before, last = history.values()
        assert before > 10**-poisson_cg.DIGITS >= last
        errors.append(abs(solution - truth).max())
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.1)


def test_the_hook_removes_the_sine_and_keeps_the_kink(lazy):
    (plain, before), (fitted, after) = (
        own_tag.solve(a, 600) for a in (lazy, own_tag.with_hook(lazy))
    )
    assert (own_tag.calls_sine(before), own_tag.calls_sine(after)) == (True, False)
    assert 0 < abs(fitted - plain).max() < 1e-9
    assert abs(fitted - own_tag.kink(600, own_tag.T_END)).max() < 0.011


def test_the_hook_refuses_a_pytato_context_from_the_environment(monkeypatch, capsys):
    monkeypatch.setenv("ARRAYCTX_BACKEND", "pytato-jax")
    monkeypatch.setattr(sys, "argv", ["example"])
    with pytest.raises(SystemExit):
        own_tag.main()
    assert "choose a context named lazy-" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("example", "options", "bounds"),
    [
        (waveform_inversion, "--cells 40 --iterations 12", {"lens": (0, 8), "misfit": (0, 1e-3)}),
        (taylor_green, "--cells 16 --time 0.5", {"series": (0, 1e-5)}),
        (robertson, "--reactors 20", {"t = 40": (0, 3e-5), "total": (0, 1e-12)}),
        (two_stream, "--particles 4000", {"growth rate": (0.345, 0.36)}),
        (cavity, "--cells 48", {"table": (0, 0.01)}),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_whole_solvers(example, options, bounds, tmp_path, monkeypatch, capsys):
    """Each prints how far it is from its reference."""
    picture = tmp_path / "picture.png"
    monkeypatch.setenv("ARRAYCTX_BACKEND", "lazy-cpu")
    monkeypatch.setattr(sys, "argv", ["example", *options.split(), "--output", str(picture)])
    example.main()
    printed = capsys.readouterr()
    for words, (low, high) in bounds.items():
        assert low <= float(re.search(rf"{words}: ([-+.\de]+)", printed.out)[1]) <= high, words
    assert "100%" in printed.err
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("example", "options", "words"),
    [
        (kelvin_helmholtz, "--cells 16 --time 0.1", "drift in mass:"),
        (sod, "--cells 20", "mean errors"),
        (dg_wave, "--degree 1 --meshes 2", ", order "),
        (poisson_cg, "--cells 4", "largest error"),
        (own_tag, "--cells 100", "The plan with the hook"),
    ],
)
def test_command_line(example, options, words, tmp_path, monkeypatch, capsys):
    picture = tmp_path / "picture.png"
    arguments = ["example", *options.split(), "--output", str(picture), "--backend"]
    monkeypatch.setattr(sys, "argv", [*arguments, "numpy"])
    example.main()
    printed = capsys.readouterr()
    assert words in printed.out
    assert "100%" in printed.err
    assert picture.read_bytes().startswith(b"\x89PNG")

    monkeypatch.setattr(sys, "argv", [*arguments, "cuda"])
    with pytest.raises(SystemExit):
        example.main()
    assert "The names are" in capsys.readouterr().err

    monkeypatch.setattr(sys, "argv", ["example", "--output", str(tmp_path / "no" / "such.png")])
    with pytest.raises(SystemExit):
        example.main()
    assert "cannot write" in capsys.readouterr().err
