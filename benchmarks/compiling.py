"""What compiling costs on lazy-opencl: large graphs, first calls, large sizes, and memory.

Each time for compiling comes from a process of its own. A cold one starts with every cache empty.
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np
from workloads import WORKLOADS, Workload

import arrayctx
from arrayctx import Array, ArrayContext


def chain(actx: ArrayContext, operations: int) -> Workload:
    """No two links are alike, so that no kernel can be reused."""

    def f(x: Array) -> Array:
        for k in range(operations // 2):
            x = (1 - 1e-6 * k) * x + 1e-3
        return x

    return f, (actx.from_numpy(np.ones(100_000)),)


def random_graph(actx: ArrayContext, operations: int) -> Workload:
    """Each operation takes recent values, and some shift or reduce them."""
    xp = actx.np
    steps = [xp.add, xp.subtract, xp.multiply, xp.minimum, xp.maximum] * 8
    steps += [lambda a, _: xp.roll(a, 1), lambda a, _: xp.abs(a), lambda a, b: a + xp.sum(b)]

    def f(*inputs: Array) -> Array:
        choose, values = random.Random(0).choice, list(inputs)
        for _ in range(operations):
            values.append(choose(steps)(values[-1], choose(values[-20:])))
        return values[-1]

    return f, actx.from_numpy(tuple(np.random.default_rng(0).random((4, 100_000))))


def first_call(name: str, *size: str) -> float:
    """The seconds from ``compile`` to the first result."""
    actx = arrayctx.create_array_context("lazy-opencl")
    f, args = (WORKLOADS | {"chain": chain, "random": random_graph})[name](actx, *map(int, size))
    start = time.perf_counter()
    actx.wait(actx.compile(f)(*args))
    return time.perf_counter() - start


def growth() -> float:
    """The megabytes by which 100,000 calls raise the resident memory, after a warm-up."""
    actx = arrayctx.create_array_context("lazy-opencl")
    step, (x, dt) = WORKLOADS["lorenz96"](actx)
    step, peaks = actx.compile(step), []
    for calls in (2000, 100_000):
        for _ in range(calls):
            (x,) = step(x, dt)
        actx.wait(x)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
    return peaks[1] - peaks[0]


def scaling(name: str) -> np.ndarray:
    """By what factor ten times the work raises the time of a call, and the memory of its plan."""
    actx, figures = arrayctx.create_array_context("lazy-opencl"), []
    for scale in (1, 10**0.5 if name == "nbody" else 10):
        step, args = WORKLOADS[name](actx, scale)
        run = actx.compile(step)
        seconds = min(timeit.repeat(lambda: actx.wait(run(*args)), number=1, repeat=10))  # noqa: B023
        figures.append(
            (seconds, sum({b.allocation: b.nbytes for b in run.plan(*args).buffers}.values()))
        )
    return np.divide(*figures[::-1])


def in_new_processes(count: int, *args: str | int) -> list[float]:
    """One figure from each of *count* processes, which share caches that start empty."""
    with tempfile.TemporaryDirectory() as folder:
        names = ["XDG_CACHE_HOME", "POCL_CACHE_DIR", "ARRAYCTX_CACHE_DIR"]
        environment = os.environ | dict.fromkeys(names, folder)
        command = [sys.executable, __file__, *map(str, args)]
        return [float(subprocess.check_output(command, env=environment)) for _ in range(count)]


def main() -> None:
    print("| Seconds to the first result | 1,000 operations | 10,000 | Ratio |\n|---|---|---|---|")
    for name in ("chain", "random"):
        (small,), (large,) = (in_new_processes(1, name, size) for size in (1000, 10_000))
        print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.1f} |", flush=True)
    print("\n| Seconds for the first call | Cold | In a second process |\n|---|---|---|")
    for name in WORKLOADS:
        cold, warm = in_new_processes(2, name)
        print(f"| {name} | {cold:.2f} | {warm:.2f} |", flush=True)
    print("\n| Ten times the work multiplies | Time by | Memory by |\n|---|---|---|")
    for name in WORKLOADS:
        print("| {} | {:.1f} | {:.1f} |".format(name, *scaling(name)), flush=True)
    print(f"\n100,000 calls add {in_new_processes(1, 'growth')[0]:.1f} MB of resident memory.")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(growth() if sys.argv[1] == "growth" else first_call(*sys.argv[1:]))
