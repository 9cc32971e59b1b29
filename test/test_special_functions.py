"""Values and derivatives at the points that the cases of the namespace avoid."""

import numpy as np
import pytest
from oracle import InterpretedContext
from scipy import special


def derivative(f, x, order=1):
    actx = InterpretedContext()

    def function(x):
        return f(actx.np, x)

    for _ in range(order):
        function = actx.grad(function)
    return actx.to_numpy(actx.vmap(function)(actx.from_numpy(np.array(x, float))))


@pytest.mark.parametrize("order", [1, 2, 3])
def test_lgamma(order):
    x = np.array([1e-9, 0.3, 1, 2.5, 40, 1e12, -0.3, -7.6])
    want = special.polygamma(order - 1, x)
    assert derivative(lambda xp, x: xp.lgamma(x), x, order) == pytest.approx(want, rel=1e-11)


def test_logaddexp_at_ties_and_far_out():
    x = [-np.inf, -1e300, 0, 1e300, np.inf]
    assert list(derivative(lambda xp, x: xp.logaddexp(x, 0), x)) == [0, 0, 0.5, 1, 1]
    assert derivative(lambda xp, x: xp.logaddexp(x, 0), x[1:4], 2) == pytest.approx([0, 0.25, 0])
    assert list(derivative(lambda xp, x: xp.logaddexp(x, -np.inf), x[:3])) == [0.5, 1, 1]


def test_logaddexp_keeps_a_tiny_term(lazy):
    tiny = np.linspace(-700, -40, 64)
    found = lazy.to_numpy(lazy.compile(lambda x: lazy.np.logaddexp(0, x))(lazy.from_numpy(tiny)))
    assert found == pytest.approx(np.exp(tiny), rel=1e-14, abs=0)


def test_sinc_at_zero():
    assert derivative(lambda xp, x: xp.sinc(x), [0, 1e-9], 2) == pytest.approx(-(np.pi**2) / 3)


def test_interp_at_its_knots_and_outside():
    slopes = derivative(lambda xp, x: xp.interp(x, [0, 1, 3], [0, 2, 3]), [-np.inf, 0, 1, 3, 4])
    assert list(slopes) == [0, 2, 0.5, 0.5, 0]


@pytest.mark.parametrize("name", ["nansum", "nanprod", "nanmax", "nanmean", "nanvar", "nanstd"])
def test_nan_does_not_spread_into_a_gradient(name):
    found = derivative(lambda xp, x: getattr(xp, name)(x), [[1, np.nan, 4]])[0]
    clean = derivative(lambda xp, x: getattr(xp, name.removeprefix("nan"))(x), [[1, 4]])[0]
    assert found == pytest.approx([clean[0], 0, clean[1]])
