"""A fast path for subscripts of integers and slices, which fill long traces and Python loops."""

from __future__ import annotations

import functools
from typing import cast

import numpy as np

from arrayctx.core.shapes import Shape
from arrayctx.graph import View
from arrayctx.graph.build.views import unit_steps

_INTEGERS = {int, np.int32, np.int64}
_BOUNDS = {*_INTEGERS, type(None)}


def plain_view(shape: Shape, index: object) -> tuple[Shape, View] | None:
    """The shape and the view that *index* takes from *shape*. None if it is not that simple."""
    entries = index if type(index) is tuple else (index,)
    if not 0 < len(entries) <= len(shape):
        return None
    offsets, steps, lengths = [], [], []
    for entry, length in zip((*entries, *[slice(None)] * len(shape)), shape, strict=False):
        if type(entry) in _INTEGERS and -length <= (position := int(cast(int, entry))) < length:
            offsets.append(position % length)
            steps.append(0)
        elif type(entry) is slice and _is_plain(entry) and (taken := range(length)[entry]):
            offsets.append(taken.start)
            steps.append(taken.step)
            lengths.append(len(taken))
        else:
            return None
    return tuple(lengths), View(tuple(offsets), _matrix(tuple(steps)))


def _is_plain(entry: slice) -> bool:
    return {type(entry.start), type(entry.stop), type(entry.step)} <= _BOUNDS


@functools.lru_cache(maxsize=256)
def _matrix(steps: Shape) -> tuple[tuple[int, ...], ...]:
    """The steps of a view that keeps the axes whose step is not 0."""
    rows = unit_steps(range(len(steps)), [axis for axis, step in enumerate(steps) if step])
    return tuple(tuple(step * x for x in row) for step, row in zip(steps, rows, strict=True))
