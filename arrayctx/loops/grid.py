"""Statements that give each work-item of a GPU its own points of some loops.

Kernels have no conditional statement. A test is a loop of at most one iteration, and a loop of
exactly one gives its variable a value.
"""

from __future__ import annotations

from dataclasses import dataclass

from arrayctx.core.dtypes import INT64
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Quotient, Remainder
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import Body, For, expressions
from arrayctx.loops.transforms import collapse, in_order, whole_loop
from arrayctx.util.integers import ceil_div


@dataclass(frozen=True)
class Grid:
    """Numbers the points of loops in C order, so that neighbours in memory stay neighbours."""

    #: Whether the statements should have one form for all sizes.
    any_size: bool

    def at(self, position: Expr, loops: Index, body: Body) -> Body:
        """*body* at the point of *loops* that has this *position*, if there is one."""
        loops, body = collapse(loops, body)
        point = _point_of(loops)
        stop = self.clamp(ix.shifted(position, 1), 0, ix.extent(point))
        return [For(point, position, stop, tuple(unravel(point, loops, body)))]

    def nearest(self, position: Expr, loops: Index, body: Body) -> Body:
        """Like :meth:`at`, but a position beyond the end is taken as the last point."""
        if not any(each.loops.intersection(loops) for each in expressions(body)):
            return body
        loops, body = collapse(loops, body)
        point = _point_of(loops)
        return _let(
            point, self.clamp(position, 0, ix.extent(point) - 1, True), unravel(point, loops, body)
        )

    def clamp(self, x: Expr, low: int, high: int, always: bool = False) -> Expr:
        return ix.clamp(x, low, high, always or self.any_size)

    def shared_out(self, item: Expr, loops: Index, body: Body) -> Body:
        """*body* at all points of *loops*, which the work-items of a group take in turn.

        *item* and the *loops* must be rigid, and their extents powers of two.
        """
        size, count = ix.extent(item), ix.iterations(loops)
        point = ix.rigid_loop("point", max(count, size))
        turn = ix.rigid_loop("turn", ceil_div(count, size))
        body = unravel(point, loops, body)
        if count < size:
            return [For(point, item, ix.clamp(ix.shifted(item, 1), 0, count), tuple(body))]
        return [whole_loop(turn, _let(point, ix.affine([(item, 1), (turn, size)]), body), True)]

    def only_below(self, number: Expr, count: int, body: Body) -> Body:
        """*body*, for the work-items whose *number* is less than *count*."""
        return self.at(number, (ix.loop("chosen", 0, count),), body)

    def every(self, stride: int, first: Expr, loops: Index, body: Body) -> Body:
        """*body* at every point of *loops* whose position is *first* modulo *stride*."""
        loops, body = collapse(loops, body)
        if stride == 1:
            return in_order(loops, body)
        point, count = _point_of(loops), ix.iterations(loops)
        iteration = ix.loop("trip", 0, ceil_div(count, stride))
        trips = Expr(Quotient(stride), [ix.affine([(first, -1)], count + stride - 1)], INT64)
        body = _let(
            point, ix.affine([(first, 1), (iteration, stride)]), unravel(point, loops, body)
        )
        return [For(iteration, ix.fixed(0), trips, tuple(body))]

    def between(self, variable: Expr, start: Expr, stop: Expr, lane: Expr, body: Body) -> Body:
        """*body* for the share of *lane* in ``range(start, stop)``. The lanes take turns."""
        lanes, count = ix.extent(lane), ix.extent(variable)
        iteration = ix.loop("trip", 0, ceil_div(count, lanes))
        left = ix.affine([(stop, 1), (start, -1), (lane, -1)], lanes - 1)
        trips = Expr(Quotient(lanes), [self.clamp(left, 0, count + lanes)], INT64)
        value = ix.affine([(start, 1), (lane, 1), (iteration, lanes)])
        return [For(iteration, ix.fixed(0), trips, tuple(_let(variable, value, body)))]


def unravel(position: Expr, loops: Index, body: Body) -> Body:
    """*body* with *loops* set to the digits of *position*, which must be one of their points."""
    for variable in reversed(loops):
        if variable is position:
            break
        digit = position
        if variable is not loops[0]:
            # Simplifying these would make the form of the kernel depend on the extents.
            digit = Expr(Remainder(ix.extent(variable)), [position], INT64)
            position = Expr(Quotient(ix.extent(variable)), [position], INT64)
        body = _let(variable, digit, body)
    return body


def _point_of(loops: Index) -> Expr:
    """One variable that runs over all points of *loops*."""
    if len(loops) == 1:
        return loops[0]
    return ix.loop("_".join(["point", *map(ix.name, loops)]), 0, ix.iterations(loops))


def _let(variable: Expr, value: Expr, body: Body) -> Body:
    """*body* with *variable* set to *value*."""
    return [For(variable, value, ix.shifted(value, 1), tuple(body))]
