"""Bases, their views, and writing to either."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from arrayctx.core.errors import TracedValueError
from arrayctx.core.shapes import contiguous_strides
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node
from arrayctx.graph.primitives import Trace
from arrayctx.lazy import tracing
from arrayctx.lazy.array import DEFERRED, LazyArray
from arrayctx.lazy.mutable.lenses import Path


@dataclass
class Cell:
    """What is known of a base besides its value."""

    #: The trace that made it, and which alone may write to it while it lasts.
    home: Trace | None = None
    #: How often it has been written to.
    version: int = 0
    #: The strides that it would have in NumPy, unless those are of C order.
    strides: tuple[int, ...] | None = None
    #: Whether it stands for one of NumPy's scalars, which cannot be changed.
    is_scalar: bool = False


class ArrayView(LazyArray):
    """Its own node or buffer is only a cache, of one version of its base."""

    __slots__ = ("_version", "base", "path")

    def __init__(self, base: LazyArray, path: Path, spec: ArraySpec) -> None:
        super().__init__(base._context, spec, None)
        self.base, self.path, self._version = base, path, -1

    @property
    def node(self) -> Node:
        self.refresh()
        return super().node

    def refresh(self) -> None:
        """Catch up with the base."""
        if self._version != (version := cell_of(self.base).version):
            self._version = version
            self._context._give(self, self.path.read(self.base.node).with_spec(self.spec))


class WritesOutside(BaseException):
    """A body has written to an array from outside. Its loop or branch must carry that."""

    def __init__(self, base: LazyArray) -> None:
        self.base = base


def cell_of(base: LazyArray) -> Cell:
    if (cell := getattr(base, "_cell", None)) is None:
        cell = base._cell = Cell()
    return cell


def base_of(array: LazyArray) -> LazyArray:
    return array.base if isinstance(array, ArrayView) else array


def path_of(array: LazyArray) -> Path:
    if isinstance(array, ArrayView):
        return array.path
    return Path((), array.shape, cell_of(array).strides or contiguous_strides(array.shape))


def may_overlap(a: LazyArray, b: LazyArray) -> bool:
    return base_of(a) is base_of(b) and path_of(a).may_overlap(path_of(b))


def require_writeable(array: LazyArray) -> None:
    if not path_of(array).is_writeable:
        raise ValueError("assignment destination is read-only: it is a broadcast or a diagonal")


def write(array: LazyArray, value: Node) -> None:
    """``array[...] = value``, which has its shape and dtype."""
    require_writeable(array)
    base, trace = base_of(array), tracing.current.trace
    if trace is not None and cell_of(base).home is not trace:
        if trace.is_body:
            raise WritesOutside(base)
        raise TracedValueError(
            f"cannot write to this {base.spec} array while {trace.activity} {trace.name}(), which "
            "has only captured it. Pass it as an argument, or write to a copy that is made inside."
        )
    _set(base, path_of(array).write(base.node, value) if array is not base else value)


def take_value(array: LazyArray, source: LazyArray) -> None:
    """``array[...] = source``. A base takes an evaluated value as it is."""
    if isinstance(array, ArrayView) or source._buffer is DEFERRED:
        write(array, source.node)
    else:
        array._evaluated(source._value())
        cell_of(array).version += 1


@contextmanager
def standing_in(bases: Sequence[LazyArray], nodes: Sequence[Node]) -> Iterator[None]:
    """Within this context, *bases* belong to the present trace, and begin with these values."""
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


def _set(base: LazyArray, value: Node) -> None:
    cell_of(base).version += 1
    base._context._give(base, value.with_spec(base.spec))
