"""Builds and launches the kernels that measure the roofline, on the threads of the pool."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from arrayctx.codegen.functions import C_TYPES
from arrayctx.core.dtypes import FLOAT64, DType, HostArray
from arrayctx.targets import roofline
from arrayctx.targets.native import machine
from arrayctx.targets.native.runtime import read_source
from arrayctx.targets.roofline import COMPUTE, FLOPS_PER_TRIP, READ, WRITE, Run

if TYPE_CHECKING:
    from arrayctx.targets.native.target import NativeTarget

_ENTRY = f"""
EXPORT void probe(int task, void *const *slots, const int *at)
{{
    const int *given = slots[0], kind = given[0], times = given[1], share = given[2];
    if (kind == {COMPUTE})
        multiply_add((Reals *)slots[1] + 3 * task, times);
    else
        sweep((Words *)slots[1] + 3 * task * share, share, 0, share, 1, times, kind == {WRITE});
}}
"""


class NativeProbes:
    """Each thread has one task, and memory of its own."""

    def __init__(self, target: NativeTarget) -> None:
        self._target, self._tasks = target, min(target.threads, machine.usable_cores())
        self._vector_bytes = machine.instruction_set().vector_bytes

    def sweeps(self, nbytes: int) -> tuple[Run, Run]:
        # With an odd share, the three arrays do not compete for the same sets of the cache.
        share = nbytes // (3 * self._tasks * self._vector_bytes) | 1
        memory = self._vectors(3 * self._tasks * share, FLOAT64)
        run = partial(self._run, self._kernel(FLOAT64), memory, share, memory.nbytes)
        return partial(run, READ), partial(run, WRITE)

    def multiply_add(self, dtype: DType) -> Run:
        memory = self._vectors(3 * self._tasks, dtype)
        flops = FLOPS_PER_TRIP * memory.size // 3
        return partial(self._run, self._kernel(dtype), memory, 0, flops, COMPUTE)

    def _run(
        self, kernel: int, memory: HostArray, share: int, amount: int, kind: int, times: int
    ) -> int:
        self._target.launch(kernel, self._tasks, (np.array([kind, times, share], np.intc), memory))
        return amount

    def _kernel(self, dtype: DType) -> int:
        vector = f"__attribute__((vector_size({self._vector_bytes})))"
        source = roofline.source(f"unsigned {vector}", f"{C_TYPES[dtype]} {vector}", "", _ENTRY)
        return self._target.kernel(read_source("interface.h") + source, "probe")

    def _vectors(self, count: int, dtype: DType) -> HostArray:
        """*count* aligned vectors of 0.5. NumPy allocates them, since the pool would keep them."""
        lanes = self._vector_bytes // dtype.itemsize
        whole = np.full((count + 1) * lanes, 0.5, dtype)
        start = -whole.ctypes.data % self._vector_bytes // dtype.itemsize
        return whole[start : start + count * lanes]
