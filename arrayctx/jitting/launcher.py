"""Runs a program on the memory of NumPy's arrays, and gives NumPy the memory of its results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.driver.faults import verified
from arrayctx.driver.pipeline import Program
from arrayctx.lazy.mutable.lenses import Part, Path, Reshaped
from arrayctx.targets.native.memory import Memory, as_array, lent

#: Deciding whether two arrays overlap may take this much work. Beyond it, they count as doing so.
_MAX_OVERLAP_WORK = 10_000


def memory_order(strides: Sequence[int], shape: Sequence[int]) -> tuple[int, ...]:
    """The axes, from the largest stride to the smallest."""
    moving = [axis for axis, n in enumerate(shape) if n > 1 and strides[axis]]
    ordered = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return tuple(next(ordered) if axis in moving else axis for axis in range(len(shape)))


def overlaps_itself(array: HostArray) -> bool:
    """Whether two elements may have the same address."""
    extent = array.itemsize
    for stride, n in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if n > 1 and stride < extent:
            return bool(array.size)
        extent += stride * (n - 1)
    return False


def any_overlap(written: int, *arrays: HostArray) -> bool:
    """Whether one of the first *written* arrays shares memory with another."""
    try:
        for k in range(written):
            for other in arrays[k + 1 :]:
                if np.shares_memory(arrays[k], other, _MAX_OVERLAP_WORK):  # type: ignore[arg-type]
                    return True
    except np.exceptions.TooHardError:
        return True
    return False


class Launcher:
    """Calls a program whose first *written* inputs get new values, which are its first outputs."""

    def __init__(self, program: Program[Memory], written: int, specs: Sequence[ArraySpec]) -> None:
        self._program, self._written, self._specs = program, range(written), specs
        self._results = list(enumerate(specs))[written:]
        self._constants = frozenset(map(id, program._bound))

    def __call__(self, *values: HostArray) -> list[HostArray]:
        """Run the program, and return its other outputs.

        An output may lie in the memory of an input, a constant or another output. It is copied
        then.
        """
        program = self._program
        buffers = cast("Sequence[Memory]", program(cast("Sequence[Memory]", values)))
        if program._checks:
            program._pipeline.wait(buffers)
            buffers = list(map(verified, buffers))
        results: list[HostArray] = []
        taken = set(self._constants)
        for k, spec in self._results:
            kind = type(memory := buffers[k])
            if id(memory) in taken or not (kind is bytearray or kind is memoryview):
                results.append(as_array(memory, spec).copy())
            elif kind is bytearray:
                results.append(np.ndarray(spec.shape, spec.dtype, memory))
            else:
                results.append(lent(memory, spec, writeable=True))
            taken.add(id(memory))
        for k in self._written:
            if buffers[k] is not cast(object, values[k]):
                self._move_back(buffers, values)
                break
        return results

    def _move_back(self, buffers: Sequence[Memory], values: Sequence[HostArray]) -> None:
        """Copy the new values that are not in place. One may lie in another argument's memory."""
        moves = []
        for k in self._written:
            if (memory := cast(object, buffers[k])) is not values[k]:
                new = as_array(buffers[k], self._specs[k])
                moves.append((values[k], new.copy() if isinstance(memory, np.ndarray) else new))
        for array, new in moves:
            array[...] = new


def view_of(base: HostArray, path: Path, *shifts: HostArray) -> HostArray:
    """The view that *path* describes, given the values of its computed offsets."""
    array, remaining = base, iter(shifts)
    for lens in path.lenses:
        if isinstance(lens, Part):
            array = getattr(array, lens.name)
        elif isinstance(lens, Reshaped):
            array = array.reshape(lens.shape)
        else:
            starts = [
                at + (0 if shift is None else int(next(remaining)))
                for at, shift in zip(lens.offsets, lens.shifts, strict=True)
            ]
            strides = [
                sum(row[axis] * size for row, size in zip(lens.steps, array.strides, strict=True))
                for axis in range(len(lens.shape))
            ]
            corner = array[tuple(slice(at, at + 1) for at in starts)] if starts else array
            array = as_strided(corner, lens.shape, strides)
    array = array.view()
    if not path.is_writeable:
        array.flags.writeable = False
    return array
