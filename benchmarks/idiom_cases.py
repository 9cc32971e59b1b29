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
    **dict.fromkeys(["f", "g"], lambda rng: rng.random(N, np.float32) + 0.5),
    "z32": lambda rng: (rng.random((500, 500)) + 1j * rng.random((500, 500))).astype(np.complex64),
    "spinors": lambda rng: rng.random((30_000, 2, 2)) + 1j * rng.random((30_000, 2, 2)),
    "counts": lambda rng: rng.integers(0, 100, (400, 400), np.int32),
    "samples": lambda rng: rng.integers(-3000, 3000, N, np.int16),
    "flags": lambda rng: rng.random(N) < 0.01,
    "tall": lambda rng: rng.random((10_000, 100)),
    "wide": lambda rng: rng.random((8, 60_000)),
    "blocks": lambda rng: rng.random((500, 16, 16)) + 16 * np.eye(16),
    "slabs": lambda rng: rng.random((40, 64, 64)),
    "square": lambda rng: rng.random((1024, 1024)),
    "cube": lambda rng: rng.random((64, 64, 128), np.float32),
    "fields": lambda rng: rng.random((12, 10, 50, 6, 20)),
    "photo": lambda rng: rng.integers(0, 256, (1200, 1600), np.uint8),
    "few": lambda rng: rng.random((8, 10_000), np.float32),
    "many": lambda rng: rng.random((10_000, 1000), np.float32),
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
f * g + 1
np.exp(f)
np.log(f)
np.sin(f)
np.tan(f)
np.tanh(f)
np.sqrt(f)
np.arctan2(f, g)
f**g
np.exp(x)
np.log(x)
np.tanh(x)
np.cbrt(x)
np.arcsinh(x)
np.sinc(x)
np.logaddexp(x, y)
np.hypot(x, y)
np.maximum(x, y)
np.fmax(f, g)
np.rint(f)
np.signbit(x - 1)
np.isfinite(f)
f > 1
f.astype(np.int32)
f.astype(float)
x.astype(np.int64)
x.astype(np.uint8)
n.astype(float)
n.astype(np.int32)
n.astype(np.float32)
n == 7
n * n
abs(n - 500)
n // 1000
n // -3
n / small
n << 3
n**3
np.divmod(n, 60)[0]
np.minimum(n, 500)
np.clip(small, 10, 900)
small % (small // 2 + 1)
small.astype(np.uint32) // 10
samples // 10
samples % 10
samples >> 2
samples * samples
abs(samples).max()
samples.sum()
samples.argmax()
samples.astype(np.float32) / 32768
image // 3
image > 128
image.argmax()
image.max(axis=0)
image.max(axis=2)
image.sum()
np.where(image > 128, image, 0)
image @ np.array([0.3, 0.6, 0.1])
image[..., 0].copy()
image[..., ::-1].copy()
np.bincount(image.ravel(), minlength=256)
~mask
mask ^ mask.T
mask.any()
mask.all()
flags.any()
flags.argmax()
mask.argmax(axis=1)
mask.argmax(axis=0)
np.count_nonzero(flags)
np.count_nonzero(mask, axis=1)
mask.mean()
np.cumsum(flags)
np.where(mask, a, b)
np.where(flags, f, 0)
a[mask].sum()
a.sum(where=mask)
np.isnan(x).any()
np.isfinite(f).all()
x.min()
f.max()
np.ptp(x)
f.argmin()
n.argmax()
abs(x - 1).argmin()
np.nanargmax(x)
np.nanmin(a, axis=1)
np.nanmax(single, axis=0)
np.nansum(x)
np.nanstd(x)
single.argmax(axis=1)
single.argmax(axis=0)
tall.argmax(axis=1)
tall.argmin(axis=0)
wide.argmax(axis=0)
wide.argmax(axis=1)
u.argmax(axis=1)
np.unravel_index(a.argmax(), a.shape)[0]
tall.max(axis=1)
tall.std(axis=0)
wide.sum(axis=0)
wide.max(axis=1)
counts.sum(axis=0)
counts.max(axis=1)
np.average(a, axis=0, weights=v)
np.linalg.norm(a)
np.linalg.norm(f)
np.linalg.norm(z)
np.linalg.norm(a, 1)
f @ g
n @ n
np.vdot(a, b)
np.vdot(z32, z32)
np.einsum("ij,ij->i", a, b)
np.einsum("ij,ji->", a, b)
np.einsum("ij,ij->j", z, zz)
np.einsum("i,ij,j->", v, a, w)
np.einsum("nij,njk,nlk->nil", tensors, tensors, tensors)
np.einsum("ijk,j->ik", u, v[:80])
np.einsum("ijk,kl->ijl", u, a[:80, :80])
np.tensordot(u, u, ((1, 2), (1, 2)))
np.tensordot(u, a[:80, :80], (1, 0))
few @ many
few[0] @ many
many @ many[0]
many @ many[:4].T
many[:, :8].T @ many[:, 8:16]
few @ few.T
wide @ wide.T
wide.T @ a[:8, :8]
a[:8, :8] @ wide
a[:32, :8] @ wide
tall.T @ tall
tall @ a[:100, :100]
tall @ a[:100, :10]
tall @ a[:100, :2]
tall[:, :50] @ a[:50, :200]
tall.T @ x[:10_000]
tall.T @ tall[:, :3]
a[:, :40] @ b[:40]
a[:, :64] @ b[:, :64].T
a[:4] @ b
a[:4] @ b.T
a[:20] @ b
a @ b[:, :16]
a @ a.T
single @ single
single[:, :32] @ single[:32]
blocks @ blocks
blocks @ blocks.mT
blocks.mT @ blocks
slabs @ slabs
slabs @ slabs.mT
slabs @ a[:64, :64]
counts[:200] @ counts
mask[:200] @ mask
z @ zz
z[0] @ z
z[:, :8] @ zz[:8]
z @ v[:500]
z32 @ z32[0]
spinors @ spinors
z + zz
z * 2.5
z * a[:500, :500]
z / a[:500, :500]
z.conj()
z**2
z**3
1 / z
z == zz
abs(z)
abs(z32)
z32 * z32
z32 / (z32 + 1)
z.astype(np.complex64)
np.where(z.real > 0.5, z, zz)
np.exp(z)
np.exp(z32)
np.log(z)
np.sqrt(z)
np.cos(z)
np.tanh(z)
np.sinh(z32)
np.arcsin(z)
np.sign(z)
z**zz
z.sum()
z32.sum()
z.mean(axis=1)
z.var()
np.cumsum(z)
np.outer(z[0], zz[0])
np.roll(z, 1, 1) - z
np.fft.fft(x)
np.fft.fft(z, axis=0)
np.fft.ifft2(z32)
np.fft.rfft2(a)
np.fft.rfftn(u)
np.fft.fft(a[:, :699])
np.fft.rfft(elements)
np.linalg.solve(a, v)
np.linalg.solve(blocks, blocks)
np.linalg.solve(tensors, p[:50_000, :, None])
np.linalg.inv(blocks)
np.linalg.det(blocks)
np.linalg.cholesky(blocks @ blocks.mT)
np.linalg.eigvalsh(tensors[:12_000] + tensors[:12_000].mT)
abs(np.linalg.qr(elements)[1])
np.linalg.svdvals(elements)
np.linalg.matrix_power(tensors, 5)
np.corrcoef(a)
np.sort(f)
np.sort(small)
np.sort(samples)
np.sort(image, axis=None)
np.sort(a, axis=1)
np.sort(elements, axis=1)
np.argsort(index)
np.argsort(n, kind="stable")
np.argsort(a, axis=1)
np.argsort(p, axis=1)
np.lexsort((n, small))
np.partition(x, 1000)[1000]
np.partition(a, 5, axis=1)[:, 5]
np.sort(np.argpartition(x, 10)[:10])
np.median(a, axis=0)
np.median(a, axis=1)
np.median(f)
np.median(n)
np.percentile(x, 90)
np.quantile(a, np.array([0.25, 0.75]), axis=1)
np.nanmedian(x)
np.isin(n, order[:50])
np.isin(index, n)
np.searchsorted(np.cumsum(x), 400_000 * y)
np.searchsorted(grid, np.linspace(0, 2, 500_000) * v[0])
np.interp(np.linspace(0, 2, 500_000) * v[0], grid, grid**2)
np.interp(np.cumsum(y), np.cumsum(x), y)
np.histogram(x, grid)[0]
np.histogram(f, 100)[0]
np.bincount(n, minlength=1000)
np.convolve(f, g[:5], "valid")
np.convolve(x, v[:31], "same")
np.correlate(x[:100_000], y[:2000])
np.correlate(x[:100_000], y[:99_900])
np.convolve(z.ravel(), zz[0, :40])
np.cumsum(f)
np.cumsum(small)
np.cumsum(single, axis=1)
np.cumsum(u, axis=1)
np.cumsum(p, axis=0)
np.cumprod(1 + a / 700, axis=1)
np.minimum.accumulate(a, axis=1)
np.add.reduceat(x, np.arange(0, 500_000, 50))
np.unwrap(10 * x)
np.diff(a, 2, axis=0)
np.gradient(u, axis=2)
np.vander(x[:50_000], 6)
single[:, order]
u[:, order[:60] % 80]
u[..., order[:60] % 80]
p[index[:150_000] % 150_000]
p[:, [2, 0, 1]]
a[n % 700, small % 700]
a[np.arange(700), order] * a
f[index]
image[order % 500]
grid[small]
grid[image]
np.take(x, index + 5, mode="wrap")
np.take_along_axis(a, np.argsort(b, axis=1), 1)
np.vstack([a, b])
np.dstack([single, single, single])
np.concatenate([p, q], axis=1)
np.concatenate([image, image], axis=1)
np.concatenate([x[k::10] for k in range(10)])
np.stack([f, g])
np.append(x, 1.0)
np.tile(a, (2, 2))
np.tile(p, 2)
np.repeat(p, 4, axis=0)
np.repeat(v, 700)
np.repeat(image, 2, axis=1)
np.pad(image, ((2, 2), (2, 2), (0, 0)))
np.pad(single, 3, "edge")
np.roll(image, 7, axis=1)
np.roll(a, 1)
np.flip(single).copy()
np.rot90(a).copy()
a.T + 1
a.T.ravel()
a.T.reshape(350, -1) * 2
counts.T.copy()
tall.T.copy()
wide.T.copy()
np.moveaxis(u, 0, -1).copy()
slabs.mT.copy()
a.reshape(70, 10, 70, 10).swapaxes(1, 2).reshape(-1, 100)
a[:, 1:].ravel()
a[:, None, :20] * b[:, :20, None]
np.tril(single, -1)
np.zeros((700, 700)) + v[0]
np.full(500_000, v[0])
np.arange(500_000) * v[0]
v[:, None] < w
c = x.copy(); np.add.at(c, index, y); c
c = np.zeros(1000); np.maximum.at(c, n, x); c
c = np.zeros_like(p); np.add.at(c, triangles[:, 0], q[:100_000]); c
c = a.copy(); c[:, order] = b; c
c = a.copy(); c[mask] = b[mask]; c
c = a.copy(); np.fill_diagonal(c, 0); c
c = image.copy(); c[..., 1] = 0; c
c = np.zeros((500_000, 4)); c[np.arange(500_000), n % 4] = 1; c
square.T.copy()
square + square.T
square.sum(axis=0)
square[:, ::64].sum(axis=0) + square[::-1].sum(axis=1)[:16]
np.cumsum(square, axis=0)
np.sort(square, axis=0)
np.fft.fft2(square)
square[:, :64] @ square[:64]
square[:64].T @ square[:64]
np.roll(square, 3) - square
np.rot90(square) * square
cube.T.copy()
cube.swapaxes(1, 2) * 2
cube.max(axis=1)
cube.argmin(axis=2)
cube.argmin(axis=0)
cube.std(axis=(0, 2))
np.cumsum(cube, axis=2)
np.einsum("ijk,ijl->kl", cube, cube)
np.einsum("ijk,ljk->il", cube, cube)
np.einsum("ijk,ilk->ijl", cube, cube)
np.einsum("ijk,ijk->j", cube, cube)
cube[::2, ::2, ::2] + cube[1::2, 1::2, 1::2]
cube.reshape(-1, 128, order="F") + 1
fields.transpose(4, 2, 0, 3, 1).copy()
fields.sum(axis=(1, 3))
fields.max(axis=(0, 2, 4))
fields.mean(axis=2)
fields.argmax(axis=3)
fields.argmax(axis=4)
fields[:, 1:, ::2, :-1] * 2
np.roll(fields, 1, 3)
np.flip(fields, (1, 3)) + fields
np.pad(fields, 1)
np.einsum("abcde,fd->abcfe", fields, a[:6, :6])
np.einsum("abcde,abcdf->ef", fields, fields)
np.einsum("abcde,cf->abfde", fields, a[:50, :50])
photo.T.copy()
photo[::2, ::2].copy()
photo[:, ::-1].copy()
photo.max(axis=0)
photo.argmax(axis=1)
photo.argmax(axis=0)
photo.mean()
photo // 3
photo > 100
np.count_nonzero(photo > 100)
(photo > 100).sum(axis=0)
np.maximum(photo[1:], photo[:-1])
np.clip(photo * 1.2, 0, 255).astype(np.uint8)
np.roll(photo, 1)
np.pad(photo, 1, "edge")
np.repeat(photo, 3, axis=1)
np.stack([photo, photo, photo], -1)
np.histogram(photo, 256, (0, 256))[0]
np.cumsum(photo, axis=1)
np.sort(photo, axis=1)
np.median(photo)
photo.reshape(300, 4, 400, 4).max(axis=(1, 3))
np.concatenate([a, b]).reshape(-1, 70, order="F").astype(np.int32)
np.concatenate([a.ravel(), x, v])
np.concatenate([a, b], axis=1).ravel() * 2
np.concatenate([a[:, -1:], a, a[:, :1]], axis=1).sum(axis=0)
np.tile(x, 3)
np.repeat(x[:250_000], 2) * y
np.repeat(x[:100_000], 5) * y
np.tile(v[:100], 5000) + y
p.T.ravel() * 2
cells[..., :4].ravel() + 1
a.T.ravel() - b.ravel()
(a[1:].T.ravel() * b[:-1].ravel()).sum()
np.tile(v[:7], 100_000)
np.repeat(x[:100_000], 7)
np.repeat(x[:100_000], np.arange(100_000) % 5)
np.kron(a[:100, :100], np.ones((8, 8)))
np.diag(a) * a
np.triu(a, 1).sum()
np.where(np.eye(700, dtype=bool), 0, 1 / a)
np.stack(np.meshgrid(v, w), -1)
np.indices((700, 700)).sum(axis=0) * a
np.add.outer(v, w).max()
np.subtract.outer(x[:2000], y[:500]).argmin(axis=0)
np.logaddexp.reduce(a, axis=0)
np.bitwise_xor.reduce(n)
np.bitwise_or.reduce(counts, axis=1)
np.logical_and.accumulate(mask, axis=1)
np.fmax.accumulate(x)
np.maximum.reduceat(x, np.arange(0, 500_000, 50))
np.add.reduceat(x, np.cumsum(n[:10_000] % 40 + 1))
np.add.reduceat(a, np.arange(0, 700, 7), axis=1)
np.cumsum(z, axis=0)
np.cumprod(np.exp(1j * x))
np.cumsum(x[::-1])[::-1] * 1
np.nancumsum(a, axis=1)
np.prod(z / abs(z), axis=1)
np.max(abs(z), axis=0)
z.real.copy()
z.T @ z[:, :4]
z.T.copy()
np.einsum("nij,nj->ni", spinors, spinors[:, 0])
np.linalg.inv(spinors)
np.linalg.norm(spinors, axis=(1, 2))
np.polyval(zz[0, :8], z)
np.fft.fft(z)[:, ::2] * 2
np.fft.ifft(np.fft.fft(z.ravel()) * zz.ravel())
np.fft.rfft(a, axis=0)
np.fft.fft(p, axis=1)
np.fft.fftn(cube)
np.sort(z.ravel())
np.argsort(y)[-10:]
np.argsort(samples, kind="stable")
np.argsort(a, axis=0)
np.sort(x)[::-1] * 1
np.sort(cells, axis=-1)
np.median(u, axis=0)
np.median(image, axis=2)
np.percentile(f, np.array([5, 50, 95]))
np.isin(small, small[:300])
np.searchsorted(np.arange(0, 1000, 10), n)
np.digitize(f, np.array([0.7, 1, 1.2]))
np.take(a, order, axis=1)
a[order[:, None], order]
a.T[order]
a[::-1, order]
x[n] * y[n + 1]
z.ravel()[index % 250_000]
flags[index]
samples[index]
u[n % 80, small % 80, index % 80]
elements[n[:100_000]].sum(axis=1)
c = z.ravel().copy(); c[index[:250_000] % 250_000] = 0; c
c = np.zeros((100, 100)); np.add.at(c, (n % 100, small % 100), x); c
c = np.zeros((1000, 20)); np.add.at(c, n[:20_000], elements); c
c = a.copy(); c[order] = b; c
c = a.copy(); c[:, ::2] = b[:, 1::2]; c
c = a.copy(); c[mask] *= 2; c
c = a.copy(); c[np.arange(700), order] = v; c
c = a.copy(); c[1:] += c[:-1]; c
c = np.zeros((1400, 1400)); c[::2, ::2] = a; c[1::2, 1::2] = b; c
c = np.empty(1_000_000); c[::2] = x; c[1::2] = y; c
c = a.copy(); c[1:-1:2, 1:-1:2] = a[2::2, 1:-1:2] + a[1:-1:2, 2::2]; c + b
c = np.zeros(1_000_000); c[::2] = x; c[1:-1:2] = (x[1:] + x[:-1]) / 2; c
c = u.copy(); c[::2, ::2, ::2] = u[1::2, 1::2, 1::2]; c
c = z.copy(); c.real = a[:500, :500]; c
c = photo.copy(); c[c < 20] = 20; c
n % small
n.astype(np.uint64) * 2654435761 >> 7
n.astype(np.uint64) / 3
np.sqrt(n)
small**small
np.sign(n - 500)
np.round(f * 100).astype(np.int16)
np.float_power(f, 2.2)
10**f
f % 0.25
np.exp(-700 * x)
np.exp(-90 * f) * g
np.log(x - 1)
np.sin(1e12 * x)
np.sin(1e5 * f)
np.cos(np.pi * np.round(10 * x) / 2)
np.sin(np.where(x > 1, np.nan, y))
np.fmod(1e20 * x, y)
""".strip().splitlines()
