"""``arrayctx.jit``. Each test compares it with the plain function."""

import copy
import dataclasses
import functools
import math
import operator
import pickle
import random
import sys
import threading
import time
import types
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy import zeros

import arrayctx
from arrayctx import TracedValueError, jit

X = np.linspace(0.5, 2.0, 12).reshape(3, 4)


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, np.ndarray | np.generic | float):
        np.testing.assert_allclose(found, expected, rtol=1e-12, strict=True)
    elif isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif hasattr(expected, "__dict__"):
        assert_same(vars(found), vars(expected))
    else:
        assert found == expected


def check(f, *args, calls=1):
    """The jit function *f* returns what the plain one does, and leaves its arguments alike."""
    own, plain = copy.deepcopy(args), copy.deepcopy(args)
    for _ in range(calls):
        assert_same(f(*own), f.__wrapped__(*plain))
        assert_same(own, plain)


def laplace(u):
    result = zeros(u.shape)
    result[1:-1] = u[2:] - 2 * u[1:-1] + u[:-2]
    return result


@jit
def diffuse(u, steps, rate=0.1):
    for _ in range(steps):
        u += rate * laplace(u)
    return u.sum(), np.sqrt(u)


def test_a_script_runs_unchanged_and_leaves_numpy_alone():
    check(diffuse, X, 3, 0.2, calls=2)
    check(diffuse, X, 3, 0.3)
    assert diffuse.compilations == 1
    check(diffuse, X, 1, 0.3)
    assert diffuse.compilations == 2
    assert (zeros, type(laplace(X))) == (np.zeros, np.ndarray)
    assert pickle.loads(pickle.dumps(diffuse)) is diffuse


@jit
def accumulate(a, b):
    a[1:] += b[:-1]
    a *= b
    return a, a[::-1].T, b[1], a + 1


def unaligned(x):
    moved = np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), 1)
    moved[...] = x
    return moved


@pytest.mark.parametrize(
    "arguments",
    [
        lambda x: (x, x + 1),
        lambda x: (np.asfortranarray(x), x.astype(">f8")),
        lambda x: (x[:, ::2], x[:, 1::2]),
        lambda x: (unaligned(x), np.broadcast_to(x[0], x.shape)),
        lambda x: (x, x),
        lambda x: (x[:, 1:], x[::-1, :-1]),
    ],
)
def test_any_layout_and_overlap_gives_numpys_result(arguments):
    own, plain = X.copy(), X.copy()
    a, b = arguments(own)
    found, expected = accumulate(a, b), accumulate.__wrapped__(*arguments(plain))
    assert_same((found, own), (expected, plain))
    assert found[0] is a
    assert np.shares_memory(found[1], a)
    assert np.shares_memory(found[2], b)
    assert (found[3].flags.writeable, found[3].strides) == (True, expected[3].strides)


def test_a_read_only_argument_stays_as_it_is():
    fixed = X.copy()
    fixed.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        accumulate(fixed, X)
    assert_same(fixed, X)


def test_results_and_exchanged_arguments_keep_memory_of_their_own():
    @jit
    def exchange(a, b, k):
        a[:], b[:] = b.copy(), a.copy()
        shared = a * 2
        return np.ones(2), np.ones(2), np.array([1.0, 5.0]), a.copy(), shared, shared[k], b[k]

    for size in (3, 3000):
        a = np.arange(2.0 * size).reshape(size, 2)
        check(exchange, a, -a, 1)
        first, b = exchange(a, -a, 2), -a
        for each in first[:5]:
            each[...] = 7
        assert ((first[5] == 7).all(), (a == 7).all()) == (True, False)
        check(exchange, a, b, 0)
        assert (first[4] == 7).all()
    with pytest.raises(IndexError):
        exchange(a, b, 3000)


def test_only_what_python_needs_is_static():
    @jit
    def f(u, step, shape, t, mode):
        scale = [1.0, 2.0][step % 2] if t > 0 and mode == "on" else 0.0
        return np.ones(shape) * u[step] * scale * math.cos(t), step + 1, [0] * shape[0]

    for step in range(6):
        check(f, X.ravel(), step, (2, 3), 0.1 + step, "on")
    assert f.compilations == 2
    check(f, X.ravel(), 1, (1, 3), 0.1, None)
    assert f.compilations == 3


