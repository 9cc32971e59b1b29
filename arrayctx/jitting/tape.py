"""Traced numbers that give Python their value when it asks for it.

The number is then *fixed*: the script checks that each call has that value. Only the number that is
asked for is fixed, so ``if step % 10 == 0`` makes two programs, whatever the step.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import HostArray, Scalar
from arrayctx.graph import Input
from arrayctx.graph.node import require_active
from arrayctx.graph.primitives import Trace
from arrayctx.jitting.script import Script
from arrayctx.jitting.sources import Hints, Source
from arrayctx.lazy.numbers import Entry, Step, Tape, TracedNumber

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

#: Fixing the result of one of these all but fixes its operands. Making those static instead costs
#: no more programs, and gives better ones.
_INVERTIBLE = {operator.add, operator.sub, operator.mul, operator.neg, operator.lshift, pow, int}


class GuardedNumber(TracedNumber):
    """A traced number of a jit function."""

    __slots__ = ()
    _tape: GuardedTape

    def fixed(self) -> Scalar:
        """The value in this call, which the program then requires of every call."""
        return self._tape.fix(self, for_branch=False)

    def _to_host(self, purpose: str) -> HostArray:
        return np.array(self._tape.fix(self, purpose == "branch on"))

    def __array__(self, dtype: DTypeLike | None = None, copy: object = None) -> HostArray:  # type: ignore[override]
        return np.array(self.fixed(), dtype)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.fixed())

    def __str__(self) -> str:
        return str(self.fixed())

    def __repr__(self) -> str:
        return repr(self.fixed()) if self._tape.trace.active else super().__repr__()


class GuardedTape(Tape):
    """The tape of a jit function. Numbers from outside join it at any time, as they are read.

    The script replays its steps.
    """

    _placeholder_type = GuardedNumber

    def __init__(self, actx: LazyArrayContext, trace: Trace, script: Script, hints: Hints) -> None:
        super().__init__(actx, trace, "")
        self._script, self._hints = script, hints
        #: The source of each number from outside, by its position on the tape.
        self.given: dict[int, Source] = {}
        self._fixed: set[int] = set()

    def number_at(self, source: Source, number: Scalar) -> TracedNumber:
        """The placeholder for a *number* from outside."""
        self.given[len(self.values)] = source
        name = f"{source.name} #{len(self.values)}"
        return self._append(Input(name, True, self.trace, (source.name,)), number)

    def variable(self, position: int) -> str:
        """The script's variable for the value at *position* on the tape."""
        return self.given[position].variable if position in self.given else f"t{position}"

    def fix(self, number: GuardedNumber, for_branch: bool) -> Scalar:
        """Require the present value of *number* in each call, or restart with its inputs static."""
        require_active(self.trace)
        if number._position not in self._fixed:
            if not for_branch and (names := self._determining_integers(number._position)):
                self._hints.restart_with_static(names)
            self._fixed.add(number._position)
        return number._number

    def write_checks(self) -> None:
        """Add lines to the script that replay the tape, and check types and fixed values."""
        script, steps = self._script, self._steps_by_position()
        for position, value in enumerate(self.values):
            name = self.variable(position)
            if step := steps.get(position):
                operands = [
                    self.variable(x.position) if type(x) is Entry else script.constant(x)
                    for x in (step.operation, *step.operands)
                ]
                if issubclass(step.outcome, Exception):
                    operands.insert(0, script.constant(_result_or_error))
                script.checks.append(f"{name} = {operands[0]}({', '.join(operands[1:])})")
                if step.operation is not step.outcome:
                    script.require_type(name, step.outcome)
            if position in self._fixed:
                script.require_equal(name, value)

    def _steps_by_position(self) -> dict[int, Step]:
        positions = (k for k in range(len(self.values)) if k not in self.given)
        return dict(zip(positions, self._steps, strict=True))

    def _determining_integers(self, position: int) -> set[str]:
        """The names of the integers from outside that the value at *position* all but fixes."""
        steps, pending, seen = self._steps_by_position(), [position], {position}
        while pending:
            if (step := steps.get(pending.pop())) and step.operation in _INVERTIBLE:
                earlier = {x.position for x in step.operands if type(x) is Entry}
                pending += earlier - seen
                seen |= earlier
        integers = (k for k in seen if isinstance(self.values[k], int | np.integer))
        return {self.given[k].name for k in integers if k in self.given}


def _result_or_error(operation: Callable[..., object], *operands: object) -> object:
    try:
        return operation(*operands)
    except Exception as error:
        return error
