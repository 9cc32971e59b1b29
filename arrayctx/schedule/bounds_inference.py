"""Bounds inference: follows boxes of elements through the operations that stencils are made of.

A *box* is a rectangular part of an array. Forwards, :func:`computable_box` finds what can be
computed from given boxes of the inputs. Backwards, :func:`restricted` computes only what a box of
the outputs needs::

    (a + b)[2:5]
    # becomes
    a[2:5] + b[2:5]
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from typing import TypeAlias

from arrayctx.graph import Concatenate, Node, Pointwise, Roll, Update, View, build
from arrayctx.graph.build.views import unit_steps
from arrayctx.graph.inference import rebuild
from arrayctx.graph.walk import postorder

#: A range with the step 1 for each axis.
Box: TypeAlias = tuple[range, ...]


def whole(node: Node) -> Box:
    return tuple(map(range, node.shape))


def volume(box: Box) -> int:
    return math.prod(map(len, box))


def is_local(node: Node) -> bool:
    """Whether a box of *node* needs only a box of each input."""
    match op := node.op:
        case View():
            lines = [*op.steps, *zip(*op.steps, strict=True)]
            return all(set(line) <= {0, 1} and sum(line) <= 1 for line in lines)
        case Update():
            return set(op.steps) <= {1}
    return isinstance(op, Pointwise | Roll | Concatenate)


def computable_box(node: Node, inputs: Sequence[Box | None]) -> Box | None:
    """A box of *node* that reads only these boxes of its inputs. None is the empty box."""
    box = whole(node)
    for x, own, place in zip(node.inputs, inputs, _places(node), strict=True):
        if own == whole(x):
            continue
        if own is None and place is not None:
            box = _without(box, place)
        elif own is None:
            return None
        elif isinstance(node.op, Roll):
            has_whole_axis = len(own[node.op.axis]) == x.shape[node.op.axis]
            box = own if has_whole_axis else _intersection(box, _rolled(own, node, 1))
        else:
            for length, span, (axis, offset) in zip(
                x.shape, own, _axis_map(node, x, place), strict=True
            ):
                if axis is None and offset not in span:
                    return None
                if axis is not None:  # The input's own ends set no limit: nothing beyond is read.
                    start = span.start - offset if span.start else 0
                    stop = span.stop - offset if span.stop < length else node.shape[axis]
                    box = _intersection(box, _with_span(box, axis, range(start, stop)))
    return box if volume(box) else None


def restricted(outputs: Sequence[Node], box: Box, inside: Collection[Node]) -> list[Node]:
    """*box* of each output. The nodes *inside* are computed only where that needs them."""

    def is_narrowed(node: Node) -> bool:
        return node in inside and is_local(node)

    order = list(filter(is_narrowed, postorder(outputs, lambda x: x.inputs * is_narrowed(x))))
    needed = dict.fromkeys(outputs, box)
    for node in (each for each in reversed(order) if each in needed):
        for x, own in zip(node.inputs, _required(node, needed[node]), strict=True):
            if volume(own):
                needed[x] = _hull(needed.get(x, own), own)

    narrow: dict[Node, Node] = {}

    def part(x: Node, own: Box) -> Node:
        """The box *own* of *x*, taken from its narrowed form if it has one."""
        source = narrow.get(x, x)
        if not x.ndim:
            return source
        first = [span.start for span in needed[x]] if x in narrow else [0] * x.ndim
        starts = [span.start - at for span, at in zip(own, first, strict=True)]
        steps = unit_steps(range(x.ndim), range(x.ndim))
        return build.view(source, tuple(map(len, own)), starts, steps)

    for node in (each for each in order if each in needed):
        read = zip(node.inputs, _required(node, needed[node]), strict=True)
        narrow[node] = _narrowed(
            node, needed[node], [part(x, b) if volume(b) else None for x, b in read]
        )
    return [part(node, box) for node in outputs]


def _required(node: Node, box: Box) -> list[Box]:
    """What *box* of *node* reads of each input."""
    if isinstance(node.op, Roll):
        source, axis = _rolled(box, node, -1), node.op.axis
        wraps = source[axis].start < 0 or source[axis].stop > node.shape[axis]
        return [_with_span(box, axis, range(node.shape[axis])) if wraps else source]
    found = []
    for x, place in zip(node.inputs, _places(node), strict=True):
        spans = (
            range(at, at + 1) if axis is None else range(box[axis].start + at, box[axis].stop + at)
            for axis, at in _axis_map(node, x, place)
        )
        found.append(_intersection(whole(x), tuple(spans)))
    return found


def _narrowed(node: Node, box: Box, inputs: Sequence[Node | None]) -> Node:
    """*box* of *node*, computed from the required boxes of its *inputs*. None is an empty one."""
    parts, shape = [x for x in inputs if x is not None], tuple(map(len, box))
    match op := node.op:
        case View():
            return build.view(parts[0], shape, [0] * parts[0].ndim, op.steps)
        case Roll() if parts[0].shape[op.axis] < node.shape[op.axis]:
            return parts[0]
        case Roll():
            span = slice(box[op.axis].start, box[op.axis].stop)
            return build.slice_axis(build.roll(parts[0], op.axis, op.shift), op.axis, span)
        case Concatenate():
            return build.concatenate(parts, op.axis)
        case Update() if parts[1:]:
            starts = [max(at - span.start, 0) for at, span in zip(op.starts, box, strict=True)]
            return build.update(parts[0], parts[1], _placed(starts, parts[1]))
        case Update():
            return parts[0]
    return rebuild(node, parts)


def _places(node: Node) -> list[Box | None]:
    """Where each input lies in *node*, if it fills only a part."""
    match op := node.op:
        case Concatenate():
            edges = itertools.accumulate((x.shape[op.axis] for x in node.inputs), initial=0)
            return [_with_span(whole(node), op.axis, range(*x)) for x in itertools.pairwise(edges)]
        case Update():
            return [None, _placed(op.starts, node.inputs[1])]
    return [None] * len(node.inputs)


def _axis_map(node: Node, x: Node, place: Box | None) -> list[tuple[int | None, int]]:
    """For each axis of the input *x*: the axis of *node* that indexes it, if any, and an offset."""
    if place is not None:
        return [(axis, -span.start) for axis, span in enumerate(place)]
    if isinstance(node.op, View):
        rows = zip(node.op.steps, node.op.offsets, strict=True)
        return [(row.index(1) if 1 in row else None, offset) for row, offset in rows]
    axes = enumerate(x.shape, node.ndim - x.ndim)
    return [(axis if length == node.shape[axis] else None, 0) for axis, length in axes]


def _rolled(box: Box, node: Node, direction: int) -> Box:
    """*box*, shifted by the roll *node* the shorter way round. It may stick out of the array."""
    op = node.op
    assert isinstance(op, Roll)
    span, length = box[op.axis], node.shape[op.axis]
    by = direction * (op.shift if 2 * op.shift <= length else op.shift - length)
    return _with_span(box, op.axis, range(span.start + by, span.stop + by))


def _without(box: Box, hole: Box) -> Box:
    """The largest part of *box* that lies to one side of *hole*."""
    sides = (
        _intersection(box, _with_span(box, axis, side))
        for axis, (span, gap) in enumerate(zip(box, hole, strict=True))
        for side in (range(gap.start), range(gap.stop, span.stop))
    )
    return max(sides, key=volume)


def _placed(starts: Sequence[int], x: Node) -> Box:
    return tuple(range(at, at + n) for at, n in zip(starts, x.shape, strict=True))


def _with_span(box: Box, axis: int, span: range) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])


def _intersection(a: Box, b: Box) -> Box:
    return tuple(
        range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True)
    )


def _hull(a: Box, b: Box) -> Box:
    return tuple(
        range(min(x.start, y.start), max(x.stop, y.stop)) for x, y in zip(a, b, strict=True)
    )
