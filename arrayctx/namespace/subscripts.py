"""Parses what is between square brackets, by NumPy's rules, into a pick for each axis."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import SupportsIndex

import numpy as np

from arrayctx.core.dtypes import INT64
from arrayctx.core.shapes import Shape
from arrayctx.graph import Constant, Data, Node, build
from arrayctx.graph.build.gathers import may_raise_now
from arrayctx.namespace.routine import Subscript
from arrayctx.namespace.sizes import true_positions, unraveled
from arrayctx.util.records import record


class CountsNeeded(Exception):
    """The shape of a result depends on how many entries of a mask on the device are true.

    The caller evaluates those counts, and calls the routine again with them as ``counts``.
    """


@record
class Pick:
    """What a subscript takes from one axis of the array."""

    #: The axis, or None if the subscript makes a new one of length 1.
    axis: int | None
    #: The positions along it. A single integer also drops the axis.
    taken: range | int | Node


@record
class Selection:
    """A parsed subscript."""

    picks: list[Pick]
    #: How many sliced axes come before those of the index arrays in the result.
    arrays_at: int

    @property
    def is_basic(self) -> bool:
        """Whether it has no index arrays, which NumPy calls basic indexing."""
        return not any(isinstance(pick.taken, Node) for pick in self.picks)

    @property
    def is_window(self) -> bool:
        """Whether it takes a range or a single position, which may be computed, from each axis."""
        return not any(isinstance(pick.taken, Node) and pick.taken.ndim for pick in self.picks)


def is_mask(entry: object) -> bool:
    """Whether one entry of a subscript is boolean."""
    return isinstance(entry, bool | np.bool_) or (
        isinstance(entry, Node) and entry.dtype.kind == "b"
    )


def select(shape: Shape, index: Subscript, counts: Sequence[int] | None = None) -> Selection:
    """Parse *index* for an array of *shape*. *counts* are the sums of its masks on the device."""
    used = sum(_axes_used(entry) for entry in index)
    if used > len(shape):
        raise IndexError(f"too many indices for an array of shape {shape}: {used} were given")
    ellipses = sum(entry is Ellipsis for entry in index)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")

    picks: list[Pick] = []
    fancy: list[int] = []  # The entries that count as index arrays, if any of them is an array.
    arrays_at, axis = 0, 0
    remaining = None if counts is None else iter(counts)
    for position, entry in enumerate(index if ellipses else (*index, Ellipsis)):
        if entry is None:
            new = [Pick(None, range(1))]
        elif entry is Ellipsis:
            new = [Pick(k, range(shape[k])) for k in range(axis, axis + len(shape) - used)]
        elif isinstance(entry, slice):
            new = [Pick(axis, range(shape[axis])[entry])]
        else:
            arrays_at = arrays_at if fancy else len(picks)
            fancy.append(position)
            new = (
                _mask_picks(entry, shape, axis, remaining)
                if is_mask(entry)
                else [_integer_pick(entry, shape, axis)]
            )
        picks += new
        axis += sum(pick.axis is not None for pick in new)
    together = not fancy or fancy[-1] - fancy[0] == len(fancy) - 1
    return Selection(picks, arrays_at if together else 0)


def require_mask_fits(mask: Shape, shape: Shape, axis: int) -> None:
    """Refuse a mask that does not have the shape of the axes that it covers."""
    if mask != shape[axis : axis + len(mask)]:
        raise IndexError(
            f"a boolean index of shape {mask} does not match an array of shape {shape} from axis "
            f"{axis} on"
        )


def _axes_used(entry: object) -> int:
    if is_mask(entry):
        return entry.ndim if isinstance(entry, Node) else 0
    return int(entry is not None and entry is not Ellipsis)


def _integer_pick(entry: object, shape: Shape, axis: int) -> Pick:
    if isinstance(entry, Node):
        if entry.dtype.kind not in "iu":
            raise IndexError(
                f"arrays used as indices must be of integer or boolean type, not {entry.dtype}"
            )
        return Pick(axis, entry)
    if not isinstance(entry, int | SupportsIndex):  # int is first, as the protocol is slow.
        raise IndexError(
            f"{entry!r} is not an index: only integers, slices, ..., None and integer or boolean "
            "arrays are"
        )
    position = operator.index(entry)
    if not -shape[axis] <= position < shape[axis]:
        if not may_raise_now():
            return Pick(axis, build.constant(position))
        raise IndexError(
            f"index {position} is out of bounds for axis {axis} with size {shape[axis]}"
        )
    return Pick(axis, position % shape[axis])


def _mask_picks(entry: object, shape: Shape, axis: int, counts: Iterator[int] | None) -> list[Pick]:
    """A mask stands for one index array for each of its axes, and a 0-d mask for a new axis."""
    mask = entry if isinstance(entry, Node) else build.constant(bool(entry))
    require_mask_fits(mask.shape, shape, axis)
    if isinstance(mask.op, Constant):
        flat = build.full((int(bool(mask.op.value)),), 0, INT64)
    elif isinstance(mask.op, Data) and isinstance(mask.op.buffer, np.ndarray):
        return [
            Pick(k, build.from_host(at)) for k, at in enumerate(np.nonzero(mask.op.buffer), axis)
        ]
    elif counts is None:
        raise CountsNeeded
    else:
        flat = true_positions(build.reshape(mask, (mask.size,)), next(counts))
    if mask.ndim == 0:
        return [Pick(None, flat)]
    return [Pick(k, at) for k, at in enumerate(unraveled(flat, mask.shape), axis)]
