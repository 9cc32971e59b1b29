"""When a long loop asks the host whether to stop.

A callback costs as much as thousands of short trips. So a program has *fuel*, which each trip
spends by an estimate of its work, and asks only when that has run out. The answer is a full tank,
or else an empty one, with which no long loop begins another trip.
"""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp

from arrayctx.graph import DynamicUpdate, Einsum, Graph, Loop, Node, Pointwise, Reduce
from arrayctx.graph.build.calls import ENDLESS, known_count
from arrayctx.graph.inference import folded_shape
from arrayctx.targets.jax.callbacks import is_stopped

#: A unit is one simple operation on one entry, so this lasts from about 2 ms to 0.2 s.
FULL_TANK = 1 << 26
#: The ticket of a run that nobody supervises. It stops when its first tank is empty.
UNSUPERVISED = 0

_WORK_PER_NODE = 20
#: For each entry of an operation that is neither vectorised nor fused, such as a scatter.
_SERIAL_WORK = 8


def is_long(node: Node) -> bool:
    """Whether *node* is a loop that may need more than one tank."""
    return isinstance(node.op, Loop) and _most_trips(node, node.op) * work(node.op.body) > FULL_TANK


def has_long_loops(graph: Graph) -> bool:
    return any(map(is_long, graph.all_nodes))


def work(graph: Graph) -> int:
    """The fuel for one run of *graph*, apart from its long loops, which spend their own."""
    return _WORK_PER_NODE + sum(_WORK_PER_NODE + _work_of(node) for node in graph.nodes)


def refilled(fuel: jax.Array, ticket: jax.Array) -> jax.Array:
    """*fuel*, or if it has run out, the host's answer."""
    answer: jax.Array = jax.lax.cond(
        (fuel <= 0) & (ticket != UNSUPERVISED),
        lambda: jnp.where(is_stopped(ticket, fuel), 0, FULL_TANK).astype(fuel.dtype),
        lambda: fuel,
    )
    return answer


def _most_trips(node: Node, op: Loop) -> int:
    count = known_count(node)
    return (op.length or ENDLESS) if count is None else max(count, 0)


def _work_of(node: Node) -> int:
    match op := node.op:
        case Loop():
            total = _most_trips(node, op) * work(op.body)
            return total if total <= FULL_TANK else 0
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
