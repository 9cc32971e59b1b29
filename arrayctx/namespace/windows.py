"""Windows of a fixed shape at a computed offset, which a slice cannot take while compiling."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import SupportsIndex

from arrayctx.core.shapes import Shape
from arrayctx.graph import Node, build
from arrayctx.graph.build.gathers import window_start
from arrayctx.namespace.routine import routine


@routine(None)
def dynamic_slice(
    operand: Node, start_indices: Sequence[Node], slice_sizes: Sequence[SupportsIndex]
) -> Node:
    """The window of shape *slice_sizes* that begins at *start_indices*, one for each axis.

    A negative start counts from the end. A window that sticks out raises :class:`IndexError`.
    """
    shape = tuple(map(operator.index, slice_sizes))
    starts = _starts("dynamic_slice", operand, start_indices, shape)
    return build.dynamic_slice(operand, starts, shape)


@routine(None)
def dynamic_update_slice(operand: Node, update: Node, start_indices: Sequence[Node]) -> Node:
    """A copy of *operand* with *update* in the window that begins at *start_indices*.

    *update* is cast as in an assignment. The starts are as in :func:`dynamic_slice`.
    """
    starts = _starts("dynamic_update_slice", operand, start_indices, update.shape)
    return build.dynamic_update(operand, update, starts)


def _starts(name: str, x: Node, starts: Sequence[Node], shape: Shape) -> list[int | Node]:
    if not len(starts) == len(shape) == x.ndim:
        raise ValueError(
            f"{name}: an array of shape {x.shape} needs a start and a size for each axis, not "
            f"{len(starts)} starts and a window of shape {shape}"
        )
    for start in starts:
        if start.ndim or start.dtype.kind not in "iu":
            raise TypeError(f"{name}: each start must be one integer, not {start.spec}")
    if min(shape, default=0) < 0:
        raise ValueError(f"{name}: a window cannot have the shape {shape}")
    if any(map(operator.gt, shape, x.shape)):
        raise IndexError(f"{name}: a window of shape {shape} does not fit in the shape {x.shape}")
    return list(map(window_start, starts, shape, x.shape, range(x.ndim)))
