"""Sends and receives the packets between two ranks, with MPI's nonblocking calls.

A receive is posted before the length of the next packet is known. Its buffer is as long as the
longest of the last few packets. The sender keeps the same record, and sends whatever exceeds that
capacity in further MPI messages. So in a steady loop, a packet of short arrays is one MPI message,
which goes straight into a posted receive.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

import numpy as np

from arrayctx.core.errors import CommunicationError
from arrayctx.distributed.mpi import MPI
from arrayctx.distributed.packets import MAGIC, Bytes, Message, length_of, pack, unpack

#: The MPI tag of every packet. It is the greatest that every MPI library must allow.
TAG = 32767
#: The size in bytes of the receive buffer for the first packet, and the least for any packet.
MIN_CAPACITY = 4096
#: How many of the latest packets determine the size of the next receive buffer.
HISTORY_LENGTH = 32
#: The most bytes in one MPI message. Before version 4, MPI counts in 32 bits.
MAX_PIECE = 1 << 30


class _LengthHistory(deque[int]):
    """The lengths of the latest packets in one direction. Both ranks keep the same record."""

    def __init__(self) -> None:
        super().__init__(maxlen=HISTORY_LENGTH)

    def capacity(self) -> int:
        """The size of the receive buffer for the next packet."""
        return max([MIN_CAPACITY, *self])


def _piece(packet: Bytes, start: int) -> Bytes:
    """As much of *packet* from *start* on as one MPI message holds."""
    return packet[start : start + MAX_PIECE]


def _pieces(packets: Iterable[Bytes]) -> list[Bytes]:
    return [_piece(each, at) for each in packets for at in range(0, len(each), MAX_PIECE)]


class Connection:
    """Sends packets to one rank of a communicator and receives its packets, without blocking."""

    def __init__(self, comm: MPI.Comm, peer: int) -> None:
        self._comm, self._peer = comm, peer
        self._queued: list[Message] = []
        self._sent_lengths, self._received_lengths = _LengthHistory(), _LengthHistory()
        #: The MPI requests of each packet that is still being sent, oldest first.
        self._sending: deque[list[MPI.Request]] = deque()
        #: The posted receive, the packet that it fills, and the offset at which its part ends.
        self._posted: tuple[MPI.Request, Bytes, int] | None = None
        #: The posted receives for the long arrays of a packet, and the messages in that packet.
        self._posted_long: tuple[list[MPI.Request], list[Message]] | None = None
        #: How many packets MPI has finished sending.
        self.packets_sent = 0

    @property
    def is_sending(self) -> bool:
        return bool(self._queued or self._sending)

    @property
    def is_cut_off(self) -> bool:
        """Whether nothing more can arrive, since the user has freed the communicator."""
        return self._posted is None and self._posted_long is None and not self._comm

    def queue(self, message: Message) -> int:
        """Add *message* to the next packet. It is sent once :attr:`packets_sent` is the result."""
        self._queued.append(message)
        return self.packets_sent + len(self._sending) + 1

    def flush(self) -> None:
        """Start sending the queued messages, and note which earlier sends have completed."""
        if self._queued and self._comm:
            packet, long = pack(self._queued)
            first = _piece(packet[: self._sent_lengths.capacity()], 0)
            pieces = _pieces([first, packet[len(first) :], *long])
            self._sending.append([self._comm.Isend(each, self._peer, TAG) for each in pieces])
            self._sent_lengths.append(len(packet))
        self._queued = []
        while self._sending and MPI.Request.Testall(self._sending[0]):
            self._sending.popleft()
            self.packets_sent += 1

    def receive(self) -> list[Message] | None:
        """The messages of the next packet. If it has not arrived: None, with a receive posted."""
        if self._posted_long is not None:
            requests, messages = self._posted_long
            if not MPI.Request.Testall(requests):
                return None
            self._posted_long = None
            return messages
        if self._posted is None:
            self._post_receive(np.empty(self._received_lengths.capacity(), np.uint8), 0)
        if self._posted is None:
            return None
        request, packet, end = self._posted
        if not request.Test():
            return None
        self._posted = None
        if (length := length_of(packet)) is None:
            raise CommunicationError(
                f"rank {self._peer} has sent a message of its own under the MPI tag {TAG}, which "
                "arrayctx uses. Choose another tag, or give arrayctx a comm.Dup()."
            )
        if length > end:  # The rest follows in another MPI message.
            whole = packet[:length]
            if length > len(packet):
                whole = np.empty(length, np.uint8)
                whole[:end] = packet[:end]
            self._post_receive(whole, end)
            return self.receive()
        self._received_lengths.append(length)
        messages, long = unpack(packet)
        if not long:
            return messages
        if self._comm:
            requests = [self._comm.Irecv(each, self._peer, TAG) for each in _pieces(long)]
            self._posted_long = requests, messages
        return self.receive()

    def close(self) -> None:
        """Cancel the posted receives."""
        if self._posted is not None:
            self._posted[0].Cancel()
            self._posted[0].Wait()
            self._posted = None
        for request in filter(None, self._posted_long[0] if self._posted_long else ()):
            request.Cancel()
            request.Wait()
        self._posted_long = None

    def _post_receive(self, packet: Bytes, start: int) -> None:
        """Listen for the part of *packet* that begins at the offset *start*."""
        packet[start : len(MAGIC)] = 0  # Reused memory may hold an earlier packet's magic number.
        if self._comm:
            piece = _piece(packet, start)
            self._posted = self._comm.Irecv(piece, self._peer, TAG), packet, start + len(piece)
