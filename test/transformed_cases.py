"""The calls of ``namespace_cases.py``, differentiated and mapped.

NumPy gives the reference: its finite differences, or its results for one member after another. So
a call that is added there is checked here too.
"""

import functools
import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from namespace_cases import UFUNCS, call_case, sources
from oracle import Case, listed

DOUBLES = [np.dtype("f8"), np.dtype("c16")]


def _random_like(rng, x):
    real, imag = rng.uniform(-1, 1, (2, *np.shape(x)))
    return np.asarray(real + 1j * imag if np.iscomplexobj(x) else real, np.asarray(x).dtype)


def _is_inexact(x):
    return np.asarray(x).dtype.kind in "fc"


@dataclass
class Differentiated(Case):
    """Gives the tangents of the results, a derivative by the reverse mode, and whether both agree.

    Only the arrays in double precision vary.
    """

    @cached_property
    def _values(self):
        plain = Case(self.source, self.arrays)
        return [] if plain.is_refused else list(map(np.asarray, listed(plain.expected)))

    @cached_property
    def _directions(self):
        rng = np.random.default_rng(1)
        return {k: _random_like(rng, x) for k, x in self.arrays.items() if x.dtype in DOUBLES}

    @cached_property
    def _weights(self):
        rng = np.random.default_rng(2)
        return {k: _random_like(rng, x) for k, x in enumerate(self._values) if _is_inexact(x)}

    @property
    def _is_single(self):
        return any(x.dtype not in DOUBLES for x in self._weights.values())

    @property
    def applies(self):
        arrays = [*self.arrays.values(), *self._values]
        varies = bool(self._directions and self._weights)
        return varies and all(np.isfinite(x).all() for x in arrays)

    @property
    def is_zero(self):
        return not any(np.any(x) for x in self.expected[:-1])

    @cached_property
    def expected(self):
        step = 2e-3 if self._is_single else 1e-6

        def moved(by):
            changed = {k: np.asarray(self.arrays[k] + by * x) for k, x in self._directions.items()}
            return listed(Case(self.source, self.arrays | changed).expected)

        ahead, behind = moved(step), moved(-step)
        tangents = [np.asarray((ahead[k] - behind[k]) / (2 * step)) for k in self._weights]
        size = max(np.max(abs(x), initial=1) for x in [*tangents, *self._values])
        self.atol = size * (2e-3 if self._is_single else 1e-7)
        return [*tangents, _dot(np, tangents, self._weights.values()), np.True_]

    def run(self, actx, names, arrays):
        def f(varied):
            results = listed(self.evaluate(names, arrays | varied))
            return [results[k] for k in self._weights]

        point = {k: arrays[k] for k in self._directions}
        directions, weights = actx.from_numpy((self._directions, [*self._weights.values()]))
        tangents = actx.jvp(f, [point], [directions])[1]
        (gradient,) = actx.vjp(f, point)[1](weights)
        forward = _dot(actx.np, tangents, weights)
        reverse = _dot(actx.np, gradient.values(), directions.values())
        return [*tangents, reverse, abs(forward - reverse) <= self.atol * 1e-3]


def _dot(xp, xs, ys):
    products = [xp.sum(xp.real(x * y), dtype="f8") for x, y in zip(xs, ys, strict=True)]
    return sum(products[1:], products[0])


def _off_ties(arrays):
    """The samples are round numbers, at which many functions have a kink or a jump."""
    rng = np.random.default_rng(3)
    moved = {
        name: np.asarray(x + 0.05 + 0.04 * _random_like(rng, x)) if x.dtype in DOUBLES else x
        for name, x in arrays.items()
    }
    return {name: np.sort(x) if name == "ascending" else x for name, x in moved.items()}


def _ufunc_in_domain(name, dtype):
    values = np.array([-2.3, -0.83, -0.31, 0.17, 0.59, 1.37, 2.9])
    if dtype.kind == "c":
        values = values + 1j * values[[3, 6, 1, 0, 5, 2, 4]]
    grids = np.meshgrid(*[values, 0.91 * values][: getattr(np, name, np.cbrt).nin])
    arrays = {
        operand: grid.ravel().astype(dtype) for operand, grid in zip("ab", grids, strict=False)
    }
    case = Case(f"{name}({', '.join(arrays)})", arrays)
    if case.is_refused:
        return case
    inside = np.isfinite(listed(case.expected)[0])
    return Case(case.source, {operand: x[inside] for operand, x in arrays.items()})


def _calls(section, dtype):
    if section == "Pointwise":
        return [_ufunc_in_domain(name, dtype) for name in UFUNCS]
    cases = [call_case(source, dtype) for source in sources(section)]
    return [Case(case.source, _off_ties(case.arrays)) for case in cases]


@functools.cache
def derivative_cases(section):
    """Each call that takes real or complex numbers to such numbers."""
    calls = [case for dtype in DOUBLES for case in _calls(section, dtype)]
    cases = [Differentiated(case.source, case.arrays) for case in calls]
    return [case for case in cases if case.applies]


@dataclass
class Mapped(Case):
    """The call for a batch. The arrays that are *mapped* have its axis in front."""

    mapped: tuple = ()

    @classmethod
    def of(cls, case, mapped, size):
        """There are three kinds of members, whose arrays are rolled by different amounts."""
        stacked = {
            name: np.stack([_member(name, case.arrays[name], k % 3) for k in range(size)])
            for name in mapped
        }
        return cls(case.source, case.arrays | stacked, atol=1e-12, mapped=mapped)

    @cached_property
    def expected(self):
        size = len(self.arrays[self.mapped[0]])
        members = [
            Case(self.source, self.arrays | {x: self.arrays[x][k, ...] for x in self.mapped})
            for k in range(min(size, 3))
        ]
        if refused := [each for each in members if each.is_refused]:
            return refused[0].expected
        columns = zip(*(listed(members[k % 3].expected) for k in range(size)), strict=True)
        return list(map(np.stack, columns))

    def run(self, actx, names, arrays):
        def f(member):
            return listed(self.evaluate(names, arrays | member))

        return actx.vmap(f)({name: arrays[name] for name in self.mapped})

    def __str__(self):
        return f"{super().__str__()}, mapped over {', '.join(self.mapped)}"


def _member(name, x, k):
    if name == "ascending" or not x.ndim:
        return np.asarray(x * x.dtype.type(k + 1))
    return np.roll(x, k)


@functools.cache
def mapped_cases(section):
    """Each call, for all its arrays and for each alone. A long batch gets another layout."""
    sizes, cases = itertools.cycle([2, 14, 14, 2, 2, 14]), []
    for real, other in zip(
        _calls(section, DOUBLES[0]), _calls(section, np.dtype("i4")), strict=True
    ):
        case = other if real.is_refused else real
        choices = dict.fromkeys([tuple(case.arrays), *((name,) for name in case.arrays)])
        if case.arrays and not case.is_refused:
            cases += [Mapped.of(case, mapped, next(sizes)) for mapped in choices]
    return [case for case in cases if not case.is_refused]
