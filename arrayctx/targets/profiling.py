"""What ``actx.profile()`` reports: each kernel's time, and how near the device's limits it is."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable

from arrayctx.core.dtypes import FLOAT32, FLOAT64
from arrayctx.targets.report import KernelPlan
from arrayctx.targets.roofline import Roofline
from arrayctx.util.records import record
from arrayctx.util.tables import format_table

#: How many launches are kept before their times are collected.
_BATCH = 1024


@record
class KernelProfile:
    """The launches of one kernel: how many there were, and how many seconds they took in all."""

    kernel: KernelPlan
    calls: int
    seconds: float
    #: The bandwidth that the device reaches on data of this kernel's size, if that is known.
    peak_gigabytes_per_second: float | None = None
    #: The rate of multiplications and additions that it reaches in this kernel's precision.
    peak_gigaflops_per_second: float | None = None

    @property
    def gigabytes_per_second(self) -> float:
        """The bandwidth, as if each array that the kernel touches crossed the memory bus once."""
        return self._billions_per_second(self.kernel.nbytes)

    @property
    def gigaflops_per_second(self) -> float:
        """The rate of floating-point operations."""
        return self._billions_per_second(self.kernel.flops)

    @property
    def bandwidth_share(self) -> float:
        """The bandwidth as a fraction of the device's peak, or NaN if the peak is not known."""
        return self.gigabytes_per_second / (self.peak_gigabytes_per_second or math.nan)

    @property
    def arithmetic_share(self) -> float:
        """The rate of operations as a fraction of the peak, or NaN if that is not known."""
        return self.gigaflops_per_second / (self.peak_gigaflops_per_second or math.nan)

    def _billions_per_second(self, each_call: int) -> float:
        return 1e-9 * each_call * self.calls / self.seconds if self.seconds else math.nan


@record
class Profile:
    """The kernels that ran, the slowest first. Print it for a table."""

    kernels: tuple[KernelProfile, ...]

    def __str__(self) -> str:
        rows = (
            [
                each.kernel.name,
                each.calls,
                f"{1e3 * each.seconds:.3f}",
                f"{1e3 * each.seconds / each.calls:.3f}",
                _share(each.bandwidth_share, each.peak_gigabytes_per_second, "GB/s"),
                _share(each.arithmetic_share, each.peak_gigaflops_per_second, "GFLOP/s"),
                f"{each.gigabytes_per_second:.1f}",
                f"{each.gigaflops_per_second:.1f}",
            ]
            for each in self.kernels
        )
        times, shares = ["calls", "total ms", "each ms"], ["bandwidth", "arithmetic"]
        return format_table(["kernel", *times, *shares, "GB/s", "GFLOP/s"], rows)


def _share(share: float, peak: float | None, unit: str) -> str:
    return "" if math.isnan(share) else f"{share:4.0%} of {peak:.0f} {unit}"


class Profiler:
    """Adds up the times of launches."""

    def __init__(self) -> None:
        self._waiting: list[tuple[KernelPlan, Callable[[], float]]] = []
        self._totals: dict[KernelPlan, KernelProfile] = {}
        self._lock = threading.RLock()

    def record(self, kernel: KernelPlan, measure: Callable[[], float]) -> None:
        """Record a launch. *measure* waits for it to end, and returns its seconds."""
        with self._lock:
            self._waiting.append((kernel, measure))
            if len(self._waiting) >= _BATCH:
                self.report(reset=False)

    def report(self, reset: bool) -> Profile:
        """The totals so far, without peaks. With *reset*, they start from zero again."""
        with self._lock:
            for kernel, measure in self._waiting:
                old = self._totals.get(kernel, KernelProfile(kernel, 0, 0.0))
                self._totals[kernel] = KernelProfile(kernel, old.calls + 1, old.seconds + measure())
            self._waiting.clear()
            profile = Profile(tuple(sorted(self._totals.values(), key=lambda each: -each.seconds)))
            if reset:
                self._totals.clear()
            return profile


def report_of(profiler: Profiler | None, reset: bool, roofline: Roofline | None) -> Profile:
    """What ``actx.profile()`` returns: the totals of *profiler*, with the peaks of *roofline*."""
    if profiler is None:
        raise RuntimeError("profile() needs a context that was made with profile_kernels=True")
    profile = profiler.report(reset)
    if roofline is None:
        return profile
    return Profile(tuple(_with_peaks(each, roofline) for each in profile.kernels))


def _with_peaks(profile: KernelProfile, roofline: Roofline) -> KernelProfile:
    kernel, bandwidth, arithmetic = profile.kernel, None, None
    if kernel.nbytes:
        with contextlib.suppress(MemoryError):  # The times are worth having without it.
            bandwidth = 1e-9 * roofline.bandwidth(kernel.nbytes)
    if kernel.flops:
        is_double = any(b.dtype in ("float64", "complex128") for b in kernel.reads + kernel.writes)
        arithmetic = 1e-9 * roofline.arithmetic(FLOAT64 if is_double else FLOAT32)
    return KernelProfile(kernel, profile.calls, profile.seconds, bandwidth, arithmetic)
