"""A tile group: nests that all run on one tile of their rows before they go on to the next tile.

This is Halide's ``compute_at``. What passes between the nests is still in the cache, and if nothing
else needs it, it has no more memory than a tile. Where a later nest reads neighbouring rows, an
earlier one must cover more of them: its *halo*. This module works out the halos and the size of a
tile, and whether the order is sound.

Long rows go through a *sliding window*. Each nest does one row at a time, and is as far ahead of
the last nest as that needs::

    for i: t[i + 1] = f(u[i + 1]); out[i] = t[i - 1] + t[i + 1]     # t keeps three rows

Short rows go in *blocks*, each of which computes its own halo (overlapped tiling)::

    for block: {for i in block and halo: t[i] = f(u[i]); for i in block: out[i] = ...}
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Nest
from arrayctx.loopir.overlap import are_disjoint
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.row_accesses import Access, Span, TiledNest
from arrayctx.util.integers import ceil_div

#: Rows go through a sliding window if their elements are contiguous in runs of this many.
SLIDING_RUN = 96
#: A block's elements lie together in runs of at least this many, so that they are prefetched.
BLOCK_RUN = 256
#: A block of all the arrays takes this share of a core's cache.
CACHE_SHARE = 1 / 8
#: For each row of halo, a block has at least this many rows.
BLOCK_PER_HALO_ROW = 8
#: For each row of halo, each core's share has at least this many rows.
SHARE_PER_HALO_ROW = 3


@dataclass(frozen=True)
class TileGroup:
    """Nests that share tiles. If it :attr:`is_sound`, it is equivalent to running them in turn."""

    members: tuple[TiledNest, ...]
    #: Says whether only these members need a buffer.
    is_internal: Callable[[Buffer, Sequence[TiledNest]], bool]
    options: ScheduleOptions
    #: Unless it is 0, the value of :attr:`rows`, which later changes to the nests must not alter.
    settled_rows: int = 0

    @cached_property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(x for each in self.members for x in each.nest.buffers))

    @cached_property
    def written(self) -> set[Buffer]:
        return {x for each in self.members for x in each.nest.written if x.space == "global"}

    @property
    def nests(self) -> list[Nest]:
        return [each.nest for each in self.members]

    def with_nests(self, nests: Sequence[Nest]) -> TileGroup:
        """This group with other *nests*, which have the same loops."""
        members = (replace(old, nest=nest) for nest, old in zip(nests, self.members, strict=True))
        return TileGroup(tuple(members), self.is_internal, self.options, self.rows)

    @cached_property
    def scratch(self) -> list[Buffer]:
        """The arrays of which only a tile is kept."""
        return [x for x in self.buffers if x in self.written and self.is_internal(x, self.members)]

    @cached_property
    def spans(self) -> dict[TiledNest, Span]:
        """For each member, how far its first and its last iteration lie from those of a tile."""
        needs: dict[Buffer, Span] = {}
        spans = {}
        for member in reversed(self.members):
            own = [(x, a) for x, each in member.accesses.items() if x in self.written for a in each]
            spans[member] = span = Span.around(
                needs[x].plus(Span(-a.distance.low, -a.distance.low))
                for x, a in own
                if a.is_write and x in needs
            )
            for x, access in own:
                rows = span.plus(access.distance)
                needs[x] = Span.around([needs.get(x, rows), rows])
        return spans

    def reach(self, buffer: Buffer) -> list[tuple[Span, Access]]:
        """Each access of *buffer* in order, with the span of its member."""
        return [(self.spans[s], a) for s in self.members for a in s.accesses.get(buffer, ())]

    @cached_property
    def halo(self) -> int:
        """The most rows that a member computes beyond those of a tile."""
        return max(span.width for span in self.spans.values())

    @cached_property
    def period(self) -> int | None:
        """The number of rows, if a halo wraps around their ends."""
        return next((a.rows for a in self._accesses if a.wraps), None)

    @cached_property
    def positions(self) -> range:
        """The rows that the tiles must cover, so that all but the scratch arrays get computed."""
        if self.period:
            return range(self.period)
        kept = [s for s in self.members if not s.nest.written <= set(self.scratch)]
        start = min(-self.spans[each].low for each in kept)
        return range(start, max(each.trips - self.spans[each].high for each in kept))

    @cached_property
    def run(self) -> int:
        """The shortest run of contiguous elements in a row, among the larger arrays it writes."""
        large = max(x.size for x in self.written)
        own = (a for x in self.written if 4 * x.size >= large for _, a in self.reach(x))
        return min(each.stride for each in own)

    @property
    def slides(self) -> bool:
        """Whether it uses a sliding window, and not blocks."""
        return self.halo > 0 and self.run >= SLIDING_RUN

    @cached_property
    def rows(self) -> int:
        """How many rows a tile has. It divides the positions if a nearby number does."""
        if self.settled_rows or self.slides:
            return self.settled_rows or 1
        count = len(self.positions)
        regular = {x for each in self.members for x in each.accesses}
        row_bytes = sum(x.nbytes for x in regular) / count
        far = max(max(map(abs, (*span, s.trips - count))) for s, span in self.spans.items())
        least = max(ceil_div(BLOCK_RUN, self.run), BLOCK_PER_HALO_ROW * far)
        most = count // (2 * self.options.cores)
        best = max(min(int(CACHE_SHARE * self.options.cache_bytes / row_bytes), most), least)
        near = range(max(best // 2, least), min(2 * best, most) + 1)
        return min((n for n in near if count % n == 0), key=lambda n: abs(n - best), default=best)

    @cached_property
    def is_sound(self) -> bool:
        """Whether each member reads what it would without tiles, and each core has enough rows."""
        return (
            all(map(self._is_used_by_rows, self.written))
            and self._has_one_period()
            and self._has_enough_rows()
            and all(self._keeps_to_its_rows(each) for each in self.members if each.iteration)
            and all(map(self._has_each_row_once, self.overwritten))
        )

    @cached_property
    def overwritten(self) -> list[Buffer]:
        """The arrays that change after they are used. Overlapping tiles would spoil them."""
        return list(filter(self._is_overwritten, self.written))

    @cached_property
    def _accesses(self) -> list[Access]:
        return [access for buffer in self.written for _, access in self.reach(buffer)]

    def _is_used_by_rows(self, buffer: Buffer) -> bool:
        """Whether all members that use *buffer* go through it by rows, along the same axis."""
        users = [each for each in self.members if buffer in each.nest.buffers]
        if not all(buffer in each.accesses for each in users):
            return False
        return len({each.accesses[buffer][0].stride for each in users}) == 1

    def _has_one_period(self) -> bool:
        """If a halo wraps around, loops and arrays must be equally long, and writes unshifted."""
        return not self.period or (
            all(each.trips == self.period for each in self.members)
            and all(a.distance == Span() for a in self._accesses if a.is_write)
            and all(a.rows == self.period for a in self._accesses)
        )

    def _has_enough_rows(self) -> bool:
        share = max(2 * self.rows, SHARE_PER_HALO_ROW * self.halo)
        return len(self.positions) >= self.options.cores * share

    def _keeps_to_its_rows(self, member: TiledNest) -> bool:
        """A member in the body of a loop may have no halo, which would grow with each iteration."""
        own = (a for x, accesses in member.accesses.items() if x in self.written for a in accesses)
        return self.spans[member] == Span() and all(each.distance == Span() for each in own)

    def _is_overwritten(self, buffer: Buffer) -> bool:
        accesses = [access for _, access in self.reach(buffer)]
        writes = list(itertools.takewhile(lambda each: each.is_write, accesses))
        if any(each.is_write for each in accesses[len(writes) :]):
            return True
        places = [each.element.args[0] for each in writes if buffer not in self.scratch]
        shape = buffer.shape or (buffer.size,)
        return not all(are_disjoint(*pair, shape) for pair in itertools.combinations(places, 2))

    def _has_each_row_once(self, buffer: Buffer) -> bool:
        """Whether only one tile touches each row of *buffer*."""
        reach = self.reach(buffer)
        (span, distance), *others = {(span, access.distance) for span, access in reach}
        if others or span != Span() or distance.width:
            return False
        users = (each for each in self.members if buffer in each.accesses)
        is_covered = all(range(each.trips) == self.positions for each in users)
        return self.slides or (is_covered and not (self.halo and len(self.positions) % self.rows))
