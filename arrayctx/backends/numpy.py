"""The NumPy context."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from arrayctx.context import ArrayContext
from arrayctx.core.dtypes import HostArray, is_scalar
from arrayctx.frozen import FrozenArray
from arrayctx.namespace.call import HostValue, RoutineCall
from arrayctx.namespace.dispatch import on_host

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
    def permits_inplace_modification(self) -> bool:
        return True

    def is_array_type(self, obj: object) -> bool:
        return isinstance(obj, np.ndarray) and not obj.dtype.hasobject

    def thaw(self, array: T) -> T:
        return self._convert(array, lambda leaves: map(self._writable, leaves), attach=self)

    def _apply(self, call: RoutineCall) -> object:
        for operand in call.operands:
            if isinstance(operand, FrozenArray):
                thawed = [x.get() if isinstance(x, FrozenArray) else x for x in call.operands]
                return self._apply(call.on(thawed))
            if not (isinstance(operand, np.ndarray | HostValue) or is_scalar(operand)):
                raise self._foreign(operand)
        return on_host(call)

    def _from_numpy(self, array: HostArray) -> HostArray:
        return np.array(array, order="C")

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
        if not isinstance(array, np.ndarray):
            raise self._foreign(array)
        return array

    def _wait(self, arrays: list[object]) -> None:
        for each in arrays:
            self._thaw(each)

    def _writable(self, array: object) -> HostArray:
        own = self._thaw(array)
        return own if own.flags.writeable else np.array(own)
