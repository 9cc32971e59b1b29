"""Functions that join, split and pad arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Literal, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from arrayctx.core.dtypes import Casting, supported_dtype
from arrayctx.core.shapes import ShapeLike, integers, is_several, one_axis
from arrayctx.graph import Node, build
from arrayctx.namespace.routine import routine
from arrayctx.namespace.shape import expand_dims, moveaxis, ravel, squeeze

PadMode = Literal["constant", "edge", "wrap", "reflect", "symmetric"]


@routine(weak=True)
def concatenate(
    arrays: Sequence[Node],
    /,
    axis: SupportsIndex | None = 0,
    out: None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Node:
    """The arrays joined along an existing axis, or flattened and joined if *axis* is None."""
    if not arrays:
        raise ValueError("need at least one array to concatenate")
    if axis is None:
        common = build.common_dtype(arrays)  # Python numbers stay weak until here.
        arrays, axis = [ravel(build.cast(x, common) if x.spec.weak else x) for x in arrays], 0
    if arrays[0].ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    if dtype is not None or casting != "same_kind":
        wanted = build.common_dtype(arrays) if dtype is None else dtype
        arrays = [same_kind_cast(each, wanted, casting) for each in arrays]
    return build.concatenate(arrays, one_axis(axis, arrays[0].ndim))


def same_kind_cast(x: Node, dtype: DTypeLike, casting: Casting = "same_kind") -> Node:
    """*x* cast to *dtype*. Raises a ``TypeError`` if the rule *casting* forbids that."""
    wanted = supported_dtype(dtype)
    own = build.common_dtype([x, build.constant(wanted.type(0))]) if x.spec.weak else x.dtype
    if not np.can_cast(own, wanted, casting):
        raise TypeError(f"cannot cast {x.spec} to {wanted} according to the rule {casting!r}")
    return build.cast(x, wanted)


@routine()
def stack(
    arrays: Sequence[Node],
    axis: SupportsIndex = 0,
    out: None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Node:
    """Arrays of one shape joined along a new axis."""
    shapes = list(dict.fromkeys(each.shape for each in arrays))
    if len(shapes) > 1:
        raise ValueError(
            f"all arrays to stack must have the same shape, not {shapes[0]} and {shapes[1]}"
        )
    return concatenate(
        [expand_dims(each, axis) for each in arrays], axis, dtype=dtype, casting=casting
    )


@routine()
def vstack(
    tup: Sequence[Node], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Node:
    """The arrays joined as rows."""
    rows = [each if each.ndim > 1 else build.reshape(each, (1, each.size)) for each in tup]
    return concatenate(rows, 0, dtype=dtype, casting=casting)


@routine()
def hstack(
    tup: Sequence[Node], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Node:
    """The arrays joined as columns, or end to end if they are vectors."""
    parts = [each if each.ndim else ravel(each) for each in tup]
    return concatenate(
        parts, int(any(each.ndim > 1 for each in parts[:1])), dtype=dtype, casting=casting
    )


@routine(views=True)
def split(ary: Node, indices_or_sections: ShapeLike, axis: SupportsIndex = 0) -> list[Node]:
    """*ary* cut into equal sections, or at the given indices."""
    along = one_axis(axis, ary.ndim)
    length = ary.shape[along]
    if is_several(indices_or_sections):
        cuts = [0, *integers(indices_or_sections), length]
    else:
        (sections,) = integers(indices_or_sections)
        if length % sections or sections < 0:
            raise ValueError(
                f"an axis of length {length} does not split into {sections} equal sections"
            )
        cuts = [k * length // sections for k in range(sections + 1)]
    return [build.slice_axis(ary, along, slice(*ends)) for ends in itertools.pairwise(cuts)]


@routine(None, views=True)
def unstack(x: Node, /, *, axis: SupportsIndex = 0) -> tuple[Node, ...]:
    """The slices of *x* along an axis."""
    along = one_axis(axis, x.ndim)
    return tuple(
        squeeze(build.slice_axis(x, along, slice(k, k + 1)), along) for k in range(x.shape[along])
    )


@routine()
def diff(
    a: Node,
    n: SupportsIndex = 1,
    axis: SupportsIndex = -1,
    prepend: Node | None = None,
    append: Node | None = None,
) -> Node:
    """The *n*-th differences of neighbours along an axis."""
    order = operator.index(n)
    if order == 0:
        return a
    if order < 0 or a.ndim == 0:
        raise ValueError(f"cannot take differences of order {order} of an array of shape {a.shape}")
    along = one_axis(axis, a.ndim)
    layer = (*a.shape[:along], 1, *a.shape[along + 1 :])
    a = build.concatenate(
        [x if x.ndim else build.broadcast_to(x, layer) for x in (prepend, a, append) if x], along
    )
    for _ in range(order):
        later, earlier = (build.slice_axis(a, along, part) for part in (slice(1, None), slice(-1)))
        a = build.pointwise("not_equal" if a.dtype.kind == "b" else "subtract", later, earlier)
    return a


@routine(weak=True)
def pad(
    array: Node,
    pad_width: ArrayLike | dict[int, ArrayLike],
    mode: PadMode = "constant",
    *,
    constant_values: Node | None = None,
) -> Node:
    """*array* with entries added before and after it along each axis."""
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise ValueError(
            f"pad mode {mode!r} is not one of constant, edge, wrap, reflect and symmetric"
        )
    if constant_values and mode != "constant":
        raise ValueError(f"constant_values does not go with the pad mode {mode!r}")
    result = build.cast(array, array.dtype)
    widths = _pad_widths(pad_width, array.ndim)
    fill = build.cast(constant_values or build.constant(0), array.dtype)
    if mode == "constant" and fill.ndim == 0:
        region = [
            range(before, before + n) for n, (before, _) in zip(array.shape, widths, strict=True)
        ]
        shape = tuple(part.stop + after for part, (_, after) in zip(region, widths, strict=True))
        return build.update(build.broadcast_to(fill, shape), result, region)
    for axis, (before, after) in enumerate(widths):
        length = result.shape[axis]
        borders = []
        for side, positions in enumerate(
            [np.arange(-before, 0), np.arange(length, length + after)]
        ):
            shape = (*result.shape[:axis], len(positions), *result.shape[axis + 1 :])
            if mode == "constant":
                value = build.view(
                    build.broadcast_to(fill, (array.ndim, 2)), (), (axis, side), [(), ()]
                )
                borders.append(build.broadcast_to(value, shape))
            elif len(positions) == 0:
                borders.append(build.full(shape, 0, array.dtype))
            else:
                borders.append(_take(result, axis, _source_positions(positions, length, mode)))
        result = build.concatenate([borders[0], result, borders[1]], axis)
    return result


def _pad_widths(pad_width: ArrayLike | dict[int, ArrayLike], ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        given = {one_axis(axis, ndim): width for axis, width in pad_width.items()}
        return [_pad_widths(given.get(axis, 0), 1)[0] for axis in range(ndim)]
    widths = np.asarray(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad_width must be of integral type, not {widths.dtype}")
    if (widths < 0).any():
        raise ValueError(f"pad_width cannot be negative, but is {widths.tolist()}")
    pairs: list[list[int]] = np.broadcast_to(widths, (ndim, 2)).tolist()
    return pairs


def _source_positions(
    positions: NDArray[np.int64], length: int, mode: PadMode
) -> NDArray[np.int64]:
    """For *positions* outside ``range(length)``, the positions that *mode* copies from."""
    if length == 0:
        raise ValueError(f"cannot extend an empty axis in the pad mode {mode!r}")
    if mode == "edge" or length == 1:
        return positions.clip(0, length - 1)
    period = {"wrap": length, "reflect": 2 * length - 2, "symmetric": 2 * length}[mode]
    wrapped = positions % period
    return np.where(wrapped < length, wrapped, period - wrapped - (mode == "symmetric"))


def _take(x: Node, axis: int, positions: NDArray[np.int64]) -> Node:
    """The entries at *positions* along one axis. If those are evenly spaced, this is a view."""
    front = moveaxis(x, axis, 0)
    steps = set(np.diff(positions).tolist())
    if len(steps) > 1:
        return moveaxis(build.gather(front, [build.from_host(positions)]), 0, axis)
    onward = build.slice_axis(
        front, 0, slice(int(positions[0]), None, max(steps, default=1) or x.shape[axis])
    )
    taken = build.slice_axis(onward, 0, slice(len(positions)))
    return moveaxis(build.broadcast_to(taken, (len(positions), *front.shape[1:])), 0, axis)
