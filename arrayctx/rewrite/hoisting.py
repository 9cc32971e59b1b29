"""Loop-invariant code motion: computes before a loop whatever is the same in each iteration.

Data is moved out of all bodies too, so that their only leaves are parameters and constants::

    loop(u; k) {return u * exp(k) + data}
    # becomes
    loop(u; exp(k), data) {return u * e + d}
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from arrayctx.core.dtypes import FLOAT32, real_dtype
from arrayctx.graph import Graph, Loop, Node
from arrayctx.graph.bodies import Body, map_graphs, parameter
from arrayctx.graph.primitives import ControlFlow
from arrayctx.rewrite.folding import is_speculable, worth_precomputing


def hoist(graph: Graph, is_argument: Callable[[Node], bool]) -> Graph:
    """Move invariants out of loops, and data and nodes that satisfy *is_argument* out of bodies."""
    return map_graphs(graph, lambda each: each.map_nodes(partial(_hoisted, is_argument)))


def _hoisted(is_argument: Callable[[Node], bool], node: Node) -> Node | None:
    if not isinstance(op := node.op, ControlFlow):
        return None
    positions = {
        x: k for k, x in enumerate(node.inputs) if isinstance(op, Loop) and k >= op.first_captured
    }
    inputs, bodies = list(node.inputs), []
    for body in op.bodies:
        early = _invariants(op) if isinstance(op, Loop) else _python_arithmetic(body)
        moved = worth_precomputing(body, early)
        moved += [
            x
            for x in body.nodes
            if (x.op.is_external or is_argument(x)) and x not in body.parameters
        ]
        parameters = {}
        for inside, outside in zip(moved, Body.returning(moved)(node.inputs), strict=True):
            if positions.setdefault(outside, len(inputs)) == len(inputs):
                inputs.append(outside)
            parameters[inside] = parameter(positions[outside], inside.spec)
        bodies.append(Body(body.substitute(parameters)))
    return Node(op.with_bodies(bodies), inputs, node.spec, node.origin)


def _invariants(op: Loop) -> list[Node]:
    """The nodes of a loop's body that depend only on captured values, and are safe to hoist."""
    found: dict[Node, None] = {}
    for node in op.body.nodes:
        is_captured = op.body.parameters.get(node, op.first_captured) >= op.first_captured
        if is_captured and is_speculable(node) and all(x in found for x in node.inputs):
            found[node] = None
    return list(found)


def _python_arithmetic(branch: Body) -> list[Node]:
    """The scalar arithmetic that leads from Python floats to single-precision values.

    It is hoisted out of a branch because a device without double precision leaves it to the host.
    """
    numbers: set[Node] = set()
    narrowed = []
    for node in filter(is_speculable, branch.nodes):
        if not numbers.issuperset(node.inputs):
            continue
        if node.spec.weak:
            numbers.add(node)
        elif real_dtype(node.dtype) == FLOAT32 and node.inputs and not node.shape:
            narrowed.append(node)
    return list(Graph.of(*narrowed).nodes)
