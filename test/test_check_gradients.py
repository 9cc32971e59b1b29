"""``check_gradients`` passes right derivatives, and says where wrong ones are."""

import fields
import numpy as np
import pytest
from helpers import random

import arrayctx
from arrayctx.testing import check_gradients

actx = arrayctx.create_array_context("numpy")


def sine(slope=np.cos):
    f = actx.custom_jvp(actx.np.sin)
    f.defjvps(lambda t, y, x: t * slope(x))
    return f


@pytest.mark.parametrize("backend", ["numpy", "lazy-cpu"])
def test_containers_numbers_and_integers(backend):
    own = arrayctx.create_array_context(backend)

    def f(state, scale, options):
        return {"a": own.np.sin(state.mass * scale), "n": options["n"] + 1, "name": options["name"]}

    state = own.from_numpy(fields.state(dim=0))
    check_gradients(own, f, state, 0.7, {"n": 2, "name": "text"})


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_every_precision_and_scale(dtype, scale):
    x = (scale * random(40) * (1 + 2j if "c" in dtype else 1)).astype(dtype)
    check_gradients(actx, lambda x: abs(x) * np.log(x) + np.sum(x), x, order=2)
    with pytest.raises(AssertionError):
        check_gradients(actx, lambda x: x * actx.stop_gradient(x), x)


def test_derivatives_that_vanish():
    check_gradients(actx, lambda x, y, e: (x**3, np.floor(y), e), 0.0, 0.5, np.zeros(0), order=2)


def test_arguments_as_a_tuple():
    x, seen = random(2), []
    check_gradients(actx, lambda x, y: x * y, (x, x))
    check_gradients(actx, lambda x: np.sin(x) * x.shape[0], (x,))
    check_gradients(actx, lambda pair: seen.append(type(pair)) or pair[0] * pair[1], (x, x))
    assert set(seen) == {tuple}


@pytest.mark.parametrize(("mode", "word"), [("fwd", "forward"), ("rev", "reverse")])
def test_a_failure_names_the_argument_and_the_result(mode, word):
    wrong = sine(lambda x: 1.001 * np.cos(x))

    def f(x, k):
        return 1e6 * x, wrong(k["b"]) + k["a"]

    message = rf"f\(\): the {word} derivative of result\[1\] by k\['b'\] is wrong.*differences give"
    with pytest.raises(AssertionError, match=message):
        check_gradients(actx, f, random(3), {"a": 1.0, "b": random(3)}, modes=[mode])
    check_gradients(actx, f, random(3), {"a": 1.0, "b": random(3)}, modes=[mode], rtol=0.01)


def test_higher_orders():
    check_gradients(actx, sine(), random(2), order=3)
    first_only = sine(lambda x: actx.stop_gradient(np.cos(x)))
    check_gradients(actx, first_only, random(2))
    with pytest.raises(AssertionError, match="the forward derivative of the tangent of result"):
        check_gradients(actx, first_only, random(2), order=2)


def test_a_nan_or_a_jump_fails():
    with pytest.raises(AssertionError, match="it is nan"):
        check_gradients(actx, sine(lambda x: x * np.nan), random(2))
    with pytest.raises(AssertionError):
        check_gradients(actx, np.floor, 1.0)


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        (np.inf, {}, r"x of .* has NaN or infinite"),
        (2.0, {}, r"result of .* has NaN or infinite"),
        (1.0, {"eps": 0}, "eps must be"),
        (1.0, {"rtol": -1}, "rtol must be"),
        (1.0, {"atol": np.nan}, "atol must be"),
        (1.0, {"order": 1.5}, "order must be"),
    ],
)
def test_bad_input_is_not_blamed_on_the_derivative(x, options, words):
    with pytest.raises(ValueError, match=words):
        check_gradients(actx, lambda x: np.where(x < 2, x, np.nan), x, **options)


def test_the_context_comes_first():
    with pytest.raises(TypeError, match="takes an array context first"):
        check_gradients(np.sin, (1.0,), 1)


def test_there_must_be_something_to_check():
    for f, x in [(np.sin, np.arange(3)), (np.argmax, random(3))]:
        with pytest.raises(TypeError, match="must take and return real or complex numbers"):
            check_gradients(actx, f, x)
    with pytest.raises(ValueError, match="modes must be"):
        check_gradients(actx, np.sin, 1.0, modes="rev")
    with pytest.raises(ValueError, match="order must be"):
        check_gradients(actx, np.sin, 1.0, order=0)
