"""Domain partition: cuts a stored array into boxes that are computed without selecting among parts.

It takes a node, and gives boxes that cover it. Fields that were stacked along a short axis become
one box each. Those have one shape, so they share a loop nest and their common work::

    for k, i: q[k, i] = u[i] if k < 1 else v[i]
    # becomes
    for i: q[0, i] = u[i]; q[1, i] = v[i]
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from arrayctx.core.shapes import Shape
from arrayctx.graph import (
    Concatenate,
    Einsum,
    Gather,
    Node,
    Pointwise,
    Reduce,
    Reshape,
    Roll,
    Update,
)
from arrayctx.graph.inference import paired_axes
from arrayctx.loopir import index as ix
from arrayctx.loopir.index import Index
from arrayctx.schedule.expand import parts_of
from arrayctx.schedule.options import LARGE_NEST, ScheduleOptions

#: The most boxes that unstacking makes of one array.
MAX_UNSTACKED = 16
#: A last axis up to this length holds the components of a vector or a tensor.
MAX_COMPONENTS = 4


class Box(NamedTuple):
    """A rectangular part of an array."""

    start: tuple[int, ...]
    shape: Shape

    @property
    def lengths(self) -> Shape:
        """The extents of the loops that cover the box."""
        return tuple(length for length in self.shape if length != 1)

    def at(self, loops: Index) -> Index:
        """The index of the array at which *loops* are."""
        return tuple(map(ix.shifted, ix.spread(loops, self.shape), self.start))


class Partitioner:
    """Knows the boxes of every node of a graph."""

    def __init__(self, nodes: Iterable[Node], options: ScheduleOptions) -> None:
        self._options = options
        self._stacked: dict[Node, frozenset[int]] = {}
        for node in () if options.any_size else nodes:
            axes = frozenset(
                k for k in self._stacked_axes(node) if 1 < node.shape[k] <= MAX_UNSTACKED
            )
            if axes:
                self._stacked[node] = axes

    def boxes(self, node: Node) -> list[Box]:
        """Boxes that cover *node* exactly once."""
        cuts: list[Sequence[int]] = [(0, length) for length in node.shape]
        match node.op:
            case Concatenate(axis):
                cuts[axis] = [0, *(part.stop for part in parts_of(node, axis))]
            case Roll(axis, shift) if self._options.any_size:
                cuts[axis] = [0, shift, node.shape[axis]]
        for axis in sorted(self._stacked.get(node, ())):
            others = math.prod(len(each) - 1 for k, each in enumerate(cuts) if k != axis)
            # A tiny array is cheaper to loop over than to compile element by element.
            if others * node.shape[axis] <= min(MAX_UNSTACKED, node.size // MAX_UNSTACKED):
                cuts[axis] = range(node.shape[axis] + 1)
        return [
            Box(tuple(start for start, _ in spans), tuple(stop - start for start, stop in spans))
            for spans in itertools.product(*map(itertools.pairwise, cuts))
        ]

    def _stacked_axes(self, node: Node) -> set[int]:
        """The axes along which parts were joined, in *node* or on the way to it."""
        found = {node.op.axis} if isinstance(node.op, Concatenate) else set()
        if self._options.unstacks_components:
            found |= _component_axes(node)
        if node.op.must_be_stored or isinstance(node.op, Reshape | Gather):
            return found
        for position, x in enumerate(node.inputs):
            if stacked := self._stacked.get(x):
                found.update(k for source, k in paired_axes(node)(position) if source in stacked)
        return found


def _component_axes(node: Node) -> set[int]:
    """The short last axes of a large *node*, unless they can be collapsed into one flat loop.

    A loop along such an axis would leave vectors nearly empty.
    """
    short = itertools.takewhile(lambda k: node.shape[k] <= MAX_COMPONENTS, range(node.ndim)[::-1])
    axes = set(short)
    if not axes or node.op.must_be_stored or node.size < LARGE_NEST:
        return set()
    if isinstance(node.op, Pointwise):
        is_flat = all(x.shape == node.shape or x.size == 1 for x in node.inputs)
    elif isinstance(node.op, Roll):
        is_flat = node.op.axis not in axes
    else:
        is_flat = not isinstance(node.op, Gather | Einsum | Reduce | Update)
    return set() if is_flat else axes
