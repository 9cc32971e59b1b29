"""``grad`` and its relatives as users call them: arguments, conventions, composition and errors."""

import itertools

import fields
import numpy as np
import pytest
from helpers import assert_same, check_both_ways, random

import arrayctx
from arrayctx import DerivativeError, TracedValueError, TypeMismatchError
from arrayctx.testing import check_gradients

X, Y = random(3), random(3, seed=1)


@pytest.fixture
def actx(quick):
    return quick


def test_argnums_aux_and_keywords(actx):
    def f(x, label, y, *, scale=1):
        return scale * actx.np.sum(x * y**2), {"label": label, "twice": 2 * x, "count": 3}

    def run(x, y):
        (value, aux), pair = actx.value_and_grad(f, (2, 0), has_aux=True)(x, "text", y, scale=2)
        last, again = actx.grad(f, -1, True)(x, None, y)
        assert (aux["label"], again["label"], again["count"]) == ("text", None, 3)
        return value, aux["twice"], pair, last

    want = 2 * np.sum(X * Y**2), 2 * X, (4 * X * Y, 2 * Y**2), 2 * X * Y
    check_both_ways(actx, run, want, X, Y)


def test_python_numbers(actx):
    check_both_ways(actx, actx.grad(lambda x: x**3 / 2 + abs(x)), 7.0, 2.0)
    check_both_ways(actx, actx.grad(actx.grad(actx.np.sin)), -np.sin(2), 2.0)
    check_both_ways(actx, actx.value_and_grad(lambda x: 5.0), (5.0, 0.0), 2.0)
    check_both_ways(actx, lambda x: actx.jvp(lambda x: x * x, (x,), (1.0,)), (9.0, 6.0), 3.0)
    scaled = actx.grad(lambda a, x: actx.np.sum(a * x))
    check_both_ways(actx, scaled, np.float64(3), 2.0, np.ones(3, "f4"))


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_single_precision_stays_single(actx, dtype):
    x = X.astype(dtype)

    def f(x):
        return actx.np.sum(actx.np.real(x**2.5 / 3))

    def run(x):
        return actx.grad(f)(x), actx.jvp(f, [x], [x])[1], actx.jacrev(f)(x)

    slope = x**1.5 * (2.5 / 3)
    check_both_ways(actx, run, (slope, np.sum(slope * x).real, slope), x, rtol=1e-5)


def test_a_complex_gradient_is_not_conjugated(actx):
    z = X + 1j * Y
    check_both_ways(actx, actx.grad(lambda z: actx.np.sum(abs(z) ** 2)), 2 * z.conj(), z)
    check_both_ways(actx, actx.grad(actx.np.sin, holomorphic=True), np.cos(1 + 2j), 1 + 2j)
    for jacobian in (actx.jacfwd, actx.jacrev):
        check_both_ways(actx, jacobian(actx.np.exp, holomorphic=True), np.diag(np.exp(z)), z)
    check_both_ways(actx, actx.hessian(lambda z: z**3, holomorphic=True), 6j, 1j)
    check_both_ways(actx, actx.jacfwd(lambda x: 1j * x), 1j * np.eye(3), X)


def test_containers(actx):
    def energy(state, mixture):
        speed = sum((each * each for each in state.momentum), 0 * state.mass) / state.mass
        assert actx.thaw(speed).array_context is state.mass.array_context
        return actx.np.sum(speed) + actx.np.sum(mixture["gas"].species[1] ** 2)

    state, mixture = fields.state(), fields.mixture()
    args = actx.from_numpy((state, {"gas": mixture}))
    for run in (actx.grad(energy, (0, 1)), actx.compile(actx.grad(energy, (0, 1)))):
        of_state, of_mixture = run(*args)
        assert (of_state.name, of_mixture["gas"].heat) == ("gas", None)
        assert of_state.mass.array_context is actx
        momentum = state.momentum[1]
        fields.assert_matches(
            actx, of_state.momentum[1], lambda p, m: 2 * p / m, momentum, state.mass
        )
        assert_same(actx.to_numpy(of_mixture["gas"].species), (np.zeros(5), 2 * mixture.species[1]))


