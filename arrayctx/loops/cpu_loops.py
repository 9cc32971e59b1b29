"""The loops of one kernel on a CPU: their order, and each worker's share of them.

Each worker takes a block of an outer loop. The innermost loop is contiguous and free of branches,
so that the compiler vectorises it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, subexpressions
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import (
    Assign,
    Body,
    For,
    Kernel,
    Nest,
    Statement,
    expressions,
    substitute,
)
from arrayctx.loops.accumulators import with_vector_accumulators
from arrayctx.loops.contractions import BlockedContraction, products_of
from arrayctx.loops.index_set_splitting import affine_ranges, leftovers
from arrayctx.loops.prefetching import prefetches
from arrayctx.loops.reshaping import by_phases
from arrayctx.loops.transforms import (
    Accumulation,
    collapse,
    stride_penalty,
    unrolled,
    whole_loop,
)
from arrayctx.loops.vector_math import with_vector_math
from arrayctx.loops.vectorizing import (
    has_irregular_index,
    in_memory_order,
    independent_parts,
    is_mostly_gathers,
    transposed_loop,
)
from arrayctx.loops.whole_vectors import in_whole_vectors
from arrayctx.util.integers import ceil_div, round_up

#: A shorter loop calls the math functions on scalars, and not on vectors.
MIN_VECTOR_LOOP = 4
#: A row of accumulators up to this length is unrolled into registers.
UNROLLED_LANES = 32
#: Longer rows are cut into tiles of this length.
TILE_LANES = 2048
#: Unroll and jam: this many rows are reduced at once, if each takes at most this many expressions.
JAMMED_ROWS, JAMMED_SIZE = 4, 40
#: A shorter reduction stays in the cache, in whichever direction it is read.
LONG_REDUCTION = 128
#: The length of a tile of a row, in a nest that reads an array transposed.
TRANSPOSE_TILE = 32


@dataclass(frozen=True)
class KernelBuilder:
    """Builds the loops of a kernel whose work is shared among *size* workers."""

    size: int
    #: The worker's number, or None if the loops are not to be shared.
    worker: Expr | None
    any_size: bool
    #: The width of a vector, or 0 if there is too little work for explicit vectors to repay their
    #: compile time.
    vector_bytes: int
    #: Whether a loop's body may be copied, to split the loop at its seams.
    splits: bool
    #: The width of a vector for :mod:`.whole_vectors`, or 0 if that step is not used.
    whole_vector_bytes: int

    def kernel(self, body: Body) -> Kernel:
        return Kernel(tuple(body), self.size, self.worker)

    def pointwise(self, nest: Nest) -> Body:
        """The loops for a nest without reductions."""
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

    def _tiled(self, loops: Index, crossing: Expr, body: Body) -> Body:
        """Cuts rows into tiles, so that an array which runs along *crossing* stays cached."""
        *outer, row = (each for each in loops if each is not crossing)
        outer.append(ix.loop("tile", 0, ceil_div(ix.extent(row), TRANSPOSE_TILE)))
        first = ix.affine([(outer[-1], TRANSPOSE_TILE)])
        stop = self._limited(ix.shifted(first, TRANSPOSE_TILE), ix.extent(row))
        tile = whole_loop(crossing, self.innermost(For(row, first, stop, tuple(body))))
        return self._nested(tuple(outer), [tile], self._to_share(outer))

    def contractions(self, nest: Nest) -> Body:
        """Register-blocked loops, or nothing if they do not suit *nest*."""
        if self.any_size or not self.vector_bytes:
            return []
        loops, assignments = collapse(nest.loops, nest.assignments)
        nest = Nest(loops, tuple(assignments))
        products = products_of(nest)
        others = set(nest.reductions) - {each.reduction for each in products}
        if not products or runs_better_across(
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
            alone.reductions,
            self.innermost,
            lambda inside: self._loop(blocked.tile, inside, blocked.tile is shared),
        )
        if self.whole_vector_bytes and (members := blocked.members):
            body[:0] = prefetches(nest, members.variable, members.start, blocked.block)
        return [*blocked.prologue, *self._nested(blocked.outer, body, shared)]

    def reductions(self, nest: Nest, share_terms: bool = False) -> Body:
        """The loops for a nest with reductions.

        The workers share the results, or with *share_terms* the terms of each reduction.
        """
        plain = Accumulation.of(nest)
        if nest.loops and runs_better_across(nest.loops[-1], plain):
            return self._reductions_across(nest, share_terms)
        is_long = all(ix.extent(loops[-1]) >= LONG_REDUCTION for loops in plain.steps)
        is_single = len(nest.reductions) == 1 and not any(each.inner for each in nest.assignments)
        if is_long and is_single and nest.loops and self._may_jam(nest.loops[-1], nest.assignments):
            *outer, row = nest.loops
            parts = [
                Nest((*outer, x), own) for x, own in unrolled(row, nest.assignments, JAMMED_ROWS)
            ]
            return [each for part in parts for each in self._reductions_along(part, share_terms)]
        return self._reductions_along(nest, share_terms)

    def _reductions_along(self, nest: Nest, share_terms: bool) -> Body:
        """The loops of the reductions are innermost."""
        plain = Accumulation.of(nest)
        body: list[Statement] = [*plain.start]
        for loops, steps in plain.steps.items():
            body += with_vector_accumulators(
                self.merged(loops, steps, share_terms),
                self.vector_bytes and self.whole_vector_bytes,
            )
        return self.merged(nest.loops, [*body, *plain.finish], not share_terms)

    def _reductions_across(self, nest: Nest, share_terms: bool) -> Body:
        """The last loop of the result is innermost, with a row of accumulators along it."""
        *outer, row = nest.loops
        length = ix.extent(row)
        unroll = length <= UNROLLED_LANES and not self.any_size
        width = TILE_LANES if self.any_size else min(length, TILE_LANES)
        if not (outer or unroll or share_terms or self.any_size):
            width = min(width, round_up(ceil_div(length, self.size), 16))
        first = ix.fixed(0)
        if width < length or self.any_size:
            outer.append(ix.loop("tile", 0, ceil_div(length, width)))
            first = ix.affine([(outer[-1], width)])
        stop = self._limited(ix.shifted(first, width), length)

        def along_row(body: Body) -> Body:
            return self.innermost(For(row, first, stop, tuple(body), unroll))

        rows = Accumulation.of(nest, width, ix.affine([(row, 1), (first, -1)]))
        body = [*along_row(rows.start)]
        for loops, steps in rows.steps.items():
            *around, last = loops
            if unroll or len(steps) > 1 or not self._may_jam(last, steps):
                body += self.merged(loops, along_row(steps), share_terms)
                continue
            for variable, jammed in unrolled(last, steps, JAMMED_ROWS):
                body += self.merged((*around, variable), along_row(jammed), share_terms)
        body += along_row(rows.finish)
        return self._nested(tuple(outer), body, None if share_terms else self._to_share(outer))

    def _may_jam(self, variable: Expr, body: Sequence[Assign]) -> bool:
        """Whether to unroll the outer loop over *variable*, and jam the copies of its *body*."""
        is_light = len(subexpressions(expressions(body))) <= JAMMED_SIZE
        is_long = ix.extent(variable) >= 4 * JAMMED_ROWS
        return is_light and is_long and bool(self.vector_bytes) and not self.any_size

    def merged(self, loops: Index, body: Body, share: bool) -> Body:
        """*body* inside *loops*, collapsed where possible. With *share*, the workers split one."""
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

    def _nested(self, loops: Index, body: Body, shared: Expr | None) -> Body:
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

    def _over(self, part: _Stretch, shared: bool) -> Body:
        """The loop over *part*, vectorised if it is innermost and that pays."""
        variable, body, is_edge = part
        if self.whole_vector_bytes and _is_straight(body):
            # Vectors that are assembled lane by lane take long to compile, and gain little.
            if is_edge or (not self.splits and has_irregular_index(variable, body)):
                return [replace(self._loop(variable, body, shared), scalar=True)]
            width, tunes = self.whole_vector_bytes, bool(self.vector_bytes)

            def share(variable: Expr, body: Body, least: int) -> For:
                return self._loop(variable, body, shared, least)

            if loops := in_whole_vectors(variable, body, width, tunes, share):
                return loops
        return self.innermost(self._loop(variable, body, shared))

    def innermost(self, loop: For) -> Body:
        """*loop* with its math calls on vectors, or marked as scalar if it mostly gathers."""
        long = self.any_size or ix.extent(loop.variable) >= MIN_VECTOR_LOOP
        if self.vector_bytes and long and _is_straight(loop.body):
            if is_mostly_gathers(loop.variable, loop.body):
                return [replace(loop, scalar=True)]
            return with_vector_math(loop, self.vector_bytes)
        return [loop]

    def _loop(self, variable: Expr, body: Body, shared: bool, lanes: int = 1) -> For:
        """A loop over *variable*, or if it is *shared*, over one worker's block of it.

        Such a block is empty, or has at least *lanes* iterations.
        """
        if not shared or self.worker is None:
            return whole_loop(variable, body)
        low, high = ix.bounds(variable)
        block = max(ceil_div(ix.extent(variable), self.size), 2 if self.any_size else 1)
        block = round_up(block, lanes)
        while 0 < ix.extent(variable) % block < lanes:
            block += lanes
        start = ix.affine([(self.worker, block)], low)
        return For(variable, start, self._limited(ix.shifted(start, block), high + 1), tuple(body))

    def _limited(self, stop: Expr, limit: int) -> Expr:
        return ix.clamp(stop, 0, limit, always=self.any_size)


def _is_straight(body: Body) -> bool:
    """Whether *body* has no loops."""
    return all(isinstance(each, Assign) for each in body)


def runs_better_across(row: Expr, reductions: Accumulation) -> bool:
    """Whether the last loop of the result is a better inner loop than those of the reductions."""
    across = along = 0
    for loops, steps in reductions.steps.items():
        roots = list(expressions(steps))
        across += stride_penalty(row, roots)
        along += stride_penalty(loops[-1], roots)
    return across < along


class _Stretch(NamedTuple):
    """A loop over some of a variable's range."""

    variable: Expr
    body: Body
    #: Whether it has the points around the seams, which do not lie side by side.
    is_edge: bool = False


def _split_at_seams(variable: Expr, body: Body) -> list[_Stretch]:
    stretches = affine_ranges(variable, expressions(body))
    if not stretches or len(stretches[0]) == ix.extent(variable):
        return [_Stretch(variable, body)]
    narrowed = [ix.loop(ix.name(variable), part.start, part.stop) for part in stretches]
    parts = [_Stretch(each, substitute(body, {variable: each})) for each in narrowed]
    if rest := leftovers(variable, stretches):
        parts.append(_Stretch(rest[0], substitute(body, {variable: rest[1]}), is_edge=True))
    return parts
