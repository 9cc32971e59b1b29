"""The state of mutable arrays and their views, and the one function that writes to either.

A base counts its writes. A view keeps the count at which it last read the base, and reads again
when it is next used after a write.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np

from arrayctx.control.tree_types import TreeType
from arrayctx.core.dtypes import HostArray
from arrayctx.core.errors import TracedValueError
from arrayctx.core.shapes import Shape, contiguous_strides
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node
from arrayctx.graph.primitives import Trace
from arrayctx.lazy import tracing
from arrayctx.lazy.array import DEFERRED, LazyArray
from arrayctx.lazy.mutable.lenses import Path
from arrayctx.lazy.numbers import LazyNumber

T = TypeVar("T")


class Traits(NamedTuple):
    """What decides, besides its spec, how an array behaves under views and writes."""

    #: The strides that it would have in NumPy, in elements, unless those are of C order.
    strides: tuple[int, ...] | None = None
    #: Whether it stands for one of NumPy's scalars, which cannot be changed.
    is_scalar: bool = False
    is_writeable: bool = True


PLAIN, SCALAR = Traits(), Traits(is_scalar=True)


@dataclass(slots=True)
class Cell:
    """The state of a base, besides its value."""

    #: The trace that made it. No other trace may write to it directly.
    home: Trace | None = None
    #: How often it has been written to.
    version: int = 0
    traits: Traits = PLAIN
    #: Whether ``shares_memory`` has been asked about it.
    is_compared: bool = False
    #: Its views that were made outside any trace, by id. A write clears their cached values, which
    #: would keep the old one alive.
    views: WeakValueDictionary[int, ArrayView] | None = None


class ArrayView(LazyArray):
    """A view of *owner* through *path*. Its own node or buffer only caches one version."""

    __slots__ = ("_version", "owner", "path")

    def __init__(self, owner: LazyArray, path: Path, spec: ArraySpec) -> None:
        super().__init__(owner._context, spec, None)
        self.owner, self.path, self._version = owner, path, -1
        if tracing.current.trace is None:
            if (cell := cell_of(owner)).views is None:
                cell.views = WeakValueDictionary()
            cell.views[id(self)] = self
        self.refresh()

    @property
    def node(self) -> Node:
        self.refresh()
        return super().node

    def refresh(self) -> None:
        """Read the base again, if that has been written to."""
        owner = self.owner
        if self._version == (version := cell_of(owner).version):
            return
        if self.path.lenses or owner._buffer is DEFERRED:
            node = self.path.read(owner.node).with_spec(self.spec)
            self._version = version
            self._context._give(self, node)
        else:
            self._node, self._buffer, self._version = None, owner._value(), version

    def forget(self) -> None:
        """Drop the cached value, and with it any reference to the base's."""
        self._node, self._buffer, self._version = None, DEFERRED, -1

    def _evaluated(self, buffer: object) -> None:
        super()._evaluated(buffer)
        owner = self.owner
        is_whole = not self.path.lenses and self._version == cell_of(owner).version
        if is_whole and owner._buffer is DEFERRED:  # It differs in its tags at most.
            owner._evaluated(buffer)

    def _untraced(self, purpose: str) -> LazyArray:
        self.refresh()
        return super()._untraced(purpose)

    def _peek(self) -> HostArray | None:
        return super()._peek() if self._version == cell_of(self.owner).version else None

    def __str__(self) -> str:
        self.refresh()
        return super().__str__()


class Flags:
    """``x.flags``."""

    __slots__ = ("_array",)

    def __init__(self, array: LazyArray) -> None:
        self._array = array

    @property
    def writeable(self) -> bool:
        return path_of(self._array).is_writeable and not is_scalar_array(self._array)

    @writeable.setter
    def writeable(self, value: bool) -> None:
        array = self._array
        if value and not self.writeable:
            raise ValueError("a read-only lazy array cannot be made writeable: write to x.copy()")
        if not value and isinstance(array, ArrayView):
            array.path = replace(array.path, is_writeable=False)
        elif not value:
            cell_of(array).traits = cell_of(array).traits._replace(is_writeable=False)

    @property
    def owndata(self) -> bool:
        return not isinstance(self._array, ArrayView)

    @property
    def c_contiguous(self) -> bool:
        return path_of(self._array).model().flags.c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return path_of(self._array).model().flags.f_contiguous

    def __getitem__(self, name: str) -> bool:
        if not isinstance(getattr(Flags, name.lower(), None), property):
            raise KeyError(name)
        return bool(getattr(self, name.lower()))


class CapturedWrite(BaseException):
    """Ends the trace of a body that writes to an array from outside.

    The loop or branch catches it, and traces the body again with that array as a hidden carry.
    """

    def __init__(self, base: LazyArray) -> None:
        self.base = base


class _Watch(threading.local):
    #: The bases that a traced function has read and that may outlive it, by their ids.
    read: WeakValueDictionary[int, LazyArray] | None = None

    def __init__(self) -> None:
        #: By the id of each trace that may write to arrays from outside: the function that makes
        #: such an array that trace's own.
        self.adopters: dict[int, Callable[[LazyArray], None]] = {}


watch = _Watch()


