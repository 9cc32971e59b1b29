"""Measures a device's peak bandwidth and peak rate of arithmetic, for the roofline model.

The kernels of ``probes.c`` only move data or only compute. A target builds and launches them, and
this module times them. Each figure is measured when it is first asked for.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from functools import cache
from typing import Protocol, TypeAlias

from arrayctx.core.dtypes import DType

#: Repeats a probe a given number of times and waits for it. It returns the bytes or the operations
#: of one repetition.
Run: TypeAlias = Callable[[int], int]

#: What the entry point of a target's probes is asked to do.
READ, WRITE, COMPUTE = range(3)
#: The range of sizes that are measured. Any cache holds the least, and none the greatest.
MIN_BYTES, MAX_BYTES = 1 << 14, 1 << 30
#: The operations of one iteration of ``multiply_add`` in ``probes.c``, for each lane.
FLOPS_PER_TRIP = 24
#: A run lasts at least this long, so that its launch does not count. The best of this many runs is
#: taken.
_SECONDS, _RUNS = 2e-3, 8


class Probes(Protocol):
    """The kernels of ``probes.c``, on all the cores that a context uses."""

    def sweeps(self, nbytes: int) -> tuple[Run, Run]:
        """Two passes over about *nbytes* of new memory: one reads it all, one writes a third."""

    def multiply_add(self, dtype: DType) -> Run:
        """Multiplications and additions in registers."""


class Roofline:
    """The two limits of a device. No kernel is faster than either allows."""

    def __init__(self, probes: Probes) -> None:
        self._bandwidth = cache(lambda nbytes: max(map(_best_rate, probes.sweeps(nbytes))))
        self._arithmetic = cache(lambda dtype: _best_rate(probes.multiply_add(dtype)))

    def bandwidth(self, nbytes: int = MAX_BYTES) -> float:
        """Bytes per second on data of this size, which stays in the caches if it fits there."""
        nbytes = min(max(nbytes, MIN_BYTES), MAX_BYTES)
        # Four sizes for each doubling are measured.
        return self._bandwidth(nbytes - nbytes % (1 << (nbytes.bit_length() - 3)))

    def arithmetic(self, dtype: DType) -> float:
        """Operations per second in float32 or float64. A fused multiply-add counts as two."""
        return self._arithmetic(dtype)


def source(words: str, reals: str, space: str, entry: str) -> str:
    """``probes.c`` for the given vector types and address space, followed by the *entry* point."""
    with open(os.path.join(os.path.dirname(__file__), "probes.c"), encoding="utf-8") as file:
        head = f"typedef {words} Words;\ntypedef {reals} Reals;\n#define SPACE {space}"
        return "\n".join([head, file.read(), entry])


def _best_rate(run: Run) -> float:
    def timed(times: int) -> tuple[float, int]:
        start = time.perf_counter()
        amount = times * run(times)
        return time.perf_counter() - start, amount

    run(1)  # This may compile the kernel, and touches the memory.
    times = 1
    while min(timed(times)[0] for _ in range(2)) < _SECONDS and times < 1 << 28:
        times *= 4
    return max(amount / seconds for seconds, amount in map(timed, [times] * _RUNS))
