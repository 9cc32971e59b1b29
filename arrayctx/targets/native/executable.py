"""Calls a compiled program: allocates its memory, runs its library, and serves its callbacks."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

from arrayctx.graph.primitives import Callee
from arrayctx.loopir.control import Exchange, walk
from arrayctx.targets.base import Argument, Executable
from arrayctx.targets.compiled_plan import CompiledPlan, Invoke, Label
from arrayctx.targets.native.memory import Memory, as_array
from arrayctx.targets.report import ProgramPlan
from arrayctx.util.records import record

if TYPE_CHECKING:
    from arrayctx.targets.native.target import NativeTarget


class NativeExecutable(Executable[Memory]):
    """A call is one native call, and returns when the outputs are computed."""

    def __init__(
        self,
        compiled: CompiledPlan[Label],
        program: Callable[..., object],
        callees: Sequence[Callee],
        target: NativeTarget,
    ) -> None:
        self._compiled, self._program, self._callees = compiled, program, callees
        self._target, self._allocate = target, target.pool.allocate
        self._exchanges = any(isinstance(each, Exchange) for each in walk(compiled.control))
        self._needs_host = bool(callees or target.profiler)

    def __call__(self, arguments: Sequence[Argument[Memory]]) -> Sequence[Memory]:
        compiled, host = self._compiled, None
        # Some arguments are NumPy scalars, but only kernels read those, and through their buffers.
        slots = cast("list[Memory]", [*arguments, *map(self._allocate, compiled.own_sizes)])
        if compiled.scratch_sizes:
            # This call has the scratch to itself. A call from another thread takes other scratch.
            scratch = self._target.take_scratch()
            slots += scratch.blocks(compiled.scratch_sizes)
        order: array[int] | None = None
        if self._exchanges:
            # Loops exchange slots. In this last one, the program records where each one came from.
            count = len(arguments) + len(compiled.own_sizes) + len(compiled.scratch_sizes)
            order = array("i", range(count))
            slots[count:] = [memoryview(order)]
        if self._needs_host:
            host = _Host(compiled, self._callees, self._target, slots, order)
        self._program(host, *slots)
        if compiled.scratch_sizes:
            self._target.idle_scratch.append(scratch)
        return [slots[order[slot] if order else slot] for slot in compiled.outputs]

    def plan(self) -> ProgramPlan:
        return self._compiled.report(self._target.description)


@record
class _Host:
    """The callbacks of one call. ``binding.c`` calls them with the number of a step."""

    compiled: CompiledPlan[Label]
    callees: Sequence[Callee]
    target: NativeTarget
    slots: Sequence[Memory]
    order: Sequence[int] | None

    def invoke(self, number: int) -> None:
        step = self.compiled.steps[number]
        slots = [self.slots[k] for k in self.order] if self.order else self.slots
        assert isinstance(step, Invoke)
        callee = self.callees[step.callee]
        operands = map(as_array, [slots[k] for k in step.operands], callee.operands)
        results = map(as_array, [slots[k] for k in step.results], callee.results)
        self.target.run_callee(callee, list(operands), list(results))

    def record(self, number: int, seconds: float) -> None:
        assert self.target.profiler is not None
        self.target.profiler.record(self.compiled.kernels[number], lambda: seconds)
