"""Chooses the residuals: the values of each iteration that a loop keeps for its reverse derivative.

The backward body needs some values of the forward one, and can recompute them from earlier values.
The sufficient set with the fewest bytes is a minimum cut of the graph::

    new = old + c * laplace(now);  loss += (new[7] - seen) ** 2
    # keeps
    laplace(now), new[7] - seen    # and not old and now
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Collection, Sequence

from arrayctx.graph import Graph, Loop, Node, Result
from arrayctx.graph.scopes import happens_once
from arrayctx.graph.walk import postorder
from arrayctx.transforms.basics import downstream

_SOURCE, _SINK = -1, -2


def effect_results(outputs: Sequence[Node], unknown: Collection[Node]) -> list[Node]:
    """The values that *outputs* need but cannot recompute, since that would repeat an effect.

    An effect that depends on something *unknown*, as in a user's backward rule, does not count. It
    belongs to the backward pass, and has not happened yet.
    """
    late = downstream(unknown, outputs)

    def has_happened(x: Node) -> bool:
        if not isinstance(x.op, Result) or x in late:
            return False
        return happens_once(x.inputs[0]) and not _is_of_segment(x)

    reached = postorder(outputs, lambda node: () if has_happened(node) else node.inputs)
    return list(filter(has_happened, reached))


def choose_residuals(
    backward: Graph, carries: Collection[Node], unknown: Collection[Node]
) -> list[Node]:
    """The nodes to keep, so that *backward* can be computed without the forward *carries*.

    *unknown* has the placeholders for the cotangents, which exist only in the backward pass.
    """
    # *lost* values are gone by the backward pass unless they are kept. *varying* ones are computed
    # from those, and *late* ones from cotangents. *needed* ones are read by the backward pass.
    late, varying = set(unknown), dict[Node, int]()
    needed = dict.fromkeys(backward.outputs)
    lost = {*carries, *effect_results(backward.outputs, unknown)}
    for node in postorder(backward.outputs, lambda x: () if x in lost else x.inputs):
        if node in lost:
            varying[node] = len(varying)
        elif not late.isdisjoint(node.inputs):
            late.add(node)
            needed.update(dict.fromkeys(node.inputs))
        elif any(x in varying for x in node.inputs):
            varying[node] = len(varying)

    # A node is an edge from vertex 2k to 2k + 1, so that cutting the edge is keeping the node.
    network, repeated = _Network(), downstream(filter(_is_of_segment, varying), backward.outputs)
    for node, k in varying.items():
        can_keep = not (node.op.has_several_results or node in repeated)
        network.connect(2 * k, 2 * k + 1, node.nbytes if can_keep else math.inf)
        if node in lost:
            network.connect(_SOURCE, 2 * k)
        else:
            for x in (x for x in node.inputs if x in varying):
                network.connect(2 * varying[x] + 1, 2 * k)
        if node in needed:
            network.connect(2 * k + 1, _SINK)
    beyond = network.sink_side()
    return [node for node, k in varying.items() if 2 * k + 1 in beyond and 2 * k not in beyond]


def _is_of_segment(node: Node) -> bool:
    """Whether *node* is a result of a loop that all processes must run again (``is_segment``)."""
    producer = node.inputs[0].op if isinstance(node.op, Result) else None
    return isinstance(producer, Loop) and producer.is_segment


class _Network:
    """A flow network, stored as the remaining capacity of each edge."""

    def __init__(self) -> None:
        self._room: defaultdict[int, dict[int, float]] = defaultdict(dict)

    def connect(self, start: int, end: int, capacity: float = math.inf) -> None:
        self._room[start][end] = capacity
        self._room[end].setdefault(start, 0)

    def sink_side(self) -> Collection[int]:
        """The vertices on the sink's side of a minimum cut, by the Edmonds-Karp algorithm.

        Of equally small cuts it takes the one nearest to the sink, which leaves least to recompute.
        """
        room = self._room
        while _SOURCE in (towards := self._paths_to_sink()):
            path, start = [], _SOURCE
            while start != _SINK:
                path.append((start, start := towards[start]))
            flow = min(room[start][end] for start, end in path)
            for start, end in path:
                room[start][end] -= flow
                room[end][start] += flow
        return towards.keys()

    def _paths_to_sink(self) -> dict[int, int]:
        """For vertices that can still reach the sink, the next vertex on a shortest path there."""
        towards, pending = {_SINK: _SINK}, deque([_SINK])
        while pending and _SOURCE not in towards:
            end = pending.popleft()
            for start in self._room[end]:
                if start not in towards and self._room[start][end] > 0:
                    towards[start] = end
                    pending.append(start)
        return towards
