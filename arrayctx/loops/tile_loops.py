"""Makes one kernel of a tile group, which :mod:`arrayctx.schedule.tile_groups` describes.

Each worker loops over its share of the tiles. Each member of the group is narrowed to a nest over
one tile, which the CPU schedule arranges as it does any other nest. An array that only the group
uses becomes a private array of a few rows.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, load
from arrayctx.loopir.kernel import Arranger, Body, For, Kernel, Nest, Statement
from arrayctx.loops.index_set_splitting import has_seam
from arrayctx.loops.transforms import whole_loop
from arrayctx.schedule.options import CACHE_LINE
from arrayctx.schedule.row_accesses import Span, TiledNest
from arrayctx.schedule.spilling import STACK_BYTES
from arrayctx.schedule.tile_groups import SLIDING_RUN, TileGroup
from arrayctx.util.integers import ceil_div

#: With a sliding window, a worker has this many rows for each row of halo, if the cores allow.
ROWS_PER_HALO_ROW = 32
#: A worker has this many tiles if they are too large for its stack, since each worker then adds to
#: the temporaries.
SPILLED_TILES = 16

#: Gives the place of a row in the private array for a buffer, from its position.
Slot = Callable[[Buffer, Expr], Expr]


def tiled_kernel(tiles: TileGroup, workers: int, arrange: Arranger) -> Kernel:
    """A kernel for *tiles*, with at most this many *workers*. *arrange* must use only one."""
    loops = (_SlidingWindow if tiles.slides else _Blocks)(tiles, arrange)
    count, cores = ceil_div(len(tiles.positions), tiles.rows), tiles.options.cores
    if tiles.slides:
        workers = min(workers, max(count // (ROWS_PER_HALO_ROW * tiles.halo * cores), 1) * cores)
    elif tiles.rows * sum(x.nbytes for x in tiles.scratch) > STACK_BYTES * len(tiles.positions):
        workers = min(workers, max(count // (SPILLED_TILES * cores), 1) * cores)
    share = ceil_div(count, workers)
    workers = ceil_div(count, share)
    worker = ix.loop("worker", 0, workers) if workers > 1 else ix.fixed(0)
    start = ix.affine([(worker, share)])
    body = loops.over(start, ix.clamp(ix.shifted(start, share), 0, count), share, count)
    return Kernel((body,), workers, worker if workers > 1 else None)


class _TileLoops(ABC):
    """The loops over a group's tiles.

    A *position* is numbered like an iteration of the last member's cut loop, but may lie beyond the
    ends of that loop.
    """

    def __init__(self, tiles: TileGroup, arrange: Arranger) -> None:
        self._tiles, self._arrange = tiles, arrange
        self._private: dict[Buffer, Buffer] = {}

    @abstractmethod
    def over(self, start: Expr, stop: Expr, share: int, count: int) -> For:
        """The loop over a worker's tiles, of which it has at most *share* out of *count*."""

    @abstractmethod
    def _rows_kept(self, buffer: Buffer) -> int:
        """How many rows the private array in place of *buffer* has."""

    def _pitch(self, buffer: Buffer, stride: int) -> int:
        """The distance from one of those rows to the next."""
        return stride

    def _body(
        self, member: TiledNest, position: Expr, loop: Expr | None, slot: Slot
    ) -> tuple[Statement, ...]:
        """*member* at a *position*, with *loop* in place of the one that is cut."""
        tiles, nest, variable = self._tiles, member.nest, member.variable
        if tiles.period:
            iteration = ix.divide(position, tiles.period)[1]
        else:
            iteration = position = ix.clamp(position, 0, member.trips - 1)
        scratch = {a.element: (x, a) for x in tiles.scratch for a in member.accesses.get(x, ())}
        moved = {variable: iteration}
        # An address may hold a read of another such array, so the innermost are moved first.
        for buffer, access in (scratch[x] for x in nest.subexpressions if x in scratch):
            outer, row, inner = ix.substitute([access.outer, access.row, access.inner], moved)
            if access.wraps:
                row = ix.shifted(iteration, access.distance.low)
            place = slot(buffer, ix.affine([(position, 1), (row, 1), (iteration, -1)]))
            rows, pitch = self._rows_kept(buffer), self._pitch(buffer, access.stride)
            size = buffer.size // (access.rows * access.stride) * rows * pitch
            home = self._private.setdefault(buffer, Buffer(size, buffer.dtype, "private"))
            address = ix.affine([(outer, rows * pitch), (place, pitch), (inner, 1)])
            moved[access.element] = load(home, address)
        loops = filter(None, (loop if each is variable else each for each in nest.loops))
        return self._arranged(replace(nest.substituted(moved), loops=tuple(loops)))

    def _in_loops(self, bodies: Sequence[Body]) -> tuple[Statement, ...]:
        """The members' *bodies* in order. Those from the body of a loop are put in that loop."""
        statements: list[Statement] = []
        pairs = zip(self._tiles.members, bodies, strict=True)
        by_loop = itertools.groupby(pairs, lambda x: (x[0].iteration, id(x[0].step)))
        for (iteration, _), own in by_loop:
            inside = [each for _, body in own for each in body]
            statements += [whole_loop(iteration, inside)] if iteration else inside
        return tuple(statements)

    def _arranged(self, nest: Nest) -> tuple[Statement, ...]:
        """The loops for *nest*. Any array that the schedule adds becomes private to the worker."""
        kernel = Kernel(tuple(each for part in self._arrange(nest) for each in part.body))
        added = (x for x in kernel.buffers if x.space == "global" and x not in nest.buffers)
        return kernel.with_buffers({x: replace(x, space="private") for x in added}).body


