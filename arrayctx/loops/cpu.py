"""The loop schedule for CPUs: chooses the kernels for a nest, and how many workers each has.

:mod:`.cpu_loops` then arranges the loops within a kernel.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from arrayctx.graph import Pointwise
from arrayctx.graph.primitives import Callee
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Fold, Load, subexpressions
from arrayctx.loopir.kernel import (
    Invocation,
    Kernel,
    Nest,
)
from arrayctx.loops.boundary_peeling import with_boundaries_peeled
from arrayctx.loops.cpu_loops import LONG_FOLD, TILE_LANES, KernelBuilder, runs_better_across
from arrayctx.loops.integers import with_vector_integers
from arrayctx.loops.reshaping import reshaped
from arrayctx.loops.scans import Scan
from arrayctx.loops.scatters import Scatter
from arrayctx.loops.segments import Segments
from arrayctx.loops.tasks import Split, Tasks
from arrayctx.loops.tile_loops import tiled_kernel
from arrayctx.loops.transforms import (
    Accumulation,
    in_order,
    split_folds,
    stored_apart,
    stride_penalty,
    written_out,
)
from arrayctx.loops.vectorizing import (
    in_vectorizable_terms,
    with_branching_lookups,
)
from arrayctx.schedule.tile_groups import TileGroup

#: The least work, in additions, for which it pays to wake another core.
WORK_PER_WORKER = 60_000
#: The least work for which loops are blocked, and library calls made on vectors.
WORTH_TUNING = 10_000
#: More workers than cores even out cores that other programs slow down.
WORKERS_PER_CORE = 8
#: A kernel can be interrupted only between workers, so one that runs for long has more of them.
MAX_WORK_PER_WORKER, MAX_WORKERS = 10**10, 1 << 12
#: The range of a worker's number in kernels that serve any size.
ANY_WORKERS = 1 << 20
#: Folds of up to this many terms are spelled out, unless that takes more operations than this.
SHORT_FOLD, MAX_WRITTEN_OUT = 12, 400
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
        builder = self._builder(nest)
        nest = in_vectorizable_terms(nest) if nest.worth_tuning else nest
        nest = reshaped(nest) if builder.vector_bytes and not self.any_size else nest
        if self.whole_vectors:
            nest = with_vector_integers(nest, builder.vector_bytes)
        if scan := Scan.of(nest):
            return self._scan(scan)
        if scatter := Scatter.of(nest):
            return self._scatter(scatter, builder)
        is_scalar = len(nest.loops) == 1 and nest.ordered
        if segments := Segments.of(with_branching_lookups(nest) if is_scalar else nest):
            parts = min(self._workers(nest.work), ix.extent(segments.row))
            return [self._kernel(segments.by_rows(parts), nest)]
        if builder.vector_bytes and not self.any_size and _has_short_folds(nest):
            nest = written_out(nest)
        accumulation = Accumulation.of(nest)
        folds = accumulation.steps
        if not folds:
            body = builder.pointwise(nest)
            splits = builder.vector_bytes and not (self.any_size or self.is_within_tile)
            return [builder.kernel(with_boundaries_peeled(body) if splits else body)]
        if (across := _folds_against_the_rest(nest)) and not self.any_size:
            return [kernel for part in stored_apart(nest, across) for kernel in self(part)]
        results, terms = ix.iterations(nest.loops), min(map(ix.iterations, folds))
        few_results = builder.size > 1 and (
            results < builder.size or 64 * results * builder.size <= terms
        )
        # Workers that shared one row of results would each read a short piece of every row.
        one_row = builder.size > 1 and len(nest.loops) == 1
        one_row = one_row and runs_better_across(nest.loops[0], accumulation)
        few_results |= (
            one_row and results < builder.size * TILE_LANES and 16 * builder.size <= terms
        )
        if builder.worker and (few_results or not nest.loops):
            first, second = split_folds(nest, builder.worker, builder.size)
            alone = replace(builder, size=1, worker=None)
            return [
                builder.kernel(builder.folds(first, share_folds=True)),
                alone.kernel(alone.folds(second)),
            ]
        return [builder.kernel(builder.contractions(nest) or builder.folds(nest))]

    def _scan(self, scan: Scan) -> list[Kernel]:
        nest = scan.nest
        if not scan.has_neutral or ix.iterations(scan.trailing) > SCAN_LANES:
            return self(scan.through_memory())
        apart = ix.iterations(scan.lines) // ix.iterations(scan.trailing)
        is_long = ix.extent(scan.along) * ix.iterations(scan.trailing) >= LONG_SCAN
        splits = scan.may_split and is_long and apart < self.cores
        split = Split(self._workers(nest.work) if splits else 1, self.any_size)
        return [self._kernel(each, nest) for each in scan.tasks(split, scan.trailing)]

    def _scatter(self, scatter: Scatter, builder: KernelBuilder) -> list[Kernel]:
        if builder.vector_bytes and not self.any_size and scatter.tile:
            scatter = replace(scatter, vectorize=builder.innermost)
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
        builder = self._builder(nest)
        return builder.kernel(builder.merged(tasks.loops, tasks.body, share=True))

    def for_tiles(self, tiles: TileGroup) -> Kernel:
        """One kernel for several nests."""
        nests, alone = tiles.nests, replace(self, cores=1, is_within_tile=True)
        work = sum(each.work for each in nests)
        kernel = tiled_kernel(tiles, self._workers(work), alone)
        if all(each.worth_tuning for each in nests):
            kernel = replace(kernel, body=with_boundaries_peeled(kernel.body))
        nodes = tuple(dict.fromkeys(node for each in nests for node in each.nodes))
        return replace(kernel, nodes=nodes, flops=sum(each.flops for each in nests), work=work)

    def for_call(self, callee: Callee, step: Invocation) -> Kernel | None:
        """A kernel that does what *callee* would, if there is one. None serves every size."""
        from arrayctx.loops.matrices import kernel_for
        from arrayctx.loops.simd_batches import Device

        device = Device(self._workers, self.vector_bytes, self.whole_vectors)
        return None if self.any_size else kernel_for(callee, step.operands, step.results, device)

    def _workers(self, work: int) -> int:
        if self.is_within_tile:
            return 1
        brief = min(work // MAX_WORK_PER_WORKER, MAX_WORKERS)
        size = min(work // self.work_per_worker, max(self.workers_per_core * self.cores, brief))
        return size - size % self.cores if size > self.cores else max(size, 1)

    def _builder(self, nest: Nest) -> KernelBuilder:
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
        return KernelBuilder(size, worker, self.any_size, vector_bytes, nest.worth_tuning, whole)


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
