"""The values of traced arrays within a derivative that is taken outside ``compile``.

The point at which it is taken is known, so Python may branch on such an array, as in JAX. It may
not convert one to a float, since the derivative would be lost.
"""

from __future__ import annotations

from arrayctx.graph import Graph, Node, build
from arrayctx.graph.primitives import TRIAL
from arrayctx.graph.walk import postorder
from arrayctx.transforms.dependence import operands_of


def concrete(node: Node, needs_derivative: bool) -> Node | None:
    """A node outside any trace that has the value of *node*, or None if there is none.

    With *needs_derivative*, it is also None if *node* has a derivative by a traced input.
    """
    if node.trace is not None and node.trace.activity == TRIAL:
        return build.full(node.shape, 0, node.dtype)
    if needs_derivative and any(
        x.trace and not x.inputs
        for x in postorder([node], lambda x: operands_of(x, True) if x.trace else ())
    ):
        return None
    while (trace := node.trace) is not None:
        leaves = [x for x in Graph.of(node).nodes if x.trace is trace and not x.inputs]
        if not all(x.op in trace.actual for x in leaves):
            return None
        actual = {x: trace.actual[x.op].with_spec(x.spec) for x in leaves}
        (node,) = Graph.of(node).substitute(actual).outputs
    return node
