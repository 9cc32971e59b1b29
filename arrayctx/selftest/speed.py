"""A few kernels, timed and compared with what the device can do at most."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arrayctx.context import ArrayContext
from arrayctx.core.dtypes import FLOAT32
from arrayctx.selftest.case import Data
from arrayctx.targets.roofline import Roofline
from arrayctx.typing import Array

#: A run lasts at least this long, so that its last wait does not count. The best of this many runs
#: is taken.
_SECONDS, _RUNS = 0.03, 3
_SIDE, _MATRIX = 4096, 1024


class Timing(NamedTuple):
    """A program to time. It takes a context and two square arrays of float32."""

    name: str
    side: int
    program: Callable[[ArrayContext, Array, Array], Array]
    #: How many such arrays it must read or write, if bandwidth limits it.
    arrays: int = 0
    #: How many operations it must do, if arithmetic limits it.
    flops: int = 0


def _stencil(actx: ArrayContext, u: Array, _: Array) -> Array:
    return u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1] - 4 * u[1:-1, 1:-1]


TIMINGS = [
    Timing("speed: x + 2 * y", _SIDE, lambda actx, x, y: x + 2 * y, arrays=3),
    Timing("speed: stencil", _SIDE, _stencil, arrays=2),
    Timing("speed: sum", _SIDE, lambda actx, x, y: actx.np.sum(x), arrays=1),
    Timing("speed: x + y.T", _SIDE, lambda actx, x, y: x + y.T, arrays=3),
    Timing("speed: x @ y", _MATRIX, lambda actx, x, y: x @ y, flops=2 * _MATRIX**3),
]


def measure(timing: Timing, actx: ArrayContext, roofline: Roofline | None) -> str:
    """Time a program, and describe its rate and its share of the *roofline* in a line."""
    data, side = Data(has_float64=False), timing.side
    x, y = (actx.from_numpy(data.singles(side, side)) for _ in range(2))
    step = actx.compile(lambda x, y: timing.program(actx, x, y))

    def seconds(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = step(x, y)
        float(result[(0,) * result.ndim])  # This waits for the device.
        return time.perf_counter() - start

    seconds(1)
    calls = math.ceil(_SECONDS / seconds(1))
    amount = timing.flops or timing.arrays * side**2 * np.dtype(FLOAT32).itemsize
    rate = amount * calls / min(seconds(calls) for _ in range(_RUNS))
    unit = "GFLOP/s" if timing.flops else "GB/s"
    text = f"{1e-9 * rate:7.1f} {unit}"
    if roofline is None:
        return f"{text} (this device's peak is not known)"
    peak = roofline.arithmetic(FLOAT32) if timing.flops else roofline.bandwidth(amount)
    return f"{text:15} {rate / peak:4.0%} of the measured peak, {1e-9 * peak:.1f} {unit}"
