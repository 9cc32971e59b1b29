"""The base of FFTs and sorts, which treat each line of an array along an axis by itself.

The lines are cut into blocks, and each block is a task that any thread may run.
"""

from __future__ import annotations

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from arrayctx.core.dtypes import HostArray
from arrayctx.core.shapes import Shape
from arrayctx.graph import Node
from arrayctx.graph.build.calls import call
from arrayctx.library.function import LibraryFunction, write_to_new_arrays

#: The fewest entries that are worth a task of their own.
ENTRIES_PER_TASK = 16384
#: Libraries vectorise across lines, so a block has a multiple of this many lines if it can.
LINES_PER_VECTOR = 8

Task = Callable[[], object]
#: Computes its second argument from its first.
Work = Callable[[HostArray, HostArray], object]


@dataclass(frozen=True, repr=False)
class LineFunction(LibraryFunction):
    """A function of one array with one result. Its axes are negative, so batching keeps them."""

    @abstractmethod
    def stages(
        self, operands: Sequence[HostArray], results: Sequence[HostArray], cores: int
    ) -> Iterator[Sequence[Task]]: ...

    def write(self, operands: Sequence[HostArray], results: Sequence[HostArray]) -> None:
        for tasks in self.stages(operands, results, 1):
            for task in tasks:
                task()

    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        return write_to_new_arrays(self, operands)

    def batched(self, operands: Sequence[Node], is_batched: Sequence[bool]) -> Sequence[Node]:
        return call(self._stacked(operands[0].shape[0]), operands)

    def _stacked(self, count: int) -> Self:
        operands, results = self.operands[0].stacked(count), self.results[0].stacked(count)
        return replace(self, operands=(operands,), results=(results,))


def by_blocks(
    work: Work, source: HostArray, target: HostArray, axis: int, cores: int
) -> list[Task]:
    """Tasks that do *work* on blocks of whole lines along *axis*."""
    count = min(cores, max(source.size, target.size) // ENTRIES_PER_TASK)
    if count <= 1 or source.ndim == 1:
        return [functools.partial(work, source, target)] if target.size else []
    blocks = _blocks(source.shape, axis, count)
    return [functools.partial(work, source[block], target[block]) for block in blocks]


@functools.lru_cache(256)
def _blocks(shape: Shape, axis: int, count: int) -> list[tuple[slice, ...]]:
    """The subscripts of at most *count* blocks.

    The cut is along the outermost axis that divides about evenly, or else along the longest.
    """
    others = [k for k in range(len(shape)) if k != axis % len(shape)]
    even = [k for k in others if shape[k] % count == 0 or shape[k] >= 8 * count]
    cut = even[0] if even else max(others, key=shape.__getitem__)
    length = shape[cut]
    unit = LINES_PER_VECTOR if length >= 8 * LINES_PER_VECTOR * count else 1
    ends = sorted({length, *(length * k // count // unit * unit for k in range(count))})
    return [(*[slice(None)] * cut, slice(*pair)) for pair in itertools.pairwise(ends)]
