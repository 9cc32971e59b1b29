"""Steps of the same kinds as those in workloads.py, in other spellings, sizes and dtypes."""

import numpy as np
from workloads import Arrays, Workload

from arrayctx import Array, ArrayContext


def ghost_cells(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """A Jacobi sweep on an odd grid: the interior by slices, then the walls."""
    xp, n = actx.np, round(1501 * scale**0.5)

    def step(u: Array, source: Array) -> Arrays:
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        new = xp.pad(0.25 * (around + source), 1, "edge")
        return new, xp.max(abs(new - u))

    rng = np.random.default_rng(10)
    return step, actx.from_numpy((rng.random((n, n + 2)), rng.random((n - 2, n))))


def shallow_water(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """A Lax-Friedrichs step on three fields that are stacked in one float32 array."""
    xp, n = actx.np, round(1000 * scale**0.5)

    def step(q: Array, dt: float) -> Arrays:
        h, hu, hv = q
        pressure = 4.9 * h**2
        f = xp.stack([hu, hu * hu / h + pressure, hu * hv / h])
        g = xp.stack([hv, hu * hv / h, hv * hv / h + pressure])
        change = 0
        for axis, flux in ((1, f), (2, g)):
            face = 0.5 * (flux + xp.roll(flux, -1, axis)) - 2 * (xp.roll(q, -1, axis) - q)
            change = change + face - xp.roll(face, 1, axis)
        return (q - dt * change,)

    q = 1 + 0.1 * np.random.default_rng(11).random((3, n, n))
    return step, (actx.from_numpy(q.astype(np.float32)), 0.01)


def tensor_product(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """The stiffness operator of spectral elements of order 7."""
    elements, rng = round(3000 * scale), np.random.default_rng(12)
    d = actx.from_numpy(rng.standard_normal((8, 8)))
    weights = actx.from_numpy(rng.random((3, elements, 8, 8, 8)))

    def step(u: Array) -> Arrays:
        specs = ["ai,eijk->eajk", "aj,eijk->eiak", "ak,eijk->eija"]
        slopes = [w * actx.einsum(spec, d, u) for spec, w in zip(specs, weights, strict=True)]
        return (sum(actx.einsum(spec, d.T, s) for spec, s in zip(specs, slopes, strict=True)),)

    return step, (actx.from_numpy(rng.standard_normal((elements, 8, 8, 8))),)


def particles(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """Softened gravity with positions in rows of three, and a power for the distance."""
    xp, n = actx.np, round(1500 * scale)

    def step(position: Array, mass: Array) -> Arrays:
        d = position[None, :, :] - position[:, None, :]
        weight = mass * (xp.sum(d**2, axis=-1) + 1e-3) ** -1.5
        return (xp.sum(weight[:, :, None] * d, axis=1),)

    rng = np.random.default_rng(13)
    return step, actx.from_numpy((rng.random((n, 3)), rng.random(n)))


def neurons(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """The rates of a model that calls half of the math library."""
    xp, n = actx.np, round(300_001 * scale)

    def step(v: Array, gate: Array) -> Arrays:
        opening = 0.5 * (1 + xp.tanh((v - 0.3) / 0.2)) * xp.cosh(v / 3)
        drive = xp.sin(7 * v) * xp.log1p(gate) + xp.arctan(gate * xp.cos(v))
        return drive - gate**4 * v, (opening - gate) * xp.expm1(-v)

    return step, actx.from_numpy(tuple(np.random.default_rng(14).random((2, n))))


def matrix_product(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """A dense product of odd sizes, a transpose, and reductions along both axes."""
    xp, n = actx.np, round(701 * scale**0.5)

    def step(a: Array, b: Array) -> Arrays:
        c = a @ b.T
        return c + c.T, xp.sum(c, axis=0), xp.min(c, axis=1)

    return step, actx.from_numpy(tuple(np.random.default_rng(15).random((2, n, n - 2))))


WORKLOADS = {
    f.__name__: f
    for f in (ghost_cells, shallow_water, tensor_product, particles, neurons, matrix_product)
}
