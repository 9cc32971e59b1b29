"""Numbers that are arguments of a compiled function stay Python's."""

import enum
import math
import numbers

import numpy as np
import pytest
from helpers import assert_same
from oracle import InterpretedContext

import arrayctx


class Order(enum.IntEnum):
    HIGH = 100


class Metres(float):
    pass


def agree(actx, function, x, calls, wrap=None):
    """Compare each call with NumPy's, and return the compiled function."""
    f = (wrap or actx.compile)(function)
    for args in calls:
        assert_same(actx.to_numpy(f(actx.from_numpy(x), *args)), function(x, *args))
    return f


def test_big_integers_meet_floats_in_one_program(lazy):
    def f(u, n):
        return u / n**6, u * n, (u * (n * n)).astype("f4"), u < n**4, u * (n**5 % 7)

    compiled = agree(lazy, f, np.ones(2), [(2,), (2048,), (3_000_000,), (2**63,), (-(10**19),)])
    assert len(compiled.program_cache) == 1


def test_a_result_of_another_type_gets_another_program(lazy):
    calls = [(0,), (3,), (-2,), (70,), (-1,)]
    f = agree(lazy, lambda u, n: u * 2**-n, np.ones(2, "i4"), calls)
    assert len(f.program_cache) == 2
    assert "gave int and now gives float" in f.recompilations[0]
    agree(lazy, lambda u, a: u * a**0.5, np.ones(2, "f4"), [(4.0,), (-4.0,)])


def test_integers_that_meet_integers_must_fit(lazy):
    x = np.ones(2, "u8")
    f = agree(lazy, lambda u, n: u * 2**n, x, [(3,), (63,), (4,)])
    with pytest.raises(OverflowError):
        f(lazy.from_numpy(x), 64)


def test_integers_of_any_size_compare_with_integers(lazy):
    calls = [(1,), (10**7,), (-(10**7),), (2**21,), (0,)]
    agree(lazy, lambda u, n: (u < n**3, n**3 != u), np.array([-1, 1, 2**63 - 1]), calls)


def test_exceptions_are_pythons(lazy):
    def unused(u, n):
        _ = 1 / n
        return u

    def caught(u, n):
        try:
            return u * (1 / n)
        except ZeroDivisionError:
            return -u

    f, u = lazy.compile(unused), lazy.from_numpy(np.ones(2))
    for zero in (0, 0.0):
        f(u, zero + 1)
        with pytest.raises(ZeroDivisionError):
            f(u, zero)
    assert len(agree(lazy, caught, np.ones(2), [(0,), (2,), (0,), (4,)]).program_cache) == 2


def test_operators_and_rounding(lazy):
    def f(u, a, n, flag):
        a += 1
        values = [a // 0.3, -n % 5, n << 70 >> 68, *divmod(n, 2), pow(n, 5, 7), round(a), ~n]
        values += [round(a, 1), math.floor(a), math.ceil(a), n.bit_length(), flag + flag, abs(-a)]
        values += [(a * 1j).imag, a.is_integer(), (a > n) & flag, 10**30 + n > 10**30]
        return [u * value for value in values]

    compiled = agree(lazy, f, np.ones(1, "f4"), [(1.55, 3, True), (-7.0, -4, False)])
    assert len(compiled.program_cache) == 1


@pytest.mark.parametrize("number", [1.5, 2, True, 1j, np.float32(2), Metres(2)], ids=repr)
def test_a_stand_in_passes_for_its_number(lazy, number):
    def questions(k):
        kinds = (float, int, bool, complex, np.generic, numbers.Real, numbers.Integral)
        return [isinstance(x, kind) for x in (k, k * 2) for kind in kinds], np.isscalar(k)

    def f(k):
        assert (k.shape, k.dtype, k.sum().ndim) == ((), np.result_type(number), 0)
        assert lazy.from_numpy(k) is k
        return questions(k)

    assert lazy.compile(f)(number) == questions(number)


@pytest.mark.parametrize(
    "use",
    [
        math.sin,
        float,
        lambda k: bool(k / 2 > 1),
        lambda k: [0] * k,
        # These discard the error that the stand-in raises, and raise their own.
        "%f".__mod__,
        "%d".__mod__,
        np.zeros,
        lambda k: np.ones(3).__setitem__(0, k),
    ],
)
def test_nothing_reads_the_traced_value(lazy, use):
    with pytest.raises(arrayctx.TracedValueError, match=r"static_argnames=\['k'\]"):
        lazy.compile(lambda k: [use(k)])(1)


def test_a_returned_integer_repeats_a_list(lazy):
    n = lazy.compile(lambda n: n + 1)(1)
    assert [0] * n == n * [0] == [0, 0]


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda i: (i - 1) ** -1, ZeroDivisionError),
        (lambda i: (0.5 - i) ** 0.5, ValueError),
        (lambda i: 8 >> (i - 1), ValueError),
    ],
)
def test_a_loops_index_gives_no_value_that_python_would_not(f, error):
    actx = InterpretedContext()
    total = actx.fori_loop(2, 4, lambda i, t: t + (i - 5) ** -1 + (i - 5.0) ** (i * 1.0), 0.0)
    assert float(total) == pytest.approx(1 - 5 / 6)
    with pytest.raises(error):
        actx.to_numpy(actx.fori_loop(0, 2, lambda i, t: t + f(i), 0.0))


