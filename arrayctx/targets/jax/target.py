"""The JAX target."""

from __future__ import annotations

import functools
import operator
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from arrayctx.core.dtypes import COMPLEX128, FLOAT64, HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Constant, Graph, Input, Node, Pointwise, Scatter
from arrayctx.graph.primitives import Callee
from arrayctx.ops import Function, identity_element
from arrayctx.schedule.plan import OverMemoryLimitError
from arrayctx.targets.base import BuildOptions, Executable, Observer, Target
from arrayctx.targets.interpreter import Interpreter
from arrayctx.targets.jax.functions import scalar_function
from arrayctx.targets.report import KernelPlan, ProgramPlan
from arrayctx.util import forks

_SCATTERS = {"add": "add", "multiply": "multiply", "minimum": "min", "maximum": "max"}
_BOOLEAN_SCATTERS = _SCATTERS | {"add": "max", "multiply": "min"}
_FREE_INSTRUCTIONS = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}


class JAXTarget(Target):
    """JAX's default device. Buffers are ``jax.Array`` objects.

    64-bit types are enabled around each use of JAX, and its global settings are left alone.
    With *fast_math*, XLA rounds pointwise operations as it likes.
    """

    def __init__(self, fast_math: bool = False) -> None:
        forks.JAX.require()
        self._fast_math = fast_math

    def upload(self, array: HostArray) -> object:
        forks.JAX.use()
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            # device_put may keep the memory that it is given.
            try:
                return jax.device_put(np.array(array, order="C"))
            except jax.errors.JaxRuntimeError as error:
                _raise_as_numpy(error)

    def download(self, buffer: object, spec: ArraySpec) -> HostArray:
        return np.array(buffer).reshape(spec.shape)

    def wait(self, buffers: Iterable[object]) -> None:
        buffers = list(buffers)
        if forks.JAX.lost and not all(map(operator.methodcaller("is_ready"), buffers)):
            forks.JAX.require()  # What was computed before the fork can still be read.
        try:
            jax.block_until_ready(buffers)
        except jax.errors.JaxRuntimeError as error:
            _raise_as_numpy(error)

    def can_read(self, buffer: object) -> bool:
        return not isinstance(buffer, jax.core.Tracer)

    def build(
        self, graph: Graph, inputs: Sequence[Node], observe: Observer, options: BuildOptions
    ) -> Executable:
        forks.JAX.use()
        executable = _JAXExecutable(graph, inputs, observe, options.donated, self._fast_math)
        limit = options.memory_limit
        if limit is not None and (needed := executable.plan().temporary_bytes) > limit:
            raise OverMemoryLimitError(limit, needed)
        return executable


class _JAXExecutable(Executable):
    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Node],
        observe: Observer,
        donated: Sequence[int],
        fast_math: bool,
    ) -> None:
        def program(zero: jax.Array, *arguments: HostArray) -> list[HostArray]:
            interpreter = _JAXInterpreter(None if fast_math else zero)
            return interpreter.run(graph, dict(zip(inputs, arguments, strict=True)))

        reusable = [1 + position for position in _reusable(donated, inputs, graph)]
        jitted = jax.jit(program, donate_argnums=reusable)
        self._function = functools.partial(jitted, _negative_zero())
        with jax.enable_x64(True):
            self._lowered = jitted.lower(_negative_zero(), *map(_stand_in, inputs))
        observe("lowered", self._lowered)

    def __call__(self, arguments: Sequence[object]) -> Sequence[object]:
        forks.JAX.require()
        try:
            with jax.enable_x64(True):
                outputs: Sequence[object] = self._function(*arguments)
        except jax.errors.JaxRuntimeError as error:
            _raise_as_numpy(error)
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


def take_device(turn: int) -> None:
    """Make one of the devices JAX's default, unless the user has chosen one."""
    devices = jax.local_devices()
    if len(devices) > 1 and jax.default_device.value is None:
        jax.config.update("jax_default_device", devices[turn % len(devices)])


def _raise_as_numpy(error: Exception) -> NoReturn:
    if found := re.search(r"Out of memory.*", str(error)):
        raise MemoryError(f"{describe_device()}: {found[0]}") from None
    raise error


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


@functools.cache
def _negative_zero() -> object:
    return JAXTarget().upload(np.array(-0.0, np.float32))


def _stand_in(node: Node) -> object:
    by_value = isinstance(node.op, Input) and node.op.by_value
    return node.dtype.type(0) if by_value else jax.ShapeDtypeStruct(node.shape, node.dtype)


class _JAXInterpreter(Interpreter):
    """Keeps XLA from changing how pointwise operations round.

    Its algebraic rules regroup constants and divide by multiplying with reciprocals, so each value
    goes behind a barrier, which is gone again by the time that XLA fuses. LLVM then contracts a
    product and a sum into one FMA. So each product gets -0.0 added, which changes no number and
    uses up that contraction. It must be an argument, since LLVM would drop a constant.
    Without it, XLA is left alone.
    """

    xp = jnp

    def __init__(self, negative_zero: jax.Array | None) -> None:
        self._negative_zero = negative_zero

    def node(self, node: Node, args: Sequence[HostArray]) -> object:
        value = super().node(node, args)
        if (
            self._negative_zero is None
            or node.dtype.kind not in "fc"
            or not isinstance(node.op, Constant | Pointwise)
        ):
            return value
        return jax.lax.optimization_barrier(value)

    def pointwise(self, function: Function, args: Sequence[HostArray]) -> object:
        if (
            self._negative_zero is not None
            and args[0].dtype.kind == "f"
            and function.name in ("multiply", "square")
        ):
            return jnp.multiply(args[0], args[-1]) + self._negative_zero
        return scalar_function(function.name, args[0].dtype)(*args)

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
