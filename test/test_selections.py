"""``x[mask]`` with a traced mask."""

import numpy as np
import pytest
from oracle import InterpretedContext

import arrayctx

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 5, 4))


def everyday(xp, x, y):
    mask, rows = y > 0, y[:, 0] > 0
    x[x > 0] = x[x > 0] ** -1.5
    x[mask] += 0.5 * xp.sin(y[mask])
    x[rows, :] *= 2
    x[rows, 1] = 3.0
    x[..., y[0] > 0] -= y[:, y[0] > 0] * x[:, :1]
    x[rows] /= y[:, 2][rows, None]
    x[rows, 1:3] = xp.where(y[rows, :2] > 0, y[rows, 2:], xp.zeros_like(x[rows, :2]))
    x[rows, 0] = xp.linalg.norm(y[rows], axis=1)
    kept = x[mask]
    alias = xp.asarray(kept)
    x[mask] = 7
    alias += 1
    y[mask] = kept.astype(np.float32)
    chosen = y[mask]
    return [
        x,
        y,
        *(getattr(chosen, name)() for name in ("sum", "prod", "mean", "var", "min", "max")),
        xp.std(chosen, ddof=1),
        (chosen > 1).any(),
        (chosen > 100).all(),
        xp.count_nonzero(chosen > 1),
        chosen @ x[mask],
        xp.linalg.norm(chosen),
        x[rows].mean(axis=0),
        chosen.max(keepdims=True),
        x[rows].sum(axis=-1).min(),
        chosen.min(initial=-100.0),
    ]


def test_selections_give_what_numpy_gives():
    actx = arrayctx.create_array_context("lazy-cpu", mutable=True)
    found = actx.compile(lambda x, y: everyday(actx.np, x, y))(*map(actx.from_numpy, (X, Y)))
    for own, expected in zip(found, everyday(np, X.copy(), Y.copy()), strict=True):
        np.testing.assert_allclose(actx.to_numpy(own), expected, rtol=1e-6, strict=True)


@pytest.fixture
def interpreted():
    return InterpretedContext(check_nans=True)


def test_entries_that_are_not_selected_do_no_harm(interpreted):
    actx, xp, n = interpreted, interpreted.np, np.array([2, -1, 3])
    powers = actx.compile(lambda n: xp.at(n)[n > 0].add(n[n > 0] ** n[n > 0]))
    assert powers(actx.from_numpy(n)).tolist() == [6, -1, 30]

    def loss(x, a):
        scaled = xp.at(x)[x > 1].multiply(a * xp.log(x[x > 1] - 1))
        return scaled.sum() + xp.sqrt(x[x > 1]).max()

    x = actx.from_numpy(np.array([1.0, 0.0, -2.0, 4.0]))
    by_x, by_a = actx.compile(actx.grad(loss, (0, 1)))(x, 2.0)
    assert by_x.tolist() == pytest.approx([1, 1, 1, 2 * np.log(3) + 8 / 3 + 0.25])
    assert float(by_a) == pytest.approx(4 * np.log(3))


def test_selections_in_loops_and_maps(interpreted):
    actx, xp = interpreted, interpreted.np
    x = actx.from_numpy(X)
    sums = actx.vmap(lambda row: row[row > 0].sum())(x)
    np.testing.assert_allclose(actx.to_numpy(sums), np.maximum(X, 0).sum(axis=1))
    halved = actx.fori_loop(0, 2, lambda _, u: xp.at(u)[u > 0].set(u[u > 0] / 2), x)
    np.testing.assert_allclose(actx.to_numpy(halved), np.where(X > 0, X / 4, X))


def test_nothing_has_no_minimum(interpreted):
    least = interpreted.compile(lambda x: x[x > 100].min())
    with pytest.raises(ValueError, match="zero-size array to reduction operation minimum"):
        float(least(interpreted.from_numpy(X)))


@pytest.mark.parametrize(
    "use",
    [
        lambda xp, x: x[x > 0],
        lambda xp, x: len(x[x > 0]),
        lambda xp, x: x[x > 0].size,
        lambda xp, x: x[x > 0][0],
        lambda xp, x: xp.sort(x[x > 0]).sum(),
        lambda xp, x: xp.cumsum(x[x > 0]).sum(),
        lambda xp, x: x[x > 0].argmax(),
        lambda xp, x: (x[x > 0] + x[x > 1]).sum(),
        lambda xp, x: (x[x > 0] + x[0]).sum(),
        lambda xp, x: (x[x[:, 0] > 0] * x[x[:, 0] > 0, 0]).sum(),
        lambda xp, x: xp.at(x)[x > 0].set(x[x > 1]),
        lambda xp, x: xp.at(x)[x > 0].set(x[0]),
        lambda xp, x: xp.at(x)[0].set(x[x > 0]),
        lambda xp, x: x[x[:, 0] > 0, x[0] > 0].sum(),
    ],
)
def test_whatever_needs_the_length_is_refused(interpreted, use):
    with pytest.raises(arrayctx.TracedValueError, match=r"the shape of x\[mask\] depends"):
        interpreted.compile(lambda x: use(interpreted.np, x))(interpreted.from_numpy(X))
