"""Programs that reach each form of kernel, at sizes that no work-group divides."""

import numpy as np
from helpers import assert_same, random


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
}


def check_case(actx, name):
    function, *arrays = CASES[name]
    compiled = actx.compile(lambda *args: function(actx.np, *args))
    assert_same(actx.to_numpy(compiled(*actx.from_numpy(arrays))), function(np, *arrays))
