"""Fourier transforms as graphs, for a device that has no library for them.

Stockham's algorithm has a pass for each factor of the length, and needs no reordering. Each entry
of a pass is computed by itself, which suits a GPU. A length with a large prime factor goes through
Bluestein's algorithm.
"""

from __future__ import annotations

import math
from weakref import WeakValueDictionary

import numpy as np

from arrayctx.core.dtypes import DType, HostArray
from arrayctx.core.tags import CommonSubexpressionTag
from arrayctx.graph import Node, build
from arrayctx.graph.build import pointwise

#: The factors for which there is a pass, in the order in which they are tried.
RADICES = (8, 4, 2, 3, 5, 7, 11, 13)

#: The tables of roots of unity, which all transforms of a graph share.
_tables: WeakValueDictionary[tuple[int, int, DType], Node] = WeakValueDictionary()


def transformed(x: Node, axis: int, sign: int) -> Node:
    """The sums of ``x[j] * exp(sign * 2j * pi * j * k / n)`` along an axis of a complex array."""
    lines = build.reshape(
        x, (math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis:][1:]))
    )
    radices = _factors(x.shape[axis])
    if radices is None:
        return build.reshape(_by_convolution(lines, sign), x.shape)
    done = 1
    for radix in radices:
        lines = _pass(lines, done, radix, sign)
        done *= radix
    return build.reshape(lines, x.shape)


def _factors(n: int) -> list[int] | None:
    """The radices whose product is *n*, or None if it has a larger prime factor."""
    found = []
    for radix in RADICES:
        while n % radix == 0:
            found.append(radix)
            n //= radix
    return found if n == 1 else None


def roots_of_unity(n: int, sign: int, dtype: DType) -> HostArray:
    """``exp(sign * 2j * pi * arange(n) / n)``. Those on the axes are exact."""
    quarters, rest = np.divmod(4 * np.arange(n), n)
    roots = np.array([1, 1j, -1, -1j])[quarters] * np.exp(0.5j * np.pi * rest / n)
    return np.asarray(roots if sign > 0 else roots.conj(), dtype)


def _roots(n: int, sign: int, dtype: DType) -> Node:
    if (table := _tables.get((n, sign, dtype))) is None:
        table = _tables[n, sign, dtype] = build.from_host(roots_of_unity(n, sign, dtype))
    return table


def _pass(lines: Node, done: int, radix: int, sign: int) -> Node:
    """Combine *radix* transforms of length *done* into one, by Horner's rule in a root of unity."""
    batch, rest = lines.shape[0], lines.size // (lines.shape[0] * done * radix)
    parts = build.reshape(lines, (batch, 1, done, radix, rest))
    root = build.reshape(_roots(done * radix, sign, lines.dtype), (radix, done, 1, 1))
    total, *lower = (build.slice_axis(parts, 3, slice(k, k + 1)) for k in reversed(range(radix)))
    for part in lower:
        total = pointwise("add", pointwise("multiply", total, root), part)
    return build.reshape(total.tagged(CommonSubexpressionTag()), lines.shape)


def _by_convolution(lines: Node, sign: int) -> Node:
    """Bluestein's algorithm: the transform as a convolution whose length is a power of two."""
    batch, n, inner = lines.shape
    length = 1 << (2 * n - 2).bit_length()
    chirp = np.exp(sign * 1j * np.pi * (np.arange(n) ** 2 % (2 * n)) / n)
    response = np.zeros(length, complex)
    response[:n], response[:-n:-1] = chirp.conj(), chirp[1:].conj()
    weights, spectrum = (
        build.from_host(each.astype(lines.dtype)[:, None])
        for each in (chirp, np.fft.fft(response) / length)
    )
    zeros = build.full((batch, length - n, inner), 0, lines.dtype)
    padded = build.concatenate([pointwise("multiply", lines, weights), zeros], 1)
    convolved = transformed(pointwise("multiply", transformed(padded, 1, -1), spectrum), 1, 1)
    return pointwise("multiply", build.slice_axis(convolved, 1, slice(n)), weights)