def test_static_arguments_and_the_warning():
    f = jit(static_argnames="n")(lambda n: n + 1)
    with pytest.warns(arrayctx.RecompilationWarning, match="such as that of n"):
        assert [f(n) for n in range(9)] == list(range(1, 10))


WEIGHTS, SHIFTS, FACTOR, CALLS, HISTORY = np.ones(4), np.array([1, 2]), 2.0, 0, []


def test_globals_are_never_stale(monkeypatch):
    @jit
    def f(u):
        global CALLS  # noqa: PLW0603
        CALLS += 1
        WEIGHTS[0] += 1
        HISTORY.append(u.sum())
        return FACTOR * np.roll(u, int(SHIFTS[0]), axis=1)[: SHIFTS[1]] * WEIGHTS

    def expected():
        return FACTOR * np.roll(X, SHIFTS[0], axis=1)[: SHIFTS[1]] * WEIGHTS

    assert_same(f(X), expected())
    WEIGHTS[1] = 5
    assert_same(f(X), expected())
    monkeypatch.setitem(globals(), "WEIGHTS", np.arange(4.0))
    assert_same(f(X), expected())
    assert (f.compilations, CALLS, WEIGHTS[0], HISTORY) == (1, 3, 1, [X.sum()] * 3)
    for factor in (3.0, 4.0, 5.0):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        assert_same(f(X), expected())
    assert f.compilations == 2
    SHIFTS[1] = 1
    assert_same(f(X), expected())


def test_closures_helpers_and_imports():
    module = types.ModuleType("physics")
    exec(
        "import numpy\nG = 2\ndef pull(u):\n f = numpy.ones(4)\n f[0] = G * u\n return f",
        vars(module),
    )
    total, state = 0.0, np.zeros(4)
    shifted = functools.partial(lambda by, u: np.full(4, by) + u, 3.0)

    def twice(u, depth):
        return twice(2 * u, depth - 1) if depth else u

    @jit
    def f(u, then):
        nonlocal total
        import numpy.fft
        from numpy import empty

        out = empty(4)
        out[:] = numpy.fft.fft(twice(u[0], 2)).real + shifted(module.pull(u[0, 0]))
        state[:] += out
        total += 1.5
        return then(out), diffuse(u, 1)

    for k in (1.0, 2.0, 3.0):
        module.G = k
        check(f, X, lambda x, k=k: k * x)
    assert (f.compilations, total) == (2, 9.0)
    assert state[1] == pytest.approx(6 * (np.fft.fft(4 * X[0]).real[1] + 4))


@pytest.mark.parametrize("decorate", [lambda f: f, jit], ids=["plain", "jit"])
def test_attributes_that_a_function_gains_are_guarded_and_stored(decorate):
    @decorate
    def scaled(u):
        scaled.calls = getattr(scaled, "calls", 0) + 1
        return getattr(scaled, "scale", 1.0) * scaled.calls * u

    f = jit(scaled)
    for calls in (1, 2, 3):
        assert_same(f(X), calls * X)
    assert scaled.calls == 3
    del scaled.calls
    scaled.scale = 5.0
    assert_same(f(X), 5 * X)


class Base:
    damping = 0.5

    def force(self):
        f = np.zeros(self.n)
        f[1:] = -self.damping * self.u[1:]
        return f


@dataclasses.dataclass(frozen=True)
class Report:
    energy: float
    field: np.ndarray

    def __call__(self):
        return self.energy * np.ones(2)


SETTINGS = types.SimpleNamespace(gain=1.0)


class Pair(NamedTuple):
    first: object
    second: object

    def weighted(self):
        return self.first * WEIGHTS * FACTOR * SETTINGS.gain


class Solver(Base):
    def __init__(self, n):
        self.n, self.t, self.u, self.old = n, 0.0, np.arange(float(n)), np.zeros(n)

    @property
    def energy(self):
        return float(np.sum(self.u**2))

    def force(self):
        return super().force() + self.t

    @jit
    def step(self, options, fields):
        self.old[:] = self.u + options["dt"] * self.force()
        self.u, self.old = self.old, self.u
        self.t += options["dt"]
        options["last"] = fields[0] = fields[0] + self.u
        report = dataclasses.replace(Report(0.0, self.u), energy=self.energy)
        return Pair(report, report()), Solver(2)


