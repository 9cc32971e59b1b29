"""Builds and launches the kernels that measure the roofline, on an OpenCL device."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyopencl as cl

from arrayctx.codegen.functions import C_TYPES
from arrayctx.core.dtypes import FLOAT32, FLOAT64, DType
from arrayctx.targets import roofline
from arrayctx.targets.opencl.builder import Builder
from arrayctx.targets.opencl.devices import is_cpu, limits_of, vector_bytes_of
from arrayctx.targets.opencl.pool import buffer_flags
from arrayctx.targets.opencl.stream import Stream
from arrayctx.targets.roofline import COMPUTE, FLOPS_PER_TRIP, READ, WRITE, Run

#: On a CPU each work-item has a block of the arrays. Elsewhere, neighbours take neighbours.
_ENTRY = f"""
__kernel void probe(__global Words *memory, int length, int in_blocks, int kind, int times)
{{
    int item = get_global_id(0), items = get_global_size(0), share = length / items;
    if (kind == {COMPUTE})
        multiply_add((__global Reals *)memory + 3 * item, times);
    else if (in_blocks)
        sweep(memory + 3 * item * share, share, 0, share, 1, times, kind == {WRITE});
    else
        sweep(memory, length, item, length, items, times, kind == {WRITE});
}}
"""
#: This many groups of this size fill a GPU's compute unit, and all run at once.
_GROUP_SIZE, _GROUPS_PER_UNIT = 256, 4


class OpenCLProbes:
    """The probes bypass the stream, so they enter neither its profile nor its memory pool."""

    def __init__(self, stream: Stream, builder: Builder) -> None:
        self._stream, self._builder, device = stream, builder, stream.queue.device
        self._is_cpu = is_cpu(device)
        self._vector_bytes = vector_bytes_of(device) if self._is_cpu else 16
        self._group = 1 if self._is_cpu else min(_GROUP_SIZE, limits_of(device).group_size)
        groups = device.max_compute_units * (1 if self._is_cpu else _GROUPS_PER_UNIT)
        self._items = groups * self._group

    def sweeps(self, nbytes: int) -> tuple[Run, Run]:
        nbytes = min(nbytes, self._stream.queue.device.max_mem_alloc_size // 2)
        length = nbytes // (3 * self._vector_bytes)
        if self._is_cpu:
            length = (length // self._items | 1) * self._items
        memory = self._vectors(3 * length, FLOAT32)
        run = partial(self._run, self._kernel(FLOAT32), memory, length, memory.size)
        return partial(run, READ), partial(run, WRITE)

    def multiply_add(self, dtype: DType) -> Run:
        memory = self._vectors(3 * self._items, dtype)
        flops = FLOPS_PER_TRIP * self._items * self._vector_bytes // dtype.itemsize
        return partial(self._run, self._kernel(dtype), memory, 0, flops, COMPUTE)

    def _run(
        self, kernel: cl.Kernel, memory: cl.Buffer, length: int, amount: int, kind: int, times: int
    ) -> int:
        kernel.set_args(memory, *map(np.int32, [length, self._is_cpu, kind, times]))
        cl.enqueue_nd_range_kernel(
            self._stream.queue, kernel, (self._items,), (self._group,)
        ).wait()
        return amount

    def _kernel(self, dtype: DType) -> cl.Kernel:
        self._stream.prepare_to_build()
        words, lanes = self._vector_bytes // 4, self._vector_bytes // dtype.itemsize
        source = roofline.source(f"uint{words}", f"{C_TYPES[dtype]}{lanes}", "__global", _ENTRY)
        extension = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" * (dtype == FLOAT64)
        return cl.Kernel(self._builder.program(extension + source), "probe")

    def _vectors(self, count: int, dtype: DType) -> cl.Buffer:
        queue, nbytes = self._stream.queue, count * self._vector_bytes
        try:
            memory = cl.Buffer(queue.context, buffer_flags(queue.device), nbytes)
            cl.enqueue_fill_buffer(queue, memory, np.array(0.5, dtype), 0, nbytes).wait()
        except cl.MemoryError as error:
            raise MemoryError(f"no room on the device to measure its bandwidth: {error}") from None
        return memory
