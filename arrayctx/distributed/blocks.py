"""The geometry of a grid that is split into blocks: who owns a cell, and whose halo it is in."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

Coords: TypeAlias = tuple[int, ...]
#: The widths of the halo before and after a block, on one axis.
Width: TypeAlias = tuple[int, int]


class Segment(NamedTuple):
    """A run of cells on one axis: the coordinate of the block that has it, and its range there."""

    owner: int
    start: int
    stop: int


@dataclass(frozen=True)
class AxisSplit:
    """An axis of *length* cells, cut into *count* blocks. The first ones take the spare cells."""

    length: int
    count: int
    periodic: bool

    @cached_property
    def edges(self) -> list[int]:
        """The first cell of each block, and then the length of the axis."""
        size, spare = divmod(self.length, self.count)
        return [k * size + min(k, spare) for k in range(self.count + 1)]

    def block(self, coordinate: int) -> slice[int, int, None]:
        return slice(self.edges[coordinate], self.edges[coordinate + 1])

    def padding(self, coordinate: int, width: Width) -> Width:
        """How much of a block's halo is made by padding, because no other block has those cells."""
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


class Box(NamedTuple):
    """A box of cells that lies within one block. It has a segment on each axis."""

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


def boxes_of(windows: Sequence[Sequence[Segment]]) -> list[Box]:
    """The boxes that tile a block and its halo, in C order, given the window on each axis."""
    return [Box(segments) for segments in itertools.product(*windows)]


def boxes_to_send(
    splits: Sequence[AxisSplit], owner: Coords, widths: Sequence[Width]
) -> Iterator[tuple[Coords, list[Box]]]:
    """Each other block that has cells of *owner* in its halo, with those boxes in its order."""
    axes = []
    for split, own, width in zip(splits, owner, widths, strict=True):
        windows = (
            [s for s in split.window(k, width) if s.owner == own] for k in range(split.count)
        )
        axes.append([(k, segments) for k, segments in enumerate(windows) if segments])
    for choice in itertools.product(*axes):
        if (coords := tuple(k for k, _ in choice)) != owner:
            yield coords, boxes_of([segments for _, segments in choice])
