"""Outside compile, work is not repeated, and deferred arrays do not hoard data."""

import numpy as np
import pytest
import textbook_cg
from helpers import LAZY, assert_same, random

import arrayctx
from arrayctx.graph import Data, build
from arrayctx.lazy import compiler, history


@pytest.fixture(params=LAZY)
def counting(request):
    """A context with default options, and the number of operations in each graph it evaluates."""
    actx, counts = arrayctx.create_array_context(request.param, host_work=10**8), []
    actx.transform_dag = lambda dag: counts.append(sum(bool(n.inputs) for n in dag.nodes)) or dag
    return actx, counts


def data_bytes(actx, arrays):
    return sum(node.nbytes for node in actx.graph(arrays).nodes if isinstance(node.op, Data))


def test_textbook_cg_does_each_operation_once(counting):
    actx, counts = counting
    b, operator = random(20, 20), actx.compile(lambda u: textbook_cg.laplacian(actx.np, u))
    x, iterations = textbook_cg.solve(actx.np, operator, actx.from_numpy(b), 1e-20)
    assert_same(textbook_cg.laplacian(np, actx.to_numpy(x)), b, rtol=1e-9)
    assert iterations > 50
    assert sum(counts) <= 14 * iterations + 50


def test_arrays_that_are_still_held_keep_their_values(counting):
    actx, counts = counting
    u = actx.np.sin(actx.from_numpy(random(5)))
    later = u + 1
    float(u.sum())
    assert_same(actx.to_numpy(u), np.sin(random(5)))
    assert_same(actx.to_numpy(later), np.sin(random(5)) + 1)
    assert counts == [2, 1]


def test_a_table_of_all_pairs_stays_fused(lazy_cl):
    x = lazy_cl.from_numpy(random(2000))
    pairs = x[:, None] * x
    assert float(pairs.sum()) == pytest.approx(random(2000).sum() ** 2)
    assert "deferred" in repr(pairs)


def test_a_nan_in_a_kept_array_is_no_error_until_it_is_read():
    actx = arrayctx.create_array_context("lazy-jax", check_nans=True, host_work=10**8)
    u = actx.from_numpy(np.array([-1.0, 4.0]))
    root = actx.np.sqrt(u)
    assert actx.to_numpy(actx.np.where(u > 0, root, u)).tolist() == [-1, 2]
    with pytest.raises(FloatingPointError, match="sqrt made at"):
        actx.to_numpy(root)


@pytest.mark.parametrize("spelling", ["from_numpy", "asarray"])
def test_history_is_bounded_by_bytes(counting, monkeypatch, spelling):
    monkeypatch.setattr(history, "MAX_DEFERRED_BYTES", 100_000)
    actx, _ = counting
    put = actx.from_numpy if spelling == "from_numpy" else actx.np.asarray
    chunk, total, sums = np.ones(1000), 0, []
    for _ in range(100):
        total = total + put(chunk)
        sums.append(put(chunk).sum())
        assert data_bytes(actx, [total, sums]) <= 300_000
    assert_same(actx.to_numpy(total), 100 * chunk)
    assert [float(each) for each in sums] == [1000] * 100


def test_data_that_is_held_anyway_forces_nothing(counting, monkeypatch):
    monkeypatch.setattr(history, "MAX_DEFERRED_BYTES", 100_000)
    actx, counts = counting
    chunks = actx.from_numpy([random(1000, seed=k) for k in range(50)])
    actx.wait(sum(chunks))
    assert counts == [50]


def test_a_python_loop_rewrites_each_graph_once_and_takes_new_values(lazy, monkeypatch):
    runs, run_passes = [], compiler.run_passes
    monkeypatch.setattr(compiler, "run_passes", lambda *a: runs.append(None) or run_passes(*a))
    x, y = np.arange(3.0), np.ones(3)
    for a, b, first, second in [(2.0, 3.0, x, y), (5.0, 7.0, y, x), (-0.0, 0.0, 2 * x, y)]:
        got = lazy.to_numpy(a * lazy.from_numpy(first) + b * lazy.from_numpy(second))
        np.testing.assert_array_equal(got, a * first + b * second)
    assert len(runs) == 1
    # Equal leaves are one node, which makes another structure.
    np.testing.assert_array_equal(
        lazy.to_numpy(2.0 * lazy.from_numpy(x) + 2.0 * lazy.from_numpy(x)), 4 * x
    )

    @lazy.passes["simplify"].rule("add")
    def subtract_instead(node):
        return build.pointwise("subtract", *node.inputs)

    got = lazy.to_numpy(2.0 * lazy.from_numpy(x) + 3.0 * lazy.from_numpy(y))
    np.testing.assert_array_equal(got, 2 * x - 3 * y)
