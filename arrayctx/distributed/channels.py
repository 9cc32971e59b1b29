"""Matches messages with the receives that wait for them, in whatever order they arrive.

The n-th message under a label goes to the n-th receive under that label. Both are numbered in the
order of the user's program, so a schedule is free to send a later message first.
"""

from __future__ import annotations

import functools
from collections import Counter
from typing import cast

from arrayctx.distributed.mpi import MPI
from arrayctx.distributed.packets import Key, Message
from arrayctx.distributed.transport import Connection

#: The label under which a rank says that it has left a loop.
END_OF_LOOP = "end of loop"
#: The key of the message by which a rank says that only one of the two ranks is in a loop.
_LOOPS_DIFFER = "unlike loops", 0
#: Each time that two ranks resynchronise, their sequence numbers jump ahead by this much.
_EPOCH_LENGTH = 1 << 48


class Channel:
    """The messages between this rank and one other rank of a communicator, in both directions."""

    def __init__(self, comm: MPI.Comm, peer: int) -> None:
        self.connection = Connection(comm, peer)
        #: The messages that have been received, and that no request has taken yet.
        self.arrived: dict[Key, Message] = {}
        #: How many sends and receives there have been under each label, in this epoch.
        self._sends: Counter[str] = Counter()
        self._receives: Counter[str] = Counter()
        self._epoch_start = 0
        #: False once a message has been sent in a loop and received outside one, or the reverse.
        self.compares_loops = True
        #: For each message that is still to come, whether to keep it when it arrives.
        self._expected: dict[Key, bool] = {}

    @property
    def is_busy(self) -> bool:
        """Whether any message is still to be sent or received."""
        return (
            bool(self._expected) and not self.connection.is_cut_off
        ) or self.connection.is_sending

    def next_send_key(self, label: str) -> Key:
        """Reserve the key for a message that will be sent under *label*."""
        self._sends[label] += 1
        return label, self._epoch_start + self._sends[label]

    def post_receive(self, label: str) -> Key:
        """Listen for the next message under *label*, and return its key in :attr:`arrived`."""
        self._receives[label] += 1
        key = label, self._epoch_start + self._receives[label]
        if key not in self.arrived:
            self._expected[key] = True
            self.collect()
        return key

    def discard(self, key: Key) -> None:
        """Drop an expected message, now or when it comes."""
        if self.arrived.pop(key, None) is None:
            self._expected[key] = False

    def resynchronize(self) -> None:
        """Start a new epoch of sequence numbers, and drop the messages that nothing waits for.

        Both ranks call this after a loop in which one has not sent what the other expected.
        """
        self._epoch_start += _EPOCH_LENGTH
        self._sends.clear()
        self._receives.clear()
        self.arrived = {
            key: each for key, each in self.arrived.items() if key[1] > self._epoch_start
        }
        # The other rank's end-of-loop message is still received, and so are all before it.
        self._expected = {k: v for k, v in self._expected.items() if v or k[0] == END_OF_LOOP}

    def stop_comparing_loops(self) -> None:
        """From now on, neither rank waits for the other at the end of a loop."""
        if self.compares_loops:
            self.compares_loops = False
            self.connection.queue(Message(_LOOPS_DIFFER, "", (), None, False, ()))

    def end_of_loop(self) -> Message | None:
        """The other rank's end-of-loop message, if it has left a loop that this rank is in."""
        key = END_OF_LOOP, self._epoch_start + self._receives[END_OF_LOOP] + 1
        return self.arrived.get(key) if self.compares_loops else None

    def collect(self) -> None:
        """Move the expected messages that MPI has received into :attr:`arrived`."""
        while self._expected and (messages := self.connection.receive()) is not None:
            for message in messages:
                # One that comes before its receive is kept, unless it is of an earlier epoch.
                if self._expected.pop(message.key, message.key[1] > self._epoch_start):
                    self.arrived[message.key] = message
            if any(each.key == _LOOPS_DIFFER for each in messages):
                self.compares_loops = False
                self._expected = {k: v for k, v in self._expected.items() if k[0] != END_OF_LOOP}

    def unexpected_labels(self) -> list[str]:
        """The labels of the messages that have arrived without any receive for them."""
        return sorted(
            {
                label
                for label, number in self.arrived
                if number > self._epoch_start + self._receives[label]
            }
        )


@functools.cache
def _attribute_key() -> int:
    """The key of the MPI attribute in which a communicator keeps its channels."""
    return MPI.Comm.Create_keyval()


def channel_to(comm: MPI.Comm, peer: int) -> Channel:
    """The channel to the rank *peer*, which is made on first use and lives as long as *comm*."""
    channels = cast("dict[int, Channel] | None", comm.Get_attr(_attribute_key()))
    if channels is None:
        comm.Set_attr(_attribute_key(), channels := {})
    if peer not in channels:
        channels[peer] = Channel(comm, peer)
    return channels[peer]
