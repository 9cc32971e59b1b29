"""Writing entries by index, into a copy: ``actx.np.at(x)[index].set(values)``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from arrayctx.core.dtypes import DType, HostArray, Scalar
from arrayctx.core.shapes import Shape, broadcasts_to
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Input, Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.build.gathers import window_start
from arrayctx.namespace.indexing import selected
from arrayctx.namespace.joining import same_kind_cast
from arrayctx.namespace.routine import Subscript, routine
from arrayctx.namespace.subscripts import Selection, is_mask, require_mask_fits, select


def _numpy_update(
    a: HostArray,
    index: tuple[slice, ...],
    values: HostArray | Scalar,
    combine: str | None,
    counts: None = None,
) -> HostArray:
    result = np.array(a)
    if combine is None:
        result[index] = values
        return result
    if isinstance(values, np.ndarray):
        same_kind_cast(
            Node(Input("values"), (), ArraySpec(values.shape, values.dtype)), result.dtype
        )
    else:
        same_kind_cast(build.constant(values), result.dtype)
    getattr(np, combine).at(result, index, np.asarray(values, result.dtype))
    return result


@routine(_numpy_update, weak=True)
def update(
    a: Node,
    index: Subscript,
    values: Node,
    combine: str | None,
    counts: Sequence[int] | None = None,
) -> Node:
    """A copy of *a* with *values* written at *index*.

    If *combine* names a scalar function, that combines the old entries with the values.
    """
    a = cast(a, a.dtype)
    values = _converted(values, a.dtype) if combine is None else same_kind_cast(values, a.dtype)

    def merged(old: Node, values: Node) -> Node:
        new = _fitted(values, old.shape)
        return new if combine is None else pointwise(combine, old, new)

    if aligned := _as_where_operands(a, index, values):
        mask, values = aligned
        return build.where(mask, merged(a, values), a)
    selection = select(a.shape, index, counts)
    if selection.is_basic or (selection.is_window and a.size):
        return _overwritten(a, selection, merged(selected(a, selection), values))
    positions = selected(build.reshape(build.iota(a.size), a.shape), selection)
    unique = all(
        is_mask(entry) or not isinstance(entry, Node) or entry.size == 1 for entry in index
    )
    flat = build.scatter(
        build.reshape(a, (a.size,)), positions, _fitted(values, positions.shape), combine, unique
    )
    result = build.reshape(flat, a.shape)
    return result.with_spec(result.spec._replace(axis_tags=a.spec.axis_tags))


def _overwritten(a: Node, selection: Selection, patch: Node) -> Node:
    """*a* with *patch* written to the window that *selection* picks."""
    taken = [pick.taken for pick in selection.picks if pick.axis is not None]
    patch = build.reshape(patch, tuple(len(at) if isinstance(at, range) else 1 for at in taken))
    starts: list[int | Node] = []
    for axis, at in enumerate(taken):
        if isinstance(at, range):
            starts.append(min(at[0], at[-1]) if at else 0)
            patch = build.slice_axis(patch, axis, slice(None, None, 1 if at.step > 0 else -1))
        else:
            starts.append(at if isinstance(at, int) else window_start(at, 1, a.shape[axis], axis))
    steps = [abs(at.step) if isinstance(at, range) and len(at) > 1 else 1 for at in taken]
    return build.dynamic_update(a, patch, starts, steps)


@routine(None, weak=True, views=True)
def assigned(target: Node, values: Node) -> Node:
    """What ``target[...] = values`` would leave in *target*."""
    return _fitted(_converted(values, target.dtype), target.shape)


def _converted(values: Node, dtype: DType) -> Node:
    if values.spec.weak and values.dtype.kind == "c" and dtype.kind not in "cb":
        raise TypeError(f"cannot assign a Python complex number to an array of dtype {dtype}")
    return cast(values, dtype)


def _fitted(values: Node, shape: Shape) -> Node:
    """*values* broadcast to *shape*. As in an assignment, extra leading axes of length 1 go."""
    extra = max(values.ndim - len(shape), 0)
    if set(values.shape[:extra]) - {1} or not broadcasts_to(values.shape[extra:], shape):
        raise ValueError(
            f"could not broadcast values of shape {values.shape} into a selection of shape {shape}"
        )
    return build.broadcast_to(build.reshape(values, values.shape[extra:]), shape)


def _as_where_operands(a: Node, index: Subscript, values: Node) -> tuple[Node, Node] | None:
    """The mask in *index* and *values*, aligned with *a*, if the update is a plain ``where``.

    That is so if the rest of *index* is ``:`` or ``...``, and *values* do not vary along the mask.
    Otherwise this returns None.
    """
    others = [
        k
        for k, e in enumerate(index)
        if e is not Ellipsis and not (isinstance(e, slice) and e == slice(None))
    ]
    mask = index[others[0]] if len(others) == 1 else None
    if not (isinstance(mask, Node) and is_mask(mask)):
        return None
    before, after = index[: others[0]], index[others[0] + 1 :]
    select(a.shape, (*before, *[slice(None)] * mask.ndim, *after))
    axis = a.ndim - len(after) - mask.ndim if Ellipsis in before else len(before)
    require_mask_fits(mask.shape, a.shape, axis)
    trailing = a.ndim - axis - mask.ndim
    if (along := values.ndim - trailing - 1) >= 0:
        if values.shape[along] != 1:
            return None
        spread = (*values.shape[:along], *[1] * mask.ndim, *values.shape[along + 1 :])
        values = build.reshape(values, spread)
    return build.reshape(mask, (*mask.shape, *[1] * trailing)), values
