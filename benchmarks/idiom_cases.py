"""The idioms of ``idioms.py``. Statements may come before the result, each with a semicolon."""

import numpy as np

N = 500_000

#: Each takes a random generator.
ARRAYS = {
    **dict.fromkeys(["x", "y"], lambda rng: rng.random(N) + 0.5),
    **dict.fromkeys(["a", "b"], lambda rng: rng.random((700, 700)) + 0.5),
    **dict.fromkeys(["v", "w"], lambda rng: rng.random(700)),
    **dict.fromkeys(["p", "q"], lambda rng: rng.random((150_000, 3))),
    **dict.fromkeys(["z", "zz"], lambda rng: rng.random((500, 500)) + 1j * rng.random((500, 500))),
    "u": lambda rng: rng.random((80, 80, 80)),
    "cells": lambda rng: rng.random((300, 300, 5)),
    "tensors": lambda rng: rng.random((50_000, 3, 3)) + np.eye(3),
    "elements": lambda rng: rng.random((20_000, 20)),
    "operator": lambda rng: rng.random((20, 20)),
    "points": lambda rng: rng.random((600, 3)),
    "single": lambda rng: rng.random((700, 700), np.float32),
    "image": lambda rng: rng.integers(0, 256, (500, 500, 3), np.uint8),
    "mask": lambda rng: rng.random((700, 700)) < 0.5,
    "n": lambda rng: rng.integers(1, 1000, N),
    "small": lambda rng: rng.integers(1, 1000, N, np.int32),
    "index": lambda rng: rng.permutation(N),
    "order": lambda rng: rng.permutation(700),
    "triangles": lambda rng: rng.integers(0, 150_000, (100_000, 3)),
    "grid": lambda rng: np.linspace(0, 2, 1000),
}

