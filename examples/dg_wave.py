"""Sound waves by a nodal discontinuous Galerkin method, and its order of convergence.

The periodic unit square has square elements with Gauss-Lobatto nodes, upwind fluxes, and the
classical Runge-Kutta method. A field has the axes (element x, element y, node x, node y).
"""

import math
from dataclasses import dataclass

import command_line
import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial import legendre

import arrayctx
from arrayctx import Array

T_END = 0.3


@arrayctx.with_container_arithmetic(bcasts_across_obj_array=True, rel_comparison=True)
@arrayctx.dataclass_array_container
@dataclass(frozen=True)
class State:
    """With these decorators, states add, scale, and pass through ``actx`` like arrays."""

    pressure: Array
    velocity: tuple[Array, Array]

    __array_ufunc__ = None


class Discretisation:
    """A mesh of *elements* by *elements* squares, with polynomials of *degree* on each."""

    def __init__(self, actx: arrayctx.ArrayContext, elements: int, degree: int) -> None:
        self.actx, self.size, self.degree = actx, 1 / elements, degree
        highest = legendre.Legendre.basis(degree)
        nodes = np.concatenate([[-1], highest.deriv().roots(), [1]])
        weights = self.size / (degree * (degree + 1) * highest(nodes) ** 2)
        slopes = legendre.legvander(nodes, degree - 1) @ legendre.legder(np.eye(degree + 1))
        derivative = 2 / self.size * slopes @ np.linalg.inv(legendre.legvander(nodes, degree))

        along = self.size * (np.arange(elements)[:, None] + (nodes + 1) / 2)
        self.x, self.y = np.broadcast_arrays(along[:, None, :, None], along[None, :, None, :])
        self.weights = np.outer(weights, weights)
        self._derivative = actx.from_numpy(derivative)
        #: These spread a value on an element's first face, or on its last, over its nodes.
        self._lifts = actx.from_numpy(tuple(np.eye(degree + 1)[[0, -1]] / weights))

    def step(self, state: State, dt: float) -> State:
        k1 = self.rate(state)
        k2 = self.rate(state + dt / 2 * k1)
        k3 = self.rate(state + dt / 2 * k2)
        k4 = self.rate(state + dt * k3)
        return state + dt / 6 * (k1 + 2 * (k2 + k3) + k4)

    def rate(self, state: State) -> State:
        p, (u, v) = state.pressure, state.velocity
        p_x, u_x = self._rates_along_y(_mirrored(p), _mirrored(u))
        p_y, v_y = self._rates_along_y(p, v)
        return State(_mirrored(p_x) + p_y, (_mirrored(u_x), v_y))

    def _rates_along_y(self, p: Array, v: Array) -> tuple[Array, Array]:
        """For p_t + v_y = 0 and v_t + p_y = 0, in which p + v moves up and p - v down."""
        xp, (first, last) = self.actx.np, self._lifts
        up, down = p + v, p - v
        from_below = (xp.roll(up[..., -1:], 1, axis=1) - up[..., :1]) / 2 * first
        from_above = (xp.roll(down[..., :1], -1, axis=1) - down[..., -1:]) / 2 * last
        p_slope, v_slope = (xp.einsum("jk,abik->abij", self._derivative, a) for a in (p, v))
        return from_below + from_above - v_slope, from_below - from_above - p_slope

    def plane_wave(self, t: float) -> State:
        """An exact solution, in NumPy arrays."""
        wave = np.sin(2 * np.pi * (self.x + 2 * self.y - math.sqrt(5) * t))
        return State(wave, (wave / math.sqrt(5), 2 * wave / math.sqrt(5)))


def _mirrored(field: Array) -> Array:
    """*field* with x and y exchanged, so that the code for y serves x too."""
    return field.transpose(1, 0, 3, 2)


def solve(mesh: Discretisation, progress: bool = False) -> tuple[State, float]:
    """The state at the end, on the host, and the L2 norm of its pressure's error."""
    actx = mesh.actx
    steps = math.ceil(T_END * 2 * (mesh.degree + 1) ** 2 / mesh.size)
    step, state = actx.compile(mesh.step), actx.from_numpy(mesh.plane_wave(0))
    with command_line.time_bar(T_END, progress) as bar:
        for done in range(1, steps + 1):
            state = step(state, T_END / steps)
            bar.update(done / steps * T_END - bar.n)
    state = actx.to_numpy(state)
    error = (state - mesh.plane_wave(T_END)).pressure
    return state, math.sqrt((mesh.weights * error**2).sum())


def draw(mesh: Discretisation, state: State, errors: dict[int, float], path: str) -> None:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    side = math.isqrt(mesh.x.size)
    x, y, p = (
        a.transpose(0, 2, 1, 3).reshape(side, side) for a in (mesh.x, mesh.y, state.pressure)
    )
    figure.colorbar(left.pcolormesh(x, y, p, shading="gouraud", cmap="RdBu_r"))
    left.set(title=f"pressure at t = {T_END}", xlabel="x", ylabel="y", aspect="equal")

    counts, order = np.array(list(errors)), mesh.degree + 1
    right.loglog(counts, list(errors.values()), "o-", label=f"degree {mesh.degree}")
    expected = 2 * errors[counts[-1]] * (counts[-1] / counts) ** order
    right.loglog(counts, expected, "k--", label=f"order {order}")
    right.set(title="L2 error", xlabel="elements on each side")
    right.set_xticks(counts, list(map(str, counts)))
    right.set_xticks([], minor=True)
    right.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = command_line.make_parser(__doc__, "dg_wave.png")
    parser.add_argument(
        "--degree", type=command_line.at_least(1), default=3, help="of the polynomials"
    )
    parser.add_argument(
        "--meshes", type=command_line.at_least(2), default=3, help="how many to try"
    )
    options = parser.parse_args()
    actx = command_line.make_context(parser, options.backend)

    print(f"A plane wave at degree {options.degree}, with {type(actx).__name__}")
    errors: dict[int, float] = {}
    for n in (8 * 2**k for k in range(options.meshes)):
        mesh = Discretisation(actx, n, options.degree)
        state, errors[n] = solve(mesh, progress=True)
        order = f", order {math.log2(errors[n // 2] / errors[n]):.2f}" if n // 2 in errors else ""
        print(f"{n} x {n} elements: error {errors[n]:.2e}{order}")
    draw(mesh, state, errors, options.output)
    print(f"picture: {options.output}")


if __name__ == "__main__":
    main()
