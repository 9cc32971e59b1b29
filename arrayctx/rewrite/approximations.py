"""Strength reduction that changes how results round, and so applies only under ``fast_math=True``.

The rule takes a division by a broadcast array and gives a multiplication, which is far cheaper::

    matrix / row
    # becomes
    matrix * (1 / row)
"""

from __future__ import annotations

from arrayctx.graph import Node, build
from arrayctx.rewrite.driver import RuleSet

RULES = RuleSet()


@RULES.rule("divide")
def multiply_by_reciprocal(node: Node) -> Node | None:
    """Invert a broadcast divisor once, and multiply by that."""
    dividend, divisor = node.inputs
    if node.dtype.kind != "f" or divisor.size == node.size:
        return None
    return build.pointwise("multiply", dividend, build.pointwise("reciprocal", divisor))
