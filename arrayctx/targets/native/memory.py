"""Host memory for a program's buffers. Large blocks are reused, since fresh pages are slow."""

from __future__ import annotations

import itertools
import math
import weakref
from collections import deque
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.util.memory import PoolLimit
from arrayctx.util.tables import format_bytes

#: The memory of an array. A pooled block is in use for as long as its one ``memoryview`` lives, so
#: no other view of the block may be kept.
Memory: TypeAlias = bytearray | memoryview
_Block: TypeAlias = NDArray[np.uint8]

#: Smaller buffers come from Python's allocator, which is quicker.
MIN_POOLED = 1 << 14
#: A block has one of this many sizes between two powers of two.
SIZES_PER_DOUBLING = 8
#: Blocks start at different cache lines of a page, or arrays that are read side by side would
#: compete for the same sets of the cache.
LINE, PAGE, STAGGER = 64, 4096, 9


class Pool:
    """Hands out blocks of memory, and takes each back when its ``memoryview`` is dropped.

    Any thread may use the pool, and the garbage collector may return a block in the middle of any
    line. So it has no lock, and a block changes hands in one atomic operation.
    """

    def __init__(self) -> None:
        #: The bytes of all its blocks, in use or free.
        self.managed_bytes = 0
        self._free: dict[int, list[_Block]] = {}
        self._lent: dict[int, tuple[weakref.ref[memoryview], _Block]] = {}
        #: The callback of a weak reference only appends here. Python code there would swallow
        #: a Ctrl-C.
        self._returned: deque[weakref.ref[memoryview]] = deque()
        self._limit = PoolLimit()
        self._lines = itertools.count(0, STAGGER)

    def allocate(self, nbytes: int) -> Memory:
        """At least *nbytes* of memory, with any contents."""
        if nbytes < MIN_POOLED:
            return bytearray(nbytes)
        size = nbytes + -nbytes % ((1 << (nbytes.bit_length() - 1)) // SIZES_PER_DOUBLING)
        self._take_back()
        try:
            block = self._free[size].pop()
        except (KeyError, IndexError):
            block = self._grow(size, nbytes)
        memory = block.data
        reference = weakref.ref(memory, self._returned.append)
        self._lent[id(reference)] = reference, block
        return memory

    def release(self) -> None:
        """Free the blocks that are not in use."""
        self._take_back()
        self.managed_bytes -= self._free_bytes()
        self._free = {}

    def _take_back(self) -> None:
        while self._returned:
            try:
                block = self._lent.pop(id(self._returned.popleft()))[1]
            except LookupError:  # Another thread was quicker, or Ctrl-C cut the loan short.
                continue
            self._free.setdefault(block.size, []).append(block)

    def _free_bytes(self) -> int:
        return sum(size * len(blocks) for size, blocks in self._free.copy().items())

    def _grow(self, size: int, needed: int) -> _Block:
        total = self.managed_bytes + size
        if self._limit.is_exceeded(total - self._free_bytes(), total):
            self.release()
        try:
            whole = np.empty(size + PAGE, np.uint8)
        except (MemoryError, ValueError):  # NumPy takes a size beyond 63 bits for a ValueError.
            self._limit = PoolLimit()
            if not self._free:
                raise MemoryError(
                    f"cannot allocate {format_bytes(needed)} ({needed} bytes) on the host"
                ) from None
            self.release()
            return self._grow(size, needed)
        self.managed_bytes += size
        start = (LINE * next(self._lines) - whole.ctypes.data) % PAGE
        return whole[start : start + size]


class Scratch:
    """Blocks for temporaries, which serve one call at a time, of any program."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._blocks: list[Memory] = []
        self._last_sizes: Sequence[int] = ()

    def blocks(self, sizes: Sequence[int]) -> list[Memory]:
        """A block of at least each of the *sizes*. The list may go on beyond those."""
        if sizes is not self._last_sizes:
            self._blocks += [bytearray() for _ in sizes[len(self._blocks) :]]
            for position, size in enumerate(sizes):
                if len(self._blocks[position]) < size:
                    self._blocks[position] = self._pool.allocate(size)
            self._last_sizes = sizes
        return self._blocks


def as_array(memory: Memory, spec: ArraySpec) -> HostArray:
    """The entries in *memory*, not copied. The caller keeps *memory* while it uses them."""
    return np.frombuffer(memory, spec.dtype, math.prod(spec.shape)).reshape(spec.shape)


class _Loan:
    """The base of a NumPy array. It keeps the ``memoryview`` that the pool and donation watch."""

    def __init__(self, memory: Memory, interface: dict[str, object]) -> None:
        self._memory, self.__array_interface__ = memory, interface


def lent(memory: Memory, spec: ArraySpec, writeable: bool) -> HostArray:
    """The entries in *memory*, not copied, as an array that keeps *memory* in use."""
    interface = as_array(memory, spec).__array_interface__
    return np.asarray(_Loan(memory, interface | {"data": (interface["data"][0], not writeable)}))


def borrowed(array: HostArray) -> Memory | None:
    """The memory of *array*, if kernels can read it as it is.

    No other memory is read-only, and that is how the target knows not to overwrite it.
    """
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        return None
    return array.reshape(-1).view(np.uint8).data.toreadonly()
