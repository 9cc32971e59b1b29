"""Evaluates a graph with ``jax.numpy``, so that ``jax.jit`` can trace it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from arrayctx.core.dtypes import COMPLEX128, FLOAT64, HostArray
from arrayctx.core.shapes import Shape
from arrayctx.graph import Graph, Loop, Node, Scatter, Switch
from arrayctx.graph.bodies import Body
from arrayctx.graph.primitives import Callee
from arrayctx.library.function import LibraryFunction
from arrayctx.ops import Function, identity_element
from arrayctx.targets.interpreter import Interpreter, Starts, Values
from arrayctx.targets.jax import linalg  # noqa: F401  It registers JAX's forms.
from arrayctx.targets.jax.callbacks import call_on_caller, call_pure
from arrayctx.targets.jax.control import Arrays, JAXControlFlow
from arrayctx.targets.jax.functions import scalar_function
from arrayctx.targets.jax.library import on_jax
from arrayctx.targets.jax.opaque import divisions_by_broadcasts, hide, hide_broadcast, nodes_to_hide
from arrayctx.targets.jax.overlap import materialized, overlapping_updates

_SCATTERS = {"add": "add", "multiply": "multiply", "minimum": "min", "maximum": "max"}
_BOOLEAN_SCATTERS = _SCATTERS | {"add": "max", "multiply": "min"}


class JAXInterpreter(Interpreter):
    """Interprets *graph* on JAX's tracers.

    *zero* and *run_id* are arguments of the program. The first is a 0.0 that XLA cannot see (see
    ``opaque.py``), and the second tells callbacks which call they belong to (see
    ``interruptible.py``).
    """

    xp = jnp

    def __init__(self, graph: Graph, zero: jax.Array, run_id: jax.Array, fast_math: bool) -> None:
        # Inside a user's own jax.jit, the argument is a constant again.
        self._zero = jax.lax.optimization_barrier(zero)
        self._hidden = nodes_to_hide(graph, fast_math)
        self._overlapping = overlapping_updates(graph)
        self._divisions = set() if fast_math else divisions_by_broadcasts(graph)
        self._run_id = run_id
        self.control = JAXControlFlow(self._trace_body, run_id)

    def node(self, node: Node, args: Sequence[HostArray]) -> object:
        if node in self._divisions:
            divisor = hide_broadcast(jnp.asarray(args[1]), node.shape, self._zero)
            args = [args[0], cast(HostArray, divisor)]
        if node in self._overlapping:
            args = [
                args[0],
                cast(HostArray, materialized(jnp.asarray(args[1]), self._zero)),
                *args[2:],
            ]
        value = super().node(node, args)
        return hide(jnp.asarray(value), self._zero) if node in self._hidden else value

    def pointwise(self, function: Function, args: Sequence[HostArray]) -> object:
        return scalar_function(function.name, args[0].dtype)(*map(jnp.asarray, args))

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
            strided = tuple(slice(None, None, step) for step in steps)
            patch = cast(HostArray, window.at[strided].set(patch))
        return jax.lax.dynamic_update_slice(base, patch, at, allow_negative_indices=False)

    def loop(self, op: Loop, node: Node, args: Values) -> Values:
        return cast(Values, self.control.loop(op, node, cast(Arrays, args)))

    def switch(self, op: Switch, args: Values) -> Values:
        return cast(Values, self.control.switch(op, cast(Arrays, args)))

    def call(self, callee: Callee, operands: Values) -> Values:
        if callee.has_effects:
            return call_on_caller(callee, operands, self._run_id)
        if isinstance(callee, LibraryFunction):
            if (results := on_jax(callee, *map(jnp.asarray, operands))) is not None:
                return cast(Values, results)
        return call_pure(callee, operands)

    def _trace_body(self, body: Body, arguments: Arrays) -> Arrays:
        return cast(Arrays, self.run_body(body, cast(Values, arguments)))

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

    def segment_sum(self, terms: HostArray, starts: HostArray) -> object:
        begun = jnp.zeros(len(terms), np.int64).at[starts[1:-1].astype(np.int64)]
        rows = jnp.cumsum(begun.add(1, mode="drop"))
        at = jnp.zeros((len(starts) - 1, *terms.shape[1:]), terms.dtype).at[rows]
        return (at.max if terms.dtype.kind == "b" else at.add)(terms, indices_are_sorted=True)

    def einsum(self, spec: str, args: Sequence[HostArray]) -> object:
        return jnp.einsum(spec, *args, precision="highest", preferred_element_type=args[0].dtype)


def _indices(starts: Starts) -> list[jax.Array]:
    return [jnp.asarray(at, np.int64) for at in starts]
