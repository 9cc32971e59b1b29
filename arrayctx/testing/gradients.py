"""``check_gradients``, which compares a function's derivatives with finite differences."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arrayctx.context import ArrayContext
from arrayctx.control.tree_types import TreeType
from arrayctx.util.signatures import Signature

Mode: TypeAlias = Literal["fwd", "rev"]
_Numbers: TypeAlias = NDArray[np.floating | np.complexfloating]

_MODE_NAMES = {"fwd": "forward", "rev": "reverse"}


def check_gradients(
    actx: ArrayContext,
    f: Callable[..., object],
    *args: object,
    order: int = 1,
    modes: Collection[Mode] = ("fwd", "rev"),
    atol: float = 0,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raise an ``AssertionError`` unless the derivatives of ``f(*args)`` match finite differences.

    Each real or complex array or number in the result is checked against each in the arguments,
    in a random direction that is the same in every run. Integers stay fixed.

    The arguments may come as one tuple, as in JAX, if it has one entry or if *f* needs several.

    The arguments and the results must be finite.

    :param order: the highest derivative to check. Each is taken in all *modes* of the one before.
    :param modes: ``"fwd"`` checks ``jvp``, and ``"rev"`` checks ``vjp``.
    :param atol: an absolute error that is allowed on top of *rtol*.
    :param rtol: the error that is allowed, as a share of the derivative's largest entry. By default
        1e-5, or 1e-2 in single precision.
    :param eps: the step, as a share of an argument's mean size. By default it suits the precision.
    """
    if not isinstance(actx, ArrayContext):
        raise TypeError(
            "check_gradients(actx, f, *args) takes an array context first, not a "
            f"{type(actx).__name__}"
        )
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"order must be a whole number, and at least 1, but is {order!r}")
    check = _Check(actx, modes, atol, rtol, eps, np.random.default_rng(0))
    args, signature = _unpacked(f, args), Signature(f)
    trees = [_InexactLeaves(x, signature.name_at(k)) for k, x in enumerate(args)]
    results: list[_InexactLeaves] = []

    def flat(*leaves: object) -> list[object]:
        remaining = iter(leaves)
        results[:] = [_InexactLeaves(f(*(x.build(remaining) for x in trees)), "result")]
        return results[0].leaves

    point = [_on_host(actx, leaf) for x in trees for leaf in x.leaves]
    if not (point and flat(*actx.from_numpy(point))):
        raise TypeError(
            f"check_gradients: {signature.name}() must take and return real or complex numbers"
        )
    paths = [path for x in trees for path in x.paths]
    function = _Function(flat, point, paths, results[0].paths, f"{signature.name}()")
    check.require_finite(function)
    check.run(function, order)


def _unpacked(f: Callable[..., object], args: tuple[object, ...]) -> tuple[object, ...]:
    """The arguments for *f*, which the caller may have passed as one tuple."""
    if len(args) != 1 or type(only := args[0]) is not tuple:
        return args
    try:
        inspect.signature(f).bind(only)
    except TypeError:
        return only
    except ValueError:  # A built-in function may have no signature.
        pass
    return only if len(only) == 1 else args


class _InexactLeaves:
    """The real and complex leaves of a tree, which are those that the check varies."""

    def __init__(self, tree: object, root: str) -> None:
        self._type = kind = TreeType(tree, root, "")
        self._varies = [spec.dtype.kind in "fc" for spec in kind.specs]
        self.leaves = list(itertools.compress(kind.first, self._varies))
        self.paths = list(itertools.compress(kind.paths, self._varies))

    def build(self, leaves: Iterator[object]) -> object:
        """The tree with new real and complex leaves, which are taken from *leaves* in turn."""
        pairs = zip(self._type.first, self._varies, strict=True)
        return self._type.build([next(leaves) if varies else x for x, varies in pairs])


def _on_host(actx: ArrayContext, leaf: object) -> _Numbers:
    return np.asarray(leaf if isinstance(leaf, np.ndarray) else actx.to_numpy(leaf))


@dataclass(frozen=True)
class _Function:
    """A function from arrays to a list of arrays, the point at which to check it, and names."""

    call: Callable[..., Sequence[object]]
    point: Sequence[_Numbers]
    inputs: Sequence[str]
    outputs: Sequence[str]
    name: str


class _Estimate(NamedTuple):
    """A finite difference, and how far each entry of the true derivative may be from it."""

    value: _Numbers
    tolerance: _Numbers


