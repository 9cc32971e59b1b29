"""Does a small write to a large evaluated array at once and in place, outside any trace.

Deferred, the write would cost a copy of the whole array, since an evaluation never overwrites its
inputs. A compiled function to which the array is donated needs no copy.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from arrayctx.core.dtypes import INT64
from arrayctx.core.shapes import Shape
from arrayctx.graph import build
from arrayctx.lazy import tracing
from arrayctx.lazy.array import DEFERRED, LazyArray
from arrayctx.lazy.compile import TracedFunction
from arrayctx.lazy.control import as_node
from arrayctx.lazy.mutable.handles import base_of, path_of, release_views, take_buffer
from arrayctx.lazy.mutable.lenses import Window
from arrayctx.namespace.updates import update
from arrayctx.util.signatures import Signature

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

#: A smaller array is copied in about the time that Python spends on a call.
MIN_BYTES = 1 << 21
#: A write is small if the array has at least this many times as many elements.
MIN_RATIO = 8


def is_large(base: LazyArray) -> bool:
    """Whether a small write to *base* is worth doing at once."""
    if tracing.current.trace is not None or base._buffer is DEFERRED or base.nbytes < MIN_BYTES:
        return False
    return not base._context._compiler.options["check_nans"]


def is_small_window(view: LazyArray) -> bool:
    """Whether *view* is a small slice of a large base, at a known position."""
    base, path = base_of(view), path_of(view)
    is_window = len(path.lenses) == 1 and isinstance(path.lenses[0], Window) and not path.shifts
    return is_window and is_large(base) and MIN_RATIO * view.size <= base.size


class Patcher:
    """The compiled functions that write. Positions are arguments, so one program serves all."""

    def __init__(self, actx: LazyArrayContext) -> None:
        self._actx = actx
        self._window = self._donating(_window_written, "shape", "steps")
        self._elements = self._donating(_elements_written)

    def write_window(self, view: LazyArray, patch: LazyArray) -> None:
        window = cast(Window, path_of(view).lenses[0])
        self._run(self._window, base_of(view), patch, window.offsets, window.shape, window.steps)

    def write_elements(self, base: LazyArray, index: tuple[object, ...], patch: LazyArray) -> None:
        self._run(self._elements, base, patch, index)

    def _donating(self, f: Callable[..., LazyArray], *static: str) -> Callable[..., LazyArray]:
        return TracedFunction(self._actx, f, Signature(f, frozenset(static), frozenset({"base"})))

    def _run(
        self, f: Callable[..., LazyArray], base: LazyArray, patch: LazyArray, *where: object
    ) -> None:
        # The patch may be computed from the base, whose memory must have no other user.
        (ready,) = self._actx._ready([patch])
        own = LazyArray(self._actx, ready.spec, None, ready._value())
        release_views(base)
        take_buffer(base, f(base, own, *where)._value())


def _window_written(
    base: LazyArray,
    patch: LazyArray,
    offsets: tuple[int, ...],
    shape: Shape,
    steps: tuple[tuple[int, ...], ...],
) -> LazyArray:
    shifts = tuple(build.cast(as_node(each), INT64) for each in offsets)
    window = Window(shape, (0,) * base.ndim, steps, shifts)
    return base._context._deferred(window.write(base.node, patch.node))


def _elements_written(base: LazyArray, patch: LazyArray, index: tuple[object, ...]) -> LazyArray:
    return base._call(update, base, index, patch, None)
