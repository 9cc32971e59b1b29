"""Merges independent calls of one library function, such as the FFTs of several fields.

Before: ``a = fft(u)`` and ``b = fft(v)`` are two steps. After: ``a, b = (2 x fft)(u, v)`` is one.
The program then calls Python once, and each thread can work on a whole array of its own.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Call, Graph, Node, Result
from arrayctx.graph.bodies import map_graphs
from arrayctx.graph.build.calls import call
from arrayctx.graph.primitives import Callee
from arrayctx.graph.provenance import attributed_to
from arrayctx.library.lines import ENTRIES_PER_TASK, LineFunction, Task
from arrayctx.targets.native.fourier import is_vectorizable

#: The most bytes of operands in one group, since they must all be in memory at once.
MAX_BYTES = 1 << 25

#: A function, and some independent calls of it.
_Group: TypeAlias = tuple[LineFunction, list[Node]]


@dataclass(frozen=True, repr=False)
class CallGroup(Callee):
    """Applies a *function* of one array to each of the operands."""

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
        size = max(operands[0].size, results[0].size)
        # With this many blocks in each array, the tasks divide evenly among the cores.
        blocks = cores // math.gcd(cores, len(pairs))
        if size * len(pairs) < 2 * ENTRIES_PER_TASK:
            for pair in pairs:
                self.function.write(*pair)
        elif blocks == 1:
            yield [functools.partial(self.function.write, *pair) for pair in pairs]
        else:
            for each in zip(*(self.function.stages(*pair, blocks) for pair in pairs), strict=True):
                yield list(itertools.chain(*each))


def group_calls(graph: Graph) -> Graph:
    """*graph* with its independent calls merged, also within loops and branches."""
    return map_graphs(graph, _grouped)


def _find_groups(graph: Graph) -> tuple[dict[Node, _Group], dict[Node, int]]:
    """The group of each call that gets one, and the level of each node.

    A level is the length of the longest chain of calls up to a node. So the calls of one level
    cannot depend on each other.
    """
    level: dict[Node, int] = {}
    groups: dict[tuple[int, LineFunction], list[Node]] = {}
    for node in graph.nodes:
        level[node] = max((level[x] for x in node.inputs), default=0)
        if isinstance(node.op, Call) and isinstance(node.op.callee, LineFunction):
            level[node] += 1
            if not is_vectorizable(node.op.callee):  # Those cost little to call one by one.
                groups.setdefault((level[node], node.op.callee), []).append(node)
    together: dict[Node, _Group] = {}
    for (_, function), calls in groups.items():
        most = max(MAX_BYTES // calls[0].inputs[0].nbytes, 1)
        for members in (calls[k : k + most] for k in range(0, len(calls), most)):
            if len(members) > 1:
                together |= dict.fromkeys(members, (function, members))
    return together, level


def _grouped(graph: Graph) -> Graph:
    together, level = _find_groups(graph)
    if not together:
        return graph

    # In this order, the operands of all calls of a level come before the first of those calls.
    new: dict[Node, Node] = {}
    results: dict[Node, Node] = {}
    for node in sorted(graph.nodes, key=level.__getitem__):
        if node in together and node not in results:
            function, members = together[node]
            count = len(members)
            callee = CallGroup(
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
