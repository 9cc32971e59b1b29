"""Functions of complex numbers, from the least magnitude to the greatest."""

import numpy as np
import pytest
from helpers import LAZY
from oracle import Case, disagreements, report

FUNCTIONS = """
    sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh
    arcsin arccos arctan arcsinh arccosh arctanh reciprocal sign abs angle
""".split()  # noqa: SIM905


def plane(dtype, subnormal):
    """A grid that has each magnitude at which a formula overflows, cancels or gives way."""
    info = np.finfo(dtype)
    overflows = np.log(info.max) * np.array([0.51, 0.999, 1.0005, 1.002, 1.44, 1.443, 1.99, 2.01])
    sizes = [
        *[0, 0.5, 1 - 1e-4, 1 - info.epsneg, 1, 1 + info.eps, np.pi / 2, np.pi, 19, 21, 39, 41],
        *overflows,
        *1.37 * 10.0 ** np.arange(-20, 21),
        *np.geomspace(7 * float(info.tiny), float(info.max) / 7, 30),
        info.max / 1.5,
        *info.smallest_subnormal * np.array([1, 3, 1000] * subnormal),
    ]
    parts = np.outer([1, -1], sizes).astype(info.dtype).ravel()
    z = np.empty((parts.size, parts.size), dtype)
    z.real, z.imag = parts[:, None], parts
    return z.ravel()


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("backend", LAZY)
def test_functions_agree_with_numpy_at_every_magnitude(actx, backend, dtype):
    subnormal, info = "jax" not in backend, np.finfo(dtype)
    arrays, least = {"z": plane(dtype, subnormal)}, 4 * info.smallest_subnormal
    atol = dict.fromkeys(FUNCTIONS, least if subnormal else info.tiny)
    if not subnormal:
        atol["log1p"] = info.eps  # Near zero, JAX's has digits that NumPy's loses.
    cases = [Case(f"{f}(z)", arrays, atol=atol[f]) for f in FUNCTIONS]
    assert report(disagreements(actx, cases)) == ""


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_the_vector_forms_agree_with_numpy_at_special_values(lazy_loops, dtype):
    parts = np.outer([1, -1], [0, 1e-30, 0.6, 0.8, 1, 3, 1000, np.inf, np.nan] * 5).ravel()
    z = np.empty((parts.size, parts.size), dtype)
    z.real, z.imag = parts[:, None], parts
    names = ["sqrt", "exp", "log", "abs", "sin", "cos", "tan", "sinh", "cosh", "tanh", "reciprocal"]
    sources = [*(f"{f}(z)" for f in names), "z / w", "z / (2 - 3j)", "z / 0"]
    sources += [f"power(z, {exponent})" for exponent in (0.3, -0.25 + 0.1j)]
    arrays = {"z": z.ravel(), "w": np.random.default_rng(0).permutation(z.ravel())}
    cases = [Case(source, arrays) for source in sources]
    arrays = {"z": z[(abs(z) < 9) & (abs(z.real) != 1e-30) & (abs(z.imag) != 1e-30)].repeat(9)}
    cases += [Case(f"power(z, {exponent})", arrays) for exponent in (1, 3, 6, -5)]
    assert report(disagreements(lazy_loops, cases)) == ""
