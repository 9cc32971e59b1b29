"""The order in which NumPy would lay out a new array. It decides whether a reshape is a view."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.core.shapes import Shape, contiguous_strides
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.mutable.handles import path_of, traits_of, unless_c_order
from arrayctx.namespace.call import RoutineCall
from arrayctx.namespace.memory import layout_model

#: These keep the order of their operand's axes, unless they are asked for another.
LIKE = {
    "zeros_like", "ones_like", "empty_like", "full_like", "copy", "array", "asarray", "astype",
    "sort", "roll", "imag", "nan_to_num",
}  # fmt: skip
_IMPLIED_ORDER = {"ascontiguousarray": "C", "asfortranarray": "F"}
#: These follow their operands as a ufunc does.
_POINTWISE = {"where", "round", "power_operator", "cumsum", "cumprod"}


def order_of(call: RoutineCall) -> object:
    """The order that *call* asks for, if any."""
    routine = call.routine
    if "order" in routine.signature.parameters and (call.kwargs or len(call.args) > 1):
        return call.argument("order")
    return _IMPLIED_ORDER.get(routine.name)


def lies_in(array: LazyArray, order: object) -> bool:
    """Whether *array* needs no copy to be in that order."""
    if order not in ("C", "F"):
        return True
    flags = path_of(array).model().flags
    return flags.c_contiguous if order == "C" else flags.f_contiguous


def strides_of(call: RoutineCall, shape: Shape) -> tuple[int, ...] | None:
    """The strides that NumPy would give a new result of *call*, or None for C order."""
    name, order = call.routine.name, order_of(call)
    operands = [x for x in call.operands if isinstance(x, LazyArray) and x.ndim]
    if order == "A" and operands:
        order = "F" if lies_in(operands[0], "F") and not lies_in(operands[0], "C") else "C"
    if order == "F":
        return _in_order(shape, range(len(shape))[::-1])
    if order == "C" or not any(traits_of(x).strides for x in operands):
        return None
    if name in LIKE and operands[0].ndim == len(shape):
        allocated = np.empty_like(_small_model(operands[0]))
    elif call.routine.is_elementwise or (name in _POINTWISE and operands[0].ndim <= len(shape)):
        models: list[HostArray | None] = [*map(_small_model, operands), None]
        allocated = np.nditer(
            models, ["zerosize_ok"], op_dtypes=[None] * len(operands) + ["u1"]
        ).operands[-1]
    else:
        return None
    strides = (np.inf,) * (len(shape) - allocated.ndim) + allocated.strides
    return _in_order(shape, sorted(range(len(shape)), key=lambda axis: -strides[axis]))


def _small_model(array: LazyArray) -> HostArray:
    """A NumPy array with the strides of *array* and at most two elements along each axis."""
    return layout_model(tuple(min(n, 2) for n in array.shape), path_of(array).strides, 0, 1)


def _in_order(shape: Shape, axes: Sequence[int]) -> tuple[int, ...] | None:
    """The strides with which *axes* go from the slowest to the fastest. None for C order."""
    strides = dict(zip(axes, contiguous_strides(tuple(shape[k] for k in axes)), strict=True))
    return unless_c_order(shape, [strides[axis] for axis in range(len(shape))])
