"""Sets of tags.

Importing pytools takes half as long as importing NumPy. So the modules that every program needs
import it, and :mod:`.tags`, only once they meet a tag.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias, TypeVar, Union

if TYPE_CHECKING:
    from pytools.tag import Tag

TagT = TypeVar("TagT", bound="Tag")
Tags: TypeAlias = frozenset["Tag"]
TagsLike: TypeAlias = Union["Tag", Iterable["Tag"], None]

NO_TAGS: Tags = frozenset()


def add_tags(present: Tags, added: TagsLike) -> Tags:
    """Add the tags that a user asked for. Two unique tags of one kind are an error."""
    if isinstance(added, tuple | frozenset) and not added:
        return present
    from pytools.tag import check_tag_uniqueness, normalize_tags

    from arrayctx.core.tags import NameHint

    new = normalize_tags(added)
    if any(isinstance(tag, NameHint) for tag in new):
        present = frozenset(tag for tag in present if not isinstance(tag, NameHint))
    return check_tag_uniqueness(present | new)


def inherit_tags(sources: Iterable[Tags]) -> Tags:
    """Merge the tags of several operands. Where unique tags clash, the earlier operand wins."""
    pooled = NO_TAGS
    for tags in sources:
        taken = {kind for tag in pooled for kind in _unique_kinds(tag)}
        pooled |= {tag for tag in tags if taken.isdisjoint(_unique_kinds(tag))}
    return pooled


def name_hint(tags: Tags) -> str | None:
    """The name that *tags* suggest, if any."""
    if not tags:
        return None
    from arrayctx.core.tags import NameHint

    return next((tag.name for tag in tags if isinstance(tag, NameHint)), None)


def asks_for_storage(tags: Tags) -> bool:
    """Whether *tags* ask that their array be computed once and stored."""
    if not tags:
        return False
    from arrayctx.core.tags import CommonSubexpressionTag

    return any(isinstance(tag, CommonSubexpressionTag) for tag in tags)


def _unique_kinds(tag: Tag) -> list[type]:
    from pytools.tag import UniqueTag

    return [cls for cls in type(tag).__mro__ if UniqueTag in cls.__bases__]
