"""Linear algebra where the calls in ``namespace_cases.py`` are too small or too regular."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from oracle import REFERENCE

import arrayctx

NUMPY = REFERENCE["linalg"]


def random(*shape, dtype="f8"):
    real, imag = np.random.default_rng(len(shape)).standard_normal((2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def regular(count, n, dtype="f8"):
    """Well-conditioned matrices, each of which needs its rows in another order."""
    a = random(count, n, n, dtype=dtype) + (2 * n**0.5 + 3) * np.eye(n, dtype=dtype)
    return np.stack([np.random.default_rng(k).permutation(x) for k, x in enumerate(a)])


def check(actx, f, *arrays):
    """``f(linalg, *arrays)`` gives what it does with NumPy."""
    compiled = actx.compile(lambda *own: f(actx.np.linalg, *own))
    arguments = actx.from_numpy(arrays)
    for got, want in zip(actx.to_numpy(compiled(*arguments)), f(NUMPY, *arrays), strict=True):
        atol = 300 * np.finfo(want.dtype).eps * np.abs(want).max()
        np.testing.assert_allclose(got, np.asarray(want), rtol=0, atol=atol, strict=True)
    return compiled.plan(*arguments) if hasattr(compiled, "plan") else None


def everything(linalg, a, b):
    positive = a @ a.mT.conj()
    return [
        linalg.solve(a, b),
        linalg.inv(a),
        linalg.det(a),
        *linalg.slogdet(a),
        linalg.cholesky(positive),
    ]


@pytest.mark.parametrize("backend", ["lazy-cpu"])
@pytest.mark.parametrize(
    ("count", "n", "dtype"),
    [(37, 4, "f8"), (1, 9, "f8"), (37, 16, "f4"), (300, 16, "f8"), (3, 7, "c16"), (2, 17, "f8")],
)
def test_stacks_of_small_matrices_are_generated_code(actx, count, n, dtype):
    plan = check(actx, everything, regular(count, n, dtype), random(count, n, 2, dtype=dtype))
    assert ("LAPACK" in str(plan)) == (n > 16)


@pytest.mark.parametrize("backend", ["lazy-opencl"])
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_kernels_on_opencl(actx, schedule):
    def f(linalg, a, b):
        bands = a[:, 0], a[:, 1] + 20, a[:, 2], a[:, 3]
        return [*everything(linalg, a, b), linalg.solve_tridiagonal(*bands)]

    own = arrayctx.create_array_context("lazy-opencl", schedule=schedule)
    assert "host" not in str(check(own, f, regular(37, 11), random(37, 11, 2)))


@pytest.mark.parametrize("backend", ["lazy-cpu"])
@pytest.mark.parametrize("n", [3, 12, 20])
def test_a_matrix_that_many_share(actx, n):
    def f(linalg, a, b):
        return linalg.solve(a[:, None], b), linalg.solve(a[0], b[0, :, :, 0].T)

    check(actx, f, regular(2, n), random(1, 70, n, 1))


@pytest.mark.parametrize("backend", ["numpy", "lazy-cpu", "lazy-jax"])
@pytest.mark.parametrize(("shape", "axis"), [((50,), 0), ((37, 9), -1), ((5, 9, 7), 1)])
def test_tridiagonal_systems_pivot_and_ignore_what_lies_outside(actx, shape, axis):
    lower, diagonal, upper, b = random(4, *shape)
    lower, upper, diagonal = 2 + lower / 4, 2 + upper / 4, diagonal / 4 + (shape[axis] % 2)
    np.moveaxis(diagonal, axis, 0)[0] = 0
    np.moveaxis(lower, axis, 0)[0] = np.moveaxis(upper, axis, 0)[-1] = np.nan
    x = actx.to_numpy(
        actx.np.linalg.solve_tridiagonal(*actx.from_numpy((lower, diagonal, upper, b)), axis)
    )
    np.testing.assert_allclose(x, NUMPY.solve_tridiagonal(lower, diagonal, upper, b, axis), 1e-9)


@pytest.mark.parametrize("backend", ["lazy-cpu"])
@pytest.mark.parametrize("n", [4, 12])
def test_rounding_and_range_of_pivots(actx, n):
    a = np.tile(np.eye(n), (3, 1, 1))
    a[0, :3, :3] = np.arange(1, 10).reshape(3, 3)
    a[1, :2, :2] = [[1, 1], [1, 1 + 2**-52]]
    a[2, :4, :4] = np.diag([1e200, 1e200, 1e-200, -1e-200])
    determinants = actx.to_numpy(actx.compile(actx.np.linalg.det)(actx.from_numpy(a)))
    np.testing.assert_allclose(determinants, [0, 2**-52, -1], rtol=1e-12)


@pytest.mark.parametrize("backend", ["lazy-cpu"])
@pytest.mark.parametrize("n", [4, 8])
def test_rounding_does_not_hide_the_usual_singular_matrices(actx, n):
    unit, twice = np.eye(n), random(n, n)
    twice[:, -1] = twice[:, 0]
    periodic = 2 * unit - np.roll(unit, 1, 0) - np.roll(unit, -1, 0)
    graded = regular(1, n)[0] * np.geomspace(1e-100, 1e100, n)[:, None]
    a = np.stack([np.arange(1.0, n * n + 1).reshape(n, n), twice, periodic, graded])
    determinants = actx.to_numpy(actx.compile(actx.np.linalg.det)(actx.from_numpy(a)))
    np.testing.assert_allclose(determinants, [0, 0, 0, np.linalg.det(graded)], rtol=1e-9)


@pytest.mark.parametrize("backend", ["lazy-cpu"])
def test_threads_share_a_long_stack(actx):
    a = random(7, 101, 5, 5)
    check(actx, lambda linalg, a: [*linalg.eigh(a), linalg.pinv(a, rtol=None)], a)


def _solve(xp, a):
    return xp.linalg.solve(a, xp.ones(len(a)))


def _tridiagonal(xp, a):
    return xp.linalg.solve_tridiagonal(*(xp.diagonal(a, k) for k in (-1, 0, 1)), xp.ones(len(a)))


@pytest.mark.parametrize("backend", ["lazy-cpu", "lazy-jax"])
@pytest.mark.parametrize(
    ("solve", "n"), [(_solve, 3), (_solve, 12), (_solve, 20), (_tridiagonal, 5)]
)
def test_a_singular_member_raises_unless_its_branch_is_not_taken(actx, solve, n):
    a = np.tile(np.eye(n), (5, 1, 1))
    a[3, :2, :2] = [[1, 2], [2, 4]]

    @actx.compile
    @actx.vmap
    def guarded(a, is_wanted):
        def step(_, x):
            return actx.cond(is_wanted, lambda: x + solve(actx.np, a * x[0]), lambda: x)

        return actx.fori_loop(0, 2, step, actx.np.ones(n))

    wanted = np.arange(5) != 3
    x = actx.to_numpy(guarded(*actx.from_numpy((a, wanted))))
    np.testing.assert_array_equal(x, np.where(wanted[:, None], 2.5, np.ones(n)))
    with pytest.raises(LinAlgError, match="Singular matrix"):
        actx.to_numpy(guarded(*actx.from_numpy((a, ~wanted))))


@pytest.mark.parametrize("backend", ["lazy-cpu", "lazy-jax"])
@pytest.mark.parametrize("n", [3, 4, 12])
def test_the_determinant_of_a_singular_matrix_has_a_gradient(actx, n):
    a = np.round(4 * random(n, n))
    a[1] = a[0]
    minors = [[np.delete(np.delete(a, i, 0), j, 1) for j in range(n)] for i in range(n)]
    cofactors = np.linalg.det(minors) * (-1.0) ** np.add.outer(range(n), range(n))
    f = actx.compile(actx.value_and_grad(actx.np.linalg.det))
    value, gradient = actx.to_numpy(f(actx.from_numpy(a)))
    np.testing.assert_allclose(
        [value, *(gradient - cofactors).flat], 0, atol=1e-9 * cofactors.max()
    )


@pytest.mark.parametrize("backend", ["lazy-cpu"])
def test_newtons_method_in_each_cell_is_one_elimination_kernel(actx):
    def residual(y, c):
        return y**3 + actx.np.roll(y, 1) / 4 - c

    @actx.compile
    @actx.vmap
    def root(c):
        def newton(_, y):
            return y - np.linalg.solve(actx.jacfwd(residual)(y, c), residual(y, c))

        return actx.fori_loop(0, 8, newton, c)

    c = 2 + np.abs(random(100, 4))
    y = actx.to_numpy(root(actx.from_numpy(c)))
    np.testing.assert_allclose(y**3 + np.roll(y, 1, 1) / 4, c)
    assert root.plan(actx.from_numpy(c)).temporary_bytes < 4 * c.nbytes  # Less than the Jacobians.


def test_results_have_numpys_names(actx):
    linalg, a = actx.np.linalg, actx.from_numpy(np.diag([2.0, 3.0]))
    assert linalg.LinAlgError is LinAlgError
    for name in ["eig", "eigh", "qr", "slogdet", "svd"]:
        assert getattr(linalg, name)(a)._fields == getattr(np.linalg, name)(np.eye(2))._fields
    assert linalg.eigvals(a).dtype == np.complex128
