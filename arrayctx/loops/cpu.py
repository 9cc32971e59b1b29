"""The loop schedule for CPUs.

Each worker takes a block of an outer loop. The innermost loop is contiguous and free of branches,
so that the compiler vectorises it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from arrayctx.graph import Pointwise
from arrayctx.graph.primitives import Callee
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Fold, Load, subexpressions
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import (
    Assign,
    For,
    Invocation,
    Kernel,
    Nest,
    Statement,
    expressions,
    substitute,
)
from arrayctx.loops import seams
from arrayctx.loops.accumulators import with_vector_accumulators
from arrayctx.loops.contractions import BlockedContraction, products_of
from arrayctx.loops.grid import in_order
from arrayctx.loops.integers import with_vector_integers
from arrayctx.loops.interiors import with_interiors
from arrayctx.loops.lanes import in_whole_vectors
from arrayctx.loops.prefetching import prefetches
from arrayctx.loops.reshaping import by_phases, reshaped
from arrayctx.loops.scans import Scan
from arrayctx.loops.scatters import Scatter
from arrayctx.loops.segments import Segments
from arrayctx.loops.tasks import Split, Tasks
from arrayctx.loops.tiled import tiled_kernel
from arrayctx.loops.transforms import (
    Accumulation,
    collapse,
    split_folds,
    stored_apart,
    stride_penalty,
    unrolled,
    whole_loop,
    written_out,
)
from arrayctx.loops.vector_math import with_vector_math
from arrayctx.loops.vectorizing import (
    has_irregular_index,
    in_memory_order,
    in_vectorizable_terms,
    independent_parts,
    is_mostly_gathers,
    transposed_loop,
    with_branching_lookups,
)
from arrayctx.schedule.options import SHORT_FOLD
from arrayctx.schedule.tiles import Tiles

#: The least work, in additions, for which it pays to wake another core.
WORK_PER_WORKER = 60_000
#: The least work for which loops are blocked, and library calls made on vectors.
WORTH_TUNING = 10_000
#: A shorter loop calls the scalar functions.
MIN_VECTOR_LOOP = 4
#: More workers than cores even out cores that other programs slow down.
WORKERS_PER_CORE = 8
#: A kernel can be interrupted only between workers, so one that runs for long has more of them.
MAX_WORK_PER_WORKER, MAX_WORKERS = 10**10, 1 << 12
#: The range of a worker's number in kernels that serve any size.
ANY_WORKERS = 1 << 20
#: A row of accumulators up to this length is unrolled into registers.
UNROLLED_LANES = 32
#: Longer rows are cut into tiles of this length.
TILE_LANES = 2048
#: So many rows are folded at once, if each takes no more expressions than this.
JAMMED_ROWS, JAMMED_SIZE = 4, 40
#: Short folds keep their loops if they would take more operations than this.
MAX_WRITTEN_OUT = 400
#: A shorter fold stays in the cache, in whichever direction it is read.
LONG_FOLD = 128
#: The length of a row's tile where an array is read across it.
TRANSPOSE_TILE = 32
#: A shorter running fold is not cut into blocks, which takes a second pass.
LONG_SCAN = 1 << 16
#: Running folds that lie side by side have accumulators if they are no more than this.
SCAN_LANES = 64
#: Each worker gets at least this many columns where rows are scattered.
COLUMNS_PER_WORKER = 32
#: A scatter has more copies than there are cores only if each entry of each gets this many updates.
UPDATES_PER_COPY = 16
#: Sorting updates into buckets takes about as long as this many cores save.
CORES_FOR_BUCKETS = 6


@dataclass(frozen=True)
class CPUSchedule:
    """Arranges the loops of a nest."""

    cores: int
    #: Whether the kernels should have one form for all sizes.
    any_size: bool = False
    #: The width of the device's vector registers.
    vector_bytes: int = 32
    work_per_worker: int = WORK_PER_WORKER
    #: Whether a loop's last vector overlaps the one before, in place of a loop over what is left.
    #: The body is then compiled once and not three times, and short rows run faster.
    whole_vectors: bool = False
    workers_per_core: int = WORKERS_PER_CORE
    #: Whether the nests are parts of one worker's tile.
    is_within_tile: bool = False

    def __call__(self, nest: Nest) -> list[Kernel]:
        team = self._team(nest)
        nest = in_vectorizable_terms(nest) if nest.worth_tuning else nest
        nest = reshaped(nest) if team.vector_bytes and not self.any_size else nest
        if self.whole_vectors:
            nest = with_vector_integers(nest, team.vector_bytes)
        if scan := Scan.of(nest):
            return self._scan(scan)
        if scatter := Scatter.of(nest):
            return self._scatter(scatter, team)
        is_scalar = len(nest.loops) == 1 and nest.ordered
        if segments := Segments.of(with_branching_lookups(nest) if is_scalar else nest):
            parts = min(self._workers(nest.work), ix.extent(segments.row))
            return [self._kernel(segments.by_rows(parts), nest)]
        if team.vector_bytes and not self.any_size and _has_short_folds(nest):
            nest = written_out(nest)
        accumulation = Accumulation.of(nest)
        folds = accumulation.steps
        if not folds:
            body = team.pointwise(nest)
            splits = team.vector_bytes and not (self.any_size or self.is_within_tile)
            return [team.kernel(with_interiors(body) if splits else body)]
        if (across := _folds_against_the_rest(nest)) and not self.any_size:
            return [kernel for part in stored_apart(nest, across) for kernel in self(part)]
        results, terms = ix.iterations(nest.loops), min(map(ix.iterations, folds))
        few_results = team.size > 1 and (results < team.size or 64 * results * team.size <= terms)
        # Workers that shared one row of results would each read a short piece of every row.
        one_row = team.size > 1 and len(nest.loops) == 1
        one_row = one_row and _runs_better_across(nest.loops[0], accumulation)
        few_results |= one_row and results < team.size * TILE_LANES and 16 * team.size <= terms
        if team.worker and (few_results or not nest.loops):
            first, second = split_folds(nest, team.worker, team.size)
            alone = replace(team, size=1, worker=None)
            return [
                team.kernel(team.folds(first, share_folds=True)),
                alone.kernel(alone.folds(second)),
            ]
        return [team.kernel(team.contractions(nest) or team.folds(nest))]

    def _scan(self, scan: Scan) -> list[Kernel]:
        nest = scan.nest
        if not scan.has_neutral or ix.iterations(scan.trailing) > SCAN_LANES:
            return self(scan.through_memory())
        apart = ix.iterations(scan.lines) // ix.iterations(scan.trailing)
        is_long = ix.extent(scan.along) * ix.iterations(scan.trailing) >= LONG_SCAN
        splits = scan.may_split and is_long and apart < self.cores
        split = Split(self._workers(nest.work) if splits else 1, self.any_size)
        return [self._kernel(each, nest) for each in scan.tasks(split, scan.trailing)]

    def _scatter(self, scatter: Scatter, team: _Team) -> list[Kernel]:
        if team.vector_bytes and not self.any_size and scatter.tile:
            scatter = replace(scatter, vectorize=team.innermost)
        elif not scatter.independent:
            scatter = Scatter.of(with_branching_lookups(scatter.nest)) or scatter
        nest, cores = scatter.nest, self.cores
        workers, independent = self._workers(nest.work), scatter.independent
        if workers > 1 and cores > 1:
            if nest.loops[0] in independent and ix.extent(nest.loops[0]) >= cores:
                return self(scatter.plain(nest.loops[:1]))
            if max(map(ix.extent, independent), default=0) >= COLUMNS_PER_WORKER * cores:
                return replace(self, workers_per_core=1)(scatter.plain(independent))
            density = scatter.count // scatter.target.size
            copies = min(workers, max(density // UPDATES_PER_COPY, min(density, cores)))
            if scatter.may_copy and copies > 1 and copies * CORES_FOR_BUCKETS >= cores:
                copies -= copies % cores if copies > cores else 0
                clear, updates, merge = scatter.with_copies(Split(copies, self.any_size))
                return [*self(clear), self._kernel(updates, nest), *self(merge)]
            if min(workers, cores) > CORES_FOR_BUCKETS:
                passes = scatter.in_buckets(Split(workers, self.any_size))
                return [self._kernel(each, nest) for each in passes]
        return [self._kernel(scatter.serial(), nest)]

    def _kernel(self, tasks: Tasks, nest: Nest) -> Kernel:
        """*tasks*, which do at most the work of *nest*."""
        if tasks.part or not tasks.loops:
            workers = ix.extent(tasks.part) if tasks.part else 1
            return Kernel(tuple(in_order(tasks.loops, tasks.body)), workers, tasks.part)
        team = self._team(nest)
        return team.kernel(team.merged(tasks.loops, tasks.body, share=True))

    def for_tiles(self, tiles: Tiles) -> Kernel:
        """One kernel for several nests."""
        nests, alone = tiles.nests, replace(self, cores=1, is_within_tile=True)
        work = sum(each.work for each in nests)
        kernel = tiled_kernel(tiles, self._workers(work), alone)
        if all(each.worth_tuning for each in nests):
            kernel = replace(kernel, body=with_interiors(kernel.body))
        nodes = tuple(dict.fromkeys(node for each in nests for node in each.nodes))
        return replace(kernel, nodes=nodes, flops=sum(each.flops for each in nests), work=work)

    def for_call(self, callee: Callee, step: Invocation) -> Kernel | None:
        """A kernel that does what *callee* would, if there is one. None serves every size."""
        from arrayctx.loops.matrices import kernel_for
        from arrayctx.loops.tiles import Device

        device = Device(self._workers, self.vector_bytes, self.whole_vectors)
        return None if self.any_size else kernel_for(callee, step.operands, step.results, device)

    def _workers(self, work: int) -> int:
        if self.is_within_tile:
            return 1
        brief = min(work // MAX_WORK_PER_WORKER, MAX_WORKERS)
        size = min(work // self.work_per_worker, max(self.workers_per_core * self.cores, brief))
        return size - size % self.cores if size > self.cores else max(size, 1)

    def _team(self, nest: Nest) -> _Team:
        size = self._workers(nest.work)
        if nest.ordered and len(nest.ordered) == len(nest.loops):
            size, worker = 1, None
        elif self.any_size:
            worker = ix.loop("worker", 0, ANY_WORKERS)
        else:
            worker = ix.loop("worker", 0, size) if size > 1 else None
        tunes = self.any_size or (nest.worth_tuning and nest.work * nest.runs >= WORTH_TUNING)
        vector_bytes = self.vector_bytes if tunes else 0
        whole = self.vector_bytes if self.whole_vectors else 0
        return _Team(size, worker, self.any_size, vector_bytes, nest.worth_tuning, whole)


@dataclass(frozen=True)
class _Team:
    """The work-items of one kernel, and the loops that share work among them."""

    size: int
    worker: Expr | None
    any_size: bool
    #: 0 if there is too little work for explicit vectors to repay their compile time.
    vector_bytes: int
    #: Whether a loop's body may be copied, to split the loop at its seams.
    splits: bool
    #: The width of the vectors that may overlap, or 0.
    whole_vector_bytes: int

    def kernel(self, body: Sequence[Statement]) -> Kernel:
        return Kernel(tuple(body), self.size, self.worker)

    def pointwise(self, nest: Nest) -> Sequence[Statement]:
        if nest.ordered:
            free = [variable for variable in nest.loops if variable not in nest.ordered]
            shared, body = self._to_share(free), list[Statement](nest.assignments)
            for variable in reversed(nest.loops):
                body = [self._loop(variable, body, variable is shared)]
            return body
        loops = in_memory_order(nest)
        if not self.any_size and (crossing := transposed_loop(loops, nest)):
            return self._tiled(loops, crossing, nest.assignments)
        return self.merged(loops, nest.assignments, share=True)

    def _tiled(
        self, loops: Index, crossing: Expr, body: Sequence[Statement]
    ) -> Sequence[Statement]:
        """Short rows, so that an array which runs along *crossing* stays cached from row to row."""
        *outer, row = (each for each in loops if each is not crossing)
        outer.append(ix.loop("tile", 0, -(-ix.extent(row) // TRANSPOSE_TILE)))
        first = ix.affine([(outer[-1], TRANSPOSE_TILE)])
        stop = self._limited(ix.shifted(first, TRANSPOSE_TILE), ix.extent(row))
        tile = whole_loop(crossing, self.innermost(For(row, first, stop, tuple(body))))
        return self._nested(tuple(outer), [tile], self._to_share(outer))

    def contractions(self, nest: Nest) -> Sequence[Statement]:
        """Register-blocked loops, or nothing if they do not suit *nest*."""
        if self.any_size or not self.vector_bytes:
            return []
        loops, assignments = collapse(nest.loops, nest.assignments)
        nest = Nest(loops, tuple(each for each in assignments if isinstance(each, Assign)))
        products = products_of(nest)
        others = set(nest.folds) - {each.fold for each in products}
        if not products or _runs_better_across(
            loops[-1], Accumulation.of(Nest(loops, tuple(Assign(f, f) for f in others)))
        ):
            return []
        alone = replace(self, worker=None)
        blocked = BlockedContraction(
            nest, products, self.vector_bytes, lambda loops, body: alone.merged(loops, body, False)
        )
        if not blocked.outer and (self.worker or ix.extent(blocked.tile) > 1):
            return []  # One long row is better read from end to end.
        # Sharing the tiles makes each worker stage every block, so it is for few blocks only.
        shared = self._to_share(blocked.outer)
        if shared and ix.extent(shared) < self.size // 2 and ix.extent(blocked.tile) >= self.size:
            shared = blocked.tile
        body = blocked.body(
            alone.folds,
            self.innermost,
            lambda inside: self._loop(blocked.tile, inside, blocked.tile is shared),
        )
        if self.whole_vector_bytes and (members := blocked.members):
            body[:0] = prefetches(nest, members.variable, members.start, blocked.block)
        return [*blocked.prologue, *self._nested(blocked.outer, body, shared)]

    def folds(self, nest: Nest, share_folds: bool = False) -> Sequence[Statement]:
        plain = Accumulation.of(nest)
        if nest.loops and _runs_better_across(nest.loops[-1], plain):
            return self._folds_across(nest, share_folds)
        is_long = all(ix.extent(loops[-1]) >= LONG_FOLD for loops in plain.steps)
        is_single = len(nest.folds) == 1 and not any(each.inner for each in nest.assignments)
        if is_long and is_single and nest.loops and self._may_jam(nest.loops[-1], nest.assignments):
            *outer, row = nest.loops
            parts = [
                Nest((*outer, x), own) for x, own in unrolled(row, nest.assignments, JAMMED_ROWS)
            ]
            return [each for part in parts for each in self._folds_along(part, share_folds)]
        return self._folds_along(nest, share_folds)

    def _folds_along(self, nest: Nest, share_folds: bool) -> Sequence[Statement]:
        plain = Accumulation.of(nest)
        body: list[Statement] = [*plain.start]
        for loops, steps in plain.steps.items():
            body += with_vector_accumulators(
                self.merged(loops, steps, share_folds),
                self.vector_bytes and self.whole_vector_bytes,
            )
        return self.merged(nest.loops, [*body, *plain.finish], not share_folds)

    def _folds_across(self, nest: Nest, share_folds: bool) -> Sequence[Statement]:
        """The last loop of the result is innermost, with a row of accumulators along it."""
        *outer, row = nest.loops
        length = ix.extent(row)
        unroll = length <= UNROLLED_LANES and not self.any_size
        width = TILE_LANES if self.any_size else min(length, TILE_LANES)
        if not (outer or unroll or share_folds or self.any_size):
            width = min(width, -(-length // (16 * self.size)) * 16)
        first = ix.fixed(0)
        if width < length or self.any_size:
            outer.append(ix.loop("tile", 0, -(-length // width)))
            first = ix.affine([(outer[-1], width)])
        stop = self._limited(ix.shifted(first, width), length)

        def along_row(body: Sequence[Statement]) -> Sequence[Statement]:
            return self.innermost(For(row, first, stop, tuple(body), unroll))

        rows = Accumulation.of(nest, width, ix.affine([(row, 1), (first, -1)]))
        body = [*along_row(rows.start)]
        for loops, steps in rows.steps.items():
            *around, last = loops
            if unroll or len(steps) > 1 or not self._may_jam(last, steps):
                body += self.merged(loops, along_row(steps), share_folds)
                continue
            for variable, jammed in unrolled(last, steps, JAMMED_ROWS):
                body += self.merged((*around, variable), along_row(jammed), share_folds)
        body += along_row(rows.finish)
        return self._nested(tuple(outer), body, None if share_folds else self._to_share(outer))

    def _may_jam(self, variable: Expr, body: Sequence[Assign]) -> bool:
        """Whether to do several trips of an outer loop side by side, each with its own stream."""
        is_light = len(subexpressions(expressions(body))) <= JAMMED_SIZE
        is_long = ix.extent(variable) >= 4 * JAMMED_ROWS
        return is_light and is_long and bool(self.vector_bytes) and not self.any_size

    def merged(self, loops: Index, body: Sequence[Statement], share: bool) -> Sequence[Statement]:
        loops, body = collapse(loops, body, not self.any_size)
        return self._nested(loops, body, self._to_share(loops) if share else None)

    def _to_share(self, loops: Sequence[Expr]) -> Expr | None:
        """The outermost loop that divides evenly enough, or else the longest."""
        even = (
            each
            for each in loops
            if ix.extent(each) >= 4 * self.size or ix.extent(each) % self.size == 0
        )
        return next(even, max(loops, key=ix.extent, default=None))

    def _nested(
        self, loops: Index, body: Sequence[Statement], shared: Expr | None
    ) -> Sequence[Statement]:
        """*body* inside *loops*, of which each worker takes a block of the *shared* one."""
        for variable in reversed(loops):
            parts = [_Stretch(variable, body)]
            if self.splits and not self.any_size and _is_straight(body):
                parts = [
                    _Stretch(*each, stretch.is_edge)
                    for part in independent_parts(variable, body, len(loops) > 1)
                    for stretch in _split_at_seams(variable, part)
                    for each in by_phases(stretch.variable, stretch.body)
                ]
            body = [s for part in parts for s in self._over(part, variable is shared)]
        return body

    def _over(self, part: _Stretch, shared: bool) -> Sequence[Statement]:
        variable, body, is_edge = part
        if self.whole_vector_bytes and _is_straight(body):
            # Vectors that are put together entry by entry take long to compile, and gain little.
            if is_edge or (not self.splits and has_irregular_index(variable, body)):
                return [replace(self._loop(variable, body, shared), scalar=True)]
            width, tunes = self.whole_vector_bytes, bool(self.vector_bytes)
            if loops := in_whole_vectors(
                variable,
                body,
                width,
                tunes,
                lambda x, own, least: self._loop(x, own, shared, least),
            ):
                return loops
        return self.innermost(self._loop(variable, body, shared))

    def innermost(self, loop: For) -> Sequence[Statement]:
        long = self.any_size or ix.extent(loop.variable) >= MIN_VECTOR_LOOP
        if self.vector_bytes and long and _is_straight(loop.body):
            if is_mostly_gathers(loop.variable, loop.body):
                return [replace(loop, scalar=True)]
            return with_vector_math(loop, self.vector_bytes)
        return [loop]

    def _loop(self, variable: Expr, body: Sequence[Statement], shared: bool, lanes: int = 1) -> For:
        """Each worker has no trips, or at least *lanes*."""
        if not shared or self.worker is None:
            return whole_loop(variable, body)
        low, high = ix.bounds(variable)
        block = max(-(-ix.extent(variable) // self.size), 2 if self.any_size else 1)
        block += -block % lanes
        while 0 < ix.extent(variable) % block < lanes:
            block += lanes
        start = ix.affine([(self.worker, block)], low)
        return For(variable, start, self._limited(ix.shifted(start, block), high + 1), tuple(body))

    def _limited(self, stop: Expr, limit: int) -> Expr:
        return ix.clamp(stop, 0, limit, always=self.any_size)


def _is_straight(body: Sequence[Statement]) -> bool:
    return all(isinstance(each, Assign) for each in body)


def _runs_better_across(row: Expr, folds: Accumulation) -> bool:
    """Whether the last loop of the result makes a better inner loop than those of the folds."""
    across = along = 0
    for loops, steps in folds.steps.items():
        roots = list(expressions(steps))
        across += stride_penalty(row, roots)
        along += stride_penalty(loops[-1], roots)
    return across < along


def _has_short_folds(nest: Nest) -> bool:
    """Whether the folds are better spelled out, in a loop that runs on vectors of results."""
    if not nest.folds or not nest.loops or any(each.inner for each in nest.assignments):
        return False
    size = 0
    for fold in nest.folds:
        assert isinstance(fold.op, Fold)
        terms = ix.iterations(fold.op.loops)
        if terms > SHORT_FOLD:
            return False
        size += terms * sum(isinstance(x.op, Pointwise | Load) for x in subexpressions(fold.args))
    return size <= MAX_WRITTEN_OUT


def _folds_against_the_rest(nest: Nest) -> list[Expr]:
    """The long folds that run down columns, if others of *nest* run along rows."""
    gains = {}
    for fold in nest.folds if nest.loops else ():
        assert isinstance(fold.op, Fold)
        if ix.extent(inner := fold.op.loops[-1]) >= LONG_FOLD:
            gains[fold] = stride_penalty(inner, [fold]) - stride_penalty(nest.loops[-1], [fold])
    return [x for x in gains if gains[x] > 0] if min(gains.values(), default=0) < 0 else []


class _Stretch(NamedTuple):
    """A loop over some of a variable's range."""

    variable: Expr
    body: Sequence[Statement]
    #: Whether it has the points around the seams, which do not lie side by side.
    is_edge: bool = False


def _split_at_seams(variable: Expr, body: Sequence[Statement]) -> list[_Stretch]:
    stretches = seams.stretches(variable, expressions(body))
    if not stretches or len(stretches[0]) == ix.extent(variable):
        return [_Stretch(variable, body)]
    narrowed = [ix.loop(ix.name(variable), part.start, part.stop) for part in stretches]
    parts = [_Stretch(each, substitute(body, {variable: each})) for each in narrowed]
    if rest := seams.leftovers(variable, stretches):
        parts.append(_Stretch(rest[0], substitute(body, {variable: rest[1]}), is_edge=True))
    return parts
