"""Value range analysis: finds bounds on the elements of integer nodes.

An index whose bounds lie within its axis needs no run-time check. For example, ``(i + 1) % n`` has
the bounds 0 and ``n - 1``, whatever ``i`` is.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from arrayctx.core.dtypes import integer_range
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Constant, Data, Gather, Input, Iota, Pointwise, Reduce, View
from arrayctx.graph.walk import postorder
from arrayctx.ops import CAST

Bounds = tuple[int, int]

#: Functions that are monotonic in each operand, so that their extremes lie at their operands'
#: bounds.
_MONOTONIC: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "minimum": min,
    "maximum": max,
    CAST.name: int,
}


class ValueRange(NamedTuple):
    least: int
    greatest: int
    #: Whether both values are known to occur. Otherwise they are only bounds.
    attained: bool


_data_ranges: WeakKeyDictionary[Node, ValueRange] = WeakKeyDictionary()
_bounds: WeakKeyDictionary[Node, Bounds] = WeakKeyDictionary()


def value_range(node: Node) -> ValueRange:
    """The range of the elements of *node*. If it only selects from some data, that data is read."""
    attained = True
    while node.op.is_reindexing or isinstance(node.op, Gather):
        attained &= _selects_every_entry(node)
        node = node.inputs[0]
    if isinstance(node.op, Data):
        if node not in _data_ranges:
            values = node.op.read()
            _data_ranges[node] = ValueRange(int(values.min()), int(values.max()), True)
        return _data_ranges[node]._replace(attained=attained)
    return ValueRange(*bounds(node), attained and isinstance(node.op, Constant | Iota))


def bounds(node: Node) -> Bounds:
    """Inclusive bounds on the elements of *node*, by interval arithmetic."""
    for each in postorder([node], lambda x: () if x in _bounds else _integer_operands(x)):
        if each not in _bounds:
            whole = integer_range(each.dtype)
            found = _unwrapped_bounds(each, [_bounds[x] for x in _integer_operands(each)]) or whole
            _bounds[each] = found if whole[0] <= found[0] and found[1] <= whole[1] else whole
    return _bounds[node]


def may_wrap(node: Node) -> bool:
    """Whether the true value of an integer operation may lie outside its dtype."""
    found = _unwrapped_bounds(node, list(map(bounds, _integer_operands(node))))
    least, greatest = integer_range(node.dtype)
    return found is None or found[0] < least or found[1] > greatest


def _integer_operands(node: Node) -> Sequence[Node]:
    """The inputs from whose bounds those of *node* follow."""
    if _only_selects(node):
        return node.inputs[:1] if isinstance(node.op, Gather) else node.inputs
    if isinstance(node.op, Pointwise) and all(x.dtype.kind in "iub" for x in node.inputs):
        return node.inputs
    return ()


def _unwrapped_bounds(node: Node, operands: Sequence[Bounds]) -> Bounds | None:
    """Bounds on the exact value, before it wraps around to fit the dtype. None if unknown."""
    match node.op:
        case Constant(value):
            return int(value.real), int(value.real)
        case Iota():
            return 0, node.size - 1
        case Input():
            return node.op.bounds
        case Pointwise(function) if operands and node.dtype.kind in "iu":
            return _of_function(function.name, operands)
    if _only_selects(node):
        return min(low for low, _ in operands), max(high for _, high in operands)
    return None


def _only_selects(node: Node) -> bool:
    """Whether each element of *node* is an element of one of its inputs."""
    is_extreme = isinstance(node.op, Reduce) and node.op.function.name in ("minimum", "maximum")
    return node.op.moves_entries or isinstance(node.op, Gather) or is_extreme


def _of_function(name: str, operands: Sequence[Bounds]) -> Bounds | None:
    least, greatest = operands[-1]
    function = _MONOTONIC.get(name)
    if name == "remainder" and least > 0:
        return 0, greatest - 1
    if name == "bitwise_and" and (masks := [high for low, high in operands if low >= 0]):
        return 0, min(masks)
    if name == "absolute":
        return max(least, -greatest, 0), max(-least, greatest)
    if name == "right_shift" and least >= 0:
        function = operator.rshift
    if name == "where":
        return min(least, operands[1][0]), max(greatest, operands[1][1])
    if name == "floor_divide" and least > 0:
        function = operator.floordiv
    if function is None:
        return None
    corners = list(itertools.starmap(function, itertools.product(*operands)))
    return min(corners), max(corners)


def _selects_every_entry(node: Node) -> bool:
    """Whether a view, roll, reshape or gather is known to have every element of its input."""
    if not isinstance(node.op, View):
        return not isinstance(node.op, Gather)
    rows = [row for row, n in zip(node.op.steps, node.inputs[0].shape, strict=True) if n > 1]
    axes = {axis for row in rows for axis, step in enumerate(row) if step}
    lengths = sorted(n for n in node.inputs[0].shape if n > 1)
    return sorted(node.shape[axis] for axis in axes) == lengths
