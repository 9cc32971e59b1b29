"""Faults that the ranks catch, and after which they go on. For two ranks or more."""

import signal
from contextlib import nullcontext

import numpy as np
import pytest
from helpers import assert_same
from mpi4py import MPI

from arrayctx import distributed
from arrayctx.distributed import (
    CartesianGrid,
    CommunicationError,
    CommunicationTimeoutError,
    MessageMismatchError,
    allreduce,
    broadcast,
    sendrecv,
)


@pytest.fixture(autouse=True)
def _communication_works_afterwards(actx, comm, after, before):
    yield
    distributed.set_timeout(100)
    x = actx.from_numpy(np.array(comm.rank))
    got = sendrecv(actx, x, comm=comm, dest=after, source=before), allreduce(actx, x, comm=comm)
    assert_same(actx.to_numpy(got), (before, sum(range(comm.size))))


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (np.ones((3, 2)), r"float64\[3, 2\]"),
        (np.ones(9000), r"float64\[9000\]"),
        (np.ones((2, 3), "i8"), r"int64\[2, 3\]"),
        ((np.ones((2, 3)),) * 2, r"x\[1\]"),
    ],
)
def test_a_mismatch_names_both_ranks(actx, comm, wrap, odd, words):
    other, x = comm.rank ^ 1, actx.from_numpy(odd if comm.rank % 2 else np.ones((2, 3)))
    peer = other if other < comm.size else None
    f = wrap(lambda x: sendrecv(actx, x, comm=comm, dest=peer, source=peer))
    if peer is not None:
        with pytest.raises(MessageMismatchError, match=words) as caught:
            actx.freeze(f(x))
        caught.match(rf"rank {other} sent .*, but rank {comm.rank} expects .*faults\.py:\d+")


def test_every_rank_hears_of_a_mismatch_in_allreduce(actx, comm, wrap):
    x = actx.from_numpy(np.ones(3 if comm.rank == comm.size - 1 else 2))
    with pytest.raises(MessageMismatchError, match=rf"rank {comm.size - 1} "):
        actx.freeze(wrap(lambda x: allreduce(actx, x, comm=comm))(x))
    with pytest.raises(MessageMismatchError, match=r"allreduce \(min\)"):
        actx.freeze(allreduce(actx, 1.0, "max" if comm.rank else "min", comm=comm))


def test_two_roots_and_two_grids_are_found_out(actx, comm):
    pair = comm.Split(comm.rank // 2)
    if pair.size == 2:
        with pytest.raises(MessageMismatchError, match=r"from rank 1\)"):
            actx.freeze(broadcast(actx, 1.0, pair.rank, comm=pair))
        assert float(broadcast(actx, 10.0 + pair.rank, comm=pair)) == 10
        grid = CartesianGrid((4 + 2 * pair.rank,), comm=pair)
        with (
            pytest.raises(MessageMismatchError, match="rank 0 has") if pair.rank else nullcontext()
        ):
            grid.split(actx, np.ones(4), root=0)


def test_ctrl_c_between_two_mpi_calls_loses_no_packet(actx, comm, after, before):
    class Interrupted(MPI.Intracomm):
        def Irecv(self, *args):
            request = super().Irecv(*args)
            if pending:
                signal.raise_signal(pending.pop())
            return request

    own, pending = Interrupted(comm), [signal.SIGINT]
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        sendrecv(actx, 1.0, comm=own, dest=after, source=before, tag="interrupted")
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def test_an_unanswered_receive_is_named(actx, comm, wrap):
    x = actx.from_numpy(np.ones(3))
    if comm.rank == 1:
        sendrecv(actx, x, comm=comm, dest=0, source=None, tag=8)
    comm.Barrier()
    if comm.rank == 0:
        distributed.set_timeout(0.2)
        f = wrap(lambda x: sendrecv(actx, x, comm=comm, dest=None, source=1, tag=7))
        with pytest.raises(CommunicationTimeoutError, match=r"rank 0 has waited 0\.2 s") as caught:
            actx.freeze(f(x))
        caught.match(r"x: float64\[3\] from rank 1 .*tag 8.*tag 7\) at .*faults\.py:\d+")


def test_a_failed_check_reaches_the_rank_that_waits(actx, backend, comm, after, before):
    f = actx.compile(lambda x, i: sendrecv(actx, x[i], comm=comm, dest=after, source=before))
    # NumPy would raise before it comes to communicate.
    fails = backend != "numpy"
    x, i = actx.from_numpy((np.ones(3), np.array([5 if fails and comm.rank == 0 else 1])))
    if fails and comm.rank == 0:
        with pytest.raises(IndexError):
            f(x, i)
    elif fails and comm.rank == 1:
        with pytest.raises(CommunicationError, match=r"rank 0 gave up on sendrecv.*IndexError"):
            f(x, i)
    else:
        assert_same(actx.to_numpy(f(x, i)), np.ones(1))
