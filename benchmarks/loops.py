"""What compiled loops cost: a row of a history, compiling many trips, and solvers beside jax.jit.

The context is lazy-cpu, or the one in $ARRAYCTX_BACKEND.
"""

import os
import time
import timeit
from collections.abc import Callable
from functools import partial
from types import ModuleType

import jax
import numpy as np

import arrayctx
from arrayctx import Array, ArrayContext

BACKEND = os.environ.get("ARRAYCTX_BACKEND") or "lazy-cpu"
#: A context or ``jax.lax``.
Loops = ArrayContext | ModuleType
Arrays = tuple[Array, ...]


def best(call: Callable[[], object], number: int = 1) -> float:
    call()
    return min(timeit.repeat(call, number=number, repeat=5)) / number


def row_time(actx: ArrayContext, rows: int) -> float:
    """Seconds to write one row of a donated history."""
    write = actx.compile(lambda h, i, u: actx.np.at(h)[i].set(u), donate_argnames="h")
    history, row = actx.from_numpy((np.ones((rows, 2000)), np.zeros(2000)))

    def call() -> None:
        nonlocal history
        history = write(history, rows // 2, row)
        actx.wait(history)

    return best(call, 200)


def compile_time(trips: int) -> float:
    """Seconds for a loop that no cache has: its constant is new each time."""
    actx, factor = arrayctx.create_array_context(BACKEND), np.random.default_rng().random()
    f = actx.compile(
        lambda u: actx.fori_loop(0, trips, lambda _, u: u + factor * actx.np.roll(u, 1), u)
    )
    u, start = actx.from_numpy(np.ones(1000)), time.perf_counter()
    f.plan(u)
    return time.perf_counter() - start


def laplacian(xp: ModuleType, u: Array) -> Array:
    return sum(xp.roll(u, k, axis) for axis in range(u.ndim) for k in (-1, 1)) - 2 * u.ndim * u


def waves(lax: Loops, xp: ModuleType, u: Array) -> Array:
    """Leapfrog in three dimensions, with a line of receivers."""

    def step(carry: Arrays, _: None) -> tuple[Arrays, Array]:
        old, now = carry
        return (now, 2 * now - old + 0.1 * laplacian(xp, now)), now[3, 3]

    return lax.scan(step, (u, u), None, length=50)[1]


def conjugate_gradients(lax: Loops, xp: ModuleType, b: Array) -> Array:
    def step(carry: Arrays) -> Arrays:
        x, r, p, size = carry
        image = 0.01 * p - laplacian(xp, p)
        length = size / xp.sum(p * image)
        r = r - length * image
        new_size = xp.sum(r * r)
        return x + length * p, r, r + new_size / size * p, new_size

    return lax.while_loop(lambda c: c[3] > 1e-16, step, (0 * b, b, b, xp.sum(b * b)))[0]


def pendulums(lax: Loops, xp: ModuleType, angle: Array) -> Array:
    """Many trips of little work."""

    def step(_: int, carry: Arrays) -> Arrays:
        speed = carry[1] - 1e-3 * xp.sin(carry[0])
        return carry[0] + 1e-3 * speed, speed

    return lax.fori_loop(0, 100_000, step, (angle, 0 * angle))[0]


def tridiagonal(lax: Loops, xp: ModuleType, right: Array) -> Array:
    """The Thomas algorithm for (-1, 4, -1), down each column."""

    def down(carry: Arrays, row: Array) -> tuple[Arrays, Arrays]:
        factor = 1 / (4 - carry[0])
        new = factor, (row + carry[1]) * factor
        return new, new

    def up(below: Array, row: Arrays) -> Arrays:
        return (row[1] + row[0] * below,) * 2

    zeros = xp.zeros_like(right[0])
    return lax.scan(up, zeros, lax.scan(down, (zeros, zeros), right)[1], reverse=True)[1]


SOLVERS = {
    waves: (96, 96, 96),
    conjugate_gradients: (256, 256),
    pendulums: (8,),
    tridiagonal: (100, 20_000),
}


def solver_times(
    actx: ArrayContext, solver: Callable[..., Array], data: np.ndarray
) -> tuple[float, float]:
    """The seconds of a solver under ``actx.compile`` and ``jax.jit``, whose results must agree."""
    ours = actx.compile(partial(solver, actx, actx.np))
    theirs = jax.jit(partial(solver, jax.lax, jax.numpy))
    x, y = actx.from_numpy(data), jax.numpy.asarray(data)
    np.testing.assert_allclose(actx.to_numpy(ours(x)), theirs(y), rtol=1e-6, atol=1e-7)
    return best(lambda: actx.wait(ours(x))), best(lambda: theirs(y).block_until_ready())


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    actx = arrayctx.create_array_context(BACKEND)
    for rows in (50, 5000):
        print(f"one row of {rows}: {1e6 * row_time(actx, rows):.1f} us")
    for trips in (10, 10**6):
        print(f"compiling {trips} trips: {min(compile_time(trips) for _ in range(3)):.3f} s")
    for solver, shape in SOLVERS.items():
        ours, theirs = solver_times(actx, solver, np.random.default_rng(0).random(shape))
        print(
            f"{solver.__name__}: {1e3 * ours:.1f} ms, {theirs / ours:.1f} times as fast as jax.jit"
        )


if __name__ == "__main__":
    main()
