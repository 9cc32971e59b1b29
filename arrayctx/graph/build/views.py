"""Operations that move elements without computing on them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

from arrayctx.core.dtypes import DType, Scalar
from arrayctx.core.shapes import (
    Shape,
    broadcasts_to,
    contiguous_strides,
    one_axis,
    reach,
    resolve_reshape,
)
from arrayctx.graph.build.leaves import constant
from arrayctx.graph.build.pointwise import cast, common_dtype
from arrayctx.graph.inference import make_node
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Concatenate, Reshape, Roll, Update, View


def view(x: Node, shape: Shape, offsets: Sequence[int], steps: Sequence[Sequence[int]]) -> Node:
    """The array of *shape* whose element ``i`` is ``x[offsets + steps @ i]``.

    *offsets* has a number for each axis of *x*. *steps* has a row for each axis of *x*, with a
    number for each axis of the result.
    """
    if 0 in shape:
        return full(shape, 0, x.dtype) if x.ndim else _view(x, shape, (), ())
    for length, offset, row in zip(x.shape, offsets, steps, strict=True):
        below, above = reach(row, shape)
        if offset < below or offset + above >= length:
            raise IndexError(f"a view reaches outside an array of shape {x.shape}")
    return _view(x, shape, tuple(offsets), tuple(map(tuple, steps)))


def _view(
    x: Node, shape: Shape, offsets: tuple[int, ...], steps: tuple[tuple[int, ...], ...]
) -> Node:
    x = cast(x, x.dtype)
    if shape == x.shape and not any(offsets) and steps == unit_steps(range(x.ndim), range(x.ndim)):
        return x
    return make_node(View(offsets, steps), [x], shape=shape)


def unviewed(
    x: Node, offsets: Sequence[int], steps: Sequence[Sequence[int]]
) -> tuple[Node, tuple[range, ...]]:
    """Undo a view: rearrange its elements *x* as they lie in its input, and say where that is.

    The result is a patch, and the region of the input that it fills. No index of the input may
    depend on two indices of the view. *x* must have length 1 on the axes that the view broadcasts.
    """
    followed = [
        next((k for k, step in enumerate(row) if step and x.shape[k] > 1), None) for row in steps
    ]
    shape = tuple(1 if k is None else x.shape[k] for k in followed)
    x, region = relabel(x, range(x.ndim), followed, shape), []
    for axis, (start, row, k) in enumerate(zip(offsets, steps, followed, strict=True)):
        step = 1 if k is None else row[k]
        span = range(start, start + step * shape[axis], step)
        region.append(span if step > 0 else span[::-1])
        x = x if step > 0 else slice_axis(x, axis, slice(None, None, -1))
    return x, tuple(region)


def unit_steps(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[tuple[int, ...], ...]:
    """The steps of a view in which each axis runs along the input's axes with the same label."""
    return tuple(tuple(int(source == label) for label in new) for source in old)


def relabel(x: Node, old: Sequence[Hashable], new: Sequence[Hashable], shape: Shape) -> Node:
    """Rearrange the axes of *x*, labelled *old*, into axes labelled *new*.

    A label that repeats in *old* takes a diagonal, one found only in *old* takes element 0, and
    one found only in *new* broadcasts.
    """
    return view(x, shape, [0] * x.ndim, unit_steps(old, new))


def transpose(x: Node, order: Sequence[int]) -> Node:
    """*x* with its axes in the given *order*, as by ``numpy.transpose``."""
    order = [one_axis(axis, x.ndim) for axis in order]
    if not len(order) == len(set(order)) == x.ndim:
        raise ValueError(f"{order} is no order for the axes of an array of shape {x.shape}")
    return relabel(x, range(x.ndim), order, tuple(x.shape[axis] for axis in order))


