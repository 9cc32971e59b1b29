"""Weak scaling of the distributed Euler example, with one core and one block for each rank.

Rounds interleave the rank counts. Beside each joint run, as many ranks run alone at the same time,
which shows how much of the loss comes from sharing the machine and not from communicating.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "examples"))

BATCHES, STEPS = 15, 10


def measure(backend: str, cells: int, alone: bool) -> None:
    """Print the seconds for a step of the slowest rank, in the median batch."""
    from kelvin_helmholtz import initial_state
    from kelvin_helmholtz_mpi import DistributedEuler
    from mpi4py import MPI

    from arrayctx import distributed

    world = MPI.COMM_WORLD
    actx, comm = distributed.create_array_context(backend), MPI.COMM_SELF if alone else world
    shape, dims = (comm.size * cells, cells), (comm.size, 1)
    grid = distributed.CartesianGrid(shape, comm=comm, periodic=True, dims=dims)
    step = actx.compile(DistributedEuler(actx, cells, grid).step)
    state, t = actx.wait(step(actx.from_numpy(initial_state(cells)), actx.np.zeros(()), np.inf))
    times = []
    for _ in range(BATCHES):
        world.Barrier()
        start = time.perf_counter()
        for _ in range(STEPS):
            state, t = step(state, t, np.inf)
        actx.wait(state)
        times.append(world.allreduce(time.perf_counter() - start, MPI.MAX) / STEPS)
    if world.rank == 0:
        print(statistics.median(times))


def launch(ranks: int, arguments: list[str]) -> float:
    """Run :func:`measure` on the first *ranks* cores."""
    mpiexec = shutil.which(
        "mpiexec", path=os.pathsep.join([sys.prefix + "/bin", *os.get_exec_path()])
    )
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:ranks])
    try:
        command = [mpiexec, "-n", str(ranks), sys.executable, __file__, "--child", *arguments]
        return float(subprocess.check_output(command).split()[-1])
    finally:
        os.sched_setaffinity(0, cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="lazy-opencl")
    parser.add_argument("--cells", type=int, default=512, help="on each side of a rank's block")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--alone", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        measure(options.backend, options.cells, options.alone)
        return
    if not 1 < options.ranks <= len(os.sched_getaffinity(0)):
        parser.error("--ranks must be at least 2, and at most the number of cores")

    common = ["--backend", options.backend, "--cells", str(options.cells)]
    runs = {
        "1 rank": (1, common),
        f"{options.ranks} ranks": (options.ranks, common),
        f"{options.ranks} ranks that do not communicate": (options.ranks, [*common, "--alone"]),
    }
    rounds = [[launch(*run) for run in runs.values()] for _ in range(options.rounds)]
    print("| Run | Milliseconds for a step | Efficiency | In single rounds |\n|---|---|---|---|")
    for k, name in enumerate(runs):
        ratios = [times[0] / times[k] for times in rounds]
        milliseconds = 1e3 * statistics.median(times[k] for times in rounds)
        spread = f"{min(ratios):.0%} to {max(ratios):.0%}"
        print(f"| {name} | {milliseconds:.1f} | {statistics.median(ratios):.0%} | {spread} |")


if __name__ == "__main__":
    main()
