"""Imports mpi4py, or raises an error that says what to install. Checks communicators and ranks."""

from __future__ import annotations

import operator
from typing import SupportsIndex, TypeGuard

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

__all__ = ["MPI", "checked_rank", "is_integer", "require_communicator"]

# A communicator may be an argument of a compiled function, which then has a program for each.
Handle.register(MPI.Comm)


def require_communicator(comm: object) -> None:
    """Raise an error unless *comm* is an intracommunicator that this rank can use."""
    if not isinstance(comm, MPI.Comm):
        raise TypeError(
            f"comm must be a communicator such as MPI.COMM_WORLD, not a {type(comm).__name__}"
        )
    if comm == MPI.COMM_NULL or comm.Is_inter():
        raise ValueError("comm must be an intracommunicator that has this rank, and is not freed")


def is_integer(value: object) -> TypeGuard[SupportsIndex]:
    """Whether *value* is one integer. An array has ``__index__`` whatever its shape."""
    return isinstance(value, SupportsIndex) and getattr(value, "ndim", 0) == 0


def checked_rank(rank: object, comm: MPI.Comm, role: str) -> int:
    """*rank* as an int, if it is a rank of *comm*. *role* names the argument in an error."""
    if not is_integer(rank):
        raise TypeError(f"{role} must be the number of a rank, not a {type(rank).__name__}")
    if not 0 <= (number := operator.index(rank)) < comm.size:
        raise ValueError(f"{role} is {number}, but the ranks go from 0 to {comm.size - 1}")
    return number
