"""The loop schedule for GPUs, run on whatever device there is."""

import inspect
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pitfalls
import pyopencl as cl
import pytest
from helpers import assert_same, check, random
from oracle import report
from random_programs import check_seeds
from schedule_cases import CASES, NEWER, check_case, column_sums, contraction, row_sums
from schedules import check_schedule, schedule, statements
from workloads import WORKLOADS

import arrayctx
from arrayctx.library.linalg import cyclic_reduction
from arrayctx.loopir.kernel import Barrier
from arrayctx.loops.gpu import GPUSchedule, Limits
from arrayctx.targets.opencl import target

BOTH = ["lazy-opencl", "opencl"]
LARGE_GPU = Limits(compute_units=80, group_size=1024, local_bytes=49152, argument_bytes=4096)


def on_gpu(backend="lazy-opencl", **options):
    return arrayctx.create_array_context(backend, schedule="gpu", **options)


@pytest.fixture
def limited(monkeypatch):
    """Makes a context whose device claims to be a large GPU, but for the given limits."""

    def make(backend="lazy-opencl", **limits):
        monkeypatch.setattr(target, "limits_of", lambda _: LARGE_GPU._replace(**limits))
        return on_gpu(backend)

    return make


def plan_of(function, *arrays, **limits):
    """The plan for a large GPU, but for the given limits."""
    return schedule(function, *arrays, arrange=GPUSchedule(LARGE_GPU._replace(**limits)))


def grids(plan):
    """The number of work-groups and their size, for each kernel that has real ones."""
    return [(kernel.workers, kernel.group_size) for kernel in plan.kernels if kernel.item]


def local_bytes(plan):
    """What each kernel takes."""
    return [sum(b.nbytes for b in each.buffers if b.space == "local") for each in plan.kernels]


# Choosing the schedule


@pytest.mark.parametrize(
    ("kind", "wanted", "chosen"),
    [
        ("CPU", None, "cpu"),
        ("GPU", None, "gpu"),
        ("ACCELERATOR", None, "gpu"),
        ("CPU", "gpu", "gpu"),
        ("GPU", "cpu", "cpu"),
    ],
)
def test_the_type_of_device_chooses(kind, wanted, chosen):
    device = SimpleNamespace(type=getattr(cl.device_type, kind))
    assert target._schedule_for(device, wanted) == chosen


@pytest.mark.parametrize("backend", BOTH)
@pytest.mark.parametrize("bad", ["GPU", "", True, ["gpu"]])
def test_an_unknown_schedule_is_refused(backend, bad):
    with pytest.raises(ValueError, match="schedule must be 'cpu', 'gpu', or None"):
        arrayctx.create_array_context(backend, schedule=bad)


def test_the_disk_cache_tells_schedules_and_limits_apart(limited):
    def launch(actx):
        (kernel,) = actx.compile(lambda x: 3 * x).plan(actx.from_numpy(random(1000))).kernels
        return kernel.note

    assert launch(arrayctx.create_array_context("lazy-opencl", schedule="cpu")) == "1 work-item"
    assert launch(limited()) == "4 x 256 work-items"
    assert launch(limited(group_size=100)) == "16 x 64 work-items"


# The form of the kernels


