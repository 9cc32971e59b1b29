"""A command queue, the memory that its kernels use, and the launches still in flight."""

from __future__ import annotations

import gc
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TypeAlias, cast

import numpy as np
import pyopencl as cl
import pyopencl.tools

from arrayctx.core.dtypes import DType, HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.targets.opencl.devices import describe, is_cpu, require_driver
from arrayctx.targets.opencl.huge_pages import MIN_BYTES, HugePages
from arrayctx.targets.opencl.pocl import pin_pool, prepare
from arrayctx.targets.opencl.pool import BoundedPool, buffer_flags
from arrayctx.targets.profiling import Profiler
from arrayctx.targets.report import KernelPlan
from arrayctx.targets.strided import Rows
from arrayctx.util import forks
from arrayctx.util.memory import RESERVE, has_room_for
from arrayctx.util.tables import format_bytes

Memory: TypeAlias = cl.MemoryObjectHolder | cl.SVMPointer
Allocator: TypeAlias = Callable[[int], Memory | None]

#: How many launches may be in flight unless the user says otherwise.
IN_FLIGHT = 32
#: The limits of the process and of the pool are checked each time that this many bytes have been
#: allocated. So each buffer that is large enough for huge pages goes through that check.
_CHECKED_BYTES = MIN_BYTES
_AT_LIMIT = "the process has reached its limit (see `ulimit -v`)"


