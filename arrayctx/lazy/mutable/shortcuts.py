"""Fast paths to read and write a mutable array at integers and slices."""

from __future__ import annotations

from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, View
from arrayctx.graph.provenance import attributed_to, caller
from arrayctx.lazy import tracing
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.mutable.handles import ArrayView, base_of, path_of, write
from arrayctx.lazy.mutable.lenses import Window
from arrayctx.lazy.subscripts import plain_view


def read(array: LazyArray, index: object) -> LazyArray | None:
    """``array[index]``, or None if the fast path does not apply."""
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
    """``array[index] = value``. It returns False if the fast path does not apply."""
    if type(array) is not LazyArray or not (isinstance(value, LazyArray) and tracing.current.trace):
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
    if type(array) not in (LazyArray, ArrayView) or array.spec.axis_tags:
        return None
    if (found := plain_view(array.shape, index)) is None:
        return None
    shape, view = found
    if shape == array.shape and not tracing.current.trace:  # A whole view shares the buffer.
        return None
    return Window(shape, view.offsets, view.steps, (None,) * array.ndim)
