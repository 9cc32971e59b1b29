"""Turns the formulas of ``ops/derivatives.py`` into nodes."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Mapping

from arrayctx.graph import Node, Pointwise, build
from arrayctx.graph.build.digamma import digamma
from arrayctx.ops.derivatives import COMPLEX_DERIVATIVES, DERIVATIVES

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Eq: "equal",
    ast.GtE: "greater_equal",
}
#: The functions in formulas that ``build.pointwise`` does not make.
_BUILDERS: dict[str, Callable[..., Node]] = {"where": build.where, "digamma": digamma}


def partial_tangent(node: Node, position: int, tangent: Node) -> Node | None:
    """The part of a pointwise *node*'s tangent that is due to the *tangent* of one operand."""
    assert isinstance(node.op, Pointwise)
    name = node.op.function.name
    special = COMPLEX_DERIVATIVES.get(name) if node.inputs[0].dtype.kind == "c" else None
    if not (formula := (special or DERIVATIVES[name])[position]):
        return None
    names = dict(zip("ab", node.inputs, strict=False))
    names |= {"y": node, "t": tangent, "half": build.full((), 0.5, node.dtype)}
    return build.broadcast_to(_evaluate(_parsed(formula), names), node.shape)


@functools.cache
def _parsed(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


def _evaluate(tree: ast.expr, names: Mapping[str, Node]) -> Node:
    match tree:
        case ast.Name(name):
            return names[name]
        case ast.Constant(int() | float() as value):
            return build.constant(value)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return build.constant(-value)
        case ast.UnaryOp(ast.USub(), operand):
            function, operands = "negative", [operand]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            function, operands = _OPERATORS[type(op)], [left, right]
        case ast.Call(ast.Name(function), operands):
            pass
        case _:
            raise SyntaxError(f"{ast.unparse(tree)} has no place in a derivative")
    nodes = [_evaluate(each, names) for each in operands]
    return _BUILDERS.get(function, functools.partial(build.pointwise, function))(*nodes)
