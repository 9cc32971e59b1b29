"""The decay of the Taylor-Green vortex in three dimensions, by a pseudo-spectral method.

At first its enstrophy follows the power series in time that Taylor and Green derived.
"""

import command_line
import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial import Polynomial

import arrayctx
from arrayctx import Array

REYNOLDS, DT = 100, 0.025
STEPS_PER_CALL = 10
#: The spatial axes of a vector field. Axis 0 has its three components.
SPACE = (1, 2, 3)


def series(r: float = REYNOLDS) -> Polynomial:
    """The mean square of the vorticity, up to the fourth power of the time."""
    fourth = 50 / (99 * 64) + 1835 / (9 * 16 * r**2) + 54 / r**4
    return 0.75 * Polynomial([1, -6 / r, 5 / 48 + 18 / r**2, -(5 / 3 + 36 / r**2) / r, fourth])


def solve(
    actx: arrayctx.ArrayContext, n: int, t_end: float, progress: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean squares of velocity and vorticity before each step, and the last vorticity."""
    xp, whole = actx.np, np.fft.fftfreq(n, 1 / n)
    waves = np.array(np.meshgrid(whole, whole, np.fft.rfftfreq(n, 1 / n), indexing="ij"))
    # Keeping two thirds of the modes along each axis prevents aliasing.
    k, k2, keep = actx.from_numpy((waves, (waves**2).sum(0), abs(waves).max(0) < n / 3))

    def in_space(spectrum: Array) -> Array:
        return xp.fft.irfftn(spectrum, (n, n, n), SPACE)

    def fields(u: Array) -> tuple[Array, Array]:
        """The velocity and the vorticity on the grid, given the spectrum of the velocity."""
        return in_space(u), in_space(1j * xp.cross(k, u, axis=0))

    def rate(u: Array) -> Array:
        force = keep * xp.fft.rfftn(xp.cross(*fields(u), axis=0), axes=SPACE)
        # The pressure removes the part of the force along k, which keeps the flow incompressible.
        return force - k * xp.sum(k * force, axis=0) / xp.maximum(k2, 1) - k2 * u / REYNOLDS

    def step(u: Array, _: None) -> tuple[Array, list[Array]]:
        a = rate(u)
        b = rate(u + DT / 2 * a)
        c = rate(u + DT / 2 * b)
        d = rate(u + DT * c)
        return u + DT / 6 * (a + 2 * b + 2 * c + d), [3 * xp.mean(each**2) for each in fields(u)]

    advance = actx.compile(lambda u: actx.scan(step, u, None, length=STEPS_PER_CALL))
    x, y, z = np.meshgrid(*[2 * np.pi * np.arange(n) / n] * 3, indexing="ij")
    start = np.cos(z) * np.array([np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y), 0 * z])
    u, history = actx.from_numpy(np.fft.rfftn(start, axes=SPACE)), []
    calls = max(round(t_end / (DT * STEPS_PER_CALL)), 1)
    with command_line.time_bar(calls * DT * STEPS_PER_CALL, progress) as bar:
        for _ in range(calls):
            u, squares = advance(u)
            history.append(actx.to_numpy(squares))
            bar.update(DT * STEPS_PER_CALL)
    velocity, vorticity = np.concatenate(history, axis=1)
    return velocity, vorticity, actx.to_numpy(fields(u)[1])


def series_error(vorticity: np.ndarray) -> float:
    """The greatest relative difference from the series, up to t = 0.25."""
    early = vorticity[:STEPS_PER_CALL]
    return float(abs(early / series()(DT * np.arange(len(early))) - 1).max())


def draw(velocity: np.ndarray, vorticity: np.ndarray, field: np.ndarray, path: str) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    t = DT * np.arange(len(velocity))
    left.plot(t, vorticity / REYNOLDS, label="from the vorticity")
    left.plot(
        t[::10], -np.gradient(velocity / 2, DT, edge_order=2)[::10], ".", label="from the energy"
    )
    left.plot(t[t < 3], series()(t[t < 3]) / REYNOLDS, "k--", label="Taylor and Green's series")
    left.set(title=f"dissipation at Re = {REYNOLDS}", xlabel="t")
    left.legend()
    size = np.linalg.norm(field[:, :, :, len(field[0]) // 8], axis=0)
    where = {"origin": "lower", "extent": (0, 2 * np.pi) * 2, "interpolation": "lanczos"}
    figure.colorbar(right.imshow(size.T, "magma", **where))
    right.set(title="vorticity at the end, at z = π/4", xlabel="x", ylabel="y")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = command_line.make_parser(__doc__, "taylor_green.png")
    parser.add_argument(
        "--cells", type=command_line.at_least(8), default=48, help="points per side"
    )
    parser.add_argument("--time", type=command_line.duration, default=8.0, help="when to stop")
    options = parser.parse_args()
    actx, n = command_line.make_context(parser, options.backend), options.cells

    print(f"The Taylor-Green vortex on {n} x {n} x {n} points, with {type(actx).__name__}")
    velocity, vorticity, field = solve(actx, n, options.time, progress=True)
    print(f"difference from the series: {series_error(vorticity):.1e}")
    peak = vorticity.argmax()
    print(f"greatest dissipation: {vorticity[peak] / REYNOLDS:.5f} at t = {DT * peak:.2f}")
    draw(velocity, vorticity, field, options.output)
    print(f"picture: {options.output}")


if __name__ == "__main__":
    main()
