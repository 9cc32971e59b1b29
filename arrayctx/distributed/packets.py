"""Serialises messages. All that are queued for one rank at a time become one *packet* of bytes.

A packet describes itself, so the ranks need not agree on which messages are sent together::

    magic number | total length | header length | pickled header | the entries of each array

A long array is not copied into the packet. It is sent after the packet, from its own memory.
"""

from __future__ import annotations

import math
import pickle
import struct
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arrayctx.core.dtypes import HostArray
from arrayctx.core.errors import CommunicationError
from arrayctx.core.shapes import Shape
from arrayctx.util.integers import round_up

#: An array of at least this many bytes is not copied into its packet.
LONG = 1 << 16
#: Each packet begins with this, which tells it from a message of the user's own.
MAGIC = b"arrayctx"
_PREFIX = struct.Struct("<8sQQ")
_ALIGNMENT = 16

Bytes: TypeAlias = NDArray[np.uint8]
#: A message's label and its sequence number under that label, which match it with a receive.
Key: TypeAlias = tuple[str, int]
#: The type of a message: the path, the shape and the dtype's name of each array.
Signature: TypeAlias = tuple[tuple[str, Shape, str], ...]


class Message(NamedTuple):
    """The arrays that one operation sends to one rank, with what the receiver checks them by."""

    key: Key
    #: The operation that sends it, such as ``allreduce (max)``. The receiver must be in the same.
    purpose: str
    signature: Signature
    #: The error with which the sender gave up, if it did. There are no arrays then.
    fault: CommunicationError | None
    is_from_loop: bool
    arrays: Sequence[HostArray]


def nbytes_of(signature: Signature) -> int:
    """The total size of the arrays in a message."""
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for _, shape, dtype in signature)


def pack(messages: Sequence[Message]) -> tuple[Bytes, list[Bytes]]:
    """The packet, and the bytes of the long arrays that follow it."""
    header = pickle.dumps([message[:-1] for message in messages])
    arrays = [_in_native_order(array) for message in messages for array in message.arrays]
    short = [array for array in arrays if array.nbytes < LONG]
    at = _aligned(_PREFIX.size + len(header))
    packet = np.zeros(at + sum(_aligned(array.nbytes) for array in short), np.uint8)
    head = _PREFIX.pack(MAGIC, len(packet), len(header)) + header
    packet.data[: len(head)] = head
    for array in short:
        np.ndarray(array.shape, array.dtype, packet.data, at)[...] = array
        at += _aligned(array.nbytes)
    return packet, [_bytes_of(array) for array in arrays if array.nbytes >= LONG]


def unpack(packet: Bytes) -> tuple[list[Message], list[Bytes]]:
    """The messages in *packet*, and the buffers into which to receive their long arrays.

    The short arrays are views of *packet*.
    """
    end = _PREFIX.size + _PREFIX.unpack_from(packet.data)[2]
    messages, long, at = [], [], _aligned(end)
    for key, purpose, signature, fault, is_from_loop in pickle.loads(
        packet.data[_PREFIX.size : end]
    ):
        arrays: list[HostArray] = []
        for _, shape, dtype in signature:
            if (nbytes := math.prod(shape) * np.dtype(dtype).itemsize) >= LONG:
                arrays.append(np.empty(shape, dtype))
                long.append(_bytes_of(arrays[-1]))
            else:
                arrays.append(np.ndarray(shape, dtype, packet.data, at))
                at += _aligned(nbytes)
        messages.append(Message(key, purpose, signature, fault, is_from_loop, arrays))
    return messages, long


def length_of(start: Bytes) -> int | None:
    """The total length of the packet that begins with *start*, or None if that is no packet."""
    magic, length, _ = _PREFIX.unpack_from(start.data)
    return int(length) if magic == MAGIC else None


def _in_native_order(array: HostArray) -> HostArray:
    """A signature has no byte order, so the receiver assumes the machine's."""
    return array if array.dtype.isnative else array.astype(array.dtype.name)


def _bytes_of(array: HostArray) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _aligned(nbytes: int) -> int:
    return round_up(nbytes, _ALIGNMENT)
