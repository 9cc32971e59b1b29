"""A frozen array that needs no context, and the format in which frozen arrays are pickled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn, Self, TypeAlias

import numpy as np

from arrayctx.core.dtypes import HostArray, supported_dtype
from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec, HasSpec
from arrayctx.core.tagsets import Tags

if TYPE_CHECKING:
    from pytools.tag import Tag

#: What ``__reduce__`` returns.
Reduced: TypeAlias = tuple[Callable[..., object], tuple[object, ...]]

PICKLE_FORMAT = 1


class FrozenArray(HasSpec):
    """The entries and tags of an array. It has no operations, but any context can thaw it."""

    __slots__ = ("_data", "spec")
    __array_priority__ = 100

    def __init__(self, data: object, spec: ArraySpec) -> None:
        self._data, self.spec = data, spec

    def get(self, queue: object = None) -> HostArray:
        """A copy of the entries. *queue* is ignored; it is there for code written for OpenCL."""
        return np.array(self._data).reshape(self.shape)

    def _with_new_tags(self, tags: Tags) -> FrozenArray:
        return type(self)(self._data, self.spec._replace(tags=tags))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no len()")
        return self.shape[0]

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise frozen_error(self.spec)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> Reduced:
        dtype = self.dtype.newbyteorder("<")
        entries = self.get().astype(dtype, copy=False).tobytes()
        tags, *axis_tags = (
            tuple(sorted(each, key=repr)) for each in (self.tags, *self.spec.axis_tags)
        )
        return unpickle, (PICKLE_FORMAT, dtype.str, self.shape, entries, tags, tuple(axis_tags))

    def __repr__(self) -> str:
        return f"<FrozenArray {self.spec}>"


def unpickle(version: int, *fields: object) -> FrozenArray:
    """Rebuild a frozen array from the *fields* that were pickled in the format *version*.

    Pickles refer to this function, so it must keep its name and module, and read every past format.
    """
    if version not in _READERS:
        raise ValueError(
            f"this array was pickled in format {version}, by a later release of arrayctx. This "
            f"one reads formats up to {PICKLE_FORMAT}."
        )
    return _READERS[version](*fields)


def _read_format_1(
    dtype: str,
    shape: Shape,
    entries: bytes,
    tags: Sequence[Tag],
    axis_tags: Sequence[Sequence[Tag]],
) -> FrozenArray:
    spec = ArraySpec(shape, supported_dtype(dtype), frozenset(tags))
    data = np.frombuffer(entries, dtype).astype(spec.dtype, copy=False).reshape(shape)
    return FrozenArray(data, spec.with_axis_tags(map(frozenset, axis_tags)))


_READERS: dict[int, Callable[..., FrozenArray]] = {1: _read_format_1}


def frozen_error(spec: ArraySpec) -> TypeError:
    """The error for computing on a frozen array."""
    return TypeError(
        f"this {spec} array is frozen. Call actx.thaw(x) to compute with it, or actx.to_numpy(x) "
        "to read it."
    )
