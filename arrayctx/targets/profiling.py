"""The time that kernels take on the device."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable

from arrayctx.targets.report import KernelPlan
from arrayctx.util.records import record
from arrayctx.util.tables import format_table

#: How many launches are kept before their times are collected.
_BATCH = 1024


@record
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


@record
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
    """Adds up the times of launches."""

    def __init__(self) -> None:
        self._waiting: list[tuple[KernelPlan, Callable[[], float]]] = []
        self._totals: dict[KernelPlan, KernelProfile] = {}
        self._lock = threading.RLock()

    def record(self, kernel: KernelPlan, measure: Callable[[], float]) -> None:
        """Note a launch. *measure* waits for it, and gives its seconds."""
        with self._lock:
            self._waiting.append((kernel, measure))
            if len(self._waiting) >= _BATCH:
                self.report(reset=False)

    def report(self, reset: bool) -> Profile:
        with self._lock:
            for kernel, measure in self._waiting:
                old = self._totals.get(kernel, KernelProfile(kernel, 0, 0.0))
                self._totals[kernel] = KernelProfile(kernel, old.calls + 1, old.seconds + measure())
            self._waiting.clear()
            profile = Profile(tuple(sorted(self._totals.values(), key=lambda each: -each.seconds)))
            if reset:
                self._totals.clear()
            return profile


def report_of(profiler: Profiler | None, reset: bool) -> Profile:
    """What ``actx.profile()`` gives."""
    if profiler is None:
        raise RuntimeError("profile() needs a context that was made with profile_kernels=True")
    return profiler.report(reset)