def test_jacobians_of_trees(actx):
    def f(p, k):
        return {"m": actx.np.outer(p[0], p[0][:2]) * k, "s": p[1] * k, "none": None}, k

    eye = np.eye(3)
    of_m = 2 * (np.einsum("ik,j->ijk", eye, X[:2]) + np.einsum("i,jk->ijk", X, eye[:2]))
    blocks = {
        "m": ([of_m, np.zeros((3, 2))], np.outer(X, X[:2])),
        "s": ([np.zeros(3), 2.0], 1.5),
        "none": None,
    }
    for jacobian in (actx.jacfwd, actx.jacrev):
        check_both_ways(actx, jacobian(f, (0, 1), True), (blocks, 2.0), [X, 1.5], 2.0)


def test_jacobians_of_mixed_precisions(actx):
    def f(x, y):
        return x * x, x * y

    x = X.astype("f4")
    ahead, back = (each(f, (0, 1))(*actx.from_numpy((x, Y))) for each in (actx.jacfwd, actx.jacrev))
    assert [[each.dtype.char for each in row] for row in ahead] == [["f", "f"], ["d", "d"]]
    assert [[each.dtype.char for each in row] for row in back] == [["f", "d"], ["f", "d"]]
    assert_same(actx.to_numpy(back[1][1]), np.diag(x).astype("f8"))


def test_empty_arrays(actx):
    def f(e, x):
        return actx.np.sum(actx.np.concatenate([e * 2, x[None]]) ** 2) + actx.np.prod(e)

    e = np.zeros((0, 3))
    check_both_ways(actx, actx.grad(f, (0, 1)), (e, 2 * X), e, X)
    check_both_ways(actx, actx.hessian(f), np.zeros((0, 3, 0, 3)), e, X)
    for jacobian in (actx.jacfwd, actx.jacrev):
        check_both_ways(actx, jacobian(lambda x: x[:0]), e, X)
        check_both_ways(actx, jacobian(actx.np.sum), np.zeros(0), np.zeros(0))


def test_integers_where_they_are_allowed(actx):
    def f(p):
        return actx.np.sum(p["x"][p["i"]] * p["n"])

    p = {"x": X, "i": np.array([2, 2]), "n": 3}
    want = {"x": np.array([0, 0, 6.0]), "i": np.zeros(2, int), "n": 0}
    check_both_ways(actx, actx.grad(f, allow_int=True), want, p)

    def with_index(x):
        (_, index), pullback = actx.vjp(lambda x: (x * x, actx.np.argmax(x)), x)
        return pullback((x, index))

    check_both_ways(actx, with_index, (2 * X * X,), X)


def test_a_pullback_serves_again_and_under_other_transformations(actx):
    x, y = actx.from_numpy((X, Y))
    _, pullback = actx.vjp(actx.np.sin, x)
    assert_same(actx.to_numpy([pullback(x)[0], pullback(y)[0]]), [X * np.cos(X), Y * np.cos(X)])
    check_both_ways(actx, actx.vmap(pullback), (np.diag(np.cos(X)),), np.eye(3))
    check_both_ways(actx, actx.grad(lambda c: actx.np.sum(pullback(c)[0])), np.cos(X), Y)


def test_a_pullback_outlives_writes_to_its_arguments():
    actx, x = arrayctx.create_array_context("numpy"), X.copy()
    value, pullback = actx.vjp(np.exp, x)
    x[:], value[:] = 0, 0
    assert_same(pullback(np.ones(3)), (np.exp(X),))


def test_nested_derivatives_keep_their_perturbations_apart(actx):
    def forward(f):
        return lambda x: actx.jvp(f, [x], [1.0])[1]

    for outer, inner in itertools.product([actx.grad, forward, actx.jacfwd], repeat=2):
        check_both_ways(actx, outer(lambda x, d=inner: x * d(lambda y: x + y)(x)), 1.0, 3.0)
        check_both_ways(actx, outer(lambda x, d=inner: x * d(lambda y: x * y)(1.0)), 6.0, 3.0)