@dataclass(frozen=True)
class _Check:
    """The settings of one check."""

    actx: ArrayContext
    modes: Collection[Mode]
    atol: float
    rtol: float | None
    eps: float | None
    rng: np.random.Generator

    def __post_init__(self) -> None:
        modes = self.modes
        if isinstance(modes, str) or not modes or not set(modes) <= _MODE_NAMES.keys():
            raise ValueError(f"modes must be a tuple of 'fwd', 'rev' or both, not {modes!r}")
        for name, tolerance in (("atol", self.atol), ("rtol", self.rtol)):
            if tolerance is not None and not tolerance >= 0:
                raise ValueError(f"{name} must be at least 0, but is {tolerance}")
        if self.eps is not None and not 0 < self.eps < np.inf:
            raise ValueError(f"eps must be positive and finite, but is {self.eps}")

    def require_finite(self, f: _Function) -> None:
        """Otherwise the differences would be NaN, and a right derivative would get the blame."""
        values = [*f.point, *self._at(f.call, f.point)]
        for name, x in zip([*f.inputs, *f.outputs], values, strict=True):
            if not np.isfinite(x).all():
                raise ValueError(
                    f"check_gradients: {name} of {f.name} has NaN or infinite entries, so finite "
                    "differences cannot check its derivative. Choose other arguments."
                )

    def run(self, f: _Function, order: int) -> None:
        values = self._at(f.call, f.point)
        directions = [self._random_like(x) * _size(x) for x in f.point]
        weights = list(map(self._random_like, values))
        estimates = [self._differences(f, values, k, x) for k, x in enumerate(directions)]
        if "fwd" in self.modes:
            self._check_forward(f, directions, estimates)
        if "rev" in self.modes:
            self._check_reverse(f, directions, weights, estimates)
        for mode in self.modes if order > 1 else ():
            along = directions if mode == "fwd" else weights
            self.run(self._derivative(f, mode, along), order - 1)

    def _check_forward(
        self,
        f: _Function,
        directions: Sequence[_Numbers],
        estimates: Sequence[Sequence[_Estimate]],
    ) -> None:
        for k, column in enumerate(estimates):
            tangents = self._at(self._derivative(f, "fwd", _only(k, directions)).call, f.point)
            for output, got, want in zip(f.outputs, tangents, column, strict=True):
                _compare(
                    f"{f.name}: the forward derivative of {output} by {f.inputs[k]}", got, want
                )

    def _check_reverse(
        self,
        f: _Function,
        directions: Sequence[_Numbers],
        weights: Sequence[_Numbers],
        estimates: Sequence[Sequence[_Estimate]],
    ) -> None:
        for j, (output, weight) in enumerate(zip(f.outputs, weights, strict=True)):
            cotangents = self._at(self._derivative(f, "rev", _only(j, weights)).call, f.point)
            for k, column in enumerate(estimates):
                got = np.sum(cotangents[k] * directions[k]).real
                value, tolerance = (weight * x for x in column[j])
                want = _Estimate(np.sum(value).real, np.asarray(np.linalg.norm(tolerance.ravel())))
                _compare(
                    f"{f.name}: the reverse derivative of {output} by {f.inputs[k]}", got, want
                )

    def _derivative(self, f: _Function, mode: Mode, along: Sequence[_Numbers]) -> _Function:
        """The derivative of *f* along fixed tangents or cotangents, as a function of its own."""
        actx, given = self.actx, self.actx.from_numpy(list(map(np.asarray, along)))

        def call(*args: object) -> list[object]:
            if mode == "fwd":
                return list(actx.jvp(f.call, args, given)[1])
            return list(actx.vjp(f.call, *args)[1](given))

        kind, names = ("tangent", f.outputs) if mode == "fwd" else ("cotangent", f.inputs)
        outputs = [f"the {kind} of {name}" for name in names]
        name = f"the {_MODE_NAMES[mode]} derivative of {f.name}"
        return _Function(call, f.point, f.inputs, outputs, name)

    def _differences(
        self, f: _Function, values: Sequence[_Numbers], k: int, direction: _Numbers
    ) -> list[_Estimate]:
        """Central differences along input *k*. Those of twice the width bound their error."""
        precision = max(float(np.finfo(x.real.dtype).eps) for x in [*f.point, *values])
        step = precision ** (1 / 3) if self.eps is None else self.eps
        rtol = (1e-2 if precision > 1e-10 else 1e-5) if self.rtol is None else self.rtol

        def slopes(by: float) -> list[_Numbers]:
            ahead, behind = (
                self._at(f.call, [*f.point[:k], f.point[k] + x * direction, *f.point[k + 1 :]])
                for x in (by, -by)
            )
            return [(a - b) / (2 * by) for a, b in zip(ahead, behind, strict=True)]

        found = []
        for near, far, value in zip(slopes(step), slopes(2 * step), values, strict=True):
            rounding = 4 * precision * _largest(value) / step
            allowed = self.atol + rtol * _largest(near) + rounding
            found.append(_Estimate(near, allowed + abs(near - far)))
        return found

    def _at(
        self, call: Callable[..., Sequence[object]], point: Sequence[_Numbers]
    ) -> list[_Numbers]:
        """The results of *call* at a *point*, with both on the host."""
        results = call(*self.actx.from_numpy(list(map(np.asarray, point))))
        return list(map(np.asarray, self.actx.to_numpy(results)))

    def _random_like(self, x: _Numbers) -> _Numbers:
        # No entry is so small that it would hide an error.
        shape = (2, *x.shape)
        real, imag = self.rng.uniform(0.5, 1, shape) * self.rng.choice([-1, 1], shape)
        return np.asarray(real + 1j * imag if x.dtype.kind == "c" else real, x.dtype)


def _only(k: int, arrays: Sequence[_Numbers]) -> list[_Numbers]:
    """*arrays* with zeros in place of all but the *k*-th."""
    return [np.asarray(x) if j == k else np.zeros_like(x) for j, x in enumerate(arrays)]


def _size(x: _Numbers) -> float:
    return float(np.mean(np.abs(x))) if x.any() else 1.0


def _largest(x: _Numbers) -> float:
    return float(np.max(np.abs(x), initial=0, where=np.isfinite(x)))


def _compare(what: str, got: _Numbers, want: _Estimate) -> None:
    is_wrong = ~(abs(got - want.value) <= want.tolerance)
    if is_wrong.any():
        at = tuple(np.argwhere(is_wrong)[0].tolist())
        where = (
            f" in {is_wrong.sum()} of {is_wrong.size} entries, first at {list(at)}" if at else ""
        )
        raise AssertionError(
            f"{what} is wrong{where}. In a random direction it is {got[at]:.8g}, but finite "
            f"differences give {want.value[at]:.8g} +- {want.tolerance[at]:.1g}."
        )
