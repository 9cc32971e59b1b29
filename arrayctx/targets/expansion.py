"""The pass that replaces calls of library functions by primitives, which can then be fused.

A function offers such a form only for some shapes: ``solve(a, b)`` on a stack of 3 x 3 matrices
becomes the arithmetic of Gaussian elimination, and on one large matrix stays a call of LAPACK. The
pass runs after all batching, so a function sees the whole stack on which it will work.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from arrayctx.graph import Call, Graph, Node, Result, build

if TYPE_CHECKING:
    from arrayctx.library.function import LibraryFunction

#: The most operations that one call may expand to, in general and in a nest of many iterations.
#: Each takes about half a millisecond to compile, and far longer if fusion has to cut the nest.
MAX_OPERATIONS, MAX_LARGE_OPERATIONS = 450, 1200


@dataclass
class Expansion:
    #: Whether the target keeps a nest of many iterations whole, even if its body is long.
    has_large_nests: bool = False
    enabled: bool = True
    #: Whether to take the forms for a GPU, which replace calls that would go through the host.
    for_gpu: bool = False

    def apply(self, graph: Graph) -> Graph:
        if not any(map(_function_of, graph.nodes)):
            return graph
        earlier: Counter[Node] = Counter()

        @functools.cache
        def expanded(call: Node) -> Sequence[Node] | None:
            if (function := _function_of(call)) is None:
                return None
            if self.for_gpu:
                return function.expanded_for_gpu(call.inputs)
            # Two calls on one operand would share their first steps, and fusion would have to
            # store all of those. So each call after the first works on a copy.
            first, *others = call.inputs
            for _ in range(earlier[first]):
                first = build.copy(first)
            earlier[call.inputs[0]] += 1
            return function.expanded([first, *others], self._most_operations)

        def expand(node: Node) -> Node | None:
            if isinstance(node.op, Result) and (results := expanded(node.inputs[0])):
                return results[node.op.position].tagged(node.tags)
            return None

        return graph.map_nodes(expand)

    def _most_operations(self, trips: int) -> int:
        from arrayctx.schedule.options import LARGE_NEST

        is_large = self.has_large_nests and trips >= LARGE_NEST
        return MAX_LARGE_OPERATIONS if is_large else MAX_OPERATIONS


def _function_of(node: Node) -> LibraryFunction | None:
    if not (isinstance(node.op, Call) and node.op.callee.is_library):
        return None
    from arrayctx.library.function import LibraryFunction

    return node.op.callee if isinstance(node.op.callee, LibraryFunction) else None
