"""Asks Linux to back large buffers of a CPU device with huge pages, as NumPy does for its arrays.

That spares a stencil most of its TLB misses, and a new buffer most of its page faults.
"""

from __future__ import annotations

import ctypes
import mmap
import sys

import numpy as np
import pyopencl as cl

from arrayctx.targets.opencl.devices import is_cpu

#: Smaller buffers would hold at most one huge page.
MIN_BYTES = 1 << 22


class HugePages:
    """Gives the advice for the buffers of one queue."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._advised: set[tuple[int, int]] = set()

    @staticmethod
    def suit(device: cl.Device) -> bool:
        return sys.platform == "linux" and is_cpu(device)

    def advise(self, buffer: cl.MemoryObjectHolder, nbytes: int) -> None:
        """Give the advice once for each buffer, however often a pool hands it out."""
        key = buffer.int_ptr, nbytes
        if key in self._advised:
            return
        if len(self._advised) > 4096:
            self._advised.clear()
        self._advised.add(key)
        flags = cl.map_flags.READ
        mapped = cl.enqueue_map_buffer(
            self._queue, buffer, flags, 0, (1,), np.dtype(np.uint8), is_blocking=False
        )
        address: int = mapped[0].ctypes.data
        skipped = -address % mmap.PAGESIZE
        start, length = address + skipped, (nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
        # A refusal only leaves the pages small.
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE
        )
