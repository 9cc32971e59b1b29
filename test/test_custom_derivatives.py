"""Users' own rules, and the code that the compiler cannot see into."""

import numpy as np
import pytest
from helpers import assert_same, check_both_ways, random

import arrayctx
from arrayctx import DerivativeError
from arrayctx.testing import check_gradients

X, BATCH = random(3), random(4, 3)


@pytest.fixture
def actx(quick):
    return quick


@pytest.fixture(params=["jvp", "vjp"])
def with_slope(request, actx):
    """Gives a pointwise function a derivative, by either kind of rule."""

    def by_jvp(f, slope):
        g = actx.custom_jvp(f)
        g.defjvp(lambda primals, tangents: (g(*primals), slope(*primals) * tangents[0]))
        return g

    def by_vjp(f, slope):
        g = actx.custom_vjp(f)
        g.defvjp(lambda x: (g(x), x), lambda x, cotangent: (slope(x) * cotangent,))
        return g

    return by_jvp if request.param == "jvp" else by_vjp


def summed(actx, f):
    return actx.grad(lambda x: actx.np.sum(f(x)))


def test_the_rule_holds_under_every_transformation(actx, with_slope):
    f = with_slope(lambda x: x + 0, lambda x: x**3)

    def in_loop(x):
        return actx.fori_loop(0, 2, lambda _, u: f(u), x)

    def run(xs):
        x = xs[0]
        return [
            f(x),
            summed(actx, f)(x),
            actx.jacrev(f)(x),
            summed(actx, summed(actx, f))(x),
            actx.vmap(summed(actx, f))(xs),
            summed(actx, actx.vmap(f))(xs),
            summed(actx, actx.compile(f))(x),
            summed(actx, actx.checkpoint(f))(x),
            summed(actx, in_loop)(x),
            summed(actx, summed(actx, in_loop))(x),
            summed(actx, actx.vmap(lambda x: actx.cond(x[0] > 1, f, lambda u: u, x)))(xs),
        ]

    x, cubes = BATCH[0], BATCH**3
    want = [x, x**3, np.diag(x**3), 3 * x**2, cubes, cubes, x**3, x**3, x**6, 3 * x**5 + 3 * x**8]
    check_both_ways(actx, run, [*want, np.where(BATCH[:, :1] > 1, cubes, 1)], BATCH)


def test_a_hessian_takes_either_rule(actx, with_slope):
    f = with_slope(actx.np.sin, actx.np.cos)
    check_both_ways(actx, actx.hessian(f), -np.sin(2), 2.0)


def test_around_a_host_call(actx, with_slope):
    calls = []

    def on_host(function):
        return lambda x: actx.host_call(lambda a: calls.append(function) or function(a), x, x)

    f = with_slope(on_host(np.sin), on_host(np.cos))

    def twice(x):
        return actx.fori_loop(0, 2, lambda _, u: f(u), x)

    for g, point, want, count in [
        (summed(actx, f), X, np.cos(X), 1),
        (summed(actx, lambda x: f(x) ** 2), X, np.sin(2 * X), 1),
        (summed(actx, twice), X, np.cos(np.sin(X)) * np.cos(X), 2),
        (actx.vmap(summed(actx, f)), BATCH, np.cos(BATCH), 4),
        (summed(actx, actx.vmap(f)), BATCH, np.cos(BATCH), 4),
        (actx.jacrev(f), X, np.diag(np.cos(X)), 1),
    ]:
        calls.clear()
        check_both_ways(actx, g, want, point)
        assert (calls.count(np.sin), calls.count(np.cos)) == (2 * count, 2 * count)


