"""Tiling: finds the nests that gain from running together on tiles that stay in the cache.

It takes the ordered steps of a region, and puts :class:`~.tiles.Tiles` in place of some nests.
Going backwards, each nest tries its loops in turn, and takes in the earlier nests that go through
the same large arrays in step with that loop. The loop that saves most traffic wins.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from arrayctx.core.tags import Boundary
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Scattered, Segment
from arrayctx.loopir.kernel import Invocation, Nest
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.rows import Stage
from arrayctx.schedule.tiles import Tiles

Work: TypeAlias = Nest | Invocation | Tiles

#: How many steps before a nest may join it.
LOOK_BACK = 48
#: A shorter loop is not cut into tiles.
MIN_TRIPS = 16


class _Choice(NamedTuple):
    #: The traffic that it saves, in bytes.
    saving: int
    #: What stands in place of so many of the last steps.
    replaces: int
    steps: Sequence[Work]


def tile(
    steps: Sequence[Work], external: Collection[Buffer], options: ScheduleOptions
) -> list[Work]:
    """*steps* with tiles. Others need the *external* buffers whole."""
    if not options.cache_bytes:
        return list(steps)
    users = Counter(buffer for step in steps for buffer in step.buffers)

    def is_own(buffer: Buffer, stages: Sequence[Stage]) -> bool:
        inside = sum(buffer in each.nest.buffers for each in stages)
        return buffer not in external and inside == users[buffer]

    stages = {id(step): list(_stages(step, options)) for step in steps}
    pending, done = list(steps), list[Work]()
    while pending:
        choices = (
            _grown(Tiles((seed,), is_own, options), pending[-LOOK_BACK:-1], stages)
            for seed in stages.get(id(pending[-1]), ())
        )
        best = max(choices, key=lambda each: each.saving, default=None)
        if best and is_worth_a_tile(best.saving // 2, options):
            pending[-best.replaces :] = best.steps
        else:
            done.append(pending.pop())
    return done[::-1]


def is_worth_a_tile(nbytes: int, options: ScheduleOptions) -> bool:
    """Whether keeping an array of this size within tiles saves enough to make them."""
    return 0 < options.cores * options.cache_bytes <= 2 * nbytes


def _stages(step: Work, options: ScheduleOptions) -> Iterator[Stage]:
    """The ways in which *step* can be cut into tiles, from its outermost loop inwards."""
    if not isinstance(step, Nest) or 4 * sum(x.nbytes for x in step.buffers) < options.cache_bytes:
        return
    if any(isinstance(each.value.op, Scattered | Segment) for each in step.assignments):
        return
    if any(node.tags_of_type(Boundary) for node in step.nodes):
        return
    for variable in step.loops:
        if variable not in step.ordered and ix.extent(variable) >= MIN_TRIPS:
            yield Stage(step, variable)


def _grown(tiles: Tiles, earlier: Sequence[Work], stages: dict[int, list[Stage]]) -> _Choice:
    """Take in what fits of the *earlier* steps. The others run before the tiles, or after them."""
    best = _Choice(0, 1, ())
    before, after = _Steps(), list[Work]()
    for count, step in enumerate(reversed(earlier), 2):
        is_free = not before.conflicts(step)
        joined = (_joined(each, tiles) for each in stages.get(id(step), ()) if is_free)
        if larger := next(filter(None, joined), None):
            tiles = larger
            best = _Choice(_saving(tiles), count, [*before.steps[::-1], tiles, *after[::-1]])
        elif is_free and not _Steps(tiles).conflicts(step):
            after.append(step)
        else:
            before.add(step)
    return best


def _joined(stage: Stage, tiles: Tiles) -> Tiles | None:
    if not any(
        accesses[0].stride == other.accesses[buffer][0].stride
        for buffer, accesses in stage.accesses.items()
        for other in tiles.stages
        if buffer in other.accesses
    ):
        return None
    larger, options = Tiles((stage, *tiles.stages), tiles.is_own, tiles.options), tiles.options
    scale = options.large_nest_allowance
    size = sum(len(each.subexpressions) for each in larger.nests)
    fits = len(larger.buffers) <= scale * options.max_arguments
    return (
        larger if fits and size <= 2 * scale * options.max_operations and larger.is_sound else None
    )


def _saving(tiles: Tiles) -> int:
    passes = Counter(buffer for each in tiles.stages for buffer in each.accesses)
    again = sum((count - 1) * buffer.nbytes for buffer, count in passes.items())
    return again + sum(each.nbytes for each in tiles.scratch)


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