class Stream:
    """An in-order queue with its allocator.

    Work runs in the order in which it is enqueued, so freed memory can be reused at once. At most
    *in_flight* launches are pending at a time, unless that is None.
    """

    def __init__(
        self, queue: cl.CommandQueue, allocator: Allocator | None, in_flight: int | None
    ) -> None:
        if not isinstance(queue, cl.CommandQueue):
            raise TypeError(
                f"queue must be a pyopencl.CommandQueue, not a {type(queue).__name__}. "
                "create_array_context() makes one for you."
            )
        if not (allocator is None or callable(allocator)):
            raise TypeError(
                "allocator must be a function of a number of bytes, such as a "
                f"pyopencl.tools.MemoryPool, not {allocator!r}"
            )
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise ValueError("an array context needs an in-order command queue")
        require_driver(queue.device)
        prepare(queue.device)
        self._is_pinned = pin_pool(queue.device, allocator)
        self.queue, self.allocator, self.in_flight = queue, allocator, in_flight
        #: Held from setting a kernel's arguments until it is enqueued.
        self.lock = threading.RLock()
        self._events: deque[cl.Event] = deque()
        self.profiler: Profiler | None = None
        self._scratch: list[Memory | None] = []
        self._scratch_sizes: list[int] = []
        self._pages = HugePages(queue) if HugePages.suit(queue.device) else None
        self._largest = queue.device.max_mem_alloc_size
        self._is_cpu, self._unchecked = is_cpu(queue.device), 0
        self._flags = buffer_flags(queue.device)

    @cached_property
    def side_queue(self) -> cl.CommandQueue:
        """A second queue, for the transfers that overlap kernels."""
        return cl.CommandQueue(self.queue.context, self.queue.device)

    def start_profiling(self) -> None:
        if not self.queue.properties & cl.command_queue_properties.PROFILING_ENABLE:
            raise ValueError(
                "profile_kernels=True needs a queue that was made with "
                "properties=pyopencl.command_queue_properties.PROFILING_ENABLE"
            )
        self.profiler = Profiler()

    def allocate(self, nbytes: int) -> Memory | None:
        """New memory, or None for no bytes, which OpenCL cannot allocate."""
        forks.OPENCL.require()
        if nbytes == 0:
            return None
        if nbytes > self._largest:
            raise self._out_of_memory(
                nbytes, f"its largest buffer has {format_bytes(self._largest)}"
            )
        self._unchecked += nbytes
        if self._unchecked < _CHECKED_BYTES:
            return self._take(nbytes)
        if self._is_cpu and not self._make_room(nbytes):
            raise self._out_of_memory(nbytes, _AT_LIMIT)
        memory, self._unchecked = self._take(nbytes), 0
        if isinstance(self.allocator, BoundedPool):
            self.allocator.trim()
        if nbytes >= MIN_BYTES and self._pages and isinstance(memory, pyopencl.tools.PooledBuffer):
            self._pages.advise(memory, nbytes)
        return memory

    def scratch(self, sizes: Sequence[int]) -> Sequence[Memory | None]:
        """Reused blocks of at least these sizes. The caller must hold the lock while using them."""
        forks.OPENCL.require()
        for position, size in enumerate(sizes):
            if position == len(self._scratch):
                self._scratch.append(None)
                self._scratch_sizes.append(0)
            if self._scratch_sizes[position] < size:
                self._scratch[position] = self.allocate(size)
                self._scratch_sizes[position] = size
        return self._scratch

    def copy(self, to: Memory, source: Memory, nbytes: int) -> None:
        """Enqueue a copy of the first *nbytes* of *source*."""
        if isinstance(to, cl.SVMPointer) == isinstance(source, cl.SVMPointer):
            pair = cast("tuple[cl.Buffer, cl.Buffer]", (to, source))
            cl.enqueue_copy(self.queue, *pair, byte_count=nbytes)
        elif isinstance(to, cl.SVMPointer):
            self.copy(to.as_buffer(self.queue.context), source, nbytes)
        elif isinstance(source, cl.SVMPointer):
            self.copy(to, source.as_buffer(self.queue.context), nbytes)

    def start_transfer(
        self,
        to: Memory | HostArray,
        source: Memory | HostArray,
        nbytes: int,
        after: cl.Event | None = None,
    ) -> cl.Event:
        """Start to copy *nbytes* between the host and the device, whose memory may be longer.

        If *after* is given, the copy runs on the :attr:`side_queue`, and waits for only that event.
        """
        forks.OPENCL.require()
        given = source
        if isinstance(source, np.ndarray):
            source = _as_source(source, to)
        pair = cast("tuple[cl.SVMPointer, cl.SVMPointer]", (to, source))
        queue, events = (self.queue, None) if after is None else (self.side_queue, [after])
        if isinstance(to, cl.SVMPointer) or isinstance(source, cl.SVMPointer):
            event = cl.enqueue_copy(
                queue, *pair, wait_for=events, is_blocking=False, byte_count=nbytes
            )
            if source is not given:  # This event would not keep our temporary array alive.
                event.wait()
            return event
        return cl.enqueue_copy(queue, *pair, wait_for=events, is_blocking=False)

    def read(self, source: Memory, spec: ArraySpec) -> HostArray:
        """Wait for *source*, and copy it to the host."""
        array = np.empty(spec.shape, spec.dtype)
        if array.size:
            self.start_transfer(array, source, array.nbytes).wait()
        return array

    def read_rows(self, source: Memory, dtype: DType, rows: Rows) -> HostArray:
        """Wait for *source*, and copy some of it to the host."""
        forks.OPENCL.require()
        array, size = np.empty((rows.number, rows.length), dtype), dtype.itemsize
        if isinstance(source, cl.SVMPointer):
            source = source.as_buffer(self.queue.context)
        buffer = cast(cl.Buffer, source)
        if rows.number == 1:
            cl.enqueue_copy(self.queue, array, buffer, src_offset=size * rows.start)
        else:
            cl.enqueue_copy(  # type: ignore[call-overload]  # Its stub misnames buffer_origin.
                self.queue,
                array,
                buffer,
                buffer_origin=(size * rows.start, 0),
                host_origin=(0, 0),
                region=(size * rows.length, rows.number),
                buffer_pitches=(size * rows.pitch,),
                host_pitches=(size * rows.length,),
            )
        return array

    def write(self, to: Memory, array: HostArray) -> None:
        """Copy *array* to the device, and wait for that."""
        if array.size:
            self.start_transfer(to, array, array.nbytes).wait()

    def release_memory(self) -> None:
        """Free the scratch blocks, and all that the allocator keeps if it is a pool."""
        with self.lock:
            self.finish()
            self._scratch, self._scratch_sizes = [], []
            self._free_held()

    def prepare_to_build(self) -> None:
        """Make room for the driver's compiler, which hangs or aborts if it runs out of memory."""
        forks.OPENCL.require()
        if not (self._make_room(3 * RESERVE) or has_room_for(0, RESERVE // 2)):
            raise MemoryError(f"cannot build an OpenCL program: {_AT_LIMIT}")

    def launched(self, kernel: KernelPlan, event: cl.Event) -> None:
        """Record a launch, and wait for an earlier one if too many are in flight."""
        if self.profiler:
            self.profiler.record(kernel, partial(_seconds, event))
        if self.in_flight is None:
            return
        self._events.append(event)
        if len(self._events) > self.in_flight:
            # Waking up costs more than a launch, so wait for half of them at once.
            while len(self._events) > self.in_flight // 2:
                event = self._events.popleft()
            event.wait()

    def finish(self) -> None:
        """Block until all that was enqueued is done."""
        forks.OPENCL.require()
        self.queue.finish()

    def _take(self, nbytes: int) -> Memory | None:
        try:
            if self.allocator is None:
                return cl.Buffer(self.queue.context, self._flags, nbytes)
            return self.allocator(nbytes)
        except cl.Error as error:
            raise self._out_of_memory(nbytes, str(error)) from None

    def _free_held(self) -> None:
        if not self._is_pinned:
            getattr(self.allocator, "free_held", lambda: None)()

    def _make_room(self, nbytes: int) -> bool:
        """Free unused memory if there is no room for *nbytes*, and return whether there now is."""
        if has_room_for(nbytes):
            return True
        gc.collect()
        self.finish()
        self._free_held()
        return has_room_for(nbytes)

    def _out_of_memory(self, nbytes: int, reason: str) -> MemoryError:
        device = describe(self.queue.device)
        return MemoryError(
            f"cannot allocate {format_bytes(nbytes)} ({nbytes} bytes) on {device}: {reason}"
        )


def _as_source(array: HostArray, to: Memory | HostArray) -> HostArray:
    """PyOpenCL copies to shared virtual memory only from an array that it could write to."""
    contiguous = np.ascontiguousarray(array)
    refused = isinstance(to, cl.SVMPointer) and not contiguous.flags.writeable
    return contiguous.copy() if refused else contiguous


def _seconds(event: cl.Event) -> float:
    event.wait()
    return 1e-9 * (event.profile.end - event.profile.start)
