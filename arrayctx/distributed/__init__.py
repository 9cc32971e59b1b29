"""Runs one solver on many MPI ranks, with communication that works on every context.

The operations are functions from arrays to arrays, so they can be compiled and differentiated.
Importing this package initialises MPI, and makes an uncaught exception on one rank end the whole
job.

From the user's call down to MPI, a message passes through these modules:

- ``operations`` and ``grid`` check the arguments, and ``flattening`` takes containers apart.
- ``patterns`` says which ranks send what to which others.
- ``requests`` runs a pattern, checks the messages that arrive, and limits the time spent waiting.
- ``channels`` matches each message from a rank with its receive.
- ``packets`` turns messages into bytes, and ``transport`` moves those with MPI.
"""

from arrayctx.core.errors import CommunicationError, CommunicationTimeoutError, MessageMismatchError
from arrayctx.distributed import shutdown
from arrayctx.distributed.grid import CartesianGrid
from arrayctx.distributed.operations import allreduce, broadcast, exchange, sendrecv
from arrayctx.distributed.placement import create_array_context
from arrayctx.distributed.requests import set_timeout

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

shutdown.install_hooks()
