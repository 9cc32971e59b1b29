"""One rank's arrays are refused. The others hear of it at once, and all go on. Up to 3 ranks."""

import numpy as np
import pytest
from helpers import assert_same

from arrayctx.distributed import (
    CartesianGrid,
    CommunicationError,
    CommunicationTimeoutError,
    allreduce,
    broadcast,
    exchange,
    sendrecv,
)


def others(grid):
    return [rank for rank in range(grid.comm.size) if rank != grid.comm.rank]


CALLS = {
    "gather": lambda actx, grid, x: grid.gather(actx, x),
    "gather to another": lambda actx, grid, x: grid.gather(actx, x, root=1),
    "with_halos": lambda actx, grid, x: grid.with_halos(actx, x, 1),
    "allreduce": lambda actx, grid, x: allreduce(actx, x, comm=grid.comm),
    "broadcast": lambda actx, grid, x: broadcast(actx, x, comm=grid.comm),
    "exchange": lambda actx, grid, x: exchange(
        actx, dict.fromkeys(others(grid), x), comm=grid.comm
    ),
    "sendrecv": lambda actx, grid, x: sendrecv(
        actx, x, comm=grid.comm, dest=others(grid)[0], source=others(grid)[0]
    ),
}


def expect_refusal(comm, call, error):
    """Rank 0 raises *error*, and the others an error that quotes it."""
    with pytest.raises(CommunicationError if comm.rank else error) as caught:
        call()
    assert not isinstance(caught.value, CommunicationTimeoutError)
    if comm.rank:
        caught.match(rf"rank 0 gave up on .*refusals\.py:\d+, after {error.__name__}")


@pytest.mark.parametrize("cells", [3, 50_000])
@pytest.mark.parametrize("name", CALLS)
def test_what_is_no_array(actx, comm, name, cells):
    comm = comm.Split(comm.rank // 2) if name == "sendrecv" else comm
    if comm.size == 1:
        return
    grid = CartesianGrid((cells * comm.size,), comm=comm, periodic=True)
    x = actx.from_numpy(np.full(cells, 1.0 + comm.rank))

    def call(x):
        result = CALLS[name](actx, grid, x)
        return result if "gather" in name else actx.to_numpy(result)

    before = call(x)
    expect_refusal(comm, lambda: call(x if comm.rank else "text"), TypeError)
    np.testing.assert_equal(call(x), before)


@pytest.mark.parametrize("name", ["gather", "gather to another", "with_halos"])
def test_a_block_of_the_wrong_shape(actx, comm, name):
    grid = CartesianGrid((4 * comm.size,), comm=comm, periodic=True)
    x = actx.from_numpy(np.ones(4 if comm.rank else 5))
    expect_refusal(comm, lambda: actx.to_numpy(CALLS[name](actx, grid, x)), ValueError)


@pytest.mark.parametrize(("bad", "error"), [(np.ones(11), ValueError), (None, TypeError)])
def test_a_bad_split(actx, comm, bad, error):
    grid, whole = CartesianGrid((12,), comm=comm), np.arange(12.0)
    expect_refusal(comm, lambda: grid.split(actx, None if comm.rank else bad, root=0), error)
    got = grid.split(actx, None if comm.rank else whole, root=0)
    assert_same(actx.to_numpy(got), whole[grid.slices])
