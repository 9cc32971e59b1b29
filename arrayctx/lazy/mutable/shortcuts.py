"""A quick way for subscripts of Python's own integers and slices, which fill a long trace."""

from __future__ import annotations

import functools

from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, View
from arrayctx.graph.build.views import unit_steps
from arrayctx.graph.provenance import attributed_to, caller
from arrayctx.lazy import tracing
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.mutable.handles import ArrayView, base_of, path_of, write
from arrayctx.lazy.mutable.lenses import Window

_BOUNDS = {int, type(None)}


def read(array: LazyArray, index: object) -> LazyArray | None:
    """``array[index]``, or None if it must take the general way."""
    if (window := _window(array, index)) is None:
        return None
    actx, spec = array._context, ArraySpec(window.shape, array.dtype)
    with attributed_to(caller()):
        if not window.shape:
            source = actx._thaw(array).node
            return actx._deferred(Node(View(window.offsets, window.steps), [source], spec))
        path = path_of(array).then(window)
        return None if path is None else ArrayView(actx._thaw(base_of(array)), path, spec)


def assign(array: LazyArray, index: object, value: object) -> bool:
    """``array[index] = value``. False if it must take the general way."""
    if type(array) is not LazyArray or not isinstance(value, LazyArray):
        return False
    window = _window(array, index)
    if window is None or type(value) not in (LazyArray, ArrayView):
        return False
    if value.spec != ArraySpec(window.shape, array.dtype):
        return False
    if base_of(value) is not array or path_of(value).lenses != (window,):
        thaw = array._context._thaw
        with attributed_to(caller()):
            write(array, window.write(thaw(array).node, thaw(value).node))
    return True


def _window(array: LazyArray, index: object) -> Window | None:
    shape, entries = array.spec.shape, index if type(index) is tuple else (index,)
    is_plain = type(array) in (LazyArray, ArrayView) and not array.spec.axis_tags
    if not (is_plain and tracing.current.trace and 0 < len(entries) <= len(shape)):
        return None
    offsets, steps, lengths = [], [], []
    for entry, length in zip((*entries, *[slice(None)] * len(shape)), shape, strict=False):
        if type(entry) is int and -length <= entry < length:
            offsets.append(entry % length)
            steps.append(0)
        elif type(entry) is slice and _is_plain(entry) and (taken := range(length)[entry]):
            offsets.append(taken.start)
            steps.append(taken.step)
            lengths.append(len(taken))
        else:
            return None
    return Window(tuple(lengths), tuple(offsets), _matrix(tuple(steps)), (None,) * len(shape))


def _is_plain(entry: slice) -> bool:
    return {type(entry.start), type(entry.stop), type(entry.step)} <= _BOUNDS


@functools.lru_cache(maxsize=256)
def _matrix(steps: Shape) -> tuple[tuple[int, ...], ...]:
    """The steps of a view that keeps the axes whose step is not 0."""
    rows = unit_steps(range(len(steps)), [axis for axis, step in enumerate(steps) if step])
    return tuple(tuple(step * x for x in row) for step, row in zip(steps, rows, strict=True))
