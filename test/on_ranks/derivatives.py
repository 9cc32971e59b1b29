"""The corners of loops and derivatives that communicate. They do not depend on the target."""

import numpy as np
import pytest
from helpers import assert_same, random
from solvers import HOST, cg, check, laplacian, misfit, normalized, total

from arrayctx import DerivativeError
from arrayctx.distributed import (
    CommunicationError,
    MessageMismatchError,
    allreduce,
    broadcast,
    exchange,
    sendrecv,
)


def test_forward_and_second_derivatives(actx, comm, wrap):
    def f(actx, grid, x, v):
        def loss(x):
            return normalized(actx, grid, x) + misfit(actx, grid, x, v, v, 4)

        return actx.jvp(loss, (x,), (v,))[1], actx.jvp(actx.grad(loss), (x,), (v,))[1]

    def twice_backwards(actx, grid, x, v):
        gradient = actx.grad(lambda x: misfit(actx, grid, x, v, v))
        return actx.value_and_grad(lambda x: total(actx, grid, gradient(x) * v))(x)

    check(actx, comm, wrap, f, 2)
    check(actx, comm, wrap, twice_backwards, 2)


def test_nested_loops_and_branches(actx, comm, wrap):
    def f(actx, grid, x):
        def smooth(u):
            return actx.fori_loop(0, 2, lambda _, u: u + 0.1 * laplacian(actx, grid, u * u), u)

        def step(state):
            k, u = state
            u = actx.cond(
                k % 2 == 0, actx.checkpoint(smooth), lambda u: u / total(actx, grid, u * u), u
            )
            return k + 1, smooth(u)

        def loss(x):
            _, u = actx.while_loop(lambda s: s[0] < 3, step, (0, x), max_steps=20, checkpoints=3)
            return total(actx, grid, u**2)

        return actx.value_and_grad(loss)(x)

    check(actx, comm, wrap, f)


def test_a_custom_vjp_that_solves_the_adjoint_system(actx, comm, wrap):
    def f(actx, grid, b):
        solve = actx.custom_vjp(lambda b: cg(actx, grid, b)[1])
        solve.defvjp(lambda b: (solve(b), None), lambda _, c: (solve(c),))
        return actx.value_and_grad(lambda b: total(actx, grid, solve(b * b) ** 2))(b)

    check(actx, comm, wrap, f)


def test_only_one_rank_has_the_argument_and_another_the_loss(actx, comm, wrap):
    """The other ranks need no residuals, and would not run the segments again of themselves."""
    last, rank = comm.size - 1, comm.rank
    ways = {"dest": rank + 1 if rank < last else None, "source": rank - 1 if rank else None}

    def loss(x):
        def step(_, state):
            got = sendrecv(actx, x if rank == 0 else state[0], comm=comm, **ways)
            return got, state[1] + (got**2).sum() if rank == last else state[1]

        return actx.fori_loop(0, 9, step, (actx.np.zeros(3), actx.np.zeros(())), checkpoints=2)[1]

    got = wrap(actx.grad(loss))(actx.from_numpy(random(3)))
    assert_same(actx.to_numpy(got), 2 * (10 - last) * random(3) * (rank == 0))


def test_a_parameter_from_broadcast(actx, comm, wrap):
    data, seen = random(comm.size, 4), random(4, seed=1)

    def loss(own):
        p, n = broadcast(actx, (own, actx.np.asarray(3)), 1, comm=comm)
        predicted = allreduce(actx, p * actx.from_numpy(data[comm.rank]), comm=comm)
        return ((predicted - actx.from_numpy(seen)) ** 2).sum() + n * (p**2).sum()

    p, summed = random(4, seed=2), data.sum(0)
    got = wrap(actx.grad(loss))(actx.from_numpy(p + (comm.rank != 1)))
    assert_same(actx.to_numpy(got), (2 * (p * summed - seen) * summed + 6 * p) * (comm.rank == 1))


