"""Matches messages with the receives that wait for them, in whatever order they arrive.

The n-th message under a label goes to the n-th receive under that label. Both are numbered in the
order of the user's program, so a schedule is free to send a later message first.
"""

from __future__ import annotations

from collections import Counter

from arrayctx.distributed.mpi import MPI
from arrayctx.distributed.packets import Key, Link, Message

#: The label under which a rank says that it has left a loop.
END_OF_LOOP = "end of loop"
#: The key of the notice that two ranks' loops do not correspond.
_UNLIKE_LOOPS = "unlike loops", 0
#: Each time that two ranks start afresh, the numbers of their messages go up by this much.
_EPOCH = 1 << 48


class Mailbox:
    """What this rank has to say to one other, and to hear from it, on one communicator."""

    def __init__(self, comm: MPI.Comm, peer: int) -> None:
        self.link = Link(comm, peer)
        self.arrived: dict[Key, Message] = {}
        self._sends: Counter[str] = Counter()
        self._receives: Counter[str] = Counter()
        self._first = 0
        #: False once a message has been sent in a loop and received outside one, or the reverse.
        self.compares_loops = True
        #: For each message that is still to come, whether anything will take it.
        self._expected: dict[Key, bool] = {}

    @property
    def is_busy(self) -> bool:
        return (bool(self._expected) and not self.link.is_cut_off) or self.link.is_sending

    def reserve(self, label: str) -> Key:
        """The key for a message that will be sent."""
        self._sends[label] += 1
        return label, self._first + self._sends[label]

    def expect(self, label: str) -> Key:
        """The key of a message that will be received. A receive is posted for it."""
        self._receives[label] += 1
        key = label, self._first + self._receives[label]
        if key not in self.arrived:
            self._expected[key] = True
            self.collect()
        return key

    def discard(self, key: Key) -> None:
        """Drop an expected message, now or when it comes."""
        if self.arrived.pop(key, None) is None:
            self._expected[key] = False

    def start_afresh(self) -> None:
        """Forget how many messages there have been, and drop those that nothing awaits.

        The other rank does the same, after a loop in which they have not sent what they expected.
        """
        self._first += _EPOCH
        self._sends.clear()
        self._receives.clear()
        self.arrived = {key: each for key, each in self.arrived.items() if key[1] > self._first}
        # Its last message is still taken, and with that all before it.
        self._expected = {k: v for k, v in self._expected.items() if v or k[0] == END_OF_LOOP}

    def stop_comparing_loops(self) -> None:
        """From now on, neither rank waits for the other at the end of a loop."""
        if self.compares_loops:
            self.compares_loops = False
            self.link.queue(Message(_UNLIKE_LOOPS, "", (), None, False, ()))

    def end_of_loop(self) -> Message | None:
        """What the other rank has said on leaving a loop that this one has not left."""
        key = END_OF_LOOP, self._first + self._receives[END_OF_LOOP] + 1
        return self.arrived.get(key) if self.compares_loops else None

    def collect(self) -> None:
        while self._expected and (messages := self.link.take()) is not None:
            self.arrived.update(
                (m.key, m) for m in messages if self._expected.pop(m.key, m.key[1] > self._first)
            )
            if any(each.key == _UNLIKE_LOOPS for each in messages):
                self.compares_loops = False
                self._expected = {k: v for k, v in self._expected.items() if k[0] != END_OF_LOOP}

    def unclaimed(self) -> list[str]:
        """The labels of the messages here for which no receive has been made."""
        return sorted(
            {
                label
                for label, number in self.arrived
                if number > self._first + self._receives[label]
            }
        )
