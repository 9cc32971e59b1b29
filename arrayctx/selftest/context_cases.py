"""The cases for what only a context has, such as loops, derivatives and sparse matrices.

Each has a reference in plain NumPy beside it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from arrayctx.backends.registry import create_array_context
from arrayctx.context import ArrayContext
from arrayctx.core.dtypes import HostArray
from arrayctx.selftest.case import Case, Computation, Data
from arrayctx.typing import Array

Reals: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]

CASES: list[Case] = []
_CELLS, _TRIPS = 10_007, 64


def _case(
    name: str,
    inputs: Callable[[Data], Sequence[HostArray]],
    reference: Computation,
    memory_limit: int | None = None,
) -> Callable[[Computation], Computation]:
    def register(f: Computation) -> Computation:
        CASES.append(Case(name, inputs, f, reference, memory_limit=memory_limit))
        return f

    return register


def _states(u: Reals) -> list[Reals]:
    states = [u]
    for _ in range(_TRIPS):
        states.append(0.5 * np.sin(states[-1]) + 0.5 * np.roll(states[-1], 1))
    return states


def _last_state(actx: ArrayContext, u: Array) -> Array:
    xp = actx.np
    return actx.fori_loop(0, _TRIPS, lambda _, v: 0.5 * xp.sin(v) + 0.5 * xp.roll(v, 1), u)


_case("loops: fori_loop", lambda d: [d.reals(_CELLS)], lambda u: _states(u)[-1])(_last_state)


@_case("loops: scan", lambda d: [d.reals(21, 1009)], lambda x: (x.sum(0), x[::-1].cumsum(0)[::-1]))
def _scan(actx: ArrayContext, x: Array) -> object:
    return actx.scan(lambda total, row: (total + row,) * 2, 0 * x[0], x, reverse=True)


@_case("loops: while_loop", lambda d: [d.reals(_CELLS)], lambda x: x * 2**10)
def _while_loop(actx: ArrayContext, x: Array) -> object:
    return actx.while_loop(lambda y: actx.np.max(y) < 1000, lambda y: 2 * y, x)


@_case("loops: cond and switch", lambda d: [d.reals(1009)], lambda x: (x + 1, -x))
def _branches(actx: ArrayContext, x: Array) -> object:
    branches: list[Callable[[Array], Array]] = [lambda y: y + 1, lambda y: -y]
    return actx.cond(x[0] > 0, *branches, x), actx.switch(actx.np.sum(x[:1] > 0), branches, x)


@_case("loops: updates in place", lambda d: [d.reals(21, 1009)], lambda x: x.cumsum(0))
def _updates(actx: ArrayContext, x: Array) -> object:
    return actx.fori_loop(1, len(x), lambda i, y: actx.np.at(y)[i].set(y[i] + y[i - 1]), x)


def _gradient_by_hand(a: Reals, x: Reals) -> object:
    inner = 1 - np.tanh(a @ x / len(x)) ** 2
    return np.outer(inner, x) / len(x), inner @ a / len(x)


@_case("derivatives: grad", lambda d: [d.reals(263, 131), d.reals(131)], _gradient_by_hand)
def _gradient(actx: ArrayContext, a: Array, x: Array) -> object:
    def loss(a: Array, x: Array) -> Array:
        return actx.np.sum(actx.np.tanh(a @ x / len(x)))

    return actx.grad(loss, argnums=(0, 1))(a, x)


@_case("derivatives: jvp", lambda d: [d.reals(_CELLS)], lambda x: (np.exp(x), x * np.exp(x)))
def _tangent(actx: ArrayContext, x: Array) -> object:
    return actx.jvp(actx.np.exp, (x,), (x,))


@_case(
    "derivatives: vmap of jacfwd",
    lambda d: [d.reals(1009, 3)],
    lambda x: x[:, :, None] + x.sum(1)[:, None, None] * np.eye(3, dtype=x.dtype),
)
def _jacobians(actx: ArrayContext, x: Array) -> object:
    return actx.vmap(actx.jacfwd(lambda y: y * actx.np.sum(y)))(x)


def _adjoint_by_hand(u: Reals) -> Reals:
    adjoint = np.ones_like(u)
    for state in _states(u)[-2::-1]:
        adjoint = 0.5 * np.cos(state) * adjoint + 0.5 * np.roll(adjoint, -1)
    return adjoint


@_case("derivatives: a loop's tape", lambda d: [d.reals(_CELLS)], _adjoint_by_hand)
@_case(
    "derivatives: offloaded tape", lambda d: [d.reals(_CELLS)], _adjoint_by_hand, _CELLS * _TRIPS
)
def _adjoint(actx: ArrayContext, u: Array) -> object:
    return actx.grad(lambda v: actx.np.sum(_last_state(actx, v)))(u)


def _scattered_by_hand(x: Reals, at: Integers, values: Reals) -> object:
    sums, greatest, few = x.copy(), x.copy(), x[:7].copy()
    np.add.at(sums, at, values)
    np.maximum.at(greatest, at, values)
    few += np.bincount(at % 7, values)
    return sums, greatest, few


@_case(
    "scatters: repeated indices",
    lambda d: [d.reals(50_021), d.integers(50_021, 100_003), d.reals(100_003)],
    _scattered_by_hand,
)
def _scatters(actx: ArrayContext, x: Array, at: Array, values: Array) -> object:
    update = actx.np.at
    return update(x)[at].add(values), update(x)[at].max(values), update(x[:7])[at % 7].add(values)


def _sparse_by_hand(values: Reals, columns: Integers, x: Reals) -> object:
    dense = np.zeros((len(values), len(x)), x.dtype)
    np.add.at(dense, (np.arange(len(values))[:, None], columns), values)
    return dense @ x, dense.T @ (dense @ x)


@_case(
    "scatters: sparse short rows",
    lambda d: [d.reals(1009, 5), d.integers(517, 1009, 5), d.reals(517)],
    _sparse_by_hand,
)
@_case(
    "scatters: sparse long rows",
    lambda d: [d.reals(11, 2503), d.integers(5003, 11, 2503), d.reals(5003)],
    _sparse_by_hand,
)
def _sparse(actx: ArrayContext, values: Array, columns: Array, x: Array) -> object:
    rows, length = values.shape
    starts = length * actx.np.arange(rows + 1)
    matrix = actx.make_csr_matrix((rows, len(x)), values.ravel(), columns.ravel(), starts)
    return matrix @ x, matrix.T @ (matrix @ x)


@_case("linalg: many tridiagonal systems", lambda d: [d.reals(1009, 37)], lambda x: x)
@_case("linalg: one long tridiagonal system", lambda d: [d.reals(1, 5003)], lambda x: x)
def _tridiagonal(actx: ArrayContext, x: Array) -> object:
    padded = actx.np.pad(x, ((0, 0), (1, 1)))
    return actx.np.linalg.solve_tridiagonal(-1, 4, 2, 4 * x - padded[:, :-2] + 2 * padded[:, 2:])


def _key(_: Data) -> list[HostArray]:
    return [np.zeros(2, np.uint32)]


@_case("random: Threefry's known answer", _key, lambda _: np.array([0x6B200159, 0x99BA4EFE], "u4"))
def _known_answer(actx: ArrayContext, key: Array) -> object:
    return actx.random.fold_in(key, 0)


@_case("random: as on the NumPy context", _key, lambda k: _draws(create_array_context("numpy"), k))
def _draws(actx: ArrayContext, key: Array) -> object:
    random, shape = actx.random, (100_003,)
    reals = random.uniform(key, shape, np.float32), random.normal(key, shape, np.float32)
    return *reals, random.integers(key, shape, -5, 1000), random.split(key, 3)


@_case("random: moments", _key, lambda _: (np.True_,) * 2)
def _moments(actx: ArrayContext, key: Array) -> object:
    x = actx.random.normal(key, (100_003,), np.float32)
    return abs(actx.np.mean(x)) < 0.02, abs(actx.np.var(x) - 1) < 0.02
