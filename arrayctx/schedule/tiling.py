"""Tiling: finds the nests that gain from running together on tiles that stay in the cache.

It takes the ordered steps of a region, and puts a :class:`~.tile_groups.TileGroup` in place of
some nests. The search is greedy, and goes backwards. Each nest tries its loops in turn, and takes
in the earlier nests that go through the same large arrays in step with that loop. The loop that
saves most traffic wins.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Invocation, Nest, NestOrInvocation
from arrayctx.schedule.interchange import Planner, interchanges
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.row_accesses import TiledNest, may_be_cut
from arrayctx.schedule.tile_groups import TileGroup

#: A step of a region after tiling.
Work: TypeAlias = Nest | Invocation | TileGroup
#: For the identity of each step, the ways in which it can be cut into tiles.
Cuts: TypeAlias = dict[int, Sequence[Sequence[TiledNest]]]

#: How many steps before a nest may join it.
LOOK_BACK = 48
#: A shorter loop is not cut into tiles.
MIN_TRIPS = 16


class _Choice(NamedTuple):
    #: The traffic that it saves, in bytes.
    saving: int
    #: How many of the last steps it replaces, and with what.
    replaces: int
    steps: Sequence[Work]


def tile(
    steps: Sequence[NestOrInvocation],
    external: Collection[Buffer],
    options: ScheduleOptions,
    plan: Planner,
) -> list[Work]:
    """*steps* with tile groups. The *external* buffers are needed whole outside the region."""
    if not options.cache_bytes:
        return list(steps)
    users = Counter(buffer for step in steps for buffer in step.buffers)

    def is_internal(buffer: Buffer, members: Sequence[TiledNest]) -> bool:
        inside = {id(each.step) for each in members if buffer in each.step.buffers}
        # A user who names an array looks for it in the plan.
        return buffer not in external and not buffer.name and len(inside) == users[buffer]

    cuts: Cuts = {}
    needed = set(external)
    for step in reversed(steps):
        own = _cuts(step, options) if isinstance(step, Nest) else interchanges(step, needed, plan)
        cuts[id(step)] = list(own)
        needed.update(step.buffers)
    pending, done = list[Work](steps), list[Work]()
    while pending:
        seeds = (
            TileGroup(tuple(each), is_internal, options) for each in cuts.get(id(pending[-1]), ())
        )
        choices = (_grown(each, pending[-LOOK_BACK:-1], cuts) for each in seeds if each.is_sound)
        best = max(choices, key=lambda each: each.saving, default=None)
        if best and is_worth_a_tile(best.saving // 2, options):
            pending[-best.replaces :] = best.steps
        else:
            done.append(pending.pop())
    return done[::-1]


def map_nests(change: Callable[[Nest], Nest], step: Work) -> Work:
    """*step* with a *change* made to each of its nests, in order. It must keep their loops."""
    if isinstance(step, TileGroup):
        return step.with_nests(list(map(change, step.nests)))
    return change(step) if isinstance(step, Nest) else step


def is_worth_a_tile(nbytes: int, options: ScheduleOptions) -> bool:
    """Whether keeping an array of this size within tiles saves enough to make them."""
    return 0 < options.cores * options.cache_bytes <= 2 * nbytes


def _cuts(nest: Nest, options: ScheduleOptions) -> Iterator[list[TiledNest]]:
    """The ways to cut *nest* into tiles, from its outermost loop inwards."""
    if 4 * sum(x.nbytes for x in nest.buffers) >= options.cache_bytes and may_be_cut(nest):
        for variable in nest.loops:
            if variable not in nest.ordered and ix.extent(variable) >= MIN_TRIPS:
                yield [TiledNest(nest, variable, nest)]


def _grown(tiles: TileGroup, earlier: Sequence[Work], cuts: Cuts) -> _Choice:
    """*tiles* with the *earlier* steps that can join it. The others run before it, or after it."""
    best = _Choice(_saving(tiles), 1, [tiles])
    before, after = _Steps(), list[Work]()
    for count, step in enumerate(reversed(earlier), 2):
        is_free = not before.conflicts(step)
        ways = [step.members] if isinstance(step, TileGroup) else cuts[id(step)]
        joined = (_joined(each, tiles) for each in ways if is_free)
        if larger := next(filter(None, joined), None):
            tiles = larger
            best = _Choice(_saving(tiles), count, [*before.steps[::-1], tiles, *after[::-1]])
        elif is_free and not _Steps(tiles).conflicts(step):
            after.append(step)
        else:
            before.add(step)
    return best


def _joined(members: Sequence[TiledNest], tiles: TileGroup) -> TileGroup | None:
    """*tiles* with *members* at its start, if they share an array's rows and that is sound."""
    if not any(
        accesses[0].stride == other.accesses[buffer][0].stride
        for member in members
        for buffer, accesses in member.accesses.items()
        for other in tiles.members
        if buffer in other.accesses
    ):
        return None
    options = tiles.options
    larger = TileGroup((*members, *tiles.members), tiles.is_internal, options)
    scale = options.large_nest_allowance
    size = sum(len(each.subexpressions) for each in larger.nests)
    fits = len(larger.buffers) <= scale * options.max_arguments
    fits &= size <= 2 * scale * options.max_operations
    return larger if fits and larger.is_sound else None


def _saving(tiles: TileGroup) -> int:
    """The bytes of all passes over each array but one, and of that one too for a scratch array."""
    moved = 0
    for member in tiles.members:
        for buffer, (first, *_) in member.accesses.items():
            around = member.iteration
            passes = ix.extent(around) if around and around not in first.element.loops else 1
            moved += passes * buffer.nbytes
    kept = {x for each in tiles.members for x in each.accesses}.difference(tiles.scratch)
    return moved - sum(each.nbytes for each in kept)


class _Steps:
    """Some steps, and the buffers that they touch."""

    def __init__(self, *steps: Work) -> None:
        self.steps: list[Work] = []
        self._touched: set[Buffer] = set()
        self._written: set[Buffer] = set()
        for step in steps:
            self.add(step)

    def add(self, step: Work) -> None:
        self.steps.append(step)
        self._touched.update(step.buffers)
        self._written.update(step.written)

    def conflicts(self, step: Work) -> bool:
        """Whether it matters if *step* runs before or after these."""
        return not (
            self._touched.isdisjoint(step.written) and self._written.isdisjoint(step.buffers)
        )
