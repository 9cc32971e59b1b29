"""Graphs as Graphviz pictures."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Mapping, Sequence

from arrayctx.graph.node import Node
from arrayctx.graph.printing import describe_tags, operation_name, parameters

#: Graphviz takes minutes over more nodes than this, and the picture says little.
MAX_DRAWN_NODES = 500


def to_dot(nodes: Sequence[Node], outputs: Mapping[str, Node]) -> str:
    """The source for Graphviz's ``dot``."""
    names = {node: f"n{number}" for number, node in enumerate(nodes)}
    lines = ["digraph {", '  node [shape=box, style="rounded", fontname="sans-serif"];']
    for node, name in names.items():
        label = _quoted(
            operation_name(node), *parameters(node), str(node.spec), describe_tags(node.spec)
        )
        style = "" if node.inputs else ', style="rounded,filled"'
        lines.append(
            f"  {name} [label={label}, tooltip={_quoted(str(node.origin or name))}{style}];"
        )
        for position, x in enumerate(node.inputs):
            order = f" [label={position}]" if len(node.inputs) > 1 else ""
            lines.append(f"  {names[x]} -> {name}{order};")
    for number, (name, node) in enumerate(outputs.items()):
        lines += [
            f"  out{number} [label={_quoted(name)}, shape=plain];",
            f"  {names[node]} -> out{number};",
        ]
    return "\n".join([*lines, "}"])


def render_svg(source: str) -> str | None:
    """The picture for *source*, or None if Graphviz is not installed."""
    program = shutil.which("dot")
    if program is None:
        return None
    return subprocess.run(
        [program, "-Tsvg"], input=source, capture_output=True, encoding="utf-8", check=True
    ).stdout


def _quoted(*lines: str) -> str:
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"') for line in lines if line)
    return '"' + "\\n".join(escaped) + '"'
