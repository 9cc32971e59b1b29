"""A PyOpenCL array with tags and NumPy's semantics."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pyopencl as cl
import pyopencl.array
from numpy.typing import DTypeLike

from arrayctx.backends.storage import Storage
from arrayctx.core.dtypes import HostArray, supported_dtype
from arrayctx.core.shapes import Shape, contiguous_strides
from arrayctx.core.spec import ArraySpec
from arrayctx.core.tags import Axis
from arrayctx.core.tagsets import NO_TAGS, Tags, TagsLike, TagT, add_tags
from arrayctx.driver.faults import split
from arrayctx.frozen import FrozenArray, Reduced, frozen_error
from arrayctx.namespace.methods import ArrayMethods
from arrayctx.namespace.names import Namespace
from arrayctx.schedule.layouts import Layout
from arrayctx.targets.opencl.stream import Memory, Stream

if TYPE_CHECKING:
    from arrayctx.backends.opencl import PyOpenCLArrayContext

ArrayMaker: TypeAlias = Callable[[Storage, "PyOpenCLArrayContext | None"], "TaggableCLArray"]


class TaggableCLArray(ArrayMethods, cl.array.Array):  # type: ignore[misc, override]  # NumPy's signatures replace PyOpenCL's.
    """The array of the eager OpenCL context, and the frozen array of both OpenCL contexts.

    It takes the arguments of :class:`pyopencl.array.Array`, and *axes* and *tags*. A frozen
    array has no queue.
    """

    #: The context that runs its operators. Without one, a context for its queue does.
    _owner: PyOpenCLArrayContext | None = None
    #: The queue on which it was last used, which stays known when it is frozen.
    _home: cl.CommandQueue | None = None
    _storage: Storage

    def __init__(
        self, *args: Any, axes: Iterable[Axis] | None = None, tags: Tags = NO_TAGS, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._home = self.queue
        self.spec = ArraySpec(
            tuple(map(int, self.shape)), supported_dtype(self.dtype), frozenset(tags)
        )
        if axes is not None:
            self.spec = self.spec.with_axis_tags(_axis_tags(axes, self.shape))

    @property
    def base_data(self) -> Memory | None:
        """Its memory, which is replaced by a copy at the first write after freezing or thawing."""
        return split(self._storage.buffer)[0]

    @base_data.setter
    def base_data(self, memory: Memory | None) -> None:
        self._storage = Storage(memory, is_borrowed=True)

    @property
    def tags(self) -> Tags:
        return self.spec.tags

    def tags_of_type(self, kind: type[TagT]) -> frozenset[TagT]:
        """Those of its tags that are instances of *kind*."""
        return self.spec.tags_of_type(kind)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.spec.axes

    @property
    def itemsize(self) -> int:
        return self.spec.dtype.itemsize

    @functools.cached_property
    def _layout(self) -> Layout | None:
        """Where the entries lie in ``base_data``, or None if they fill its start in C order."""
        itemsize = self.itemsize
        if any(each % itemsize for each in (self.offset, *self.strides)):
            raise ValueError(
                f"the entries of this {self.spec} array are not aligned to {itemsize} bytes"
            )
        layout = Layout(self.offset // itemsize, tuple(each // itemsize for each in self.strides))
        return None if layout.is_plain(self.shape) else layout

    def _with(
        self, spec: ArraySpec, queue: cl.CommandQueue | None, owner: PyOpenCLArrayContext | None
    ) -> Self:
        """The same memory, under other tags or with another queue."""
        twin = object.__new__(type(self))
        vars(twin).update(
            vars(self), spec=spec, queue=queue, _owner=owner, _home=queue or self._home
        )
        if (queue is None) != (self.queue is None):
            twin._storage = self._storage.snapshot()
        return twin

    def _with_new_tags(self, tags: Tags) -> Self:
        return self._with(self.spec._replace(tags=tags), self.queue, self._owner)

    def with_queue(self, queue: cl.CommandQueue | None) -> Self:
        """The same memory and tags, with another default queue."""
        return self._with(self.spec, queue, self._owner if queue == self.queue else None)

    def get(self, queue: cl.CommandQueue | None = None, ary: HostArray | None = None) -> HostArray:
        """The entries as a NumPy array. If *ary* is given, they are copied into that."""
        own = self.with_queue(queue or self._reading_queue())
        entries = own._context()._to_numpy([own])[0]
        if ary is None:
            return entries
        if ary.shape != entries.shape:
            raise ValueError(f"cannot get a {self.spec} array into one of shape {ary.shape}")
        np.copyto(ary, entries)  # Unlike an assignment, this refuses to truncate floats.
        return ary

    def set(
        self, ary: HostArray, queue: cl.CommandQueue | None = None, async_: bool = False
    ) -> None:
        """Overwrite the entries with those of *ary*, which is on the host."""
        if (ary.size, ary.dtype) != (self.size, self.dtype):
            raise ValueError(
                f"set() needs a NumPy array of the size and dtype of this {self.spec} array, not "
                f"{ary.dtype}{list(ary.shape)}. Use x[...] = value to broadcast or convert."
            )
        self._context()._prepare_write(self)
        super().set(ary, queue, async_)

    def setitem(self, *args: Any, **kwargs: Any) -> None:
        """PyOpenCL's form of ``x[index] = value``."""
        self._context()._prepare_write(self)
        super().setitem(*args, **kwargs)

    def map_to_host(self, *args: Any, **kwargs: Any) -> Any:
        """PyOpenCL's mapping of the memory, which may be written to. A frozen array maps a copy."""
        own = self if self.queue else self.with_queue(self._reading_queue())
        own._context()._prepare_write(own)
        return cl.array.Array.map_to_host(own, *args, **kwargs)

    def view(self, dtype: DTypeLike | None = None) -> Self:
        """The same memory, read as entries of *dtype*."""
        view: Self = cl.array.Array.view(self, dtype)
        view._storage, view._owner, view._home = self._storage, self._owner, self._home
        return view

    def _reading_queue(self) -> cl.CommandQueue:
        assert self.context is not None
        return self.queue or self._home or cl.CommandQueue(self.context)

    def _context(self) -> PyOpenCLArrayContext:
        if self.queue is None:
            raise frozen_error(self.spec)
        return self._owner or _context_for(self.queue)

    def _namespace(self) -> Namespace:
        return self._context().np

    def _to_host(self, purpose: str) -> HostArray:
        return self.get()

    def _defers_to(self, other: object) -> bool:
        frozen = isinstance(other, TaggableCLArray) and other.queue is None
        return self.queue is None and isinstance(other, ArrayMethods) and not frozen

    def _replace_by(self, result: ArrayMethods) -> Self:
        self[...] = super()._replace_by(result)
        return self

    def __setitem__(self, index: object, value: object) -> None:
        self._context()._assign(self, index, value)

    @property
    def _is_mutable(self) -> bool:
        return True

    def _memory(self) -> tuple[object, HostArray]:
        from arrayctx.namespace.memory import layout_model

        return self._storage, layout_model(self.shape, self.strides, self.offset, self.itemsize)

    def fill(self, value: object, queue: object = None, wait_for: object = None) -> Self:
        """Set every entry to *value*."""
        self[...] = value
        return self

    def __copy__(self) -> Self:
        return self.copy() if self.queue else self

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __reduce__(self) -> Reduced:
        if self.queue is not None:
            raise TypeError(
                "an array with a queue cannot be pickled. Pickle actx.freeze(x) or "
                "actx.to_numpy(x)."
            )
        return FrozenArray(self.get(), self.spec).__reduce__()

    def __repr__(self) -> str:
        if self.queue is None:
            return f"<frozen TaggableCLArray {self.spec}>"
        return f"TaggableCLArray{repr(self.get()).removeprefix('array')}"

    def __str__(self) -> str:
        return repr(self) if self.queue is None else str(self.get())


