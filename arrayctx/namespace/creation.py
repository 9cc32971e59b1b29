"""Functions that make arrays."""

from __future__ import annotations

import math
import operator
import typing
from collections.abc import Mapping, Sequence
from typing import Literal, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import (
    FLOAT64,
    INT64,
    DType,
    Scalar,
    inexact_dtype,
    is_scalar,
    scalar_dtype,
    supported_dtype,
)
from arrayctx.core.shapes import ShapeLike, as_shape, broadcast_shapes
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.namespace.call import HostValue, copy_error, forbids_copy, only_numbers
from arrayctx.namespace.routine import Table, routine
from arrayctx.namespace.shape import broadcast_arrays, moveaxis, ravel
from arrayctx.namespace.standard import Device

# No value depends on the layout of an array in memory, so `order` has no effect here: a mutable
# context keeps track of it. The context checks `device`, and does not pass it on.
Order = Literal["C", "F", "A", "K"] | None


def _dtype_or(dtype: DTypeLike | None, default: DType) -> DType:
    return default if dtype is None else supported_dtype(dtype)


@routine()
def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: Order = "C", *, device: Device = None
) -> Node:
    """An array of zeros."""
    return build.full(as_shape(shape), 0, supported_dtype(dtype))


@routine()
def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: Order = "C", *, device: Device = None
) -> Node:
    """An array of ones."""
    return build.full(as_shape(shape), 1, supported_dtype(dtype))


@routine(np.zeros)
def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: Order = "C", *, device: Device = None
) -> Node:
    """An array to be filled in. It starts as zeros, so that all contexts agree."""
    return zeros(shape, dtype)


@routine(weak=True)
def full(
    shape: ShapeLike,
    fill_value: Node,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: Device = None,
) -> Node:
    """An array filled with *fill_value*."""
    return build.broadcast_to(cast(fill_value, _dtype_or(dtype, fill_value.dtype)), as_shape(shape))


@routine(weak=True)
def full_like(
    a: Node,
    fill_value: Node,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
) -> Node:
    """An array filled with *fill_value*, by default of the shape and dtype of *a*."""
    result = full(a.shape if shape is None else shape, fill_value, _dtype_or(dtype, a.dtype))
    if shape is None and a.spec.axis_tags:
        return result.with_spec(result.spec.with_axis_tags(a.spec.axis_tags))
    return result


@routine()
def zeros_like(
    a: Node,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
) -> Node:
    """Zeros, by default of the shape and dtype of *a*."""
    return full_like(a, build.constant(0), dtype, shape=shape)


@routine()
def ones_like(
    a: Node,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
) -> Node:
    """Ones, by default of the shape and dtype of *a*."""
    return full_like(a, build.constant(1), dtype, shape=shape)


@routine(np.zeros_like)
def empty_like(
    a: Node,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
) -> Node:
    """An array like *a*, to be filled in. It starts as zeros."""
    return zeros_like(a, dtype, shape=shape)


@routine()
def arange(
    start: Scalar | None = None,
    stop: Scalar | None = None,
    step: Scalar | None = None,
    dtype: DTypeLike | None = None,
    *,
    device: Device = None,
) -> Node:
    """Values from *start* up to but not including *stop*, in steps of *step*."""
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError("arange() requires stop to be specified")
    given = (0 if start is None else start, stop, 1 if step is None else step)
    first, last, stride = map(_as_number, given)
    dtypes = [each.dtype if hasattr(each, "dtype") else scalar_dtype(each) for each in given]
    result = _dtype_or(dtype, np.result_type(INT64, *dtypes))
    steps = (last - first) / stride
    if not math.isfinite(steps):
        raise ValueError(f"arange: cannot compute a length from {first}, {last} and {stride}")
    length = max(math.ceil(steps), 0)
    # NumPy takes its step from the first two values, after they have been rounded.
    head = np.array([first, first + stride][:length], result)
    if length <= 2:
        return build.from_host(head)
    if result.kind == "b":
        raise TypeError(f"arange() cannot count to {length} in booleans")
    with np.errstate(over="ignore"):
        offsets = pointwise("multiply", cast(build.iota(length), result), np.diff(head)[0])
    if result == INT64 and list(head) == [0, 1]:
        return build.iota(length)
    return pointwise("add", offsets, head[0])


def _as_number(value: object) -> int | float:
    """*value* as a Python number. It decides a length, so it must be known now."""
    number = value.item() if hasattr(value, "item") else value
    if not isinstance(number, int | float):
        raise TypeError(f"arange() takes real numbers, not {value!r}")
    return number