@contextmanager
def noting_reads() -> Iterator[WeakValueDictionary[int, LazyArray]]:
    """Collect the bases from outside that are read within this context, by their ids."""
    read: WeakValueDictionary[int, LazyArray] = WeakValueDictionary()
    outer, watch.read = watch.read, read
    try:
        yield read
    finally:
        watch.read = outer
        if outer is not None:
            outer.update(read)


def note_read(array: LazyArray) -> None:
    if (read := watch.read) is not None:
        base = base_of(array)
        is_traced = base._node is not None and base._node.trace is not None
        if not (is_traced and cell_of(base).home is tracing.current.trace):
            read[id(base)] = base


def cell_of(base: LazyArray) -> Cell:
    """The state of *base*, which is made at first use."""
    if (cell := getattr(base, "_cell", None)) is None:
        cell = base._cell = Cell()
    return cell


def base_of(array: LazyArray) -> LazyArray:
    return array.owner if isinstance(array, ArrayView) else array


def path_of(array: LazyArray) -> Path:
    if isinstance(array, ArrayView):
        return array.path
    strides, _, is_writeable = cell_of(array).traits
    return Path((), array.shape, strides or contiguous_strides(array.shape), 0, is_writeable)


def traits_of(array: LazyArray) -> Traits:
    """The traits of *array*. For a view, they are those of a base that would behave alike."""
    if not isinstance(array, ArrayView):
        return SCALAR if isinstance(array, LazyNumber) else cell_of(array).traits
    return Traits(unless_c_order(array.shape, array.path.strides), False, array.path.is_writeable)


def unless_c_order(shape: Shape, strides: Sequence[int]) -> tuple[int, ...] | None:
    """*strides*, or None if they are as good as those of C order."""
    pairs = zip(shape, strides, contiguous_strides(shape), strict=True)
    return None if 0 in shape or all(n == 1 or a == b for n, a, b in pairs) else tuple(strides)


def is_scalar_array(array: LazyArray) -> bool:
    return not array.spec.shape and traits_of(array).is_scalar


def model_of(array: LazyArray) -> HostArray:
    """A NumPy array that lies in memory as *array* does, to ask NumPy about overlap.

    For a view at a computed position, it covers the whole base.
    """
    known = base_of(array) if path_of(array).offset is None else array
    return path_of(known).model(known.itemsize)


def may_overlap(a: LazyArray, b: LazyArray) -> bool:
    if base_of(a) is not base_of(b) or is_scalar_array(a):
        return False
    return bool(np.shares_memory(model_of(a), model_of(b)))


def require_writeable(array: LazyArray) -> None:
    if not path_of(array).is_writeable:
        raise ValueError(
            "assignment destination is read-only, as broadcasts, diagonals, frozen arrays and "
            "some arrays in a derivative or vmap are. Write to a copy."
        )


def write(array: LazyArray, value: Node) -> None:
    """``array[...] = value``, where *value* has the array's shape and dtype."""
    base, trace = base_of(array), tracing.current.trace
    if trace is not None and cell_of(base).home is not trace:
        if trace.is_body:
            raise CapturedWrite(base)
        if (adopt := watch.adopters.get(id(trace))) is None:
            what = "mapped argument" if trace.activity == "mapping" else "argument"
            raise TracedValueError(
                f"cannot write to this {base.spec} array while {trace.activity} {trace.name}(), "
                f"which has only captured it. Pass it as an array {what}, or write to a copy "
                "that is made inside."
            )
        adopt(base)
    if array is not base and path_of(array).lenses:
        value = path_of(array).write(base.node, value)
    _set(base, value)


def take_buffer(base: LazyArray, buffer: object) -> None:
    """Make *buffer* the new value of *base*."""
    base._evaluated(buffer)
    cell_of(base).version += 1
    release_views(base)


def release_views(base: LazyArray) -> None:
    """Make the views of *base* let go of its value. They fetch it again when they need it."""
    if views := cell_of(base).views:
        for view in list(views.values()):
            view.forget()


def snapshot(tree: T) -> T:
    """*tree* with copies of its arrays, which later writes do not reach."""

    def kept(leaf: object) -> object:
        is_array = isinstance(leaf, LazyArray) and not isinstance(leaf, LazyNumber)
        own = cast(LazyArray, leaf)
        return own._context._deferred(own._context._thaw(own).node) if is_array else leaf

    kind = TreeType(tree, "result")
    return cast(T, kind.build(map(kept, kind.first)))


@contextmanager
def standing_in(bases: Sequence[LazyArray], nodes: Sequence[Node]) -> Iterator[None]:
    """Within this context, *bases* belong to the current trace and start as *nodes*."""
    saved = [(each._node, each._buffer, cell_of(each).home) for each in bases]
    try:
        for base, node in zip(bases, nodes, strict=True):
            cell_of(base).home = tracing.current.trace
            _set(base, node)
        yield
    finally:
        for base, state in zip(bases, saved, strict=True):
            base._node, base._buffer, cell_of(base).home = state
            cell_of(base).version += 1
            release_views(base)


def _set(base: LazyArray, value: Node) -> None:
    cell_of(base).version += 1
    release_views(base)
    base._context._give(base, value.with_spec(base.spec))
