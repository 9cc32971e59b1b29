"""The workloads whose plain loops are short, for numba. Each takes the arguments of its step."""

import numpy as np
from numba import njit, prange
from numpy import ndarray

Arrays = tuple[ndarray, ...]
#: Sums may be reordered, as in the other contenders. Nothing else of fast math is allowed.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
serial, parallel = njit(**_OPTIONS), njit(parallel=True, **_OPTIONS)


@parallel
def _heat_stage(u: ndarray, start: ndarray, dt: float, weight: float) -> ndarray:
    n, out = len(u), np.empty_like(u)
    for i in prange(n):
        for j in range(n):
            for k in range(n):
                around = u[i - 1, j, k] + u[i, j - 1, k] + u[i, j, k - 1]
                around += u[i + 1 - n, j, k] + u[i, j + 1 - n, k] + u[i, j, k + 1 - n]
                new = u[i, j, k] + dt * (around - 6 * u[i, j, k])
                out[i, j, k] = weight * new + (1 - weight) * start[i, j, k]
    return out


def heat3d(u: ndarray, dt: float) -> Arrays:
    return (_heat_stage(_heat_stage(u, u, dt, 1.0), u, dt, 0.5),)


@parallel
def nbody(x: ndarray, y: ndarray, z: ndarray, mass: ndarray) -> Arrays:
    out = np.empty((3, len(x)))
    for i in prange(len(x)):
        ax = ay = az = 0.0
        for j in range(len(x)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            r2 = dx * dx + dy * dy + dz * dz + 1e-3
            weight = mass[j] / (r2 * np.sqrt(r2))
            ax, ay, az = ax + weight * dx, ay + weight * dy, az + weight * dz
        out[0, i], out[1, i], out[2, i] = ax, ay, az
    return out[0], out[1], out[2]


@serial
def _lorenz_rhs(x: ndarray) -> ndarray:
    n, out = len(x), np.empty_like(x)
    for i in range(n):
        out[i] = (x[i + 1 - n] - x[i - 2]) * x[i - 1] - x[i] + 8
    return out


@serial
def lorenz96(x: ndarray, dt: float) -> Arrays:
    k1 = _lorenz_rhs(x)
    k2 = _lorenz_rhs(x + dt / 2 * k1)
    k3 = _lorenz_rhs(x + dt / 2 * k2)
    return (x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + _lorenz_rhs(x + dt * k3)),)


@parallel
def particles(position: ndarray, mass: ndarray) -> Arrays:
    out = np.empty_like(position)
    for i in prange(len(mass)):
        ax = ay = az = 0.0
        for j in range(len(mass)):
            dx, dy = position[j, 0] - position[i, 0], position[j, 1] - position[i, 1]
            dz = position[j, 2] - position[i, 2]
            weight = mass[j] * (dx * dx + dy * dy + dz * dz + 1e-3) ** -1.5
            ax, ay, az = ax + weight * dx, ay + weight * dy, az + weight * dz
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
    return (out,)


@parallel
def neurons(v: ndarray, gate: ndarray) -> Arrays:
    opening = 0.5 * (1 + np.tanh((v - 0.3) / 0.2)) * np.cosh(v / 3)
    drive = np.sin(7 * v) * np.log1p(gate) + np.arctan(gate * np.cos(v))
    return drive - gate**4 * v, (opening - gate) * np.expm1(-v)


@parallel
def moist_physics(theta: ndarray, q: ndarray, latitude: ndarray) -> Arrays:
    pressure = np.linspace(1e5, 2e4, theta.shape[1])
    exner = (pressure / 1e5) ** 0.286
    new_theta, new_q, total = np.empty_like(theta), np.empty_like(q), np.zeros_like(latitude)
    for c in prange(len(theta)):
        weight = np.sin(latitude[c]) ** 2
        for k in range(len(pressure)):
            t = theta[c, k] * exner[k]
            saturation = 380 / pressure[k] * np.exp(17.27 * (t - 273) / (t - 36))
            rain = 0.5 * (1 + np.tanh(50 * (q[c, k] - saturation))) * (q[c, k] + 1e-9) ** 1.125
            new_theta[c, k] = theta[c, k] + 2.5 * rain - weight * np.log(t / 200)
            new_q[c, k] = q[c, k] - rain
            total[c] += rain * pressure[k]
    return new_theta, new_q, total


@parallel
def nonlinear_phase(z: ndarray) -> Arrays:
    return (z * np.exp(1j * np.abs(z) ** 2),)


