"""Programs that reach each form of kernel, at sizes that no work-group divides."""

import itertools

import numpy as np
from helpers import assert_same, random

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
    "scans": (scans, random(5, 263)),
    "scatter": (scatter, random(17), np.arange(300) % 13),
    "long scan": (long_scan, random(2051)),
    "long scatters": (long_scatters, random(4099), np.arange(4099) ** 2 % 5003),
    "segment sums": (segment_sums, random(41, 3), np.array([0, 0, 7, 8, 8, 41, 41])),
}


def check_case(actx, name):
    function, *arrays = CASES[name]
    compiled = actx.compile(lambda *args: function(actx.np, *args))
    assert_same(actx.to_numpy(compiled(*actx.from_numpy(arrays))), function(np, *arrays))
