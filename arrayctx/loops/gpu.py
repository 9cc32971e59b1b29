"""The loop schedule for GPUs.

Each element of a result has a work-item, and neighbouring work-items touch neighbouring memory.
For a long reduction it has several, its *lanes*, which combine their shares in a tree in local
memory. Matrix products and transposes go through local memory in tiles. No atomic operation is
used, so a result is the same on every run.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arrayctx.core.dtypes import COMPLEX128
from arrayctx.graph.primitives import Callee
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, Load, Reduction, call, load, number, subexpressions
from arrayctx.loopir.kernel import (
    Assign,
    Barrier,
    Body,
    Invocation,
    Kernel,
    Nest,
    Statement,
    expressions,
    private_scalar,
    substitute,
)
from arrayctx.loops.gpu_products import Product
from arrayctx.loops.gpu_transposes import Transpose
from arrayctx.loops.grid import Grid, unravel
from arrayctx.loops.scans import Scan
from arrayctx.loops.scatters import Scatter
from arrayctx.loops.segments import Segments
from arrayctx.loops.tasks import Split, Tasks
from arrayctx.loops.transforms import Accumulation, in_order, split_reductions, stride_penalty
from arrayctx.ops import FUNCTIONS
from arrayctx.schedule.options import SPARE_ARGUMENTS, ScheduleOptions
from arrayctx.schedule.tile_groups import TileGroup
from arrayctx.util.integers import ceil_div, floor_power_of_two

#: The size of a work-group, where the device allows it. All such sizes are powers of two.
GROUP_SIZE = 256
#: This many neighbouring work-items read memory together.
WARP = 32
#: With fewer results, a warp that had one work-item for each would be mostly idle.
FEW_RESULTS = 8
#: This many work-groups keep a compute unit busy.
GROUPS_PER_UNIT = 4
#: A reduction is spread over more work-items only while each keeps this many terms.
TERMS_PER_LANE = 8
#: How many values each node of a tree combines.
RADIX = 4
#: The most bytes of local memory that a work-group takes, so that several fit a compute unit.
LOCAL_BYTES = 32 * 1024
#: The elements of local memory that are reserved for a matrix in a kernel that serves any size.
ANY_MATRIX = 1024
#: A product of one small matrix and many vectors keeps the whole matrix in local memory. It is
#: tiled instead if both sides of its result are at least this long.
LONG_SIDE = 64
#: A scan or a scatter with fewer steps is left to one work-item.
LONG_SEQUENCE = 128
#: The copies of a scatter's target may have this many elements in all for each update.
ELEMENTS_PER_UPDATE = 4


class Limits(NamedTuple):
    """What a device has, and what it allows one kernel."""

    compute_units: int
    group_size: int
    local_bytes: int
    argument_bytes: int


@dataclass(frozen=True)
class GPUSchedule:
    """The loop schedule for a GPU. Calling it arranges a nest as kernels."""

    limits: Limits
    #: Whether the kernels should have a few forms that serve all sizes.
    any_size: bool = False

    @property
    def max_arguments(self) -> int:
        """How many arrays and scalars a nest may have, even if all have the widest dtype."""
        fitting = self.limits.argument_bytes // COMPLEX128.itemsize - SPARE_ARGUMENTS
        return min(ScheduleOptions.max_arguments, fitting)

    def __call__(self, nest: Nest) -> list[Kernel]:
        if scan := Scan.of(nest):
            return self._scan(scan)
        if scatter := Scatter.of(nest):
            return self._scatter(scatter)
        if segments := Segments.of(nest):
            return [self._segments(segments)]
        if not Accumulation.of(nest).steps:
            return [self._pointwise(nest)]
        if (product := Product.of(nest)) and (kernels := self._product(product)):
            return kernels
        group = self._work_group(nest)
        parts = self._parts(nest, group.tiles(nest), max(group.lanes, WARP))
        if parts == 1:
            return [self._reductions(nest, group)]
        part = ix.loop("part", 0, parts)
        first, second = split_reductions(nest, part, parts)
        return [
            self._reductions(first, group, part),
            self._reductions(second, self._work_group(second)),
        ]

    def for_tiles(self, tiles: TileGroup) -> Kernel:
        raise AssertionError("the options for a GPU name no cache")

    def for_call(self, callee: Callee, step: Invocation) -> Kernel | None:
        """A kernel that does what *callee* would, if there is one. All are for a fixed size."""
        from arrayctx.loops.matrices import kernel_for
        from arrayctx.loops.simd_batches import Device

        device = Device(lambda _: 1, group_size=min(self._group_size, WARP))
        return None if self.any_size else kernel_for(callee, step.operands, step.results, device)

    @property
    def _group_size(self) -> int:
        return floor_power_of_two(min(GROUP_SIZE, self.limits.group_size))

    @property
    def _local_bytes(self) -> int:
        """Drivers need some local memory too, for alignment and for arguments."""
        return min(LOCAL_BYTES, self.limits.local_bytes * 3 // 4)

    @property
    def _enough_groups(self) -> int:
        return GROUPS_PER_UNIT * self.limits.compute_units

    def _pointwise(self, nest: Nest) -> Kernel:
        room = self._group_size, self._local_bytes, Grid(self.any_size)
        if (transpose := Transpose.of(nest)) and (kernel := transpose.kernel(*room)):
            return kernel
        free = tuple(each for each in nest.loops if each not in nest.ordered)
        body = in_order([each for each in nest.loops if each in nest.ordered], nest.assignments)
        return self._kernel(Tasks(free, body))

    def _product(self, product: Product) -> list[Kernel]:
        """The kernels of a tiled product, or [] if tiles do not suit it."""
        nest, grid = product.nest, Grid(self.any_size)
        tiling = product.tiling(self._group_size, self._local_bytes, self._enough_groups)
        if tiling is None or (product.shortest_side < LONG_SIDE and self._has_one_small(product)):
            return []
        parts = self._parts(nest, product.tiles(tiling), tiling.depth)
        if parts == 1:
            return [product.kernel(nest, tiling, grid)]
        part = ix.loop("part", 0, parts)
        first, second = split_reductions(nest, part, parts)
        return [
            product.kernel(first, tiling, grid, part),
            self._reductions(second, self._work_group(second)),
        ]

    def _has_one_small(self, product: Product) -> bool:
        """Whether one small matrix multiplies many vectors, as on the cells of a mesh."""
        longest = max(ix.iterations(product.rows), ix.iterations(product.columns))
        return longest >= LONG_SIDE and bool(self._matrices(product.nest)) and not product.batch

    def _segments(self, segments: Segments) -> Kernel:
        """Lanes share each sum if the segments are long on average."""
        results = (segments.row, *segments.columns)
        terms, dtype = ix.extent(segments.along) // ix.extent(segments.row), segments.term.dtype
        size = min(
            self._group_size, floor_power_of_two(max(self._local_bytes // dtype.itemsize, 1))
        )
        busy = ix.iterations(results) >= self._enough_groups * self._group_size
        if terms < LONG_SEQUENCE or size == 1 or (busy and segments.columns):
            return self._kernel(segments.by_elements())
        lanes = size if terms >= TERMS_PER_LANE * size and not busy else min(size, WARP)
        group, grid = _WorkGroup(size // lanes, lanes, True), Grid(self.any_size)
        total = private_scalar(dtype)
        add = FUNCTIONS["add"]
        tree, fetch = group.tree([Expr(Reduction(add, ()), [segments.term], dtype)], [total], grid)
        step = Assign(total, call(add, total, segments.term))
        steps = grid.between(segments.along, segments.start, segments.stop, group.lane, [step])
        worker = ix.loop("worker", 0, ceil_div(ix.iterations(results), group.results))
        result = ix.affine([(worker, group.results), (group.slot, 1)])
        finish = grid.at(result, results, [*fetch, Assign(segments.target, total)])
        body = [Assign(total, number(0, dtype)), *grid.at(result, results, steps), *tree]
        body += grid.only_below(group.lane, 1, finish)
        return Kernel(tuple(group.placed(body)), ix.extent(worker), worker, item=group.item)

    def _scan(self, scan: Scan) -> list[Kernel]:
        if not scan.has_neutral:
            return self(scan.through_memory())
        length, blocks = ix.extent(scan.along), 1
        if scan.may_split and length >= LONG_SEQUENCE:
            wanted = self._enough_groups * self._group_size // ix.iterations(scan.lines)
            blocks = max(min(wanted, math.isqrt(2 * length)), 1)
        return list(map(self._kernel, scan.tasks(Split(blocks, self.any_size), own_offsets=True)))

    def _scatter(self, scatter: Scatter) -> list[Kernel]:
        """Splits by independent loops if possible, else by copies of the target or by buckets.

        With buckets, each work-item takes about ``sqrt(count)`` steps, which is the time to beat.
        """
        count, independent = scatter.count, scatter.independent
        root = math.isqrt(count)
        if independent and (count < LONG_SEQUENCE or 4 * ix.iterations(independent) >= root):
            return self(scatter.plain(independent))
        if count < LONG_SEQUENCE:
            return [self._kernel(scatter.serial())]
        longest = max(map(ix.extent, scatter.nest.loops))
        copies = min(ELEMENTS_PER_UPDATE * count // scatter.target.size, longest // WARP, 8 * root)
        if scatter.may_copy and 4 * copies >= root:
            clear, updates, merge = scatter.with_copies(Split(copies, self.any_size))
            return [*self(clear), self._kernel(updates), *self(merge)]
        return list(
            map(self._kernel, scatter.in_buckets(Split(root, self.any_size), own_offsets=True))
        )

    def _kernel(self, tasks: Tasks) -> Kernel:
        """A work-item for each task. Parts are few and long, so they get small work-groups."""
        free, body, size = tasks.loops, tasks.body, self._group_size
        if tasks.part:
            free, size = (tasks.part, *free), min(size, WARP)
        if not free:
            return Kernel(tuple(body))
        groups = ceil_div(ix.iterations(free), size)
        worker, item = ix.loop("worker", 0, groups), ix.loop("item", 0, size)
        body = Grid(self.any_size).at(ix.affine([(worker, size), (item, 1)]), free, body)
        return Kernel(tuple(body), groups, worker, item=item)

    def _work_group(self, nest: Nest) -> _WorkGroup:
        """The shape of a work-group for the reductions of *nest*."""
        size = self._group_size
        results, terms = ix.iterations(nest.loops), _terms(nest)
        room = self._local_bytes // max(sum(each.dtype.itemsize for each in nest.reductions), 1)
        busy = results >= self._enough_groups * size
        along = results < FEW_RESULTS or _reads_along_reductions(nest, self._matrices(nest))
        if terms < WARP or room < 2 or (busy and not along):
            return _WorkGroup(size, 1, False)
        size = min(size, floor_power_of_two(room))
        if not along:
            lanes = max(size // WARP, 1)
        elif busy or terms < TERMS_PER_LANE * WARP:
            lanes = min(size, WARP)
        else:
            lanes = size
        return _WorkGroup(size // lanes, lanes, along)

    def _parts(self, nest: Nest, tiles: int, at_once: int) -> int:
        """Among how many work-groups to divide each reduction. A second kernel combines them.

        The results make this many *tiles*, and a group takes *at_once* terms of a reduction in each
        step.
        """
        if not nest.reductions or len(nest.buffers) + len(nest.reductions) > self.max_arguments:
            return 1
        wanted = self._enough_groups // tiles
        return max(min(wanted, _terms(nest) // (TERMS_PER_LANE * at_once)), 1)

    def _reductions(self, nest: Nest, group: _WorkGroup, part: Expr | None = None) -> Kernel:
        """Each work-group computes one tile of the results, or one *part* of their reductions."""
        grid, sums = Grid(self.any_size), Accumulation.of(nest)
        tile = ix.loop("tile", 0, group.tiles(nest))
        places = (tile,) if part is None else (part, tile)
        worker = ix.loop("worker", 0, ix.iterations(places))
        parts = ix.iterations(places[:-1])
        result = ix.affine([(tile, group.results), (group.slot, 1)])
        first = group.lane if part is None else ix.affine([(part, group.lanes), (group.lane, 1)])

        tree, totals = group.tree(nest.reductions, [each.target for each in sums.start], grid)
        room = self._local_bytes - sum(each.nbytes for each in _local_buffers(tree))
        copies = self._local_copies(nest, room, reads=group.results * _terms(nest) // parts)
        steps = [
            statement
            for loops, own in sums.steps.items()
            for statement in grid.every(
                parts * group.lanes, first, loops, substitute(own, {}, copies)
            )
        ]
        body = [*group.copy(copies, grid), *sums.start]
        if tree:
            finish = grid.at(result, nest.loops, [*totals, *sums.finish])
            body += [*grid.at(result, nest.loops, steps), *tree]
            body += grid.only_below(group.lane, 1, finish)
        else:
            finish = (
                sums.finish if group.lanes == 1 else grid.only_below(group.lane, 1, sums.finish)
            )
            body += grid.at(result, nest.loops, [*steps, *finish])
        placed = unravel(worker, places, group.placed(body))
        return Kernel(tuple(placed), ix.extent(worker), worker, item=group.item)

    def _matrices(self, nest: Nest) -> list[Buffer]:
        """The small operands of contractions that serve several results, the smallest first."""
        contractions = [
            f for f in nest.reductions if isinstance(f.op, Reduction) and f.op.contracts
        ]
        loops = set(nest.loops)
        found = dict.fromkeys(
            expr.op.buffer
            for expr in subexpressions(contractions)
            if isinstance(expr.op, Load) and expr.loops - loops and loops - expr.loops
        )
        small = [
            each
            for each in found
            if each not in nest.written
            and each.nbytes <= self._local_bytes
            and (each.size <= ANY_MATRIX or not self.any_size)
        ]
        return sorted(small, key=lambda each: each.nbytes)

    def _local_copies(self, nest: Nest, room: int, reads: int) -> dict[Buffer, Buffer]:
        """A local copy of each matrix that fits in *room*, and is at most half of the *reads*."""
        copies = {}
        for matrix in self._matrices(nest):
            copy = Buffer(ANY_MATRIX if self.any_size else matrix.size, matrix.dtype, "local")
            if copy.nbytes <= room and 2 * matrix.size <= reads:
                copies[matrix] = copy
                room -= copy.nbytes
        return copies


@dataclass(frozen=True)
class _WorkGroup:
    """A work-group that computes this many *results*, with this many *lanes* for each."""

    results: int
    lanes: int
    #: Whether neighbouring work-items are lanes of one result, or else have neighbouring results.
    along: bool

    @property
    def item(self) -> Expr:
        return ix.loop("item", 0, self.results * self.lanes)

    @property
    def slot(self) -> Expr:
        """Which of the group's results a work-item has."""
        return ix.loop("slot", 0, self.results) if self.results > 1 else ix.fixed(0)

    @property
    def lane(self) -> Expr:
        return ix.loop("lane", 0, self.lanes) if self.lanes > 1 else ix.fixed(0)

    def tiles(self, nest: Nest) -> int:
        """How many such groups cover the results of *nest*."""
        return ceil_div(ix.iterations(nest.loops), self.results)

    def placed(self, body: Body) -> Body:
        """*body*, with each work-item knowing its slot and its lane."""
        digits = (self.slot, self.lane) if self.along else (self.lane, self.slot)
        return unravel(self.item, tuple(each for each in digits if each.loops), body)

    def copy(self, copies: dict[Buffer, Buffer], grid: Grid) -> Body:
        """Fills local *copies* of global buffers."""
        body: list[Statement] = []
        for source, copy in copies.items():
            element = ix.loop("entry", 0, source.size)
            fill = Assign(load(copy, element), load(source, element))
            body += grid.every(ix.extent(self.item), self.item, (element,), [fill])
        return [*body, Barrier()] if body else []

    def tree(
        self, reductions: Sequence[Expr], totals: Sequence[Expr], grid: Grid
    ) -> tuple[Body, Body]:
        """The statements that combine the lanes' *totals*, and those that fetch them in lane 0."""
        if self.lanes == 1 or not reductions:
            return [], []
        item, spacing = self.item, 1 if self.along else self.results
        shared = [Buffer(ix.extent(item), reduction.dtype, "local") for reduction in reductions]
        own = [load(each, item) for each in shared]
        body: list[Statement] = [*map(Assign, own, totals)]
        width = self.lanes
        while width > 1:
            radix = min(RADIX, width)
            width //= radix
            places = [ix.shifted(item, k * width * spacing) for k in range(radix)]
            level = [
                Assign(load(each, item), _combined(reduction, [load(each, at) for at in places]))
                for reduction, each in zip(reductions, shared, strict=True)
            ]
            body += [Barrier(), *grid.only_below(self.lane, width, level)]
        return body, [*map(Assign, totals, own)]


def _combined(reduction: Expr, values: Sequence[Expr]) -> Expr:
    """*values*, combined in a balanced tree by the function of *reduction*."""
    assert isinstance(reduction.op, Reduction)
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    left, right = _combined(reduction, values[:half]), _combined(reduction, values[half:])
    return call(reduction.op.function, left, right)


def _reads_along_reductions(nest: Nest, ignored: Collection[Buffer]) -> bool:
    """Whether memory is more often contiguous along the reductions than along the results."""
    across = along = 0
    for loops, steps in Accumulation.of(nest).steps.items():
        loads = [
            expr
            for expr in subexpressions(expressions(steps))
            if isinstance(expr.op, Load) and expr.op.buffer not in ignored
        ]
        across += stride_penalty(nest.loops[-1], loads)
        along += stride_penalty(loops[-1], loads)
    return along < across


def _terms(nest: Nest) -> int:
    """The length of the longest reduction."""
    return max(map(ix.iterations, Accumulation.of(nest).steps))


def _local_buffers(body: Body) -> list[Buffer]:
    return [each for each in Kernel(tuple(body)).buffers if each.space == "local"]
