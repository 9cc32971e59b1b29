"""Matches messages with the receives that wait for them, in whatever order they arrive.

The n-th message under a label goes to the n-th receive under that label. Both are numbered in the
order of the user's program, so a schedule is free to send a later message first.
"""

from __future__ import annotations

from collections import Counter

from arrayctx.distributed.mpi import MPI
from arrayctx.distributed.packets import Key, Link, Message


class Mailbox:
    """What this rank has to say to one other, and to hear from it, on one communicator."""

    def __init__(self, comm: MPI.Comm, peer: int) -> None:
        self.link = Link(comm, peer)
        self.arrived: dict[Key, Message] = {}
        self._sends: Counter[str] = Counter()
        self._receives: Counter[str] = Counter()
        #: For each message that is still to come, whether anything will take it.
        self._expected: dict[Key, bool] = {}

    @property
    def is_busy(self) -> bool:
        return (bool(self._expected) and not self.link.is_cut_off) or self.link.is_sending

    def reserve(self, label: str) -> Key:
        """The key for a message that will be sent."""
        self._sends[label] += 1
        return label, self._sends[label]

    def expect(self, label: str) -> Key:
        """The key of a message that will be received. A receive is posted for it."""
        self._receives[label] += 1
        key = label, self._receives[label]
        if key not in self.arrived:
            self._expected[key] = True
            self.collect()
        return key

    def discard(self, key: Key) -> None:
        """Drop an expected message, now or when it comes."""
        if self.arrived.pop(key, None) is None:
            self._expected[key] = False

    def collect(self) -> None:
        while self._expected and (messages := self.link.take()) is not None:
            self.arrived.update((m.key, m) for m in messages if self._expected.pop(m.key, True))

    def unclaimed(self) -> list[str]:
        """The labels of the messages here for which no receive has been made."""
        return sorted({label for label, number in self.arrived if number > self._receives[label]})
