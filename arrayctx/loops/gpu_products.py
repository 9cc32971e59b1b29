"""Matrix products for GPUs, tiled through local memory.

A work-group computes one tile of the result. It goes along the reductions in *slabs*: its
work-items copy a slab of each factor to local memory together, and each then updates a few results
in registers. A factor is any value that does not depend on the rows, or not on the columns. So what
is fused into it is computed once for a tile, and the reduction need not be a sum of products::

    for i, j: c[i, j] = sum(exp(a[i, k]) * b[k, j] for k)
    # becomes, for each tile
    for slab: left = exp(a[tile, slab]); right = b[slab, tile]; barrier; c += left @ right; barrier
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arrayctx.graph.walk import postorder
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, Load, Op, Reduction, load, subexpressions
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import Assign, Barrier, Body, For, Kernel, Nest, Statement, substitute
from arrayctx.loops.grid import Grid, unravel
from arrayctx.loops.transforms import Accumulation, stride_penalty, whole_loop
from arrayctx.util.integers import ceil_div, floor_power_of_two

#: With fewer rows, columns or terms, an element is used too seldom to repay its copy.
MIN_LENGTH = 8
#: The most work-items along each side of a group, and the most terms in a slab.
SIDE, DEPTH = 16, 16
#: The most results of one work-item along each side, and the most bytes for all of them.
REPEATS, REGISTER_BYTES = 4, 256


class Tiling(NamedTuple):
    """A group has *side* by *side* work-items, and each has *repeats* by *repeats* results."""

    side: int
    repeats: int
    #: The terms in a slab.
    depth: int

    @property
    def width(self) -> int:
        return self.side * self.repeats

    @property
    def pitch(self) -> int:
        """The distance between the rows of a slab. The padding avoids bank conflicts."""
        return self.width + 1


@dataclass(frozen=True)
class Product:
    """A nest whose reductions read only values that all its *rows* or all its *columns* share."""

    nest: Nest
    rows: Index
    columns: Index
    #: The loops of the reductions.
    terms: Index
    factors: tuple[Expr, ...]

    @classmethod
    def of(cls, nest: Nest) -> Product | None:
        loops = {each.op.loops for each in nest.reductions if isinstance(each.op, Reduction)}
        if len(loops) != 1 or nest.ordered or any(each.inner for each in nest.assignments):
            return None
        terms, values = loops.pop(), [reduction.args[0] for reduction in nest.reductions]
        loads = [x for x in _loads(values) if not x.loops.isdisjoint(terms)]
        missed = dict.fromkeys(tuple(k for k in nest.loops if k not in x.loops) for x in loads)
        sides = [
            (rows, columns)
            for rows, columns in itertools.permutations(missed, 2)
            # Along any other loop, a work-item for each result reads neighbouring elements.
            if columns[-1:] == nest.loops[-1:]
            and set(rows).isdisjoint(columns)
            and min(map(ix.iterations, (rows, columns, terms))) >= MIN_LENGTH
            and all(x.loops.isdisjoint(rows) or x.loops.isdisjoint(columns) for x in loads)
        ]
        if not sides:
            return None
        rows, columns = max(sides, key=lambda pair: min(map(ix.iterations, pair)))

        def is_factor(x: Expr) -> bool:
            is_shared = x.loops.isdisjoint(rows) or x.loops.isdisjoint(columns)
            return is_shared and x.bounds is None and bool(_loads([x]))

        reached = postorder(values, lambda x: () if is_factor(x) else x.args)
        return cls(nest, rows, columns, terms, tuple(filter(is_factor, reached)))

    @property
    def batch(self) -> Index:
        """The loops that are neither rows nor columns."""
        return tuple(each for each in self.nest.loops if each not in (*self.rows, *self.columns))

    @property
    def shortest_side(self) -> int:
        return min(ix.iterations(self.rows), ix.iterations(self.columns))

    def tiling(self, group_size: int, local_bytes: int, enough_groups: int) -> Tiling | None:
        """The largest tiles that fit, are mostly full, and leave enough groups."""
        side = floor_power_of_two(min(SIDE, math.isqrt(group_size), self.shortest_side))
        factor_bytes = sum(each.dtype.itemsize for each in self.factors)
        result_bytes = sum(each.dtype.itemsize for each in self.nest.reductions)
        for repeats, depth in itertools.product((REPEATS, REPEATS // 2, 1), (DEPTH, DEPTH // 2, 2)):
            tiling = Tiling(side, repeats, depth)
            suits = repeats == 1 or (
                tiling.width <= self.shortest_side
                and result_bytes * repeats**2 <= REGISTER_BYTES
                and self.tiles(tiling) >= enough_groups
            )
            if side > 1 and suits and factor_bytes * depth * tiling.pitch <= local_bytes:
                return tiling
        return None

    def tiles(self, tiling: Tiling) -> int:
        return ix.iterations(self._places(tiling))

    def kernel(self, nest: Nest, tiling: Tiling, grid: Grid, part: Expr | None = None) -> Kernel:
        """The kernel for *nest*, which has these reductions. A group may do one *part* of them."""
        side, repeats, depth = tiling
        *_, tile_row, tile_column = places = self._places(tiling)
        item, slab = ix.rigid_loop("item", side**2), ix.loop("slab", 0, self._slabs(tiling))
        row = _Side.of("row", self.rows, tile_row, tiling)
        column = _Side.of("column", self.columns, tile_column, tiling)
        step = ix.rigid_loop("step", depth)
        fills, staged = list[Statement](), dict[Expr, Expr]()
        for factor in self.factors:
            own = row if factor.loops.isdisjoint(self.columns) else column
            copy = Buffer(depth * tiling.pitch, factor.dtype, "local")
            staged[factor] = load(copy, ix.affine([(step, tiling.pitch), (own.within, 1)]))
            fills += self._fill(copy, factor, own, slab, item, grid)

        def for_each_result(body: Body) -> Statement:
            return whole_loop(row.repeat, [whole_loop(column.repeat, body, True)], True)

        register = ix.affine([(row.repeat, repeats), (column.repeat, 1)])
        sums = Accumulation.of(nest, repeats**2, register)
        updates: Body = substitute(sums.steps[self.terms], staged)
        for own in (row, column):
            updates = grid.nearest(own.position, own.loops, updates)
        updates = grid.nearest(ix.affine([(slab, depth), (step, 1)]), self.terms, updates)
        left = grid.clamp(ix.affine([(slab, -depth)], ix.iterations(self.terms)), 0, depth)
        steps = For(step, ix.fixed(0), left, (for_each_result(updates),))

        start, stop = ix.fixed(0), ix.fixed(ix.extent(slab))
        if part is not None:
            places, share = (part, *places), ceil_div(ix.extent(slab), ix.extent(part))
            start = ix.affine([(part, share)])
            stop = grid.clamp(ix.shifted(start, share), 0, ix.extent(slab))
        finish = grid.at(
            row.position, row.loops, grid.at(column.position, column.loops, sums.finish)
        )
        body = [
            for_each_result(sums.start),
            For(slab, start, stop, (*fills, Barrier(), steps, Barrier())),
            for_each_result(finish),
        ]
        worker = ix.loop("worker", 0, ix.iterations(places))
        placed = unravel(worker, places, unravel(item, (row.lane, column.lane), body))
        return Kernel(tuple(placed), ix.extent(worker), worker, item=item)

    def _slabs(self, tiling: Tiling) -> int:
        return ceil_div(ix.iterations(self.terms), tiling.depth)

    def _places(self, tiling: Tiling) -> Index:
        """The loops over the tiles."""
        rows, columns = (
            ceil_div(ix.iterations(x), tiling.width) for x in (self.rows, self.columns)
        )
        return *self.batch, ix.loop("tile_row", 0, rows), ix.loop("tile_column", 0, columns)

    def _fill(
        self, copy: Buffer, factor: Expr, own: _Side, slab: Expr, item: Expr, grid: Grid
    ) -> Body:
        """Copies a slab of *factor*. Neighbouring work-items read neighbouring addresses."""
        tiling = own.tiling
        step, place = ix.rigid_loop("step", tiling.depth), ix.rigid_loop("place", tiling.width)
        body: Body = [Assign(load(copy, ix.affine([(step, tiling.pitch), (place, 1)])), factor)]
        body = grid.nearest(ix.affine([(slab, tiling.depth), (step, 1)]), self.terms, body)
        body = grid.nearest(ix.affine([(own.tile, tiling.width), (place, 1)]), own.loops, body)
        along, across = (stride_penalty(x[-1], [factor]) for x in (self.terms, own.loops))
        return grid.shared_out(item, (place, step) if along < across else (step, place), body)


class _Side(NamedTuple):
    """Where a work-item's results lie along the rows, or along the columns."""

    loops: Index
    tile: Expr
    lane: Expr
    repeat: Expr
    tiling: Tiling

    @classmethod
    def of(cls, name: str, loops: Index, tile: Expr, tiling: Tiling) -> _Side:
        lane = ix.rigid_loop(f"own_{name}", tiling.side)
        return cls(loops, tile, lane, ix.rigid_loop(name, tiling.repeats), tiling)

    @property
    def within(self) -> Expr:
        """The position in the tile. Neighbouring work-items have neighbouring results."""
        return ix.affine([(self.repeat, self.tiling.side), (self.lane, 1)])

    @property
    def position(self) -> Expr:
        return ix.affine([(self.tile, self.tiling.width), (self.within, 1)])


def _loads(roots: Sequence[Expr]) -> list[Expr]:
    """The loads from global arrays in *roots*."""
    return [x for x in subexpressions(roots) if _is_from_array(x.op)]


def _is_from_array(op: Op) -> bool:
    return isinstance(op, Load) and op.buffer.space == "global"
