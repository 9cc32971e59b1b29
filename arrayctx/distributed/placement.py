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
    """Like :func:`arrayctx.create_array_context`, with this rank's share of its node.

    All ranks of *comm* call it, before they first use OpenCL or JAX. Ranks that may run on the same
    cores are each bound to a share of them. They take the node's best devices in turn, unless
    ``$PYOPENCL_CTX``, a ``queue`` or JAX's ``jax_default_device`` names one. JAX takes a GPU's
    memory only as it needs it, if there are several ranks on the node.
    """
    require_communicator(comm)
    can_bind = hasattr(os, "sched_setaffinity")
    cores = sorted(os.sched_getaffinity(0) if can_bind else range(os.cpu_count() or 1))
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    turn, rivals = node.rank, [k for k, own in enumerate(node.allgather(cores)) if own == cores]
    if node.size > 1 and not any(variable in os.environ for variable in _JAX_MEMORY):
        os.environ[_JAX_MEMORY[0]] = "false"
    node.Free()
    share = share_of(sorted(cores, key=_first_sibling), rivals.index(turn), len(rivals))
    if not any(variable in os.environ for variable in _POCL_THREADS):
        os.environ.update(dict.fromkeys(_POCL_THREADS, str(len(share))))
    if can_bind:
        # A new thread inherits the binding, but NumPy and MPI have started some already.
        for thread in ["0", *(each.name for each in Path("/proc/self/task").glob("*"))]:
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), share)
    else:
        os.environ.setdefault("ARRAYCTX_THREADS", str(len(share)))
    return registry.create(name, options, turn)


def share_of(cores: Sequence[int], place: int, ranks: int) -> Sequence[int]:
    """The cores for the rank at *place*. If there are too few, ranks double up."""
    start, stop = (len(cores) * k // ranks for k in (place, place + 1))
    return cores[start : max(stop, start + 1)]


def _first_sibling(core: int) -> int:
    """Sorted by this, the hardware threads of one core go to one rank."""
    path = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
    return int(re.split(r"\D", path.read_text())[0]) if path.exists() else core
