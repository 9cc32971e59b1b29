"""Lowers checks to plain values: each condition becomes an output, which the caller reads later.

    checked(x, fault)
    # becomes
    (x, fault)

A check in a body cannot be an output. So a loop or branch returns a code that says which of its
checks failed first, and that code is checked afterwards.

The program keeps running after a failed check, on meaningless values. Those must not reach a side
effect or decide when a loop ends, so host calls are then skipped and open-ended loops stop.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arrayctx.graph import Checked, Graph, Loop, Node, Result, build
from arrayctx.graph.bodies import Body, map_graphs, parameter
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.calls import compound, known_count
from arrayctx.graph.primitives import ControlFlow
from arrayctx.graph.provenance import attributed_to


class Check(NamedTuple):
    """A check that a program leaves to its caller."""

    op: Checked
    #: The ``Checked`` nodes with this condition, in the graph from which it was extracted.
    nodes: list[Node]
    #: The positions among the program's outputs of the condition, and of any offending value.
    outputs: range


def lift_checks(graph: Graph) -> Graph:
    """Move all checks out of the bodies in *graph*, and make effects stop once one has failed."""
    if not any(node.op.bodies or node.op.token is not None for node in graph.nodes):
        return graph
    return map_graphs(graph, lambda each: _stopping_at_faults(_with_bodies_unchecked(each)))


def extract_checks(graph: Graph) -> tuple[Graph, list[Check]]:
    """Remove the checks, and append each one's condition and offending value to the outputs."""
    checks: dict[tuple[Node, ...], Check] = {}
    outputs = list(graph.outputs)
    for node in graph.nodes:
        if isinstance(node.op, Checked):
            if (evidence := node.inputs[1:]) not in checks:
                positions = range(len(outputs), len(outputs) + len(evidence))
                checks[evidence] = Check(node.op, [], positions)
                outputs += evidence
            checks[evidence].nodes.append(node)
    if not checks:
        return graph, []
    return _unchecked(outputs), list(checks.values())


def _unchecked(outputs: Sequence[Node]) -> Graph:
    return Graph.of(*outputs).map_nodes(
        lambda node: node.inputs[0] if isinstance(node.op, Checked) else None
    )


def _with_bodies_unchecked(graph: Graph) -> Graph:
    """*graph* with the checks of its own bodies moved onto their loops' and branches' results."""
    lifted = functools.cache(_checked_results)

    def replace_result(node: Node) -> Node | None:
        if not isinstance(node.op, Result) or (results := lifted(node.inputs[0])) is None:
            return None
        return results[node.op.position].with_spec(node.spec)

    return graph.map_nodes(replace_result)


def _checked_results(node: Node) -> list[Node] | None:
    """The results of a loop or branch, wrapped in the checks from its bodies.

    None if *node* needs no change. A loop with effects is rewritten even if it has no checks,
    because it must stop once its token reports an earlier fault.
    """
    op = node.op
    checks = {x: None for body in op.bodies for x in body.nodes if isinstance(x.op, Checked)}
    if not isinstance(op, ControlFlow) or not (checks or (isinstance(op, Loop) and op.has_effects)):
        return None
    codes = {check: code for code, check in enumerate(checks, 1)}
    none = [build.constant(np.int64(0))] * 2
    with attributed_to(node.origin):
        if isinstance(op, Loop):
            at = op.carries
            inputs = [*node.inputs[: 1 + at], *none, *node.inputs[1 + at :]]
            results = list(compound(_carrying_faults(op, codes), inputs))
        else:
            at = len(op.results)
            bodies = [
                _reporting(op, x.outputs, at, _first_fault(x, codes, none)) for x in op.bodies
            ]
            results = list(compound(op.with_bodies(bodies), node.inputs))
        code, culprit = results.pop(at), results.pop(at)
        for check, number in codes.items():
            evidence = [pointwise("equal", code, number), culprit][: len(check.inputs) - 1]
            results = [Node(check.op, [x, *evidence], x.spec, check.origin) for x in results]
    return results


