"""Runs expressions on a context and on plain NumPy, and says where the two disagree."""

import contextlib
import math
import operator
import types
import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special
from sized_references import SIZED

from arrayctx.core.dtypes import SUPPORTED
from arrayctx.core.errors import UnsupportedDTypeError
from arrayctx.frozen import FrozenArray
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.context import LazyArrayContext
from arrayctx.namespace.names import Namespace
from arrayctx.targets.interpreted import InterpretedTarget

NAMES = [name for name in [*dir(Namespace), "fft", "linalg"] if not name.startswith("_")]


@dataclass
class Case:
    """An expression in the names of ``actx.np``, in ``np``, and in some arrays.

    Assignments may come before it, each followed by a semicolon.
    """

    source: str
    arrays: dict = field(repr=False)
    #: Whether rounding must be the same. Otherwise floats agree to 1e-5 or 1e-12.
    exact: bool = False
    signed_zeros: bool = False
    atol: float = 0
    #: Whether it is a derivative, and that vanishes.
    is_zero = False

    def evaluate(self, names, arrays):
        steps, _, result = self.source.rpartition("; ")
        scope = {"np": np, **names, **arrays}
        exec(steps, scope)
        return eval(result, scope)

    def run(self, actx, names, arrays):
        """The result on *actx*, whose *names* and *arrays* these are."""
        return self.evaluate(names, arrays)

    @cached_property
    def expected(self):
        """NumPy's result, or the exception that takes its place."""
        try:
            with quietly():
                result = self.evaluate(REFERENCE, self.arrays)
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            return error
        supported = all(np.asarray(each).dtype in SUPPORTED for each in listed(result))
        return result if supported else UnsupportedDTypeError()

    @property
    def is_refused(self):
        return isinstance(self.expected, Exception)

    def __str__(self):
        arrays = (f"{name}: {x.dtype}{list(x.shape)}" for name, x in self.arrays.items())
        return f"{self.source} with {', '.join(arrays)}"


def disagreements(actx, cases):
    """Pairs of a case and what is wrong with it. A lazy context compiles one program for all."""
    names = {name: getattr(actx.np, name) for name in NAMES}
    host = {id(x): x for case in cases for x in case.arrays.values()}
    device = actx.from_numpy(host)
    outcomes = {}

    def attempt(case, arrays, finish=lambda result: result):
        try:
            own = {name: arrays[id(x)] for name, x in case.arrays.items()}
            return finish(case.run(actx, names, own))
        except Exception as error:
            outcomes[id(case)] = error
            return None

    def batch(arrays):
        return {id(case): attempt(case, arrays) for case in cases if not case.is_refused}

    with quietly():
        results = actx.to_numpy(actx.compile(batch)(device))
        for case in cases:
            if case.is_refused:
                results[id(case)] = attempt(case, device, actx.to_numpy)
        found = [(case, _fault(case, outcomes.get(id(case), results[id(case)]))) for case in cases]
    return [(case, fault) for case, fault in found if fault]


def report(found):
    """The disagreements as text, which is empty if there are none."""
    return "\n".join(f"{case}\n    {fault}" for case, fault in found)


@contextlib.contextmanager
def quietly():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def _fault(case, got):
    want = case.expected
    if case.is_refused:
        kind = next(k for k in type(want).__mro__ if not k.__module__.startswith("numpy._"))
        return None if isinstance(got, kind) else f"expected {want!r}, got {got!r}"
    if isinstance(got, Exception) or len(listed(got)) != len(listed(want)):
        return f"got {got!r}"
    for x, y in zip(map(np.asarray, listed(got)), map(np.asarray, listed(want)), strict=True):
        if (x.dtype, x.shape) != (y.dtype, y.shape):
            return f"expected {y.dtype}{list(y.shape)}, got {x.dtype}{list(x.shape)}"
        wrong = ~_agree(case, x, y)
        if wrong.any():
            given = [a[wrong][:4] for a in case.arrays.values() if a.shape == y.shape]
            return f"{wrong.sum()} wrong: expected {y[wrong][:4]}, got {x[wrong][:4]}, from {given}"
    return None


def _agree(case, got, want):
    if want.dtype.kind not in "fc":
        return np.asarray(got == want)
    rtol = 0 if case.exact else 1e-5 if np.finfo(want.dtype).bits == 32 else 1e-12
    parts = [(got.real, want.real), (got.imag, want.imag)]
    size = np.maximum(*(np.where(np.isfinite(y), abs(y), 0) for _, y in parts))
    agree = np.ones(want.shape, bool)
    for x, y in parts:
        agree &= (x == y) | (np.isnan(x) & np.isnan(y)) | (abs(x - y) <= rtol * size + case.atol)
        if case.signed_zeros:
            agree &= (x != 0) | (y != 0) | (np.signbit(x) == np.signbit(y))
    return agree


