"""Some entries of a buffer, given by an offset and strides, and how the host reads them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.core.shapes import Shape


class Strided(NamedTuple):
    """At least one entry. The offset and the strides count entries."""

    shape: Shape
    offset: int
    strides: tuple[int, ...]

    @property
    def span(self) -> range:
        """From the first position that it has to the last."""
        reach = [step * (n - 1) for step, n in zip(self.strides, self.shape, strict=True)]
        back = sum(each for each in reach if each < 0)
        return range(self.offset + back, self.offset + sum(reach) - back + 1)

    def positions(self) -> HostArray:
        """The position of each of its entries."""
        grid = np.indices(self.shape, sparse=True)
        terms = (step * index for step, index in zip(self.strides, grid, strict=True))
        return np.asarray(sum(terms, np.int64(self.offset)))

    def copied_from(self, entries: HostArray) -> HostArray:
        """A new array with these of the contiguous *entries*."""
        size = entries.itemsize
        strides = [size * step for step in self.strides]
        view: HostArray = np.ndarray(
            self.shape, entries.dtype, entries, size * self.offset, strides
        )
        return view.copy()

    def packed(self) -> tuple[Rows, Strided]:
        """Evenly spaced rows that cover it, and where it lies once the gaps between are gone."""
        span = self.span
        long_axes = [axis for axis, length in enumerate(self.shape) if length > 1]
        if long_axes:
            axis = max(long_axes, key=lambda axis: abs(self.strides[axis]))
            count, step = self.shape[axis], self.strides[axis]
            length = len(span) - (count - 1) * abs(step)
            if length < abs(step):
                strides = list(self.strides)
                strides[axis] = length if step > 0 else -length
                offset = -Strided(self.shape, 0, tuple(strides)).span.start
                rows = Rows(span.start, count, abs(step), length)
                return rows, Strided(self.shape, offset, tuple(strides))
        return Rows(span.start, 1, len(span), len(span)), self.moved(-span.start)

    def moved(self, by: int) -> Strided:
        return Strided(self.shape, self.offset + by, self.strides)


class Rows(NamedTuple):
    """So many runs of *length* entries, which begin *pitch* entries apart."""

    start: int
    number: int
    pitch: int
    length: int
