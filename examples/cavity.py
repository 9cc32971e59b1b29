"""The lid-driven cavity at a Reynolds number of 100, as an ordinary NumPy script.

Only the decorator on ``advance`` is arrayctx's. The result is compared with Table I of Ghia, Ghia
and Shin, Journal of Computational Physics 48 (1982).
"""

import time

import command_line
import numpy as np
from matplotlib.figure import Figure

import arrayctx

REYNOLDS, T_END, STEPS_PER_CALL = 100, 25, 100
#: That table: the horizontal speed on the vertical centre line, by the row of a grid of 128 cells.
GHIA = {
    7: -0.03717, 8: -0.04192, 9: -0.04775, 13: -0.06434, 22: -0.10150,
    36: -0.15662, 58: -0.21090, 64: -0.20581, 79: -0.13641, 94: 0.00332,
    109: 0.23151, 122: 0.68717, 123: 0.73722, 124: 0.78871, 125: 0.84123,
}  # fmt: skip
HEIGHTS, SPEEDS = np.array(list(GHIA)) / 128, np.array(list(GHIA.values()))


def neighbours(a: np.ndarray) -> np.ndarray:
    return a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]


@arrayctx.jit
def advance(stream: np.ndarray, vorticity: np.ndarray, dt: float) -> None:
    """Take time steps towards the steady flow, in place.

    Each step makes one Jacobi sweep on the stream function, sets the vorticity on the walls, and
    advances the vorticity inside.
    """
    h = 1 / (len(stream) - 1)
    inner = vorticity[1:-1, 1:-1]
    for _ in range(STEPS_PER_CALL):
        stream[1:-1, 1:-1] = (neighbours(stream) + h**2 * inner) / 4
        vorticity[0, :] = -2 * stream[1, :] / h**2
        vorticity[-1, :] = -2 * stream[-2, :] / h**2
        vorticity[:, 0] = -2 * stream[:, 1] / h**2
        vorticity[:, -1] = -2 * (stream[:, -2] + h) / h**2
        u, v = stream[1:-1, 2:] - stream[1:-1, :-2], stream[:-2, 1:-1] - stream[2:, 1:-1]
        advection = u * (vorticity[2:, 1:-1] - vorticity[:-2, 1:-1])
        advection += v * (vorticity[1:-1, 2:] - vorticity[1:-1, :-2])
        inner += dt / h**2 * ((neighbours(vorticity) - 4 * inner) / REYNOLDS - advection / 4)


def time_step(n: int) -> float:
    return min(0.1 * REYNOLDS / n**2, 0.5 / REYNOLDS)


def solve(n: int, progress: bool = False) -> np.ndarray:
    """The steady stream function on *n* by *n* cells."""
    stream, vorticity, dt = np.zeros((n + 1, n + 1)), np.zeros((n + 1, n + 1)), time_step(n)
    calls = round(T_END / (dt * STEPS_PER_CALL))
    with command_line.time_bar(T_END, progress) as bar:
        for call in range(calls):
            advance(stream, vorticity, dt)
            bar.update(T_END * (call + 1) / calls - bar.n)
    return stream


def centre_line(stream: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Heights, and the horizontal speeds there."""
    n = len(stream) - 1
    middle = (stream[n // 2] + stream[(n + 1) // 2]) / 2
    return np.r_[0, (np.arange(n) + 0.5) / n, 1], np.r_[0, n * np.diff(middle), 1]


def largest_error(stream: np.ndarray) -> float:
    return float(abs(np.interp(HEIGHTS, *centre_line(stream)) - SPEEDS).max())


def speed_up(stream: np.ndarray) -> float:
    """How many times as long a call takes without the decorator."""
    seconds = []
    for function in (advance.__wrapped__, advance):
        arrays, start = (stream.copy(), np.zeros_like(stream)), time.perf_counter()
        function(*arrays, time_step(len(stream) - 1))
        seconds.append(time.perf_counter() - start)
    return seconds[0] / seconds[1]


def draw(stream: np.ndarray, path: str) -> None:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    x = np.linspace(0, 1, len(stream))
    levels = [*np.linspace(-0.1, -0.01, 10), -1e-3, -1e-5, 1e-7, 1e-6, 1e-5]
    left.contour(x, x, stream.T, levels, colors="C0", linestyles="solid", linewidths=1)
    left.set(title="streamlines", xlabel="x", ylabel="y", aspect="equal")
    right.plot(*centre_line(stream)[::-1], label="this script")
    right.plot(SPEEDS, HEIGHTS, "ko", markersize=4, label="Ghia, Ghia and Shin")
    right.set(title="horizontal speed at x = 1/2", xlabel="u", ylim=(0, 1))
    right.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = command_line.make_parser(__doc__, "cavity.png", has_context=False)
    parser.add_argument(
        "--cells", type=command_line.at_least(16), default=128, help="cells per side"
    )
    options = parser.parse_args()

    print(f"The lid-driven cavity on {options.cells} x {options.cells} cells")
    stream = solve(options.cells, progress=True)
    print(f"largest difference from the table: {largest_error(stream):.4f}")
    print(f"NumPy takes {speed_up(stream):.1f} times as long")
    draw(stream, options.output)
    print(f"picture: {options.output}")


if __name__ == "__main__":
    main()
