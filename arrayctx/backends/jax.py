"""The JAX contexts.

JAX is imported only when one is made, since libraries subclass them even where JAX is missing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack, cast

from arrayctx.backends.eager import EagerArrayContext, Runner
from arrayctx.core.dtypes import DType, HostArray, real_dtype, supported_dtype
from arrayctx.core.errors import UnsupportedDTypeError
from arrayctx.core.spec import ArraySpec
from arrayctx.driver.faults import Unverified, verified
from arrayctx.driver.options import LazyOptions
from arrayctx.frozen import FrozenArray
from arrayctx.graph import Input, Node
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.compiler import TraceCallback
from arrayctx.lazy.context import LazyArrayContext
from arrayctx.namespace.standard import Device
from arrayctx.util.extras import DeferredModule

if TYPE_CHECKING:
    import jax

    from arrayctx.targets.jax import target
else:
    jax = DeferredModule("jax", "jax", "a JAX context")
    target = DeferredModule("arrayctx.targets.jax.target", "jax", "a JAX context")


class _JAXArrayTypes:
    """The class attribute ``(jax.Array,)``, which does not import JAX until it is read."""

    def __get__(self, instance: object, owner: type) -> tuple[type, ...]:
        return (jax.Array,)


class EagerJAXArrayContext(EagerArrayContext[ArraySpec, "jax.Array"]):
    """Computes with JAX, at once. Its arrays are ``jax.Array`` objects, frozen or not.

    It leaves JAX's global settings to the caller. Unless ``jax_enable_x64`` is on, it refuses
    64-bit arrays, which JAX would truncate.
    """

    array_types = cast("tuple[type, ...]", _JAXArrayTypes())

    def __init__(self) -> None:
        super().__init__(target.JAXTarget())

    @property
    def device_name(self) -> str:
        return target.describe_device()

    @property
    def _device(self) -> Device:
        return target.default_device()

    def _take_apart(self, array: object) -> tuple[ArraySpec, object]:
        own = self._thaw(array)
        return ArraySpec(own.shape, supported_dtype(own.dtype)), own

    def _stand_in(self, op: Input, description: ArraySpec) -> Node:
        return Node(op, (), description)

    def _runner(self, results: list[Node], inputs: list[Input], views: bool) -> Runner:
        launch = self._launcher(results, inputs)
        wide = [node.dtype for node in results if _is_wide(node.dtype)]

        def run(buffers: Sequence[object]) -> list[object]:
            if wide:
                _require_x64(wide[0])
            # JAX's own operators would not pass a fault on, so it is raised at once.
            results = launch(cast("Sequence[jax.Array]", buffers))
            if Unverified in map(type, results):
                self._pipeline.wait(results)
            return list(map(verified, results))

        return run

    def _from_numpy(self, array: HostArray) -> jax.Array:
        if _is_wide(array.dtype):
            _require_x64(array.dtype)
        return self._pipeline.target.upload(array)

    def _to_numpy(self, arrays: list[object]) -> list[HostArray]:
        return [
            self._pipeline.target.download(x, self._take_apart(x)[0]) for x in self._freeze(arrays)
        ]

    def _freeze(self, arrays: list[object]) -> list[jax.Array]:
        own = [self._thaw(each) for each in arrays]
        self._pipeline.wait(own)
        return own

    def _thaw(self, array: object) -> jax.Array:
        if isinstance(array, FrozenArray):
            array = self._from_numpy(array.get())
        return array if isinstance(array, jax.Array) else cast("jax.Array", self._adopted(array))

    def _tracer_target(self) -> target.JAXTarget:
        return target.JAXTarget()

    def _to_tracer(self, array: object) -> tuple[object, ArraySpec]:
        return self._take_apart(array)[::-1]

    def _from_tracer(self, buffer: object, spec: ArraySpec) -> object:
        return buffer

    def _wait(self, arrays: list[object]) -> None:
        self._freeze(arrays)


def _is_wide(dtype: DType) -> bool:
    return real_dtype(dtype).itemsize == 8


def _require_x64(dtype: DType) -> None:
    if not jax.enable_x64.value:
        raise UnsupportedDTypeError(
            f"JAX would truncate this {dtype} array to 32 bits, since jax_enable_x64 is off. Call "
            "jax.config.update('jax_enable_x64', True) first, as create_array_context('jax') "
            "does, or use 32-bit dtypes."
        )


class LazyJAXArrayContext(LazyArrayContext):
    """Compiles graphs with ``jax.jit``. It computes in 64 bits whatever JAX's settings are.

    :param compile_trace_callback: is called as ``callback(what, stage, ir)`` after each stage.
    :param options: those that every lazy context takes.
    """

    array_types: tuple[type, ...] = (LazyArray, FrozenArray)

    def __init__(
        self, *, compile_trace_callback: TraceCallback | None = None, **options: Unpack[LazyOptions]
    ) -> None:
        super().__init__(
            target.JAXTarget(options.get("fast_math", False)), compile_trace_callback, options
        )

    @property
    def device_name(self) -> str:
        return target.describe_device()

    @property
    def _device(self) -> Device:
        return target.default_device()

    def _frozen(self, buffer: object, spec: ArraySpec) -> FrozenArray:
        return FrozenArray(buffer, spec)

    def _unfrozen(self, array: object) -> tuple[object, ArraySpec]:
        if not isinstance(array, FrozenArray):
            raise self._foreign(array)
        on_device = isinstance(array._data, jax.Array)
        return array._data if on_device else self._pipeline.target.upload(array.get()), array.spec