def test_neighbouring_work_items_read_neighbouring_entries():
    assert grids(plan_of(row_sums, random(1024, 64), compute_units=1)) == [(1024 * 32 // 256, 256)]
    assert grids(plan_of(column_sums, random(64, 1024), compute_units=1)) == [(1024 // 256, 256)]


def test_a_long_sum_takes_two_stages_and_repeats_its_bits(limited):
    actx, x = limited(), random(300_001).astype("f4")
    plan = check_schedule(actx, lambda xp, x: xp.sum(x), x, rtol=3e-7)
    assert grids(plan) == [(146, 256), (1, 256)]
    assert Barrier() in statements(plan)
    total, y = actx.compile(actx.np.sum), actx.from_numpy(random(300_001))
    assert len({float(total(y)) for _ in range(5)}) == 1


def test_a_small_matrix_goes_to_local_memory_whole():
    small = plan_of(contraction, random(35, 35), random(999, 35), compute_units=1)
    assert local_bytes(small) == [35 * 35 * 8]


@pytest.mark.parametrize(
    ("a", "b", "grid", "slabs"),
    [
        ((1500, 70), (70, 1000), (24 * 16, 256), 2 * 16 * 65),
        ((100, 70), (70, 100), (7 * 7, 256), 2 * 16 * 17),
        ((400, 33, 20), (400, 20, 40), (400 * 2 * 2, 256), 2 * 16 * 33),
        ((50, 9, 9), (50, 9, 9), (50 * 2 * 2, 64), 2 * 16 * 9),
    ],
)
def test_products_are_tiled(a, b, grid, slabs):
    plan = plan_of(lambda xp, a, b: a @ b, random(*a), random(*b))
    assert (grids(plan), local_bytes(plan)) == ([grid], [8 * slabs])


def test_a_long_product_with_few_tiles_is_shared_among_groups():
    plan = plan_of(lambda xp, a, b: a @ b, random(16, 12800), random(12800, 16))
    assert grids(plan)[0] == (100, 256)


def test_only_a_transposed_operand_goes_through_local_memory():
    plan = plan_of(lambda xp, x, y: x.T + y, random(100, 70), random(70, 100))
    assert (grids(plan), local_bytes(plan)) == ([(4 * 3, 256)], [32 * 33 * 8])
    assert not any(local_bytes(plan_of(lambda xp, x: x.T * 2, random(1000, 3))))


def test_tiles_of_other_folds_and_dtypes():
    def program(xp, a, b, at):
        left, right = a[:, :, None], b[None]
        return (
            xp.min(left + right, axis=1),
            xp.any(left > 1.4 * right + 0.7, axis=1),
            xp.sum(xp.where(xp.arange(21)[:, None] < xp.arange(70), left * right, 0), axis=1),
            (a[at] * 1j) @ b.astype("f4"),
            (9 * a).astype("i1") @ (9 * b).astype("i1"),
        )

    plan = check_schedule(
        on_gpu(), program, random(67, 21), random(21, 70), np.arange(65) ** 2 % 67
    )
    assert all(
        size for size, k in zip(local_bytes(plan), plan.kernels, strict=True) if k.flops > 9999
    )


@pytest.mark.parametrize("name", NEWER)
def test_no_loop_is_left_to_one_work_item(name):
    function, *arrays = NEWER[name]
    actx, plans = on_gpu(), []
    actx._compiler.callback = partial(stop_when_scheduled, plans)
    with pytest.raises(InterruptedError):
        actx.compile(partial(function, actx)).plan(*actx.from_numpy(arrays))
    for kernel in plans[-1].kernels:  # A few numbers, such as those of a check, need no more.
        assert kernel.item or kernel.work < 50


def stop_when_scheduled(plans, what, stage, ir):
    if stage == "scheduled":
        plans.append(ir)
        raise InterruptedError


@pytest.mark.parametrize(
    ("shape", "axis", "unit"), [((1029,), 0, 1), ((1100, 2), 0, 1), ((2, 1024), 1, 1j)]
)
def test_long_tridiagonal_systems_are_reduced_with_pivoting(monkeypatch, shape, axis, unit):
    """The host evaluates the graph that a GPU would compile."""
    reduce = mock.Mock(wraps=cyclic_reduction.solved_by_reduction)
    monkeypatch.setattr(cyclic_reduction, "solved_by_reduction", reduce)
    actx, host = on_gpu(host_work=10**12), arrayctx.create_array_context("numpy")
    lower, diagonal, upper, b = (random(*shape, seed=k) for k in range(4))
    system = lower, unit * diagonal * (diagonal > 0.8), -lower * upper, b
    got = actx.to_numpy(actx.np.linalg.solve_tridiagonal(*actx.from_numpy(system), axis=axis))
    want = host.np.linalg.solve_tridiagonal(*system, axis=axis)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-9 * abs(want).max(), strict=True)
    assert reduce.called


def test_a_long_singular_system_is_still_refused():
    actx = on_gpu(host_work=10**12)
    diagonal = actx.from_numpy(np.r_[1, np.full(1099, 2.0), 1])
    with pytest.raises(np.linalg.LinAlgError):
        actx.to_numpy(actx.np.linalg.solve_tridiagonal(-1, diagonal, -1, diagonal))


def test_small_parallel_kernels_are_not_merged():
    plan = check_schedule(on_gpu(), lambda xp, x: x - xp.sum(x, axis=0), random(6, 5))
    assert grids(plan) == [(1, 256)] * 2


def test_a_new_shape_builds_nothing():
    def program(xp, x, k):
        return x[k:, ::2] * (0.5 * k) + x[0, ::2], xp.sum(x), xp.sum(x, 0), x @ x.T

    actx = on_gpu("opencl")
    builder, builds = actx._pipeline.target._builder, []
    for k, shape in enumerate([(43, 45), (47, 55), (53, 61)], 2):
        results = program(actx.np, actx.from_numpy(random(*shape)), k)
        assert_same(actx.to_numpy(results), program(np, random(*shape), k))
        builds.append(builder.builds)
    assert builds[0] == builds[-1]


# The limits of the device


@pytest.mark.parametrize(("group_size", "room"), [(1, 4096), (48, 4096), (256, 300), (256, 0)])
def test_groups_and_local_memory_keep_within_limits(limited, group_size, room):
    def program(xp, matrix, x):
        return contraction(xp, matrix, x), xp.sum(x + 1j), xp.max(x)

    actx = limited(group_size=group_size, local_bytes=room)
    plan = check_schedule(actx, program, random(7, 9), random(40, 9))
    assert max(size for _, size in grids(plan)) <= group_size
    assert max(local_bytes(plan)) <= room


@pytest.mark.parametrize("backend", BOTH)
def test_arguments_keep_within_limits(limited, monkeypatch, backend):
    counts, enqueue = [], cl.enqueue_nd_range_kernel

    def counting(queue, kernel, *grid):
        counts.append(kernel.num_args)
        return enqueue(queue, kernel, *grid)

    def program(xp, *arrays):
        if backend == "opencl":  # Each axis takes an extent and three strides.
            return arrays[0].T + arrays[0]
        return xp.sum(sum(arrays))

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", counting)
    actx = limited(backend, argument_bytes=256)
    check(actx, program, *(random(*[2] * 9, seed=k) for k in range(34)))
    assert 8 * max(counts) <= 256


# Conformance


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    check_case(on_gpu(), name)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name):
    results = []
    for actx in (on_gpu(), arrayctx.create_array_context("numpy")):
        step, args = WORKLOADS[name](actx, 0.07)
        results.append(actx.to_numpy(actx.compile(step)(*args)))
    for got, want in zip(*results, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-12 * abs(want).max(), strict=True)


def test_donated_inputs_are_read_before_they_are_overwritten():
    def step(x, y):
        return x + y, x * y

    actx, arrays = on_gpu(), (random(700), random(700, seed=1))
    compiled = actx.compile(step, donate_argnames=("x", "y"))
    assert_same(actx.to_numpy(compiled(*actx.from_numpy(arrays))), step(*arrays))


def test_pitfalls_of_loops():
    """Those of scalar arithmetic and of tracing do not depend on the schedule."""
    programs = [
        program
        for name, program in inspect.getmembers(pitfalls, inspect.isfunction)
        if not name.startswith(("_", "arith", "dtype", "compile"))
    ]
    actx = on_gpu()
    with np.errstate(all="ignore"):
        got = actx.to_numpy([each(actx.np, actx.from_numpy, actx.compile) for each in programs])
        assert_same(got, [each(np, np.array, lambda f: f) for each in programs])


@pytest.mark.parametrize(
    ("backend", "seeds", "large"),
    [("lazy-opencl", range(15), 0), ("lazy-opencl", range(20, 28), 1), ("opencl", range(2), 0.5)],
)
def test_random_programs(backend, seeds, large):
    assert report(check_seeds(on_gpu(backend), seeds, large)) == ""