def _carrying_faults(op: Loop, codes: dict[Node, int]) -> Loop:
    """*op* with two more carries: the code of the first check that failed, and the culprit."""
    at, spec = op.carries, build.constant(np.int64(0)).spec
    # *codes* is keyed by the body's present nodes, which renumbering the parameters would replace.
    # So the new parameters start at unused positions, and move to their proper ones at the end.
    free = 1 + max([op.first_captured, *op.body.parameters.values()])
    fault = _first_fault(op.body, codes, [parameter(free + k, spec) for k in range(2)])
    body = _reporting(op, op.body.outputs, at, fault)
    places = {k: k if k <= at else k + 2 for k in range(free)} | {free: at + 1, free + 1: at + 2}
    moved = {x: parameter(places[k], x.spec) for x, k in body.parameters.items()}
    return replace(op, body=Body(body.substitute(moved)), carries=at + 2)


def _first_fault(body: Body, codes: dict[Node, int], earlier: Sequence[Node]) -> Sequence[Node]:
    """The code and the culprit of the first failed check, once *body* has run.

    *earlier* has the same two values from before the body. The code 0 means that no check has
    failed. The culprit is the offending value, for the error message.
    """
    code, culprit = earlier
    for check in (node for node in body.nodes if node in codes):
        is_first = pointwise("logical_and", check.inputs[1], pointwise("equal", code, 0))
        code = build.where(is_first, codes[check], code)
        for own in check.inputs[2:]:
            culprit = build.where(is_first, build.cast(own, culprit.dtype), culprit)
    return code, culprit


def _reporting(op: ControlFlow, outputs: Sequence[Node], at: int, fault: Sequence[Node]) -> Body:
    """A body without checks that returns *outputs*, with *fault* inserted at position *at*.

    A fault also sets the token, which skips later host calls, and clears a loop's flag.
    """
    outputs, failed = list(outputs), pointwise("not_equal", fault[0], 0)
    if op.has_effects:
        failed = outputs[0] = pointwise("logical_or", outputs[0], failed)
    if isinstance(op, Loop) and op.flag is not None:
        outputs[op.flag] = _unless(failed, outputs[op.flag])
    return Body(_unchecked([*outputs[:at], *fault, *outputs[at:]]))


def _stopping_at_faults(graph: Graph) -> Graph:
    """Keep effects and open-ended loops from starting on the result of a failed check."""
    conditions: list[Node] = []
    # The checks on which each node depends, as a bit mask of positions in *conditions*.
    upstream: dict[Node, int] = {}
    new: dict[Node, Node] = {}
    for node in graph.nodes:
        inputs = [new[x] for x in node.inputs]
        bits = functools.reduce(operator.or_, [upstream[x] for x in node.inputs], 0)
        if isinstance(node.op, Checked):
            bits |= 1 << len(conditions)
            conditions.append(inputs[1])
        elif node.op.has_several_results:
            _stop(node, inputs, [x for k, x in enumerate(conditions) if bits >> k & 1])
        # A token already includes the checks before its effect, so later effects can skip those.
        is_token = (
            isinstance(node.op, Result)
            and not node.op.position
            and node.inputs[0].op.token is not None
        )
        new[node], upstream[node] = node.with_inputs(inputs), 0 if is_token else bits
    return Graph({name: new[node] for name, node in graph.items()})


def _stop(node: Node, inputs: list[Node], conditions: Sequence[Node]) -> None:
    """Change the *inputs* of *node*, so that it does not start if any of *conditions* holds."""
    op = node.op
    if op.token is not None:
        conditions = [inputs[op.token], *conditions]
    if not conditions:
        return
    failed = functools.reduce(functools.partial(pointwise, "logical_or"), conditions)
    if op.token is not None:
        inputs[op.token] = failed
    if isinstance(op, Loop) and op.flag is not None:
        inputs[1 + op.flag] = _unless(failed, inputs[1 + op.flag])
    elif isinstance(op, Loop) and known_count(node) is None:
        inputs[0] = build.where(failed, 0, inputs[0])


def _unless(failed: Node, flag: Node) -> Node:
    return pointwise("logical_and", flag, pointwise("logical_not", failed))
