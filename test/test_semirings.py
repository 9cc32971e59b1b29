import numpy as np
import pytest
from helpers import assert_same, random
from oracle import InterpretedContext
from schedules import Scheduling
from scipy.special import logsumexp

SUMS = {"log": logsumexp, "max-plus": np.max, "min-plus": np.min}
INF = np.inf


def test_logsumexp_at_the_extremes(actx):
    rows = [
        [-INF, -INF],
        [INF, 1e3],
        [INF, -INF],
        [np.nan, INF],
        [1e3, 1e3],
        [0, -40],
        [-INF, -1e4],
    ]
    want = np.array([-INF, INF, INF, np.nan, 1e3 + np.log(2), np.exp(-40), -1e4])
    got = actx.to_numpy(actx.np.logsumexp(actx.from_numpy(np.array(rows)), axis=1))
    np.testing.assert_allclose(got, want, rtol=1e-14)


@pytest.mark.parametrize("semiring", SUMS)
def test_contractions(semiring):
    actx, total = InterpretedContext(), SUMS[semiring]
    a, b, c = 1e3 * random(3, 4), 1e3 * random(4, 5), random(5, 3)
    for spec, arrays, want in [
        ("ij,jk", (a, b), total(a[:, :, None] + b, 1)),
        ("ij,jk,kl->li", (a, b, c), total(a[:, :, None, None] + b[:, :, None] + c, (1, 2)).T),
        ("ii", (b[:, :4],), total(np.diag(b))),
        ("...j,j->j...", (a, a[0]), (a + a[0]).T),
        ("ij,ij->i", (a, a[:, :1]), total(a + a[:, :1], 1)),
        ("ij->i", (a[:, :0],), np.full(3, INF if semiring == "min-plus" else -INF)),
    ]:
        got = actx.einsum(spec, *actx.from_numpy(arrays), semiring=semiring)
        assert_same(actx.to_numpy(got), np.asarray(want))


def test_bad_semirings():
    actx = InterpretedContext()
    x = actx.from_numpy(random(3))
    with pytest.raises(ValueError, match="max-plus"):
        actx.einsum("i->", x, semiring="tropical")
    with pytest.raises(TypeError, match="real numbers"):
        actx.einsum("i->", 1j * x, semiring="min-plus")


@pytest.mark.parametrize("semiring", SUMS)
def test_no_table_of_all_terms_is_stored(semiring):
    actx = Scheduling()
    x = actx.from_numpy(random(100, 100))
    plans = []
    actx._compiler.callback = lambda what, stage, ir: stage == "scheduled" and plans.append(ir)
    actx.compile(lambda a, b: actx.einsum("ij,jk", a, b, semiring=semiring)).plan(x, x + 1)
    assert plans[-1].temporary_bytes <= 4 * x.size * 8


def test_the_gradient_of_a_forward_pass_gives_the_posteriors(actx):
    states, steps = 5, 12
    moves, start, seen = (
        np.log(random(states, states)),
        random(states),
        -900 * random(steps, states),
    )
    moves[np.tril_indices(states, -1)] = moves[np.triu_indices(states, 2)] = start[1:] = -INF

    def likelihood(seen, moves, start):
        def step(alpha, row):
            return actx.einsum("i,ij->j", alpha, moves, semiring="log") + row, None

        return actx.np.logsumexp(actx.scan(step, start + seen[0], seen[1:])[0])

    alpha, beta = [start + seen[0]], [np.zeros(states)]
    for early, late in zip(seen[1:], seen[:0:-1], strict=True):
        alpha.append(logsumexp(alpha[-1][:, None] + moves, 0) + early)
        beta.insert(0, logsumexp(moves + late + beta[0], 1))
    want = logsumexp(alpha[-1])
    f = actx.compile(actx.value_and_grad(likelihood, argnums=(0, 1)))
    value, (posteriors, counts) = actx.to_numpy(f(*actx.from_numpy((seen, moves, start))))
    np.testing.assert_allclose(value, want, rtol=1e-14)
    np.testing.assert_allclose(posteriors, np.exp(np.add(alpha, beta) - want), atol=1e-10)
    np.testing.assert_allclose(counts.sum(), steps - 1)