def test_subclasses_of_numbers_are_not_weak(actx):
    def scaled(u, k):
        xp = np if isinstance(u, np.ndarray) else actx.np
        return xp.multiply(u, k), u * (k + 1)

    for dtype, number in [("i1", Order.HIGH), ("f4", Metres(0.1))]:
        x = np.full(2, 100, dtype)
        agree(actx, scaled, x, [(number,)])


def test_returned_numbers_are_arrays_and_numbers(lazy):
    step = lazy.compile(lambda u, t, n: (u * t, t + 0.5, n + 1, (n + 1) ** 70))
    u, t, n = lazy.from_numpy(np.ones(2, "f4")), 1.0, 0
    for _ in range(3):
        u, t, n, big = step(u, t, n)
    assert len(step.program_cache) == 1
    assert (float(t), lazy.to_numpy(t).item(), t.shape, [7, 8, 9, 10][n]) == (2.5, 2.5, (), 10)
    assert lazy.compile(lambda n: "x" * n, static_argnames="n")(n) == "xxx"
    assert (big, isinstance(t, float), f"{t:.2f}") == (3**70, True, "2.50")
    assert_same(lazy.to_numpy(u * (lazy.freeze_thaw(t) / 2)), np.full(2, 3.75, "f4"))


def test_outlined_functions_calculate_in_python_too(lazy):
    inner = lazy.outline(lambda u, n: (u / n**6, n + 1))

    def outer(u, n):
        v, m = inner(u, n)
        return lazy.outline(lambda w, k: w * (k * n))(inner(v, m)[0], 2)

    f, u = lazy.compile(outer), lazy.from_numpy(np.ones(2))
    for n in (2, 2048):
        for function in (f, outer):
            assert_same(lazy.to_numpy(function(u, n)), np.ones(2) / n**6 / (n + 1) ** 6 * (2 * n))
    assert len(f.program_cache) == 1


def test_an_escaped_number_has_no_value(lazy):
    kept = []
    lazy.compile(kept.append)(1.0)
    for use in (lambda k: k + 1, lazy.compile(lambda k: k), lambda k: lazy.compile(lambda: k)()):
        with pytest.raises(arrayctx.TracedValueError, match="escaped"):
            use(kept[0])


@pytest.mark.parametrize("wrap", ["compile", "outline"])
@pytest.mark.parametrize(
    "on_host", [math.cos, lambda t: math.cos(t) if t else 1, lambda t: np.cos(np.array(t))]
)
def test_code_for_both_numbers_and_arrays_takes_its_way_for_arrays(lazy, wrap, on_host):
    scaled, traces = lazy.outline(lambda u, k: u * k), []

    def f(u, t, n):
        if isinstance(u, np.ndarray):
            return u * n * math.cos(t) * t
        traces.append(None)
        return scaled(scaled(u, n) * (on_host(t) if np.isscalar(t) else lazy.np.cos(t)), t)

    with pytest.warns(UserWarning, match="traced again with 0-d arrays") as caught:
        agree(lazy, f, np.ones(2), [(0.5, 2), (1.5, 3), (0.0, 4)], getattr(lazy, wrap))
    assert ([each.filename for each in caught], len(traces)) == ([__file__], 2)


def test_code_for_numbers_alone_keeps_its_error(lazy):
    def f(k):
        assert isinstance(k, float)
        return math.sin(k)

    with pytest.raises(arrayctx.TracedValueError, match="static_argnames"):
        lazy.compile(f)(1.0)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "u8"])
def test_a_bound_beyond_the_dtype_clips_nothing(lazy, dtype):
    x, calls = np.array([0, 5, 100], dtype), [(1, 50), (-1000, 1000), (-(2**63), 2**64 - 1)]
    agree(lazy, lambda u, low, high: u.clip(low, high), x, calls)
