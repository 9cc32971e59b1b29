"""How much memory a pool may keep, and whether the process may take more."""

from __future__ import annotations

import sys

import numpy as np

#: A pool may always keep this many bytes.
MIN_POOL_BYTES = 1 << 26
#: Under a limit on address space, this much is kept free, since a compiler that runs out aborts.
RESERVE = 1 << 27


class PoolLimit:
    """Lets a memory pool hold twice the most bytes that were ever in use at once.

    A steady loop stays within that, and so allocates nothing. A program whose arrays have ever new
    sizes exceeds it, and then the pool is emptied.
    """

    def __init__(self) -> None:
        self._peak = 0

    def is_exceeded(self, in_use: int, total: int) -> bool:
        """Whether a pool of *total* bytes, with some *in_use*, should free its unused blocks."""
        self._peak = max(self._peak, in_use)
        return total > 2 * self._peak + MIN_POOL_BYTES


def has_room_for(nbytes: int, spare: int = RESERVE) -> bool:
    """Whether ``ulimit -v`` and ``ulimit -d`` let this process take *nbytes* and *spare* more."""
    if sys.platform == "win32":
        return True
    import resource  # Windows lacks it.

    limits = (resource.getrlimit(each)[0] for each in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if all(each == resource.RLIM_INFINITY for each in limits):
        return True
    # Freed memory may lie in the heap in small pieces, which serve for the spare bytes too.
    return _can_take([nbytes + spare]) or _can_take([nbytes, *[spare // 64] * 64])


def _can_take(sizes: list[int]) -> bool:
    try:
        return bool([np.empty(each, np.uint8) for each in sizes])
    except MemoryError:
        return False
