"""Derivatives through loops and branches: their values, their memory and their effects."""

import numpy as np
import pytest
from helpers import assert_same, check_both_ways, random

import arrayctx
from arrayctx import DerivativeError
from arrayctx.control.transformations import TransformationMethods
from arrayctx.testing import check_gradients

X, BATCH = random(3), random(4, 3)


@pytest.fixture
def actx(quick):
    return quick


def test_a_while_loop(actx):
    def power(x, **options):
        return actx.while_loop(lambda u: u < 100, lambda u: u * x, 1.0, **options)

    for x, most, trips in [(3.0, 9, 5), (3.0, 5, 5), (3.0, 2, 2), (3.0, 0, 0), (200.0, 4, 1)]:
        f = actx.value_and_grad(lambda x, most=most: power(x, max_steps=most, checkpoints=2))
        check_both_ways(actx, f, (x**trips, trips * x ** (trips - 1)), x)
    check_both_ways(actx, actx.jacfwd(power), 5 * 3.0**4, 3.0)
    with pytest.raises(DerivativeError, match="Pass max_steps= to while_loop"):
        actx.grad(power)(3.0)


def test_rows_of_the_tape_that_no_trip_filled_do_no_harm(actx):
    def f(x):
        return actx.while_loop(lambda u: u > 2, actx.np.sqrt, x, max_steps=20)

    check_both_ways(actx, actx.hessian(f), -3 / 16 * 9**-1.75, 9.0)
    xs, powers = np.array([1.0, 3, 9, 0]), np.array([1, 1 / 2, 1 / 4, 1])
    with np.errstate(all="ignore"):
        want = powers * xs ** (powers - 1)
        check_both_ways(actx, actx.vmap(actx.grad(f)), want, xs)
        check_both_ways(actx, actx.grad(lambda xs: actx.np.sum(actx.vmap(f)(xs))), want, xs)


def test_a_branch_that_is_not_taken_adds_no_nan(actx):
    def f(x):
        return actx.cond(x[0] > 0, lambda: actx.np.sum(actx.np.sqrt(x)), lambda: actx.np.sum(x))

    xs, want = np.array([[4.0, 1], [0, -1]]), np.array([[0.25, 0.5], [1, 1]])
    with np.errstate(all="ignore"):
        check_both_ways(actx, actx.vmap(actx.grad(f)), want, xs)
        check_both_ways(actx, actx.grad(lambda xs: actx.np.sum(actx.vmap(f)(xs))), want, xs)


def test_members_that_do_not_run_add_no_nan_to_a_shared_gradient(actx):
    def in_branch(k, x):
        return actx.cond(x > 0, lambda: actx.np.log(k * x[None])[0], lambda: k * x)

    def in_loop(k, x):
        def step(u):
            return actx.np.log(k * u[None])[0]

        return actx.while_loop(lambda u: u > 0, step, x, max_steps=4)

    cases = [(in_branch, [0, 3], 0.5), (in_branch, [0], 0.0), (in_loop, [0, 0.25], 0.5)]
    for f, xs, want in cases:
        shared = actx.grad(lambda k, xs, f=f: actx.np.sum(actx.vmap(f, (None, 0))(k, xs)))
        check_both_ways(actx, shared, want, 2.0, np.array(xs, float))


def test_loops_without_trips(actx):
    def f(x, rows):
        last, ys = actx.scan(lambda c, row: (c * row, c + row), x, rows)
        return actx.np.sum(actx.fori_loop(3, 1, lambda _, u: u * u, last) ** 2) + actx.np.sum(ys)

    none = np.zeros((0, 3))
    check_both_ways(actx, actx.grad(f, (0, 1)), (2 * X, none), X, none)


@pytest.mark.parametrize(("length", "kept"), [(1, 1), (2, 1), (7, 1), (11, 3), (12, 12), (5, 99)])
@pytest.mark.parametrize("reverse", [False, True])
def test_checkpoints_change_no_value(actx, length, kept, reverse):
    def gradient(checkpoints):
        def f(x, rows):
            def step(c, row):
                return actx.np.sin(c * row + x), c * c

            last, ys = actx.scan(step, x, rows, reverse=reverse, checkpoints=checkpoints)
            return actx.np.sum(last) + actx.np.sum(ys * rows)

        return actx.grad(f, (0, 1))

    want = actx.to_numpy(gradient(None)(*actx.from_numpy((X, random(length, 3)))))
    check_both_ways(actx, gradient(kept), want, X, random(length, 3))


def test_second_derivatives_with_checkpoints(actx):
    def f(x):
        step = actx.checkpoint(lambda i, u: actx.np.sin(u * x + i))
        return actx.fori_loop(2, 9, step, x, checkpoints=2)

    check_gradients(actx, f, actx.from_numpy(X), order=2)


