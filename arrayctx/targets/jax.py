"""Graphs as XLA programs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np

from arrayctx.dtypes import COMPLEX128, FLOAT64, HostArray
from arrayctx.graph import Callee, Graph, Input, Node, Scatter
from arrayctx.ops import Function
from arrayctx.schedule.plan import over_memory_limit
from arrayctx.spec import ArraySpec
from arrayctx.targets.base import Demands, Executable, Observer, Target
from arrayctx.targets.interpreter import Interpreter
from arrayctx.targets.report import KernelPlan, ProgramPlan

_SCATTERS = {"add": "add", "multiply": "multiply", "minimum": "min", "maximum": "max"}
_FREE_INSTRUCTIONS = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}


class JAXTarget(Target):
    """JAX's default device. Buffers are ``jax.Array`` objects.

    64-bit types are enabled around each use of JAX, and its global settings are left alone.
    """

    def upload(self, array: HostArray) -> object:
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            # device_put may keep the memory that it is given.
            return jax.device_put(np.array(array, order="C"))

    def download(self, buffer: object, spec: ArraySpec) -> HostArray:
        return np.array(buffer).reshape(spec.shape)

    def wait(self, buffers: Iterable[object]) -> None:
        jax.block_until_ready(list(buffers))

    def can_read(self, buffer: object) -> bool:
        return not isinstance(buffer, jax.core.Tracer)

    def build(
        self, graph: Graph, inputs: Sequence[Node], observe: Observer, demands: Demands
    ) -> Executable:
        executable = _JAXExecutable(graph, inputs, observe, demands.donated)
        limit = demands.memory_limit
        if limit is not None and (needed := executable.plan().temporary_bytes) > limit:
            raise over_memory_limit(limit, needed)
        return executable


class _JAXExecutable(Executable):
    def __init__(
        self, graph: Graph, inputs: Sequence[Node], observe: Observer, donated: Sequence[int]
    ) -> None:
        def program(*arguments: HostArray) -> list[HostArray]:
            return _JAXInterpreter().run(graph, dict(zip(inputs, arguments, strict=True)))

        self._function = jax.jit(program, donate_argnums=_reusable(donated, inputs, graph))
        with jax.enable_x64(True):
            self._lowered = self._function.lower(*map(_stand_in, inputs))
        observe("lowered", self._lowered)

    def __call__(self, arguments: Sequence[object]) -> Sequence[object]:
        with jax.enable_x64(True):
            outputs: Sequence[object] = self._function(*arguments)
        return outputs

    def plan(self) -> ProgramPlan:
        with jax.enable_x64(True):
            compiled = self._lowered.compile()
        source = compiled.as_text() or ""
        entry = source[source.find("\nENTRY ") :]
        instructions = re.findall(r"^\s+(?:ROOT )?%?(\S+) = (.*?) ([\w-]+)\(", entry, re.MULTILINE)
        kernels = [
            KernelPlan(name, f"{kind} giving {re.sub(r'{.*?}', '', result)}")
            for name, result, kind in instructions
            if kind not in _FREE_INSTRUCTIONS
        ]
        temporary_bytes = getattr(compiled.memory_analysis(), "temp_size_in_bytes", 0)
        return ProgramPlan(describe_device(), tuple(kernels), temporary_bytes, source)


def describe_device() -> str:
    """The device on which JAX computes by default."""
    return f"JAX ({jax.devices()[0].device_kind})"


def _from_bytes(raw: HostArray, spec: ArraySpec) -> HostArray:
    return raw.view(spec.dtype).reshape(spec.shape)


def _reusable(donated: Sequence[int], inputs: Sequence[Node], graph: Graph) -> list[int]:
    """Those of the *donated* inputs that an output can take. JAX warns of any other."""
    outputs = Counter((node.shape, node.dtype) for node in graph.outputs)
    reusable = []
    for position in donated:
        outputs[kind := (inputs[position].shape, inputs[position].dtype)] -= 1
        if outputs[kind] >= 0:
            reusable.append(position)
    return reusable


def _stand_in(node: Node) -> object:
    by_value = isinstance(node.op, Input) and node.op.by_value
    return node.dtype.type(0) if by_value else jax.ShapeDtypeStruct(node.shape, node.dtype)


def _unless_by_zero(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Integer division by zero gives zero in NumPy."""
    return lambda a, b: jnp.where(b == 0, 0, function(a, jnp.where(b == 0, 1, b)))


def _integer_power(a: jax.Array, b: jax.Array) -> jax.Array:
    result = jnp.ones(jnp.broadcast_shapes(a.shape, b.shape), a.dtype)

    def step(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        result, a, b = state
        return jnp.where(b & 1, result * a, result), a * a, b >> 1

    powers: tuple[jax.Array, ...] = jax.lax.fori_loop(0, 8 * a.itemsize, step, (result, a, b))
    return powers[0]


#: Where the function of the same name in ``jax.numpy`` is missing, or means something else.
_POINTWISE: dict[tuple[str, str], Callable[..., jax.Array]] = {
    ("erf", "f"): jax.scipy.special.erf,
    ("erfc", "f"): jax.scipy.special.erfc,
    ("power", "iu"): _integer_power,
    ("floor_divide", "iu"): _unless_by_zero(jnp.floor_divide),
    ("remainder", "iu"): _unless_by_zero(jnp.remainder),
    ("fmod", "iu"): _unless_by_zero(jnp.fmod),
    ("reciprocal", "iu"): lambda a: jnp.where(jnp.abs(a) == 1, a, 0),
}


class _JAXInterpreter(Interpreter):
    xp = jnp

    def pointwise(self, function: Function, args: Sequence[HostArray]) -> object:
        for (name, kinds), special in _POINTWISE.items():
            if name == function.name and args[0].dtype.kind in kinds:
                return special(*args)
        return getattr(jnp, function.name)(*args)

    def update(self, base: HostArray, region: tuple[slice, ...], patch: HostArray) -> object:
        if all(part.step == 1 for part in region):
            return jax.lax.dynamic_update_slice(base, patch, [part.start for part in region])
        return jnp.asarray(base).at[region].set(patch)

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
        method = _SCATTERS[op.combine.name] if op.combine else "set"
        return getattr(jnp.asarray(base).at[at], method)(updates, unique_indices=op.unique)

    def reduce(self, function: Function, x: HostArray, axes: tuple[int, ...]) -> object:
        if function.name == "add" and x.dtype.kind in "fc":
            wide = FLOAT64 if x.dtype.kind == "f" else COMPLEX128
            return jnp.sum(x, axes, wide).astype(x.dtype)
        return super().reduce(function, x, axes)

    def einsum(self, spec: str, args: Sequence[HostArray]) -> object:
        return jnp.einsum(spec, *args, precision="highest", preferred_element_type=args[0].dtype)
