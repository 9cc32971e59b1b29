"""Tags on arrays and their axes: metadata for ``transform_dag``, never part of a value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from pytools.tag import Tag, Taggable, UniqueTag

from arrayctx.core.tagsets import NO_TAGS, Tags, TagsLike

if TYPE_CHECKING:
    from arrayctx.context import ArrayContext

T = TypeVar("T")


@dataclass(frozen=True)
class Axis(Taggable):
    """The tags of one axis of an array."""

    tags: Tags = NO_TAGS

    def _with_new_tags(self, tags: Tags) -> Axis:
        return Axis(tags)


@dataclass(frozen=True)
class NameHint(UniqueTag):
    """A name for an array in plans and generated code. A later hint replaces an earlier one."""

    name: str

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.isidentifier()):
            raise ValueError(f"a NameHint must be a Python identifier, not {self.name!r}")


@dataclass(frozen=True)
class Tape(NameHint):
    """Marks the values that a loop stores on each iteration for its reverse-mode derivative."""

    name: str = "tape"


@dataclass(frozen=True)
class CommonSubexpressionTag(Tag):
    """Asks that an array be computed once and stored, and not again at each use."""


@dataclass(frozen=True)
class Boundary(CommonSubexpressionTag):
    """Marks an array that is stored, and across which no kernels are fused.

    The arguments and results of outlined functions have this tag.
    """


@dataclass(frozen=True)
class ElementwiseMapKernelTag(Tag):
    """Marks a loopy kernel that computes each entry from the same entry of its operands."""


def tag_axes(actx: ArrayContext, dim_to_tags: Mapping[int, TagsLike], ary: T) -> T:
    """Return the array or container *ary* with tags added to several axes.

    *dim_to_tags* maps the number of an axis to a tag, or to several tags.
    """
    for axis, tags in dim_to_tags.items():
        ary = actx.tag_axis(axis, tags, ary)
    return ary
