"""mpi4py, or an error that says what to install, and the checks of its arguments."""

from __future__ import annotations

import operator
from typing import SupportsIndex

from arrayctx.core.errors import BackendUnavailableError
from arrayctx.util.caching import Handle
from arrayctx.util.extras import missing_extra

try:
    from mpi4py import MPI
except ModuleNotFoundError as error:
    raise missing_extra("mpi", "arrayctx.distributed", error) from error
except (ImportError, RuntimeError) as error:
    raise BackendUnavailableError(
        f"mpi4py finds no MPI library ({str(error).splitlines()[0]}). Load your cluster's, or for "
        "one machine run `pip install mpich`."
    ) from error

__all__ = ["MPI", "checked_rank", "require_communicator"]

Handle.register(MPI.Comm)


def require_communicator(comm: object) -> None:
    if not isinstance(comm, MPI.Comm):
        raise TypeError(
            f"comm must be a communicator such as MPI.COMM_WORLD, not a {type(comm).__name__}"
        )
    if comm == MPI.COMM_NULL or comm.Is_inter():
        raise ValueError("comm must be an intracommunicator that has this rank, and is not freed")


def checked_rank(rank: object, comm: MPI.Comm, role: str) -> int:
    """*rank* as an int, if *comm* has it."""
    if not isinstance(rank, SupportsIndex) or getattr(rank, "ndim", 0) != 0:
        raise TypeError(f"{role} must be the number of a rank, not a {type(rank).__name__}")
    if not 0 <= (number := operator.index(rank)) < comm.size:
        raise ValueError(f"{role} is {number}, but the ranks go from 0 to {comm.size - 1}")
    return number
