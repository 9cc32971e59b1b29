"""Launches the kernels of a plan, with all that is known ahead already bound."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pyopencl as cl

from arrayctx.graph import Callee
from arrayctx.schedule.expr import Buffer
from arrayctx.schedule.kernel import Invocation, Kernel
from arrayctx.schedule.plan import Plan
from arrayctx.targets.base import Executable, Observer
from arrayctx.targets.opencl.builder import builder_for
from arrayctx.targets.opencl.devices import describe
from arrayctx.targets.opencl.listing import list_kernel
from arrayctx.targets.opencl.stream import Stream
from arrayctx.targets.report import KernelPlan, ProgramPlan, format_bytes


class DeviceCallee(Callee):
    """A callee that works on OpenCL buffers."""

    @abstractmethod
    def launch(
        self, stream: Stream, operands: Sequence[cl.Buffer], results: Sequence[cl.Buffer]
    ) -> cl.Event:
        """Enqueue the work that fills *results*."""

    @abstractmethod
    def source(self, stream: Stream) -> str:
        """The OpenCL C that it runs."""


class _Invoke(NamedTuple):
    plan: KernelPlan
    callee: DeviceCallee
    operands: list[int]
    results: list[int]

    def __call__(self, stream: Stream, slots: list[cl.Buffer]) -> cl.Event:
        return self.callee.launch(
            stream, [slots[k] for k in self.operands], [slots[k] for k in self.results]
        )


class _Launch(NamedTuple):
    plan: KernelPlan
    kernel: cl.Kernel
    workers: tuple[int]
    #: For each argument that changes from call to call: its position, and the slot that fills it.
    slots: list[tuple[int, int]]

    def __call__(self, stream: Stream, slots: list[cl.Buffer]) -> cl.Event:
        for position, slot in self.slots:
            self.kernel.set_arg(position, slots[slot])
        return cl.enqueue_nd_range_kernel(stream.queue, self.kernel, self.workers, (1,))


class OpenCLExecutable(Executable):
    """A call has a list of slots: its arguments, then new outputs, then temporaries."""

    def __init__(self, plan: Plan, stream: Stream, any_size: bool, observe: Observer) -> None:
        self._stream = stream
        self._builder = builder_for(stream.queue.context, stream.queue.device)
        listed = [
            list_kernel(kernel, any_size) for kernel in plan.kernels if isinstance(kernel, Kernel)
        ]
        self._built = self._builder.kernels([listing for listing, _ in listed])
        for built in self._built:
            observe("loopy", built.unit)

        new_outputs = [(each,) for each in dict.fromkeys(plan.outputs) if each not in plan.inputs]
        blocks = [*new_outputs, *plan.blocks]
        slots = [*((each,) for each in plan.inputs), *blocks]
        slot_of = {buffer: slot for slot, block in enumerate(slots) for buffer in block}
        self._sizes = [max(buffer.nbytes for buffer in block) for block in blocks]
        self._outputs = [slot_of[buffer] for buffer in plan.outputs]
        self._temporary_bytes = sum(self._sizes[len(new_outputs) :])

        self._launches: list[_Launch | _Invoke] = []
        generated = zip(self._built, listed, strict=True)
        for kernel in plan.kernels:
            if isinstance(kernel, Invocation):
                assert isinstance(kernel.callee, DeviceCallee)
                operands, results = (
                    [slot_of[b] for b in each] for each in (kernel.operands, kernel.results)
                )
                described = KernelPlan(kernel.callee.name, "a kernel of the user's")
                self._launches.append(_Invoke(described, kernel.callee, operands, results))
                continue
            built, (_, passed) = next(generated)
            described = KernelPlan(built.name, _describe(kernel))
            launch = _Launch(described, cl.Kernel(built.program, built.name), (kernel.workers,), [])
            for position, value in enumerate(passed):
                if isinstance(value, Buffer):
                    launch.slots.append((position, slot_of[value]))
                else:
                    launch.kernel.set_arg(position, np.int64(value))
            self._launches.append(launch)
        observe("source", self.plan().source)

    def __call__(self, arguments: Sequence[object]) -> Sequence[object]:
        stream = self._stream
        with stream.lock:
            slots = cast("list[cl.Buffer]", [*arguments, *map(stream.allocate, self._sizes)])
            for launch in self._launches:
                stream.launched(launch.plan, launch(stream, slots))
        return [slots[slot] for slot in self._outputs]

    def plan(self) -> ProgramPlan:
        distinct = {each.name: each for each in self._built}.values()
        helpers = [helper for each in distinct for helper in each.helpers]
        return ProgramPlan(
            describe(self._stream.queue.device),
            tuple(launch.plan for launch in self._launches),
            self._temporary_bytes,
            self._builder.source([each.source for each in distinct], helpers)
            + "".join(
                f"\n\n{each.callee.source(self._stream)}"
                for each in self._launches
                if isinstance(each, _Invoke)
            ),
        )


def _describe(kernel: Kernel) -> str:
    def total(buffers: list[Buffer]) -> str:
        names = ", ".join(buffer.name for buffer in buffers if buffer.name)
        size = format_bytes(sum(buffer.nbytes for buffer in buffers))
        return f"{len(buffers)} ({size}{': ' if names else ''}{names})"

    arrays = [buffer for buffer in kernel.buffers if buffer.space == "global"]
    read = total([buffer for buffer in arrays if buffer not in kernel.written])
    written = total([buffer for buffer in arrays if buffer in kernel.written])
    return (
        f"reads {read}, writes {written}, in {kernel.workers} work-item{'s' * (kernel.workers > 1)}"
    )
