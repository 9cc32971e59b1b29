"""Splits a stencil into its interior, which needs no message, and strips along its border.

The stencil first runs with zeros for what is still travelling. Then only the strips that this has
spoilt are computed again, and written over it::

    out = f(concatenate([top, u, bottom]))
    # becomes
    early = f(concatenate([0, u, 0]))
    out = early;  out[:1] = f(concatenate([top, u[:2]]));  out[-1:] = ...
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from arrayctx.graph import Graph, Node, Pointwise, build
from arrayctx.schedule.boxes import Box, is_local, restricted, unaffected, volume, whole
from arrayctx.schedule.costs import CHEAP, own_cost

#: A smaller array is computed in less time than a further part takes to call.
MIN_SIZE = 2048
#: The interior must be at least this share of the array.
MIN_INTERIOR = 0.75


def split_stencils(
    graph: Graph, stages: Mapping[Node, int], after_messages: Collection[int]
) -> tuple[Graph, dict[Node, Node]]:
    """*graph* with the stencils of the stages *after_messages* split, and each one's early form."""
    clean = _clean_boxes(graph, stages, after_messages)
    groups: defaultdict[tuple[int, Box, Box], list[Node]] = defaultdict(list)
    for node in _worth_splitting(graph, stages, clean):
        groups[stages[node], whole(node), clean[node]].append(node)
    if not groups:
        return graph, {}

    # All stages are split on the old graph, and then each takes the results of those before it.
    early: dict[Node, Node] = {}
    for node in (each for each in graph.nodes if each in clean):
        inputs = [
            x if stages[x] < stages[node] else early.get(x) or build.full(x.shape, 0, x.dtype)
            for x in node.inputs
        ]
        early[node] = node.with_inputs(inputs)
    patched: dict[Node, Node] = {}
    for (stage, outer, inner), nodes in groups.items():
        late = {x for x in graph.nodes if stages[x] == stage}
        results = [early[node] for node in nodes]
        for strip in _strips(outer, inner):
            patches = restricted(nodes, strip, late)
            results = [build.update(x, y, strip) for x, y in zip(results, patches, strict=True)]
        patched.update((x, y.with_spec(x.spec)) for x, y in zip(nodes, results, strict=True))

    new: dict[Node, Node] = {}
    pairs = {}
    for node in graph.nodes:
        if node in patched:
            before = {x: y for x, y in new.items() if stages[x] < stages[node]}
            new[node], first = Graph.of(patched[node], early[node]).substitute(before).outputs
            pairs[new[node]] = first
        else:
            new[node] = node.with_inputs([new[x] for x in node.inputs])
    return Graph({name: new[node] for name, node in graph.items()}), pairs


def _clean_boxes(
    graph: Graph, stages: Mapping[Node, int], after_messages: Collection[int]
) -> dict[Node, Box]:
    """For each node that has one, a box of entries that need none of its stage's messages."""
    clean: dict[Node, Box] = {}
    for node in graph.nodes:
        if stages[node] in after_messages and is_local(node):
            boxes = [whole(x) if stages[x] < stages[node] else clean.get(x) for x in node.inputs]
            if (box := unaffected(node, boxes)) is not None:
                clean[node] = box
    return clean


def _worth_splitting(
    graph: Graph, stages: Mapping[Node, int], clean: Mapping[Node, Box]
) -> list[Node]:
    """The last nodes of the stencils, unless they are better fused with what follows."""
    costs: dict[Node, float] = {}
    computing, ends, stored = set[Node](), set[Node](), set(graph.outputs)
    for node in graph.nodes:
        own = [x for x in set(node.inputs) if x in clean]
        stored.update(x for x in own if stages[x] < stages[node])
        own = [x for x in own if stages[x] == stages[node]]
        if node not in clean:
            ends.update(own)
            continue
        costs[node] = min(own_cost(node) + sum(costs[x] for x in own), 2.0 * CHEAP)
        if isinstance(node.op, Pointwise) or not computing.isdisjoint(own):
            computing.add(node)
    return [
        node
        for node, box in clean.items()
        if node in computing and (node in stored or (node in ends and costs[node] > CHEAP))
        if node.size >= MIN_SIZE and volume(box) >= MIN_INTERIOR * node.size
    ]


def _strips(outer: Box, inner: Box) -> Sequence[Box]:
    """The boxes that tile what lies between two."""
    strips = [
        (*inner[:axis], side, *outer[axis + 1 :])
        for axis, (all_of, kept) in enumerate(zip(outer, inner, strict=True))
        for side in (range(kept.start), range(kept.stop, all_of.stop))
    ]
    return list(filter(volume, strips))
