"""Programs that reach each form of kernel, at sizes that no work-group divides."""

import itertools

import numpy as np
from helpers import assert_same, random

from arrayctx import create_array_context
from arrayctx.namespace import compressed
from arrayctx.namespace.dispatch import invoke


def stencil(xp, x):
    return xp.roll(x, 1, 0) - 2 * x + xp.roll(x, -1, 2), xp.concatenate([x[1:], x[:2]]).T


def total(xp, x):
    return xp.sum(x), xp.max(x), xp.sum(x + 1j * x), xp.any(x > 1.499)


def row_sums(xp, x):
    return xp.sum(x, axis=1), xp.min(x, axis=1)


def column_sums(xp, x):
    return xp.sum(x, axis=0)


def stored_in_passing(xp, x):
    y = xp.sqrt(x)
    return y, xp.sum(y)


def contraction(xp, matrix, x):
    return xp.einsum("ij,ej->ei", matrix, x)


def product(xp, a, b):
    return xp.sqrt(a) @ b + 1


def product_of_transposes(xp, a, b):
    return xp.einsum("bki,bjk->bij", a, b)


def transposes(xp, x, y):
    return xp.transpose(x, (0, 2, 1)) + 2 * y, xp.transpose(x, (2, 0, 1)) > 1


def scans(xp, x):
    return xp.cumsum(x, axis=0), xp.cumsum(x, axis=1), xp.cumsum(x[0])


def scatter(xp, x, positions):
    if xp is not np:
        return xp.at(x)[positions].add(x[positions])
    updated = x.copy()
    np.add.at(updated, positions, x[positions])
    return updated


def long_scan(xp, x):
    return xp.cumsum(x * x)


def long_scatters(xp, x, positions):
    """Into a small array, and twice into a large one."""
    few, many = positions % 5, [positions, positions[::-1]]
    if xp is np:
        return np.bincount(few, x), sum(np.bincount(at, x, 5003) for at in many)
    large = xp.at(xp.at(xp.zeros(5003))[many[0]].add(x))[many[1]].add(x)
    return xp.at(xp.zeros(5))[few].add(x), large


def segment_sums(xp, x, starts):
    if xp is np:
        return np.array([x[a:b].sum(0) for a, b in itertools.pairwise(starts)])
    return invoke(xp._apply, compressed.product, xp.ones(len(x)), xp.arange(len(x)), starts, x)


CASES = {
    "stencil": (stencil, random(7, 9, 11)),
    "total": (total, random(4501)),
    "rows": (row_sums, random(11, 45)),
    "long rows": (row_sums, random(2, 4099)),
    "columns": (column_sums, random(601, 37)),
    "short columns": (column_sums, random(7, 301)),
    "stored in passing": (stored_in_passing, random(67, 71)),
    "contraction": (contraction, random(6, 9), random(101, 9)),
    "long contraction": (contraction, random(3, 41), random(13, 41)),
    "product": (product, random(65, 17), random(17, 66)),
    "batched product": (product_of_transposes, random(2, 21, 9), random(2, 11, 21)),
    "long product": (product, random(9, 261), random(261, 10)),
    "transposes": (transposes, random(2, 35, 41), random(41, 35)),
    "scans": (scans, random(5, 263)),
    "scatter": (scatter, random(17), np.arange(300) % 13),
    "long scan": (long_scan, random(2051)),
    "long scatters": (long_scatters, random(4099), np.arange(4099) ** 2 % 5003),
    "segment sums": (segment_sums, random(41, 3), np.array([0, 0, 7, 8, 8, 41, 41])),
    "long segments": (segment_sums, random(701, 2), np.array([0, 0, 7, 690, 701])),
}


def _dynamic_update(actx, x, start):
    return actx.np.at(x)[start].set(2 * x[start + 1])


def _sparse_products(actx, values, columns, starts, x):
    matrix = actx.make_csr_matrix((3, len(x)), values, columns, starts)
    return matrix.T @ (matrix @ x)


def _linalg(actx, a):
    return actx.np.linalg.inv(a), actx.np.linalg.cholesky(a)


_AT = np.arange(301) ** 2 % 211
#: Functions of a context, whose results the NumPy context gives.
NEWER = {
    "loop": (
        lambda a, x: a.scan(lambda u, row: (a.np.roll(u, 1) * row, u), x[0], x),
        random(3, 301),
    ),
    "fft": (lambda a, x: a.np.fft.rfft(x).real + 999, random(24)),
    "sort": (lambda a, x: a.np.argsort(x), random(37)),
    "linalg": (_linalg, random(35, 9, 9) + 20 * np.eye(9)),
    "tridiagonal": (lambda a, b: a.np.linalg.solve_tridiagonal(-1, 3, -1, b), random(35, 7)),
    "long tridiagonal": (lambda a, b: a.np.linalg.solve_tridiagonal(-1, 3, -1, b), random(19)),
    "scan": (lambda a, x: a.np.cumsum(x), random(301)),
    "scatter": (lambda a, x, at: a.np.at(x)[at].set(x), random(301), _AT),
    "histogram": (lambda a, x: a.np.histogram(x, 7, (0.5, 1.5))[0], random(601)),
    "random": (lambda a, key: a.random.uniform(key, (301,)), np.array([1, 2], "u4")),
    "dynamic update": (_dynamic_update, random(5, 301), np.array(2)),
    "sparse": (
        _sparse_products,
        random(602),
        np.tile(_AT, 2),
        np.array([0, 9, 9, 602]),
        random(211),
    ),
}


def check_newer(actx, name):
    function, *arrays = NEWER[name]
    got = actx.compile(lambda *args: function(actx, *args))(*actx.from_numpy(arrays))
    assert_same(actx.to_numpy(got), function(create_array_context("numpy"), *arrays), 1e-10)


def check_case(actx, name):
    function, *arrays = CASES[name]
    compiled = actx.compile(lambda *args: function(actx.np, *args))
    assert_same(actx.to_numpy(compiled(*actx.from_numpy(arrays))), function(np, *arrays))
