"""Finds the results that several processes share, which a reverse derivative must count once.

Each process passes a cotangent for its own copy of a loss. If all of those counted, the gradient
would be that of the sum of the copies, and so too large by the number of processes::

    allreduce(sum(x * x)) / n    # is shared
    x - allreduce(sum(x))        # is not
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from arrayctx.graph import Loop, Node, Result, Switch
from arrayctx.graph.bodies import Body
from arrayctx.graph.build.calls import results_of
from arrayctx.graph.crossing import Communication
from arrayctx.graph.primitives import CustomDerivative, StopGradient
from arrayctx.transforms.basics import is_inexact


class _Sources(NamedTuple):
    """What a value is computed from, since the last communications that it depends on."""

    #: The groups of processes that all got the same result from one of those communications.
    groups: frozenset[Hashable] = frozenset()
    #: Whether it also depends on an array or a message that may differ among the processes.
    has_own: bool = False


def sharing_groups(body: Body) -> list[frozenset[Hashable]]:
    """For each output, the groups of processes that may share it.

    The graph cannot prove that, so the caller compares the values at run time.
    """
    count = 1 + max(body.parameters.values(), default=-1)
    arrays = {at for node, at in body.parameters.items() if node.ndim}
    found = _of_outputs(body, [_Sources(has_own=k in arrays) for k in range(count)])
    return [
        frozenset() if node.ndim and each.has_own else each.groups
        for node, each in zip(body.outputs, found, strict=True)
    ]


def _of_outputs(body: Body, given: Sequence[_Sources]) -> list[_Sources]:
    found = body.bind(given)
    results: dict[Node, Sequence[_Sources]] = {}
    for node in (each for each in body.nodes if each not in found):
        if node.op.has_several_results:
            results[node] = _of_results(node, [found[x] for x in node.inputs])
            continue
        if isinstance(node.op, Result):
            own = results[node.inputs[0]][node.op.position]
        elif node.inputs:
            own = _joined(found[x] for x in node.inputs)
        else:
            own = _Sources(has_own=bool(node.ndim))
        is_constant = isinstance(node.op, StopGradient) or not is_inexact(node)
        found[node] = _Sources(has_own=own.has_own) if is_constant else own
    return [found[x] for x in body.outputs]


def _of_results(node: Node, inputs: list[_Sources]) -> Sequence[_Sources]:
    match op := node.op:
        case Communication(transfer):
            sent, own = _joined(inputs[1:]), _Sources(has_own=True)
            if transfer.group is not None:
                own = _Sources(frozenset([transfer.group, *(() if sent.has_own else sent.groups)]))
            return [_Sources(), *[own] * len(transfer.results)]
        case Loop():
            carried = slice(1, 1 + op.carries)
            while True:
                outputs = _of_outputs(op.body, inputs)
                carries = list(map(_joined, zip(inputs[carried], outputs, strict=False)))
                if carries == inputs[carried]:
                    return [*carries, *outputs[op.carries :]]
                inputs[carried] = carries
        case Switch():
            return list(
                map(_joined, zip(*(_of_outputs(x, inputs) for x in op.bodies), strict=True))
            )
        case CustomDerivative():
            return inputs
    return [_joined(inputs)] * len(results_of(node))


def _joined(parts: Iterable[_Sources]) -> _Sources:
    parts = list(parts)
    return _Sources(frozenset(g for x in parts for g in x.groups), any(x.has_own for x in parts))
