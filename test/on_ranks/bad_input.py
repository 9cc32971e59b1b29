"""Arguments that are refused before anything is sent. For one rank."""

import numpy as np
import pytest
from mpi4py import MPI

import arrayctx
from arrayctx.distributed import (
    CartesianGrid,
    allreduce,
    broadcast,
    exchange,
    sendrecv,
    set_timeout,
)
from arrayctx.distributed.placement import share_of

X = np.ones((4, 3))


def grid(comm, shape=(4, 3), **options):
    return CartesianGrid(shape, comm=comm, **options)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda a, c: sendrecv(a, X, comm=c, dest=1, source=0), ValueError, "dest is 1"),
        (lambda a, c: sendrecv(a, X, comm=c, dest=0.0, source=0), TypeError, "number of a rank"),
        (lambda a, c: sendrecv(a, X, comm=c, dest=0, source=MPI.ANY_SOURCE), ValueError, "source"),
        (lambda a, c: sendrecv(a, X, comm=c, dest=0, source=0, tag=-1), ValueError, "negative"),
        (lambda a, c: sendrecv(a, X, comm=c, dest=0, source=0, tag=()), TypeError, "tag must"),
        (lambda a, c: sendrecv(a, ["x"], comm=c, dest=0, source=0), TypeError, r"x\[0\] is a str"),
        (lambda a, c: sendrecv(a, X, comm=c, dest=X, source=0), TypeError, "number of a rank"),
        (lambda a, c: sendrecv(a, X, comm=c, dest=0, source=0, tag=X), TypeError, "tag must"),
        (lambda a, c: grid(c).split(X, a), TypeError, "array context first"),
        (lambda a, c: grid(c).gather(X, a), TypeError, "array context first"),
        (lambda a, c: grid(c, periodic="no"), TypeError, "periodic must be a bool"),
        (lambda a, c: grid(c, np.array(4)), TypeError, "sequence of integers"),
        (lambda a, c: grid(c).with_halos(a, X, 1.5), TypeError, "integers, but is 1.5"),
        (lambda a, c: allreduce(a, X, MPI.SUM, comm=c), ValueError, "op must be 'sum'"),
        (lambda a, c: allreduce(a, X > 0, comm=c), TypeError, "astype"),
        (lambda a, c: allreduce(X, a, comm=c), TypeError, "array context first"),
        (lambda a, c: allreduce(a, X, comm=None), TypeError, "COMM_WORLD"),
        (lambda a, c: allreduce(a, X, comm=MPI.COMM_NULL), ValueError, "freed"),
        (lambda a, c: broadcast(a, X, 2, comm=c), ValueError, "root is 2"),
        (lambda a, c: exchange(a, [X], comm=c), TypeError, "dict from ranks"),
        (lambda a, c: set_timeout(0), ValueError, "positive"),
        (lambda a, c: set_timeout("1"), TypeError, "seconds"),
        (lambda a, c: grid(c, 4), TypeError, "sequence of integers"),
        (lambda a, c: grid(c, (4, 0)), ValueError, "too few"),
        (lambda a, c: grid(c, dims=(2, 0)), ValueError, "each of 1 ranks"),
        (lambda a, c: grid(c, dims=(1,)), ValueError, "dims"),
        (lambda a, c: grid(c, periodic=[True]), ValueError, "each of 2 axes"),
        (lambda a, c: grid(c.Create_cart([1, 1]), periodic=True), TypeError, "its own"),
        (lambda a, c: grid(c).split(a, X.T), ValueError, r"shape \(3, 4\)"),
        (lambda a, c: grid(c).split(a, None), TypeError, "pass root"),
        (lambda a, c: grid(c).gather(a, X[1:]), ValueError, "this rank's block"),
        (lambda a, c: grid(c).with_halos(a, X, -1), ValueError, "negative"),
        (lambda a, c: grid(c).with_halos(a, X, [1, (1, 2, 3)]), ValueError, "pair"),
        (lambda a, c: grid(c).with_halos(a, X, 1, "wrap"), ValueError, "periodic"),
    ],
)
def test_refusal(comm, call, error, words):
    with pytest.raises(error, match=words):
        call(arrayctx.create_array_context("numpy"), comm)


def test_an_array_of_another_context_is_refused(comm):
    with pytest.raises(arrayctx.ForeignArrayError, match="from_numpy"):
        sendrecv(arrayctx.create_array_context("lazy-jax"), X, comm=comm, dest=0, source=0)


@pytest.mark.parametrize("method", ["split", "gather"])
def test_moving_numpy_arrays_cannot_be_compiled(comm, method):
    actx = arrayctx.create_array_context("lazy-jax")
    with pytest.raises(arrayctx.TracedValueError, match="Call it outside"):
        actx.compile(lambda: getattr(grid(comm), method)(actx, X, root=0))()


def test_shares_of_cores():
    assert [list(share_of(range(5), k, 2)) for k in range(2)] == [[0, 1], [2, 3, 4]]
    assert [list(share_of(range(2), k, 4)) for k in range(4)] == [[0], [0], [1], [1]]
