"""Graphs as text, one line a node."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Pointwise
from arrayctx.ops import Function
from arrayctx.tags import Tags


def format_graph(nodes: Sequence[Node], outputs: Mapping[str, Node]) -> str:
    """An assignment for each of *nodes*, which are in dependency order, then the outputs."""
    names = {node: f"%{number}" for number, node in enumerate(nodes)}
    lines = []
    for node in nodes:
        arguments = ", ".join([*(names[each] for each in node.inputs), *parameters(node)])
        line = f"{names[node]}: {node.spec} = {operation_name(node)}({arguments})"
        lines.append(f"{line}  # {tags}" if (tags := describe_tags(node)) else line)
    lines += [f"return {name!r}: {names[node]}" for name, node in outputs.items()]
    return "\n".join(lines)


def operation_name(node: Node) -> str:
    """What *node* does, in one word."""
    op = node.op
    return op.function.name if isinstance(op, Pointwise) else type(op).__name__.lower()


def parameters(node: Node) -> list[str]:
    """The parameters of *node*'s primitive, as keyword arguments."""
    if isinstance(node.op, Pointwise):
        return []
    values = {f.name: getattr(node.op, f.name) for f in dataclasses.fields(node.op) if f.repr}
    return [
        f"{name}={value.name if isinstance(value, Function) else repr(value)}"
        for name, value in values.items()
    ]


def describe_tags(node: Node) -> str:
    """The tags of *node* and of its axes."""

    def listed(tags: Tags) -> str:
        return ", ".join(sorted(map(repr, tags)))

    on_axes = [f"axis {k}: {listed(tags)}" for k, tags in enumerate(node.spec.axis_tags) if tags]
    return "; ".join(filter(None, [listed(node.tags), *on_axes]))
