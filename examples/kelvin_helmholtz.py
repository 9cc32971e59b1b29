"""The Kelvin-Helmholtz instability on a periodic square, with the scheme in euler.py."""

import argparse

import command_line
import numpy as np
from euler import GAMMA, Euler, Fields, advance
from matplotlib.figure import Figure

import arrayctx


def initial_state(n: int) -> tuple[np.ndarray, ...]:
    """Density, two momenta and energy of a dense band that slides through a light gas."""
    centres = (np.arange(n) + 0.5) / n
    x, y = np.meshgrid(centres, centres, indexing="ij")
    band = 0.5 * (np.tanh((y - 0.25) / 0.01) - np.tanh((y - 0.75) / 0.01))
    rho, u = 1 + band, band - 0.5
    v = 0.02 * np.sin(4 * np.pi * x) * np.exp(-(((abs(y - 0.5) - 0.25) / 0.05) ** 2))
    return rho, rho * u, rho * v, 2.5 / (GAMMA - 1) + 0.5 * rho * (u**2 + v**2)


def solve(
    actx: arrayctx.ArrayContext, n: int, t_end: float, progress: bool = False
) -> tuple[Fields, float]:
    """The state at ``t_end`` on the host, and the seconds that each step took."""
    state, seconds = advance(Euler(actx, n), actx.from_numpy(initial_state(n)), t_end, progress)
    return actx.to_numpy(state), seconds


def report(density: np.ndarray, t_end: float, path: str) -> None:
    drift = density.sum() / initial_state(len(density))[0].sum() - 1
    print(f"drift in mass: {drift:.1e} (relative)")
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(density.T, origin="lower", extent=(0, 1, 0, 1), cmap="RdBu_r")
    axes.set(title=f"Kelvin-Helmholtz instability at t = {t_end:g}", xlabel="x", ylabel="y")
    figure.colorbar(image, label="density")
    figure.savefig(path, dpi=130)
    print(f"picture:       {path}")


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = command_line.make_parser(description, "kelvin_helmholtz.png")
    parser.add_argument(
        "--cells", type=command_line.at_least(4), default=384, help="cells per side"
    )
    parser.add_argument("--time", type=command_line.duration, default=1.5, help="when to stop")
    return parser


def main() -> None:
    parser = make_parser(__doc__)
    options = parser.parse_args()
    n, t_end = options.cells, options.time
    actx = command_line.make_context(parser, options.backend)

    print(f"Kelvin-Helmholtz on {n} x {n} cells, with {type(actx).__name__}")
    print(f"device:        {actx.device_name}")
    (density, *_), seconds = solve(actx, n, t_end, progress=True)
    comparison = ""
    if not isinstance(actx, arrayctx.NumpyArrayContext):
        _, slow = solve(arrayctx.create_array_context("numpy"), n, min(t_end, 0.5 / n))
        comparison = f"; NumPy takes {1e3 * slow:.2f} ms, {slow / seconds:.1f} times as long"
    print(f"time per step: {1e3 * seconds:.2f} ms{comparison}")
    report(density, t_end, options.output)


if __name__ == "__main__":
    main()
