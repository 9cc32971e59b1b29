"""The lazy OpenCL context."""

from __future__ import annotations

from typing import Unpack

import pyopencl as cl
import pyopencl.array

from arrayctx.backends.cl_array import TaggableCLArray
from arrayctx.backends.opencl import PyOpenCLArrayContext
from arrayctx.core.spec import ArraySpec
from arrayctx.driver.faults import verified
from arrayctx.driver.options import LazyOptions
from arrayctx.frozen import FrozenArray
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.compiler import TraceCallback
from arrayctx.lazy.context import LazyArrayContext
from arrayctx.namespace.standard import Device
from arrayctx.targets.opencl.devices import describe
from arrayctx.targets.opencl.pool import BoundedPool
from arrayctx.targets.opencl.stream import IN_FLIGHT, Allocator, Stream
from arrayctx.targets.opencl.target import OpenCLTarget, ScheduleName
from arrayctx.targets.profiling import Profile, report_of


class LazyOpenCLArrayContext(LazyArrayContext):
    """Fuses graphs into kernels, generates them through loopy, and runs them with OpenCL.

    :param queue: an in-order command queue.
    :param allocator: gives device memory for a number of bytes.
    :param use_memory_pool: whether to allocate from a new pool, which is the default unless
        there is an *allocator*.
    :param compile_trace_callback: is called as ``callback(what, stage, ir)`` after each stage.
    :param profile_kernels: whether to time each kernel, for :meth:`profile`.
    :param schedule: arranges loops for a ``"cpu"`` or a ``"gpu"``, whatever the device is.
    """

    array_types: tuple[type, ...] = (LazyArray, TaggableCLArray, FrozenArray)

    def __init__(
        self,
        queue: cl.CommandQueue,
        allocator: Allocator | None = None,
        *,
        use_memory_pool: bool | None = None,
        compile_trace_callback: TraceCallback | None = None,
        profile_kernels: bool = False,
        schedule: ScheduleName | None = None,
        **options: Unpack[LazyOptions],
    ) -> None:
        if allocator is not None and use_memory_pool:
            raise TypeError("pass either an allocator or use_memory_pool=True, not both")
        stream = self._stream = Stream(queue, allocator, IN_FLIGHT)
        if allocator is None and use_memory_pool is not False:
            stream.allocator = BoundedPool(queue)
        if profile_kernels:
            stream.start_profiling()
            options.setdefault("host_work", 0)
        target = OpenCLTarget(stream, schedule=schedule, fast_math=options.get("fast_math", False))
        super().__init__(target, compile_trace_callback, options)
        self.queue, self.context, self.allocator = queue, queue.context, stream.allocator
        self.profile_kernels = profile_kernels
        # Frozen arrays are eager arrays, which may be strided or live on another queue.
        self._eager = PyOpenCLArrayContext(queue, stream.allocate, schedule=schedule)

    @property
    def device_name(self) -> str:
        return describe(self.queue.device)

    @property
    def _device(self) -> Device:
        return self.queue.device

    def profile(self, *, reset: bool = False) -> Profile:
        """The time that each kernel has taken so far. Print it for a table.

        The context must have been made with ``profile_kernels=True``. With *reset*, the times then
        start from zero again.
        """
        return report_of(self._stream.profiler, reset, self._pipeline.target.roofline)

    def _is_clone(self, other: LazyArrayContext) -> bool:
        return super()._is_clone(other) and getattr(other, "queue", None) is self.queue

    def _frozen(self, buffer: object, spec: ArraySpec) -> TaggableCLArray:
        return self._eager._from_tracer(buffer, spec)

    def _unfrozen(self, array: object) -> tuple[object, ArraySpec]:
        if not isinstance(array, FrozenArray | cl.array.Array) or getattr(array, "queue", None):
            raise self._foreign(array)
        plain = self._eager._plain(self._eager._thaw(array))
        return verified(plain._storage.buffer), getattr(array, "spec", plain.spec)