def test_vjp_counts_shared_results_once(actx, comm, wrap, after, before):
    def f(x):
        summed = allreduce(actx, x, comm=comm)
        return 2 * summed, x - summed, exchange(actx, {after: x}, {before: x}, comm=comm)[before]

    def twice(x, c):
        pullback = actx.vjp(f, x)[1]
        return pullback((x, c, c))[0], pullback((x, c, 0 * c))[0]

    x, c = random(3), random(comm.size, 3)
    got = actx.to_numpy(wrap(twice)(*actx.from_numpy((x, c[comm.rank]))))
    both = 2 * x + c[comm.rank] - c.sum(0)
    assert_same(got, (both + c[after], both))


def test_a_loss_that_is_reduced_along_rows_and_then_columns(actx, comm):
    if comm.size % 2 == 0:
        row, column = comm.Split(comm.rank // 2), comm.Split(comm.rank % 2, -comm.rank)
        loss = lambda x: allreduce(actx, allreduce(actx, x * x, comm=row), comm=column)  # noqa: E731
        assert float(actx.grad(loss)(actx.np.asarray(comm.rank + 1.0))) == 2 * comm.rank + 2


def test_what_has_no_derivative(actx, comm, wrap):
    def f(x):
        return (x * allreduce(actx, x, comm=comm)).sum()

    x = actx.np.full(2, comm.rank + 1.0)
    with pytest.raises(MessageMismatchError, match="return its allreduce"):
        actx.freeze(wrap(actx.grad(f))(x))
    for transform in actx.jacfwd, actx.jacrev, actx.hessian:
        with pytest.raises(DerivativeError, match="whole Jacobian"):
            wrap(transform(f))(x)
    with pytest.raises(NotImplementedError, match="under vmap"):
        wrap(actx.vmap(f))(x)


def test_a_fault_in_a_loop_reaches_all_ranks(actx, comm, wrap, after, before):
    def f(x, limit):
        def inner(k, x):
            return sendrecv(actx, x + x[k * limit], comm=comm, dest=after, source=before)

        return actx.fori_loop(0, 9, lambda _, x: actx.fori_loop(0, 2, inner, x), x)

    f = wrap(f)
    with pytest.raises(CommunicationError if comm.rank else IndexError):
        f(actx.np.ones(2), 1 if comm.rank else 5)
    assert_same(actx.to_numpy(f(actx.np.ones(2), 1)), actx.to_numpy(f(actx.np.ones(2), 1)))


def test_a_loop_meets_plain_python(actx, comm, after, before):
    steps = [
        lambda _, x: sendrecv(actx, x, comm=comm, dest=after, source=before),
        lambda _, x: allreduce(actx, x, "max", comm=comm),
    ]
    for step, want in zip(steps * 2, [(comm.rank - 2) % comm.size, comm.size - 1] * 2, strict=True):
        x = actx.np.asarray(comm.rank)
        assert int(step(0, step(0, x)) if comm.rank == 1 else actx.fori_loop(0, 2, step, x)) == want


def test_host_calls_in_a_loop_happen_once(actx, comm, wrap):
    seen = []

    def step(k, x):
        x = actx.fori_loop(0, 2, lambda _, x: allreduce(actx, x * x, comm=comm) / comm.size, x)
        if comm.rank == 0:
            actx.host_call(seen.append, None, k)
        return x

    f = wrap(actx.grad(lambda x: actx.fori_loop(0, 2, step, x)))
    assert_same(actx.to_numpy(f(actx.np.ones(()))), np.array(16 / comm.size))
    assert seen == ([] if comm.rank else [0, 1])


def test_a_loop_meets_one_on_an_eager_context(actx, comm, after, before):
    own = actx if comm.rank else HOST

    def step(x, row):
        return sendrecv(own, x + row, comm=comm, dest=after, source=before), x

    f = own.compile(lambda x: own.scan(step, x, own.np.arange(3.0), reverse=True))
    last, rows = own.to_numpy(f(own.np.asarray(float(comm.rank))))
    starts = (comm.rank - np.arange(4)) % comm.size
    assert_same((last, rows), (starts[3] + 3.0, starts[2::-1] + np.array([3.0, 2, 0])))
