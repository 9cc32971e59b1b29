"""The supported dtypes, and NumPy's rules for promoting them."""

from __future__ import annotations

from typing import Literal, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arrayctx.core.errors import UnsupportedDTypeError

DType: TypeAlias = np.dtype[np.generic]
HostArray: TypeAlias = NDArray[np.generic]
PythonScalar: TypeAlias = bool | int | float | complex
Scalar: TypeAlias = PythonScalar | np.generic
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX128: DType = np.dtype(np.complex128)

SUPPORTED: tuple[DType, ...] = tuple(
    np.dtype(code)
    for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16"]
)
_CANONICAL = {dtype: dtype for dtype in SUPPORTED}
_SCALAR_TYPES = (float, int, complex, np.number, np.bool_)

#: The Python type whose values are held in each kind of dtype.
PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def supported_dtype(dtype: DTypeLike | None, what: str = "an array") -> DType:
    """Return *dtype* in native byte order, or raise if it is not supported.

    *what* names, in the message, the thing that would have had this dtype.
    """
    given = np.dtype(dtype)
    found = _CANONICAL.get(given if given.isnative else given.newbyteorder("="))
    if found is None:
        raise UnsupportedDTypeError(
            f"{what} would have dtype {given}, which arrayctx does not support. Convert the "
            f"data with astype() to one of: {', '.join(map(str, SUPPORTED))}."
        )
    return found


def is_scalar(value: object) -> TypeGuard[Scalar]:
    """Whether *value* is a Python or NumPy number.

    This tests the true type, since traced numbers also pass ``isinstance``.
    """
    return issubclass(type(value), _SCALAR_TYPES)


def is_weak(value: Scalar) -> bool:
    """Whether *value* adopts the precision of the array that it meets.

    Python's own numbers do. Their subclasses, such as an ``IntEnum``, do not.
    """
    return type(value) in (float, int, bool, complex)


def scalar_dtype(value: Scalar) -> DType:
    """The dtype of a number by itself, before it is promoted with an array."""
    if isinstance(value, np.generic):
        return supported_dtype(value.dtype, "a scalar")
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, int):
        return UINT64 if value >= 2**63 else INT64
    return FLOAT64 if isinstance(value, float) else COMPLEX128


def as_scalar(value: Scalar | HostArray, dtype: DType) -> np.generic:
    """A number as a NumPy scalar. A Python integer that does not fit is an error."""
    with np.errstate(all="ignore"):
        source = np.array(value) if isinstance(value, np.generic) else value
        return np.array(source, dtype).flat[0]


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real part of a *dtype* number."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def sum_dtype(dtype: DType) -> DType:
    """The dtype of a sum or product: integers widen to 64 bits."""
    return {"b": INT64, "i": INT64, "u": UINT64}.get(dtype.kind, dtype)


def inexact_dtype(dtype: DType) -> DType:
    """The dtype of a mean or a norm: integers become float64."""
    return dtype if dtype.kind in "fc" else FLOAT64


def integer_range(dtype: DType) -> tuple[int, int]:
    """The least and greatest value of an integer or boolean dtype."""
    if dtype.kind == "b":
        return 0, 1
    info = np.iinfo(dtype.name)
    return info.min, info.max
