"""Nodes without inputs."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from arrayctx.core.dtypes import INT64, Scalar, as_scalar, is_weak, scalar_dtype, supported_dtype
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Constant, Data, Iota

#: Two host arrays of up to this many bytes become the same node if their elements are equal.
MERGED_BY_VALUE = 4096


def constant(value: Node | Scalar) -> Node:
    """A number as a 0-d node, weak if it is a Python number. A node is returned as it is."""
    if isinstance(value, Node):
        return value
    spec = ArraySpec((), scalar_dtype(value), weak=is_weak(value))
    if not (spec.weak or isinstance(value, np.generic)):
        if not isinstance(value, int | float | complex):
            raise TypeError(
                f"expected a node or a number, not a {type(value).__name__}. build.from_host() "
                "makes a node of a NumPy array."
            )
        value = as_scalar(value, spec.dtype)
    return Node(Constant(value), (), spec)


def from_host(values: ArrayLike) -> Node:
    """A node that holds a copy of the NumPy array *values*."""
    given = np.asarray(values)
    array = np.array(given, supported_dtype(given.dtype), order="C")
    if array.ndim == 0:
        return constant(array.flat[0])
    array.flags.writeable = False
    key = array.tobytes() if array.nbytes <= MERGED_BY_VALUE else id(array)
    return Node(Data(array, array.copy, key), (), ArraySpec(array.shape, array.dtype))


def iota(length: int) -> Node:
    """``arange(length)``."""
    return Node(Iota(), (), ArraySpec((length,), INT64))
