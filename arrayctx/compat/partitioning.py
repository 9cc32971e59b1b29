"""Refuses grudge's pytato-partitioning MPI context on several ranks.

It would fail far from the cause, with pytato's receive nodes among arrayctx's arrays. It is known
by ``mpi_base_tag``, which it alone has, and which its constructor sets after the communicator.
"""

from __future__ import annotations

import operator

from arrayctx.lazy.context import LazyArrayContext

REMEDY = (
    "arrayctx generates its own code, and cannot run pytato's partitioned programs. On several "
    "ranks, use a context that communicates between operations, such as grudge's "
    "MPIPyOpenCLArrayContext, which get_reasonable_array_context_class(lazy=False) returns."
)


def require_one_rank(actx: LazyArrayContext) -> None:
    """On one rank there is nothing to partition, and the ordinary program is the right one."""
    communicator = getattr(actx, "mpi_communicator", None)
    if communicator is not None and (ranks := communicator.Get_size()) > 1:
        raise NotImplementedError(f"{type(actx).__name__} cannot run on {ranks} ranks: {REMEDY}")


def guard_construction() -> None:
    """Have every lazy context check the number of ranks when it is given an ``mpi_base_tag``."""

    def store(actx: LazyArrayContext, tag: int) -> None:
        require_one_rank(actx)
        vars(actx)["_mpi_base_tag"] = tag

    guarded = property(operator.attrgetter("_mpi_base_tag"), store)
    setattr(LazyArrayContext, "mpi_base_tag", guarded)  # noqa: B010
