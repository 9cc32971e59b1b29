"""Poisson's equation on the unit square by conjugate gradients, against a manufactured solution.

The whole solve is one compiled call. Now and then it calls Python, to move a progress bar.
"""

import math
from typing import NamedTuple

import command_line
import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

import arrayctx
from arrayctx import Array

#: By how many powers of ten the residual must fall.
DIGITS = 10
ITERATIONS_PER_REPORT = 10


class Iterate(NamedTuple):
    """The state of conjugate gradients. A named tuple can be the carry of a loop."""

    solution: Array
    residual: Array
    direction: Array
    #: The square of the residual's norm.
    size: Array
    steps: int


def manufactured(n: int) -> tuple[np.ndarray, np.ndarray]:
    """A function that is zero on the boundary, and minus its Laplacian, at the inner points."""
    x = np.arange(1, n) / n

    def factor(k: float) -> tuple[np.ndarray, np.ndarray]:
        sine, cosine = np.exp(x) * np.sin(k * x), np.exp(x) * np.cos(k * x)
        return sine, (1 - k**2) * sine + 2 * k * cosine

    (f, f_xx), (g, g_yy) = factor(np.pi), factor(3 * np.pi)
    return np.outer(f, g), -np.outer(f_xx, g) - np.outer(f, g_yy)


def solve(
    actx: arrayctx.ArrayContext, source: np.ndarray, progress: bool = False
) -> tuple[np.ndarray, dict[int, float]]:
    """The solution, and the relative residual after some numbers of iterations, up to the last."""
    xp, n = actx.np, len(source) + 1
    history = {0: 1.0}
    layout = "{percentage:3.0f}%|{bar}| {n:.1f} digits [{elapsed}]"
    bar = tqdm(total=DIGITS, bar_format=layout, disable=not progress)

    def report(steps: int, residual: np.ndarray) -> None:
        history[steps] = float(residual)
        bar.update(max(-math.log10(max(history[steps], 10**-DIGITS)) - bar.n, 0))

    def minus_laplacian(u: Array) -> Array:
        v = xp.pad(u, 1)
        return n**2 * (4 * u - v[2:, 1:-1] - v[:-2, 1:-1] - v[1:-1, 2:] - v[1:-1, :-2])

    def improve(old: Iterate) -> Iterate:
        image = minus_laplacian(old.direction)
        length = old.size / xp.vdot(old.direction, image)
        solution, residual = old.solution + length * old.direction, old.residual - length * image
        size = xp.vdot(residual, residual)
        direction = residual + size / old.size * old.direction
        return Iterate(solution, residual, direction, size, old.steps + 1)

    @actx.compile
    def conjugate_gradients(b: Array) -> Array:
        first = Iterate(xp.zeros_like(b), b, b, xp.vdot(b, b), 0)

        def show(now: Iterate) -> None:
            actx.host_call(report, None, now.steps, xp.sqrt(now.size / first.size))

        def step(old: Iterate) -> Iterate:
            actx.cond(old.steps % ITERATIONS_PER_REPORT == 0, show, lambda _: None, old)
            return improve(old)

        last = actx.while_loop(lambda now: now.size > 100.0**-DIGITS * first.size, step, first)
        show(last)
        return last.solution

    with bar:
        return actx.to_numpy(conjugate_gradients(actx.from_numpy(source))), history


def draw(solution: np.ndarray, error: np.ndarray, history: dict[int, float], path: str) -> None:
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    *panels, last = figure.subplots(1, 3)
    for axes, field, title in zip(panels, (solution, error), ("solution", "error"), strict=True):
        limits = {"vmin": -abs(field).max(), "vmax": abs(field).max()}
        figure.colorbar(
            axes.imshow(field.T, "RdBu_r", origin="lower", extent=(0, 1, 0, 1), **limits)
        )
        axes.set(title=title, xlabel="x", ylabel="y")
    last.semilogy(list(history), list(history.values()))
    last.set(title="relative residual", xlabel="iteration")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = command_line.make_parser(__doc__, "poisson_cg.png")
    parser.add_argument(
        "--cells", type=command_line.at_least(4), default=512, help="cells per side"
    )
    options = parser.parse_args()
    actx, n = command_line.make_context(parser, options.backend), options.cells

    print(f"Poisson's equation on {n} x {n} cells, with {type(actx).__name__}")
    truth, source = manufactured(n)
    solution, history = solve(actx, source, progress=True)
    print(f"iterations: {max(history)}")
    print(f"largest error: {abs(solution - truth).max():.2e}")
    draw(solution, solution - truth, history, options.output)
    print(f"picture: {options.output}")


if __name__ == "__main__":
    main()
