"""A hash of a graph's structure, which is the key of its program in the disk cache.

Nodes are interned, so within one process identity tells graphs apart. The digest does the same
between processes: it depends on no address, hash seed or source line.
"""

from __future__ import annotations

import dataclasses
import hashlib
import struct
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from arrayctx.core.dtypes import Scalar
from arrayctx.graph.graph import Graph
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Callee, Constant, Data, Trace
from arrayctx.ops import Function
from arrayctx.util.imported import derives_from


def digest(graph: Graph, inputs: Sequence[Node]) -> str:
    """The SHA-256, in hexadecimal, of *graph* as a function of *inputs*.

    It covers every field of every primitive, graphs nested in them included, and all shapes,
    dtypes and tags. Of a callee it covers the name and the types, and which calls share it.
    """
    writer = _Writer()
    writer.lines.append(writer.text((tuple(inputs), graph)))
    return hashlib.sha256("\n".join(writer.lines).encode()).hexdigest()


class _Writer:
    """Spells a graph out, with a line for each node, so that unequal graphs read differently."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[Node, str] = {}
        self._texts: dict[Hashable, str] = {}
        self._identities: dict[Callee | Trace, int] = {}

    def text(self, value: object) -> str:
        match value:
            case None | bool() | str() | bytes():
                return repr(value)
            case int() | np.integer():
                return hex(value)
            case float() | complex() | np.generic():
                return _bits(value)
            case tuple():
                return f"({','.join(map(self.text, value))})"
            case frozenset():
                return f"{{{','.join(sorted(map(self.text, value)))}}}"
            case np.dtype() | Function():
                return value.name
            case type():
                return f"{value.__module__}.{value.__qualname__}"
            case Constant():
                return f"Constant({_bits(value.value)})"
            case Data():
                return f"Data({hashlib.sha256(value.read().tobytes()).hexdigest()})"
            case Trace():
                return f"Trace({self._number(value)})"
            case Callee() if not value.is_library:
                types = self.text((value.name, value.operands, value.results))
                return f"Callee({self._number(value)},{types})"
            case Node():
                if value not in self._names:
                    self._define(Graph.of(value).nodes)
                return self._names[value]
            case Graph():
                self._define(value.nodes)
                return f"Graph{self.text(tuple(value.items()))}"
        if derives_from(type(value), "pytools.tag", "Tag"):
            return self._tag(value)
        return self._record(value)

    def _define(self, nodes: Iterable[Node]) -> None:
        """Write a line for each of *nodes* that has none. They are in dependency order."""
        names = self._names
        for node in nodes:
            if node not in names:
                op, spec = self._memoized(node.op), self._memoized(node.spec)
                self.lines.append(" ".join([op, spec, *[names[x] for x in node.inputs]]))
                names[node] = f"%{len(names)}"

    def _memoized(self, value: Hashable) -> str:
        if (text := self._texts.get(value)) is None:
            text = self._texts[value] = self.text(value)
        return text

    def _number(self, value: Callee | Trace) -> int:
        """Objects that compare by identity are numbered in the order in which they appear."""
        return self._identities.setdefault(value, len(self._identities))

    def _record(self, value: object) -> str:
        if not dataclasses.is_dataclass(value):
            raise TypeError(f"a {type(value).__name__} cannot be part of a graph's digest")
        fields = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
        return self.text(type(value)) + self.text(fields)

    def _tag(self, tag: object) -> str:
        """A user's tag may hold anything. If its fields have no text, its type is enough.

        No target acts on more than the type of such a tag.
        """
        try:
            return self._record(tag)
        except TypeError:
            return self.text(type(tag))


def _bits(number: Scalar) -> str:
    """The type and the exact value, which for a float includes the sign of 0 and a NaN's bits."""
    if isinstance(number, np.generic):
        return f"numpy.{number.dtype.name}:{number.tobytes().hex()}"
    if isinstance(number, int):
        return f"{type(number).__name__}:{number:x}"
    return f"{type(number).__name__}:{struct.pack('<dd', number.real, number.imag).hex()}"