@serial
def thomas_by_updates(a: ndarray, c: ndarray, right: ndarray) -> Arrays:
    (n, width), b, d = a.shape, 3 + a, right.copy()
    for k in range(1, n):
        for j in range(width):
            m = a[k, j] / b[k - 1, j]
            b[k, j] -= m * c[k - 1, j]
            d[k, j] -= m * d[k - 1, j]
    d[-1] /= b[-1]
    for k in range(n - 2, -1, -1):
        for j in range(width):
            d[k, j] = (d[k, j] - c[k, j] * d[k + 1, j]) / b[k, j]
    return (d,)


@parallel
def particle_push(x: ndarray, v: ndarray, field: ndarray) -> Arrays:
    n, new_x, new_v = len(field), np.empty_like(x), np.empty_like(v)
    for p in prange(len(x)):
        i, j = int(np.floor(x[p, 0])), int(np.floor(x[p, 1]))
        s, t = x[p, 0] - i, x[p, 1] - j
        i0, i1, j0, j1 = i % n, (i + 1) % n, j % n, (j + 1) % n
        for k in range(2):
            near = (1 - t) * field[i0, j0, k] + t * field[i0, j1, k]
            far = (1 - t) * field[i1, j0, k] + t * field[i1, j1, k]
            new_v[p, k] = v[p, k] + 0.1 * ((1 - s) * near + s * far)
            new_x[p, k] = (x[p, k] + 0.1 * new_v[p, k]) % n
    return new_x, new_v


@serial
def running_total(x: ndarray) -> Arrays:
    squares, down, total = np.empty(x.size), np.empty_like(x), 0.0
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            total += x[i, j] * x[i, j]
            squares[i * x.shape[1] + j] = total
            down[i, j] = x[i, j] + (down[i - 1, j] if i else 0.0)
    return squares, down


@serial
def orbit(start: ndarray, velocity: ndarray) -> Arrays:
    mass = np.array([1, 1e-4, 2e-4, 1e-4, 3e-4, 1e-4])
    x, v, track = start.copy(), velocity.copy(), np.empty((20_000, 3))
    for step in range(len(track)):
        for i in range(len(x)):
            ax = ay = az = 0.0
            for j in range(len(x)):
                dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
                r2 = dx * dx + dy * dy + dz * dz + 1e-6
                weight = mass[j] / (r2 * np.sqrt(r2))
                ax, ay, az = ax + weight * dx, ay + weight * dy, az + weight * dz
            v[i, 0], v[i, 1], v[i, 2] = (
                v[i, 0] + 0.01 * ax,
                v[i, 1] + 0.01 * ay,
                v[i, 2] + 0.01 * az,
            )
        for k in range(3):
            for i in range(len(x)):
                x[i, k] += 0.01 * v[i, k]
            track[step, k] = x[1, k]
    return x, v, track


@parallel
def columns(k: ndarray, u: ndarray) -> Arrays:
    (levels, n), x, block = k.shape, np.empty_like(u), 400
    for number in prange((n + block - 1) // block):
        first = number * block
        width = min(block, n - first)
        c, d = np.zeros((levels + 1, width)), np.zeros((levels + 2, width))
        for z in range(levels):
            own_k, own_u = k[z, first:], u[z, first:]
            for j in range(width):
                pivot = 1 + 2 * own_k[j] + own_k[j] * c[z, j]
                c[z + 1, j], d[z + 1, j] = (
                    -own_k[j] / pivot,
                    (own_u[j] + own_k[j] * d[z, j]) / pivot,
                )
        for z in range(levels, 0, -1):
            row = x[z - 1, first:]
            for j in range(width):
                row[j] = d[z, j] = d[z, j] - c[z, j] * d[z + 1, j]
    return (x,)


@serial
def particle_mesh(x: ndarray, y: ndarray, v: ndarray) -> Arrays:
    n, density, out = 128, np.zeros((128, 128)), v.copy()
    for is_gathering in (False, True):
        for p in range(len(x)):
            i, j = int(np.floor(x[p])), int(np.floor(y[p]))
            for a in range(2):
                for b in range(2):
                    share = (x[p] - i if a else 1 - x[p] + i) * (y[p] - j if b else 1 - y[p] + j)
                    row, column = (i + a) % n, (j + b) % n
                    if is_gathering:
                        force = density[row - 1, column] - density[(row + 1) % n, column]
                        out[p] += 1e-3 * share * force
                    else:
                        density[row, column] += share
    return density, out