def test_a_body_may_index_an_array_that_it_captures(actx):
    table = actx.from_numpy(BATCH)

    def f(x):
        total = actx.fori_loop(0, 4, lambda i, u: u + table[i] * x, 0 * x)
        return actx.np.sum(total + actx.cond(x[0] > 0, lambda i: table[i] * x, lambda i: x, 1))

    check_both_ways(actx, actx.grad(f), BATCH.sum(0) + BATCH[1], X)


def stepping(actx, steps, **options):
    def loss(u):
        def step(_, u):
            return actx.np.sin(u) + 0.1 * actx.np.roll(u, 1)

        return actx.np.sum(actx.fori_loop(0, steps, step, u, **options))

    return actx.grad(loss)


def test_the_memory_of_a_tape_and_of_checkpoints():
    actx = arrayctx.create_array_context("lazy-cpu")
    u = actx.from_numpy(random(1000))
    full = actx.compile(stepping(actx, 400))
    plan, want = full.plan(u), actx.to_numpy(full(u))
    assert plan.tape_bytes == 400 * u.nbytes
    assert "of tape" in str(plan)
    for f, most in [
        (actx.compile(stepping(actx, 400, checkpoints=20)), 2 * 20 + 10),
        (actx.compile(stepping(actx, 400), memory_limit=40 * u.nbytes), 40),
    ]:
        assert 0 < f.plan(u).tape_bytes <= f.plan(u).temporary_bytes <= most * u.nbytes
        assert_same(actx.to_numpy(f(u)), want)
    with pytest.raises(MemoryError):
        actx.compile(stepping(actx, 400), memory_limit=3 * u.nbytes)(u)


def test_checkpoint_keeps_only_the_arguments_of_a_step():
    actx = arrayctx.create_array_context("lazy-cpu")
    u = actx.from_numpy(random(100))

    def step(_, u):
        return actx.np.sin(actx.np.cumsum(actx.np.sin(actx.np.cumsum(u * u))))

    def loss(u):
        return actx.np.sum(actx.fori_loop(0, 50, actx.checkpoint(step), u))

    assert actx.compile(actx.grad(loss)).plan(u).tape_bytes == 50 * u.nbytes


TRANSFORMED = [
    "grad(f)(x)",
    "value_and_grad(f)(x)",
    "jvp(f, [x], [x])",
    "(lambda value, pullback: (value, pullback(value), pullback(2 * value)))(*vjp(f, x))",
    "jacfwd(f)(x)",
    "jacrev(f)(x)",
    "hessian(f)(x)",
    "grad(checkpoint(f))(x)",
    "grad(lambda x: grad(f)(x)[0])(x)",
    "vmap(grad(f))(x[None])",
    "grad(lambda x: vmap(f)(x[None])[0])(x)",
]


@pytest.mark.parametrize("source", TRANSFORMED)
def test_effects_happen_once_and_in_order(actx, source, capsys):
    def step(i, u):
        actx.debug_print("trip {}", i)
        factor = actx.host_call(lambda i: print("factor") or i + 2.0, u[0], i)
        actx.cond(u[0] > -2, lambda: actx.debug_print("taken"), lambda: actx.debug_print("not"))
        return actx.np.sin(u * factor)

    def f(x):
        actx.debug_print("start {:.2f}", x[0])
        return actx.np.sum(actx.fori_loop(0, 5, step, x, checkpoints=1) ** 2)

    names = {name: getattr(actx, name) for name in vars(TransformationMethods) if name[0] != "_"}

    def run(x):
        return eval(source, names | {"f": f, "x": x})

    want = f"start {X[0]:.2f}\n" + "".join(f"trip {i}\nfactor\ntaken\n" for i in range(5))
    for each in (run, actx.compile(run)):
        actx.to_numpy(each(actx.from_numpy(X)))
        assert capsys.readouterr().out == want


def test_a_body_that_runs_as_python_repeats_no_effect(actx, capsys):
    table = actx.from_numpy(X)

    def step(i, u):
        actx.debug_print("{}", i)
        return u * table[i]

    check_both_ways(actx, actx.grad(lambda x: actx.fori_loop(0, 3, step, x)), X.prod(), 1.0)
    assert capsys.readouterr().out.split() == ["0", "1", "2"] * 2


def test_python_cannot_branch_on_a_host_call_that_has_not_run(actx):
    def f(x):
        sign = actx.host_call(np.sign, x, actx.stop_gradient(x))
        return x * sign if sign > 0 else x

    with pytest.raises(arrayctx.TracedValueError, match=r"depends on an effect.*actx\.cond"):
        actx.grad(f)(actx.from_numpy(np.array(2.0)))