@routine(weak=True)
def linspace(
    start: Node,
    stop: Node,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Device = None,
) -> Node | tuple[Node, Node]:
    """*num* evenly spaced values from *start* to *stop*."""
    count = operator.index(num)
    if count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    working = inexact_dtype(build.common_dtype([start, stop]))
    start, stop = cast(start, working), cast(stop, working)
    shape = broadcast_shapes(start.shape, stop.shape)
    intervals = count - 1 if endpoint else count
    delta = pointwise("subtract", stop, start)
    step = (
        pointwise("divide", delta, intervals)
        if intervals > 0
        else cast(build.constant(math.nan), FLOAT64)
    )
    counter = build.reshape(build.iota(count), (count, *[1] * len(shape)))
    values = pointwise(
        "add",
        pointwise("multiply", cast(counter, working), step if intervals > 0 else delta),
        start,
    )
    if endpoint and count > 1:
        values = build.where(pointwise("equal", counter, intervals), stop, values)
    result = _dtype_or(dtype, working)
    values = cast(pointwise("floor", values) if result.kind in "iu" else values, result)
    values = moveaxis(values, 0, axis)
    return (values, step) if retstep else values


@routine()
def eye(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: Device = None,
) -> Node:
    """A matrix with ones on its *k*-th diagonal."""
    on_diagonal = pointwise(
        "equal", _diagonal_numbers(*as_shape((N, N if M is None else M))), operator.index(k)
    )
    return cast(on_diagonal, supported_dtype(dtype))


@routine()
def tril(m: Node, k: SupportsIndex = 0) -> Node:
    """*m* with zeros above its *k*-th diagonal."""
    return _triangle(m, "less_equal", k)


@routine()
def triu(m: Node, k: SupportsIndex = 0) -> Node:
    """*m* with zeros below its *k*-th diagonal."""
    return _triangle(m, "greater_equal", k)


def _triangle(m: Node, comparison: str, k: SupportsIndex) -> Node:
    if m.ndim == 0:
        raise TypeError("a 0-d array has no triangle")
    numbers = _diagonal_numbers(m.shape[-min(m.ndim, 2)], m.shape[-1])
    return build.where(pointwise(comparison, numbers, operator.index(k)), m, m.dtype.type(0))


def _diagonal_numbers(rows: int, columns: int) -> Node:
    return pointwise("subtract", build.iota(columns), build.reshape(build.iota(rows), (rows, 1)))


@routine()
def meshgrid(
    *xi: Node, copy: bool = True, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Node, ...]:
    """Coordinate arrays for the grid that some vectors span."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    grids = [
        build.reshape(ravel(x), tuple(x.size if k == axis else 1 for k in range(len(xi))))
        for x, axis in zip(xi, axes, strict=True)
    ]
    return tuple(grids) if sparse else broadcast_arrays(*grids)


def _list_in_dtype(args: Sequence[object], kwargs: Mapping[str, object]) -> Sequence[object]:
    """Convert a list of numbers directly to the requested dtype, so that overflow is an error."""
    source = args[0] if args else kwargs.get("a", kwargs.get("object"))
    is_list = isinstance(source, list | tuple | range)
    if forbids_copy(kwargs.get("copy")) and (is_list or is_scalar(source)):
        raise copy_error(f"a {type(source).__name__} is not an array yet")
    dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
    if dtype is None or not (is_list and only_numbers(source)):
        return args
    converted = np.array(source, typing.cast(DTypeLike, dtype))
    return (HostValue(converted), *args[1:]) if args else args


@routine(weak=True, views=True, normalize=_list_in_dtype)
def asarray(
    a: Table,
    dtype: DTypeLike | None = None,
    order: Order = None,
    *,
    copy: bool | None = None,
    device: Device = None,
) -> Node:
    """An array of this context from one of its arrays, a NumPy array, a number or nested lists.

    With ``copy=False``, anything but one of its arrays of that dtype is a ``ValueError``.
    """
    wanted = _dtype_or(dtype, a.dtype)
    if forbids_copy(copy) and wanted != a.dtype:
        raise copy_error(f"its dtype is {a.dtype}, not {wanted}")
    return astype(a, wanted, copy=bool(copy))


@routine(weak=True, views=True, normalize=_list_in_dtype)
def array(
    object: Table,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Order = "K",
    subok: bool = False,
    ndmin: SupportsIndex = 0,
) -> Node:
    """Like :func:`asarray`, but it copies by default, and has at least *ndmin* axes."""
    result = asarray(object, dtype, copy=copy)
    return build.reshape(result, (1,) * (operator.index(ndmin) - result.ndim) + result.shape)


@routine(normalize=_list_in_dtype)
def ascontiguousarray(a: Table, dtype: DTypeLike | None = None) -> Node:
    """*a* in C order, with at least one axis. The OpenCL context always copies."""
    return array(a, dtype, copy=None, ndmin=1)


@routine(normalize=_list_in_dtype)
def asfortranarray(a: Table, dtype: DTypeLike | None = None) -> Node:
    """Like :func:`ascontiguousarray`, in Fortran's order."""
    return ascontiguousarray(a, dtype)


@routine()
def copy(a: Node, order: Order = "K") -> Node:
    """An array with the entries of *a* that shares no memory with it."""
    return a


@routine(lambda x, dtype, *, copy=True: np.asarray(x).astype(dtype, copy=copy), views=True)
def astype(x: Node, dtype: DTypeLike, /, *, copy: bool = True, device: Device = None) -> Node:
    """*x* converted to *dtype*."""
    result = cast(x, supported_dtype(dtype))
    return build.copy(result) if copy and result is x else result
