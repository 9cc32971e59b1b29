"""The callee that launches a user's loopy kernel, once its sizes and dtypes are bound."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import cast

import loopy as lp
import numpy as np
import pyopencl as cl
import pyopencl.array

from arrayctx.core.dtypes import HostArray
from arrayctx.kernels.binding import Binding
from arrayctx.kernels.parallel import parallelized
from arrayctx.targets.opencl.devices import default_queue
from arrayctx.targets.opencl.executable import DeviceCallee
from arrayctx.targets.opencl.stream import IN_FLIGHT, Stream
from arrayctx.targets.opencl.target import OpenCLTarget


class LoopyCallee(DeviceCallee):
    """A user's kernel. Each result starts as a copy of the operand of its name, or as zeros."""

    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        self.name = binding.t_unit.default_entrypoint.name
        self.operands = tuple(binding.operands.values())
        self.results = tuple(binding.results.values())

    def source(self, stream: Stream) -> str:
        return _source(_executor(self.binding.t_unit, stream.queue))

    def launch(
        self, stream: Stream, operands: Sequence[cl.Buffer], results: Sequence[cl.Buffer]
    ) -> cl.Event:
        queue, binding = stream.queue, self.binding
        buffers = dict(zip(binding.operands, operands, strict=True))
        for (name, spec), buffer in zip(binding.results.items(), results, strict=True):
            if spec.nbytes and name in buffers:
                stream.copy(buffer, buffers[name], spec.nbytes)
            elif spec.nbytes:
                cl.enqueue_fill(queue, buffer, np.zeros(1, spec.dtype), spec.nbytes)
            buffers[name] = buffer
        arrays = {
            name: cl.array.Array(queue, spec.shape, spec.dtype, data=buffers[name])
            for name, spec in (binding.operands | binding.results).items()
        }
        run = _executor(binding.t_unit, queue)
        event: cl.Event = run(queue, allocator=stream.allocator, **arrays, **binding.sizes)[0]
        return event

    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        """Run it on the default OpenCL device, since loopy's C target cannot run every kernel."""
        target = _default_target()
        with target.stream.lock:
            results = [target.stream.allocate(spec.nbytes) for spec in self.results]
            buffers = cast(
                "list[cl.Buffer]", [*map(target.upload, map(np.asarray, operands)), *results]
            )
            self.launch(target.stream, buffers[: len(operands)], buffers[len(operands) :])
            return tuple(map(target.download, results, self.results))


@cache
def _default_target() -> OpenCLTarget:
    return OpenCLTarget(Stream(default_queue(), None, IN_FLIGHT))


def _executor(t_unit: lp.TranslationUnit, queue: cl.CommandQueue) -> lp.ExecutorBase:
    return _executor_on(t_unit, queue.context, bool(queue.device.type & cl.device_type.CPU))


@lru_cache(maxsize=512)
def _executor_on(t_unit: lp.TranslationUnit, context: cl.Context, on_cpu: bool) -> lp.ExecutorBase:
    return parallelized(t_unit, on_cpu).executor(context)


@lru_cache(maxsize=512)
def _source(executor: lp.ExecutorBase) -> str:
    """The OpenCL C of a kernel, which is the same for all sizes."""
    return str(lp.generate_code_v2(executor.t_unit).device_code())
