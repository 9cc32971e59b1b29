"""The Kelvin-Helmholtz instability: 2D compressible Euler on a periodic square.

Finite volumes with limited linear slopes, the HLLC flux and Heun's method. The solver is written
once against an array context. It has no tags and no hints.
"""

import argparse
import time
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

import arrayctx
from arrayctx import Array

Fields = Sequence[Array]

GAMMA = 1.4
CFL = 0.8


def initial_state(n: int) -> tuple[np.ndarray, ...]:
    """Density, two momenta and energy of a dense band that slides through a light gas."""
    centres = (np.arange(n) + 0.5) / n
    x, y = np.meshgrid(centres, centres, indexing="ij")
    band = 0.5 * (np.tanh((y - 0.25) / 0.01) - np.tanh((y - 0.75) / 0.01))
    rho, u = 1 + band, band - 0.5
    v = 0.02 * np.sin(4 * np.pi * x) * np.exp(-(((abs(y - 0.5) - 0.25) / 0.05) ** 2))
    return rho, rho * u, rho * v, 2.5 / (GAMMA - 1) + 0.5 * rho * (u**2 + v**2)


def make_step(
    actx: arrayctx.ArrayContext, n: int
) -> Callable[[Fields, Array, float], tuple[Fields, Array]]:
    """The function that advances a state by one stable time step, but not beyond ``t_end``."""
    xp = actx.np

    def primitives(state: Fields) -> Fields:
        rho, mx, my, energy = state
        u, v = mx / rho, my / rho
        return rho, u, v, (GAMMA - 1) * (energy - 0.5 * (mx * u + my * v))

    def half_slope(a: Array, axis: int) -> Array:
        """Half of the monotonised central slope."""
        back, ahead = a - xp.roll(a, 1, axis), xp.roll(a, -1, axis) - a
        size = xp.minimum(xp.minimum(abs(back), abs(ahead)), 0.25 * abs(back + ahead))
        return xp.where(back * ahead > 0, xp.copysign(size, back), 0.0)

    def hllc(left: Fields, right: Fields) -> Fields:
        """The flux between two states of (density, normal and tangential speed, pressure)."""
        (rho_l, u_l, _, p_l), (rho_r, u_r, _, p_r) = left, right
        sound = xp.sqrt(GAMMA * xp.maximum(p_l, p_r) / xp.minimum(rho_l, rho_r))
        s_l, s_r = xp.minimum(u_l, u_r) - sound, xp.maximum(u_l, u_r) + sound
        m_l, m_r = rho_l * (s_l - u_l), rho_r * (s_r - u_r)
        contact = (p_r - p_l + m_l * u_l - m_r * u_r) / (m_l - m_r)

        # Only the side from which the contact comes matters.
        rho, u, v, p, s, m = (
            xp.where(contact > 0, a, b)
            for a, b in zip((*left, s_l, m_l), (*right, s_r, m_r), strict=True)
        )
        energy = p / (GAMMA - 1) + 0.5 * rho * (u * u + v * v)
        weight = xp.where(s * contact > 0, 0.0, s * (contact - u) / (s - contact))
        mass = rho * (u + weight)
        work = weight * (energy + p + m * contact)
        return mass, rho * u * u + p + weight * rho * s, mass * v, (energy + p) * u + work

    def rates(state: Fields) -> Fields:
        rho, u, v, p = primitives(state)
        total = [0.0] * 4
        for axis, order in enumerate([(0, 1, 2, 3), (0, 2, 1, 3)]):
            fields = [(rho, u, v, p)[k] for k in order]
            slopes = [half_slope(a, axis) for a in fields]
            left = [a + s for a, s in zip(fields, slopes, strict=True)]
            right = [xp.roll(a - s, -1, axis) for a, s in zip(fields, slopes, strict=True)]
            for k, flux in zip(order, hllc(left, right), strict=True):
                total[k] = total[k] + n * (xp.roll(flux, 1, axis) - flux)
        return total

    def step(state: Fields, t: Array, t_end: float) -> tuple[Fields, Array]:
        rho, u, v, p = primitives(state)
        fastest = xp.max(abs(u) + abs(v) + 2 * xp.sqrt(GAMMA * p / rho))
        dt = xp.minimum(CFL / (n * fastest), t_end - t)
        ahead = [a + dt * rate for a, rate in zip(state, rates(state), strict=True)]
        stages = zip(state, ahead, rates(ahead), strict=True)
        return tuple(0.5 * (a + b + dt * rate) for a, b, rate in stages), t + dt

    return actx.compile(step)


def solve(
    actx: arrayctx.ArrayContext, n: int, t_end: float, progress: bool = False
) -> tuple[Sequence[np.ndarray], float]:
    """The state at ``t_end`` on the host, and the seconds that each step took."""
    step = make_step(actx, n)
    state, t = actx.from_numpy(initial_state(n)), actx.np.zeros(())
    state, t = actx.wait(step(state, t, t_end))  # The first call compiles.
    steps, start = 0, time.perf_counter()
    layout = "{percentage:3.0f}%|{bar}| t = {n:.2f} [{elapsed}<{remaining}]"
    with tqdm(total=t_end, bar_format=layout, disable=not progress, mininterval=0.5) as bar:
        while steps == 0 or float(t) < t_end:
            for _ in range(5):
                state, t = step(state, t, t_end)
            steps += 5
            bar.update(min(float(t), t_end) - bar.n)
    return actx.to_numpy(state), (time.perf_counter() - start) / steps


def draw(density: np.ndarray, title: str, path: str) -> None:
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(density.T, origin="lower", extent=(0, 1, 0, 1), cmap="RdBu_r")
    axes.set(title=title, xlabel="x", ylabel="y")
    figure.colorbar(image, label="density")
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", help="an array context's name; by default the fastest")
    parser.add_argument("--cells", type=int, default=384, help="cells along each side")
    parser.add_argument("--time", type=float, default=1.5, help="when to stop")
    parser.add_argument("--output", default="kelvin_helmholtz.png", help="the picture to write")
    options = parser.parse_args()
    n, t_end = options.cells, options.time
    if n < 4 or not t_end > 0:
        parser.error("--cells must be at least 4, and --time positive")
    try:
        actx = arrayctx.create_array_context(options.backend)
    except (ValueError, arrayctx.BackendUnavailableError) as error:
        parser.error(str(error))

    print(f"Kelvin-Helmholtz on {n} x {n} cells, with {type(actx).__name__}")
    print(f"device:        {actx.device_name}")
    (density, *_), seconds = solve(actx, n, t_end, progress=True)
    _, numpy_seconds = solve(arrayctx.create_array_context("numpy"), n, min(t_end, 0.5 / n))
    print(
        f"time per step: {1e3 * seconds:.2f} ms; NumPy takes {1e3 * numpy_seconds:.2f} ms, "
        f"{numpy_seconds / seconds:.1f} times as long"
    )
    print(f"drift in mass: {density.sum() / initial_state(n)[0].sum() - 1:.1e} (relative)")
    draw(density, f"Kelvin-Helmholtz instability at t = {t_end:g}", options.output)
    print(f"picture:       {options.output}")


if __name__ == "__main__":
    main()
