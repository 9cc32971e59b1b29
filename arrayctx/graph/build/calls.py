"""Nodes with several results: calls, loops and branches."""

from __future__ import annotations

from collections.abc import Sequence

from arrayctx.core.dtypes import BOOL
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Call, Callee, Compound, Constant, Loop, Result

#: The iteration count of a loop that ends only when its flag becomes false.
ENDLESS = 2**63 - 1


def call(callee: Callee, operands: Sequence[Node]) -> tuple[Node, ...]:
    """The results of *callee* for *operands*, which have the shapes and dtypes that it takes."""
    given, wanted = ([(x.shape, x.dtype) for x in each] for each in (operands, callee.operands))
    if given != wanted:
        raise ValueError(f"{callee.name} takes arrays of the types {wanted}, not {given}")
    return compound(Call(callee), operands)


def compound(op: Compound, inputs: Sequence[Node]) -> tuple[Node, ...]:
    """The results of the call, loop or branch *op*, applied to *inputs*."""
    return results_of(Node(op, inputs, ArraySpec((), BOOL)))


def results_of(node: Node) -> tuple[Node, ...]:
    """A :class:`Result` for each array that a call, loop or branch makes."""
    assert isinstance(node.op, Compound)
    return tuple(Node(Result(k), [node], x, node.origin) for k, x in enumerate(node.op.results))


def known_count(loop: Node) -> int | None:
    """The iteration count of a loop, if it is a constant."""
    count = loop.inputs[0].op
    return int(count.value.real) if isinstance(count, Constant) else None


def is_open_ended(node: Node) -> bool:
    """Whether *node* is a loop whose number of iterations depends on data."""
    return isinstance(node.op, Loop) and (node.op.flag is not None or known_count(node) is None)