def test_objects_dicts_and_lists(monkeypatch):
    arguments = Solver(4), {"dt": 0.1, "last": np.ones(4)}, [np.ones(4), None]
    check(Solver.step, *arguments, calls=4)
    assert Solver.step.compilations <= 2
    monkeypatch.setattr(Base, "damping", 0.25)
    check(Solver.step, *arguments)
    solver = arguments[0]
    assert solver.step(*arguments[1:])[0].first.field is solver.u


def test_a_named_tuples_methods_are_not_stale(monkeypatch):
    f = jit(lambda pair: pair.weighted() + 1)
    check(f, Pair(X, 1))
    WEIGHTS[2] += 1
    check(f, Pair(X, 1))
    monkeypatch.setitem(globals(), "FACTOR", 7.0)
    check(f, Pair(X, 1))
    monkeypatch.setattr(SETTINGS, "gain", 3.0)
    check(f, Pair(X, 1))
    check(f, Pair(X, 1))
    assert f.compilations == 4


INNER = np.s_[1:, :-1]


def test_slices_and_arrays_without_axes():
    f = jit(lambda u, part: (u[INNER], u[part], part, np.array(u.sum()), (2 * u)[0, 0, ...]))
    for part in (slice(1, None), slice(None, 1)):
        check(f, X, part)
    check(jit(lambda u: np.nan_to_num(u.sum())), X)


def test_lazy_imports():
    names, prefix = {"__name__": "physics"}, "lazy " if sys.version_info >= (3, 15) else ""
    exec(f"{prefix}import numpy\ndef f(u): return u + numpy.ones(4)", names)
    check(jit(names["f"]), X, calls=2)


def test_collections_behave_as_the_real_ones():
    @jit
    def f(seen, table, pair, u):
        seen.add(3)
        match pair:
            case [a, b]:
                return (
                    isinstance(seen, set),
                    sorted(seen),
                    list(table),
                    table["new"],
                    a + b,
                    pair * u,
                )

    for key, default in [(1, int), (1.0, int), (1.0, float)]:
        check(f, {key}, defaultdict(default, {key: 0}), [1, 2], np.ones(2))


def test_math_raises_where_python_does():
    def outcome(f, *values):
        try:
            return repr(f(np.array(values)))
        except (OverflowError, ValueError) as error:
            return type(error)

    inf = math.inf
    for f, cases in [
        (lambda u: math.sin(u[0]) + math.log(u[1]), [(inf, 1), (0, 0), (0, -inf), (0, inf)]),
        (lambda u: math.pow(*u), [(10.0, 400), (0.0, -1), (-1, 0.5), (math.nan, 2)]),
        (lambda u: (math.degrees(u[0]), math.hypot(u[0]), complex(*u)), [(-1e308, inf)]),
    ]:
        compiled = jit(f)
        assert [outcome(compiled, *x) for x in cases] == [outcome(f, *x) for x in cases]


@arrayctx.with_container_arithmetic(bcasts_across_obj_array=False, rel_comparison=True)
@arrayctx.dataclass_array_container
@dataclasses.dataclass(frozen=True)
class State:
    mass: np.ndarray
    energy: np.ndarray
    __array_ufunc__ = None


def test_array_containers_keep_their_arithmetic():
    f = jit(lambda s: arrayctx.fori_loop(0, 2, lambda _, t: t * t, s + 2 * s))
    check(f, State(X, X + 1), calls=2)


def test_one_object_passed_twice_is_one_inside():
    f = jit(lambda a, b: (a is b, copy.deepcopy(a), type(a)(b)))
    entries = [1, 2]
    check(f, entries, [1, 2])
    check(f, entries, entries)


def test_a_host_call_draws_in_each_call():
    f = jit(lambda u, rng: u + arrayctx.host_call(rng.normal, u[0], 0, 1, 4))
    own, plain = np.random.default_rng(0), np.random.default_rng(0)
    for _ in range(2):
        assert_same(f(X, own), X + plain.normal(0, 1, 4))


def test_scalars_and_types():
    @jit
    def f(u, x, n):
        s = u.sum()
        kinds = [isinstance(y, np.ndarray) for y in (u, s, x)], [np.isscalar(y) for y in (u, s, x)]
        facts = isinstance(s, float), type(x) is float, type(n) == int, u.dtype == np.float64  # noqa: E721
        return (
            (kinds, facts, np.issubdtype(u.dtype, np.floating), np.finfo(float).eps),
            (math.sqrt(s), math.exp(x), math.floor(s), float(s), int(s), round(s), abs(-s)),
            (max(s, 1.0), min(x, 3.0), max(u[0]), np.float32(s), np.float64(x), np.sqrt(x)),
            u[:, np.newaxis].astype(float) * np.pi + np.arange(n, dtype=np.int32).sum(),
            (np.r_[u[0], x, 1:3], np.histogram(u, n)[0], np.mgrid[0:2, 0:n], scipy.special.erf(u)),
        )

    check(f, X, 0.5, 2)
    check(f, 2 * X, 1.5, 2)
    assert f.compilations == 1
    with pytest.raises(ValueError, match="math domain error"):
        f(-X, 0.5, 2)


