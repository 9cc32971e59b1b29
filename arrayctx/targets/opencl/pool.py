"""The allocator that contexts use by default."""

from __future__ import annotations

import pyopencl as cl
from pyopencl.tools import ImmediateAllocator, MemoryPool

from arrayctx.targets.opencl.devices import is_cpu
from arrayctx.util.memory import PoolLimit


class BoundedPool(MemoryPool):
    """Reuses freed buffers, but releases them when it holds far more than is ever in use."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        super().__init__(ImmediateAllocator(queue, buffer_flags(queue.device)))
        self._limit = PoolLimit()

    def trim(self) -> None:
        """Release the free buffers if there are too many. This costs more than an allocation."""
        if self._limit.is_exceeded(self.active_bytes, self.managed_bytes):
            self.free_held()


def buffer_flags(device: cl.Device) -> int:
    """The flags for a new buffer. A CPU allocates at once, since a later failure crashes PoCL."""
    at_once = cl.mem_flags.ALLOC_HOST_PTR if is_cpu(device) else 0
    return cl.mem_flags.READ_WRITE | at_once
