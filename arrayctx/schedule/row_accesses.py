"""Which rows of which arrays a nest touches in one iteration of one of its loops.

A *row* is all the elements that have one index along some axis, whichever axis that is::

    for i, j: out[i, j] = u[(i + 1) % n, j] - u[i, j]
    # in iteration i, writes row i of out, and reads rows i and i + 1 of u
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from arrayctx.core.shapes import contiguous_strides
from arrayctx.core.tags import Boundary
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import (
    Affine,
    Buffer,
    Clamp,
    Expr,
    Load,
    Remainder,
    Scattered,
    Segment,
)
from arrayctx.loopir.kernel import Invocation, Nest, reads


class Span(NamedTuple):
    """The least and the greatest of some distances, in rows."""

    low: int = 0
    high: int = 0

    @classmethod
    def around(cls, spans: Iterable[Span]) -> Span:
        lows, highs = zip(*(list(spans) or [cls()]), strict=True)
        return cls(min(lows), max(highs))

    @property
    def width(self) -> int:
        return self.high - self.low

    def plus(self, other: Span) -> Span:
        return Span(self.low + other.low, self.high + other.high)


class Access(NamedTuple):
    """A read or a write of *element*, at the address ``(outer * rows + row) * stride + inner``."""

    element: Expr
    is_write: bool
    outer: Expr
    row: Expr
    inner: Expr
    rows: int
    stride: int
    #: The dependence distance: the range of the row's number minus that of the iteration.
    distance: Span
    #: Whether the row wraps around the ends of the axis, as in a roll.
    wraps: bool


@dataclass(frozen=True, eq=False)
class TiledNest:
    """A nest, and the one of its loops that is cut into tiles."""

    nest: Nest
    #: If the nest has no such loop, each tile does all of it.
    variable: Expr
    #: The region's step that it came from: the original nest, or the loop whose body it is in.
    step: Nest | Invocation
    #: If it is in the body of a loop, the variable that counts that loop's iterations.
    iteration: Expr | None = None

    @property
    def trips(self) -> int:
        return ix.extent(self.variable)

    @cached_property
    def accesses(self) -> dict[Buffer, list[Access]]:
        """The accesses of each array whose rows it goes through in step with the cut loop."""
        assigned = self.nest.assignments
        read = reads(assigned)
        found: dict[Buffer, list[Access | None]] = {}
        for element, is_write in [
            *((x, False) for x in read),
            *((a.target, True) for a in assigned),
        ]:
            if isinstance(element.op, Load) and element.op.buffer.space == "global":
                access = _access(element, element.op.buffer, is_write, self.variable)
                found.setdefault(element.op.buffer, []).append(access)
        return {
            buffer: list(filter(None, own))
            for buffer, own in found.items()
            if all(own) and len({each.stride for each in own if each}) == 1
        }


def may_be_cut(nest: Nest) -> bool:
    """Whether *nest* may be cut into tiles along its loops that are not ordered."""
    if any(isinstance(each.value.op, Scattered | Segment) for each in nest.assignments):
        return False
    return not any(node.tags_of_type(Boundary) for node in nest.nodes)


def _access(element: Expr, buffer: Buffer, is_write: bool, variable: Expr) -> Access | None:
    """*element* in terms of rows, or None if its row does not follow *variable*."""
    (address,) = element.args
    steps = [step for atom, step in ix.terms_of(address)[0] if variable in atom.loops]
    shape = buffer.shape or (buffer.size,)
    axes = zip(shape, contiguous_strides(shape), strict=True)
    axis = next(((n, stride) for n, stride in axes if n > 1 and [stride] == steps), None)
    if axis is None:
        return None
    rows, stride = axis
    rest, inner = ix.divide(address, stride)
    outer, row = ix.divide(rest, rows)
    if row.loops != {variable} or variable in outer.loops | inner.loops:
        return None
    wraps = isinstance(row.op, Remainder) and row.op.divisor == rows == ix.extent(variable)
    distance = _distance(row.args[0] if wraps else row, variable)
    if distance is None or ((wraps or is_write) and distance.width) or (wraps and is_write):
        return None
    if wraps:
        nearest = (distance.low + rows // 2) % rows - rows // 2
        distance = Span(nearest, nearest)
    return Access(element, is_write, outer, row, inner, rows, stride, distance, wraps)


def _distance(row: Expr, variable: Expr) -> Span | None:
    """The range of ``row - variable``, if *row* is made of shifts and clamps.

    The difference then never rises, so its extremes are at the ends of the loop.
    """
    part = row
    while part is not variable:
        is_shift = isinstance(part.op, Affine) and part.op.coefficients == (1,)
        if not (is_shift or isinstance(part.op, Clamp)):
            return None
        (part,) = part.args
    first, last = (
        ix.bounds(ix.substitute([row], {variable: ix.fixed(end)})[0])[0] - end
        for end in ix.bounds(variable)
    )
    return Span(last, first)
