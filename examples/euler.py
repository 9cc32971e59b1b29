"""2D compressible Euler on a periodic grid: limited linear slopes, the HLLC flux, Heun's method.

The scheme is written once against an array context. It has no tags and no hints.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import command_line

from arrayctx import Array, ArrayContext

#: Density, two momenta and energy; or density, two speeds and pressure.
Fields = Sequence[Array]

GAMMA = 1.4
CFL = 0.8
#: A cell's rate of change depends on this many cells on each side.
REACH = 2


@dataclass
class Euler:
    """The scheme. A state is the density, the two momenta and the energy in each cell."""

    actx: ArrayContext
    #: Cells for each unit of length.
    n: int

    def step(self, state: Fields, t: Array, t_end: float) -> tuple[Fields, Array]:
        """Advance by one stable time step, but not beyond ``t_end``."""
        dt = self.actx.np.minimum(CFL / (self.n * self.fastest_wave(state)), t_end - t)
        ahead = [a + dt * rate for a, rate in zip(state, self.rates(state), strict=True)]
        stages = zip(state, ahead, self.rates(ahead), strict=True)
        return tuple(0.5 * (a + b + dt * rate) for a, b, rate in stages), t + dt

    def fastest_wave(self, state: Fields) -> Array:
        """The greatest sum of the wave speeds along x and y, which limits the time step."""
        xp = self.actx.np
        rho, u, v, p = primitives(state)
        return xp.max(abs(u) + abs(v) + 2 * xp.sqrt(GAMMA * p / rho))

    def rates(self, state: Fields) -> Fields:
        """The rate of change of each field: the net flux into each cell."""
        xp = self.actx.np
        rho, u, v, p = primitives(state)
        total = [0.0] * 4
        # Along each axis, the order puts the normal speed before the tangential one.
        for axis, order in enumerate([(0, 1, 2, 3), (0, 2, 1, 3)]):
            fields = [(rho, u, v, p)[k] for k in order]
            slopes = [self.half_slope(a, axis) for a in fields]
            left = [a + s for a, s in zip(fields, slopes, strict=True)]
            right = [xp.roll(a - s, -1, axis) for a, s in zip(fields, slopes, strict=True)]
            for k, flux in zip(order, self.hllc(left, right), strict=True):
                total[k] = total[k] + self.n * (xp.roll(flux, 1, axis) - flux)
        return total

    def half_slope(self, a: Array, axis: int) -> Array:
        """Half of the monotonised central slope."""
        xp = self.actx.np
        back, ahead = a - xp.roll(a, 1, axis), xp.roll(a, -1, axis) - a
        size = xp.minimum(xp.minimum(abs(back), abs(ahead)), 0.25 * abs(back + ahead))
        return xp.where(back * ahead > 0, xp.copysign(size, back), 0.0)

    def hllc(self, left: Fields, right: Fields) -> Fields:
        """The flux between two states of (density, normal and tangential speed, pressure)."""
        xp = self.actx.np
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


def primitives(state: Fields) -> Fields:
    """The density, the two speeds and the pressure."""
    rho, mx, my, energy = state
    u, v = mx / rho, my / rho
    return rho, u, v, (GAMMA - 1) * (energy - 0.5 * (mx * u + my * v))


def advance(
    scheme: Euler, state: Fields, t_end: float, progress: bool = False
) -> tuple[Fields, float]:
    """The state at ``t_end``, and the seconds that each step took."""
    actx = scheme.actx
    step = actx.compile(scheme.step)
    state, t = actx.wait(step(state, actx.np.zeros(()), t_end))  # The first call compiles.
    steps, start = 0, time.perf_counter()
    with command_line.time_bar(t_end, progress) as bar:
        while steps == 0 or float(t) < t_end:
            for _ in range(5):  # Reading t waits for the device, so it is not done at each step.
                state, t = step(state, t, t_end)
            steps += 5
            bar.update(min(float(t), t_end) - bar.n)
    return actx.wait(state), (time.perf_counter() - start) / steps
