"""The constants of the manual's model of cost, measured on two ranks of ``lazy-cpu``.

mpiexec -n 2 python benchmarks/message_costs.py
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from mpi4py import MPI

from arrayctx import Array, ArrayContext, distributed

WORLD = MPI.COMM_WORLD
OTHER = 1 - WORLD.rank
TRIPS, LONG, SIDE = 200, 1 << 20, 100


class OneOfAThousand(MPI.Intracomm):
    """Pretends to be one rank among many. That is enough for compiling, which sends nothing."""

    size, rank = 1000, 555


def seconds(run: Callable[[], object], repeats: int = 7) -> float:
    """The median of some runs."""
    times = []
    for _ in range(repeats):
        WORLD.Barrier()
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def seconds_per_trip(
    actx: ArrayContext, step: Callable[[Array], Array], shape: tuple[int, ...]
) -> float:
    loop = actx.compile(lambda x: actx.fori_loop(0, TRIPS, lambda _, x: step(x), x))
    x = actx.wait(actx.np.ones(shape))
    loop(x)
    return seconds(lambda: loop(x)) / TRIPS


def main() -> None:
    if WORLD.size != 2:
        raise SystemExit("start this with mpiexec -n 2")
    actx = distributed.create_array_context("lazy-cpu", cache_limit=0)
    comms, sent, received = [WORLD.Dup() for _ in range(6)], np.ones(1), np.ones(1)
    alone = distributed.CartesianGrid((SIDE,) * 3, comm=MPI.COMM_SELF)
    many = distributed.CartesianGrid((10 * SIDE,) * 3, comm=OneOfAThousand(WORLD))

    def swaps(count: int) -> Callable[[Array], Array]:
        """Each communicator stands for a neighbour, since it gets a packet of its own."""
        ways = {"dest": OTHER, "source": OTHER}

        def step(x: Array) -> Array:
            return [distributed.sendrecv(actx, x, comm=c, **ways) for c in comms[:count]][-1]

        return step

    def stencil(grid: distributed.CartesianGrid, u: Array) -> Array:
        v = grid.with_halos(actx, u, 1)
        sides = v[2:, 1:-1, 1:-1] + v[:-2, 1:-1, 1:-1] + v[1:-1, 2:, 1:-1] + v[1:-1, :-2, 1:-1]
        return (sides + v[1:-1, 1:-1, 2:] + v[1:-1, 1:-1, :-2]) / 6

    def plain() -> None:
        for _ in range(TRIPS):
            WORLD.Sendrecv(sent, OTHER, 0, received, OTHER)

    one, six = (seconds_per_trip(actx, swaps(count), (1,)) for count in (1, 6))
    block = actx.wait(actx.np.ones((SIDE,) * 3))
    rows = {
        "MPI's own exchange of 8 bytes": seconds(plain) / TRIPS,
        "A stage with one neighbour": one,
        "Each further neighbour": (six - one) / 5,
        "Each megabyte, both ways": (seconds_per_trip(actx, swaps(1), (LONG // 8,)) - one)
        * 1e6
        / LONG,
        f"A 7-point stencil on {SIDE}^3 cells": seconds_per_trip(
            actx, partial(stencil, alone), block.shape
        ),
        "Compiling it for one rank": seconds(lambda: actx.compile(stencil).plan(alone, block), 1),
        "Compiling it for one of 1,000": seconds(
            lambda: actx.compile(stencil).plan(many, block), 1
        ),
    }
    if WORLD.rank == 0:
        print("| Constant | Milliseconds |\n|---|---|")
        print(*(f"| {name} | {1e3 * value:,.3f} |" for name, value in rows.items()), sep="\n")


if __name__ == "__main__":
    main()
