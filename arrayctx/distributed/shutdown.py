"""Ends an MPI job properly: with all messages delivered, or at once if a rank fails."""

from __future__ import annotations

import atexit
import os
import sys
import time
from types import TracebackType

from arrayctx.core.errors import CommunicationError
from arrayctx.distributed.mpi import MPI
from arrayctx.distributed.requests import finish_all

#: The launcher drops output that it has not forwarded when the job is aborted.
_SECONDS_FOR_OUTPUT = 0.2


def install_hooks() -> None:
    """Make an uncaught exception abort the job, and a normal exit finish the pending requests.

    Otherwise a rank that raises would wait in ``MPI_Finalize``, and the others would wait for it.
    """
    report = sys.excepthook

    def abort(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        try:
            report(kind, error, traceback)
        finally:
            if _is_running() and MPI.COMM_WORLD.size > 1:
                print(f"rank {MPI.COMM_WORLD.rank} has failed, and ends the job", file=sys.stderr)
                _end_job()

    def finish(*_: object) -> None:
        try:
            if _is_running():
                finish_all()
        except CommunicationError as error:
            report(type(error), error, error.__traceback__)
            _end_job()

    sys.excepthook = abort
    atexit.register(finish)
    # A program may call MPI.Finalize() itself. That begins by deleting the attributes of COMM_SELF.
    if _is_running():
        MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=finish), None)


def _is_running() -> bool:
    return MPI.Is_initialized() and not MPI.Is_finalized()


def _end_job() -> None:
    try:
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(_SECONDS_FOR_OUTPUT)
    finally:
        MPI.COMM_WORLD.Abort(1)
        os._exit(1)
