"""Halos that are exchanged by pytato's send and receive nodes, under the alias."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from mpi4py import MPI
from pytools.obj_array import new_1d
from pytools.tag import Tag

import arrayctx.compat
from arrayctx import distributed

arrayctx.compat.install()

import arraycontext  # noqa: E402
from arraycontext.impl.pytato.compile import LazilyPyOpenCLCompilingFunctionCaller  # noqa: E402

comm = MPI.COMM_WORLD
NEIGHBOURS = [rank for rank in range(comm.size) if rank != comm.rank]


# What pytato's main branch has, and its release lacks.
class Receive(SimpleNamespace):
    _mapper_method = "map_distributed_recv"


class Holder(SimpleNamespace):
    _mapper_method = "map_distributed_send_ref_holder"


class Partitioning(LazilyPyOpenCLCompilingFunctionCaller):
    def _dag_to_compiled_func(self, *args):
        raise AssertionError


class Context(arrayctx.LazyCPUArrayContext):
    mpi_communicator = comm

    def compile(self, f):
        return Partitioning(self, f)


class FaceAxis(Tag):
    pass


@dataclass(frozen=True)
class Stage:
    names: frozenset


def halo(fields, peer, tag):
    def communicate(key, leaf):
        own = {"comm_tag": (tag, key)}
        return Holder(
            send=SimpleNamespace(data=leaf, dest_rank=peer, **own),
            passthrough_data=Receive(
                src_rank=peer, shape=leaf.shape, dtype=leaf.dtype, axes=leaf.axes, **own
            ),
        )

    return arraycontext.rec_keyed_map_array_container(communicate, fields)


def start(rank):
    return new_1d([np.arange(4.0) + 10 * rank, np.arange(4, dtype=np.int32) * rank])


@pytest.mark.parametrize("compiled", [True, False])
def test_two_rounds_of_halos(compiled):
    actx, backwards = Context(), np.arange(4)[::-1]

    def smooth(u, tag):
        halos = [halo(actx.tag_axis(0, FaceAxis(), u), peer, tag) for peer in NEIGHBOURS]
        assert halos[0][1].axes[0].tags == {FaceAxis()}
        order = actx.from_numpy(backwards)
        return new_1d([u[k] + sum(each[k][order] for each in halos) for k in range(2)])

    def twice(u):
        return smooth(smooth(u, FaceAxis), Stage(frozenset("abcdef")))

    everywhere = [start(rank) for rank in range(comm.size)]
    u, step = actx.from_numpy(start(comm.rank)), actx.compile(twice) if compiled else twice
    for _ in range(4):
        total = sum(everywhere)
        everywhere = [x + new_1d([y[backwards] for y in total - x]) for x in everywhere]
    for got, expected in zip(actx.to_numpy(step(step(u))), everywhere[comm.rank], strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_ranks_that_disagree_on_a_tag():
    actx = Context()
    u = actx.from_numpy(start(comm.rank))
    for each in [halo(u, peer, ("flux", comm.rank)) for peer in NEIGHBOURS]:
        with pytest.raises(distributed.MessageMismatchError, match=r"sent .*flux.* expects .*flux"):
            actx.to_numpy(each)


def test_a_context_without_a_communicator():
    with pytest.raises(TypeError, match="need a context with an mpi_communicator"):
        halo(arrayctx.LazyCPUArrayContext().from_numpy(start(0)), 0, 0)
