"""Decides how often a long loop asks the host whether to stop, as after Ctrl-C.

A callback costs as much as thousands of short iterations. So a program has a *budget* of work, from
which each iteration subtracts an estimate of its own, and it polls only when that is used up.
The host's answer is a new budget, or else zero, with which no long loop begins another iteration.
"""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp

from arrayctx.graph import DynamicUpdate, Einsum, Graph, Loop, Node, Pointwise, Reduce
from arrayctx.graph.build.calls import ENDLESS, known_count
from arrayctx.graph.inference import folded_shape
from arrayctx.targets.jax.callbacks import is_stopped

#: The unit of work is one simple operation on one entry, so this takes from about 2 ms to 0.2 s.
WORK_PER_POLL = 1 << 26
#: The id of a call that cannot be interrupted, and never polls. It stops when its first budget is
#: used up.
NO_RUN_ID = 0

_WORK_PER_NODE = 20
#: The work for each entry of an operation that is neither vectorised nor fused, such as a scatter.
_SERIAL_WORK = 8


def is_long(node: Node) -> bool:
    """Whether *node* is a loop that may do more work than one budget allows."""
    return (
        isinstance(node.op, Loop)
        and _most_trips(node, node.op) * work(node.op.body) > WORK_PER_POLL
    )


def has_long_loops(graph: Graph) -> bool:
    return any(map(is_long, graph.all_nodes))


def work(graph: Graph) -> int:
    """The work of one run of *graph*, apart from its long loops, which count their own."""
    return _WORK_PER_NODE + sum(_WORK_PER_NODE + _work_of(node) for node in graph.nodes)


def renewed(budget: jax.Array, run_id: jax.Array) -> jax.Array:
    """*budget*, or if that is used up, the host's answer to a poll."""
    answer: jax.Array = jax.lax.cond(
        (budget <= 0) & (run_id != NO_RUN_ID),
        lambda: jnp.where(is_stopped(run_id, budget), 0, WORK_PER_POLL).astype(budget.dtype),
        lambda: budget,
    )
    return answer


def _most_trips(node: Node, op: Loop) -> int:
    count = known_count(node)
    return (op.length or ENDLESS) if count is None else max(count, 0)


def _work_of(node: Node) -> int:
    match op := node.op:
        case Loop():
            total = _most_trips(node, op) * work(op.body)
            return total if total <= WORK_PER_POLL else 0
        case _ if op.bodies:
            return max(map(work, op.bodies))
        case _ if op.is_given or op.may_alias:
            return 0
        case DynamicUpdate():
            return node.inputs[1].size
        case Pointwise(function):
            return node.size * (1 + function.cost // 8)
        case Reduce() | Einsum():
            return node.size * math.prod(folded_shape(node))
    size = max(x.size for x in (node, *node.inputs[1:]))
    return size * (_SERIAL_WORK if op.must_be_stored else 1)