INSIDE = X > 1
quiet, generic = np.errstate(all="ignore")(laplace), functools.singledispatch(laplace)


def test_what_the_namespace_lacks_runs_on_known_values():
    @jit
    def f(u):
        window, matrix = np.hanning(4), scipy.linalg.hilbert(4)
        np.fill_diagonal(matrix, 2.0)
        window[0] = u[0, 0]
        noise = np.random.default_rng(1).normal(size=(4, 4))
        np.fill_diagonal(noise, u[0, :2])
        return u @ (matrix + noise) * window, [0] * np.arange(3)[2], u[INSIDE], quiet(u), generic(u)

    check(f, X, calls=2)


def test_loops_branches_and_host_calls(capsys):
    @jit
    def f(u, n):
        def relax(i, total):
            u[1:] += u[:-1] / (i + 2)
            return total + u[0, 0]

        total = arrayctx.fori_loop(0, n, relax, np.float64(0))
        v = arrayctx.while_loop(lambda v: v.max() > 1, lambda v: v / 2, u)
        v = arrayctx.cond(total > 1.2, lambda: v + 1, lambda: v - 1)
        print("total", total, n, [v[0, :1]])
        return arrayctx.host_call(lambda v: scipy.linalg.expm(np.array(v)), v[:, :3], v[:, :3])

    for n in (2, 3):
        check(f, X, n)
        own, plain = capsys.readouterr().out.splitlines()
        assert own == plain
    assert f.compilations == 1


GENERATOR, QUEUE = np.random.default_rng(0), deque()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda u: u if u.sum() > 0 else -u, r"depends on u\. Use np.where.*arrayctx.while_loop"),
        (lambda u: range(u.argmax()), "arrayctx.fori_loop"),
        (lambda u: u + np.random.normal(size=4), "repeat that draw"),
        (lambda u: u + np.random.default_rng().normal(), "repeat that draw"),
        (lambda u: u + GENERATOR.normal(), "repeat that draw"),
        (lambda u: u + random.random(), "repeat that draw"),
        (lambda u: u + time.time(), "would run once"),
        (lambda u: QUEUE.append(u[0]), "would run once"),
        (lambda u: scipy.linalg.expm(u[:, :3]), "scipy.linalg.expm.*arrayctx.host_call"),
        (lambda u: f"{u.sum():.2f}", "as an argument of its own"),
        (lambda u: "%d" % u.sum(), "no value yet"),  # noqa: UP031
        (lambda u: f"{u.sum()}", "as an argument of its own"),
        (lambda u: arrayctx.fori_loop(0, 2, lambda *_: HISTORY.append(1), None), "from the body"),
        (lambda u: operator.setitem(np.poly1d([1.0]).c, 0, u[0, 0]), r"np.array\(x\) in its"),
        (lambda u: len(u[u > 1]), r"write np.where\(mask"),
    ],
)
def test_errors_give_the_line_and_a_remedy(f, message):
    line = f"test_jit.py:{f.__code__.co_firstlineno}"
    with pytest.raises(TracedValueError, match=f"(?s){message}.*{line}"):
        jit(f)(X)


def test_a_global_that_is_written_never_becomes_static():
    state = np.ones(3)

    @jit
    def f():
        if state[0] > 0:
            state[:] -= 1

    with pytest.raises(TracedValueError, match="cannot branch on"):
        f()
    assert (state == 1).all()


def test_threads_see_the_real_numpy_and_share_a_function():
    f, seen = jit(diffuse.__wrapped__), []

    def work():
        u = X.copy()
        for _ in range(20):
            f(u, 1)
            seen.append(type(np.zeros(1)))
        seen.append(u)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        for each in threads:
            action(each)
    expected = X.copy()
    diffuse.__wrapped__(expected, 20)
    assert_same([x for x in seen if x is not np.ndarray], [expected] * 3)