def broadcast_to(x: Node, shape: Shape) -> Node:
    """*x* stretched to *shape*."""
    if not broadcasts_to(x.shape, shape):
        raise ValueError(f"cannot broadcast an array of shape {x.shape} to shape {shape}")
    axes = enumerate(x.shape, len(shape) - x.ndim)
    old = [axis if length == shape[axis] else None for axis, length in axes]
    return relabel(x, old, range(len(shape)), shape)


def full(shape: Shape, value: Scalar, dtype: DType) -> Node:
    """An array with *value* in every element."""
    return _view(cast(constant(value), dtype), shape, (), ())


def slice_axis(x: Node, axis: int, part: slice) -> Node:
    """``x[:, ..., part]`` with *part* on the given axis."""
    axis = one_axis(axis, x.ndim)
    taken = range(x.shape[axis])[part]
    steps = [list(row) for row in unit_steps(range(x.ndim), range(x.ndim))]
    steps[axis][axis] = taken.step
    offsets = [taken.start if each == axis else 0 for each in range(x.ndim)]
    return view(x, (*x.shape[:axis], len(taken), *x.shape[axis + 1 :]), offsets, steps)


def reshape(x: Node, shape: Shape) -> Node:
    """The elements of *x* in C order, under another *shape*. One length in that may be -1."""
    if math.prod(shape) != x.size or -1 in shape:
        shape = resolve_reshape(x.shape, shape)
    if x.size == 0:
        return full(shape, 0, x.dtype)
    if shape == x.shape:
        return cast(x, x.dtype)
    if [n for n in x.shape if n != 1] == [n for n in shape if n != 1]:
        # Only axes of length 1 come or go. That is a view, which merges with other views.
        old = zip(x.shape, contiguous_strides(x.shape), strict=True)
        new = list(zip(shape, contiguous_strides(shape), strict=True))
        return relabel(x, [axis if axis[0] != 1 else None for axis in old], new, shape)
    return make_node(Reshape(), [x], shape=shape)


def roll(x: Node, axis: int, shift: int) -> Node:
    """*x* shifted periodically along *axis*, towards higher indices, as by ``numpy.roll``."""
    if x.size == 0 or shift % x.shape[axis] == 0:
        return x
    return make_node(Roll(one_axis(axis, x.ndim), shift % x.shape[axis]), [x])


def concatenate(parts: Sequence[Node], axis: int) -> Node:
    """*parts* joined along *axis*, in their common dtype."""
    first, axis = parts[0].shape, one_axis(axis, parts[0].ndim)
    for part in parts:
        if part.ndim != len(first) or any(
            length != first[k] for k, length in enumerate(part.shape) if k != axis
        ):
            raise ValueError(
                f"cannot concatenate arrays of shapes {first} and {part.shape}: all dimensions "
                f"except for axis {axis} must match exactly"
            )
    dtype = common_dtype(parts)
    shape = (*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :])
    filled = [cast(part, dtype) for part in parts if part.size]
    if len(filled) <= 1:
        return filled[0] if filled else full(shape, 0, dtype)
    return make_node(Concatenate(axis), filled)


def update(base: Node, patch: Node, region: Sequence[range]) -> Node:
    """A copy of *base* with *patch* written in the *region*, which has a range for each axis."""
    if patch.size == 0:
        return base
    if tuple(map(len, region)) != patch.shape or patch.ndim != base.ndim:
        raise ValueError(f"a patch of shape {patch.shape} does not fill the region {region}")
    for part, length in zip(region, base.shape, strict=True):
        if not (0 <= part[0] < length and 0 <= part[-1] < length):
            raise IndexError(f"the region {region} reaches outside an array of shape {base.shape}")
    patch = cast(patch, base.dtype)
    for axis, part in enumerate(region):
        if part.step < 0:
            patch = slice_axis(patch, axis, slice(None, None, -1))
    if patch.shape == base.shape:
        return patch
    op = Update(
        tuple(min(r[0], r[-1]) for r in region),
        tuple(abs(r.step) if len(r) > 1 else 1 for r in region),
    )
    return make_node(op, [base, patch])