class _At:
    """``actx.np.at``, in terms of NumPy's updates in place."""

    def __init__(self, x, index=None):
        self.x, self.index = x, index

    def __getitem__(self, index):
        return _At(self.x, index)

    def set(self, values):
        result = np.array(self.x)
        result[self.index] = values
        return result

    def __getattr__(self, name):
        def combine(values):
            ufunc = getattr(np, {"min": "minimum", "max": "maximum"}.get(name, name))
            result = np.array(self.x)
            if not np.can_cast(np.result_type(result, _weak(values)), result.dtype, "same_kind"):
                raise TypeError("as for x[index] += values")
            spread = np.broadcast_to(np.asarray(values, result.dtype), result[self.index].shape)
            ufunc.at(result, self.index, spread)
            return result

        return combine


def _weak(values):
    return values if np.isscalar(values) else np.asarray(values)


def _entry_by_entry(function):
    return lambda x: np.vectorize(function, otypes=[np.cbrt(x).dtype])(x)


def _lgamma(x):
    """SciPy's overflows near zero."""
    return (
        -np.log(abs(float(x)))
        if abs(x) < 1e-30
        else np.inf
        if np.isinf(x)
        else special.gammaln(float(x))
    )


def _window(x, starts, shape):
    region = []
    for length, start, size in zip(x.shape, map(operator.index, starts), shape, strict=True):
        first = start + length * (start < 0)
        if not 0 <= first <= length - size:
            raise IndexError("the window sticks out")
        region.append(slice(first, first + size))
    return tuple(region)


def _logsumexp(a, axis=None, *, keepdims=False):
    a = a.astype(a.dtype if a.dtype.kind in "fc" else float)
    return np.log(np.sum(np.exp(a), axis, keepdims=keepdims))


def _solve_tridiagonal(lower, diagonal, upper, b, axis=-1):
    """By dense matrices."""
    dtype = np.result_type(lower, diagonal, upper, b)
    dtype = dtype if dtype.kind in "fc" else np.dtype(float)
    *bands, b = (np.asarray(x, dtype) for x in (lower, diagonal, upper, b))
    *bands, b = (
        np.moveaxis(x, axis - b.ndim * (axis >= 0), -1) if x.ndim > 1 else x for x in (*bands, b)
    )
    n = b.shape[-1]
    rows = np.arange(n)
    matrix = np.zeros((*b.shape, n), dtype)
    whole = [x.ndim and x.shape[-1] == n for x in bands]
    matrix[..., rows[1:], rows[:-1]] = bands[0][..., 1:] if whole[0] else bands[0]
    matrix[..., rows, rows] = bands[1]
    matrix[..., rows[:-1], rows[1:]] = bands[2][..., :-1] if whole[2] else bands[2]
    return np.moveaxis(np.linalg.solve(matrix, b[..., None])[..., 0], -1, axis)


#: What each name of ``actx.np`` should do.
REFERENCE = {name: getattr(np, name, None) for name in NAMES} | {
    **SIZED,
    "at": _At,
    "linalg": types.SimpleNamespace(**vars(np.linalg), solve_tridiagonal=_solve_tridiagonal),
    "dynamic_slice": lambda x, starts, shape: x[_window(x, starts, shape)],
    "dynamic_update_slice": lambda x, y, starts: _At(x, _window(x, starts, y.shape)).set(y),
    "empty": np.zeros,
    "empty_like": np.zeros_like,
    "logsumexp": _logsumexp,
    "erf": _entry_by_entry(math.erf),
    "lgamma": _entry_by_entry(_lgamma),
    "digamma": _entry_by_entry(lambda x: special.digamma(float(x))),
    "erfc": _entry_by_entry(math.erfc),
}


class InterpretedContext(LazyArrayContext):
    """Builds the graphs that every device gets, and interprets them, which is quick enough to
    try each signature with each dtype."""

    array_types, device_name = (LazyArray, FrozenArray), "the interpreter"

    def __init__(self, compile_trace_callback=None, **options):
        super().__init__(InterpretedTarget(), compile_trace_callback, options)

    def _frozen(self, buffer, spec):
        return FrozenArray(buffer, spec)

    def _unfrozen(self, array):
        if not isinstance(array, FrozenArray):
            raise self._foreign(array)
        return array.get(), array.spec
