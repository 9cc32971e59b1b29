"""What the contexts know of communication between processes. ``distributed`` implements it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec


class Transfer(ABC):
    """A communication that takes some arrays and gives others. It can run any number of times."""

    #: What it does, for people to read.
    name: str
    results: Sequence[ArraySpec]

    @abstractmethod
    def open(self) -> Delivery:
        """Begin a run, and listen for its messages. Runs are matched in the order of this call."""


class Delivery(ABC):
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
