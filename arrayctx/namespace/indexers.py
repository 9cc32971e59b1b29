"""The members of ``actx.np`` that take square brackets: ``at``, ``mgrid`` and ``ogrid``."""

from __future__ import annotations

import sys
import warnings
from typing import Generic, NoReturn, TypeVar, cast

from arrayctx.core.errors import LostUpdateWarning
from arrayctx.namespace.dispatch import Apply, invoke
from arrayctx.namespace.updates import update
from arrayctx.typing import Array
from arrayctx.util.bytecode import is_discarded
from arrayctx.util.caching import Handle
from arrayctx.util.records import record

T = TypeVar("T")


@record
class At(Generic[T]):
    """``actx.np.at(x)[index]``. Each method returns an updated copy of *x*.

    Where an index repeats, :meth:`set` keeps the last value, and the other methods combine all
    values.
    """

    _apply: Apply
    _array: T
    _index: tuple[object, ...] | None = None

    def __getitem__(self, index: object) -> At[T]:
        if self._index is not None:
            raise TypeError("at(x) takes one subscript: write at(x)[i, j], not at(x)[i][j]")
        return At(self._apply, self._array, index if isinstance(index, tuple) else (index,))

    def __setitem__(self, index: object, values: object) -> NoReturn:
        raise TypeError("at(x) changes nothing in place: write x = at(x)[index].set(values)")

    def set(self, values: object) -> T:
        """Replace the elements by *values*."""
        return self._update(values, None)

    def add(self, values: object) -> T:
        """Add *values* to the elements."""
        return self._update(values, "add")

    def multiply(self, values: object) -> T:
        """Multiply the elements by *values*."""
        return self._update(values, "multiply")

    def min(self, values: object) -> T:
        """Lower the elements to *values*, where those are less."""
        return self._update(values, "minimum")

    def max(self, values: object) -> T:
        """Raise the elements to *values*, where those are greater."""
        return self._update(values, "maximum")

    def _update(self, values: object, combine: str | None) -> T:
        if self._index is None:
            raise TypeError("say which elements to update, as in at(x)[0].set(values)")
        result = invoke(self._apply, update, self._array, self._index, values, combine)
        if is_discarded(sys._getframe(2)):
            warnings.warn(
                "at(x) returns a changed copy of x, which this statement drops. Write "
                "x = actx.np.at(x)[index].set(values).",
                LostUpdateWarning,
                stacklevel=3,
            )
        return cast(T, result)


class Grid(Handle):
    """``actx.np.mgrid`` and ``actx.np.ogrid``. A step such as ``5j`` means five points."""

    def __init__(self, apply: Apply, sparse: bool) -> None:
        self._apply, self._sparse = apply, sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Array:
        from arrayctx.namespace.grids import grid, grid_arguments

        return cast(Array, invoke(self._apply, grid, *grid_arguments(key, self._sparse)))
