"""Helpers for routines whose shapes or errors depend on the values of their operands.

Where such a value is known while the graph is built, it is used at once. Otherwise an error becomes
a check at run time, and a size is evaluated by the caller.
"""

from __future__ import annotations

import operator
from typing import SupportsIndex

import numpy as np

from arrayctx.core.dtypes import INT64, HostArray
from arrayctx.graph import Data, Graph, Node, build
from arrayctx.targets.interpreter import Interpreter


class SizeNeeded(Exception):
    """The shape of a result depends on data.

    The caller evaluates *size*, and calls the routine again with that for the parameter *keyword*.
    """

    def __init__(self, size: Node, keyword: str = "size") -> None:
        super().__init__(keyword)
        self.size, self.keyword = size, keyword


def known_value(node: Node) -> HostArray | None:
    """The value of *node* if it depends only on constants and NumPy arrays, and otherwise None."""
    pending, seen = [node], {node}
    while pending:
        op, inputs = (each := pending.pop()).op, each.inputs
        if op.has_several_results or (
            op.is_external and not (isinstance(op, Data) and isinstance(op.buffer, np.ndarray))
        ):
            return None
        pending += [x for x in inputs if x not in seen]
        seen.update(inputs)
    return np.asarray(Interpreter().run(Graph.of(node))[0])


def refuse_if(
    condition: Node, message: str, value: Node, error: type[Exception] = ValueError
) -> Node:
    """Return *value*, with a check that raises *error* if any entry of *condition* is true.

    If the condition is already known, the error is raised at once.
    """
    if (known := known_value(condition)) is None:
        return build.fail_if(condition, error, message, value)
    if known.any():
        raise error(message)
    return value


def static_size(given: SupportsIndex | None, needed: Node, keyword: str = "size") -> int:
    """The length of a result: the one *given* by the user, or else the value of *needed*.

    Raises :class:`SizeNeeded` if that value is not known yet.
    """
    if given is None:
        if (known := known_value(needed)) is None:
            raise SizeNeeded(needed, keyword)
        return int(known)
    if (size := operator.index(given)) < 0:
        raise ValueError(f"{keyword} cannot be negative, but is {size}")
    return size


def total(counts: Node) -> Node:
    """The sum of a vector of counts, or how many entries of a mask are true."""
    return build.reduce("add", build.cast(counts, INT64), range(counts.ndim))


def true_positions(mask: Node, size: int) -> Node:
    """The first *size* positions at which a vector is true, padded with zeros.

    Each true entry scatters its position to its rank among the true entries. All other entries go
    to one extra place, which is discarded.
    """
    rank = build.pointwise("subtract", build.scan("add", build.cast(mask, INT64), 0), 1)
    places = build.where(mask, build.pointwise("minimum", rank, size), size)
    filled = build.scatter(
        build.full((size + 1,), 0, INT64), places, build.iota(mask.size), None, False
    )
    return build.slice_axis(filled, 0, slice(size))


def unraveled(flat: Node, shape: tuple[int, ...]) -> list[Node]:
    """The indices along each axis of the entries at the positions *flat*."""
    indices = []
    for length in shape[:0:-1]:
        indices.append(build.pointwise("remainder", flat, length))
        flat = build.pointwise("floor_divide", flat, length)
    return [flat, *indices[::-1]]


def repeated_positions(counts: Node, length: int, size: SupportsIndex | None) -> Node:
    """``repeat(arange(length), counts)``, cut to *size* or filled up with the last position."""
    counts = build.broadcast_to(build.cast(counts, INT64), (length,))
    counts = refuse_if(build.pointwise("less", counts, 0), "a count cannot be negative", counts)
    if size is None and (known := known_value(counts)) is not None:
        return build.from_host(np.repeat(np.arange(length), known.astype(np.int64)))
    counts = build.pointwise("maximum", counts, 0)
    size = static_size(size, total(counts), "total_repeat_length")
    # The position goes up by one wherever a run ends.
    ends = build.slice_axis(build.scan("add", counts, 0), 0, slice(-1))
    places = build.pointwise("maximum", build.pointwise("minimum", ends, size), 0)
    steps = build.scatter(
        build.full((size + 1,), 0, INT64), places, build.constant(1), "add", False
    )
    return build.scan("add", build.slice_axis(steps, 0, slice(size)), 0)
