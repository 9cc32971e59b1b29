"""Keeps XLA from overwriting an array that the patch of the same update still reads.

XLA stores a patch first if the patch reads the array that is updated. But it misses the case in
which a reshape stands between the two, and it moves reshapes about by itself. An optimization
barrier does not survive until fusion, so such a patch is passed through a conditional, which forces
it to be stored.
"""

from __future__ import annotations

import functools
import operator

import jax
import jax.numpy as jnp

from arrayctx.graph import DynamicUpdate, Graph, Node, Update


def overlapping_updates(graph: Graph) -> set[Node]:
    """The updates whose patch depends on their array, where XLA may see that as a reshape."""
    nodes = list(graph.all_nodes)
    updates = [x for x in nodes if isinstance(x.op, Update | DynamicUpdate)]
    roots = {x: _root(x.inputs[0]) for x in updates if not _keeps_its_shape(x.inputs[0])}
    if not roots:
        return set()
    bits = {root: 1 << k for k, root in enumerate(roots.values())}
    reads: dict[Node, int] = {}  # For each node, the roots on which it depends, as a set of bits.
    for node in nodes:
        reads[node] = functools.reduce(operator.or_, map(reads.__getitem__, node.inputs), 0)
        reads[node] |= bits.get(node, 0)
    return {x for x, root in roots.items() if reads[x.inputs[1]] & bits[root]}


def materialized(value: jax.Array, zero: jax.Array) -> jax.Array:
    """*value*, in memory of its own. XLA must not know that *zero* is zero."""
    result: jax.Array = jax.lax.cond(zero == 0, jnp.asarray, jnp.zeros_like, value)
    return result


def _keeps_its_shape(node: Node) -> bool:
    return not node.inputs or isinstance(node.op, Update | DynamicUpdate)


def _root(node: Node) -> Node:
    while node.op.may_alias:
        node = node.inputs[0]
    return node
