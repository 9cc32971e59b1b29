"""Weak scaling of the distributed Euler example, with one core and one block for each rank.

mpiexec -n 2 python benchmarks/weak_scaling.py

Each round times one rank by itself while the others sleep, then all ranks on one grid, and then all
on grids of their own. The last shows what is lost by sharing the machine and not by communicating.
The ranks take turns at running alone, and ratios are taken within a round.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from mpi4py import MPI

from arrayctx import ArrayContext, distributed

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from kelvin_helmholtz import initial_state
from kelvin_helmholtz_mpi import DistributedEuler

STEPS = 10
WORLD = MPI.COMM_WORLD


def stepper(actx: ArrayContext, comm: MPI.Comm, cells: int) -> Callable[[], None]:
    """A function that takes some steps, on a row of square blocks."""
    shape, dims = (comm.size * cells, cells), (comm.size, 1)
    grid = distributed.CartesianGrid(shape, comm=comm, periodic=True, dims=dims)
    step = actx.compile(DistributedEuler(actx, cells, grid).step)
    start = actx.from_numpy((initial_state(cells), np.zeros(())))

    def run() -> None:
        state = start
        for _ in range(STEPS):
            state = step(*state, np.inf)
        actx.wait(state)

    run()
    return run


def seconds_for_a_step(run: Callable[[], None] | None) -> float:
    """The seconds for a step on the slowest rank. A rank without a *run* sleeps meanwhile."""
    WORLD.Barrier()
    start = time.perf_counter()
    if run is not None:
        run()
    own, everyone_is_done = time.perf_counter() - start, WORLD.Ibarrier()
    while not everyone_is_done.Test():
        time.sleep(0.005)
    return WORLD.allreduce(own, MPI.MAX) / STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="lazy-cpu")
    parser.add_argument("--cells", type=int, default=512, help="on each side of a rank's block")
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if not 1 < WORLD.size <= os.cpu_count():
        parser.error("start this with mpiexec, on at least two ranks and at most one for each core")
    os.sched_setaffinity(0, [cores[WORLD.rank % len(cores)]])

    actx = distributed.create_array_context(options.backend)
    alone, together = (stepper(actx, comm, options.cells) for comm in (MPI.COMM_SELF, WORLD))
    rounds = []
    for k in range(options.rounds):
        runs = alone if k % WORLD.size == WORLD.rank else None, together, alone
        rounds.append([seconds_for_a_step(run) for run in runs])

    if WORLD.rank == 0:
        print("| Run | Milliseconds for a step | Efficiency | Its quartiles |\n|---|---|---|---|")
        names = "1 rank", f"{WORLD.size} ranks", f"{WORLD.size} ranks that do not communicate"
        for k, name in enumerate(names):
            low, median, high = statistics.quantiles(times[0] / times[k] for times in rounds)
            milliseconds = 1e3 * statistics.median(times[k] for times in rounds)
            efficiency = f"{median:.0%} | {low:.0%} to {high:.0%}" if k else " | "
            print(f"| {name} | {milliseconds:.1f} | {efficiency} |")


if __name__ == "__main__":
    main()
