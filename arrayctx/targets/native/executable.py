"""Calls the library of a blueprint."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

from arrayctx.graph.primitives import Callee
from arrayctx.loopir.control import Exchange, walk
from arrayctx.targets.base import Argument, Executable
from arrayctx.targets.blueprint import Blueprint, Invoke, Label
from arrayctx.targets.native.memory import Memory, as_array
from arrayctx.targets.report import ProgramPlan
from arrayctx.util.records import record

if TYPE_CHECKING:
    from arrayctx.targets.native.target import NativeTarget


class NativeExecutable(Executable[Memory]):
    """A call is one native call, and returns when the outputs are computed."""

    def __init__(
        self,
        blueprint: Blueprint[Label],
        program: Callable[..., object],
        callees: Sequence[Callee],
        target: NativeTarget,
    ) -> None:
        self._blueprint, self._program, self._callees = blueprint, program, callees
        self._target, self._allocate = target, target.pool.allocate
        self._exchanges = any(isinstance(each, Exchange) for each in walk(blueprint.control))
        self._needs_host = bool(callees or target.profiler)

    def __call__(self, arguments: Sequence[Argument[Memory]]) -> Sequence[Memory]:
        blueprint, host = self._blueprint, None
        # Only kernels read the slots that hold numbers.
        slots = cast("list[Memory]", [*arguments, *map(self._allocate, blueprint.own_sizes)])
        if blueprint.scratch_sizes:
            # Until it is put back, calls from other threads take other scratch.
            scratch = self._target.take_scratch()
            slots += scratch.blocks(blueprint.scratch_sizes)
        order: array[int] | None = None
        if self._exchanges:
            # The program notes in this last slot whose memory each of the others has.
            count = len(arguments) + len(blueprint.own_sizes) + len(blueprint.scratch_sizes)
            order = array("i", range(count))
            slots[count:] = [memoryview(order)]
        if self._needs_host:
            host = _Host(blueprint, self._callees, self._target, slots, order)
        self._program(host, *slots)
        if blueprint.scratch_sizes:
            self._target.idle_scratch.append(scratch)
        return [slots[order[slot] if order else slot] for slot in blueprint.outputs]

    def plan(self) -> ProgramPlan:
        return self._blueprint.report(self._target.description)


@record
class _Host:
    """What Python does for one call, when ``binding.c`` asks."""

    blueprint: Blueprint[Label]
    callees: Sequence[Callee]
    target: NativeTarget
    slots: Sequence[Memory]
    order: Sequence[int] | None

    def invoke(self, number: int) -> None:
        step = self.blueprint.steps[number]
        slots = [self.slots[k] for k in self.order] if self.order else self.slots
        assert isinstance(step, Invoke)
        callee = self.callees[step.callee]
        operands = map(as_array, [slots[k] for k in step.operands], callee.operands)
        results = map(as_array, [slots[k] for k in step.results], callee.results)
        self.target.run_callee(callee, list(operands), list(results))

    def record(self, number: int, seconds: float) -> None:
        assert self.target.profiler is not None
        self.target.profiler.record(self.blueprint.kernels[number], lambda: seconds)
