"""The OpenCL target: its transfers, its passes, and how it schedules and caches programs."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Literal, TypeAlias

import numpy as np
import pyopencl as cl

from arrayctx.core.dtypes import DType, HostArray
from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Node
from arrayctx.graph.digest import digest
from arrayctx.loops.cpu import CPUSchedule
from arrayctx.loops.gpu import GPUSchedule
from arrayctx.rewrite import Pass, RuleSet, layouts
from arrayctx.schedule.layouts import Layout, copy_nest
from arrayctx.schedule.offloading import offloaded
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.plan import Plan, make_plan
from arrayctx.schedule.regions import LoopSchedule
from arrayctx.targets.base import BuildOptions, Executable, Observer, Target
from arrayctx.targets.compiled_plan import CompiledPlan, callees
from arrayctx.targets.expansion import Expansion
from arrayctx.targets.native import machine
from arrayctx.targets.opencl.builder import builder_for
from arrayctx.targets.opencl.devices import has_float64, is_cpu, limits_of, vector_bytes_of
from arrayctx.targets.opencl.executable import OpenCLExecutable
from arrayctx.targets.opencl.launches import Launch, build_kernels
from arrayctx.targets.opencl.precision import (
    require_single_precision,
    rounds_correctly,
    warn_of_rounding,
)
from arrayctx.targets.opencl.probes import OpenCLProbes
from arrayctx.targets.opencl.stream import Memory, Stream
from arrayctx.targets.persistence import persistent
from arrayctx.targets.roofline import Probes
from arrayctx.targets.single_precision import DoublesOnHost, is_double
from arrayctx.targets.strided import Strided

ScheduleName: TypeAlias = Literal["cpu", "gpu"]


class OpenCLTarget(Target[Memory | None]):
    """The device behind a stream. A buffer is OpenCL memory, or None if it has no entries.

    With *any_size*, kernels take their extents as arguments, so a new shape builds nothing.
    The *schedule* is by default the one for the device's type.
    """

    def __init__(
        self,
        stream: Stream,
        any_size: bool = False,
        schedule: ScheduleName | None = None,
        fast_math: bool = False,
    ) -> None:
        device = stream.queue.device
        self.stream, self._builder = stream, builder_for(stream.queue.context, device, fast_math)
        self._options = ScheduleOptions(any_size, has_float64=has_float64(device))
        self._warns_of_rounding = not (fast_math or rounds_correctly(device))
        self._arrange: LoopSchedule
        if _schedule_for(device, schedule) == "gpu":
            self._arrange = gpu = GPUSchedule(limits_of(device), any_size)
            self._options = replace(self._options, max_arguments=gpu.max_arguments)
        else:
            vector_bytes = vector_bytes_of(device)
            self._arrange = CPUSchedule(device.max_compute_units, any_size, vector_bytes)
            if not any_size:
                cores, cache = device.max_compute_units, machine.cache_bytes()
                self._options = replace(
                    self._options, packs_operands=True, cache_bytes=cache, cores=cores
                )

    @property
    def sums_by_rows(self) -> bool:
        return True

    @property
    def can_offload(self) -> bool:
        return True

    def passes(self) -> dict[str, Pass]:
        passes: dict[str, Pass] = {}
        if isinstance(self._arrange, GPUSchedule):
            passes["expand for a GPU"] = Expansion(for_gpu=True)
        if not self._options.any_size:  # What is worth expanding or laying out depends on sizes.
            passes |= {"expand": Expansion(), "layout": RuleSet(layouts.RULES)}
        return passes

    def upload(self, array: HostArray) -> Memory | None:
        return self.upload_all([array])[0]

    def download(self, buffer: Memory | None, spec: ArraySpec) -> HostArray:
        return self.download_all([buffer], [spec])[0]

    def download_part(self, buffer: Memory | None, spec: ArraySpec, part: Strided) -> HostArray:
        assert buffer is not None
        rows, packed = part.packed()
        return packed.copied_from(self.stream.read_rows(buffer, spec.dtype, rows))

    def upload_all(self, arrays: Sequence[HostArray]) -> list[Memory | None]:
        buffers = [self.stream.allocate(each.nbytes) for each in arrays]
        pairs = zip(buffers, arrays, strict=True)
        sources = [(to, x) for to, x in pairs if to is not None]
        _wait_for([self.stream.start_transfer(to, x, x.nbytes) for to, x in sources])
        return buffers

    def download_all(
        self, buffers: Sequence[Memory | None], specs: Sequence[ArraySpec]
    ) -> list[HostArray]:
        arrays = [np.empty(spec.shape, spec.dtype) for spec in specs]
        pairs = zip(arrays, buffers, strict=True)
        copies = [(to, buffer) for to, buffer in pairs if to.size and buffer is not None]
        _wait_for([self.stream.start_transfer(to, buffer, to.nbytes) for to, buffer in copies])
        return arrays

    def duplicate(self, buffer: Memory | None, spec: ArraySpec) -> Memory | None:
        copy = self.stream.allocate(spec.nbytes)
        if copy is not None and buffer is not None:
            self.stream.copy(copy, buffer, spec.nbytes)
        return copy

    def release_memory(self) -> None:
        self.stream.release_memory()

    def wait(self, buffers: Iterable[Memory | None]) -> None:
        self.stream.finish()

    def build(
        self, graph: Graph, inputs: Sequence[Node], observe: Observer, options: BuildOptions
    ) -> Executable[Memory | None]:
        self.stream.prepare_to_build()
        device = self.stream.queue.device
        if self._warns_of_rounding:
            self._warns_of_rounding = not warn_of_rounding(graph, device)
        build = partial(self._build, observe=observe, options=options)
        if self._options.has_float64 or not any(map(is_double, graph.all_nodes)):
            return build(graph, inputs)
        require_single_precision(graph, device)
        return DoublesOnHost(graph, inputs, self, build)

    def _build(
        self, graph: Graph, inputs: Sequence[Node], observe: Observer, options: BuildOptions
    ) -> Executable[Memory | None]:
        scheduling = replace(self._options, donated=options.donated)

        def make() -> CompiledPlan[Launch]:
            offload = offloaded if options.offload else None
            plan = make_plan(
                graph, inputs, self._arrange, scheduling, options.memory_limit, offload
            )
            observe("scheduled", plan)
            return build_kernels(plan, graph.all_nodes, self._builder, scheduling, observe)

        def key() -> object:
            memory = options.memory_limit, options.offload
            settings = scheduling, self._arrange, memory, self._builder.fast_math
            return digest(graph, inputs), settings, _identity(self.stream.queue.device)

        # The machine code is left to the driver's cache or PyOpenCL's, which know it by its source.
        # Asking PoCL for a binary would compile every kernel a second time.
        compiled = persistent(options.disk, key, make)
        observe("source", compiled.source)
        return OpenCLExecutable(compiled, self._builder, self.stream, callees(graph.all_nodes))

    def probes(self) -> Probes:
        return OpenCLProbes(self.stream, self._builder)

    def build_copy(
        self, shape: Shape, dtype: DType, to: Layout, source: Layout
    ) -> Executable[Memory | None]:
        """A program that takes two buffers, and copies a window on the second into the first."""
        nest, buffers = copy_nest(shape, dtype, to, source)
        plan = Plan.of(self._arrange(nest), buffers, [])
        compiled = build_kernels(plan, (), self._builder, self._options, lambda *_: None)
        return OpenCLExecutable(compiled, self._builder, self.stream)


@cache
def _identity(device: cl.Device) -> tuple[object, ...]:
    """What the code for *device* depends on."""
    versions = map(importlib.metadata.version, ["loopy", "pyopencl"])
    driver = device.platform.version, device.driver_version
    return device.name, *driver, device.max_compute_units, *versions


def _wait_for(events: Sequence[cl.Event]) -> None:
    """Wait for the last event first, so that the host sleeps only once."""
    for event in reversed(events):
        event.wait()


def _schedule_for(device: cl.Device, wanted: ScheduleName | None) -> ScheduleName:
    if wanted is None:
        return "cpu" if is_cpu(device) else "gpu"
    if wanted not in ("cpu", "gpu"):
        raise ValueError(
            f"schedule must be 'cpu', 'gpu', or None to go by the device's type, not {wanted!r}"
        )
    return wanted
