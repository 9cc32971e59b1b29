"""The eager OpenCL context."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import TypeAlias, cast

import numpy as np
import pyopencl as cl
import pyopencl.array
from pytools.tag import normalize_tags

from arrayctx.backends.cl_array import ArrayMaker, TaggableCLArray, array_maker, to_tagged_cl_array
from arrayctx.backends.eager import EagerArrayContext, Runner
from arrayctx.backends.storage import Storage
from arrayctx.context import ArrayContext
from arrayctx.core.dtypes import DType, HostArray
from arrayctx.core.shapes import Shape, contiguous_strides
from arrayctx.core.spec import ArraySpec
from arrayctx.core.tagsets import TagsLike
from arrayctx.driver.faults import Unverified, verified
from arrayctx.frozen import FrozenArray
from arrayctx.graph import Input, Node, build
from arrayctx.namespace.dispatch import invoke
from arrayctx.namespace.semirings import Semiring
from arrayctx.namespace.standard import Device
from arrayctx.namespace.updates import assigned
from arrayctx.schedule.layouts import Layout, layout_of
from arrayctx.schedule.storage import storage_of
from arrayctx.targets.base import Executable
from arrayctx.targets.opencl.devices import describe
from arrayctx.targets.opencl.pool import BoundedPool
from arrayctx.targets.opencl.stream import IN_FLIGHT, Allocator, Memory, Stream
from arrayctx.targets.opencl.target import OpenCLTarget, ScheduleName
from arrayctx.typing import Array

_Description: TypeAlias = tuple[ArraySpec, Layout | None]


class PyOpenCLArrayContext(EagerArrayContext[_Description, Memory | None]):
    """Launches a kernel for each operation. Slices and transposes are views, as in NumPy.

    :param queue: an in-order command queue.
    :param allocator: gives device memory for a number of bytes. The default is a new pool.
    :param wait_event_queue_length: how many launches may be in flight. False lifts the bound.
    :param force_device_scalars: has no effect, since reductions always give device arrays.
    :param schedule: arranges loops for a ``"cpu"`` or a ``"gpu"``, whatever the device is.
    """

    array_types = (TaggableCLArray,)

    def __init__(
        self,
        queue: cl.CommandQueue,
        allocator: Allocator | None = None,
        wait_event_queue_length: int | None = None,
        force_device_scalars: bool | None = None,
        *,
        schedule: ScheduleName | None = None,
    ) -> None:
        in_flight = IN_FLIGHT if wait_event_queue_length is None else wait_event_queue_length
        if not isinstance(in_flight, int | float | np.integer):
            raise TypeError(f"wait_event_queue_length must be a count or False, not {in_flight!r}")
        if in_flight < 0:
            raise ValueError(f"wait_event_queue_length cannot be negative, but is {in_flight}")
        self._stream = Stream(queue, allocator, None if in_flight is False else in_flight)
        self._stream.allocator = BoundedPool(queue) if allocator is None else allocator
        target = OpenCLTarget(self._stream, any_size=True, schedule=schedule)
        super().__init__(target)
        self._schedule = schedule
        self.queue, self.context, self.allocator = queue, queue.context, self._stream.allocator
        # Subclasses written for arraycontext read these in their own clone().
        self._wait_event_queue_length, self._force_device_scalars = in_flight, True
        self._copier: Callable[[Shape, DType, Layout, Layout], Executable[Memory | None]]
        self._copier = functools.lru_cache(1024)(target.build_copy)
        self._maker = functools.lru_cache(1024)(functools.partial(array_maker, stream=self._stream))

    @property
    def device_name(self) -> str:
        return describe(self.queue.device)

    @property
    def _device(self) -> Device:
        return self.queue.device

    @property
    def permits_inplace_modification(self) -> bool:
        return self._active is self

    def einsum(
        self,
        spec: str,
        *args: Array,
        arg_names: Sequence[str | None] | None = None,
        tagged: TagsLike = (),
        semiring: Semiring | None = None,
    ) -> Array:
        """If :meth:`transform_loopy_program` is overridden, it gets a kernel with the tags."""
        is_overridden = (
            type(self).transform_loopy_program is not ArrayContext.transform_loopy_program
        )
        if is_overridden and self._active is self and semiring is None:
            from arrayctx.kernels.einsum import einsum_by_kernel

            names = arg_names or [None] * len(args)
            result = einsum_by_kernel(self, spec, args, names, normalize_tags(tagged))
            if result is not None:
                return self.tag(tagged, result)
        return super().einsum(spec, *args, arg_names=arg_names, tagged=tagged, semiring=semiring)

    def _take_apart(self, array: object) -> tuple[_Description, Storage]:
        if type(array) is TaggableCLArray and array.queue is self.queue:
            own = array
        else:
            own = self._thaw(array)
        if own.events:
            own.finish()
        return (own.spec, own._layout), own._storage

    def _stand_in(self, op: Input, description: _Description) -> Node:
        spec, layout = description
        if layout is None:
            return Node(op, (), spec)
        flat = Node(op, (), ArraySpec((layout.end(spec.shape),), spec.dtype))
        return build.view(flat, spec.shape, [layout.offset], [layout.strides]).with_spec(spec)

    def _runner(self, results: list[Node], inputs: list[Input], views: bool) -> Runner:
        computed: dict[Node, int] = {}
        # For each result: where its storage is among the operands and the outputs, and its maker.
        makers: list[tuple[int, ArrayMaker]] = []
        for node in results:
            window = layout_of(node) if views and node.size else None
            if window and isinstance(window[0].op, Input):
                place = inputs.index(window[0].op)
                makers.append((place, self._maker(node.spec, layout=window[1])))
                continue
            # Arrays are mutable, so no result may share memory with an operand or another result.
            fresh = node
            while not storage_of(fresh).inputs or storage_of(fresh) in map(storage_of, computed):
                fresh = build.copy(fresh)
            place = len(inputs) + computed.setdefault(fresh, len(computed))
            makers.append((place, self._maker(node.spec)))
        launch = self._launcher(list(computed), inputs)

        def run(operands: Sequence[object]) -> list[object]:
            storages = cast("Sequence[Storage]", operands)
            available = [*storages, *map(Storage, launch([each.buffer for each in storages]))]
            return [make(available[place], self) for place, make in makers]

        return run

    def _assign(self, array: TaggableCLArray, index: object, value: object) -> None:
        """``array[index] = value``."""
        if _is_basic(index):
            target = array[index]
            source = invoke(self._apply, assigned, target, value)
        else:
            target, source = array, self.wait(self.np.at(array)[index].set(value))
        assert isinstance(source, TaggableCLArray)
        if target.size == 0:
            return None
        to, window = (x._layout or Layout(0, contiguous_strides(x.shape)) for x in (target, source))
        if any(step == 0 and n > 1 for step, n in zip(to.strides, target.shape, strict=True)):
            raise ValueError("cannot assign into a broadcast array: copy() it first")
        if type(source._storage.buffer) is Unverified:
            self._wait([source])  # A failed assignment changes nothing.
        self._prepare_write(target)
        if source.base_data is target.base_data:
            return self._assign(target, ..., source.copy())
        self._copier(target.shape, target.dtype, to, window)([target.base_data, source.base_data])
        return None

    def _prepare_write(self, array: TaggableCLArray) -> None:
        """Move *array* and its views to a copy of their memory, if a frozen array may share it."""
        storage = array._storage
        with self._stream.lock:
            if storage.is_shared and array.base_data is not None:
                array.finish()
                whole = ArraySpec((cast(int, array.base_data.size),), np.dtype(np.uint8))
                storage.buffer = self._pipeline.duplicate(storage.buffer, whole)
                storage.is_shared = False

    def _from_numpy(self, array: HostArray) -> TaggableCLArray:
        storage = Storage(self._pipeline.target.upload(array))
        return self._maker(ArraySpec(array.shape, array.dtype))(storage, self)

    def _to_numpy(self, arrays: list[object]) -> list[HostArray]:
        plain = [self._plain(self._thaw(each)) for each in arrays]
        self._wait(list(plain))
        return [self._pipeline.target.download(each.base_data, each.spec) for each in plain]

    def _freeze(self, arrays: list[object]) -> list[TaggableCLArray]:
        own = [self._copy(x) if x._storage.is_borrowed else x for x in map(self._thaw, arrays)]
        self._wait(list(own))
        return [each.with_queue(None) for each in own]

    def _thaw(self, array: object) -> TaggableCLArray:
        if isinstance(array, FrozenArray):
            return self._from_numpy(array.get())._with(
                array.spec._replace(weak=False), self.queue, self
            )
        if not isinstance(array, cl.array.Array) or array.queue not in (None, self.queue):
            return cast(TaggableCLArray, self._adopted(array))
        own = array if isinstance(array, TaggableCLArray) else to_tagged_cl_array(array)
        spec = own.spec._replace(weak=False) if own.spec.weak else own.spec
        if own.context != self.context:
            return self._thaw(FrozenArray(own.get(), spec))
        thawed = own._with(spec, self.queue, self)
        if own._home in (None, self.queue):
            return thawed
        # The other queue's pool would reuse the memory without waiting for this queue.
        copy = thawed.copy()
        self._stream.finish()
        return copy._with(spec, self.queue, self)

    def _wait(self, arrays: list[object]) -> None:
        self._pipeline.wait([self._take_apart(each)[1].buffer for each in arrays])

    def _retag(self, array: object, change: Callable[[ArraySpec], ArraySpec]) -> TaggableCLArray:
        own = self._thaw(array)
        tagged = own._with(change(own.spec), self.queue, self)
        return tagged if getattr(array, "queue", None) else tagged.with_queue(None)

    def _tracer_target(self) -> OpenCLTarget:
        return OpenCLTarget(self._stream, schedule=self._schedule)

    def _to_tracer(self, array: object) -> tuple[object, ArraySpec]:
        """The buffer of a frozen *array*, so that a later write to it goes to a copy."""
        (frozen,) = self._freeze([self._plain(self._thaw(array))])
        return verified(frozen._storage.buffer), frozen.spec

    def _from_tracer(self, buffer: object, spec: ArraySpec) -> TaggableCLArray:
        return self._maker(spec)(Storage(cast("Memory | None", buffer)), None).with_queue(None)

    def _plain(self, array: TaggableCLArray) -> TaggableCLArray:
        """*array*, or a copy if it does not fill the start of its buffer in C order."""
        return array if array._layout is None else self._copy(array)

    def _copy(self, array: TaggableCLArray) -> TaggableCLArray:
        """A copy that keeps the tags."""
        return array.copy()._with(array.spec, self.queue, self)


def _is_basic(index: object) -> bool:
    """Whether *index* selects a view, as in NumPy's basic indexing."""
    return all(
        isinstance(x, int | np.integer | slice | EllipsisType | None) and not isinstance(x, bool)
        for x in (index if isinstance(index, tuple) else (index,))
    )
