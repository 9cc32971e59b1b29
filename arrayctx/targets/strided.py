"""A strided selection from a buffer, so that the host can copy a few entries and not all."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.core.shapes import Shape, reach


class Strided(NamedTuple):
    """A selection of at least one entry. The offset and the strides count entries, not bytes."""

    shape: Shape
    offset: int
    strides: tuple[int, ...]

    @property
    def span(self) -> range:
        """The positions in the buffer from the lowest that is selected to the highest."""
        below, above = reach(self.strides, self.shape)
        return range(self.offset - below, self.offset + above + 1)

    def positions(self) -> HostArray:
        """The position in the buffer of each selected entry."""
        grid = np.indices(self.shape, sparse=True)
        terms = (step * index for step, index in zip(self.strides, grid, strict=True))
        return np.asarray(sum(terms, np.int64(self.offset)))

    def copied_from(self, entries: HostArray) -> HostArray:
        """A new array with the selection from *entries*, which must be contiguous."""
        size = entries.itemsize
        strides = [size * step for step in self.strides]
        view: HostArray = np.ndarray(
            self.shape, entries.dtype, entries, size * self.offset, strides
        )
        return view.copy()

    def packed(self) -> tuple[Rows, Strided]:
        """Evenly spaced rows that cover the selection, and the selection within a copy of them."""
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
        whole = Rows(span.start, 1, len(span), len(span))
        return whole, self._replace(offset=self.offset - span.start)


class Rows(NamedTuple):
    """A *number* of runs of *length* entries, which begin *pitch* entries apart from *start* on."""

    start: int
    number: int
    pitch: int
    length: int
