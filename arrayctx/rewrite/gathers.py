"""Composes gathers whose index arrays are known at compile time.

A gather of a gather becomes one gather. Constant folding then computes its indices once, so each
call makes one indirect read in place of two::

    x[i][j]
    # becomes
    x[i[j]]
"""

from __future__ import annotations

from collections.abc import Sequence

from arrayctx.graph import Gather, Node, Reshape, build
from arrayctx.rewrite.driver import RuleSet
from arrayctx.rewrite.views import may_bypass

RULES = RuleSet()


@RULES.rule(Gather)
def merge_gathers(node: Node) -> Node | None:
    """Replace ``x[i][j]`` by ``x[i[j]]``, if ``i`` and ``j`` are known and ``x`` is not.

    There may be a reshape between the two gathers, if the inner one indexes all axes.
    """
    outer, *second = node.inputs
    inner = outer.inputs[0] if isinstance(outer.op, Reshape) else outer
    if not (isinstance(node.op, Gather) and isinstance(inner.op, Gather)):
        return None
    source, *first = inner.inputs
    if source.trace is None or any(index.trace for index in (*first, *second)):
        return None
    trailing = source.ndim - len(first)
    if not (may_bypass(outer) and may_bypass(inner)) or (outer is not inner and trailing):
        return None
    shape = inner.shape[: inner.ndim - trailing]
    tables = [build.broadcast_to(index, shape) for index in first]
    tables = tables if outer is inner else [build.reshape(each, outer.shape) for each in tables]
    count = tables[0].ndim
    if count == 0:
        return None
    composed = [_unchecked(table, second[:count], node.op.in_bounds) for table in tables]
    in_bounds = inner.op.in_bounds and (node.op.in_bounds or len(second) <= count)
    return _unchecked(source, [*composed, *second[count:]], in_bounds)


def _unchecked(source: Node, indices: Sequence[Node], in_bounds: bool) -> Node:
    """A gather whose indices already carry the checks that they need."""
    node = build.gather(source, indices, in_bounds=True)
    return Node(Gather(in_bounds), node.inputs, node.spec)
