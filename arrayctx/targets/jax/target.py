"""The JAX target: its transfers, and executables that wrap ``jax.jit``."""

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
from arrayctx.graph import DynamicUpdate, Graph, Input, Node
from arrayctx.schedule.plan import OverMemoryLimitError
from arrayctx.targets.base import Argument, BuildOptions, Executable, Observer, Target
from arrayctx.targets.jax.interpreter import JAXInterpreter
from arrayctx.targets.jax.interruptible import run_interruptibly
from arrayctx.targets.jax.polling import NO_RUN_ID, has_long_loops
from arrayctx.targets.report import KernelPlan, ProgramPlan
from arrayctx.targets.strided import Strided
from arrayctx.util import forks

#: The instructions of XLA's HLO that launch no kernel.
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

    def download_part(self, buffer: jax.Array, spec: ArraySpec, part: Strided) -> HostArray:
        if _is_on_host(buffer):
            return part.copied_from(np.ascontiguousarray(buffer))
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            return np.array(_take(buffer, part.positions()))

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
        self._may_poll = may_poll = has_long_loops(graph)

        def program(zero: jax.Array, run_id: jax.Array, *arguments: HostArray) -> Sequence[object]:
            interpreter = JAXInterpreter(graph, zero, run_id, fast_math)
            outputs = interpreter.run(graph, dict(zip(inputs, arguments, strict=True)))
            # The extra output says whether the program came to its end.
            return [*outputs, interpreter.control.budget > 0] if may_poll else outputs

        reusable = [2 + position for position in _reusable(donated, inputs, graph)]
        jitted = jax.jit(
            program, donate_argnums=reusable, compiler_options=_compiler_options(graph)
        )
        self._function = functools.partial(jitted, _zero())
        self._no_run_id = _run_id_array(NO_RUN_ID)
        # Handing a call to a worker thread takes longer than many loops do. So a program that can
        # safely be run twice is first tried without one, and gets one if it uses up its budget.
        has_effects = any(node.op.token is not None for node in graph.nodes)
        self._is_interruptible = has_effects or (may_poll and bool(reusable))
        with jax.enable_x64(True):
            self._lowered = jitted.lower(_zero(), self._no_run_id, *map(_stand_in, inputs))
        observe("lowered", self._lowered)

    def __call__(self, arguments: Sequence[Argument[jax.Array]]) -> Sequence[jax.Array]:
        forks.JAX.require()
        if self._is_interruptible:
            outputs = self._launch_interruptibly(arguments)
            return outputs[:-1] if self._may_poll else outputs
        outputs = self._launch(self._no_run_id, arguments)
        if self._may_poll and not np.asarray(outputs.pop()):
            self._is_interruptible = True
            outputs.clear()
            return self(arguments)
        return outputs

    def _launch_interruptibly(self, arguments: Sequence[Argument[jax.Array]]) -> list[jax.Array]:
        outputs: list[jax.Array] = []
        device = jax.default_device.value  # It may be set for this thread alone.

        def run(run_id: int) -> None:
            with jax.default_device(device):
                outputs.extend(self._launch(_run_id_array(run_id), arguments, waits=True))

        run_interruptibly(run)
        return outputs

    def _launch(
        self, run_id: jax.Array, arguments: Sequence[Argument[jax.Array]], waits: bool = False
    ) -> list[jax.Array]:
        try:
            with jax.enable_x64(True):
                outputs: list[jax.Array] = self._function(run_id, *arguments)
            if waits:
                jax.block_until_ready(outputs)
            elif self._may_poll:
                outputs[-1].block_until_ready()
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


def _is_on_host(buffer: jax.Array) -> bool:
    return all(device.platform == "cpu" for device in buffer.devices())


@jax.jit
def _take(buffer: jax.Array, positions: jax.Array) -> jax.Array:
    return buffer.reshape(-1)[positions]


def default_device() -> jax.Device:
    """The device on which JAX puts new arrays."""
    chosen = jax.default_device.value
    return jax.devices(chosen)[0] if isinstance(chosen, str | None) else chosen


def describe_device() -> str:
    """The name of the :func:`default_device`."""
    return f"JAX ({default_device().device_kind})"


def select_device(local_rank: int) -> None:
    """Make the device for this MPI process JAX's default, unless the user has chosen one."""
    devices = jax.local_devices()
    if len(devices) > 1 and jax.default_device.value is None:
        jax.config.update("jax_default_device", devices[local_rank % len(devices)])


def _raise_as_numpy(error: Exception) -> NoReturn:
    """Raise *error*, as a ``MemoryError`` if JAX has run out of memory."""
    if found := re.search(r"Out of memory.*", str(error)):
        raise MemoryError(f"{describe_device()}: {found[0]}") from None
    raise error


def _compiler_options(graph: Graph) -> dict[str, bool] | None:
    """The options that keep XLA from copying an array which a loop's body updates.

    JAX refuses any options within a user's ``jax.jit``, but there no graph has bodies.
    """
    if graph.has_bodies and any(isinstance(x.op, DynamicUpdate) for x in graph.all_nodes):
        return {"xla_cpu_copy_insertion_use_region_analysis": True}
    return None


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


@functools.cache
def _run_id_array(number: int) -> jax.Array:
    return JAXTarget().upload(np.array(number, np.int32))


def _stand_in(node: Node) -> np.generic | jax.ShapeDtypeStruct:
    by_value = isinstance(node.op, Input) and node.op.by_value
    return node.dtype.type(0) if by_value else jax.ShapeDtypeStruct(node.shape, node.dtype)
