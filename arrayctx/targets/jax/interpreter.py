"""Evaluates a graph with ``jax.numpy``, so that ``jax.jit`` can trace it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np

from arrayctx.core.dtypes import COMPLEX128, FLOAT64, HostArray
from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Loop, Node, Scatter, Switch
from arrayctx.graph.primitives import Callee
from arrayctx.ops import Function, identity_element
from arrayctx.targets.interpreter import Interpreter, Starts, Values
from arrayctx.targets.jax.functions import scalar_function
from arrayctx.targets.jax.opaque import hide, hide_broadcast, nodes_to_hide

_SCATTERS = {"add": "add", "multiply": "multiply", "minimum": "min", "maximum": "max"}
_BOOLEAN_SCATTERS = _SCATTERS | {"add": "max", "multiply": "min"}


_State: TypeAlias = tuple[jax.Array, list[HostArray], list[jax.Array]]


class JAXInterpreter(Interpreter):
    """Interprets *graph*. *zero* is 0.0, as an argument of the program: see ``opaque.py``."""

    xp = jnp

    def __init__(self, graph: Graph, zero: jax.Array, fast_math: bool) -> None:
        # Inside a user's own jax.jit, the argument is a constant again.
        self._zero = jax.lax.optimization_barrier(zero)
        self._hidden = nodes_to_hide(graph, fast_math)
        self._fast_math = fast_math

    def node(self, node: Node, args: Sequence[HostArray]) -> object:
        value = super().node(node, args)
        return hide(jnp.asarray(value), self._zero) if node in self._hidden else value

    def pointwise(self, function: Function, args: Sequence[HostArray]) -> object:
        operands, dtype = list(map(jnp.asarray, args)), args[0].dtype
        if function.name.endswith("divide") and dtype.kind in "fc" and not self._fast_math:
            # XLA multiplies by the reciprocal of a divisor that it knows to be broadcast.
            shape = np.broadcast_shapes(*(x.shape for x in args))
            operands[1] = hide_broadcast(operands[1], shape, self._zero)
        return scalar_function(function.name, dtype)(*operands)

    def update(self, base: HostArray, region: tuple[slice, ...], patch: HostArray) -> object:
        if all(part.step == 1 for part in region):
            return jax.lax.dynamic_update_slice(base, patch, [part.start for part in region])
        return jnp.asarray(base).at[region].set(patch)

    def dynamic_slice(self, x: HostArray, starts: Starts, shape: Shape) -> object:
        return jax.lax.dynamic_slice(x, _indices(starts), shape, allow_negative_indices=False)

    def dynamic_update(
        self, base: HostArray, starts: Starts, steps: Sequence[int], patch: HostArray
    ) -> object:
        at = _indices(starts)
        if set(steps) - {1}:
            reach = [step * (n - 1) + 1 for step, n in zip(steps, patch.shape, strict=True)]
            window = jax.lax.dynamic_slice(base, at, reach, allow_negative_indices=False)
            patch = cast(
                HostArray, window.at[tuple(slice(None, None, step) for step in steps)].set(patch)
            )
        return jax.lax.dynamic_update_slice(base, patch, at, allow_negative_indices=False)

    def loop(self, op: Loop, node: Node, args: Values) -> Values:
        count, initial = jnp.asarray(args[0]), list(args[1 : 1 + op.carries])
        sliced, captured = args[1 + op.carries : op.first_captured], args[op.first_captured :]

        def goes_on(state: _State) -> jax.Array:
            trip, carry, _ = state
            return (trip < count) & (True if op.flag is None else carry[op.flag])

        def step(state: _State) -> _State:
            trip, carry, stacked = state
            counter = count - 1 - trip if op.reverse else trip
            rows = [jax.lax.dynamic_index_in_dim(x, counter, keepdims=False) for x in sliced]
            outputs = self.run_body(op.body, cast(Values, [counter, *carry, *rows, *captured]))
            pairs = zip(stacked, outputs[op.carries :], strict=True)
            stacked = [jax.lax.dynamic_update_index_in_dim(x, y, counter, 0) for x, y in pairs]
            return trip + 1, list(outputs[: op.carries]), stacked

        stacked = [jnp.zeros(spec.shape, spec.dtype) for spec in op.results[op.carries :]]
        _, carry, stacked = jax.lax.while_loop(goes_on, step, (jnp.int64(0), initial, stacked))
        return cast(Values, [*carry, *stacked])

    def switch(self, op: Switch, args: Values) -> Values:
        branches = [functools.partial(self.run_body, body) for body in op.branches]
        return cast(Values, jax.lax.switch(args[0], branches, args))

    def call(self, callee: Callee, operands: Sequence[HostArray]) -> Sequence[HostArray]:
        # Arrays cross as bytes, since 64-bit types are not enabled on the callback's thread.
        def on_bytes(*raw: HostArray) -> list[HostArray]:
            results = callee.on_host(*map(_from_bytes, map(np.asarray, raw), callee.operands))
            return [each.reshape(-1).view(np.uint8) for each in results]

        sizes = [jax.ShapeDtypeStruct((spec.nbytes,), np.uint8) for spec in callee.results]
        raw = jax.pure_callback(on_bytes, sizes, *(jnp.ravel(x).view(np.uint8) for x in operands))
        return list(map(_from_bytes, raw, callee.results))

    def gather(self, source: HostArray, indices: Sequence[HostArray], in_bounds: bool) -> object:
        at = jnp.asarray(source).at[tuple(index.astype(np.int64) for index in indices)]
        if in_bounds:
            return at.get(mode="promise_in_bounds", wrap_negative_indices=False)
        return at.get(mode="clip")

    def scatter(
        self, op: Scatter, base: HostArray, positions: HostArray, values: HostArray
    ) -> object:
        at, updates = jnp.ravel(positions), jnp.ravel(values)
        if op.combine is None and not op.unique:
            # XLA may apply duplicates in any order, but the last must win.
            last = jnp.full(base.shape, -1).at[at].max(jnp.arange(at.size))
            return jnp.where(last >= 0, updates[last], base)
        methods = _BOOLEAN_SCATTERS if base.dtype.kind == "b" else _SCATTERS
        method = methods[op.combine.name] if op.combine else "set"
        return getattr(jnp.asarray(base).at[at], method)(updates, unique_indices=op.unique)

    def reduce(self, function: Function, x: HostArray, axes: tuple[int, ...]) -> object:
        if function.name == "add" and x.dtype.kind in "fc":
            wide = FLOAT64 if x.dtype.kind == "f" else COMPLEX128
            return jnp.sum(x, axes, wide).astype(x.dtype)
        if x.dtype.kind == "c":
            step = scalar_function(function.name, x.dtype)
            return jax.lax.reduce(x, identity_element(function, x.dtype), step, axes)
        return super().reduce(function, x, axes)

    def einsum(self, spec: str, args: Sequence[HostArray]) -> object:
        return jnp.einsum(spec, *args, precision="highest", preferred_element_type=args[0].dtype)


def _indices(starts: Starts) -> list[jax.Array]:
    return [jnp.asarray(at, np.int64) for at in starts]


def _from_bytes(raw: HostArray, spec: ArraySpec) -> HostArray:
    return raw.view(spec.dtype).reshape(spec.shape)
