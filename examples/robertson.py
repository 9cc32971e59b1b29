"""Robertson's stiff kinetics, for thousands of sets of rate constants at once.

The code is written for one reactor. Its implicit steps use Newton's method, with a Jacobian from
``jacfwd``, and ``vmap`` runs it for all reactors side by side.
"""

import command_line
import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

import arrayctx
from arrayctx import Array

RATES = np.array([0.04, 1e4, 3e7])
#: The concentrations at t = 40 with those rates: the usual reference for solvers of stiff
#: equations.
AT_FORTY = np.array([0.7158270687, 9.185534765e-6, 0.2841637457])
#: The times after each call: ten for each power of ten, with 40 among them.
TIMES = 40 * 10 ** (np.arange(-70, 51) / 10)
STEPS_PER_CALL, MAX_ITERATIONS = 8, 20
#: The diagonal weight of the two-stage, L-stable implicit Runge-Kutta method of order 2.
GAMMA = 1 - 0.5**0.5


def solve(actx: arrayctx.ArrayContext, rates: np.ndarray, progress: bool = False) -> np.ndarray:
    """The concentrations at each of ``TIMES``, for each row of *rates*."""
    xp = actx.np

    def production(y: Array, k: Array) -> Array:
        slow, fast = k[0] * y[0] - k[1] * y[1] * y[2], k[2] * y[1] ** 2
        return xp.stack([-slow, slow - fast, fast])

    def implicit(known: Array, guess: Array, h: float, k: Array) -> Array:
        """Solve ``y = known + h * production(y)`` by Newton's method."""

        def residual(y: Array) -> Array:
            return y - known - h * production(y, k)

        def newton(state: tuple[Array, Array]) -> tuple[Array, Array]:
            y, _ = state
            change = xp.linalg.solve(actx.jacfwd(residual)(y), residual(y))
            return y - change, xp.any(abs(change) > 1e-10 * abs(y))

        start = guess, xp.asarray(True)
        return actx.while_loop(lambda state: state[1], newton, start, max_steps=MAX_ITERATIONS)[0]

    def reactor(y: Array, k: Array, dt: float) -> Array:
        def step(_: int, y: Array) -> Array:
            stage = implicit(y, y, GAMMA * dt, k)
            return implicit(y + (1 - GAMMA) / GAMMA * (stage - y), stage, GAMMA * dt, k)

        return actx.fori_loop(0, STEPS_PER_CALL, step, y)

    advance = actx.compile(actx.vmap(reactor, in_axes=(0, 0, None)))
    y, k = actx.from_numpy((np.tile([1.0, 0, 0], (len(rates), 1)), rates))
    history = []
    for span in tqdm(np.diff(TIMES, prepend=0), disable=not progress):
        y = advance(y, k, span / STEPS_PER_CALL)
        history.append(actx.to_numpy(y))
    return np.array(history)


def scattered_rates(count: int) -> np.ndarray:
    """Robertson's own rate constants, and then random ones within a factor of two of those."""
    factors = 2 ** np.random.default_rng(0).uniform(-1, 1, (count - 1, 3))
    return np.vstack([RATES, RATES * factors])


def error_at_forty(history: np.ndarray) -> float:
    return float(abs(history[np.searchsorted(TIMES, 39.9), 0] / AT_FORTY - 1).max())


def draw(history: np.ndarray, path: str) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, scales = figure.subplots(), np.array([1, 1e4, 1])
    for name, own in zip(["A", "B, times 10,000", "C"], (history * scales).T, strict=True):
        axes.semilogx(TIMES, own[0], label=name)
        axes.fill_between(TIMES, own.min(axis=0), own.max(axis=0), alpha=0.2)
    axes.plot([40] * 3, AT_FORTY * scales, "k.", label="reference")
    axes.set(title=f"Robertson's reactions in {history.shape[1]:,} reactors", xlabel="t")
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = command_line.make_parser(__doc__, "robertson.png")
    parser.add_argument(
        "--reactors", type=command_line.at_least(1), default=10_000, help="how many to solve"
    )
    options = parser.parse_args()
    actx = command_line.make_context(parser, options.backend)

    print(f"Robertson's problem in {options.reactors:,} reactors, with {type(actx).__name__}")
    history = solve(actx, scattered_rates(options.reactors), progress=True)
    print(f"relative error at t = 40: {error_at_forty(history):.1e}")
    print(f"drift in the total: {abs(history.sum(axis=2) - 1).max():.1e}")
    draw(history, options.output)
    print(f"picture: {options.output}")


if __name__ == "__main__":
    main()
