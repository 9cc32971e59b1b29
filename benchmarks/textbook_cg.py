"""Times conjugate gradients as a textbook has them, with only the operator compiled.

Python decides when to stop, so a lazy context evaluates a small graph or two in each iteration.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np

import arrayctx
from arrayctx import Array
from arrayctx.namespace.names import Namespace


def laplacian(xp: Namespace, u: Array) -> Array:
    padded = xp.pad(u, 1)
    return 4 * u - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]


def solve(
    xp: Namespace, operator: Callable[[Array], Array], b: Array, tolerance: float
) -> tuple[Array, int]:
    """The solution, and the number of iterations."""
    x, r, p = xp.zeros_like(b), b, b
    rr, iterations = xp.sum(r * r), 0
    while rr > tolerance:
        q = operator(p)
        alpha = rr / xp.sum(p * q)
        x = x + alpha * p
        r = r - alpha * q
        rr, previous = xp.sum(r * r), rr
        p = r + (rr / previous) * p
        iterations += 1
    return x, iterations


def time_solves(name: str, size: int, repeats: int) -> tuple[int, list[float]]:
    """The number of iterations, and the seconds that each solve took."""
    actx, seconds = arrayctx.create_array_context(name), []
    xp = np if name == "numpy" else actx.np
    operator = actx.compile(lambda u: laplacian(xp, u))
    b = actx.from_numpy(np.random.default_rng(0).random((size, size)))
    for _ in range(repeats):
        start = time.perf_counter()
        x, iterations = solve(xp, operator, b, 1e-16)
        actx.wait(x)
        seconds.append(time.perf_counter() - start)
    return iterations, seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "contexts", nargs="*", default=["numpy", "lazy-cpu", "lazy-opencl", "lazy-jax"]
    )
    parser.add_argument("--size", type=int, default=257, help="points along each axis")
    parser.add_argument(
        "--repeats", type=int, default=3, help="solves, of which the first compiles"
    )
    options = parser.parse_args()
    for context in options.contexts:
        count, times = time_solves(context, options.size, options.repeats)
        print(f"{context:12} {count} iterations:", *(f"{each:.2f} s" for each in times))
