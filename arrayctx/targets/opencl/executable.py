"""Runs a compiled plan on an OpenCL device, by launching its kernels one after another.

Arguments that never change are set once. The host follows the loops and branches, and waits for the
device only to read a count, a flag or an index.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias, cast

import numpy as np
import pyopencl as cl

from arrayctx.core.dtypes import BOOL, INT64, DType
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.primitives import Callee
from arrayctx.loopir.control import Await, Block, Exchange, Move, Repeat, Run
from arrayctx.targets.base import Argument, Executable
from arrayctx.targets.compiled_plan import CompiledPlan, Invoke
from arrayctx.targets.opencl.builder import Builder
from arrayctx.targets.opencl.devices import describe
from arrayctx.targets.opencl.launches import Launch
from arrayctx.targets.opencl.moves import Mover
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
    """A call returns once its launches are enqueued, and does not wait for the results."""

    def __init__(
        self,
        compiled: CompiledPlan[Launch],
        builder: Builder,
        stream: Stream,
        callees: Sequence[Callee] = (),
    ) -> None:
        self._compiled, self._stream, self._callees = compiled, stream, callees
        starters = [
            _launcher(step, builder, stream)
            if isinstance(step, Launch)
            else _invoker(step, callees[step.callee], stream)
            for step in compiled.steps
        ]
        self._calls_python = any(callee.has_effects for callee in callees)
        if self._calls_python:
            starters = [
                start
                if isinstance(step, Invoke) and callees[step.callee].has_effects
                else partial(_with_lock, stream, start)
                for step, start in zip(compiled.steps, starters, strict=True)
            ]
        self._steps = list(zip(compiled.kernels, starters, strict=True))

    def __call__(self, arguments: Sequence[Argument[Memory | None]]) -> Sequence[Memory | None]:
        stream, compiled = self._stream, self._compiled
        with stream.lock:
            own, sizes = map(stream.allocate, compiled.own_sizes), compiled.scratch_sizes
            # A Python function may run other programs, which would take the shared scratch.
            scratch = map(stream.allocate, sizes) if self._calls_python else stream.scratch(sizes)
            slots = cast("list[cl.Buffer]", [*arguments, *own, *scratch])
            if not self._calls_python:
                self._run_all(slots)
        if self._calls_python:
            # The Python function may wait for a thread that needs the lock, so here each of the
            # other steps takes the lock for itself.
            self._run_all(slots)
        return [slots[slot] for slot in compiled.outputs]

    def _run_all(self, slots: list[cl.Buffer]) -> None:
        mover = Mover(self._stream) if self._compiled.moves else None
        try:
            self._run(self._compiled.control, slots, mover)
        finally:
            if mover:
                mover.finish()

    def _run(self, block: Block[int], slots: list[cl.Buffer], mover: Mover | None) -> None:
        for item in block:
            if isinstance(item, Run):
                plan, start = self._steps[item.step]
                event = start(slots)
                with self._stream.lock:
                    self._stream.launched(plan, event)
            elif isinstance(item, Exchange):
                slots[item.first], slots[item.second] = slots[item.second], slots[item.first]
            elif isinstance(item, Repeat):
                self._repeat(item, slots, mover)
            elif isinstance(item, Move):
                assert mover is not None
                base = 0 if item.base is None else self._read(slots[item.base], INT64)
                mover.start(item, slots[item.buffer], base + item.offset)
            elif isinstance(item, Await):
                assert mover is not None
                mover.wait(item.host)
            else:
                index = self._read(slots[item.index], INT64) if item.branches[1:] else 0
                self._run(item.branches[index], slots, mover)

    def _repeat(self, loop: Repeat[int], slots: list[cl.Buffer], mover: Mover | None) -> None:
        trips = loop.trips if loop.count is None else self._read(slots[loop.count], INT64)
        for counter in range(trips or 0)[:: -1 if loop.reverse else 1]:
            if loop.flag is not None and not self._read(slots[loop.flag], BOOL):
                break
            slots[loop.counter] = cast(cl.Buffer, np.int64(counter))
            self._run(loop.body, slots, mover)

    def _read(self, source: Memory | np.generic, dtype: DType) -> int:
        if isinstance(source, np.generic):
            return int(source.item())
        return int(self._stream.read(source, ArraySpec((), dtype)).item())

    def plan(self) -> ProgramPlan:
        sources = [x.source(self._stream) for x in self._callees if isinstance(x, DeviceCallee)]
        return self._compiled.report(describe(self._stream.queue.device), sources)


def _launcher(step: Launch, builder: Builder, stream: Stream) -> _Starter:
    kernel = cl.Kernel(builder.program(step.program), step.entry)
    # set_arg takes 11 microseconds to find out that a number is no buffer.
    set_number = getattr(kernel, "_set_arg_buf", kernel.set_arg)
    for position, value in step.fixed:
        if value is None:
            kernel.set_arg(position, None)
        else:
            set_number(position, np.int64(value))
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


def _with_lock(stream: Stream, start: _Starter, slots: list[cl.Buffer]) -> cl.Event:
    with stream.lock:
        return start(slots)


def _invoker(step: Invoke, callee: Callee, stream: Stream) -> _Starter:
    if isinstance(callee, DeviceCallee):
        return lambda slots: callee.launch(
            stream, [slots[k] for k in step.operands], [slots[k] for k in step.results]
        )

    def on_host(slots: list[cl.Buffer]) -> cl.Event:
        operands = map(stream.read, [slots[k] for k in step.operands], callee.operands)
        for slot, result in zip(step.results, callee.on_host(*operands), strict=True):
            stream.write(slots[slot], result)
        return cl.enqueue_marker(stream.queue)

    return on_host
