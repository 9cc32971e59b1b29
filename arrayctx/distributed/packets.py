"""Carries messages between two ranks, packed into as few MPI messages as possible.

A packet describes itself, so ranks need not agree on what is packed together. It has a signature,
its length, the length of its header, the pickled header, and then the entries of each array.

A receive is posted before the next packet's length is known, with room for the longest of the last
few. The sender knows that room too, and sends what exceeds it in further MPI messages. So a steady
loop has one MPI message for each packet of up to 1 GiB, which goes straight into a posted receive.
"""

from __future__ import annotations

import math
import pickle
import struct
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arrayctx.core.dtypes import HostArray
from arrayctx.core.errors import CommunicationError
from arrayctx.core.shapes import Shape
from arrayctx.distributed.mpi import MPI

#: The MPI tag of every packet: the greatest that every MPI must allow.
TAG = 32767
#: The room for the first packet, and the least for any.
MIN_ROOM = 4096
#: The most bytes in one MPI message. Before version 4, MPI counts in 32 bits.
MAX_PIECE = 1 << 30
#: MPI buffers a message of up to this many bytes, so that neither end need attend to it.
SHORT = 2048
#: How many packets' lengths set the room for the next.
REMEMBERED = 32

_SIGNATURE = b"arrayctx"
_PREFIX = struct.Struct("<8sQQ")
_ALIGNMENT = 16

Packet: TypeAlias = NDArray[np.uint8]
#: By which a receiver finds a message: its label, and its number under that label.
Key: TypeAlias = tuple[str, int]
#: The path, the shape and the dtype of each array.
Manifest: TypeAlias = tuple[tuple[str, Shape, str], ...]


class Message(NamedTuple):
    key: Key
    #: What the sender takes it to be part of.
    purpose: str
    manifest: Manifest
    #: Why the sender gave up, in place of the arrays.
    fault: CommunicationError | None
    arrays: Sequence[HostArray]


def nbytes_of(manifest: Manifest) -> int:
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for _, shape, dtype in manifest)


def pack(messages: Sequence[Message]) -> Packet:
    header = pickle.dumps([message[:-1] for message in messages])
    arrays = [array for message in messages for array in message.arrays]
    at = _aligned(_PREFIX.size + len(header))
    packet = np.zeros(at + sum(_aligned(array.nbytes) for array in arrays), np.uint8)
    head = _PREFIX.pack(_SIGNATURE, len(packet), len(header)) + header
    packet[: len(head)] = np.frombuffer(head, np.uint8)
    for array in arrays:
        packet[at : at + array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
        at += _aligned(array.nbytes)
    return packet


def unpack(packet: Packet) -> list[Message]:
    """The messages in *packet*, whose arrays are views of it."""
    end = _PREFIX.size + _PREFIX.unpack_from(packet.data)[2]
    messages, at = [], _aligned(end)
    for key, purpose, manifest, fault in pickle.loads(packet.data[_PREFIX.size : end]):
        arrays = []
        for _, shape, dtype in manifest:
            arrays.append(np.frombuffer(packet.data, dtype, math.prod(shape), at).reshape(shape))
            at += _aligned(arrays[-1].nbytes)
        messages.append(Message(key, purpose, manifest, fault, arrays))
    return messages


def _aligned(nbytes: int) -> int:
    return nbytes + -nbytes % _ALIGNMENT


class _Room(deque[int]):
    """The lengths of the latest packets in one direction, which both ends keep."""

    def __init__(self) -> None:
        super().__init__(maxlen=REMEMBERED)

    def for_next(self) -> int:
        return max([MIN_ROOM, *self])


def _piece(packet: Packet, start: int) -> Packet:
    """As much of *packet* from *start* on as one MPI message holds."""
    return packet[start : start + MAX_PIECE]


def _pieces(packet: Packet, room: int) -> list[Packet]:
    first = _piece(packet[:room], 0)
    return [first, *(_piece(packet, at) for at in range(len(first), len(packet), MAX_PIECE))]


class Link:
    """The packets to and from one rank of a communicator. No method waits."""

    def __init__(self, comm: MPI.Comm, peer: int) -> None:
        self._comm, self._peer = comm, peer
        self._queued: list[Message] = []
        self._room_there, self._room_here = _Room(), _Room()
        self._leaving: deque[list[MPI.Request]] = deque()
        #: The posted receive, its packet, and where in that its room ends.
        self._arriving: tuple[MPI.Request, Packet, int] | None = None
        #: How many packets have been sent, and need no more attention.
        self.gone = 0

    @property
    def is_sending(self) -> bool:
        return bool(self._queued or self._leaving)

    @property
    def is_cut_off(self) -> bool:
        """Whether nothing more can arrive, since the user has freed the communicator."""
        return self._arriving is None and not self._comm

    def queue(self, message: Message) -> int:
        """Add to the next packet, and give the value of :attr:`gone` once that has gone."""
        self._queued.append(message)
        return self.gone + len(self._leaving) + 1

    def flush(self) -> None:
        """Send what is queued, and see to earlier packets."""
        if self._queued and self._comm:
            packet, room = pack(self._queued), self._room_there.for_next()
            pieces = _pieces(packet, room)
            self._leaving.append([self._comm.Isend(each, self._peer, TAG) for each in pieces])
            self._room_there.append(len(packet))
        self._queued = []
        while self._leaving and MPI.Request.Testall(self._leaving[0]):
            self._leaving.popleft()
            self.gone += 1

    def take(self) -> list[Message] | None:
        """The messages of the next packet. If that is not here yet, a receive stays posted."""
        if self._arriving is None:
            self._listen(np.empty(self._room_here.for_next(), np.uint8), 0)
        if self._arriving is None:
            return None
        request, packet, end = self._arriving
        if not request.Test():
            return None
        self._arriving = None
        signature, length, _ = _PREFIX.unpack_from(packet.data)
        if signature != _SIGNATURE:
            raise CommunicationError(
                f"rank {self._peer} has sent a message of its own under the MPI tag {TAG}, which "
                "arrayctx uses. Choose another tag, or give arrayctx a comm.Dup()."
            )
        if length > end:
            whole = packet[:length]
            if length > len(packet):
                whole = np.empty(length, np.uint8)
                whole[:end] = packet[:end]
            self._listen(whole, end)
            return self.take()
        self._room_here.append(length)
        return unpack(packet)

    def close(self) -> None:
        """Withdraw the posted receive, if there is one."""
        if self._arriving is not None:
            self._arriving[0].Cancel()
            self._arriving[0].Wait()
            self._arriving = None

    def _listen(self, packet: Packet, start: int) -> None:
        packet[start : len(_SIGNATURE)] = 0
        if self._comm:
            piece = _piece(packet, start)
            self._arriving = self._comm.Irecv(piece, self._peer, TAG), packet, start + len(piece)
