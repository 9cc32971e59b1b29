"""Splits a stencil into its interior, which needs no message, and strips along its border.

The interior is computed while the halos travel. Then the strips are written around it, in place::

    out = f(concatenate([top, u, bottom]))
    # becomes
    early = zeros;  early[1:-1] = f(u)
    out = early;  out[:1] = f(concatenate([top, u[:2]]));  out[-1:] = ...
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from arrayctx.graph import Graph, Node, Pointwise, build
from arrayctx.graph.walk import postorder
from arrayctx.schedule.bounds_inference import (
    Box,
    computable_box,
    is_local,
    restricted,
    volume,
    whole,
)
from arrayctx.schedule.costs import CHEAP, own_cost

#: A smaller array is computed in less time than a further part takes to call.
MIN_SIZE = 2048
#: The interior must be at least this share of the array.
MIN_INTERIOR = 0.75


def split_stencils(
    graph: Graph, stages: Mapping[Node, int], after_messages: Collection[int]
) -> tuple[Graph, dict[Node, Node]]:
    """*graph* with the stencils of the stages *after_messages* split.

    It also gives each split node's early form, which has only the interior.
    """
    interiors = _interior_boxes(graph, stages, after_messages)
    groups: defaultdict[tuple[int, Box, Box], list[Node]] = defaultdict(list)
    for node in _worth_splitting(graph, stages, interiors):
        groups[stages[node], whole(node), interiors[node]].append(node)
    if not groups:
        return graph, {}

    # A roll may read all of an axis, so zeros stand in for whatever has not arrived yet.
    without_halos: dict[Node, Node] = {}
    for node in interiors:
        inputs = [
            x if stages[x] < stages[node] else without_halos.get(x) or _zeros(x)
            for x in node.inputs
        ]
        without_halos[node] = node.with_inputs(inputs)
    in_stage: defaultdict[int, set[Node]] = defaultdict(set)
    for node in graph.nodes:
        in_stage[stages[node]].add(node)
    narrowed, split = set(without_halos.values()), dict[Node, tuple[Node, Node]]()
    for (stage, outer, inner), nodes in groups.items():
        inside = restricted([without_halos[node] for node in nodes], inner, narrowed)
        results = early = _patched(list(map(_zeros, nodes)), inside, inner)
        for strip in _strips(outer, inner):
            results = _patched(results, restricted(nodes, strip, in_stage[stage]), strip)
        split.update(zip(nodes, zip(results, early, strict=True), strict=True))
    return _assembled(graph, stages, split)


def _assembled(
    graph: Graph, stages: Mapping[Node, int], split: Mapping[Node, tuple[Node, Node]]
) -> tuple[Graph, dict[Node, Node]]:
    """*graph* with the *split* nodes, each rebased on the split nodes of earlier stages."""
    new: dict[Node, Node] = {}
    pairs = {}

    def rebased(roots: Sequence[Node], stage: int) -> Sequence[Node]:
        def is_earlier(x: Node) -> bool:
            return x in new and stages[x] < stage

        reached = postorder(roots, lambda x: () if is_earlier(x) else x.inputs)
        return Graph.of(*roots).substitute({x: new[x] for x in reached if is_earlier(x)}).outputs

    for node in graph.nodes:
        if node in split:
            result, early = rebased(split[node], stages[node])
            new[node] = result.with_spec(node.spec)
            pairs[new[node]] = early
        else:
            new[node] = node.with_inputs([new[x] for x in node.inputs])
    return Graph({name: new[node] for name, node in graph.items()}), pairs


def _zeros(like: Node) -> Node:
    return build.full(like.shape, 0, like.dtype)


def _patched(arrays: Sequence[Node], patches: Sequence[Node], box: Box) -> list[Node]:
    return [build.update(x, patch, box) for x, patch in zip(arrays, patches, strict=True)]


def _interior_boxes(
    graph: Graph, stages: Mapping[Node, int], after_messages: Collection[int]
) -> dict[Node, Box]:
    """For each node that has one, a box of elements that need none of its stage's messages."""
    interiors: dict[Node, Box] = {}
    for node in graph.nodes:
        if stages[node] in after_messages and is_local(node):
            boxes = [
                whole(x) if stages[x] < stages[node] else interiors.get(x) for x in node.inputs
            ]
            if (box := computable_box(node, boxes)) is not None:
                interiors[node] = box
    return interiors


def _worth_splitting(
    graph: Graph, stages: Mapping[Node, int], interiors: Mapping[Node, Box]
) -> list[Node]:
    """The last nodes of the stencils, unless they are better fused with what follows."""
    costs: dict[Node, float] = {}
    computing, ends, stored = set[Node](), set[Node](), set(graph.outputs)
    for node in graph.nodes:
        own = [x for x in set(node.inputs) if x in interiors]
        stored.update(x for x in own if stages[x] < stages[node])
        own = [x for x in own if stages[x] == stages[node]]
        if node not in interiors:
            ends.update(own)
            continue
        costs[node] = min(own_cost(node) + sum(costs[x] for x in own), 2.0 * CHEAP)
        if isinstance(node.op, Pointwise) or not computing.isdisjoint(own):
            computing.add(node)
    return [
        node
        for node, box in interiors.items()
        if node in computing and (node in stored or (node in ends and costs[node] > CHEAP))
        if node.size >= MIN_SIZE and MIN_INTERIOR * node.size <= volume(box) < node.size
    ]


def _strips(outer: Box, inner: Box) -> Sequence[Box]:
    """Boxes that together cover what lies in *outer* but not in *inner*."""
    strips = [
        (*inner[:axis], side, *outer[axis + 1 :])
        for axis, (all_of, kept) in enumerate(zip(outer, inner, strict=True))
        for side in (range(kept.start), range(kept.stop, all_of.stop))
    ]
    return list(filter(volume, strips))
