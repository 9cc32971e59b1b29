"""The allocator that contexts use by default."""

from __future__ import annotations

import pyopencl as cl
from pyopencl.tools import ImmediateAllocator, MemoryPool

from arrayctx.util.memory import PoolLimit


class BoundedPool(MemoryPool):
    """Reuses freed buffers, but lets them go when it has far more than is ever in use."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        super().__init__(ImmediateAllocator(queue, buffer_flags(queue.device)))
        self._limit = PoolLimit()

    def trim(self) -> None:
        """Keep the bound. To do so in each allocation would cost more than the allocation."""
        if self._limit.is_exceeded(self.active_bytes, self.managed_bytes):
            self.free_held()


def buffer_flags(device: cl.Device) -> int:
    """A CPU's memory is taken at once. Put off to the first use, a refusal crashes PoCL."""
    at_once = cl.mem_flags.ALLOC_HOST_PTR if device.type & cl.device_type.CPU else 0
    return cl.mem_flags.READ_WRITE | at_once
