"""The cases that use only NumPy's functions, so that NumPy runs the same code as the reference.

Their sizes are not multiples of any vector, tile or work-group, so that remainders are tested too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.selftest.case import Case, Computation, Data
from arrayctx.typing import Array

if TYPE_CHECKING:
    from arrayctx.namespace.signatures import Namespace

LONG = 1_000_003
CASES: list[Case] = []


def _case(
    name: str, inputs: Callable[[Data], Sequence[HostArray]], is_exact: bool = False
) -> Callable[[Computation], Computation]:
    def register(f: Computation) -> Computation:
        program: Computation = lambda actx, *arrays: f(actx.np, *arrays)  # noqa: E731
        CASES.append(Case(name, inputs, program, partial(f, np), is_exact))
        return f

    return register


@_case("pointwise: exact products", lambda d: [d.reals(LONG), d.singles(LONG)], is_exact=True)
def _products(xp: Namespace, x: Array, y: Array) -> object:
    return x * x - y, y * y + y, 0.1 * y - 3


@_case("pointwise: exact division and roots", lambda d: [d.reals(10_007)], is_exact=True)
def _division(xp: Namespace, x: Array) -> object:
    x = x.astype(np.float64)
    return xp.sqrt(x), 1 / x, x / (x + 3)


@_case("pointwise: math functions", lambda d: [d.reals(10_007)])
@_case("pointwise: math functions in float32", lambda d: [d.singles(10_007)])
def _functions(xp: Namespace, x: Array) -> object:
    periodic = xp.sin(20 * x), xp.cos(20 * x), xp.arctan2(x - 1, x)
    return *periodic, xp.exp(x), xp.log(x), xp.tanh(x), x**x, xp.hypot(x, 2), xp.floor(8 * x)


@_case("pointwise: NaN and infinity", lambda d: [d.given(np.nan, np.inf, -np.inf, 0, -0.0, 2)])
def _special_values(xp: Namespace, x: Array) -> object:
    tests = xp.isnan(x), xp.isfinite(x), xp.signbit(x[1:]), x == x[::-1], xp.argmax(x)
    return *tests, 1 / x, x - x, xp.maximum(x, 1), xp.max(x), xp.nansum(x[3:]), xp.sort(x)


@_case("pointwise: integers", lambda d: [d.integers(1 << 40, 10_007), d.integers(9, 10_007)])
def _integers(xp: Namespace, i: Array, j: Array) -> object:
    narrow = i.astype(np.int8) * j.astype(np.int8), i.astype(np.uint16) + j.astype(np.int16)
    return *narrow, -i // (j + 1), -i % (j + 1), i * i, i ^ j, xp.right_shift(i, j), j**3


@_case("pointwise: booleans and casts", lambda d: [d.reals(10_007), d.integers(9, 10_007)])
def _booleans(xp: Namespace, x: Array, i: Array) -> object:
    mask = (x > 1) & ~(i < 3)
    return mask, xp.where(mask, x, 0), (8 * x).astype(np.int32), xp.clip(i, 2, 5), mask * x


@_case("pointwise: complex numbers", lambda d: [d.complexes(10_007)])
def _complex_numbers(xp: Namespace, z: Array) -> object:
    return z * z.conj(), 1 / z, abs(z), xp.exp(z), xp.sqrt(-z), xp.angle(z), z.astype(np.complex64)


@_case("shapes: stencil", lambda d: [d.reals(67, 131, 61)], is_exact=True)
def _stencil(xp: Namespace, u: Array) -> object:
    rolled = xp.roll(u, 1, 0) + xp.roll(u, -1, 1) + xp.roll(u, 2, 2) - 3 * u
    return rolled[1:-1, ::2] - rolled[2:, ::2], xp.pad(u[0], 2)


@_case("shapes: transposes", lambda d: [d.reals(1021, 517), d.singles(7, 45, 131)], is_exact=True)
def _transposes(xp: Namespace, a: Array, b: Array) -> object:
    return a.T + 1, b.transpose(0, 2, 1), b.transpose(2, 0, 1) > 1, a[::-2, 3:].T.ravel()


@_case("shapes: joining and creating", lambda d: [d.reals(37, 53)], is_exact=True)
def _joining(xp: Namespace, a: Array) -> object:
    made = xp.arange(3, 1000, 7), xp.eye(5, dtype=a.dtype), xp.tril(a), xp.tile(a[0], 3)
    return *made, xp.concatenate([a, a[:3]]), xp.stack([a, -a], axis=2), a[:, :1] * a[0]


@_case("shapes: empty and 0-d", lambda d: [d.reals(0, 3), d.reals()])
def _empty(xp: Namespace, empty: Array, number: Array) -> object:
    return empty + 1, xp.sum(empty, axis=0), empty.T @ empty, 2 * number, xp.sum(number)


@_case("indexing: gathers", lambda d: [d.reals(1009, 37), d.integers(1009, 100_003)])
def _gathers(xp: Namespace, a: Array, at: Array) -> object:
    return a[at, at % 37], a[-at[:999]], xp.take(a, at[:50] % 37, axis=1), a[at[0]]


@_case("reductions: whole arrays", lambda d: [d.reals(LONG), d.singles(LONG)])
def _totals(xp: Namespace, x: Array, y: Array) -> object:
    return xp.sum(x), xp.sum(y), xp.min(x), xp.argmax(y), xp.sum(x > 1), xp.all(x > 0.5001)


@_case("reductions: along axes", lambda d: [d.reals(1021, 517), d.reals(3, 100_003)])
def _along_axes(xp: Namespace, a: Array, b: Array) -> object:
    long = xp.sum(b, axis=0), xp.mean(b, axis=1), xp.argmin(b, axis=1)
    return *long, xp.sum(a, axis=0), xp.max(a, axis=1), xp.var(a, axis=0), xp.prod(a[:9], axis=0)


@_case("reductions: running folds", lambda d: [d.reals(LONG), d.integers(99, 263, 517)])
def _running(xp: Namespace, x: Array, i: Array) -> object:
    return (
        xp.cumsum(xp.floor(2 * x)),
        xp.cumsum(i, axis=0),
        xp.cumsum(i, axis=1),
        xp.cumprod(x[:99]),
    )


@_case("products: matrices", lambda d: [d.reals(1021, 263), d.reals(263, 1301)])
@_case("products: matrices in float32", lambda d: [d.singles(131, 67), d.singles(67, 259)])
@_case("products: complex matrices", lambda d: [d.complexes(67, 45), d.complexes(45, 71)])
@_case("products: long and narrow", lambda d: [d.reals(19, 50_021), d.reals(50_021, 21)])
def _matrices(xp: Namespace, a: Array, b: Array) -> object:
    return a @ b, a @ b[:, 0]


@_case("products: stacks and einsums", lambda d: [d.reals(101, 35, 21), d.reals(35, 35)])
def _stacks(xp: Namespace, a: Array, m: Array) -> object:
    elements = xp.einsum("ij,ej->ei", m, a[:, :, 0])
    return a @ a.transpose(0, 2, 1), elements, xp.einsum("eij,eij->e", a, a)


@_case("counting: histograms", lambda d: [d.integers(1009, LONG), d.reals(100_003)])
def _histograms(xp: Namespace, i: Array, x: Array) -> object:
    counts = xp.histogram(xp.floor(64 * x), 16, (32, 96))[0]
    return counts, xp.searchsorted(xp.arange(0, 1000, 7), i[:9999])


@_case("sorting: long and short lines", lambda d: [d.reals(100_003), d.integers(9, 263, 37)])
def _sorting(xp: Namespace, x: Array, i: Array) -> object:
    return xp.sort(x), xp.argsort(i, axis=1, stable=True), xp.median(x[:1001])


@_case("fft: smooth and prime lengths", lambda d: [d.complexes(7, 4096), d.complexes(1009)])
def _fourier(xp: Namespace, z: Array, w: Array) -> object:
    return xp.fft.fft(z), xp.fft.ifft(w)


@_case("fft: real signals", lambda d: [d.reals(36, 45), d.complexes(5, 16)])
def _real_fourier(xp: Namespace, x: Array, z: Array) -> object:
    return xp.fft.rfft2(x), xp.fft.irfft(z)


@_case("linalg: small stacks", lambda d: [d.definite(1009, 3), d.reals(1009, 3, 1)])
@_case("linalg: larger stacks", lambda d: [d.definite(131, 11), d.reals(131, 11, 2)])
@_case("linalg: one large matrix", lambda d: [d.definite(131), d.reals(131)])
def _systems(xp: Namespace, a: Array, b: Array) -> object:
    return xp.linalg.solve(a, b), xp.linalg.cholesky(a), xp.linalg.slogdet(a)[1]


@_case("linalg: spectra", lambda d: [d.definite(3, 21)])
def _spectra(xp: Namespace, a: Array) -> object:
    return xp.linalg.eigvalsh(a), xp.linalg.svdvals(a), xp.linalg.norm(a, axis=(1, 2))
