"""Outside compile, a small graph is not worth compiling."""

import numpy as np
import pytest
from helpers import LAZY, assert_same, random

import arrayctx
from arrayctx.targets.base import Target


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


@pytest.fixture(params=["lazy-opencl", "lazy-jax"])
def counted(request):
    """A context with the default options, and the sizes of its transfers each way."""
    actx = arrayctx.create_array_context(request.param, host_work=10**8)
    target, up, down = actx._pipeline.target, [], []
    upload, download = type(target).upload_all, type(target).download_all
    if upload is Target.upload_all:
        one_up, one_down = target.upload, target.download
        target.upload = lambda x: up.append(x.size) or one_up(x)
        target.download = lambda x, spec: down.append(spec.nbytes // 8) or one_down(x, spec)
    else:
        target.upload_all = lambda xs: up.extend(x.size for x in xs) or upload(target, xs)
        target.download_all = lambda xs, specs: (
            down.extend(spec.nbytes // 8 for spec in specs) or download(target, xs, specs)
        )
    return actx, up, down


def test_a_log_of_reductions_moves_each_field_once(counted):
    """A stepper that leaves its state deferred, and sends each reduction through the host."""
    actx, up, down = counted
    rate = actx.compile(lambda u: -u * u)
    expected = random(5, 4)
    u = actx.from_numpy(expected)
    for step in range(4):
        del up[:], down[:]
        dt = 0.1 / (step + 1)
        u, expected = u + dt * rate(u), expected + dt * (-expected * expected)
        for name in ("min", "max"):
            total = actx.from_numpy(actx.to_numpy(getattr(actx.np, name)(u)))
            assert_same(actx.to_numpy(abs(total)), np.asarray(abs(getattr(np, name)(expected))))
    assert (up, down) == ([20], [20])


def test_values_on_the_host_serve_like_any_other(counted):
    actx, _, _ = counted
    x, given = random(6), np.array(2.0)
    two = actx.from_numpy(given)
    given[...] = 0
    u = actx.wait(two * actx.from_numpy(x))
    actx.to_numpy(u)[:] = 0
    later = u + 1
    assert_same(actx.to_numpy(u[1:3]), 2 * x[1:3])
    assert_same(actx.to_numpy(actx.freeze(u)), 2 * x)
    assert_same(actx.to_numpy(actx.compile(lambda v: v * u)(later)), (2 * x + 1) * (2 * x))

    v = actx.wait(u * 3)
    before = v - 1
    assert_same(actx.to_numpy(actx.compile(lambda v: -v, donate_argnames=["v"])(v)), -(2 * x * 3))
    assert_same(actx.to_numpy(before), 2 * x * 3 - 1)


def test_a_fault_is_reported_through_the_host(counted):
    actx, _, _ = counted
    x, take = actx.from_numpy(random(3)), actx.compile(lambda x, at: x[at])
    for _ in range(3):
        actx.to_numpy(take(x, actx.from_numpy(np.array([1]))) + 1)
    with pytest.raises(IndexError):
        actx.to_numpy(take(x, actx.from_numpy(np.array([7]))) + 1)
    take(x, actx.from_numpy(np.array([8])))
    with pytest.raises(IndexError):
        actx.to_numpy(x + 1)


@pytest.mark.parametrize(
    ("doubles", "host_work", "expected"), [(False, 10**8, 3), (True, 10**8, 6), (False, 0, 6)]
)
def test_a_pytato_hook_that_changes_nothing_is_spared(doubles, host_work, expected):
    pt, calls = pytest.importorskip("pytato"), []

    class Hooked(arrayctx.PytatoJAXArrayContext):
        def transform_dag(self, dag):
            calls.append(None)
            outputs = {name: dag[name].expr for name in dag}
            return pt.make_dict_of_named_arrays(
                {name: 2 * x if doubles else x for name, x in outputs.items()}
            )

    actx, x = Hooked(host_work=host_work), random(4)
    for k in range(6):
        assert_same(actx.to_numpy(actx.from_numpy(x) + (k + 0.5)), (1 + doubles) * (x + (k + 0.5)))
    assert len(calls) == expected
    actx.compile(lambda u: u + 0.5)(actx.from_numpy(x))
    assert len(calls) == expected + 1


def test_a_hook_on_arrayctxs_graphs_gets_them_all():
    actx, calls = arrayctx.create_array_context("lazy-cpu", host_work=10**8), []
    for k in range(10):
        if k == 4:
            actx.transform_dag = lambda dag: calls.append(None) or dag
        actx.to_numpy(actx.from_numpy(random(4)) + (k + 0.5))
    assert len(calls) == 6
