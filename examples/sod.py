"""Sod's shock tube with the scheme in euler.py, beside its exact solution."""

import command_line
import numpy as np
from euler import GAMMA, REACH, Euler, Fields, advance, primitives
from matplotlib.figure import Figure

import arrayctx

#: The density and the pressure of the gas at rest on each side of x = 0.5.
LEFT, RIGHT = (1.0, 1.0), (0.125, 0.1)
T_END = 0.2


class ShockTube(Euler):
    """One row of cells, with ends that let waves out."""

    def rates(self, state: Fields) -> Fields:
        grown = [self.actx.np.pad(a, [(REACH, REACH), (0, 0)], "edge") for a in state]
        return [rate[REACH:-REACH] for rate in super().rates(grown)]


def centres(n: int) -> np.ndarray:
    return (np.arange(n) + 0.5) / n


def solve(actx: arrayctx.ArrayContext, n: int, progress: bool = False) -> np.ndarray:
    """The density, the speed and the pressure in *n* cells."""
    rho, p = np.where(centres(n)[:, None] < 0.5, LEFT, RIGHT).T[..., None]
    state = actx.from_numpy((rho, 0 * rho, 0 * rho, p / (GAMMA - 1)))
    state, _ = advance(ShockTube(actx, n), state, T_END, progress)
    rho, u, _, p = primitives(actx.to_numpy(state))
    return np.array([rho, u, p])[..., 0]


def middle_state() -> tuple[float, float]:
    """The pressure and the speed at which the rarefaction and the shock agree, by bisection."""
    (rho_l, p_l), (rho_r, p_r), g = LEFT, RIGHT, GAMMA
    low, high = p_r, p_l
    for _ in range(60):
        p = (low + high) / 2
        fan = 2 * np.sqrt(g * p_l / rho_l) / (g - 1) * (1 - (p / p_l) ** ((g - 1) / (2 * g)))
        shock = (p - p_r) * np.sqrt(2 / (rho_r * ((g + 1) * p + (g - 1) * p_r)))
        low, high = (p, high) if fan > shock else (low, p)
    return p, shock


def exact(x: np.ndarray) -> np.ndarray:
    """The density, the speed and the pressure at the points *x*."""
    (rho_l, p_l), (rho_r, p_r), g = LEFT, RIGHT, GAMMA
    (p_middle, u_middle), ray = middle_state(), (x - 0.5) / T_END

    # Left of the contact the entropy is constant, so all follows from the speed.
    sound = np.sqrt(g * p_l / rho_l)
    u = np.clip(2 / (g + 1) * (sound + ray), 0, u_middle)
    rho = rho_l * (1 - (g - 1) / 2 * u / sound) ** (2 / (g - 1))
    expanded = np.array([rho, u, p_l * (rho / rho_l) ** g])

    rho_shocked = (
        rho_r * ((g + 1) * p_middle + (g - 1) * p_r) / ((g - 1) * p_middle + (g + 1) * p_r)
    )
    shock_speed = u_middle * rho_shocked / (rho_shocked - rho_r)
    shocked, at_rest = np.array([[rho_shocked, u_middle, p_middle], [rho_r, 0, p_r]])[..., None]
    return np.where(ray < u_middle, expanded, np.where(ray < shock_speed, shocked, at_rest))


def mean_errors(solution: np.ndarray) -> np.ndarray:
    return abs(solution - exact(centres(solution.shape[1]))).mean(axis=1)


def draw(solution: np.ndarray, path: str) -> None:
    figure, fine = Figure(figsize=(11, 3.6), layout="constrained"), centres(2000)
    panels = zip(figure.subplots(1, 3), solution, exact(fine), strict=True)
    for (axes, computed, truth), name in zip(panels, ["density", "speed", "pressure"], strict=True):
        axes.plot(fine, truth, color="black", linewidth=1, label="exact")
        axes.plot(centres(len(computed)), computed, ".", markersize=3, label="computed")
        axes.set(xlabel="x", title=name)
    axes.legend()
    figure.suptitle(f"Sod's shock tube at t = {T_END}")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = command_line.make_parser(__doc__, "sod.png")
    parser.add_argument(
        "--cells", type=command_line.at_least(4), default=400, help="cells along the tube"
    )
    options = parser.parse_args()
    actx = command_line.make_context(parser, options.backend)

    print(f"Sod's shock tube on {options.cells} cells, with {type(actx).__name__}")
    solution = solve(actx, options.cells, progress=True)
    print(
        "mean errors: density {:.1e}, speed {:.1e}, pressure {:.1e}".format(*mean_errors(solution))
    )
    draw(solution, options.output)
    print(f"picture: {options.output}")


if __name__ == "__main__":
    main()
