"""Waveform inversion: finds a hidden lens from the sound that passes through it.

A ring of sources and receivers surrounds the lens. ``vmap`` fires all the sources, ``grad`` runs
the wave equation backwards for the misfit's gradient, and ``jvp`` gives the length of each step.
"""

import command_line
import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

import arrayctx
from arrayctx import Array

SOURCES, RECEIVERS = 8, 48
#: The radius of the ring on the unit square, and that within which the speed is unknown.
RING, UNKNOWN = 0.35, 0.28
#: How long the receivers listen, and the pulse's frequency. The speed around the lens is 1.
DURATION, FREQUENCY = 1.3, 4.5


def distances(n: int, x: float = 0.5, y: float = 0.5, stretch: float = 1) -> np.ndarray:
    """The distance of each cell's centre from the point (x, y), stretched along x."""
    centres = (np.arange(n) + 0.5) / n
    return np.hypot((centres[:, None] - x) * stretch, centres - y)


def lens(n: int) -> np.ndarray:
    """The speed of sound that is to be found."""
    return 1 - 0.15 * np.exp(-((distances(n, 0.54, 0.47, 1.5) / 0.15) ** 4))


class Survey:
    """The wave equation on *n* by *n* cells, with a sponge at the edge."""

    def __init__(self, actx: arrayctx.ArrayContext, n: int) -> None:
        def ring(count: int) -> tuple[Array, Array]:
            angles = 2 * np.pi * np.arange(count) / count
            cells = (n * (0.5 + RING * np.array([np.cos(angles), np.sin(angles)]))).astype(int)
            return actx.from_numpy(tuple(cells))

        dt = 0.5 / n
        phase = (np.pi * (FREQUENCY * np.arange(0, DURATION, dt) - 1)) ** 2
        depth = np.maximum(distances(n) - RING - 0.03, 0)
        self.actx, self.sources, self.receivers = actx, ring(SOURCES), ring(RECEIVERS)
        self.pulse = actx.from_numpy((1 - 2 * phase) * np.exp(-phase))
        self.sponge = actx.from_numpy(np.exp(-1500 * dt * depth**2))

    def record(self, speed: Array) -> Array:
        """What each receiver hears of each source, at each time."""
        actx, xp = self.actx, self.actx.np

        def shot(i: Array, j: Array) -> Array:
            source = xp.at(xp.zeros_like(speed))[i, j].set(1)

            def advance(
                state: tuple[Array, Array], push: Array
            ) -> tuple[tuple[Array, Array], Array]:
                old, now = state
                laplace = sum(xp.roll(now, by, axis) for axis in (0, 1) for by in (1, -1)) - 4 * now
                new = 2 * now - self.sponge * old + (speed / 2) ** 2 * laplace + push * source
                return (now, self.sponge * new), now[self.receivers]

            return actx.scan(advance, (xp.zeros_like(speed),) * 2, self.pulse)[1]

        return actx.vmap(shot)(*self.sources)


def solve(
    actx: arrayctx.ArrayContext, n: int, iterations: int, progress: bool = False
) -> tuple[np.ndarray, list[float]]:
    """The speed that nonlinear conjugate gradients find, and the misfit before each iteration."""
    xp, survey = actx.np, Survey(actx, n)
    observed = actx.compile(survey.record)(actx.from_numpy(lens(n)))
    inside = actx.from_numpy(distances(n) < UNKNOWN)

    def misfit(speed: Array) -> Array:
        return xp.sum((survey.record(speed) - observed) ** 2) / 2

    @actx.compile
    def improve(speed: Array, direction: Array, old: Array) -> tuple[Array, ...]:
        value, gradient = actx.value_and_grad(misfit)(speed)
        gradient = inside * gradient
        direction = xp.vdot(gradient, gradient - old) / xp.vdot(old, old) * direction - gradient
        _, change = actx.jvp(survey.record, (speed,), (direction,))
        length = -xp.vdot(gradient, direction) / xp.vdot(change, change)
        return value, speed + length * direction, direction, gradient

    state, history = (xp.ones((n, n)), xp.zeros((n, n)), xp.ones((n, n))), []
    for _ in tqdm(range(iterations), disable=not progress):
        value, *state = improve(*state)
        history.append(float(value))
    return actx.to_numpy(state[0]), history


def relative_error(speed: np.ndarray) -> float:
    """The error of *speed*, relative to that of the first guess, which has no lens."""
    truth = lens(len(speed))
    return float(np.linalg.norm(speed - truth) / np.linalg.norm(1 - truth))


def draw(speed: np.ndarray, history: list[float], path: str) -> None:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    *panels, last = figure.subplots(1, 3)
    angles = 2 * np.pi * np.arange(RECEIVERS) / RECEIVERS
    x, y = 0.5 + RING * np.array([np.cos(angles), np.sin(angles)])
    for axes, field, title in zip(
        panels, (lens(len(speed)), speed), ("hidden", "found"), strict=True
    ):
        image = axes.imshow(
            field.T, "RdBu_r", origin="lower", extent=(0, 1, 0, 1), clim=(0.83, 1.17)
        )
        axes.plot(x, y, "k.", markersize=3)
        axes.plot(x[:: RECEIVERS // SOURCES], y[:: RECEIVERS // SOURCES], "r*", markersize=9)
        axes.set(title=title, xlabel="x", ylabel="y")
    figure.colorbar(image, label="speed of sound")
    last.semilogy(np.divide(history, history[0]))
    last.set(title="relative misfit", xlabel="iteration")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = command_line.make_parser(__doc__, "waveform_inversion.png")
    parser.add_argument(
        "--cells", type=command_line.at_least(16), default=96, help="cells per side"
    )
    parser.add_argument(
        "--iterations", type=command_line.at_least(1), default=30, help="of conjugate gradients"
    )
    options = parser.parse_args()
    actx, n = command_line.make_context(parser, options.backend), options.cells

    print(f"Waveform inversion on {n} x {n} cells, with {type(actx).__name__}")
    speed, history = solve(actx, n, options.iterations, progress=True)
    print(f"misfit: {history[-1] / history[0]:.1e} of the first")
    print(f"error in the lens: {relative_error(speed):.1%}")
    draw(speed, history, options.output)
    print(f"picture: {options.output}")


if __name__ == "__main__":
    main()
