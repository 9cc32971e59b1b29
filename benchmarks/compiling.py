"""What compiling costs: large graphs, first calls, start-up, and memory.

Each time for compiling comes from a process of its own. A cold one starts with every cache empty.
The context is lazy-cpu, or the one in $ARRAYCTX_BACKEND.
"""

import compileall
import os
import random
import resource
import subprocess
import sys
import time

import numpy as np
from harness.measuring import empty_caches
from workloads import WORKLOADS, Workload

import arrayctx
from arrayctx import Array, ArrayContext

BACKEND = os.environ.get("ARRAYCTX_BACKEND") or "lazy-cpu"
SMALL_PROGRAM = f"""
import numpy as np, arrayctx
actx = arrayctx.create_array_context({BACKEND!r})
actx.to_numpy(actx.compile(lambda x: 2 * x + actx.np.roll(x, 1))(actx.from_numpy(np.ones(100))))
"""


def chain(actx: ArrayContext, operations: int) -> Workload:
    """A chain of operations in which no two links are alike, so that no kernel can be reused."""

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
    """The seconds from ``compile`` to the first result. Making the context is not counted."""
    actx = arrayctx.create_array_context(BACKEND)
    f, args = (WORKLOADS | {"chain": chain, "random": random_graph})[name](actx, *map(int, size))
    start = time.perf_counter()
    actx.wait(actx.compile(f)(*args))
    return time.perf_counter() - start


def growth() -> float:
    """The megabytes by which 100,000 calls raise the resident memory, after a warm-up."""
    actx = arrayctx.create_array_context(BACKEND)
    step, (x, dt) = WORKLOADS["lorenz96"](actx)
    step, peaks = actx.compile(step), []
    for calls in (2000, 100_000):
        for _ in range(calls):
            (x,) = step(x, dt)
        actx.wait(x)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
    return peaks[1] - peaks[0]


def start_up() -> np.ndarray:
    """The seconds for ``python -c`` to import NumPy, and to run a small function that is cached."""

    def seconds(code: str) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        return time.perf_counter() - start

    with empty_caches() as environment:
        return np.min([[seconds("import numpy"), seconds(SMALL_PROGRAM)] for _ in range(11)], 0)


def in_new_processes(count: int, *args: str | int) -> list[float]:
    """One figure from each of *count* processes, which share caches that start empty."""
    with empty_caches() as environment:
        command = [sys.executable, __file__, *map(str, args)]
        return [float(subprocess.check_output(command, env=environment)) for _ in range(count)]


def main() -> None:
    compileall.compile_dir(arrayctx.__path__[0], quiet=1)  # As pip does when it installs.
    print(f"{BACKEND}, on {arrayctx.create_array_context(BACKEND).device_name}\n")
    print("| Seconds to the first result | 1,000 operations | 10,000 | Ratio |\n|---|---|---|---|")
    for name in ("chain", "random"):
        (small,), (large,) = (in_new_processes(1, name, size) for size in (1000, 10_000))
        print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.1f} |", flush=True)
    print("\n| Seconds for the first call | Cold | In a second process |\n|---|---|---|")
    for name in WORKLOADS:
        cold, warm = in_new_processes(2, name)
        print(f"| {name} | {cold:.2f} | {warm:.2f} |", flush=True)
    bare, cached = start_up()
    print(f"\nFrom `python -c` to a cached small function's result takes {cached:.2f} s,")
    print(f"{cached / bare:.1f} times as long as `import numpy`.", flush=True)
    print(f"\n100,000 calls add {in_new_processes(1, 'growth')[0]:.1f} MB of resident memory.")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(growth() if sys.argv[1] == "growth" else first_call(*sys.argv[1:]))
