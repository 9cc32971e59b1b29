"""What the contexts know of communication between processes. ``distributed`` implements it."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Self

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec


class Transfer(ABC):
    """A communication that takes some arrays and gives others. It can run any number of times."""

    #: What it does, for people to read.
    name: str
    results: Sequence[ArraySpec]
    #: If several processes all get the same results: what stands for that group.
    group: Hashable = None

    @abstractmethod
    def open(self) -> Request:
        """Begin a run, and listen for its messages. Runs are matched in the order of this call."""

    @abstractmethod
    def join(self, loop: RunningLoop) -> None:
        """Have *loop* end together with those of the processes that take part in this."""

    @abstractmethod
    def transposed(self) -> Transfer | None:
        """The transpose of a linear transfer, or None if no process gets a derivative from it."""

    @abstractmethod
    def as_sum(self) -> Transfer | None:
        """If this picks the least or greatest of the processes' operands, what adds them."""

    @abstractmethod
    def election(self, is_shared: Sequence[bool]) -> Transfer:
        """Says of some values whether this process is to count them, so that each counts once.

        One that all of the :attr:`group` take for shared counts on one process, and any other on
        each. The operand has a checksum of each value, on which those that share it must agree.
        """

    def __repr__(self) -> str:
        return self.name


class Request(ABC):
    """One run of a transfer. As a context manager, it is abandoned if the block raises."""

    @abstractmethod
    def start(self, operands: Sequence[HostArray]) -> None:
        """Queue the first messages. They leave with all others that are queued, when any does."""

    @abstractmethod
    def flush(self) -> None:
        """Put the queued messages on their way, without waiting."""

    @abstractmethod
    def release(self) -> None:
        """Wait for only as long as other processes may depend on this one's attention."""

    @abstractmethod
    def results(self) -> Sequence[HostArray]:
        """Wait for the results."""

    @abstractmethod
    def finish(self) -> Sequence[HostArray]:
        """Wait for the results, and until the messages sent need no more attention."""

    @abstractmethod
    def abandon(self, cause: BaseException) -> None:
        """Give up, and tell the processes that would wait in vain."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.abandon(error)


class LoopPeers(ABC):
    """The processes with which one run of a loop communicates."""

    @abstractmethod
    def leave(self, loop: RunningLoop, error: BaseException | None) -> None:
        """Tell them that it has ended. Unless with an *error*, raise one if they disagree."""


class RunningLoop:
    """The context in which the host runs a loop. Transfers that are opened in it join it."""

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
        #: This thread's, from the outermost on.
        self.loops: list[RunningLoop] = []


running = _Running()
