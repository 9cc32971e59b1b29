"""The NumPy context."""

from __future__ import annotations

from typing import TypeVar, cast

import numpy as np

from arrayctx.context import ArrayContext
from arrayctx.core.dtypes import HostArray, is_scalar
from arrayctx.frozen import FrozenArray
from arrayctx.namespace.call import HostValue, RoutineCall
from arrayctx.namespace.dispatch import on_host
from arrayctx.namespace.standard import Device

T = TypeVar("T")


class NumpyArrayContext(ArrayContext):
    """Computes with NumPy, at once. Its arrays are ``numpy.ndarray`` objects.

    A frozen array is a read-only one. NumPy has no copy-on-write, so freezing and thawing copy.
    """

    array_types = (np.ndarray,)

    @property
    def device_name(self) -> str:
        return f"NumPy {np.__version__}"

    @property
    def _device(self) -> Device:
        return "cpu"

    @property
    def permits_inplace_modification(self) -> bool:
        return self._active is self

    def is_array_type(self, obj: object) -> bool:
        return not obj.dtype.hasobject if isinstance(obj, np.ndarray) else self._has_traced(obj)

    def thaw(self, array: T) -> T:
        if self._active is not self:
            return super().thaw(array)
        return self._convert(array, lambda leaves: map(self._writable, leaves), attach=self)

    def _apply(self, call: RoutineCall) -> object:
        if not all(map(_is_on_host, call.operands)):
            call = call.on([x if _is_on_host(x) else self._thaw(x) for x in call.operands])
        return on_host(call)

    def _from_numpy(self, array: HostArray) -> HostArray:
        return np.array(array, order="C")

    def _borrowed(self, array: HostArray) -> HostArray:
        return array

    def _to_numpy(self, arrays: list[object]) -> list[HostArray]:
        return [np.array(self._thaw(each), order="C") for each in arrays]

    def _freeze(self, arrays: list[object]) -> list[HostArray]:
        copies = [np.array(self._thaw(each)) for each in arrays]
        for each in copies:
            each.flags.writeable = False
        return copies

    def _thaw(self, array: object) -> HostArray:
        if isinstance(array, FrozenArray):
            return array.get()
        return array if isinstance(array, np.ndarray) else cast(HostArray, self._adopted(array))

    def _wait(self, arrays: list[object]) -> None:
        for each in arrays:
            self._thaw(each)

    def _writable(self, array: object) -> HostArray:
        own = self._thaw(array)
        return own if own.flags.writeable else np.array(own)


def _is_on_host(operand: object) -> bool:
    return isinstance(operand, np.ndarray | HostValue) or is_scalar(operand)
