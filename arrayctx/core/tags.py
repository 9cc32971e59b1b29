"""Tags on arrays and their axes: metadata for ``transform_dag``, never part of a value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from pytools.tag import Tag, Taggable, UniqueTag, check_tag_uniqueness, normalize_tags

if TYPE_CHECKING:
    from arrayctx.context import ArrayContext

T = TypeVar("T")
TagT = TypeVar("TagT", bound=Tag)
Tags: TypeAlias = frozenset[Tag]
TagsLike: TypeAlias = Tag | Iterable[Tag] | None

NO_TAGS: Tags = frozenset()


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
    """Marks what a loop keeps of each trip for its reverse derivative."""

    name: str = "tape"


@dataclass(frozen=True)
class CommonSubexpressionTag(Tag):
    """Asks that an array be computed once and stored, and not again at each use."""


@dataclass(frozen=True)
class Boundary(CommonSubexpressionTag):
    """Marks an argument or result of an outlined function: no kernel works on both its sides."""


@dataclass(frozen=True)
class ElementwiseMapKernelTag(Tag):
    """Marks a loopy kernel that computes each entry from the same entry of its operands."""


def tag_axes(actx: ArrayContext, dim_to_tags: Mapping[int, TagsLike], ary: T) -> T:
    """The array or container *ary*, with tags added to each axis in *dim_to_tags*."""
    for axis, tags in dim_to_tags.items():
        ary = actx.tag_axis(axis, tags, ary)
    return ary


def add_tags(present: Tags, added: TagsLike) -> Tags:
    """Add the tags that a user asked for. Two unique tags of one kind are an error."""
    new = normalize_tags(added)
    if any(isinstance(tag, NameHint) for tag in new):
        present = frozenset(tag for tag in present if not isinstance(tag, NameHint))
    return check_tag_uniqueness(present | new)


def inherit_tags(sources: Iterable[Tags]) -> Tags:
    """Pool the tags of several operands. Where unique tags clash, the earlier operand wins."""
    pooled = NO_TAGS
    for tags in sources:
        taken = {kind for tag in pooled for kind in _unique_kinds(tag)}
        pooled |= {tag for tag in tags if taken.isdisjoint(_unique_kinds(tag))}
    return pooled


def name_hint(tags: Tags) -> str | None:
    """The name that *tags* suggest, if any."""
    return next((tag.name for tag in tags if isinstance(tag, NameHint)), None)


def _unique_kinds(tag: Tag) -> list[type]:
    return [cls for cls in type(tag).__mro__ if UniqueTag in cls.__bases__]
