"""The benchmarks' solvers against NumPy, and their harness."""

import chains
import more_workloads
import numpy as np
import pytest
import workloads
from harness import reporting
from harness.catalogue import WORKLOADS
from harness.measuring import Row, measure, require_close

import arrayctx


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_workload(actx, name):
    compare_with_numpy(actx, name)


@pytest.mark.parametrize("name", more_workloads.WORKLOADS)
def test_other_spellings(lazy_cl, name):
    compare_with_numpy(lazy_cl, name)


@pytest.mark.parametrize("name", chains.WORKLOADS)
def test_chain(name):
    compare_with_numpy(arrayctx.create_array_context("lazy-cpu"), name)


def test_the_harness_times_contenders_that_agree():
    ((name, row),) = measure(["lorenz96"], ["C", "NumPy"], rounds=1, grows=True)
    assert (name, list(row.seconds), row.failed) == ("lorenz96", ["lazy-cpu", "NumPy"], [])
    assert row.growth[0] == pytest.approx(10, rel=0.01)
    with pytest.raises(ValueError, match="differs"):
        require_close(name, [np.array([1, np.nan])], [np.ones(2)])


def test_a_mean_covers_all_the_workloads_of_its_row(tmp_path):
    rows = {name: Row(0.5, {"lazy-cpu": 1.0, "NumPy": 4.0}) for name in WORKLOADS}
    rows["heat3d"].seconds |= {"C": 1.0, "NumPy": 512.0}
    rows["cg"].seconds |= {"C": 4.0, "numba": 3.0}
    (readme := tmp_path / "README.md").write_text("Start\n\n## Speed\n\nOld\n\nfigures\n\n## End\n")
    reporting.write_page(tmp_path, rows, ["C", "numba", "NumPy"], 4, "Here.")
    reporting.write_headline(readme, rows)
    page = (tmp_path / "benchmarks.md").read_text()
    assert "| Mean of all 7 |  |  |  |  | (8.00) |" in page
    assert "| Mean of the 2 in C |  |  | (2.00) |  | (45.25) |" in page
    start, heading, figures, _, end = readme.read_text("utf-8").split("\n\n")
    assert (start, heading, end) == ("Start", "## Speed", "## End\n")
    assert "| Hand-written C | **2.00** | 1.00 to 4.0 | 2 |" in figures
    readme.write_text("Start\n")
    with pytest.raises(ValueError, match="no section"):
        reporting.write_headline(readme, rows)


def compare_with_numpy(actx, name):
    results = []
    for context in (actx, arrayctx.create_array_context("numpy")):
        step, args = WORKLOADS[name](context, 0.07)
        results.append(context.to_numpy(context.compile(step)(*args)))
    for got, want in zip(*results, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-12 * abs(want).max(), strict=True)
