"""The bytes that MPI carries, with the limit on one MPI message scaled down. For two ranks."""

import numpy as np
import pytest
from helpers import assert_same, random
from mpi4py import MPI

from arrayctx.distributed import CartesianGrid, allreduce, broadcast, sendrecv, transport

LIMIT = 10_000


class Limited(MPI.Intracomm):
    """Like an MPI whose counts stop at the limit, and which has no collective for more."""

    scatter = gather = bcast = send = None

    def Isend(self, piece, *args):
        assert piece.nbytes <= LIMIT
        return super().Isend(piece, *args)

    def Irecv(self, piece, *args):
        assert piece.nbytes <= LIMIT
        return super().Irecv(piece, *args)


@pytest.fixture
def limited(monkeypatch, comm):
    monkeypatch.setattr(transport, "MAX_PIECE", LIMIT)
    return Limited(comm)


def test_a_piece_has_a_count_of_32_bits():
    assert transport.MAX_PIECE < 2**31


def test_packets_that_grow_and_shrink(actx, limited, after, before):
    around_the_seams = [k * LIMIT + d for k in (1, 2) for d in range(-256, 1, 16)]
    for size in [10, 55_000, 55_000, 10, 25_000, 90_000, *around_the_seams]:
        sent = [np.random.default_rng(rank).integers(256, size=size, dtype="u1") for rank in (0, 1)]
        got = sendrecv(actx, sent[limited.rank], comm=limited, dest=after, source=before)
        assert_same(got, sent[before])


@pytest.mark.parametrize("size", [3, 9000])
def test_arrays_in_the_other_byte_order(actx, comm, after, before, size):
    swapped = (np.arange(size) + comm.rank).astype(np.dtype(float).newbyteorder())
    got = sendrecv(actx, swapped, comm=comm, dest=after, source=before)
    assert_same(got, np.arange(float(size)) + before)


def test_collectives(actx, limited):
    whole, grid = random(9000), CartesianGrid((9000,), comm=limited, periodic=True)
    block = grid.split(actx, None if limited.rank else whole, root=0)
    assert_same(block, whole[grid.slices])
    assert_same(broadcast(actx, block, comm=limited), whole[:4500])
    assert_same(allreduce(actx, block, comm=limited), whole[:4500] + whole[4500:])
    assert_same(grid.with_halos(actx, block, [(0, 4500)]), np.roll(whole, 4500 * limited.rank))
    np.testing.assert_equal(grid.gather(actx, block), None if limited.rank else whole)
