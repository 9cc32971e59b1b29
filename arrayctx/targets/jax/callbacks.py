"""The ways in which a JAX program calls Python.

Arrays cross as bytes, since 64-bit types are not enabled on the thread of a callback.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.primitives import Callee
from arrayctx.targets.interpreter import Values
from arrayctx.targets.jax.interruptible import run_of


def call_pure(callee: Callee, operands: Values) -> Values:
    """The results of a callee without effects."""

    def on_bytes(*raw: jax.Array) -> Values:
        return _to_bytes(callee.on_host(*_from_bytes(list(map(np.asarray, raw)), callee.operands)))

    return _call(jax.pure_callback, on_bytes, callee, operands)


def call_on_caller(callee: Callee, operands: Values, run_id: jax.Array) -> Values:
    """The results of a callee with effects, which runs on the thread that called the program.

    Once the run has been stopped, the callee gets a true token, which tells it to do nothing.
    """

    def on_bytes(run_id: jax.Array, *raw: jax.Array) -> Values:
        token, *arrays = _from_bytes(list(map(np.asarray, raw)), callee.operands)
        results = run_of(int(run_id)).ask_caller(functools.partial(callee.on_host, token, *arrays))
        return _to_bytes(results or callee.on_host(np.array(True), *arrays))

    return _call(io_callback, on_bytes, callee, operands, run_id)


def is_stopped(run_id: jax.Array, varying: jax.Array) -> jax.Array:
    """Whether the run was stopped. *varying* keeps XLA from hoisting the question out of a loop."""

    def answer(run_id: jax.Array, _: jax.Array) -> np.bool_:
        return np.bool_(run_of(int(run_id)).is_stopped)

    flag = jax.ShapeDtypeStruct((), np.bool_)
    stopped: jax.Array = jax.pure_callback(answer, flag, run_id, varying.astype(np.int32))
    return stopped


def _call(
    callback: Callable[..., Values],
    on_bytes: Callable[..., Values],
    callee: Callee,
    operands: Values,
    *first: jax.Array,
) -> Values:
    sizes = [jax.ShapeDtypeStruct((spec.nbytes,), np.uint8) for spec in callee.results]
    raw = callback(on_bytes, sizes, *first, *(jnp.ravel(x).view(np.uint8) for x in operands))
    return _from_bytes(raw, callee.results)


def _to_bytes(arrays: Values) -> Values:
    return [each.reshape(-1).view(np.uint8) for each in arrays]


def _from_bytes(raw: Values, specs: Sequence[ArraySpec]) -> list[HostArray]:
    return [x.view(spec.dtype).reshape(spec.shape) for x, spec in zip(raw, specs, strict=True)]
