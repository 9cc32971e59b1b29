"""Traces loops and branches as JAX's ``scan``, ``while_loop`` and ``switch``.

A short loop is one ``scan`` or ``while_loop``. A long one must poll the host now and then, so that
it can be stopped. It does so whenever it has used up its budget of work (see ``polling.py``)::

    while goes_on and budget > 0:
        while goes_on and iteration < what the budget allows:
            body
        budget = renewed(budget - what that took)

The inner loop has no callback, so XLA can still make one kernel of it if it is small. A nest of
small loops gets the same benefit by running its iterations without polling. The iteration in
which the budget runs out is then dropped, and is run again with polling.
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
from arrayctx.targets.jax.polling import WORK_PER_POLL, has_long_loops, is_long, renewed, work

Arrays: TypeAlias = Sequence[jax.Array]
#: A scan's counter and carry.
_Counted: TypeAlias = tuple[jax.Array, Arrays]

#: XLA makes one kernel of a loop only if its arrays have no more entries than about this.
_SMALL = 256


class _State(NamedTuple):
    """What passes from iteration to iteration."""

    trip: jax.Array
    carry: Arrays
    stacked: Arrays
    budget: jax.Array


#: Advances a long loop by one iteration or more.
_Stage: TypeAlias = Callable[[Loop, Arrays, _State], _State]


class JAXControlFlow:
    """Traces the loops and branches of one program. *run_body* traces what is in them."""

    def __init__(self, run_body: Callable[[Body, Arrays], Arrays], run_id: jax.Array) -> None:
        self._run_body, self._run_id = run_body, run_id
        #: The work that is left until the next poll, after all that has been traced so far.
        self.budget = jnp.asarray(WORK_PER_POLL, np.int64)
        #: Whether the loops that are being traced may have callbacks in them.
        self._polls = True

    def loop(self, op: Loop, node: Node, args: Arrays) -> Arrays:
        count, is_plain = known_count(node), op.flag is None and not op.has_effects
        may_poll = is_long(node) or has_long_loops(op.body)
        fills_rows = count == op.length or not (op.sliced or op.results[op.carries :])
        if is_plain and not may_poll and count is not None and fills_rows:
            return self._scan(op, max(count, 0), args)

        stacked = [jnp.zeros(spec.shape, spec.dtype) for spec in op.results[op.carries :]]
        state = _State(jnp.int64(0), list(args[1 : 1 + op.carries]), stacked, self.budget)
        if op.length == 0:  # There is no row to trace an iteration with.
            return [*state.carry, *stacked]
        if may_poll:
            state = _while_budget_lasts(self._stage_of(op), args[0], op, args, state)
            self.budget = state.budget
        else:
            state = self._trips_up_to(args[0], op, args, state)
        return [*state.carry, *state.stacked]

    def switch(self, op: Switch, args: Arrays) -> Arrays:
        branches = [functools.partial(self._run, body) for body in op.branches]
        results: Arrays
        results, self.budget = jax.lax.switch(args[0], branches, args, self.budget)
        return results

    def _run(self, body: Body, args: Arrays, budget: jax.Array) -> tuple[Arrays, jax.Array]:
        """Trace *body* from *budget*, and return its outputs and what is left of the budget."""
        outside, self.budget = self.budget, budget
        outputs = list(self._run_body(body, args))
        left, self.budget = self.budget, outside
        return outputs, left

    def _scan(self, op: Loop, count: int, args: Arrays) -> Arrays:
        def step(state: _Counted, rows: Arrays) -> tuple[_Counted, Arrays]:
            counter, carry = state
            given = [counter, *carry, *rows, *args[op.first_captured :]]
            outputs, _ = self._run(op.body, given, self.budget)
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
        outputs, budget = self._run(op.body, given, state.budget)
        stacked = [
            jax.lax.dynamic_update_index_in_dim(x, row, counter, 0, allow_negative_indices=False)
            for x, row in zip(state.stacked, outputs[op.carries :], strict=True)
        ]
        return _State(state.trip + 1, outputs[: op.carries], stacked, budget)

    def _trips_up_to(self, limit: jax.Array, op: Loop, args: Arrays, state: _State) -> _State:
        goes_on = functools.partial(_goes_on, op, limit)
        return jax.lax.while_loop(goes_on, functools.partial(self._trip, op, args), state)

    def _trips_until_poll(self, op: Loop, args: Arrays, state: _State) -> _State:
        """As many iterations as the budget allows, and then a poll. The body has no long loops."""
        each = jnp.int64(min(work(op.body), WORK_PER_POLL))
        allowed = jnp.minimum(jax.lax.div(state.budget + each - 1, each), args[0] - state.trip)
        after = self._trips_up_to(state.trip + allowed, op, args, state)
        budget = state.budget - (after.trip - state.trip) * each
        return after._replace(budget=renewed(budget, self._run_id))

    def _charged_trip(self, op: Loop, args: Arrays, state: _State) -> _State:
        """One iteration, whose work is subtracted from the budget."""
        after = self._trip(op, args, state)
        budget = after.budget - min(work(op.body), WORK_PER_POLL)
        return after._replace(budget=renewed(budget, self._run_id) if self._polls else budget)

    def _tentative_trip(self, op: Loop, args: Arrays, state: _State) -> _State:
        """One iteration, which is undone if the budget has run out during it."""
        after = self._charged_trip(op, args, state)
        keep = functools.partial(jax.lax.select, after.budget > 0)
        return after._replace(
            trip=keep(after.trip, state.trip), carry=list(map(keep, after.carry, state.carry))
        )

    def _nested_trips_until_poll(self, op: Loop, args: Arrays, state: _State) -> _State:
        """Iterations whose inner loops do not poll, then a poll, then one in which they may."""
        self._polls = False
        state = _while_budget_lasts(self._tentative_trip, args[0], op, args, state)
        self._polls = True
        state = state._replace(budget=renewed(state.budget, self._run_id))
        limit = jnp.minimum(state.trip + 1, args[0])
        return _while_budget_lasts(self._charged_trip, limit, op, args, state)

    def _stage_of(self, op: Loop) -> _Stage:
        if not self._polls:
            return self._charged_trip
        if not has_long_loops(op.body):
            return self._trips_until_poll
        is_small = all(x.size <= _SMALL for x in op.body.all_nodes)
        if is_small and not op.has_effects:
            return self._nested_trips_until_poll
        return self._charged_trip


def _while_budget_lasts(
    stage: _Stage, limit: jax.Array, op: Loop, args: Arrays, state: _State
) -> _State:
    return jax.lax.while_loop(
        lambda state: _goes_on(op, limit, state) & (state.budget > 0),
        functools.partial(stage, op, args),
        state,
    )


def _goes_on(op: Loop, limit: jax.Array, state: _State) -> jax.Array:
    goes_on = state.trip < limit
    if op.flag is not None:
        goes_on &= state.carry[op.flag]
    # The first carry is the token of host calls. It is true after a failure, which ends the loop.
    return goes_on & ~state.carry[0] if op.has_effects else goes_on
