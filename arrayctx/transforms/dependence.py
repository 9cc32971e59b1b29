"""Dependence analysis: which outputs of a body vary with which of its parameters.

Sets of positions are bit masks. With *for_derivatives*, only real and complex values count, and
``stop_gradient`` ends a dependence. Without it, as for batching, all values count, and so do a
loop's count and flag and a branch's index.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence

from arrayctx.graph import Loop, Node, Result, Switch
from arrayctx.graph.bodies import Body
from arrayctx.graph.primitives import Compound, CustomDerivative, StopGradient
from arrayctx.transforms.basics import is_inexact


def bits(positions: Iterable[int]) -> int:
    return union(1 << k for k in positions)


def positions(mask: int) -> list[int]:
    return [k for k in range(mask.bit_length()) if mask >> k & 1]


def union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)


def operands_of(node: Node, for_derivatives: bool) -> Sequence[Node]:
    """The nodes with which *node* varies. For a ``Result``, those are inputs of its producer."""
    if for_derivatives and (isinstance(node.op, StopGradient) or not is_inexact(node)):
        return ()
    if not isinstance(node.op, Result):
        return node.inputs
    (producer,) = node.inputs
    mask = result_sources(producer, for_derivatives)[node.op.position]
    return [producer.inputs[k] for k in positions(mask)]


def output_sources(body: Body, for_derivatives: bool) -> list[int]:
    """For each output, the parameters with which it varies."""

    def compute() -> list[int]:
        masks = {
            x: 1 << at for x, at in body.parameters.items() if is_inexact(x) or not for_derivatives
        }
        for node in body.nodes:
            if node not in masks and not node.op.has_several_results:
                masks[node] = union(masks[x] for x in operands_of(node, for_derivatives))
        return [masks[node] for node in body.outputs]

    return body.analysis(("output sources", for_derivatives), compute)


def result_sources(node: Node, for_derivatives: bool) -> list[int]:
    """For each result of a call, loop or branch, the inputs with which it varies."""
    op = node.op
    assert isinstance(op, Compound)
    if isinstance(op, Loop):
        key = "result sources", op.carries, op.flag, op.has_effects, for_derivatives
        return op.body.analysis(key, lambda: _loop_sources(op, for_derivatives))
    if isinstance(op, Switch):
        each = [output_sources(body, for_derivatives) for body in op.branches]
        masks = [union(column) | (not for_derivatives) for column in zip(*each, strict=True)]
    elif isinstance(op, CustomDerivative) and for_derivatives:
        first = len(op.values)
        masks = [bits(range(first, first + op.arguments + op.closed_over))] * first
    else:
        masks = [bits(range(len(node.inputs)))] * len(op.results)
    # The token depends on nothing: it has no derivative, and a batch shares a single one.
    return masks if op.token is None else [0, *masks[1:]]


def _loop_sources(op: Loop, for_derivatives: bool) -> list[int]:
    """Follow the dependences through the carries until they reach a fixed point."""
    direct, carried = output_sources(op.body, for_derivatives), bits(range(1, 1 + op.carries))
    reach = [2 << k for k in range(op.carries)]

    def followed(mask: int) -> int:
        return mask & ~carried & ~1 | union(reach[k - 1] for k in positions(mask & carried))

    while True:
        control = 0 if for_derivatives else 1 | (0 if op.flag is None else reach[op.flag])
        new = [old | followed(mask) | control for old, mask in zip(reach, direct, strict=False)]
        if op.has_effects:
            new[0] = 0
        if new == reach:
            return [*reach, *map(followed, direct[op.carries :])]
        reach = new
