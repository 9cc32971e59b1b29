"""Graphs as Graphviz pictures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from arrayctx.graph.node import Node
from arrayctx.graph.printing import describe_tags, operation_name, parameters

#: Graphviz takes minutes over more nodes than this, and the picture says little.
MAX_DRAWN_NODES = 500


def to_dot(nodes: Sequence[Node], outputs: Mapping[str, Node]) -> str:
    """The source for Graphviz's ``dot``. Each body of a loop or branch is a box of its own."""
    start = ["digraph {", '  node [shape=box, style="rounded", fontname="sans-serif"];']
    return "\n".join([*start, *_statements(nodes, outputs, ""), "}"])


def _statements(nodes: Sequence[Node], outputs: Mapping[str, Node], prefix: str) -> Iterator[str]:
    names = {node: f"{prefix}n{number}" for number, node in enumerate(nodes)}
    for node, name in names.items():
        label = _quoted(
            operation_name(node), *parameters(node), str(node.spec), describe_tags(node.spec)
        )
        style = "" if node.inputs else ', style="rounded,filled"'
        yield f"  {name} [label={label}, tooltip={_quoted(str(node.origin or name))}{style}];"
        for position, x in enumerate(node.inputs):
            order = f" [label={position}]" if len(node.inputs) > 1 else ""
            yield f"  {names[x]} -> {name}{order};"
        for number, body in enumerate(node.op.bodies):
            inner = f"{name}b{number}"
            yield f'  subgraph cluster_{inner} {{ label="body {number}";'
            yield from (f"  {line}" for line in _statements(body.nodes, body, inner))
            yield "  }"
            yield from (f"  {inner}out{k} -> {name} [style=dashed];" for k in range(len(body)))
    for number, (name, node) in enumerate(outputs.items()):
        yield f"  {prefix}out{number} [label={_quoted(name)}, shape=plain];"
        yield f"  {names[node]} -> {prefix}out{number};"


def render_svg(source: str) -> str | None:
    """The picture for *source*, or None if Graphviz is not installed."""
    import shutil
    import subprocess

    program = shutil.which("dot")
    if program is None:
        return None
    return subprocess.run(
        [program, "-Tsvg"], input=source, capture_output=True, encoding="utf-8", check=True
    ).stdout


def _quoted(*lines: str) -> str:
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"') for line in lines if line)
    return '"' + "\\n".join(escaped) + '"'
