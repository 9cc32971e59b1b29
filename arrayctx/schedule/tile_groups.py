"""Nests that run together on one tile of their rows after another, as in Halide's ``compute_at``.

What passes between them is still in the cache, and if nothing else needs it, it has no more memory
than a tile. Where a later nest reads neighbours, an earlier one covers more rows: its *halo*.

Long rows *roll*. Each nest does one row at a time, as far ahead of the last nest as that needs::

    for i: t[i + 1] = f(u[i + 1]); out[i] = t[i - 1] + t[i + 1]     # t keeps three rows

Short rows go in *blocks*, each of which computes its own halo::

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

#: Rows roll if their entries lie together in runs of this many.
SLIDING_RUN = 96
#: A block's entries lie together in runs of at least this many, so that they are prefetched.
BLOCK_RUN = 256
#: A block of all the arrays takes this share of a core's cache.
CACHE_SHARE = 1 / 8
#: For each row of halo, a block has at least so many rows, and a core's share of them so many.
BLOCK_PER_HALO_ROW, SHARE_PER_HALO_ROW = 8, 3


@dataclass(frozen=True)
class TileGroup:
    """*members* in an arrangement that gives the results which they give one after another."""

    members: tuple[TiledNest, ...]
    #: Says which buffers no other step needs, given the members.
    is_own: Callable[[Buffer, Sequence[TiledNest]], bool]
    options: ScheduleOptions
    #: What :attr:`rows` is, once that is settled.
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
        """The same with other *nests*, which have the same loops."""
        members = (replace(old, nest=nest) for nest, old in zip(nests, self.members, strict=True))
        return TileGroup(tuple(members), self.is_own, self.options, self.rows)

    @cached_property
    def scratch(self) -> list[Buffer]:
        """The arrays of which only a tile is kept."""
        return [x for x in self.buffers if x in self.written and self.is_own(x, self.members)]

    @cached_property
    def spans(self) -> dict[TiledNest, Span]:
        """For each member, how far its first and its last trip lie from those of a tile."""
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
        return max(span.width for span in self.spans.values())

    @cached_property
    def period(self) -> int | None:
        """The number of rows, if a halo wraps around their ends."""
        return next((a.rows for a in self._accesses if a.wraps), None)

    @cached_property
    def positions(self) -> range:
        """What the tiles must cover, for all to be computed that is kept."""
        if self.period:
            return range(self.period)
        kept = [s for s in self.members if not s.nest.written <= set(self.scratch)]
        start = min(-self.spans[each].low for each in kept)
        return range(start, max(each.trips - self.spans[each].high for each in kept))

    @cached_property
    def run(self) -> int:
        """How many entries of a row lie together, at the least, in the arrays that matter most."""
        large = max(x.size for x in self.written)
        own = (a for x in self.written if 4 * x.size >= large for _, a in self.reach(x))
        return min(each.stride for each in own)

    @property
    def slides(self) -> bool:
        return self.halo > 0 and self.run >= SLIDING_RUN

    @cached_property
    def rows(self) -> int:
        """How many rows a tile has. It divides the positions, if a near number does."""
        if self.settled_rows or self.slides:
            return self.settled_rows or 1
        count = len(self.positions)
        regular = {x for each in self.members for x in each.accesses}
        row_bytes = sum(x.nbytes for x in regular) / count
        far = max(max(map(abs, (*span, s.trips - count))) for s, span in self.spans.items())
        least = max(-(-BLOCK_RUN // self.run), BLOCK_PER_HALO_ROW * far)
        most = count // (2 * self.options.cores)
        best = max(min(int(CACHE_SHARE * self.options.cache_bytes / row_bytes), most), least)
        near = range(max(best // 2, least), min(2 * best, most) + 1)
        return min((n for n in near if count % n == 0), key=lambda n: abs(n - best), default=best)

    @cached_property
    def is_sound(self) -> bool:
        """Whether each member finds the rows that it reads as it would without tiles."""
        for buffer in self.written:
            users = [each for each in self.members if buffer in each.nest.buffers]
            if not all(buffer in each.accesses for each in users):
                return False
            if len({each.accesses[buffer][0].stride for each in users}) > 1:
                return False
        if self.period and not (
            all(each.trips == self.period for each in self.members)
            and all(a.distance == Span() for a in self._accesses if a.is_write)
            and all(a.rows == self.period for a in self._accesses)
        ):
            return False
        if len(self.positions) < self.options.cores * max(
            2 * self.rows, SHARE_PER_HALO_ROW * self.halo
        ):
            return False
        for member in (each for each in self.members if each.trip):
            own = (
                a for x, accesses in member.accesses.items() if x in self.written for a in accesses
            )
            if self.spans[member] != Span() or any(each.distance != Span() for each in own):
                return False
        return all(map(self._has_each_row_once, self.overwritten))

    @cached_property
    def overwritten(self) -> list[Buffer]:
        """The arrays that change after they are used. Tiles that overlap would spoil them."""
        return list(filter(self._is_overwritten, self.written))

    @cached_property
    def _accesses(self) -> list[Access]:
        return [access for buffer in self.written for _, access in self.reach(buffer)]

    def _is_overwritten(self, buffer: Buffer) -> bool:
        accesses = [access for _, access in self.reach(buffer)]
        writes = list(itertools.takewhile(lambda each: each.is_write, accesses))
        if any(each.is_write for each in accesses[len(writes) :]):
            return True
        places = [each.entry.args[0] for each in writes if buffer not in self.scratch]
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
