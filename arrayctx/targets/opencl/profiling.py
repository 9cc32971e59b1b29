"""The time that kernels take on the device."""

from __future__ import annotations

import threading
from dataclasses import dataclass

import pyopencl as cl

from arrayctx.targets.report import KernelPlan

#: How many launches are kept before their times are collected.
_BATCH = 1024


@dataclass(frozen=True)
class KernelProfile:
    kernel: KernelPlan
    calls: int
    seconds: float


@dataclass(frozen=True)
class Profile:
    """The kernels that ran, the slowest first."""

    kernels: tuple[KernelProfile, ...]

    def __str__(self) -> str:
        width = max((len(each.kernel.name) for each in self.kernels), default=6)
        lines = [f"{'kernel':{width}} {'calls':>7} {'total ms':>10} {'each ms':>9}"]
        for each in self.kernels:
            ms = 1e3 * each.seconds
            lines.append(
                f"{each.kernel.name:{width}} {each.calls:7} {ms:10.3f} {ms / each.calls:9.3f}"
            )
        return "\n".join(lines)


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
