"""Runs Fourier transforms of many short lines with ``fourier.c``, on the widest vectors.

The pocketfft in NumPy's wheels uses vectors of only 16 bytes. It still does all other transforms.
"""

from __future__ import annotations

import math
import struct
import typing
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from arrayctx.core.dtypes import DType, HostArray, real_dtype
from arrayctx.graph.primitives import Callee
from arrayctx.library.fourier import Fourier, Kind
from arrayctx.library.lines import ENTRIES_PER_TASK
from arrayctx.library.stockham import roots_of_unity
from arrayctx.targets.native import machine
from arrayctx.targets.native.runtime import read_source

if TYPE_CHECKING:
    from arrayctx.targets.native.target import NativeTarget

#: Longer lines would not stay in the cache, and fewer entries are not worth a build.
MAX_POINTS, MIN_ENTRIES = 4096, 4096
#: A length ``n`` has no other prime factors than these if it divides the n-th power of this.
_PRIMES = 2 * 3 * 5 * 7


def _lanes(precision: DType) -> int:
    return machine.instruction_set().vector_bytes // precision.itemsize


def is_vectorizable(function: Callee) -> TypeGuard[Fourier]:
    """Whether *function* is a transform of enough lines, of lengths with only small factors."""
    if not isinstance(function, Fourier):
        return False
    (signal,) = function.results if function.is_inverse else function.operands
    size, lanes = math.prod(signal.shape), _lanes(real_dtype(signal.dtype))
    if size < MIN_ENTRIES or (signal.dtype.kind == "f" and function.lengths[-1] % 2):
        return False
    longest = min(MAX_POINTS, size // lanes)
    return all(n <= longest and pow(_PRIMES, n, n) == 0 for n in function.lengths)


def source(precision: DType, lanes: int) -> str:
    """``fourier.c`` for one precision."""
    halves = [[k // 2 + k % 2 * lanes + start for k in range(lanes)] for start in (0, lanes // 2)]
    lists = [range(0, 2 * lanes, 2), range(1, 2 * lanes, 2), *halves]
    real, index = ("float", "int") if precision.itemsize == 4 else ("double", "long long")
    named = zip(["EVEN", "ODD", "LOW", "HIGH"], lists, strict=True)
    return "\n".join(
        [
            read_source("interface.h"),
            f"typedef {real} Real;\ntypedef {index} Index;\n#define LANES {lanes}",
            *(f"#define {name} {', '.join(map(str, each))}" for name, each in named),
            read_source("fourier.c"),
        ]
    )


class VectorizedFourier(Callee):
    """Replaces a transform for which :func:`is_vectorizable` is true. Each axis is one launch."""

    def __init__(self, function: Fourier, target: NativeTarget) -> None:
        self.name, self.operands, self.results = function.name, function.operands, function.results
        self._function, self._target = function, target
        precision = real_dtype(self.results[0].dtype)
        lanes, shape = _lanes(precision), self.results[0].shape
        self._kernel = target.kernel(source(precision, lanes), "transform")
        tasks = max(min(machine.host_cores(), math.prod(shape) // ENTRIES_PER_TASK), 1)
        # Two buffers of complex vectors, and room to align them.
        scratch = (4 * max(function.lengths) + 6) * lanes * precision.itemsize
        self._tasks, self._scratch_bytes = tasks, tasks * scratch
        self._passes: list[tuple[bytearray, HostArray]] = []
        for kind, axis, points in function.steps:
            lines, inner = math.prod(shape) // shape[axis], math.prod(shape[axis:][1:])
            numbers = typing.get_args(Kind).index(kind), points, lines, inner, tasks, scratch
            plan = bytearray(struct.pack("6qd", *numbers, points**-function.scaling))
            self._passes.append((plan, roots_of_unity(points, -1, np.result_type(precision, 1j))))

    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        return self._function.on_host(*operands)

    def write(self, operands: Sequence[HostArray], results: Sequence[HostArray]) -> None:
        (source,), (target,) = operands, results
        scratch = self._target.pool.allocate(self._scratch_bytes)
        for plan, roots in self._passes:
            self._target.launch(self._kernel, self._tasks, (plan, roots, source, target, scratch))
            source = target
