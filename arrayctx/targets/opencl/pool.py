"""The allocator that contexts use by default."""

from __future__ import annotations

import pyopencl as cl
from pyopencl.tools import ImmediateAllocator, MemoryPool, PooledBuffer

from arrayctx.util.memory import HoardLimit


class BoundedPool(MemoryPool):
    """Reuses freed buffers, but lets them go when it has far more than is ever in use."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        super().__init__(ImmediateAllocator(queue, buffer_flags(queue.device)))
        self._limit, self._known_bytes = HoardLimit(), 0

    def __call__(self, size: int) -> PooledBuffer:
        buffer = self.allocate(size)
        if self.managed_bytes != self._known_bytes:
            if self._limit.is_exceeded(self.active_bytes, self.managed_bytes):
                self.free_held()
            self._known_bytes = self.managed_bytes
        return buffer


def buffer_flags(device: cl.Device) -> int:
    """A CPU's memory is taken at once. Put off to the first use, a refusal crashes PoCL."""
    at_once = cl.mem_flags.ALLOC_HOST_PTR if device.type & cl.device_type.CPU else 0
    return cl.mem_flags.READ_WRITE | at_once