IDIOMS = """
x + y
x**1.4
2.0**x
x**y
1 / np.sqrt(x)
np.sin(x) * np.cos(y)
np.sin(1e7 * x)
np.where(x > 1, np.log(x), np.exp(y))
np.clip(x, 0.7, 1.2)
np.sign(x - 1) * np.minimum(abs(x), abs(y))
np.round(x, 2)
x % 0.3
x // 0.3
np.floor(10 * x).astype(int)
x.astype(np.float32)
x > y
(x > 1) & (y < 1)
np.isnan(x) | np.isinf(y)
np.isclose(x, y)
np.nan_to_num(x)
np.select([x < 0.7, x < 1], [x, y], 0.0)
np.heaviside(x - 1, 0.5)
np.polyval([1.0, 2, 3, 4], x)
np.interp(x, grid, grid**2)
np.searchsorted(grid, x)
np.digitize(x, grid)
n // 7
n % 7
small // 7
small % 13
n // small
n**2 + (n >> 2)
n * 0.5
small + small
mask & ~np.roll(mask, 1, 0)
mask.sum()
mask.sum(axis=0)
mask.any(axis=1)
mask.all(axis=0)
np.count_nonzero(a > 1)
mask * a
mask.astype(float)
mask.T.copy()
image // 2 + 1
image.astype(np.float32) / 255
image.mean(axis=2)
image.sum(axis=(0, 1))
image[::-1, ::-1].copy()
image.transpose(2, 0, 1).copy()
image.max()
x.sum()
x @ y
x.max()
x.argmax()
x.std()
(1 + x / 500_000).prod()
np.linalg.norm(x - y)
abs(x - y).max()
np.nanmax(x)
np.nanmean(a, axis=0)
(x > 0).all()
np.array_equal(x, y)
np.allclose(x, y)
n.max()
n.sum()
small.argmin()
a.sum(axis=0)
a.sum(axis=1)
a.max(axis=0)
a.min(axis=1)
a.argmax(axis=0)
a.argmin(axis=1)
a.var(axis=0)
a - a.mean(axis=0)
a / a.sum(axis=1, keepdims=True)
single.sum()
single.sum(axis=0)
single.max(axis=1)
single.argmax()
e = np.exp(single - single.max(1, keepdims=True)); e / e.sum(1, keepdims=True)
u.sum(axis=1)
u.mean(axis=(0, 2))
u.max(axis=(0, 1))
cells.sum(axis=-1)
cells.argmax(axis=-1)
cells.mean(axis=(0, 1))
cells / cells[..., :1]
cells[..., 1] * cells[..., 2] / cells[..., 0]
np.stack([cells[..., k] * k for k in range(5)], -1)
cells[2:, 1:-1] - cells[1:-1, :-2]
np.roll(cells, 1, 1) - cells
np.linalg.norm(p, axis=1)
p / np.linalg.norm(p, axis=1)[:, None]
np.cross(p, q)
(p * q).sum(axis=1)
p.sum(axis=0)
p.min(axis=0)
p - p.mean(axis=0)
p * np.array([1.0, 2, 3])
p @ points[:3]
p.T @ q
p.T.copy()
np.column_stack([x, y])
np.sin(p)
p % 0.5
np.exp(p[:, 0]) * q[:, 1]
p[triangles].mean(axis=1)
np.cross(p[triangles[:, 1]] - p[triangles[:, 0]], p[triangles[:, 2]])
np.linalg.norm(points[:, None] - points, axis=-1)
d = points[:, None] - points; (d / (0.1 + (d * d).sum(-1, keepdims=True)) ** 1.5).sum(1)
((points[:, None] - points[:200]) ** 2).sum(-1).argmin(1)
tensors @ tensors
tensors + tensors.mT
np.linalg.det(tensors)
np.linalg.inv(tensors)
np.trace(tensors, axis1=1, axis2=2)
np.einsum("nij,nj->ni", tensors, p[:50_000])
elements @ operator
elements @ operator.T
elements.T @ elements
elements @ operator[0]
np.einsum("ij,ajk->aik", a[:80, :80], u)
np.tensordot(u, a[:80, :80], (0, 0))
a @ v
v @ a
a @ b
a.T @ b[:, :4]
a[:, :8] @ b[:8]
single @ single[0]
np.outer(v, w)
a + np.outer(v, w)
np.kron(operator, a[:30, :30])
z @ z[0]
z * zz
z / zz
abs(z) ** 2
z.real * z.imag
np.exp(1j * a)
np.angle(z)
np.vdot(z, zz)
z.sum(axis=0)
z.conj().T.copy()
a + 1j * b
np.sin(z)
z**1.5
np.fft.fft2(z)
np.fft.irfft(np.fft.rfft(x))
np.fft.fftshift(a)
a.copy()
a.T.copy()
a + a.T
single.T.copy()
u.transpose(2, 1, 0).copy()
u.transpose(1, 0, 2).copy()
x[::-1].copy()
x[::2] + x[1::2]
a[::2, ::2].copy()
a.reshape(350, 2, 350, 2).mean(axis=(1, 3))
np.repeat(x, 2)
np.repeat(np.repeat(a, 2, 0), 2, 1)
np.tile(v, 700)
np.concatenate([x, y])
np.hstack([a, b])
np.stack([a, b], -1)
np.pad(a, 2)
np.pad(a, 2, "reflect")
np.pad(u, 1, "wrap")
np.roll(x, 5)
np.roll(u, (1, 1, 1), (0, 1, 2))
np.triu(a)
np.diag(v)
np.eye(700)
np.zeros_like(a) + 1
np.linspace(0, 1, 500_000) * x
np.sin(np.meshgrid(v, w)[0]) * a
np.diff(x)
np.gradient(a)[1] * 1
np.trapezoid(a, v)
np.convolve(x, v[:9], "same")
np.convolve(x[:100_000], v[:200])
np.cumsum(x)
np.cumsum(a, axis=0)
np.cumsum(a, axis=1)
np.cumsum(p, axis=1)
np.cumsum(n)
np.maximum.accumulate(x)
x[index]
a[order]
a[:, order]
a[np.ix_(order, order)]
grid[n]
np.take_along_axis(a, a.argmax(1)[:, None], 1)
np.bincount(n, x, minlength=1000)[:1000]
np.histogram(x, 50, (0, 2))[0]
np.sort(x)
np.argsort(x)
np.sort(a, axis=0)
np.sort(p, axis=1)
np.median(x)
np.median(cells, axis=-1)
np.cov(elements.T)
c = x.copy(); c[index] = y; c
c = x.copy(); c[c > 1] = 0; c
c = a.copy(); c[order] += b; c
c = a.copy(); c[1:-1, 1:-1] = a[2:, 1:-1] + a[:-2, 1:-1]; c
c = a.copy(); c[0] = c[-1] = 0; c[:, 0] = c[:, 1]; c
c = a.copy(); c[::2, ::2] += 1; c
c = np.empty_like(p); c[:, 0], c[:, 1], c[:, 2] = q[:, 1], q[:, 2], q[:, 0]; c
c = np.zeros((1400, 1400)); c[350:1050, 350:1050] = a; c
c = u.copy(); c[:, :, 0] = c[:, :, -2]; c[:, :, -1] = c[:, :, 1]; c
""".strip().splitlines()
