"""Loops and branches as JAX's own.

A short loop is one ``scan`` or ``while_loop``. A long one spends fuel (see ``fuel.py``)::

    while goes_on and fuel > 0:
        while goes_on and trip < what the fuel allows:
            body
        fuel = refilled(fuel - what that took)

The inner loop has no callback, so XLA can still make one kernel of it if it is small. A nest of
small loops gets the same by running its trips without refilling. The trip in which the fuel runs
out is dropped, and run again with callbacks.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from arrayctx.graph import Loop, Node, Switch
from arrayctx.graph.bodies import Body
from arrayctx.graph.build.calls import known_count
from arrayctx.targets.jax.fuel import FULL_TANK, has_long_loops, is_long, refilled, work

Arrays: TypeAlias = Sequence[jax.Array]
#: A scan's counter and carry.
_Counted: TypeAlias = tuple[jax.Array, Arrays]

#: XLA makes one kernel of a loop only if its arrays have no more entries than about this.
_SMALL = 256


class _State(NamedTuple):
    """What passes from trip to trip."""

    trip: jax.Array
    carry: Arrays
    stacked: Arrays
    fuel: jax.Array


#: Advances a long loop by one trip or more.
_Stage: TypeAlias = Callable[[Loop, Arrays, _State], _State]


class JAXControlFlow:
    """Traces the loops and branches of one program. *run_body* traces what is in them."""

    def __init__(self, run_body: Callable[[Body, Arrays], Arrays], ticket: jax.Array) -> None:
        self._run_body, self._ticket = run_body, ticket
        #: What is left after all that has been traced so far.
        self.fuel = jnp.asarray(FULL_TANK, np.int64)
        self._refills = True

    def loop(self, op: Loop, node: Node, args: Arrays) -> Arrays:
        count, is_plain = known_count(node), op.flag is None and not op.has_effects
        spends = is_long(node) or has_long_loops(op.body)
        fills_rows = count == op.length or not (op.sliced or op.results[op.carries :])
        if is_plain and not spends and count is not None and fills_rows:
            return self._scan(op, max(count, 0), args)

        stacked = [jnp.zeros(spec.shape, spec.dtype) for spec in op.results[op.carries :]]
        state = _State(jnp.int64(0), list(args[1 : 1 + op.carries]), stacked, self.fuel)
        if op.length == 0:  # There is no row to trace a trip with.
            return [*state.carry, *stacked]
        if spends:
            state = _while_fuel_lasts(self._stage_of(op), args[0], op, args, state)
            self.fuel = state.fuel
        else:
            state = self._trips_up_to(args[0], op, args, state)
        return [*state.carry, *state.stacked]

    def switch(self, op: Switch, args: Arrays) -> Arrays:
        branches = [functools.partial(self._run, body) for body in op.branches]
        results: Arrays
        results, self.fuel = jax.lax.switch(args[0], branches, args, self.fuel)
        return results

    def _run(self, body: Body, args: Arrays, fuel: jax.Array) -> tuple[Arrays, jax.Array]:
        outside, self.fuel = self.fuel, fuel
        outputs = list(self._run_body(body, args))
        left, self.fuel = self.fuel, outside
        return outputs, left

    def _scan(self, op: Loop, count: int, args: Arrays) -> Arrays:
        def step(state: _Counted, rows: Arrays) -> tuple[_Counted, Arrays]:
            counter, carry = state
            given = [counter, *carry, *rows, *args[op.first_captured :]]
            outputs, _ = self._run(op.body, given, self.fuel)
            following = counter - 1 if op.reverse else counter + 1
            return (following, outputs[: op.carries]), outputs[op.carries :]

        first: _Counted = jnp.int64(count - 1 if op.reverse else 0), list(args[1 : 1 + op.carries])
        sliced = list(args[1 + op.carries : op.first_captured])
        (_, carry), stacked = jax.lax.scan(step, first, sliced, count, op.reverse)
        return [*carry, *stacked]

    def _trip(self, op: Loop, args: Arrays, state: _State) -> _State:
        counter = args[0] - 1 - state.trip if op.reverse else state.trip
        rows = [
            jax.lax.dynamic_index_in_dim(x, counter, 0, False, allow_negative_indices=False)
            for x in args[1 + op.carries : op.first_captured]
        ]
        given = [counter, *state.carry, *rows, *args[op.first_captured :]]
        outputs, fuel = self._run(op.body, given, state.fuel)
        stacked = [
            jax.lax.dynamic_update_index_in_dim(x, row, counter, 0, allow_negative_indices=False)
            for x, row in zip(state.stacked, outputs[op.carries :], strict=True)
        ]
        return _State(state.trip + 1, outputs[: op.carries], stacked, fuel)

    def _trips_up_to(self, limit: jax.Array, op: Loop, args: Arrays, state: _State) -> _State:
        goes_on, trip = (
            functools.partial(_goes_on, op, limit),
            functools.partial(self._trip, op, args),
        )
        return jax.lax.while_loop(goes_on, trip, state)

    def _trips_on_one_tank(self, op: Loop, args: Arrays, state: _State) -> _State:
        each = jnp.int64(min(work(op.body), FULL_TANK))
        allowed = jnp.minimum(jax.lax.div(state.fuel + each - 1, each), args[0] - state.trip)
        after = self._trips_up_to(state.trip + allowed, op, args, state)
        fuel = state.fuel - (after.trip - state.trip) * each
        return after._replace(fuel=refilled(fuel, self._ticket))

    def _spending_trip(self, op: Loop, args: Arrays, state: _State) -> _State:
        after = self._trip(op, args, state)
        fuel = after.fuel - min(work(op.body), FULL_TANK)
        return after._replace(fuel=refilled(fuel, self._ticket) if self._refills else fuel)

    def _tentative_trip(self, op: Loop, args: Arrays, state: _State) -> _State:
        after = self._spending_trip(op, args, state)
        keep = functools.partial(jax.lax.select, after.fuel > 0)
        return after._replace(
            trip=keep(after.trip, state.trip), carry=list(map(keep, after.carry, state.carry))
        )

    def _nested_trips_on_one_tank(self, op: Loop, args: Arrays, state: _State) -> _State:
        self._refills = False
        state = _while_fuel_lasts(self._tentative_trip, args[0], op, args, state)
        self._refills = True
        state = state._replace(fuel=refilled(state.fuel, self._ticket))
        limit = jnp.minimum(state.trip + 1, args[0])
        return _while_fuel_lasts(self._spending_trip, limit, op, args, state)

    def _stage_of(self, op: Loop) -> _Stage:
        if not self._refills:
            return self._spending_trip
        if not has_long_loops(op.body):
            return self._trips_on_one_tank
        is_small = all(x.size <= _SMALL for x in op.body.all_nodes)
        if is_small and not op.has_effects:
            return self._nested_trips_on_one_tank
        return self._spending_trip


def _while_fuel_lasts(
    stage: _Stage, limit: jax.Array, op: Loop, args: Arrays, state: _State
) -> _State:
    return jax.lax.while_loop(
        lambda state: _goes_on(op, limit, state) & (state.fuel > 0),
        functools.partial(stage, op, args),
        state,
    )


def _goes_on(op: Loop, limit: jax.Array, state: _State) -> jax.Array:
    goes_on = state.trip < limit
    if op.flag is not None:
        goes_on &= state.carry[op.flag]
    # What follows a failure is never seen.
    return goes_on & ~state.carry[0] if op.has_effects else goes_on
