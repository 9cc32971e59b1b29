"""The loop schedule for CPUs: chooses the kernels for a nest, and how many workers each has.

:mod:`.cpu_loops` then arranges the loops within a kernel.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from arrayctx.graph import Pointwise
from arrayctx.graph.primitives import Callee
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Load, Reduction, subexpressions
from arrayctx.loopir.kernel import (
    Invocation,
    Kernel,
    Nest,
)
from arrayctx.loops.boundary_peeling import with_boundaries_peeled
from arrayctx.loops.cpu_loops import LONG_REDUCTION, TILE_LANES, KernelBuilder, runs_better_across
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
    split_reductions,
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
#: The least work for which loops are blocked, and math functions called on vectors.
WORTH_TUNING = 10_000
#: Having more workers than cores balances the load when other programs slow a core down.
WORKERS_PER_CORE = 8
#: A kernel can be interrupted only between workers, so one that runs for long has more of them.
MAX_WORK_PER_WORKER, MAX_WORKERS = 10**10, 1 << 12
#: The range of a worker's number in kernels that serve any size.
ANY_WORKERS = 1 << 20
#: A reduction of up to this many terms is unrolled fully, within this many operations for the nest.
SHORT_REDUCTION, MAX_WRITTEN_OUT = 12, 400
#: A shorter scan is not cut into blocks, since that takes a second pass.
LONG_SCAN = 1 << 16
#: Up to this many scans that lie side by side in memory keep their totals in accumulators.
SCAN_LANES = 64
#: Each worker gets at least this many columns where rows are scattered.
COLUMNS_PER_WORKER = 32
#: A scatter has more copies of its target than there are cores only if each element of each copy
#: gets this many updates.
UPDATES_PER_COPY = 16
#: Sorting updates into buckets pays only with more cores than this.
CORES_FOR_BUCKETS = 6


@dataclass(frozen=True)
class CPUSchedule:
    """The loop schedule for a CPU. Calling it arranges a nest as kernels."""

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
        if builder.vector_bytes and not self.any_size and _has_short_reductions(nest):
            nest = written_out(nest)
        accumulation = Accumulation.of(nest)
        reductions = accumulation.steps
        if not reductions:
            body = builder.pointwise(nest)
            splits = builder.vector_bytes and not (self.any_size or self.is_within_tile)
            return [builder.kernel(with_boundaries_peeled(body) if splits else body)]
        if (across := _column_reductions(nest)) and not self.any_size:
            return [kernel for part in stored_apart(nest, across) for kernel in self(part)]
        results, terms = ix.iterations(nest.loops), min(map(ix.iterations, reductions))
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
            first, second = split_reductions(nest, builder.worker, builder.size)
            alone = replace(builder, size=1, worker=None)
            return [
                builder.kernel(builder.reductions(first, share_terms=True)),
                alone.kernel(alone.reductions(second)),
            ]
        return [builder.kernel(builder.contractions(nest) or builder.reductions(nest))]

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
        """Splits by independent loops if possible, else by copies of the target or by buckets."""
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
        """The kernel for *tasks*, which do at most the work of *nest*."""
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
        """A kernel that does what *callee* would, if there is one. All are for a fixed size."""
        from arrayctx.loops.matrices import kernel_for
        from arrayctx.loops.simd_batches import Device

        device = Device(self._workers, self.vector_bytes, self.whole_vectors)
        return None if self.any_size else kernel_for(callee, step.operands, step.results, device)

    def _workers(self, work: int) -> int:
        """How many workers share this much *work*: at most the cores, or a multiple of them."""
        if self.is_within_tile:
            return 1
        interruptible = min(work // MAX_WORK_PER_WORKER, MAX_WORKERS)
        size = min(
            work // self.work_per_worker, max(self.workers_per_core * self.cores, interruptible)
        )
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


def _has_short_reductions(nest: Nest) -> bool:
    """Whether to unroll the reductions fully, so that the loop over the results vectorises."""
    if not nest.reductions or not nest.loops or any(each.inner for each in nest.assignments):
        return False
    size = 0
    for reduction in nest.reductions:
        assert isinstance(reduction.op, Reduction)
        terms = ix.iterations(reduction.op.loops)
        if terms > SHORT_REDUCTION:
            return False
        size += terms * sum(
            isinstance(x.op, Pointwise | Load) for x in subexpressions(reduction.args)
        )
    return size <= MAX_WRITTEN_OUT


def _column_reductions(nest: Nest) -> list[Expr]:
    """The long reductions that run down columns, if others of *nest* run along rows."""
    gains = {}
    for x in nest.reductions if nest.loops else ():
        assert isinstance(x.op, Reduction)
        if ix.extent(inner := x.op.loops[-1]) >= LONG_REDUCTION:
            gains[x] = stride_penalty(inner, [x]) - stride_penalty(nest.loops[-1], [x])
    return [x for x in gains if gains[x] > 0] if min(gains.values(), default=0) < 0 else []
