"""Loops, branches and derivatives that communicate, against the same on one rank."""

import numpy as np
import pytest
from helpers import assert_same, random
from mpi4py import MPI

import arrayctx
from arrayctx.distributed import (
    CartesianGrid,
    MessageMismatchError,
    allreduce,
    sendrecv,
)

SHAPE = 9, 7
HOST = arrayctx.create_array_context("numpy")


def laplacian(actx, grid, u):
    v = grid.with_halos(actx, u, 1)
    return v[2:, 1:-1] + v[:-2, 1:-1] + v[1:-1, 2:] + v[1:-1, :-2] - 4 * u


def total(actx, grid, x, op="sum"):
    return allreduce(actx, getattr(x, op)(), op, comm=grid.comm)


def check(actx, comm, wrap, f, count=1):
    """*f* takes some fields, and returns a number and a field."""
    fields = tuple(random(count, *SHAPE))
    number, field = f(HOST, CartesianGrid(SHAPE, comm=MPI.COMM_SELF), *fields)
    grid = CartesianGrid(SHAPE, comm=comm)
    got = actx.to_numpy(wrap(lambda *x: f(actx, grid, *x))(*grid.split(actx, fields)))
    assert abs(field).max() > 0
    np.testing.assert_allclose(got[0], number, rtol=1e-10)
    np.testing.assert_allclose(got[1], field[grid.slices], rtol=0, atol=1e-10 * abs(field).max())


def cg(actx, grid, b):
    def step(state):
        trips, x, r, p, rr = state
        ap = -laplacian(actx, grid, p)
        alpha = rr / total(actx, grid, p * ap)
        x, r = x + alpha * p, r - alpha * ap
        new = total(actx, grid, r * r)
        return trips + 1, x, r, r + new / rr * p, new

    start = 0, actx.np.zeros_like(b), b, b, total(actx, grid, b * b)
    return actx.while_loop(lambda state: state[-1] > 1e-14, step, start)[:2]


def misfit(actx, grid, speed, start, seen, checkpoints=None):
    def step(state, weight):
        old, now = state
        new = 2 * now - old + 0.1 * speed**2 * laplacian(actx, grid, now)
        return (now, new), (weight * (new - seen) ** 2).sum()

    _, rows = actx.scan(step, (start, start), actx.np.arange(11.0), checkpoints=checkpoints)
    return total(actx, grid, rows) / 2


def test_conjugate_gradients(actx, comm, wrap):
    check(actx, comm, wrap, cg)


@pytest.mark.parametrize("checkpoints", [None, 4])
def test_the_gradient_of_a_wave_misfit(actx, comm, checkpoints):
    def f(actx, grid, *fields):
        return actx.value_and_grad(lambda *x: misfit(actx, grid, *x, checkpoints))(*fields)

    check(actx, comm, actx.compile, f, 3)


def normalized(actx, grid, x):
    y = x / actx.np.sqrt(total(actx, grid, x * x)) - total(actx, grid, x, "max")
    return total(actx, grid, y**3 * laplacian(actx, grid, y)) * total(actx, grid, x, "min")


def test_a_reduced_value_that_feeds_local_work(actx, comm, wrap):
    def f(actx, grid, x):
        return actx.value_and_grad(lambda x: normalized(actx, grid, x))(x)

    check(actx, comm, wrap, f)


def test_ranks_that_leave_a_loop_apart(actx, comm, after, before):
    def ring(x):
        return sendrecv(actx, x, comm=comm, dest=after, source=before)

    x = actx.np.ones(2)
    for step, odd in [(ring, 1), (lambda x: allreduce(actx, x, comm=comm), -1)]:
        f = actx.compile(lambda x, n, step=step: actx.fori_loop(0, n, lambda _, x: step(x), x))
        trips = 3 + (odd * (comm.rank == 0) if odd < 0 else comm.rank % 2)
        with pytest.raises(MessageMismatchError, match=r"end of a loop after \d iterations"):
            f(x, trips)
        assert_same(actx.to_numpy(f(x, 2)), np.full(2, 1.0 if odd > 0 else comm.size**2.0))
