"""Rules that change how results round. They apply only under ``fast_math=True``."""

from __future__ import annotations

from arrayctx.graph import Node, build
from arrayctx.rewrite.driver import RuleSet

RULES = RuleSet()


@RULES.rule("divide")
def multiply_by_reciprocal(node: Node) -> Node | None:
    """A divisor that is broadcast is inverted once."""
    dividend, divisor = node.inputs
    if node.dtype.kind != "f" or divisor.size == node.size:
        return None
    return build.pointwise("multiply", dividend, build.pointwise("reciprocal", divisor))
