"""The Kelvin-Helmholtz demo on any number of MPI ranks.

mpiexec -n 4 python examples/kelvin_helmholtz_mpi.py
"""

from dataclasses import dataclass

import command_line
from euler import REACH, Euler, Fields, advance
from kelvin_helmholtz import initial_state, make_parser, report
from mpi4py import MPI

from arrayctx import Array, ArrayContext, distributed


@dataclass
class DistributedEuler(Euler):
    """The same scheme on one block of a grid. Only these two methods communicate."""

    grid: distributed.CartesianGrid

    def fastest_wave(self, state: Fields) -> Array:
        own = super().fastest_wave(state)
        return distributed.allreduce(self.actx, own, "max", comm=self.grid.comm)

    def rates(self, state: Fields) -> Fields:
        # The scheme's rolls wrap around the grown block, which spoils only the halo's rates.
        grown = self.grid.with_halos(self.actx, state, REACH)
        return [rate[REACH:-REACH, REACH:-REACH] for rate in super().rates(grown)]


def solve(
    actx: ArrayContext, comm: MPI.Comm, n: int, t_end: float, progress: bool = False
) -> tuple[Fields | None, float]:
    """The whole state at ``t_end`` on rank 0, and the seconds that each step took."""
    grid = distributed.CartesianGrid((n, n), comm=comm, periodic=True)
    state = grid.split(actx, initial_state(n))
    state, seconds = advance(DistributedEuler(actx, n, grid), state, t_end, progress)
    return grid.gather(actx, state), seconds


def main() -> None:
    parser, comm = make_parser(__doc__), MPI.COMM_WORLD
    options = parser.parse_args()
    n, t_end = options.cells, options.time
    actx = command_line.make_context(parser, options.backend, distributed.create_array_context)

    if comm.rank == 0:
        print(f"Kelvin-Helmholtz on {n} x {n} cells, with {comm.size} x {type(actx).__name__}")
        print(f"device:        {actx.device_name}")
    state, seconds = solve(actx, comm, n, t_end, progress=comm.rank == 0)
    if state is not None:
        print(f"time per step: {1e3 * seconds:.2f} ms")
        report(state[0], t_end, options.output)


if __name__ == "__main__":
    main()
