"""Points on a line or a grid, beyond ``arange``, ``linspace`` and ``meshgrid``."""

from __future__ import annotations

import math
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import BOOL, inexact_dtype, supported_dtype
from arrayctx.core.shapes import ShapeLike, as_shape
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.namespace.creation import linspace, meshgrid
from arrayctx.namespace.joining import stack
from arrayctx.namespace.pointwise import power
from arrayctx.namespace.routine import Indices, routine
from arrayctx.namespace.shape import broadcast_arrays, expand_dims, moveaxis
from arrayctx.namespace.shorthand import add, divide, either, equal, multiply


def _spaced(start: Node, stop: Node, num: SupportsIndex, endpoint: bool, axis: int = 0) -> Node:
    values = linspace(start, stop, num, endpoint, axis=axis)
    assert isinstance(values, Node)
    return values


@routine(weak=True)
def logspace(
    start: Node,
    stop: Node,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    base: Node | None = None,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Node:
    """*num* powers of *base*, by default of 10, with evenly spaced exponents."""
    base = base or build.constant(10.0)
    if base.ndim:
        start, stop, base = broadcast_arrays(*(cast(x, x.dtype) for x in (start, stop, base)))
        base = expand_dims(base, axis)
    values = power(base, _spaced(start, stop, num, endpoint, axis))
    return values if dtype is None else cast(values, supported_dtype(dtype))


@routine()
def geomspace(
    start: Node,
    stop: Node,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Node:
    """*num* values from *start* to *stop*, with a constant ratio."""
    working = inexact_dtype(np.result_type(start.dtype, stop.dtype, supported_dtype(dtype)))
    start, stop = cast(start, working), cast(stop, working)
    direction = pointwise("sign", start)
    first, last = (pointwise("log10", divide(x, direction)) for x in (start, stop))
    values = multiply(logspace(first, last, num, endpoint), direction)
    count = values.shape[0]
    counter = build.reshape(build.iota(count), (count, *[1] * (values.ndim - 1)))
    if endpoint:
        values = build.where(equal(counter, count - 1), stop, values)
    values = moveaxis(build.where(equal(counter, 0), start, values), 0, axis)
    values = values if dtype is None else cast(values, supported_dtype(dtype))
    message = "Geometric sequence cannot include zero"
    return build.fail_if(either(equal(start, 0), equal(stop, 0)), ValueError, message, values)


@routine()
def indices(
    dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False
) -> Node | tuple[Node, ...]:
    """For each axis, the index along it of each point of a grid."""
    own = supported_dtype(dtype)
    lines = [cast(build.iota(length), own) for length in as_shape(dimensions)]
    grids = meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else stack(grids) if grids else build.full((0,), 0, own)


@routine(np.ix_)
def ix__(*args: Indices) -> tuple[Node, ...]:
    """Subscripts that select every combination of some vectors of integers."""
    for each in args:
        if each.ndim != 1:
            raise ValueError(f"ix_() takes vectors, not an array of shape {each.shape}")
        if each.dtype == BOOL:
            raise TypeError("ix_() takes no mask on a device: pass nonzero(mask)[0]")
    return meshgrid(*args, sparse=True, indexing="ij")


@routine(None, weak=True)
def grid(
    lengths: tuple[int, ...], sparse: bool, several: bool, *starts_and_steps: Node
) -> Node | tuple[Node, ...]:
    """The result of ``mgrid`` or ``ogrid``, given a start and a step for each axis."""
    dtype = build.common_dtype([*starts_and_steps, build.constant(0)])
    lines = [
        add(multiply(cast(build.iota(length), dtype), step), start)
        for length, start, step in zip(
            lengths, starts_and_steps[::2], starts_and_steps[1::2], strict=True
        )
    ]
    if not several:
        return lines[0]
    grids = meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else stack(grids)


def grid_arguments(key: slice | tuple[slice, ...], sparse: bool) -> tuple[object, ...]:
    """The arguments of :func:`grid` for a subscript. An imaginary step is a number of points."""
    lengths, numbers = [], []
    for part in key if isinstance(key, tuple) else (key,):
        if not isinstance(part, slice) or part.stop is None:
            raise TypeError(f"a grid takes slices with a stop, such as 0:1:5j, not {part!r}")
        start = 0 if part.start is None else part.start
        step = 1 if part.step is None else part.step
        if isinstance(step, complex | np.complexfloating):
            lengths.append(int(abs(complex(step))))
            step = (part.stop - start) / float(max(lengths[-1] - 1, 1))
        else:
            lengths.append(max(math.ceil(float((part.stop - start) / step)), 0))
            start = start + 0 * part.stop  # The dtype of the stop takes part in promotion.
        numbers += [start, step]
    return tuple(lengths), sparse, isinstance(key, tuple), *numbers