def test_an_adjoint_solve_on_the_host(actx):
    matrix, calls = random(3, 3) + 3 * np.eye(3), []

    def solved(a, b):
        return actx.host_call(lambda b: calls.append(0) or np.linalg.solve(a, b), b, b)

    solve = actx.custom_vjp(lambda b: solved(matrix, b))
    solve.defvjp(lambda b: (solve(b), None), lambda _, c: (solved(matrix.T, c),))
    inverse = np.linalg.inv(matrix)
    check_both_ways(actx, summed(actx, solve), inverse.sum(0), X)
    assert len(calls) == 4
    check_both_ways(actx, actx.jacrev(solve), inverse, X)
    steps = actx.jacrev(lambda x: actx.fori_loop(0, 3, lambda _, u: solve(u), x))
    check_both_ways(actx, steps, inverse @ inverse @ inverse, X)
    calls.clear()
    chosen = summed(actx, lambda x: actx.cond(x[0] > 0, actx.checkpoint(solve), actx.np.sin, x))
    check_both_ways(actx, chosen, inverse.sum(0), X)
    assert len(calls) == 4


def test_a_host_call_on_a_tangent_has_only_the_forward_mode(actx):
    f = actx.custom_jvp(lambda x: actx.host_call(np.flip, x, x))
    f.defjvps(lambda t, y, x: actx.host_call(np.flip, t, t))
    check_both_ways(actx, actx.jacfwd(f), np.eye(3)[::-1], X)
    with pytest.raises(DerivativeError, match="custom_vjp"):
        actx.jacrev(f)(actx.from_numpy(X))


def test_opaque_code_without_a_rule_is_an_error(actx):
    def f(x):
        return actx.np.sum(x * actx.host_call(np.sin, x, x))

    x = actx.from_numpy(X)
    in_loop = actx.grad(lambda x: actx.fori_loop(0, 2, lambda _, u: u * f(u), x)[0])
    for derivative in (actx.grad(f), actx.jacfwd(f), actx.compile(actx.grad(f)), in_loop):
        with pytest.raises(DerivativeError, match=r"cannot differentiate sin.*custom_jvp"):
            derivative(x)
    stopped = summed(actx, lambda x: x * actx.host_call(np.sin, x, actx.stop_gradient(x)))
    check_both_ways(actx, stopped, np.sin(X), X)


@pytest.mark.parametrize("backend", ["numpy", "lazy-opencl"])
def test_a_loopy_kernel(backend):
    actx = arrayctx.create_array_context(backend)
    kernel = arrayctx.make_loopy_program("{[i]: 0 <= i < n}", "out[i] = a[i] * b[i]", name="times")

    def times(a, b):
        return actx.call_loopy(kernel, a=a, b=b)["out"]

    with pytest.raises(DerivativeError, match=r"cannot differentiate times, a loopy kernel"):
        summed(actx, lambda x: times(x, x))(actx.from_numpy(X))
    f = actx.custom_vjp(times)
    f.defvjp(lambda a, b: (f(a, b), (b, a)), lambda others, c: [f(c, x) for x in others])
    square = summed(actx, lambda x: f(x, x))
    run = actx.compile(lambda xs: (actx.vmap(square)(xs), summed(actx, square)(xs[0])))
    assert_same(actx.to_numpy(run(actx.from_numpy(BATCH))), (2 * BATCH, np.full(3, 2.0)))


def test_nondiff_argnums_keywords_trees_and_integers(actx):
    def apply(f, p, n, scale=2.0):
        return {"y": f(p["x"]) * scale * n, "n": n + 1}

    ahead, back = actx.custom_jvp(apply, (0,)), actx.custom_vjp(apply, nondiff_argnums=(0,))

    @ahead.defjvp
    def _(f, primals, tangents):
        return ahead(f, *primals), {"y": f(primals[0]["x"]) * tangents[0]["x"], "n": None}

    back.defvjp(
        lambda f, p, n, scale: (back(f, p, n, scale), p["x"]),
        lambda f, x, c: ({"x": f(x) * c["y"]}, None, None),
    )
    for g in (ahead, back):
        derivative = summed(actx, lambda x, g=g: g(actx.np.cos, n=3, p={"x": x})["y"])
        check_both_ways(actx, derivative, np.cos(X), X)