class _SlidingWindow(_TileLoops):
    """Each private array is a ring buffer of rows."""

    def over(self, start: Expr, stop: Expr, share: int, count: int) -> For:
        """Each step does a row of each member. The first few steps only fill the halos."""
        tiles = self._tiles
        step = ix.loop("step", 0, share + tiles.halo)
        position = ix.affine([(start, 1), (step, 1)], tiles.positions.start - tiles.halo)
        body = []
        for member in tiles.members:
            span = tiles.spans[member]
            low, high = (span.low, member.trips + span.high) if tiles.period else (0, member.trips)
            row, first = ix.loop("position", low, high), ix.shifted(position, span.high)
            has_begun = ix.clamp(ix.shifted(step, 1 + span.width - tiles.halo), 0, 1)
            last = ix.clamp(ix.affine([(first, 1), (has_begun, 1)]), low, high)
            own = self._body(member, row, None, self._slot)
            body.append([For(row, ix.clamp(first, low, high), last, own)])
        steps = ix.affine([(stop, 1), (start, -1)], tiles.halo)
        return For(step, ix.fixed(0), steps, self._in_loops(body))

    def _rows_kept(self, buffer: Buffer) -> int:
        reach = self._tiles.reach(buffer)
        return 1 + Span.around(a.distance.plus(Span(s.high, s.high)) for s, a in reach).width

    def _slot(self, buffer: Buffer, position: Expr) -> Expr:
        return ix.divide(position, self._rows_kept(buffer))[1]

    def _pitch(self, buffer: Buffer, stride: int) -> int:
        """An odd number of cache lines, so that the rows do not compete for the cache's sets."""
        line = CACHE_LINE // buffer.dtype.itemsize
        return (ceil_div(stride, line) | 1) * line if stride >= SLIDING_RUN else stride


class _Blocks(_TileLoops):
    """Each private array holds one block of rows and its halo."""

    def over(self, start: Expr, stop: Expr, share: int, count: int) -> For:
        """The last block overlaps the one before, or is shorter if an array is overwritten."""
        tiles, block = self._tiles, ix.loop("block_of_rows", 0, count)
        left = len(tiles.positions) % tiles.rows if tiles.overwritten else 0
        body = self._whole_blocks(block, count - bool(left))
        if left:
            first = ix.fixed(tiles.positions.stop - left)
            is_last = ix.clamp(ix.shifted(block, 2 - count), 0, 1)
            body += (For(ix.loop("last", 0, 1), ix.fixed(0), is_last, self._block(first, left)),)
        return For(block, start, stop, body)

    def _whole_blocks(self, block: Expr, count: int) -> tuple[Statement, ...]:
        """Where rows are short and have seams, the three blocks at the ends get their own code."""
        tiles = self._tiles

        def at(number: Expr) -> tuple[Statement, ...]:
            first = ix.affine([(number, tiles.rows)], tiles.positions.start)
            first = ix.clamp(first, tiles.positions.start, tiles.positions.stop - tiles.rows)
            return self._block(first, tiles.rows)

        def between(low: int, high: int) -> For:
            own, ends = ix.loop("inner_block", low, high), (block, ix.shifted(block, 1))
            return For(own, ix.clamp(ends[0], low, high), ix.clamp(ends[1], low, high), at(own))

        has_seams = tiles.halo or any(map(_has_seams, tiles.members))
        if not (has_seams and tiles.run < SLIDING_RUN and count > 3):
            return at(block) if count == ix.extent(block) else (between(0, count),)

        def edges_before(number: Expr) -> Expr:
            at_end = ix.clamp(ix.shifted(number, 2 - count), 0, 2)
            return ix.affine([(ix.clamp(number, 0, 1), 1), (at_end, 1)])

        edge = ix.loop("edge_block", 0, 3)
        at_edge = at(ix.affine([(edge, 1), (ix.clamp(edge, 0, 1), count - 3)]))
        edges = For(edge, edges_before(block), edges_before(ix.shifted(block, 1)), at_edge)
        return between(1, count - 2), edges

    def _block(self, first: Expr, rows: int) -> tuple[Statement, ...]:
        def slot(buffer: Buffer, position: Expr) -> Expr:
            return ix.affine([(position, 1), (first, -1)], -self._span(buffer).low)

        bodies: list[Body] = []
        for member, span in ((each, self._tiles.spans[each]) for each in self._tiles.members):
            trips = rows + span.width
            row = ix.loop(ix.name(member.variable), 0, trips) if trips > 1 else None
            position = ix.affine([(first, 1), (row or ix.fixed(0), 1)], span.low)
            own = self._body(member, position, row, slot)
            # A loop of one iteration keeps its statements apart from the next member's.
            bodies.append(own if row else [whole_loop(ix.loop("member", 0, 1), own)])
        return self._in_loops(bodies)

    def _span(self, buffer: Buffer) -> Span:
        return Span.around(span.plus(each.distance) for span, each in self._tiles.reach(buffer))

    def _rows_kept(self, buffer: Buffer) -> int:
        return self._tiles.rows + self._span(buffer).width


def _has_seams(member: TiledNest) -> bool:
    return any(has_seam(x, member.variable) for x in member.nest.subexpressions)
