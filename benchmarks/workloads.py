"""Solver hot loops written once against an array context: the yardstick for speed.

Each workload is ``make(actx, scale=1.0) -> (step, args)``. ``step(*args)`` is a pure
function, the one a user would hand to ``actx.compile``; it returns a tuple of arrays.
``scale`` multiplies the number of unknowns. Only ``actx.np``, ``actx.einsum`` and
``actx.from_numpy`` are used, with no tags and no hints: plain user code. All is float64.
"""

from collections.abc import Callable

import numpy as np

from arrayctx import Array, ArrayContext

Arrays = tuple[Array, ...]
Workload = tuple[Callable[..., Arrays], tuple[Array | float, ...]]


def heat3d(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """One Heun step of the periodic 7-point heat equation: memory-bound."""
    xp, n = actx.np, round(160 * scale ** (1 / 3))

    def laplace(u: Array) -> Array:
        return sum(xp.roll(u, by, axis) for axis in range(3) for by in (1, -1)) - 6 * u

    def step(u: Array, dt: float) -> Arrays:
        predicted = u + dt * laplace(u)
        return (0.5 * (u + predicted + dt * laplace(predicted)),)

    return step, (actx.from_numpy(np.random.default_rng(0).random((n, n, n))), 0.1)


def euler2d(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """One step of 2D finite-volume Euler, minmod slopes and Rusanov flux: fusion-bound."""
    xp, n, gamma = actx.np, round(768 * scale**0.5), 1.4

    def minmod(a: Array, b: Array) -> Array:
        return xp.where(a * b > 0, xp.where(xp.abs(a) < xp.abs(b), a, b), 0.0)

    def flux(q: list[Array], axis: int) -> tuple[list[Array], Array]:
        rho, mx, my, energy = q
        p = (gamma - 1) * (energy - 0.5 * (mx * mx + my * my) / rho)
        v = q[1 + axis] / rho
        f = [rho * v, mx * v, my * v, (energy + p) * v]
        f[1 + axis] = f[1 + axis] + p
        return f, xp.abs(v) + xp.sqrt(gamma * p / rho)

    def step(rho: Array, mx: Array, my: Array, energy: Array, dt: float) -> Arrays:
        q = out = [rho, mx, my, energy]
        for axis in range(2):
            slopes = [minmod(a - xp.roll(a, 1, axis), xp.roll(a, -1, axis) - a) for a in q]
            left = [a + 0.5 * s for a, s in zip(q, slopes, strict=True)]
            right = [xp.roll(a - 0.5 * s, -1, axis) for a, s in zip(q, slopes, strict=True)]
            (f_left, c_left), (f_right, c_right) = flux(left, axis), flux(right, axis)
            speed = xp.maximum(c_left, c_right)
            face = [
                0.5 * (fl + fr - speed * (qr - ql))
                for fl, fr, ql, qr in zip(f_left, f_right, left, right, strict=True)
            ]
            out = [a - dt * (f - xp.roll(f, 1, axis)) for a, f in zip(out, face, strict=True)]
        return tuple(out)

    rng = np.random.default_rng(1)
    fields = [base + 0.1 * rng.random((n, n)) for base in (1.0, 0.0, 0.0, 2.5)]
    return step, (*map(actx.from_numpy, fields), 0.05)


def dg_wave(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """Right-hand side of nodal DG acoustics on order-3 tetrahedra: small einsums and gathers.

    Operators and geometry are random, and neighbours lie on a periodic lattice: the cost is
    that of the real operator, the physics is not.
    """
    nodes, faces, face_nodes = 20, 4, 10
    elements = 2 * round(12_000 * scale)
    rng = np.random.default_rng(2)
    put = actx.from_numpy

    derivative = put(rng.standard_normal((3, nodes, nodes)))
    lift = put(rng.standard_normal((nodes, faces, face_nodes)))
    metric = put(rng.standard_normal((3, 3, elements)))
    normal = [put(rng.standard_normal((faces, elements, 1))) for _ in range(3)]
    face_scale = put(rng.random((faces, elements, 1)))

    on_face = np.array([rng.permutation(nodes)[:face_nodes] for _ in range(faces)])
    own = np.broadcast_to(np.arange(elements), (faces, elements))
    neighbour = (own + np.array([[1], [-1], [29], [-841]])) % elements
    inner = put(own[:, :, None] * nodes + on_face[:, None, :])
    outer = put(neighbour[:, :, None] * nodes + on_face[::-1, None, :])

    def step(p: Array, vx: Array, vy: Array, vz: Array) -> Arrays:
        v = [vx, vy, vz]
        jump = [a.reshape(-1)[outer] - a.reshape(-1)[inner] for a in (p, *v)]
        upwind = (
            face_scale * 0.5 * (jump[0] - sum(n * j for n, j in zip(normal, jump[1:], strict=True)))
        )
        grad_p = actx.einsum("xre,rij,ej->xei", metric, derivative, p)
        div_v = sum(actx.einsum("re,rij,ej->ei", metric[x], derivative, v[x]) for x in range(3))
        return (
            actx.einsum("ifj,fej->ei", lift, upwind) - div_v,
            *(-grad_p[x] - actx.einsum("ifj,fej->ei", lift, normal[x] * upwind) for x in range(3)),
        )

    return step, tuple(put(rng.standard_normal((elements, nodes))) for _ in range(4))


def cg(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """One conjugate-gradient iteration on a 2D Helmholtz operator: reductions feed updates."""
    xp, n = actx.np, round(1536 * scale**0.5)

    def step(x: Array, r: Array, p: Array) -> Arrays:
        ap = 4.1 * p - sum(xp.roll(p, by, axis) for axis in range(2) for by in (1, -1))
        rr = xp.sum(r * r)
        alpha = rr / xp.sum(p * ap)
        r_next = r - alpha * ap
        return x + alpha * p, r_next, r_next + (xp.sum(r_next * r_next) / rr) * p

    rng = np.random.default_rng(3)
    return step, tuple(actx.from_numpy(rng.random((n, n))) for _ in range(3))


def kinetics(
    actx: ArrayContext, scale: float = 1.0, species: int = 9, reactions: int = 24
) -> Workload:
    """Production rates of an Arrhenius mechanism: exp-bound, many outputs, much sharing."""
    xp, n = actx.np, round(200_000 * scale)
    rng = np.random.default_rng(4)
    partners = [rng.permutation(species)[:4].tolist() for _ in range(reactions)]
    coefficients = rng.random((reactions, 4)).tolist()

    def step(temperature: Array, *c: Array) -> Arrays:
        log_t, inv_t = xp.log(temperature), 1 / temperature
        rates = [0.0 * temperature] * species
        for (i, j, k, m), (log_a, b, activation, gibbs) in zip(partners, coefficients, strict=True):
            forward = xp.exp(log_a + b * log_t - 4000 * activation * inv_t)
            net = forward * (c[i] * c[j] - xp.exp(-900 * gibbs * inv_t) * c[k] * c[m])
            for index, sign in ((i, -1), (j, -1), (k, 1), (m, 1)):
                rates[index] = rates[index] + sign * net
        return tuple(rates)

    fields = [800 + 1000 * rng.random(n), *rng.random((species, n))]
    return step, tuple(map(actx.from_numpy, fields))


def nbody(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """Direct-sum gravity: n-by-n broadcasts under three sums, which need no n-by-n storage."""
    xp, n = actx.np, round(2048 * scale)

    def step(x: Array, y: Array, z: Array, mass: Array) -> Arrays:
        d = [a.reshape(1, n) - a.reshape(n, 1) for a in (x, y, z)]
        r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 1e-3
        weight = mass.reshape(1, n) / (r2 * xp.sqrt(r2))
        return tuple(xp.sum(weight * a, axis=1) for a in d)

    return step, tuple(map(actx.from_numpy, np.random.default_rng(5).random((4, n))))


def lorenz96(actx: ArrayContext, scale: float = 1.0) -> Workload:
    """One RK4 step on 64 unknowns: all of its cost is the overhead of a call."""
    xp, n = actx.np, round(64 * scale)

    def rhs(x: Array) -> Array:
        return (xp.roll(x, -1, 0) - xp.roll(x, 2, 0)) * xp.roll(x, 1, 0) - x + 8

    def step(x: Array, dt: float) -> Arrays:
        k1 = rhs(x)
        k2 = rhs(x + dt / 2 * k1)
        k3 = rhs(x + dt / 2 * k2)
        k4 = rhs(x + dt * k3)
        return (x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4),)

    return step, (actx.from_numpy(np.random.default_rng(6).random(n)), 0.01)


WORKLOADS = {f.__name__: f for f in (heat3d, euler2d, dg_wave, cg, kinetics, nbody, lorenz96)}
