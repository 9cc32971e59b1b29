"""Shares a node's cores and devices among the ranks on it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from arrayctx.backends import registry
from arrayctx.context import ArrayContext
from arrayctx.distributed.mpi import MPI, require_communicator

_CAN_BIND = hasattr(os, "sched_setaffinity")
#: How PoCL is told its number of threads, up to version 3 and since.
_POCL_THREADS = ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT")
#: How JAX is told how much of a GPU's memory to claim. By default it takes most at once.
_JAX_MEMORY = (
    "XLA_PYTHON_CLIENT_PREALLOCATE",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
)


def create_array_context(
    name: str | None = None, *, comm: MPI.Comm = MPI.COMM_WORLD, **options: object
) -> ArrayContext:
    """Like :func:`arrayctx.create_array_context`, but with this rank's share of its node.

    All ranks of *comm* must call it, before they first use OpenCL or JAX. Ranks that may run on the
    same cores are each bound to a share of them. They take the node's best devices in turn, unless
    ``$PYOPENCL_CTX``, a ``queue`` or JAX's ``jax_default_device`` names one. If there are several
    ranks on the node, JAX takes a GPU's memory only as it needs it.
    """
    require_communicator(comm)
    cores = sorted(os.sched_getaffinity(0) if _CAN_BIND else range(os.cpu_count() or 1))
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    local_rank, cores_by_rank = node.rank, node.allgather(cores)
    node.Free()
    if len(cores_by_rank) > 1 and not any(variable in os.environ for variable in _JAX_MEMORY):
        os.environ[_JAX_MEMORY[0]] = "false"
    sharing = [rank for rank, theirs in enumerate(cores_by_rank) if theirs == cores]
    cores.sort(key=_first_sibling)
    _restrict_to(share_of(cores, sharing.index(local_rank), len(sharing)))
    return registry.create(name, options, local_rank)


def _restrict_to(cores: Sequence[int]) -> None:
    """Bind this process to *cores* if the system allows that, and limit its threads to as many."""
    if not any(variable in os.environ for variable in _POCL_THREADS):
        os.environ.update(dict.fromkeys(_POCL_THREADS, str(len(cores))))
    if _CAN_BIND:
        # A new thread inherits the binding, but NumPy and MPI have started some already.
        for thread in ["0", *(each.name for each in Path("/proc/self/task").glob("*"))]:
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)
    else:
        os.environ.setdefault("ARRAYCTX_THREADS", str(len(cores)))


def share_of(cores: Sequence[int], place: int, ranks: int) -> Sequence[int]:
    """The cores for number *place* of so many *ranks*. If there are too few, ranks share one."""
    start, stop = (len(cores) * k // ranks for k in (place, place + 1))
    return cores[start : max(stop, start + 1)]


def _first_sibling(core: int) -> int:
    """The first hardware thread of the same physical core. Sorting by it keeps those together."""
    path = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
    return int(re.split(r"\D", path.read_text())[0]) if path.exists() else core
