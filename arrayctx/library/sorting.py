"""Stable sorts, built on NumPy's vectorised ones. NaN comes last, and -0.0 equals 0.0."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from arrayctx.core.dtypes import INT64, HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, build
from arrayctx.graph.build.calls import call
from arrayctx.graph.build.gathers import picked
from arrayctx.library.bitonic import sorted_with_order
from arrayctx.library.lines import LineFunction, Task, by_blocks

#: From this length on, packing keys with their positions is quicker than NumPy's stable argsort.
MIN_PACKED_LENGTH = 64
#: From this length on, NumPy's stable radix sort of narrow integers is quicker than its default.
MIN_RADIX_LENGTH = 64
#: A shorter line is sorted in about the time that a partition takes.
MIN_PARTITIONED_LENGTH = 64


def sorted_along(x: Node, axis: int, rank: int | None = None) -> Node:
    """The entries of each line in ascending order. With a *rank*, they may only be partitioned."""
    if x.size == 0 or x.shape[axis] == 1:
        return x
    spec = ArraySpec(x.shape, x.dtype)
    rank = rank if x.shape[axis] >= MIN_PARTITIONED_LENGTH else None
    return call(Sort((spec,), axis % x.ndim - x.ndim, rank, results=(spec,)), [x])[0]


def order_along(x: Node, axis: int, rank: int | None = None) -> Node:
    """The positions that the sorted entries come from."""
    if x.size == 0 or x.shape[axis] == 1:
        return build.full(x.shape, 0, INT64)
    operand, result = ArraySpec(x.shape, x.dtype), ArraySpec(x.shape, INT64)
    rank = rank if x.shape[axis] >= MIN_PARTITIONED_LENGTH else None
    return call(ArgSort((operand,), axis % x.ndim - x.ndim, rank, results=(result,)), [x])[0]


@dataclass(frozen=True, repr=False)
class _Sorting(LineFunction):
    axis: int
    #: If given, only the entry of this rank must be in its place, with no greater one before it.
    rank: int | None = None

    @abstractmethod
    def fill(self, source: HostArray, target: HostArray) -> None:
        """Compute the result for a block of lines."""

    def stages(
        self, operands: Sequence[HostArray], results: Sequence[HostArray], cores: int
    ) -> Iterator[Sequence[Task]]:
        yield by_blocks(self.fill, operands[0], results[0], self.axis, cores)


@dataclass(frozen=True, repr=False)
class Sort(_Sorting):
    name = "sort"

    def expanded_for_gpu(self, operands: Sequence[Node]) -> Sequence[Node] | None:
        (x,) = operands
        return None if x.dtype.kind == "c" else sorted_with_order(x, self.axis)[:1]

    def tangents(
        self, operands: Sequence[Node], results: Sequence[Node], tangents: Sequence[Node | None]
    ) -> Sequence[Node | None]:
        order = order_along(operands[0], self.axis)
        if self.rank is not None:
            ranks = order_along(order_along(results[0], self.axis), self.axis)
            order = picked(order, ranks, self.axis)
        return [tangent and picked(tangent, order, self.axis) for tangent in tangents]

    def fill(self, source: HostArray, target: HostArray) -> None:
        target[...] = source
        if self.rank is None:
            by_radix = source.itemsize <= 2 and source.shape[self.axis] >= MIN_RADIX_LENGTH
            target.sort(self.axis, stable=by_radix or _has_distinguishable_ties(source))
        else:
            target.partition(self.rank, self.axis)


def _has_distinguishable_ties(x: HostArray) -> bool:
    """Whether equal entries may differ, as the two zeros do. Then the sort must be stable."""
    if x.dtype.kind != "f":
        return x.dtype.kind == "c"
    bits: NDArray[np.signedinteger] = x.view(f"i{x.itemsize}")
    return bool(bits.min() == np.iinfo(bits.dtype).min)  # These are the bits of -0.0.


@dataclass(frozen=True, repr=False)
class ArgSort(_Sorting):
    name = "argsort"

    def expanded_for_gpu(self, operands: Sequence[Node]) -> Sequence[Node] | None:
        (x,) = operands
        return None if x.dtype.kind == "c" else sorted_with_order(x, self.axis)[1:]

    def tangents(
        self, operands: Sequence[Node], results: Sequence[Node], tangents: Sequence[Node | None]
    ) -> Sequence[Node | None]:
        return [None]

    def fill(self, source: HostArray, target: HostArray) -> None:
        lines, order = source.swapaxes(self.axis, -1), target.swapaxes(self.axis, -1)
        if self.rank is not None:
            order[...] = lines.argpartition(self.rank)
        elif lines.shape[-1] < MIN_PACKED_LENGTH or lines.dtype.kind == "c" or lines.itemsize <= 2:
            order[...] = lines.argsort(stable=True)
        else:
            _order_by_packing(lines, order.view(np.uint64))


def _order_by_packing(lines: HostArray, packed: NDArray[np.uint64]) -> None:
    """Fill *packed* with the stable argsort of *lines*, by NumPy's quicker plain sort.

    It sorts integers that have an entry's key in their high bits, and its position in the low bits.
    If the keys must lose bits to fit, the result is only nearly sorted, and a merge sort finishes
    it quickly.
    """
    keys, length = _integer_keys(lines), lines.shape[-1]
    least, position_bits = keys.min(), (length - 1).bit_length()
    lost = max((int(keys.max()) - int(least)).bit_length() + position_bits - 64, 0)
    np.subtract(keys, least, out=packed, dtype=np.uint64, casting="unsafe")
    if lost:
        packed >>= np.uint64(lost)
    packed <<= np.uint64(position_bits)
    packed |= np.arange(length, dtype=np.uint64)
    packed.sort()
    packed &= np.uint64((1 << position_bits) - 1)
    if lost:
        nearly = np.take_along_axis(keys, packed.view(np.int64), -1)
        if (nearly[..., 1:] < nearly[..., :-1]).any():
            packed[...] = np.take_along_axis(packed, nearly.argsort(stable=True), -1)


def _integer_keys(x: HostArray) -> NDArray[np.integer]:
    """Integers that sort as *x* does."""
    keys: NDArray[np.integer] = x.view(f"{x.dtype.kind.replace('f', 'i')}{x.itemsize}")
    if x.dtype.kind == "f":
        greatest = np.iinfo(keys.dtype).max
        signs = keys >> (8 * x.itemsize - 1)
        keys = keys & greatest
        keys ^= signs
        keys -= signs
        keys[np.isnan(x)] = greatest
    return keys
