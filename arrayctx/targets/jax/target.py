"""The JAX target."""

from __future__ import annotations

import functools
import operator
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NoReturn

import jax
import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Input, Node
from arrayctx.schedule.plan import OverMemoryLimitError
from arrayctx.targets.base import Argument, BuildOptions, Executable, Observer, Target
from arrayctx.targets.jax.interpreter import JAXInterpreter
from arrayctx.targets.report import KernelPlan, ProgramPlan
from arrayctx.util import forks

_FREE_INSTRUCTIONS = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}


class JAXTarget(Target[jax.Array]):
    """JAX's default device.

    64-bit types are enabled around each use of JAX, and its global settings are left alone.
    With *fast_math*, XLA rounds pointwise operations as it likes.
    """

    def __init__(self, fast_math: bool = False) -> None:
        forks.JAX.require()
        self._fast_math = fast_math

    def upload(self, array: HostArray) -> jax.Array:
        forks.JAX.use()
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            # device_put may keep the memory that it is given.
            try:
                buffer: jax.Array = jax.device_put(np.array(array, order="C"))
            except jax.errors.JaxRuntimeError as error:
                _raise_as_numpy(error)
        return buffer

    def download(self, buffer: jax.Array, spec: ArraySpec) -> HostArray:
        return np.array(buffer).reshape(spec.shape)

    def wait(self, buffers: Iterable[jax.Array]) -> None:
        buffers = list(buffers)
        if forks.JAX.lost and not all(map(operator.methodcaller("is_ready"), buffers)):
            forks.JAX.require()  # What was computed before the fork can still be read.
        try:
            jax.block_until_ready(buffers)
        except jax.errors.JaxRuntimeError as error:
            _raise_as_numpy(error)

    def can_read(self, buffer: jax.Array) -> bool:
        return not isinstance(buffer, jax.core.Tracer)

    def build(
        self, graph: Graph, inputs: Sequence[Node], observe: Observer, options: BuildOptions
    ) -> Executable[jax.Array]:
        forks.JAX.use()
        executable = _JAXExecutable(graph, inputs, observe, options.donated, self._fast_math)
        limit = options.memory_limit
        if limit is not None and (needed := executable.plan().temporary_bytes) > limit:
            raise OverMemoryLimitError(limit, needed)
        return executable


class _JAXExecutable(Executable[jax.Array]):
    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Node],
        observe: Observer,
        donated: Sequence[int],
        fast_math: bool,
    ) -> None:
        def program(zero: jax.Array, *arguments: HostArray) -> list[HostArray]:
            interpreter = JAXInterpreter(graph, zero, fast_math)
            return interpreter.run(graph, dict(zip(inputs, arguments, strict=True)))

        reusable = [1 + position for position in _reusable(donated, inputs, graph)]
        jitted = jax.jit(program, donate_argnums=reusable)
        self._function = functools.partial(jitted, _zero())
        with jax.enable_x64(True):
            self._lowered = jitted.lower(_zero(), *map(_stand_in, inputs))
        observe("lowered", self._lowered)

    def __call__(self, arguments: Sequence[Argument[jax.Array]]) -> Sequence[jax.Array]:
        forks.JAX.require()
        try:
            with jax.enable_x64(True):
                outputs: Sequence[jax.Array] = self._function(*arguments)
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
def _zero() -> jax.Array:
    return JAXTarget().upload(np.zeros((), np.float32))


def _stand_in(node: Node) -> np.generic | jax.ShapeDtypeStruct:
    by_value = isinstance(node.op, Input) and node.op.by_value
    return node.dtype.type(0) if by_value else jax.ShapeDtypeStruct(node.shape, node.dtype)
