"""One solver on many MPI ranks: communication that works on every context, and in ``compile``.

Importing this initialises MPI, and makes an uncaught exception on one rank end the whole job.
"""

from arrayctx.core.errors import CommunicationError, CommunicationTimeoutError, MessageMismatchError
from arrayctx.distributed import job
from arrayctx.distributed.delivery import set_timeout
from arrayctx.distributed.grid import CartesianGrid
from arrayctx.distributed.operations import allreduce, broadcast, exchange, sendrecv
from arrayctx.distributed.placement import create_array_context

__all__ = [
    "CartesianGrid",
    "CommunicationError",
    "CommunicationTimeoutError",
    "MessageMismatchError",
    "allreduce",
    "broadcast",
    "create_array_context",
    "exchange",
    "sendrecv",
    "set_timeout",
]

job.guard()
