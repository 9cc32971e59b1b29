"""``compile(f, memory_limit=n, offload=True)``."""

import numpy as np
import pyopencl as cl
import pytest
from helpers import assert_same, random

import arrayctx

SIZE, TRIPS = 1003, 40
ROW = 8 * SIZE
#: A quarter of a tape of one row for each trip.
LIMIT = TRIPS * ROW // 4


@pytest.fixture(scope="module")
def gpu():
    return arrayctx.create_array_context("lazy-opencl", schedule="gpu")


def advance(xp, u):
    return xp.sin(u) + 0.25 * xp.roll(u, 1)


def gradient_by_hand(u, trips=TRIPS):
    """That of the sum of the last state."""
    states = [u]
    for _ in range(trips - 1):
        states.append(advance(np, states[-1]))
    adjoint = np.ones_like(u)
    for state in reversed(states[:trips]):
        adjoint = np.cos(state) * adjoint + 0.25 * np.roll(adjoint, -1)
    return adjoint


def gradient_of_loop(actx, **options):
    xp = actx.np
    return actx.grad(
        lambda u: xp.sum(actx.fori_loop(0, TRIPS, lambda _, u: advance(xp, u), u, **options))
    )


def check(actx, f, want, *args, limit=LIMIT):
    """Two calls give what is wanted, within the limit."""
    compiled, args = actx.compile(f, memory_limit=limit, offload=True), actx.from_numpy(args)
    for _ in range(2):
        assert_same(actx.to_numpy(compiled(*args)), want, rtol=1e-10)
    plan = compiled.plan(*args)
    assert plan.temporary_bytes <= limit
    return plan


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_a_tape_of_four_times_the_limit_waits_on_the_host(schedule):
    actx, u = arrayctx.create_array_context("lazy-opencl", schedule=schedule), random(SIZE)
    plan = check(actx, gradient_of_loop(actx), gradient_by_hand(u), u)
    assert plan.host_bytes == plan.tape_bytes == 4 * LIMIT
    assert [(each.direction, each.place, each.buffer.nbytes) for each in plan.moves] == [
        ("offload", "host0[trip]", ROW),
        ("fetch", f"host0[{TRIPS - 1}]", ROW),
        ("fetch", "host0[trip - 1]", ROW),
    ]
    assert all(str(each) in str(plan) for each in plan.moves)


def test_the_device_is_asked_for_no_more_than_the_plan_says(gpu):
    sizes = []

    def allocator(nbytes):
        sizes.append(nbytes)
        return cl.Buffer(gpu.queue.context, cl.mem_flags.READ_WRITE, nbytes)

    options = {"queue": gpu.queue, "allocator": allocator, "schedule": "gpu"}
    actx = arrayctx.create_array_context("lazy-opencl", **options)
    gradient = actx.compile(gradient_of_loop(actx), memory_limit=LIMIT, offload=True)
    plan = gradient.plan(u := actx.from_numpy(random(SIZE)))
    sizes.clear()
    assert_same(actx.to_numpy(gradient(u)), gradient_by_hand(random(SIZE)), rtol=1e-10)
    assert sum(sizes) <= plan.temporary_bytes + ROW


@pytest.mark.parametrize("trips", [0, 1, 17, TRIPS])
def test_a_loop_that_ends_when_it_will(gpu, trips):
    def loss(u, trips):
        def step(state):
            return state[0] + 1, advance(gpu.np, state[1])

        last = gpu.while_loop(lambda state: state[0] < trips, step, (0, u), max_steps=TRIPS)
        return gpu.np.sum(last[1])

    u = random(SIZE)
    assert check(gpu, gpu.grad(loss), gradient_by_hand(u, trips), u, np.array(trips)).moves


def test_the_checkpoints_of_a_nest_are_offloaded_too(gpu):
    u = random(SIZE)
    plan = check(gpu, gradient_of_loop(gpu, checkpoints=7), gradient_by_hand(u), u, limit=12 * ROW)
    assert 0 < plan.host_bytes <= 14 * ROW


def test_rows_that_are_written_backwards_and_read_forwards(gpu):
    def f(actx, u):
        _, rows = actx.scan(lambda u, _: (advance(actx.np, u), u), u, None, TRIPS, reverse=True)
        return actx.scan(lambda total, row: (0.5 * total + row, None), u, rows)[0]

    u = random(SIZE)
    want = f(arrayctx.create_array_context("numpy"), u)
    plan = check(gpu, lambda u: f(gpu, u), want, u)
    assert [each.place for each in plan.moves] == ["host0[trip]", "host0[0]", "host0[trip + 1]"]


def test_idle_temporaries_are_swapped_whole(gpu):
    """The last sum would take all states at once, if kernels were not kept narrow."""

    def f(xp, u):
        states = [u]
        for _ in range(15):
            states.append(xp.cumsum(states[-1]) / SIZE)
        return sum(state * states[-1] for state in states)

    u = random(SIZE)
    plan = check(gpu, lambda u: f(gpu.np, u), f(np, u), u, limit=13 * ROW)
    directions = [each.direction for each in plan.moves]
    assert 0 < directions.count("offload") == directions.count("fetch") < 15


def test_nothing_moves_if_all_fits(gpu):
    u = random(SIZE)
    plan = check(gpu, gradient_of_loop(gpu), gradient_by_hand(u), u, limit=8 * LIMIT)
    assert (plan.moves, plan.host_bytes) == ((), 0)


def test_a_limit_below_what_one_kernel_needs_is_still_an_error(gpu):
    f = gpu.compile(lambda u: gpu.np.cumsum(u)[::-1] * u, memory_limit=ROW // 2, offload=True)
    with pytest.raises(
        MemoryError, match=r"the least that it needs for temporaries is 8\d{3} bytes"
    ):
        f(gpu.from_numpy(random(SIZE)))


@pytest.mark.parametrize("name", ["numpy", "lazy-cpu"])
def test_other_contexts_recompute_as_without_it(name):
    actx, u = arrayctx.create_array_context(name), random(SIZE)
    assert not check(actx, gradient_of_loop(actx), gradient_by_hand(u), u, limit=2 * LIMIT).moves


def test_bad_options_are_refused(gpu):
    with pytest.raises(ValueError, match="needs a memory_limit"):
        gpu.compile(abs, offload=True)
    with pytest.raises(TypeError, match="offload must be True or False, not 'host'"):
        gpu.compile(abs, memory_limit=1000, offload="host")
