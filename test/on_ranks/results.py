"""What each operation gives, on any number of ranks and on every context."""

import itertools

import kelvin_helmholtz
import kelvin_helmholtz_mpi
import numpy as np
import pytest
from fields import Field
from helpers import assert_same, random
from mpi4py import MPI

import arrayctx
from arrayctx.distributed import CartesianGrid, allreduce, broadcast, exchange, sendrecv


def assorted(rank):
    """Arrays of many kinds. One is too long for the room that a first packet has."""
    return (
        random(3, 700, seed=rank),
        random(5, seed=rank).astype("f4"),
        np.arange(3, dtype="i1") + rank,
        np.array(rank * 1j),
        np.zeros((0, 2)),
    )


def test_sendrecv_around_a_ring(actx, comm, wrap, after, before):
    shift = wrap(lambda x: sendrecv(actx, x, comm=comm, dest=after, source=before))
    x = actx.from_numpy(assorted(comm.rank))
    for steps in (1, 2, 3):
        x = shift(x)
        assert_same(actx.to_numpy(x), assorted((comm.rank - steps) % comm.size), rtol=0)


def test_sendrecv_along_a_line_gives_zeros_at_its_start(actx, comm, wrap):
    dest = comm.rank + 1 if comm.rank + 1 < comm.size else MPI.PROC_NULL
    source = comm.rank - 1 if comm.rank else None
    f = wrap(lambda x: sendrecv(actx, x.T[::-1], comm=comm, dest=dest, source=source, tag="a"))
    got = actx.to_numpy(actx.freeze(f(actx.from_numpy(random(2, 3, seed=comm.rank)))))
    assert_same(got, random(2, 3, seed=source).T[::-1] if comm.rank else np.zeros((3, 2)), rtol=0)


def test_containers_numbers_and_none(actx, comm, wrap, after, before):
    def f(field, number):
        tree = {"field": field, "number": number, "none": None, "flag": comm.rank == 0}
        return sendrecv(actx, tree, comm=comm, dest=after, source=before)

    got = wrap(f)(actx.from_numpy(Field(None, assorted(comm.rank)[:2])), comm.rank + 0.5)
    assert got["field"].array_context is actx
    assert got["none"] is None
    assert_same(actx.to_numpy(got["field"]).groups, assorted(before)[:2], rtol=0)
    assert_same(actx.to_numpy((got["number"], got["flag"])), (before + 0.5, before == 0))


def test_dicts_in_any_order_and_a_communicator_as_an_argument(actx, comm, wrap):
    own = dict([("a", 1.0), ("b", 10.0)][:: (-1) ** comm.rank])
    f = wrap(lambda x, comm, grid: allreduce(actx, x, comm=comm if grid.dims else None))
    grid = CartesianGrid((100, 1), comm=comm)
    assert grid.dims == (comm.size, 1)
    for each in (comm, MPI.COMM_SELF):
        got = actx.to_numpy(f(own, each, grid))
        assert (list(got), got) == (list(own), {"a": each.size, "b": 10 * each.size})


def test_allreduce(actx, comm, wrap):
    def own(rank):
        return *assorted(rank), np.array([np.nan if rank == comm.size - 1 else 1.0])

    f = wrap(lambda x: [allreduce(actx, x, op, comm=comm) for op in ("sum", "min", "max")])
    got = actx.to_numpy(f(actx.from_numpy(own(comm.rank))))
    stacks = [np.stack(each) for each in zip(*map(own, range(comm.size)), strict=True)]
    for result, fold in zip(got, (np.add, np.minimum, np.maximum), strict=True):
        assert_same(result, [fold.reduce(each, dtype=each.dtype) for each in stacks])
    assert len(set(comm.allgather(got[0][0].tobytes()))) == 1


def test_broadcast_from_each_root(actx, comm, wrap):
    f = wrap(lambda x: [broadcast(actx, x, root, comm=comm) for root in range(comm.size)])
    got = actx.to_numpy(f(actx.from_numpy(assorted(comm.rank))))
    assert_same(got, [assorted(root) for root in range(comm.size)], rtol=0)


def test_exchange_with_unequal_sizes_and_one_way_neighbours(actx, comm, wrap):
    """Rank i sends i + 2 j + 1 entries to each rank j that is not below it."""
    rank, size = comm.rank, comm.size

    def f(x):
        sends = {j: x[: rank + 2 * j + 1] for j in range(rank, size)}
        receives = {i: np.empty(i + 2 * rank + 1) for i in range(rank + 1)}
        return exchange(actx, sends, receives, comm=comm, tag=3)

    got = actx.to_numpy(wrap(f)(actx.from_numpy(random(20, seed=rank))))
    assert list(got) == list(range(rank + 1))
    for i, entries in got.items():
        assert_same(entries, random(20, seed=i)[: i + 2 * rank + 1], rtol=0)