def test_every_order_of_composition(actx):
    def scalar(derivative):
        return lambda f: derivative(lambda x: actx.np.sum(f(x)))

    # Each takes a pointwise function to itself, or to its derivative.
    steps = [
        (1, scalar(actx.grad)),
        (1, lambda f: lambda x: actx.jvp(f, [x], [actx.np.ones_like(x)])[1]),
        (0, lambda f: lambda x: actx.vmap(f)(actx.np.stack([x, x]))[1]),
        (0, actx.compile),
        (0, actx.checkpoint),
    ]
    for chosen in itertools.product(steps, repeat=3):
        f = actx.np.sin
        for _, step in chosen:
            f = step(f)
        want = np.sin(X + np.pi / 2 * sum(order for order, _ in chosen))
        assert_same(actx.to_numpy(f(actx.from_numpy(X))), want, 1e-10)


def test_outlined_functions_and_tags(actx):
    @actx.outline
    def square(x):
        return actx.tag(arrayctx.NameHint("square"), x * x)

    def f(x):
        return actx.np.sum(square(square(x)))

    check_both_ways(actx, actx.grad(f), 4 * X**3, X)
    check_both_ways(actx, actx.vmap(actx.grad(f)), 4 * np.stack([X, Y]) ** 3, np.stack([X, Y]))


def test_python_may_branch_on_values_outside_compile(actx):
    def f(x):
        while x < 10:
            x = x * x
        return x * int(x) if actx.np.isfinite(x) else x

    assert_same(actx.to_numpy(actx.grad(f)(2.0)), 16 * 4 * 2.0**3)
    assert_same(actx.to_numpy(actx.hessian(f)(4.0)), 16 * 2.0)
    selected = actx.grad(lambda x: actx.np.sum(x[x > 1] ** 2))(actx.from_numpy(np.arange(4.0)))
    assert_same(actx.to_numpy(selected), np.array([0, 0, 4, 6.0]))


def test_no_value_leaves_with_its_derivative(actx):
    leaks = [
        float,
        actx.to_numpy,
        lambda x: actx.thaw(actx.freeze(x)),
        lambda x: x.item(),
        lambda x: complex(x).real,
    ]
    for leak in leaks:
        with pytest.raises(TracedValueError, match=r"derivative by x would be lost.*stop_gradient"):
            actx.grad(lambda x, leak=leak: leak(2 * x) * x)(1.0)
    for leak in leaks:
        f = actx.grad(lambda x, leak=leak: float(leak(actx.stop_gradient(2 * x))) * x)
        assert_same(actx.to_numpy(f(actx.from_numpy(np.array(1.5)))), 3.0)


def test_evaluating_on_the_way_keeps_the_derivative(actx):
    for evaluate in (actx.freeze_thaw, actx.wait):
        f = actx.grad(lambda x, evaluate=evaluate: actx.np.sum(evaluate(x * x)))
        assert_same(actx.to_numpy(f(actx.from_numpy(X))), 2 * X)


def test_stop_gradient(actx):
    def f(x):
        fixed = actx.stop_gradient({"x": x, "n": 2})
        return actx.np.sum(x * fixed["x"] ** fixed["n"])

    check_both_ways(actx, actx.grad(f), X**2, X)
    check_both_ways(actx, actx.hessian(f), np.zeros((3, 3)), X)
    check_both_ways(actx, actx.grad(actx.compile(f)), X**2, X)


def test_a_compiled_function_that_has_run_is_still_differentiated(actx):
    f = actx.compile(lambda x: actx.np.sum(x * actx.stop_gradient(x)))
    x = actx.from_numpy(X)
    f(x)
    assert_same(actx.to_numpy(actx.grad(f)(x)), X)