def to_tagged_cl_array(
    ary: cl.array.Array, axes: Iterable[Axis] | None = None, tags: TagsLike = NO_TAGS
) -> TaggableCLArray:
    """Wrap the PyOpenCL array *ary* as a :class:`TaggableCLArray`, without copying it.

    :param axes: one :class:`~arrayctx.Axis` for each axis, whose tags are added to any that it has.
    :param tags: are added to any that the array has.
    """
    if not isinstance(ary, cl.array.Array):
        raise TypeError(f"expected a pyopencl.array.Array, not a {type(ary).__name__}")
    if not isinstance(ary, TaggableCLArray):
        ary = TaggableCLArray(
            ary.queue or ary.context, ary.shape, ary.dtype, allocator=ary.allocator,
            data=ary.base_data, offset=ary.offset, strides=ary.strides, events=ary.events,
        )  # fmt: skip
    spec = ary.spec.tagged(tags)
    if axes is not None:
        spec = spec.with_axis_tags(
            map(add_tags, map(spec.tags_of_axis, range(ary.ndim)), _axis_tags(axes, ary.shape))
        )
    return ary._with(spec, ary.queue, ary._owner)


def array_maker(spec: ArraySpec, stream: Stream, layout: Layout | None = None) -> ArrayMaker:
    """A function that makes arrays of *spec* from a storage and an owner.

    It copies the attributes of one model, which is much quicker than PyOpenCL's constructor.
    """
    offset, strides = layout or (0, contiguous_strides(spec.shape))
    itemsize = spec.dtype.itemsize
    model = TaggableCLArray(
        stream.queue, spec.shape, spec.dtype, allocator=stream.allocator, data=NotImplemented,
        offset=offset * itemsize, strides=tuple(each * itemsize for each in strides),
    )  # fmt: skip
    attributes = {**vars(model), "spec": spec, "_layout": model._layout}

    def make(storage: Storage, owner: PyOpenCLArrayContext | None) -> TaggableCLArray:
        array = object.__new__(TaggableCLArray)
        vars(array).update(attributes, _storage=storage, events=[], _owner=owner)
        return array

    return make


def _axis_tags(axes: Iterable[Axis], shape: Shape) -> list[Tags]:
    tags = [frozenset(axis.tags) for axis in axes]
    if len(tags) != len(shape):
        raise ValueError(f"got {len(tags)} axes for an array of shape {shape}")
    return tags


@functools.lru_cache(maxsize=8)
def _context_for(queue: cl.CommandQueue) -> PyOpenCLArrayContext:
    from arrayctx.backends.opencl import PyOpenCLArrayContext  # It imports this module.

    return PyOpenCLArrayContext(queue)
