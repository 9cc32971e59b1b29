"""The geometry of a grid that is split into blocks: who owns what, and whose halo it lies in."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

Coords: TypeAlias = tuple[int, ...]
#: The halo before and after a block, on one axis.
Width: TypeAlias = tuple[int, int]


class Segment(NamedTuple):
    """Neighbouring cells on one axis: their owner's coordinate, and their place in its block."""

    owner: int
    start: int
    stop: int


@dataclass(frozen=True)
class Split:
    """An axis cut into blocks, of which the first ones take the cells that are left over."""

    length: int
    count: int
    periodic: bool

    @cached_property
    def edges(self) -> list[int]:
        size, spare = divmod(self.length, self.count)
        return [k * size + min(k, spare) for k in range(self.count + 1)]

    def block(self, coordinate: int) -> slice[int, int, None]:
        return slice(self.edges[coordinate], self.edges[coordinate + 1])

    def padding(self, coordinate: int, width: Width) -> Width:
        """How much of a block's halo is made by padding, and not from segments."""
        if self.count == 1:
            return width
        if self.periodic:
            return 0, 0
        block = self.block(coordinate)
        return max(width[0] - block.start, 0), max(block.stop + width[1] - self.length, 0)

    def window(self, coordinate: int, width: Width) -> list[Segment]:
        """The segments that make up a block and its halo, in order."""
        block, padding = self.block(coordinate), self.padding(coordinate, width)
        at, end = block.start - width[0] + padding[0], block.stop + width[1] - padding[1]
        segments = []
        while at < end:
            owner = bisect.bisect_right(self.edges, at % self.length) - 1
            start = at % self.length - self.edges[owner]
            stop = min(start + end - at, self.edges[owner + 1] - self.edges[owner])
            segments.append(Segment(owner, start, stop))
            at += stop - start
        return segments


class Piece(NamedTuple):
    """A box of cells in one block."""

    segments: tuple[Segment, ...]

    @property
    def owner(self) -> Coords:
        return tuple(each.owner for each in self.segments)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(each.start, each.stop) for each in self.segments)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(each.stop - each.start for each in self.segments)


def pieces_of(windows: Sequence[Sequence[Segment]]) -> list[Piece]:
    """The boxes that tile a window, in C order."""
    return [Piece(segments) for segments in itertools.product(*windows)]


def wanted_from(
    splits: Sequence[Split], owner: Coords, widths: Sequence[Width]
) -> Iterator[tuple[Coords, list[Piece]]]:
    """Each other block with cells of *owner* in its halo, and those pieces in its own order."""
    axes = []
    for split, own, width in zip(splits, owner, widths, strict=True):
        windows = (
            [s for s in split.window(k, width) if s.owner == own] for k in range(split.count)
        )
        axes.append([(k, segments) for k, segments in enumerate(windows) if segments])
    for choice in itertools.product(*axes):
        if (coords := tuple(k for k, _ in choice)) != owner:
            yield coords, pieces_of([segments for _, segments in choice])
