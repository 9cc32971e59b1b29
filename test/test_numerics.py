"""What doc/numerics.md says of rounding, limits and differences."""

from pathlib import Path

import numpy as np
import pytest
from helpers import IS_LATER_JAX, assert_same
from oracle import Case, disagreements, quietly, report

from arrayctx.core.errors import UnsupportedDTypeError

PAGE = (Path(__file__).parents[1] / "doc" / "numerics.md").read_text(encoding="utf-8")
DIFFERENCES = [
    [cell.strip("`") for cell in line.strip("| ").split(" | ")]
    for line in PAGE.partition("## Differences on JAX")[2].splitlines()
    if line.startswith("| ")
][1:]

ARRAYS = {
    "x": np.array([0.1, 0.7, 1.3, 49, 98, 1e-5, 3, 800] * 5),
    "f": np.array([0.1, 0.7, 1.3, 49, 98, 1e-5, 3, 80] * 5, "f4"),
    "z": np.array([1 + 5j, -2 - 4j, complex(-1, -0.0)]),
    "zn": np.array([1 + 1j, complex(np.nan, 1), 3]),
    "y": np.array([1, np.nan, -0.0, np.inf, 1e200]),
    "b": np.array([True, True, False]),
    "k": np.array([50_000, -46_341, 3, 0, -(2**31)], "i4"),
}

#: Each tempts a compiler to simplify it.
EXACT = """
    x / 3 / 7; x / (x / 7); x / 49; x / x[3]; x[:, None] / x; x / sqrt(x); x / full(40, 49.0)
    (x + 1e20) - 1e20; x * 3 * 0.1; x * 0.3 - x; -(x * 0.1) + x; x**2 - x; roll(x * 0.3, 1) + x
    where(x > 1, x * 0.3, x) + x; f * f + f; f / 49; x.astype('f4').astype('f8'); sqrt(y * y)
    y - y; y / y; y * 0; y + 0; 0 - y; (z - (1e20 + 1e20j)) + (1e20 + 1e20j); z + 0
    x // 0.1; x % 0.3; linspace(0, 1, 50); arange(0, 1, 0.01); round(x, 1)
    x[:, None] / x[3]; broadcast_to(x, (3, 40)) / broadcast_to(x[3], (3, 40)); x[:1] / x[3]
    x[3] / x[:, None] / x; x * x[1] * x[2]; 0.3 + (0.7 - x); x * 0.5 + roll(x, 1) * 0.5
    (y > 0) * y; (k * 0).astype('f8'); arange(1.0) * 2; 1 / (1 / x)
    abs(k * k); k * k < 0; square(k) >= 0; abs(k) < 0; abs(abs(k)); k**2 // 4; maximum(k * k, 0)
    abs(k) // 2; abs(k) % 8; abs(k.astype('i1') * k.astype('i1')); k + k > k; abs(y) >= 0
"""
CLOSE = """
    log(exp(x)); log(exp(z)); exp(x) * exp(-x); z**3; z**-2
    max(zn); minimum(zn, 2); at(b)[[0, 0, 2]].add(b)
"""


def cases(text, **options):
    sources = [each.strip() for each in text.strip().replace("\n", ";").split(";")]
    return [Case(source, ARRAYS, **options) for source in sources]


def test_fusion_does_not_change_how_operations_round(lazy):
    found = disagreements(lazy, cases(EXACT, exact=True, signed_zeros=True) + cases(CLOSE))
    assert report(found) == ""


@pytest.mark.parametrize("row", DIFFERENCES, ids=lambda row: row[0])
def test_difference(actx, backend, row):
    _, contexts, example, numpy_gives, jax_gives = row
    try:
        with quietly():
            result = eval(example, {"xp": actx.np, "a": actx.np.asarray, "np": np})
        got = str(actx.to_numpy(result) if actx.is_array_type(result) else result)
    except (IndexError, TypeError, ValueError) as error:
        got = type(error).__name__
    differs = backend in contexts.split("`, `")
    assert got == (jax_gives if differs else numpy_gives) or (IS_LATER_JAX and got == numpy_gives)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda xp, m: xp.sin(xp.astype(m, "i1")), UnsupportedDTypeError, "float16"),
        (lambda xp, m: xp.ravel(m, "K"), ValueError, "'C' or 'F'"),
        (lambda xp, m: xp.reshape(m, 4, order="A"), ValueError, "'C' or 'F'"),
        (lambda xp, m: xp.at(xp.astype(m, "i8"))[0].add(0.5), TypeError, "same_kind"),
    ],
)
def test_limits_of_every_context(actx, call, error, message):
    with pytest.raises(error, match=message):
        call(actx.np, actx.from_numpy(np.ones((2, 2))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda xp, m: xp.cross(m, m), "three components"),
        (lambda xp, m: xp.pad(m, 1, "mean"), "not one of constant"),
    ],
)
def test_limits_of_devices(lazy, call, message):
    with pytest.raises(ValueError, match=message):
        call(lazy.np, lazy.from_numpy(np.ones((2, 2))))


def test_a_long_single_precision_sum_is_accurate_along_any_axis(lazy):
    x = lazy.from_numpy(np.full((500_000, 2), 0.3, "f4"))
    assert_same(lazy.to_numpy(lazy.np.mean(x, 0)), np.full(2, 0.3, "f4"), rtol=1e-6)
