"""The pass that puts primitives in place of a library's function, where that offers them.

It runs after all batching, so a function sees the whole stack on which it will work.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from arrayctx.graph import Call, Graph, Node, Result

if TYPE_CHECKING:
    from arrayctx.library.function import LibraryFunction


@dataclass
class Expansion:
    enabled: bool = True
    for_gpu: bool = False

    def apply(self, graph: Graph) -> Graph:
        if not any(map(_function_of, graph.nodes)):
            return graph

        @functools.cache
        def expanded(call: Node) -> Sequence[Node] | None:
            if (function := _function_of(call)) is None:
                return None
            return (function.expanded_for_gpu if self.for_gpu else function.expanded)(call.inputs)

        def expand(node: Node) -> Node | None:
            if isinstance(node.op, Result) and (results := expanded(node.inputs[0])):
                return results[node.op.position].tagged(node.tags)
            return None

        return graph.map_nodes(expand)


def _function_of(node: Node) -> LibraryFunction | None:
    if isinstance(node.op, Call) and node.op.callee.is_library:
        return cast("LibraryFunction", node.op.callee)
    return None
