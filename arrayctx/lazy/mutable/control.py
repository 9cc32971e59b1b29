"""Loops and branches whose bodies write to arrays from outside, which become hidden carries.

Such a write shows only while the body is traced, so the body is traced again for each new array.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from arrayctx.control.flow import LoopCall
from arrayctx.control.tree_types import TreeType
from arrayctx.core.errors import TracedValueError
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.control import TracedControlFlow
from arrayctx.lazy.mutable.handles import (
    PLAIN,
    CapturedWrite,
    base_of,
    cell_of,
    is_scalar_array,
    snapshot,
    standing_in,
    write,
)

R = TypeVar("R")


class MutableControlFlow(TracedControlFlow):
    def _loop(self, call: LoopCall) -> tuple[object, object]:
        loop, call = super()._loop, _with_arrays_kept(call)

        def attempt(
            bases: Sequence[LazyArray],
        ) -> tuple[tuple[object, object], Sequence[LazyArray]]:
            if not bases:
                return loop(call), ()
            state, stacked = loop(self._carrying(call, bases))
            carry, values = cast("tuple[object, list[LazyArray]]", state)
            return (carry, stacked), values

        return _with_writes(attempt)

    def _branch(
        self,
        name: str,
        index: object,
        branches: dict[str, Callable[..., object]],
        operands: Sequence[object],
    ) -> object:
        choose = super()._branch

        def attempt(bases: Sequence[LazyArray]) -> tuple[object, Sequence[LazyArray]]:
            if not bases:
                return choose(name, index, branches, operands), ()
            wrapped: dict[str, Callable[..., object]] = {
                key: functools.partial(self._run_on, bases, bases, each)
                for key, each in branches.items()
            }
            return cast("tuple[object, list[LazyArray]]", choose(name, index, wrapped, operands))

        return _with_writes(attempt)

    def _carrying(self, call: LoopCall, bases: Sequence[LazyArray]) -> LoopCall:
        """*call* with a pair for its carry: the user's carry, and the values of *bases*."""
        rows = [
            base_of(x)
            for x in (call.sliced.first if call.sliced else ())
            if isinstance(x, LazyArray)
        ]
        if any(row is base for row in rows for base in bases):
            raise TracedValueError("scan: f cannot write to the arrays in xs. Pass a copy as xs.")

        def step(counter: int, state: object, row: object) -> tuple[object, object]:
            carry, values = cast("tuple[object, list[LazyArray]]", state)
            result, values = self._run_on(bases, values, call.step, counter, carry, row)
            carry, y = cast("tuple[object, object]", result)
            return (carry, values), y

        def test(state: object) -> object:
            carry, values = cast("tuple[object, list[LazyArray]]", state)
            assert call.test is not None
            answer, after = self._run_on(bases, values, call.test, carry)
            if any(x.node is not y.node for x, y in zip(values, after, strict=True)):
                raise TracedValueError("while_loop: cond_fun cannot write to arrays")
            return answer

        carry = self._carry(call.name, (call.carry.build(call.carry.first), list(bases)))
        return replace(call, step=step, carry=carry, test=call.test and test)

    def _run_on(
        self,
        bases: Sequence[LazyArray],
        values: Sequence[LazyArray],
        f: Callable[..., object],
        *args: object,
    ) -> tuple[object, list[LazyArray]]:
        """Call *f* while *bases* have these *values*. Return its result and their new values."""
        with standing_in(bases, [each.node for each in values]):
            return snapshot(f(*args)), snapshot(list(bases))


def _with_arrays_kept(call: LoopCall) -> LoopCall:
    """*call*, such that a 0-d array in the first carry never turns into a scalar."""
    places = [
        k
        for k, x in enumerate(call.carry.first)
        if isinstance(x, LazyArray) and not x.ndim and not is_scalar_array(x)
    ]

    def step(counter: int, carry: object, row: object) -> tuple[object, object]:
        leaves = TreeType(carry, "carry").first
        for leaf in (leaves[k] for k in places):
            if type(leaf) is LazyArray:
                cell_of(leaf).traits = PLAIN
        return call.step(counter, carry, row)

    return replace(call, step=step) if places else call


def _with_writes(attempt: Callable[[Sequence[LazyArray]], tuple[R, Sequence[LazyArray]]]) -> R:
    """Repeat *attempt* until it knows all arrays that are written to, and then write them.

    *attempt* takes those arrays, and returns a result and their new values.
    """
    bases: list[LazyArray] = []
    while True:
        try:
            result, values = attempt(bases)
        except CapturedWrite as signal:
            if any(each is signal.base for each in bases):
                raise  # It is the test of a while_loop, which also runs before the loop.
            bases.append(signal.base)
        else:
            break
    for base, value in zip(bases, values, strict=True):
        write(base, value.node)
    return result
