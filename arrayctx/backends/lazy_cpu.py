"""The lazy context that runs native code."""

from __future__ import annotations

import numbers
from typing import Unpack, cast

from arrayctx.core.dtypes import HostArray, supported_dtype
from arrayctx.core.spec import ArraySpec
from arrayctx.driver.faults import verified
from arrayctx.driver.host_evaluation import OnHost
from arrayctx.driver.options import LazyOptions, complete, disk_cache
from arrayctx.frozen import FrozenArray
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.compiler import TraceCallback
from arrayctx.lazy.context import LazyArrayContext
from arrayctx.namespace.standard import Device
from arrayctx.targets.native.machine import MAX_THREADS, default_threads
from arrayctx.targets.native.memory import Memory, as_array, borrowed, lent
from arrayctx.targets.native.target import NativeTarget
from arrayctx.targets.profiling import Profile, Profiler, report_of


class LazyCPUArrayContext(LazyArrayContext):
    """Fuses graphs into kernels, compiles them as C, and runs each program as one native call.

    :param threads: how many threads share the work. The default is ``$ARRAYCTX_THREADS``, or else
        the number of cores that this process may use. Results do not depend on it.
    :param compile_trace_callback: is called as ``callback(what, stage, ir)`` after each stage.
    :param profile_kernels: whether to time each kernel, for :meth:`profile`.
    """

    array_types: tuple[type, ...] = (LazyArray, FrozenArray)
    _is_on_host = True

    def __init__(
        self,
        *,
        threads: int | None = None,
        compile_trace_callback: TraceCallback | None = None,
        profile_kernels: bool = False,
        **options: Unpack[LazyOptions],
    ) -> None:
        if profile_kernels:
            options.setdefault("host_work", 0)
        options = complete(options, watched=compile_trace_callback is not None)
        self.threads, self.profile_kernels = _thread_count(threads), profile_kernels
        profiler = Profiler() if profile_kernels else None
        self._target = NativeTarget(
            self.threads, options["fast_math"], profiler, disk_cache(options)
        )
        super().__init__(self._target, compile_trace_callback, options)

    @property
    def device_name(self) -> str:
        return self._target.description

    @property
    def _device(self) -> Device:
        return "cpu"

    def profile(self, *, reset: bool = False) -> Profile:
        """The time that each kernel has taken so far. Print it for a table.

        The context must have been made with ``profile_kernels=True``. With *reset*, the times then
        start from zero again.
        """
        return report_of(self._target.profiler, reset, self._target.roofline)

    def _borrowed(self, array: HostArray) -> LazyArray | None:
        memory = borrowed(array)
        spec = ArraySpec(array.shape, supported_dtype(array.dtype))
        return None if memory is None else self._new(LazyArray(self, spec, None, memory))

    def _lent(self, array: LazyArray, writeable: bool) -> HostArray:
        (own,) = self._ready([array])
        return lent(cast(Memory, verified(own._value())), own.spec, writeable)

    def _peek(self, buffer: object, spec: ArraySpec) -> HostArray:
        if isinstance(buffer, OnHost):
            return buffer.entries
        return as_array(cast(Memory, buffer), spec)

    def _frozen(self, buffer: object, spec: ArraySpec) -> FrozenArray:
        return _FrozenMemory(buffer, spec)

    def _unfrozen(self, array: object) -> tuple[object, ArraySpec]:
        if not isinstance(array, FrozenArray):
            raise self._foreign(array)
        is_own = isinstance(array, _FrozenMemory)
        return array._data if is_own else self._target.upload(array.get()), array.spec


class _FrozenMemory(FrozenArray):
    """A frozen array that has the buffer itself, so that thawing it copies nothing."""

    __slots__ = ()

    def get(self, queue: object = None) -> HostArray:
        return as_array(cast(Memory, self._data), self.spec).copy()


def _thread_count(threads: object) -> int:
    """The option *threads*, checked, or the default if it is None."""
    name = "threads"
    if threads is None:
        name, threads = "$ARRAYCTX_THREADS", default_threads()
    if isinstance(threads, bool) or not isinstance(threads, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {threads!r}")
    if not 1 <= int(threads) <= MAX_THREADS:
        raise ValueError(f"{name} must be from 1 to {MAX_THREADS}, but is {threads}")
    return int(threads)
