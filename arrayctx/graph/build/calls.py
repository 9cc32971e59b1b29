"""Calls of code that is not made of primitives."""

from __future__ import annotations

from collections.abc import Sequence

from arrayctx.core.dtypes import BOOL
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Call, Callee, Result


def call(callee: Callee, operands: Sequence[Node]) -> tuple[Node, ...]:
    """The results of *callee* for *operands*, which have the shapes and dtypes that it takes."""
    given, wanted = ([(x.shape, x.dtype) for x in each] for each in (operands, callee.operands))
    if given != wanted:
        raise ValueError(f"{callee.name} takes arrays of the types {wanted}, not {given}")
    node = Node(Call(callee), operands, ArraySpec((), BOOL))
    return tuple(Node(Result(k), [node], spec) for k, spec in enumerate(callee.results))
