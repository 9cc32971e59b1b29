"""The abstract interface of a communication between processes.

Contexts and graphs use only these classes, so they need not import MPI. The package ``distributed``
implements them.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Self

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec


class Transfer(ABC):
    """A communication that takes some arrays and returns others. It can be run many times."""

    #: A description, for plans and error messages.
    name: str
    results: Sequence[ArraySpec]
    #: Identifies the group of processes that all get the same results, if there is one.
    group: Hashable = None

    @abstractmethod
    def open(self) -> Request:
        """Begin a run and post its receives. Runs are matched in the order of these calls."""

    @abstractmethod
    def join(self, loop: RunningLoop) -> None:
        """Make the processes of this transfer peers of *loop*, so that they end it together."""

    @abstractmethod
    def transposed(self) -> Transfer | None:
        """The transpose of a linear transfer, or None if no process gets a derivative from it."""

    @abstractmethod
    def as_sum(self) -> Transfer | None:
        """For a minimum or maximum over processes, the sum over the same processes. Else None."""

    @abstractmethod
    def election(self, is_shared: Sequence[bool]) -> Transfer:
        """The transfer that decides which process counts each value, so that it counts once.

        *is_shared* says which values this process takes to be the same throughout the
        :attr:`group`. A value that all processes take to be shared counts on one of them, and any
        other value counts on each. The operand holds a checksum of each value, which must agree
        among the processes that share it. The result says whether this process counts each value.
        """

    def __repr__(self) -> str:
        return self.name


class Request(ABC):
    """One run of a transfer. As a context manager, it is abandoned if the block raises."""

    @abstractmethod
    def start(self, operands: Sequence[HostArray]) -> None:
        """Queue the first messages. All queued messages are sent together, when any one is."""

    @abstractmethod
    def flush(self) -> None:
        """Send the queued messages, without waiting."""

    @abstractmethod
    def release(self) -> None:
        """Wait only until no other process depends on this one to make progress."""

    @abstractmethod
    def results(self) -> Sequence[HostArray]:
        """Wait for the results."""

    @abstractmethod
    def finish(self) -> Sequence[HostArray]:
        """Wait for the results, and for all sends to complete."""

    @abstractmethod
    def abandon(self, cause: BaseException) -> None:
        """Give up, and tell the processes that would otherwise wait forever."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.abandon(error)


class LoopPeers(ABC):
    """The processes with which one run of a loop communicates."""

    @abstractmethod
    def leave(self, loop: RunningLoop, error: BaseException | None) -> None:
        """Tell the peers that *loop* has ended, perhaps because of an *error*.

        If there is no *error*, this raises when the peers disagree about the loop.
        """


class RunningLoop:
    """A context manager around a loop that the host runs. Transfers opened in it join it."""

    def __init__(self, name: str) -> None:
        self.name, self.trips = name, 0
        self.peers: LoopPeers | None = None

    def __enter__(self) -> Self:
        running.loops.append(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        running.loops.pop()
        if self.peers is not None:
            self.peers.leave(self, error)


class _Running(threading.local):
    def __init__(self) -> None:
        #: The loops that this thread is running, the outermost first.
        self.loops: list[RunningLoop] = []


running = _Running()
