"""Threefry-2x32 with 20 rounds, as pointwise operations.

It is from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
"""

from __future__ import annotations

import numpy as np

from arrayctx.core.dtypes import UINT64
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise

UINT32 = np.dtype(np.uint32)
#: The high and the low 32 bits of a block, or the two words of a key.
Words = tuple[Node, Node]

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def encrypted(key: Node, counter: Node) -> Words:
    """The block for each 64-bit *counter*, under a *key* of two words."""
    k0, k1 = (build.view(key, (), [k], [[]]) for k in range(2))
    schedule = k0, k1, pointwise("bitwise_xor", pointwise("bitwise_xor", k0, k1), _PARITY)
    x, y = (pointwise("add", *pair) for pair in zip(words(counter), (k0, k1), strict=True))
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            x = pointwise("add", x, y)
            up, down = pointwise("left_shift", y, bits), pointwise("right_shift", y, 32 - bits)
            y = pointwise("bitwise_xor", pointwise("bitwise_or", up, down), x)
        x = pointwise("add", x, schedule[group % 3])
        y = pointwise("add", y, pointwise("add", schedule[(group + 1) % 3], group))
    return x, y


def words(x: Node) -> Words:
    """The two halves of 64-bit integers."""
    x = cast(x, UINT64)
    return cast(pointwise("right_shift", x, 32), UINT32), cast(x, UINT32)


def joined(high: Node, low: Node) -> Node:
    """The inverse of :func:`words`."""
    shifted = pointwise("left_shift", cast(high, UINT64), 32)
    return pointwise("bitwise_or", shifted, cast(low, UINT64))
