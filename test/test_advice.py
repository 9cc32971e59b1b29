"""The errors of a new user's mistakes say what to write instead, and that advice works."""

import dataclasses
import math

import numpy as np
import pytest

import arrayctx
from arrayctx import DerivativeError, ForeignArrayError, TracedValueError

sparse = pytest.importorskip("scipy.sparse")

X = np.linspace(0, 1, 5)


@dataclasses.dataclass
class Plain:
    a: object


def run(code, actx):
    names = {"arrayctx": arrayctx, "jit": arrayctx.jit, "math": math, "np": np, "Plain": Plain}
    names |= {"A": sparse.csr_array(np.diag(X + 1)), "X": X, "items": list(X)}
    names |= {"actx": actx, "xp": actx.np, "u": actx.from_numpy(X)}
    names["inside"] = lambda f: actx.compile(f)(names["u"])
    names["loop"] = lambda f: actx.fori_loop(0, 3, lambda i, u: u + f(i), names["u"])
    return eval(code, names)


IN_A_TRACE = {
    "inside(lambda u: math.sin(u[0]))": r"actx\.np\.sin in place of math\.sin",
    "inside(lambda u: np.array([u[0], u[1]]))": r"actx\.np\.array in place of np\.array",
    "inside(lambda u: A @ u)": r"SciPy matrix with actx\.from_numpy",
    "inside(lambda u: f'{u[0]:.3f}')": r"actx\.debug_print",
    "inside(lambda u: u[0] > 0 and u[1] > 0)": r"& \| ~ in place of `and`",
    "inside(lambda u: min(u[0], 1.0))": r"actx\.np\.minimum",
    "inside(lambda u: xp.nonzero(u))": r"at\(x\)\[mask\].* size=.* x\[0\]",
    "loop(lambda i: X[i])": r"table\[i\].* actx\.from_numpy",
    "loop(lambda i: items[i])": r"actx\.np\.asarray\(items\)\[i\]",
}
MISTAKES = {
    "jit(lambda A, v: A @ v)(A, X)": (TracedValueError, r"host_call.* actx\.from_numpy\(matrix"),
    "jit(lambda b: len(b))(bytearray(1))": (TracedValueError, r"that it needs\.\n"),
    "jit(lambda v: v + 1)(u)": (TracedValueError, r"v is a LazyArray.* actx\.compile"),
    "jit(lambda s: actx.random.key(s))(1)": (ForeignArrayError, r"^a jit .* arrayctx\.host_call"),
    "jit(lambda v: np.where(v > 0.5))(X)": (TracedValueError, r"x\[mask\] = scalar.* size="),
    "jit(lambda v: np.vectorize(abs)(v))(X)": (TracedValueError, r"at <string>:1$"),
    "jit(lambda v: v.at[0])(X)": (AttributeError, r"Write x\[index\] = value"),
    "arrayctx.create_array_context('numpy', mutible=1)": (TypeError, "'mutible'.*'mutable'"),
    "arrayctx.create_array_context('numpy', mutible=1, fast_math=1)": (TypeError, "'mutible'"),
    "xp.linalg.solve(actx.from_numpy(A), u)": (ForeignArrayError, "a CSRMatrix is sparse"),
    "actx.compile(lambda A: A)(A)": (ForeignArrayError, r"SciPy .* actx\.from_numpy\(matrix\)"),
    "xp.random": (AttributeError, r"There is actx\.random"),
    "u.at": (AttributeError, r"actx\.np\.at\(x\)"),
    "arrayctx.grad": (AttributeError, r"Use actx\.grad"),
    "actx.compile(lambda q: q.a)(Plain(u))": (TypeError, "@arrayctx.dataclass_array_container"),
    "actx.grad(lambda q: 1.0)(Plain(u))": (DerivativeError, "@arrayctx.dataclass_array_container"),
}
REMEDIES = {
    "jit(lambda A, v: arrayctx.host_call(A.dot, v, v))(A, X)": (X + 1) * X,
    "inside(lambda u: actx.from_numpy(A) @ u)": (X + 1) * X,
    "inside(lambda u: xp.array([u[1], u[2]]))": X[1:3],
    "loop(lambda i: xp.asarray(items)[i] + actx.from_numpy(X)[i])": X + 1.5,
}


@pytest.fixture
def cpu():
    return arrayctx.create_array_context("lazy-cpu")


@pytest.mark.parametrize("code", IN_A_TRACE)
def test_a_missing_value_names_its_remedy(lazy, code):
    with pytest.raises(TracedValueError, match=IN_A_TRACE[code]):
        run(code, lazy)


@pytest.mark.parametrize("code", MISTAKES)
def test_a_mistake_names_its_remedy(cpu, code):
    kind, message = MISTAKES[code]
    with pytest.raises(kind, match=message):
        run(code, cpu)


@pytest.mark.parametrize("code", REMEDIES)
def test_the_remedy_works(cpu, code):
    np.testing.assert_allclose(run(code, cpu), REMEDIES[code])


def test_debug_print_appends_unused_arguments(actx, capsys):
    def say(x):
        actx.debug_print("max", x, "!")
        actx.debug_print("{.real:{}} {k}", x, ".2f", 7, k=1)
        actx.debug_print("{{}} {1[0]}", x, "ab")

    actx.wait(actx.compile(say)(actx.from_numpy(np.array(1.5))))
    assert capsys.readouterr().out == "max 1.5 !\n1.50 1 7\n{} a 1.5\n"


def test_repr_shows_the_elements_that_are_on_the_host(lazy):
    x = lazy.from_numpy(np.arange(2000))
    shown = ": [   0    1    2 ... 1997 1998 1999]" if x._is_on_host else ""
    assert repr(x) == f"<LazyArray int64[2000], evaluated{shown}>"
    assert repr(x + 1) == "<LazyArray int64[2000], deferred>"


def test_repr_shows_no_wrong_elements():
    actx = arrayctx.create_array_context("lazy-cpu", mutable=True, host_work=0)
    x = actx.from_numpy(X)
    view = actx.wait(x[1:3])
    x[1] = 7
    assert "0.25" not in repr(view) + repr(x)
    assert repr(actx.from_numpy(X[:0])).endswith(": []>")
    faulty = actx.compile(lambda x, i: x[i])(x, 9)
    assert repr(faulty) == "<LazyArray float64[], evaluated>"
    with pytest.raises(IndexError):
        actx.wait(faulty)
    assert repr(faulty) == "<LazyArray float64[], evaluated>"
