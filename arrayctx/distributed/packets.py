"""Carries messages between two ranks, packed into as few MPI messages as possible.

A packet describes itself, so ranks need not agree on what is packed together. It has a signature,
its length, the length of its header, the pickled header, and then the entries of each array.
A long array is not packed. It follows in MPI messages of its own, straight from its memory.

A receive is posted before the next packet's length is known, with room for the longest of the last
few. The sender knows that room too, and sends what exceeds it in further MPI messages. So a steady
loop has one MPI message for each packet of short arrays, which goes straight into a posted receive.
"""

from __future__ import annotations

import math
import pickle
import struct
from collections import deque
from collections.abc import Iterable, Sequence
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
#: An array of this many bytes is not copied into its packet.
LONG = 1 << 16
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
    is_from_loop: bool
    arrays: Sequence[HostArray]


def nbytes_of(manifest: Manifest) -> int:
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for _, shape, dtype in manifest)


def pack(messages: Sequence[Message]) -> tuple[Packet, list[Packet]]:
    """The packet, and the bytes of the long arrays that follow it."""
    header = pickle.dumps([message[:-1] for message in messages])
    arrays = [array for message in messages for array in message.arrays]
    short = [array for array in arrays if array.nbytes < LONG]
    at = _aligned(_PREFIX.size + len(header))
    packet = np.zeros(at + sum(_aligned(array.nbytes) for array in short), np.uint8)
    head = _PREFIX.pack(_SIGNATURE, len(packet), len(header)) + header
    packet.data[: len(head)] = head
    for array in short:
        np.ndarray(array.shape, array.dtype, packet.data, at)[...] = array
        at += _aligned(array.nbytes)
    return packet, [_bytes_of(array) for array in arrays if array.nbytes >= LONG]


def unpack(packet: Packet) -> tuple[list[Message], list[Packet]]:
    """The messages in *packet*, and the bytes of their long arrays, which are still to be filled.

    The other arrays are views of it.
    """
    end = _PREFIX.size + _PREFIX.unpack_from(packet.data)[2]
    messages, long, at = [], [], _aligned(end)
    for key, purpose, manifest, fault, is_from_loop in pickle.loads(
        packet.data[_PREFIX.size : end]
    ):
        arrays: list[HostArray] = []
        for _, shape, dtype in manifest:
            if (nbytes := math.prod(shape) * np.dtype(dtype).itemsize) >= LONG:
                arrays.append(np.empty(shape, dtype))
                long.append(_bytes_of(arrays[-1]))
            else:
                arrays.append(np.ndarray(shape, dtype, packet.data, at))
                at += _aligned(nbytes)
        messages.append(Message(key, purpose, manifest, fault, is_from_loop, arrays))
    return messages, long


def _bytes_of(array: HostArray) -> Packet:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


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


def _pieces(packets: Iterable[Packet]) -> list[Packet]:
    return [_piece(each, at) for each in packets for at in range(0, len(each), MAX_PIECE)]


class Link:
    """The packets to and from one rank of a communicator. No method waits."""

    def __init__(self, comm: MPI.Comm, peer: int) -> None:
        self._comm, self._peer = comm, peer
        self._queued: list[Message] = []
        self._room_there, self._room_here = _Room(), _Room()
        self._leaving: deque[list[MPI.Request]] = deque()
        #: The posted receive, its packet, and where in that its room ends.
        self._arriving: tuple[MPI.Request, Packet, int] | None = None
        #: The receives of a packet's long arrays, and its messages.
        self._filling: tuple[list[MPI.Request], list[Message]] | None = None
        #: How many packets have been sent, and need no more attention.
        self.gone = 0

    @property
    def is_sending(self) -> bool:
        return bool(self._queued or self._leaving)

    @property
    def is_cut_off(self) -> bool:
        """Whether nothing more can arrive, since the user has freed the communicator."""
        return self._arriving is None and self._filling is None and not self._comm

    def queue(self, message: Message) -> int:
        """Add to the next packet, and give the value of :attr:`gone` once that has gone."""
        self._queued.append(message)
        return self.gone + len(self._leaving) + 1

    def flush(self) -> None:
        """Send what is queued, and see to earlier packets."""
        if self._queued and self._comm:
            packet, long = pack(self._queued)
            first = _piece(packet[: self._room_there.for_next()], 0)
            pieces = _pieces([first, packet[len(first) :], *long])
            self._leaving.append([self._comm.Isend(each, self._peer, TAG) for each in pieces])
            self._room_there.append(len(packet))
        self._queued = []
        while self._leaving and MPI.Request.Testall(self._leaving[0]):
            self._leaving.popleft()
            self.gone += 1

    def take(self) -> list[Message] | None:
        """The messages of the next packet. If that is not here yet, a receive stays posted."""
        if self._filling is not None:
            requests, messages = self._filling
            if not MPI.Request.Testall(requests):
                return None
            self._filling = None
            return messages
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
        messages, long = unpack(packet)
        if not long:
            return messages
        if self._comm:
            self._filling = [self._comm.Irecv(x, self._peer, TAG) for x in _pieces(long)], messages
        return self.take()

    def close(self) -> None:
        """Withdraw the posted receive, if there is one."""
        if self._arriving is not None:
            self._arriving[0].Cancel()
            self._arriving[0].Wait()
            self._arriving = None
        for request in filter(None, self._filling[0] if self._filling else ()):
            request.Cancel()
            request.Wait()
        self._filling = None

    def _listen(self, packet: Packet, start: int) -> None:
        packet[start : len(_SIGNATURE)] = 0
        if self._comm:
            piece = _piece(packet, start)
            self._arriving = self._comm.Irecv(piece, self._peer, TAG), packet, start + len(piece)
