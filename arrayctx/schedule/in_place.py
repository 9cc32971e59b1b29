"""Prepares updates of a small part of an array to cost no more than that part.

An update of an array that the program owns becomes a copy and then a write of the patch, and small
reads of the old array are made beforehand. Copy elision can then drop the copy::

    new = update(old, 2 * old[3], at 4)
    # becomes
    row = old[3]; new = copy(old); new[4] = 2 * row

If much of the old array is read anyway, the update stays a choice between two values, and fuses.
That does not hold for an update with steps, since a loop that chooses by parity is not vectorised.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from arrayctx.core.tags import Boundary
from arrayctx.graph import (
    DynamicSlice,
    DynamicUpdate,
    Gather,
    Graph,
    Loop,
    Node,
    Primitive,
    Result,
    Switch,
    Update,
    View,
    build,
)
from arrayctx.graph.bodies import position_of
from arrayctx.schedule.storage import without_aliases

#: A smaller array is not worth the extra kernels.
MIN_SIZE = 64
#: A read is small if the array has this many times its elements.
SMALL_SHARE = 4


@dataclass(frozen=True)
class EarlyRead(Boundary):
    """Marks a read that gets a nest of its own, so that it can run before its source changes."""


def prepare_updates(graph: Graph, donated: Collection[Node], any_size: bool) -> Graph:
    """*graph* with its updates prepared to run in place. They may overwrite *donated* inputs."""
    overwriters = {
        node: bases
        for node in graph.nodes
        if (bases := [x for x in _overwritten(node) if x.size >= MIN_SIZE])
    }
    if not overwriters:
        return graph
    readers: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for x in dict.fromkeys(node.inputs):
            readers[x].append(node)
    kept, owned, early = set(graph.outputs), set(donated), set[Node]()
    for node, bases in overwriters.items():
        if isinstance(node.op, Update) and max(node.op.steps) > 1 and not any_size:
            owned.add(node)
            continue
        for base in map(without_aliases, bases):
            is_stored = base in owned or base.op.must_be_stored or isinstance(base.op, Result)
            if is_stored and (reads := _small_reads(base, node, readers, kept)) is not None:
                early.update(reads)
                owned.add(node)

    new: dict[Node, Node] = {}
    for old in graph.nodes:
        node = old.with_inputs([new[x] for x in old.inputs])
        if old in owned and isinstance(node.op, Update):
            node = Node(
                DynamicUpdate(node.op.starts, node.op.steps), node.inputs, node.spec, node.origin
            )
        new[old] = build.copy(node).tagged(EarlyRead()) if old in early else node
    return Graph({name: new[node] for name, node in graph.items()})


def overwritten_inputs(op: Primitive) -> dict[int, int]:
    """For each result of a loop or branch that starts out as an input, that input's position."""
    if isinstance(op, Loop):
        return {k: 1 + k for k in range(op.carries)}
    found: dict[int, int] = {}
    for body in op.branches if isinstance(op, Switch) else ():
        for k, output in enumerate(body.outputs):
            at = position_of(_first_version(output))
            if at and output.size >= MIN_SIZE and k not in found and at not in found.values():
                found[k] = at
    return found


def _first_version(node: Node) -> Node:
    """The array of which *node* is an update of an update, and so on."""
    while True:
        node = without_aliases(node)
        if node.op.is_update:
            node = node.inputs[0]
        elif isinstance(node.op, Result) and (
            at := overwritten_inputs(node.inputs[0].op).get(node.op.position)
        ):
            node = node.inputs[0].inputs[at]
        else:
            return node


def _overwritten(node: Node) -> Sequence[Node]:
    """The inputs that *node* starts from and changes."""
    if node.op.is_update:
        return node.inputs[:1]
    return [node.inputs[at] for at in overwritten_inputs(node.op).values()]


def _small_reads(
    base: Node, writer: Node, readers: Mapping[Node, list[Node]], kept: Collection[Node]
) -> list[Node] | None:
    """The nodes that read *base* besides *writer*, or None if one of them reads much of it.

    A read of exactly the region that *writer* patches does not count, since it can be in place.
    """
    small, pending = [], [base]
    while pending:
        if (whole := pending.pop()) in kept:
            return None
        for node in readers.get(whole, ()):
            picks = node.op.is_reindexing or isinstance(node.op, Gather | DynamicSlice)
            if node is writer:
                continue
            if picks and node.inputs[0] is whole and node.size * SMALL_SHARE <= base.size:
                small.append(node)
            elif _is_patched_region(node, writer):
                continue
            elif node.op.is_reindexing:
                pending.append(node)
            else:
                return None
    return small


def _is_patched_region(node: Node, writer: Node) -> bool:
    if not (isinstance(node.op, View) and isinstance(op := writer.op, Update)):
        return False
    steps = tuple(
        tuple(step * (k == axis) for k in range(node.ndim)) for axis, step in enumerate(op.steps)
    )
    is_alike = node.inputs[0] is writer.inputs[0] and node.shape == writer.inputs[1].shape
    return is_alike and node.op == View(op.starts, steps)