def test_a_result_that_nobody_uses_is_still_sent(actx, wrap, after, before):
    comm = MPI.COMM_WORLD

    def f(x):
        got = sendrecv(actx, x, comm=comm, dest=after, source=before), allreduce(actx, x, comm=comm)
        return got if comm.rank == 0 else None

    got = wrap(f)(actx.from_numpy(np.full(9000, comm.rank)))
    if comm.rank == 0:
        assert_same([each[0] for each in actx.to_numpy(got)], [before, sum(range(comm.size))])
    comm.Barrier()


def test_euler_equals_the_single_rank_result(actx, backend, comm):
    got, _ = kelvin_helmholtz_mpi.solve(actx, comm, 21, 0.03)
    assert (got is None) == (comm.rank > 0)
    if comm.rank == 0:
        want, _ = kelvin_helmholtz.solve(arrayctx.create_array_context("numpy"), 21, 0.03)
        tolerance = 1e-12 if "jax" in backend else 0
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, strict=True)
        assert abs(got[0] - kelvin_helmholtz.initial_state(21)[0]).max() > 1e-4


def window_of_padded(whole, grid, widths, mode):
    for axis, (width, periodic) in enumerate(zip(widths, grid.periodic, strict=True)):
        sides = [width if k == axis else (0, 0) for k in range(whole.ndim)]
        whole = np.pad(whole, sides, "wrap" if periodic else mode)
    return whole[
        tuple(slice(s.start, s.stop + sum(w)) for s, w in zip(grid.slices, widths, strict=True))
    ]


def test_halos_are_a_window_on_the_padded_whole(actx, comm, wrap):
    whole, widths = random(7, 5, 2), [(1, 9), (2, 0)]
    grid = CartesianGrid((7, 5), comm=comm, periodic=(True, False))
    f = wrap(lambda x: grid.with_halos(actx, x, widths, "reflect"))
    block = grid.split(actx, whole)
    assert_same(actx.to_numpy(f(block)), window_of_padded(whole, grid, widths, "reflect"), rtol=0)
    gathered = grid.gather(actx, {"u": block}, root=comm.size - 1)
    assert_same(gathered["u"] if gathered else 0, whole if comm.rank == comm.size - 1 else 0, 0)


def test_a_halo_is_written_in_place(comm, after, before):
    actx = arrayctx.create_array_context("lazy-cpu", mutable=True)

    @actx.compile
    def fill_halo(u):
        u[0] = sendrecv(actx, u[-1], comm=comm, dest=after, source=before)
        u[-1] += 10

    u = actx.from_numpy(np.full((2, 3), comm.rank))
    fill_halo(u)
    assert actx.to_numpy(u).tolist() == [[before] * 3, [comm.rank + 10] * 3]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_halos_of_every_width_split_and_edge(comm, mode):
    actx, whole = arrayctx.create_array_context("numpy"), random(9, 5, 4)
    splits, wraps = [(0, 0, 0), (0, 1, 1), (1, 1, 0)], [True, False, (False, True, True)]
    widths = [(0, 0), (1, 1), (3, 3), (11, 11), (5, 2), (1, 0), (0, 7)]
    for dims, periodic, width in itertools.product(splits, wraps, widths):
        grid = CartesianGrid(whole.shape, comm=comm, periodic=periodic, dims=dims)
        got = grid.with_halos(actx, grid.split(actx, whole), [width] * 3, mode)
        assert_same(got, window_of_padded(whole, grid, [width] * 3, mode), rtol=0)


def test_a_cartesian_communicator_gives_the_layout(comm):
    cart = comm.Create_cart(MPI.Compute_dims(comm.size, 2), [True, False])
    actx, whole = arrayctx.create_array_context("numpy"), random(5, 3)
    grid = CartesianGrid((5, 3), comm=cart)
    assert (list(grid.dims), grid.periodic, list(grid.coords)) == (
        cart.dims,
        (True, False),
        cart.coords,
    )
    rows = np.array_split(whole, grid.dims[0])[grid.coords[0]]
    block = grid.split(actx, whole if cart.rank == 0 else None, root=0)
    assert_same(block, np.array_split(rows, grid.dims[1], 1)[grid.coords[1]], rtol=0)
    assert block.shape == grid.local_shape
    assert (grid.with_halos(actx, block, (0, 4), constant_values=7)[:, [0, -1]] == 7).all()
    cart.Free()
