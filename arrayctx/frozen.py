"""A frozen array that needs no context."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from arrayctx.dtypes import HostArray
from arrayctx.spec import ArraySpec, HasSpec
from arrayctx.tags import Tags


class FrozenArray(HasSpec):
    """Entries and tags, at rest. It has no operations: any context can thaw it."""

    __slots__ = ("_data", "spec")
    __array_priority__ = 100

    def __init__(self, data: object, spec: ArraySpec) -> None:
        self._data, self.spec = data, spec

    def get(self, queue: object = None) -> HostArray:
        """A copy of the entries. *queue* is ignored; it is there for code written for OpenCL."""
        return np.array(self._data).reshape(self.shape)

    def _with_new_tags(self, tags: Tags) -> FrozenArray:
        return FrozenArray(self._data, self.spec._replace(tags=tags))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no len()")
        return self.shape[0]

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise frozen_error(self.spec)

    def __repr__(self) -> str:
        return f"<FrozenArray {self.spec}>"


def frozen_error(spec: ArraySpec) -> TypeError:
    """The error for computing on a frozen array."""
    return TypeError(
        f"this {spec} array is frozen. Call actx.thaw(x) to compute with it, or actx.to_numpy(x) "
        "to read it."
    )
