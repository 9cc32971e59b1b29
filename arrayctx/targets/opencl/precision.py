"""Warnings and errors for devices whose arithmetic falls short of NumPy's."""

from __future__ import annotations

import warnings

import pyopencl as cl

from arrayctx.core.dtypes import FLOAT32
from arrayctx.core.errors import UnsupportedDTypeError
from arrayctx.graph import Graph, Pointwise
from arrayctx.graph.provenance import caller
from arrayctx.targets.opencl.devices import describe
from arrayctx.targets.single_precision import first_double_on_device

_DIVISIONS_AND_ROOTS = {"divide", "floor_divide", "reciprocal", "sqrt"}
_NUMBERS_IN_LOOPS = (
    " A Python float that changes in a loop, such as i * dt, is a float64 on the device: "
    "make dt, or the first value of a carry, an np.float32."
)


def rounds_correctly(device: cl.Device) -> bool:
    """Whether *device* can round float32 ``/`` and ``sqrt`` correctly, which is optional."""
    return bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)


def warn_of_rounding(graph: Graph, device: cl.Device) -> bool:
    """Warn if *graph* has an operation that *device* rounds loosely, and return whether it has."""
    for node in graph.all_nodes:
        name = node.op.function.name if isinstance(node.op, Pointwise) else None
        if name in _DIVISIONS_AND_ROOTS and node.dtype == FLOAT32:
            message = (
                f"{describe(device)} cannot round float32 division and sqrt correctly, so this "
                f"{name} and others may differ from NumPy's by up to 3 units in the last place. "
                "Use float64 or another device where the bits matter. A lazy context with "
                "fast_math=True does not warn."
            )
            warnings.warn_explicit(message, RuntimeWarning, *(node.origin or caller()))
            return True
    return False


def require_single_precision(graph: Graph, device: cl.Device) -> None:
    """Refuse a *graph* for which *device* would have to compute in double precision."""
    if (node := first_double_on_device(graph)) is not None:
        loops = [x for x in graph.nodes if x.op.bodies]
        in_bodies = node not in graph.nodes or any(node in x.inputs for x in loops)
        origin = f", made at {node.origin}" if node.origin else ""
        advice = _NUMBERS_IN_LOOPS if in_bodies and not node.shape else ""
        raise UnsupportedDTypeError(
            f"{describe(device)} has no double precision, but this needs a {node.spec} array"
            f"{origin}. Use float32 arrays with Python or float32 numbers, or choose another "
            f"device with PYOPENCL_CTX.{advice}"
        )
