"""The time that kernels take on the device."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass

import pyopencl as cl

from arrayctx.targets.report import KernelPlan
from arrayctx.util.tables import format_table

#: How many launches are kept before their times are collected.
_BATCH = 1024


@dataclass(frozen=True)
class KernelProfile:
    kernel: KernelPlan
    calls: int
    seconds: float

    @property
    def gigabytes_per_second(self) -> float:
        """As if each array that the kernel touches crossed the memory bus once."""
        return self._billions_per_second(self.kernel.nbytes)

    @property
    def gigaflops_per_second(self) -> float:
        return self._billions_per_second(self.kernel.flops)

    def _billions_per_second(self, each_call: int) -> float:
        return 1e-9 * each_call * self.calls / self.seconds if self.seconds else math.nan


@dataclass(frozen=True)
class Profile:
    """The kernels that ran, the slowest first."""

    kernels: tuple[KernelProfile, ...]

    def __str__(self) -> str:
        rows = (
            [
                each.kernel.name,
                each.calls,
                f"{1e3 * each.seconds:.3f}",
                f"{1e3 * each.seconds / each.calls:.3f}",
                f"{each.gigabytes_per_second:.1f}",
                f"{each.gigaflops_per_second:.1f}",
            ]
            for each in self.kernels
        )
        return format_table(["kernel", "calls", "total ms", "each ms", "GB/s", "GFLOP/s"], rows)


class Profiler:
    """Adds up the times of launches on a queue that records them."""

    def __init__(self) -> None:
        self._waiting: list[tuple[KernelPlan, cl.Event]] = []
        self._totals: dict[KernelPlan, KernelProfile] = {}
        self._lock = threading.RLock()

    def record(self, kernel: KernelPlan, event: cl.Event) -> None:
        with self._lock:
            self._waiting.append((kernel, event))
            if len(self._waiting) >= _BATCH:
                self.report(reset=False)

    def report(self, reset: bool) -> Profile:
        with self._lock:
            for kernel, event in self._waiting:
                event.wait()
                old = self._totals.get(kernel, KernelProfile(kernel, 0, 0.0))
                seconds = 1e-9 * (event.profile.end - event.profile.start)
                self._totals[kernel] = KernelProfile(kernel, old.calls + 1, old.seconds + seconds)
            self._waiting.clear()
            profile = Profile(tuple(sorted(self._totals.values(), key=lambda each: -each.seconds)))
            if reset:
                self._totals.clear()
            return profile
