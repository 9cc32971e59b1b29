"""Launches the kernels of a blueprint, with all that is known ahead already bound."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias, cast

import numpy as np
import pyopencl as cl

from arrayctx.graph.primitives import Callee
from arrayctx.targets.base import Argument, Executable
from arrayctx.targets.blueprint import Blueprint, Invoke
from arrayctx.targets.opencl.builder import Builder
from arrayctx.targets.opencl.devices import describe
from arrayctx.targets.opencl.launches import Launch
from arrayctx.targets.opencl.stream import Memory, Stream
from arrayctx.targets.report import ProgramPlan

_Starter: TypeAlias = Callable[[list[cl.Buffer]], cl.Event]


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


class OpenCLExecutable(Executable[Memory | None]):
    def __init__(
        self,
        blueprint: Blueprint[Launch],
        builder: Builder,
        stream: Stream,
        callees: Sequence[Callee] = (),
    ) -> None:
        self._blueprint, self._stream, self._callees = blueprint, stream, callees
        starters = [
            _launcher(step, builder, stream)
            if isinstance(step, Launch)
            else _invoker(step, callees[step.callee], stream)
            for step in blueprint.steps
        ]
        self._steps = list(zip(blueprint.kernels, starters, strict=True))

    def __call__(self, arguments: Sequence[Argument[Memory | None]]) -> Sequence[Memory | None]:
        stream, blueprint = self._stream, self._blueprint
        with stream.lock:
            outputs = map(stream.allocate, blueprint.output_sizes)
            slots = cast(
                "list[cl.Buffer]", [*arguments, *outputs, *stream.scratch(blueprint.scratch_sizes)]
            )
            for plan, start in self._steps:
                stream.launched(plan, start(slots))
        return [slots[slot] for slot in blueprint.outputs]

    def plan(self) -> ProgramPlan:
        sources = [x.source(self._stream) for x in self._callees if isinstance(x, DeviceCallee)]
        return self._blueprint.report(describe(self._stream.queue.device), sources)


def _launcher(step: Launch, builder: Builder, stream: Stream) -> _Starter:
    kernel = cl.Kernel(builder.program(step.program), step.entry)
    # set_arg takes 11 microseconds to find out that a number is no buffer.
    set_number = getattr(kernel, "_set_arg_buf", kernel.set_arg)
    for position, size in step.sizes:
        if size is None:
            kernel.set_arg(position, None)
        else:
            set_number(position, np.int64(size))
    bindings = [
        (set_number if number else kernel.set_arg, at, slot) for at, slot, number in step.slots
    ]
    queue = stream.queue
    items, group = (step.workers * step.group_size,), (step.group_size,)

    def start(slots: list[cl.Buffer]) -> cl.Event:
        for set_arg, position, slot in bindings:
            set_arg(position, slots[slot])
        return cl.enqueue_nd_range_kernel(queue, kernel, items, group)

    return start


def _invoker(step: Invoke, callee: Callee, stream: Stream) -> _Starter:
    assert isinstance(callee, DeviceCallee)
    return lambda slots: callee.launch(
        stream, [slots[k] for k in step.operands], [slots[k] for k in step.results]
    )