def test_captured_values(actx, with_slope):
    def f(x, k):
        return actx.np.sum(with_slope(lambda u: u * k, lambda u: 2 * k)(x))

    check_both_ways(actx, actx.grad(f), 2 * X, X, X)
    check_both_ways(actx, actx.vmap(actx.grad(f), (None, 0)), 2 * BATCH, X, BATCH)
    over_k = summed(actx, lambda x: actx.vmap(lambda k: f(x, k))(actx.from_numpy(BATCH)))
    check_both_ways(actx, over_k, 2 * BATCH.sum(0), X)
    with pytest.raises(DerivativeError, match="Pass that as an argument"):
        actx.grad(f, 1)(*actx.from_numpy((X, X)))


def test_an_implicit_derivative_of_an_endless_loop(actx):
    @actx.custom_jvp
    def root(a):
        return actx.while_loop(lambda x: abs(x * x - a) > 1e-14, lambda x: (x + a / x) / 2, a)

    root.defjvps(lambda t, x, a: t / (2 * x))
    check_gradients(actx, root, 2.0, order=2)
    check_both_ways(actx, summed(actx, actx.vmap(root)), 0.5 / np.sqrt(X), X)


def test_a_rule_that_calls_jvp_or_vjp(actx):
    def plain(x):
        return actx.fori_loop(0, 2, lambda _, u: actx.np.sin(u), x)

    ahead, back = actx.custom_jvp(plain), actx.custom_vjp(plain)
    ahead.defjvp(lambda primals, tangents: actx.jvp(plain, primals, tangents))
    back.defvjp(lambda x: actx.vjp(plain, x), lambda pullback, c: pullback(c))
    for f in (ahead, back):
        check_both_ways(actx, summed(actx, f), np.cos(np.sin(X)) * np.cos(X), X)


def test_a_backward_rule_need_not_be_linear(actx):
    clipped = actx.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, c: (actx.np.clip(c, 0, 2),))
    check_both_ways(actx, summed(actx, lambda x: clipped(x) ** 2), np.minimum(2 * X, 2), X)


def test_a_rule_may_loop_over_its_derivative_and_scale_it_by_what_it_captures(actx):
    def f(x, k):
        def eightfold(t):
            return actx.fori_loop(0, 3, lambda _, u: u + u, k * t)

        ahead, back = actx.custom_jvp(lambda x: x), actx.custom_vjp(lambda x: x)
        ahead.defjvps(lambda t, y, x: eightfold(t))
        back.defvjp(lambda x: (x, None), lambda _, c: (eightfold(c),))
        return actx.np.sum(ahead(x) + back(x))

    check_both_ways(actx, actx.grad(f), 16 * X, X, X)


def test_a_rule_that_iterates_on_its_tangent_is_not_taken_for_zero(actx):
    f = actx.custom_jvp(lambda x: x / 2)
    f.defjvps(
        lambda t, y, x: actx.while_loop(
            lambda u: abs(2 * u - t) > 1e-14, lambda u: (u + t) / 3, 0 * t, max_steps=50
        )
    )
    check_both_ways(actx, actx.jacfwd(f), 0.5, 3.0)
    with pytest.raises(DerivativeError, match="not linear in its tangents"):
        actx.grad(f)(3.0)


def test_bad_rules(actx):
    x = actx.from_numpy(X)
    ahead, back = actx.custom_jvp(lambda x: x), actx.custom_vjp(lambda x: x)

    def fails(f, message, transformation=actx.jacrev):
        with pytest.raises(DerivativeError, match=message):
            transformation(f)(x)

    fails(ahead, "define one with defjvp")
    fails(back, "define one with defvjp")
    ahead.defjvp(lambda primals, tangents: tangents[0])
    fails(ahead, "must return a pair")
    ahead.defjvps(lambda t, y, x: t[1:])
    fails(ahead, r"has float64\[2\] for result, which is float64\[3\]")
    ahead.defjvps(None, None)
    fails(ahead, "each of the 1 arguments")
    ahead.defjvps(lambda t, y, x: t * t)
    fails(ahead, "linear")
    back.defvjp(lambda x: (x, None), lambda _, c: c)
    fails(back, "must return a tuple with a cotangent for each")
    back.defvjp(lambda x: (x, None), lambda _, c: (c,))
    fails(back, "no forward derivative", actx.jacfwd)
    fails(actx.custom_jvp(lambda x: x, (1,)), "the call has 1 arguments")
