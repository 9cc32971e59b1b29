"""Stencils that are split into an interior and strips. NumPy interprets the parts."""

import os

import numpy as np
import pytest
from helpers import assert_same, random
from mpi4py import MPI

from arrayctx.distributed import CartesianGrid, allreduce
from arrayctx.schedule import stages, stencil_splitting
from arrayctx.targets.interpreted import InterpretedTarget

SHAPE = 30, 26


@pytest.fixture
def splits(monkeypatch):
    """The number of arrays that were split, in each program."""
    counts = []

    def counted(*args):
        graph, early = stencil_splitting.split_stencils(*args)
        counts.append(len(early))
        return graph, early

    monkeypatch.setattr(InterpretedTarget, "splits_stencils", True)
    monkeypatch.setattr(stages, "split_stencils", counted)
    for name in "MIN_SIZE", "MIN_INTERIOR", "CHEAP":
        monkeypatch.setattr(stencil_splitting, name, 0.1)
    return counts


def stencil(actx, grid, u, rng):
    xp, (rows, columns) = actx.np, u.shape[:2]
    v = grid.with_halos(actx, u, 3, rng.choice(["constant", "edge", "reflect"]))
    steps = [
        lambda a, b: a * b,
        lambda a, b: xp.sin(a) - xp.roll(b, rng.choice([-1, 1]), rng.integers(2)),
        lambda a, b: (xp.swapaxes(a, 0, 1) + 1).swapaxes(0, 1) * b[..., :1],
        lambda a, b: xp.concatenate([a[1:], b[:1]]) + b,
        lambda a, b: xp.pad(a[:, :-1], [(0, 0), (1, 0), (0, 0)]) + b[..., ::-1][..., 0, None],
        lambda a, b: xp.where(a > 0.5, b, a.sum(2, keepdims=True)),
    ]
    pool = [v]
    for k in rng.choice(len(steps), 2, p=[0.2, 0.25, 0.15, 0.2, 0.1, 0.1]):
        pool.append(steps[k](pool[-1], pool[rng.integers(len(pool))]))
    i, j = rng.integers(2, 5, 2)
    return pool[-1][i : i + rows, j : j + columns] / 4 + xp.cos(v[3:-3, 3:-3]) * u


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))
def test_random_stencils_and_their_transposes(actx, comm, splits, seed):
    def run(comm):
        grid = CartesianGrid(SHAPE, comm=comm, periodic=(seed % 2, seed % 3 == 0))

        def f(u):
            rng = np.random.default_rng(seed)
            v = stencil(actx, grid, u, rng)
            return stencil(actx, grid, v * allreduce(actx, v.max(), "max", comm=comm), rng) + v

        value, pullback = actx.vjp(f, grid.split(actx, random(*SHAPE, 2)))
        return grid.slices, (value, *pullback(value))

    (_, whole), (block, got) = run(MPI.COMM_SELF), run(comm)
    np.testing.assert_array_equal(got[0], whole[0][block])
    assert_same(got[1], whole[1][block], rtol=1e-10)
    assert sum(splits) > 0
