"""Reading and writing at computed positions, and the bounds checks that they need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from arrayctx.core.dtypes import INT64, integer_range
from arrayctx.core.shapes import broadcast_shapes
from arrayctx.graph.build.pointwise import cast, fail_if, pointwise
from arrayctx.graph.build.views import broadcast_to, full
from arrayctx.graph.inference import make_node
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import (
    Constant,
    Data,
    Gather,
    Iota,
    Scatter,
    View,
)
from arrayctx.ops import FUNCTIONS


class _Range(NamedTuple):
    least: int
    greatest: int
    #: Whether both values occur, or are only bounds.
    attained: bool


_data_ranges: WeakKeyDictionary[Node, _Range] = WeakKeyDictionary()


def gather(
    source: Node, indices: Sequence[Node], *, axes: Sequence[int] = (), in_bounds: bool = False
) -> Node:
    """``source[*indices]``. Unless the caller vouches with *in_bounds*, indices are checked.

    An index known to be out of range raises :class:`IndexError` now, any other when the graph
    runs. *axes* are the numbers by which messages call the indexed axes.
    """
    try:
        index_shape = broadcast_shapes(*[index.shape for index in indices])
    except ValueError:
        shapes = " ".join(str(index.shape) for index in indices)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    count = len(indices)
    shape = (*index_shape, *source.shape[count:])
    if 0 in index_shape:
        return full(shape, 0, source.dtype)
    indices = [cast(index, index.dtype) for index in indices]
    if not in_bounds:
        checks = map(_checked_index, indices, source.shape, axes or range(count))
        indices, proven = zip(*checks, strict=True)
        in_bounds = all(proven)
    if 0 in shape:
        return full(shape, 0, source.dtype)
    return make_node(Gather(in_bounds), [source, *indices])


def scatter(base: Node, positions: Node, values: Node, combine: str | None, unique: bool) -> Node:
    """The vector *base* with *values* written or combined in at the valid *positions*."""
    if positions.size == 0:
        return base
    inputs = [base, cast(positions, INT64), broadcast_to(cast(values, base.dtype), positions.shape)]
    return make_node(Scatter(FUNCTIONS[combine] if combine else None, unique), inputs)


def lies_within(index: Node, length: int) -> bool:
    """Whether every entry of *index* is known to lie in ``range(length)``."""
    least, greatest, _ = _value_range(index)
    return least >= 0 and greatest < length


def _checked_index(index: Node, length: int, axis: int) -> tuple[Node, bool]:
    """*index* with any check that it needs, and whether it lies in ``range(length)``."""
    least, greatest, attained = _value_range(index)
    if -length <= least and greatest < length:
        return index, least >= 0
    problem = f"is out of bounds for axis {axis} with size {length}"
    if attained:
        raise IndexError(f"index {least if least < -length else greatest} {problem}")
    if length == 0:
        raise IndexError(f"an entry of the index array {index.spec} {problem}")
    outside = [pointwise("less", index, -length), pointwise("greater_equal", index, length)]
    condition = pointwise("logical_or", *outside)
    return fail_if(condition, IndexError, f"index {{}} {problem}", index, culprit=index), False


def _value_range(node: Node) -> _Range:
    attained = True
    while node.op.is_reindexing or isinstance(node.op, Gather):
        source = node.inputs[0]
        attained &= _shows_every_entry(node)
        node = source
    match node.op:
        case Constant(value=value):
            found = _Range(int(value.real), int(value.real), True)
        case Iota():
            found = _Range(0, node.size - 1, True)
        case Data(read=read):
            if node not in _data_ranges:
                values = read()
                _data_ranges[node] = _Range(int(values.min()), int(values.max()), True)
            found = _data_ranges[node]
        case _:
            found = _Range(*integer_range(node.dtype), False)
    return found._replace(attained=attained and found.attained)


def _shows_every_entry(node: Node) -> bool:
    if not isinstance(node.op, View):
        return not isinstance(node.op, Gather)
    rows = [row for row, n in zip(node.op.steps, node.inputs[0].shape, strict=True) if n > 1]
    axes = {axis for row in rows for axis, step in enumerate(row) if step}
    lengths = sorted(n for n in node.inputs[0].shape if n > 1)
    return sorted(node.shape[axis] for axis in axes) == lengths
