"""The functions that depend on arrays' memory: ``shares_memory``, ``ndarray`` and ``x.flat``."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from arrayctx.core.dtypes import HostArray, is_scalar
from arrayctx.core.shapes import Shape
from arrayctx.namespace.methods import ArrayMethods, immutable_error

if TYPE_CHECKING:
    from arrayctx.namespace.names import Namespace
    from arrayctx.typing import Array

#: For each item size, the array from whose address the offsets of all models count.
_ORIGINS = {size: np.zeros(1, f"V{size}") for size in (1, 2, 4, 8, 16)}


def layout_model(shape: Shape, strides: tuple[int, ...], offset: int, itemsize: int) -> HostArray:
    """A NumPy array with this layout in bytes, for NumPy's tests of overlap and contiguity.

    It points to memory that it does not own, so its entries must never be read.
    """
    first = as_strided(_ORIGINS[itemsize], (2,), (offset,))[1:]
    return cast(HostArray, as_strided(first, shape, strides))


def overlap(test: Callable[[HostArray, HostArray], bool], a: object, b: object) -> bool:
    """NumPy's *test* for shared memory, on the arrays of any mutable context."""
    places: list[tuple[object, HostArray]] = []
    for each in (a, b):
        if isinstance(each, np.ndarray):
            places.append((None, each))
        elif isinstance(each, ArrayMethods) and each._is_mutable:
            places.append(each._memory())
        elif hasattr(each, "dtype") and not is_scalar(each):
            raise immutable_error(f"{test.__name__}()", "leave the test out")
    if len(places) < 2 or places[0][0] is not places[1][0]:
        return False
    return bool(test(places[0][1], places[1][1]))


def array_class(xp: Namespace) -> type:
    """``actx.np.ndarray``: it makes an array as ``empty`` does, and all arrays are instances."""

    class Meta(type):
        def __call__(cls, shape: object, dtype: object = float, *, order: object = "C") -> Array:
            return xp.empty(shape, dtype, order)

        def __instancecheck__(cls, value: object) -> bool:
            return xp._owner.is_array_type(value) and not isinstance(value, numbers.Number)

        def __getitem__(cls, parameters: object) -> Meta:
            return cls

    return Meta("ndarray", (), {"__doc__": array_class.__doc__})


class Flat:
    """``x.flat``: the entries in C order, to read and to write."""

    def __init__(self, array: ArrayMethods) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array.ravel())

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: object) -> Array:
        return cast("Array", self._array.flatten()[index])

    def __setitem__(self, index: object, values: object) -> None:
        xp = self._array._namespace()
        xp.put(self._array, cast("ArrayMethods", xp.arange(len(self)))[index], values)