def test_where_hides_what_it_does_not_select(actx):
    xp, x = actx.np, np.array([-1.0, 0, 4])

    def f(x):
        return xp.where(x > 0, xp.sqrt(x) + xp.log(x), 2 * x)

    with np.errstate(all="ignore"):
        want = np.array([2, 2, 0.5])
        check_both_ways(actx, actx.grad(lambda x: xp.sum(f(x))), want, x)
        check_both_ways(actx, lambda x: actx.jvp(f, [x], [x * 0 + 1])[1], want, x)
        check_both_ways(actx, actx.jacrev(f), np.diag(want), x)


def test_a_cumulative_extreme_hides_what_it_has_passed(actx):
    xp, x = actx.np, np.array([0.0, 4, 1, 1, 1, 16])

    def slopes(x):
        return actx.jvp(lambda x: xp.maximum.accumulate(xp.sqrt(x)), [x], [x * 0 + 1])[1]

    with np.errstate(all="ignore"):
        check_both_ways(actx, slopes, np.array([np.inf, 0.25, 0.25, 0.25, 0.25, 0.125]), x)


KINKS = {
    "xp.linalg.norm(x) ** 2": ([0, 0], [0, 0]),
    "xp.linalg.norm(x)": ([0, 0], [0, 0]),
    "xp.linalg.norm(x, 3) + xp.linalg.norm(x * 1j)": ([0, 0], [0, 0]),
    "xp.hypot(*x)": ([0, 0], [0, 0]),
    "xp.maximum(*x) + 2 * xp.fmin(*x)": ([1, 1], [1.5, 1.5]),
    "xp.max(x)": ([2, 1, 2, 2, 2], [0.25, 0, 0.25, 0.25, 0.25]),
    "xp.clip(x, 0, 1).sum()": ([-1, 0, 0.5, 1], [0, 0.5, 1, 0.5]),
    "abs(x[0] + 1j * x[1])": ([0, 0], [0, 0]),
    "abs(x).sum()": ([-1, 0], [-1, 1]),
    "xp.prod(x)": ([2, 0, 3], [0, 6, 0]),
    "x.prod()": ([0, 2, 0], [0, 0, 0]),
    "xp.cumprod(x).sum()": ([2, 0, 3, 0], [1, 8, 0, 0]),
    "(x**0 + x**1 + x**2 + x**2.0).sum()": ([0], [1]),
    "xp.power(*x)": ([0, 2], [0, 0]),
    "xp.at(x * 0)[[1, 1, 1]].set(x).sum()": ([1, 2, 3], [0, 0, 1]),
    "xp.at(x[:1])[[0, 0]].multiply(x[1:]).sum()": ([2, 0, 3], [0, 6, 0]),
    "xp.at(x[:1])[[0, 0]].max(x[1:]).sum()": ([2, 2, 1], [0.5, 0.5, 0]),
}


def test_kinks_ties_and_zeros(actx):
    def gradients(points):
        functions = {k: lambda x, k=k: eval(k, {"xp": actx.np, "x": x}) for k in KINKS}
        return {k: actx.grad(f)(points[k]) for k, f in functions.items()}

    points, want = ({k: np.array(x[at], float) for k, x in KINKS.items()} for at in (0, 1))
    check_both_ways(actx, gradients, want, points)


def test_second_derivatives_of_products_at_zero(actx):
    want = np.array([[0, 3, 0], [3, 0, 0], [0, 0, 0.0]])
    for f in (
        actx.np.prod,
        lambda x: actx.np.cumprod(x)[-1],
        lambda x: actx.np.at(actx.np.ones(1))[[0, 0, 0]].multiply(x)[0],
    ):
        check_both_ways(actx, actx.hessian(f), want, np.array([0, 0, 3.0]))
    check_both_ways(actx, actx.hessian(lambda x: x**2 + x**1.0 + x**0), 2.0, 0.0)


