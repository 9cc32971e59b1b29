"""Makes one step of independent calls of one library function, such as the FFTs of several fields.

Python is then called once, and a thread can keep a whole array to itself.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Call, Graph, Node, Result
from arrayctx.graph.bodies import map_graphs
from arrayctx.graph.build.calls import call
from arrayctx.graph.primitives import Callee
from arrayctx.graph.provenance import attributed_to
from arrayctx.library.lines import ENTRIES_PER_TASK, LineFunction, Task
from arrayctx.targets.native.fourier import is_vectorizable

#: All operands of a step exist at once, so there is a limit to their bytes.
MAX_BYTES = 1 << 25


@dataclass(frozen=True, repr=False)
class SideBySide(Callee):
    """A function of one array, for each of several."""

    function: LineFunction
    name: str = field()
    operands: tuple[ArraySpec, ...] = field()
    results: tuple[ArraySpec, ...] = field()

    description = LineFunction.description
    is_library = True

    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        return tuple(self.function.on_host(each)[0] for each in operands)

    def stages(
        self, operands: Sequence[HostArray], results: Sequence[HostArray], cores: int
    ) -> Iterator[Sequence[Task]]:
        pairs = [([x], [y]) for x, y in zip(operands, results, strict=True)]
        blocks, size = cores // math.gcd(cores, len(pairs)), max(operands[0].size, results[0].size)
        if size * len(pairs) < 2 * ENTRIES_PER_TASK:
            for pair in pairs:
                self.function.write(*pair)
        elif blocks == 1:
            yield [functools.partial(self.function.write, *pair) for pair in pairs]
        else:
            for each in zip(*(self.function.stages(*pair, blocks) for pair in pairs), strict=True):
                yield list(itertools.chain(*each))


def grouped(graph: Graph) -> Graph:
    """*graph* with its calls side by side, also those in bodies."""
    return map_graphs(graph, _grouped)


def _grouped(graph: Graph) -> Graph:
    """Calls with equally long chains of calls before them cannot depend on each other."""
    level: dict[Node, int] = {}
    groups: dict[tuple[int, LineFunction], list[Node]] = {}
    for node in graph.nodes:
        level[node] = max((level[x] for x in node.inputs), default=0)
        if isinstance(node.op, Call) and isinstance(node.op.callee, LineFunction):
            level[node] += 1
            if not is_vectorizable(node.op.callee):  # That costs little to call.
                groups.setdefault((level[node], node.op.callee), []).append(node)
    together: dict[Node, tuple[LineFunction, list[Node]]] = {}
    for (_, function), calls in groups.items():
        most = max(MAX_BYTES // calls[0].inputs[0].nbytes, 1)
        for members in (calls[k : k + most] for k in range(0, len(calls), most)):
            if len(members) > 1:
                together |= dict.fromkeys(members, (function, members))
    if not together:
        return graph

    # In this order, the operands of all calls of a level come before the first of those calls.
    new: dict[Node, Node] = {}
    results: dict[Node, Node] = {}
    for node in sorted(graph.nodes, key=level.__getitem__):
        if node in together and node not in results:
            function, members = together[node]
            count = len(members)
            callee = SideBySide(
                function,
                f"{count} x {function.name}",
                function.operands * count,
                function.results * count,
            )
            with attributed_to(node.origin):
                made = call(callee, [new[each.inputs[0]] for each in members])
            results |= zip(members, made, strict=True)
        elif isinstance(node.op, Result) and node.inputs[0] in together:
            new[node] = results[node.inputs[0]].with_spec(node.spec)
        elif node not in together:
            new[node] = node.with_inputs(map(new.__getitem__, node.inputs))
    return type(graph)({name: new[node] for name, node in graph.items()})
