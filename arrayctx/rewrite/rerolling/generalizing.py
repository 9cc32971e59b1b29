"""Builds one operation in a loop's body from the steps that it replaces, one per iteration.

An axis whose length varies is padded to its greatest length. The padding may hold anything, so
sums and updates mask it. It lies after the elements, which suits ``x[:i]``, or before them, which
suits ``x[i:]``. A window that would then reach outside its array reads at clamped indices.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from arrayctx.core.shapes import Shape, reach
from arrayctx.graph import (
    DynamicSlice,
    DynamicUpdate,
    Einsum,
    Iota,
    Node,
    Reduce,
    Update,
    View,
    build,
)
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.gathers import sliding_view
from arrayctx.graph.build.views import unit_steps
from arrayctx.graph.primitives import filled
from arrayctx.ops import identity_element
from arrayctx.rewrite.rerolling.nests import Integers, Nest


@dataclass
class Padding:
    """On which side axes are padded, and what that choice has cost so far."""

    comes_first: bool
    #: How many elements have had to be read at clamped indices.
    clamped: int = 0


class _Box:
    """Where the elements of each of *nodes* lie in the padded array that stands for them all."""

    def __init__(self, nodes: Sequence[Node], padding: Padding) -> None:
        self.lengths = _rows([node.shape for node in nodes])
        self.shape: Shape = tuple(self.lengths.max(axis=0).tolist())
        self.starts = (np.array(self.shape, np.int64) - self.lengths) * padding.comes_first


@dataclass
class Generalization:
    """Merges *nodes*, of which there is one for each iteration of the *nest*."""

    nodes: Sequence[Node]
    nest: Nest
    padding: Padding

    def of(self, inputs: Sequence[Node]) -> Node:
        """The merged node, given the merged nodes of its *inputs*."""
        model, box = self.nodes[0], _Box(self.nodes, self.padding)
        match model.op:
            case Iota():
                node, first = build.iota(box.shape[0]), self.nest.integer(box.starts[:, 0])
                node = node if first == 0 else pointwise("subtract", node, first)
            case View(_, steps) if model.size:
                offsets = _rows([x.op.offsets for x in self.nodes if isinstance(x.op, View)])
                matrix = np.array(steps, np.int64).reshape(inputs[0].ndim, model.ndim)
                offsets += self._input(0).starts - box.starts @ matrix.T
                node = self._view(inputs[0], box.shape, offsets, steps)
            case Update(_, steps):
                node = self._update(inputs[0], inputs[1], steps)
            case DynamicSlice():
                node = build.dynamic_slice(inputs[0], self._starts(inputs[1:]), model.shape)
            case DynamicUpdate(_, steps):
                node = build.dynamic_update(inputs[0], inputs[1], self._starts(inputs[2:]), steps)
            case op:
                return Node(op, self._masked(inputs), model.spec._replace(shape=box.shape))
        # A builder may have returned an input itself, which must keep its own tags.
        return node if node in inputs else node.with_spec(model.spec._replace(shape=box.shape))

    def _input(self, position: int) -> _Box:
        return _Box([node.inputs[position] for node in self.nodes], self.padding)

    def _masked(self, inputs: Sequence[Node]) -> Sequence[Node]:
        """*inputs*, with the identity element in any padding that would be reduced over."""
        match self.nodes[0].op:
            case Reduce(function, axes):
                nothing = identity_element(function, inputs[0].dtype)
                return [self._where_inside(self._input(0), axes, inputs[0], nothing)]
            case Einsum(operands, output):
                summed = [[k for k, x in enumerate(each) if x not in output] for each in operands]
                return [
                    self._where_inside(self._input(k), summed[k], x, x.dtype.type(0))
                    for k, x in enumerate(inputs)
                ]
        return inputs

    def _where_inside(
        self, box: _Box, axes: Iterable[int], inside: Node, outside: Node | np.generic
    ) -> Node:
        """*inside*, but *outside* in the padding of *box* along *axes*."""
        conditions = []
        for axis in axes:
            length, starts = box.shape[axis], box.starts[:, axis]
            stops = starts + box.lengths[:, axis]
            index = build.reshape(build.iota(length), (length, *[1] * (inside.ndim - axis - 1)))
            if starts.any():
                conditions.append(pointwise("greater_equal", index, self.nest.integer(starts)))
            if (stops < length).any():
                conditions.append(pointwise("less", index, self.nest.integer(stops)))
        if not conditions:
            return inside
        mask = functools.reduce(functools.partial(pointwise, "logical_and"), conditions)
        return build.where(mask, inside, outside)

    def _view(
        self, source: Node, shape: Shape, offsets: Integers, steps: Sequence[Sequence[int]]
    ) -> Node:
        """A view with a row of *offsets* per iteration. Its padding may lie outside *source*."""
        starts: list[int | Node] = []
        for axis, row in enumerate(steps):
            below, above = reach(row, shape)
            span = below + 1 + above
            lows = offsets[:, axis] - below
            if lows.min() >= 0 and lows.max() + span <= source.shape[axis]:
                starts.append(self.nest.integer(offsets[:, axis]))
            else:
                self.padding.clamped += len(offsets) * int(np.prod(shape))
                indices = pointwise("add", build.iota(span), self.nest.integer(lows))
                source = _take_clamped(source, indices, axis)
                starts.append(below)
        return sliding_view(source, shape, starts, steps)

    def _update(self, base: Node, patch: Node, steps: Sequence[int]) -> Node:
        """Write *patch* into *base*, but keep the old elements under the padding of the patch.

        A padded patch that would reach outside *base* is moved inside, and its elements are shifted
        back within it.
        """
        box, axes = self._input(1), range(patch.ndim)
        wanted = _rows([x.op.starts for x in self.nodes if isinstance(x.op, Update)])
        wanted += self._input(0).starts - box.starts
        starts = np.clip(wanted, 0, np.subtract(base.shape, patch.shape))
        patch = self._view(patch, patch.shape, starts - wanted, unit_steps(axes, axes))
        box.starts += wanted - starts
        at = list(map(self.nest.integer, starts.T))
        patch = self._where_inside(box, axes, patch, build.dynamic_slice(base, at, patch.shape))
        return build.dynamic_update(base, patch, at, steps)

    def _starts(self, computed: Sequence[Node]) -> list[int | Node]:
        ops = [x.op for x in self.nodes if isinstance(x.op, DynamicSlice | DynamicUpdate)]
        fixed = _rows([[at or 0 for at in op.starts] for op in ops])
        return [
            at if isinstance(at, Node) else self.nest.integer(fixed[:, axis])
            for axis, at in enumerate(filled(ops[0].starts, computed))
        ]


def _rows(rows: Sequence[Sequence[int]]) -> Integers:
    return np.array(rows, np.int64)


def _take_clamped(source: Node, indices: Node, axis: int) -> Node:
    indices = pointwise("maximum", pointwise("minimum", indices, source.shape[axis] - 1), 0)
    order = [axis, *(k for k in range(source.ndim) if k != axis)]
    taken = build.gather(build.transpose(source, order), [indices], in_bounds=True)
    return build.transpose(taken, [order.index(k) for k in range(source.ndim)])