def test_sparse_products(actx):
    columns, starts = actx.from_numpy((np.array([0, 2, 2, 1, 2]), np.array([0, 2, 2, 5])))

    def product(values, x):
        return actx.make_csr_matrix((3, 3), values, columns, starts) @ x

    values = actx.from_numpy(random(5))
    check_gradients(actx, product, values, actx.from_numpy(X), order=2)
    check_gradients(actx, product, values * 1j, actx.from_numpy(random(3, 2)))
    a, b, c, d, e = random(5)
    dense = np.array([[a, 0, b], [0, 0, 0], [0, d, c + e]])
    matrix = actx.make_csr_matrix((3, 3), values, columns, starts)
    check_both_ways(actx, actx.jacrev(lambda x: matrix @ x), dense, X)
    check_both_ways(actx, actx.vmap(lambda x: matrix @ x), dense.T, np.eye(3))
    check_gradients(actx, lambda m, x: m @ x, matrix, actx.from_numpy(X))


def test_an_index_out_of_range_is_an_error_in_a_gradient_too(actx):
    x, i = actx.from_numpy((X, np.array([0, 3])))
    for f in (lambda x: actx.np.sum(x[i]), lambda x: x[i[1]], lambda x: actx.np.at(x)[i].add(1)[0]):
        with pytest.raises(IndexError):
            actx.to_numpy(actx.grad(f)(x))


ERRORS = {
    "grad(sum)(i)": (DerivativeError, r"with respect to \w+, which is int64"),
    "grad(lambda n: n * 1.0)(3)": (DerivativeError, "with respect to n, which is int64"),
    "jacfwd(lambda p: p[0])((x, x > 0))": (DerivativeError, r"p\[1\], which is bool"),
    "jvp(sin, (i,), (i,))": (DerivativeError, "which is int64"),
    "vjp(sin, i)": (DerivativeError, "which is int64"),
    "grad(sin)(x)": (DerivativeError, r"must return one number, but returns float64\[3\]"),
    "grad(lambda x: (x[0], x))(x)": (DerivativeError, "a tuple of 2.*has_aux=True"),
    "grad(lambda x: None)(x)": (DerivativeError, "returns None"),
    "grad(argmax)(x)": (DerivativeError, "result is int64"),
    "grad(lambda x: 1j * x)(1.0)": (DerivativeError, "holomorphic=True"),
    "grad(sin, holomorphic=True)(1.0)": (DerivativeError, "needs complex arguments"),
    "jacfwd(sin)(1j)": (DerivativeError, "needs holomorphic=True"),
    "grad(sum, has_aux=True)(x)": (DerivativeError, "needs a pair"),
    "grad(sum, 1)(x)": (DerivativeError, "the call has 1 positional"),
    "grad(sum, (0, -1))(x)": (DerivativeError, "twice"),
    "grad(sum, 'x')(x)": (DerivativeError, "must be an integer"),
    "grad(lambda name: 1.0)('text')": (DerivativeError, "name.*'text'"),
    "grad(lambda p: 1.0)([x, object()])": (DerivativeError, r"p\[1\], .* nor an array container"),
    "grad(3)": (TypeError, "must be a function"),
    "jvp(sin, x, x)": (TypeError, "must be tuples"),
    "jvp(sin, (x,), (x[1:],))": (TypeMismatchError, r"float64\[3\], so its tangent must be too"),
    "jvp(sin, (x,), (x.astype('f4'),))": (TypeMismatchError, "float32"),
    "vjp(sin, x)[1]([x])": (TypeMismatchError, "its cotangent must be too"),
}


@pytest.mark.parametrize("source", ERRORS)
def test_errors(actx, source):
    names = {k: getattr(actx, k) for k in ("grad", "jvp", "vjp", "jacfwd")}
    names |= {k: getattr(actx.np, k) for k in ("sin", "sum", "argmax")}
    with pytest.raises(ERRORS[source][0], match=ERRORS[source][1]):
        eval(source, names | actx.from_numpy({"x": X, "i": np.arange(3)}))
    assert_same(actx.to_numpy(actx.grad(actx.np.sin)(0.0)), 1.0)


def test_an_array_that_escapes_is_an_error(actx):
    kept = []
    actx.grad(lambda x: kept.append(2 * x) or x)(1.0)
    with pytest.raises(arrayctx.ArrayContextError):
        actx.to_numpy(kept[0] + 1)
