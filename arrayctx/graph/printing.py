"""Graphs as text, one line a node."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Mapping, Sequence

from arrayctx.core.spec import ArraySpec
from arrayctx.core.tagsets import Tags
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Cumulative, Pointwise
from arrayctx.ops import Function
from arrayctx.util.tables import format_table


def format_graph(nodes: Sequence[Node], outputs: Mapping[str, Node]) -> str:
    """An assignment for each of *nodes*, which are in dependency order, then the outputs."""
    names = {node: f"%{number}" for number, node in enumerate(nodes)}
    lines = []
    for node in nodes:
        arguments = ", ".join([*(names[each] for each in node.inputs), *parameters(node)])
        line = f"{names[node]}: {node.spec} = {operation_name(node)}({arguments})"
        lines.append(f"{line}  # {tags}" if (tags := describe_tags(node.spec)) else line)
        for body in node.op.bodies:
            lines += ["  {", textwrap.indent(str(body), "    "), "  }"]
    lines += [f"return {name!r}: {names[node]}" for name, node in outputs.items()]
    return "\n".join(lines)


def operation_name(node: Node) -> str:
    """What *node* does, in one word."""
    op = node.op
    if isinstance(op, Cumulative):
        return "scan"  # Users' pytato hooks know it by this name.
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


def format_node_table(nodes: Sequence[Node], outputs: Mapping[str, Node]) -> str:
    """A row for each of *nodes*, which are in dependency order."""
    numbers = {node: number for number, node in enumerate(nodes)}
    returned: dict[Node, list[str]] = {}
    for name, node in outputs.items():
        returned.setdefault(node, []).append(name)
    rows = (
        [
            numbers[node],
            " ".join([operation_name(node), *parameters(node)]),
            " ".join(str(numbers[each]) for each in node.inputs),
            node.spec,
            " ".join(returned.get(node, ())),
            describe_tags(node.spec),
            node.origin if node.inputs and node.origin else "",
        ]
        for node in nodes
    )
    return format_table(["node", "operation", "inputs", "type", "output", "tags", "line"], rows)


def describe_tags(spec: ArraySpec) -> str:
    """The tags of an array and of its axes."""

    def listed(tags: Tags) -> str:
        return ", ".join(sorted(map(repr, tags)))

    on_axes = [f"axis {k}: {listed(tags)}" for k, tags in enumerate(spec.axis_tags) if tags]
    return "; ".join(filter(None, [listed(spec.tags), *on_axes]))
