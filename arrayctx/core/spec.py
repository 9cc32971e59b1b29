"""The description of an array: its shape, dtype and tags, without its entries."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from arrayctx.core.dtypes import DType
from arrayctx.core.shapes import Shape, one_axis
from arrayctx.core.tagsets import NO_TAGS, Tags, TagsLike, TagT, add_tags

if TYPE_CHECKING:
    from arrayctx.core.tags import Axis


class ArraySpec(NamedTuple):
    """An array's shape, dtype and tags. Programs are specialised on these."""

    shape: Shape
    dtype: DType
    tags: Tags = NO_TAGS
    #: One set for each axis, or none at all when no axis is tagged.
    axis_tags: tuple[Tags, ...] = ()
    #: Whether the array stands for a Python number, which promotes weakly.
    weak: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def axes(self) -> tuple[Axis, ...]:
        from arrayctx.core.tags import Axis

        return tuple(Axis(self.tags_of_axis(axis)) for axis in range(len(self.shape)))

    def tags_of_axis(self, axis: int) -> Tags:
        return self.axis_tags[axis] if self.axis_tags else NO_TAGS

    def tags_of_type(self, kind: type[TagT]) -> frozenset[TagT]:
        return frozenset(tag for tag in self.tags if isinstance(tag, kind))

    def with_axis_tags(self, axis_tags: Iterable[Tags]) -> ArraySpec:
        """A copy whose axes have exactly *axis_tags*."""
        given = tuple(axis_tags)
        return self._replace(axis_tags=given if any(given) else ())

    def tagged(self, tags: TagsLike) -> ArraySpec:
        """A copy with *tags* added."""
        return self._replace(tags=add_tags(self.tags, tags))

    def axis_tagged(self, axis: int, tags: TagsLike) -> ArraySpec:
        """A copy with *tags* added to one axis."""
        axis = one_axis(axis, len(self.shape))
        present = [self.tags_of_axis(each) for each in range(len(self.shape))]
        present[axis] = add_tags(present[axis], tags)
        return self.with_axis_tags(present)

    def stacked(self, rows: int) -> ArraySpec:
        """The spec of *rows* such arrays, stacked along a new first axis."""
        axis_tags = (NO_TAGS, *self.axis_tags) if self.axis_tags else ()
        return ArraySpec((rows, *self.shape), self.dtype, axis_tags=axis_tags)

    def row(self) -> ArraySpec:
        """The spec of one slice along the first axis. This is the inverse of :meth:`stacked`."""
        return ArraySpec(self.shape[1:], self.dtype).with_axis_tags(self.axis_tags[1:])

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


class HasSpec:
    """Gives a class with a ``spec`` the attributes that NumPy users expect."""

    __slots__ = ()
    spec: ArraySpec

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self.spec.shape)

    @property
    def size(self) -> int:
        return math.prod(self.spec.shape)

    @property
    def itemsize(self) -> int:
        return self.spec.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.spec.nbytes

    @property
    def tags(self) -> Tags:
        return self.spec.tags

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.spec.axes

    def tags_of_type(self, kind: type[TagT]) -> frozenset[TagT]:
        """The array's tags that are instances of *kind*."""
        return self.spec.tags_of_type(kind)
