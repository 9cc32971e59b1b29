"""Sparse matrices."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar, cast

from arrayctx.containers.trees import Composite
from arrayctx.containers.zipping import map_leaves
from arrayctx.core.dtypes import DType
from arrayctx.core.shapes import as_shape
from arrayctx.core.tags import Axis
from arrayctx.core.tagsets import Tags
from arrayctx.namespace.names import Namespace
from arrayctx.typing import Array

T = TypeVar("T")


class SparseMatrix:
    """A matrix of which only the nonzero entries are stored."""

    shape: tuple[int, int]
    # Makes `matrix @ numpy_array` reach the matrix first.
    __array_ufunc__ = None


@dataclass(frozen=True, eq=False)
class CSRMatrix(SparseMatrix, Composite):
    """Compressed sparse rows. Make one with :meth:`ArrayContext.make_csr_matrix`."""

    _np: Namespace = field(repr=False)
    shape: tuple[int, int]
    elem_values: Array
    elem_col_indices: Array
    row_starts: Array
    tags: Tags
    axes: tuple[Axis, ...]
    #: The row of each stored entry.
    _rows: Array = field(init=False, repr=False)

    def __post_init__(self) -> None:
        values, columns, starts = self.elem_values, self.elem_col_indices, self.row_starts
        if len(as_shape(self.shape)) != 2 or len(self.axes) != 2:
            raise ValueError(f"a matrix has two axes, but got shape {self.shape} and {self.axes}")
        if columns.dtype.kind not in "iu" or starts.dtype.kind not in "iu":
            raise TypeError(f"indices must be integers, not {columns.dtype} and {starts.dtype}")
        if (
            values.ndim != 1
            or columns.shape != values.shape
            or starts.shape != (self.shape[0] + 1,)
        ):
            raise ValueError(
                f"a CSR matrix of shape {self.shape} needs equally long vectors of values and "
                "columns, "
                f"and {self.shape[0] + 1} row starts, not shapes {values.shape}, {columns.shape} "
                f"and {starts.shape}"
            )
        rows = self._np.searchsorted(starts, self._np.arange(values.size), "right") - 1
        # An entry that belongs to no row is an index out of range.
        object.__setattr__(self, "_rows", self._np.where(rows < 0, self.shape[0], rows))

    @property
    def dtype(self) -> DType:
        return self.elem_values.dtype

    def __matmul__(self, other: T) -> T:
        return cast(T, map_leaves(self._times, [other]))

    def _children(self) -> dict[str, object]:
        names = "elem_values", "elem_col_indices", "row_starts", "_rows"
        return {name: getattr(self, name) for name in names}

    def _static_parts(self) -> dict[str, object]:
        return {"shape": tuple(self.shape), "tags": self.tags, "axes": self.axes, "_np": self._np}

    def _with_children(self, children: Mapping[str, object]) -> CSRMatrix:
        twin = copy.copy(self)
        vars(twin).update(children)
        return twin

    def _times(self, x: Array) -> Array:
        xp, shape = self._np, getattr(x, "shape", ())
        if shape[:1] != self.shape[1:]:
            raise ValueError(
                f"a matrix of shape {self.shape} cannot multiply an array of shape {shape}"
            )
        values = xp.reshape(self.elem_values, (self.elem_values.size, *[1] * (x.ndim - 1)))
        terms = xp.multiply(values, xp.take(x, self.elem_col_indices, 0))
        return xp.at(xp.zeros((self.shape[0], *shape[1:]), terms.dtype))[self._rows].add(terms)
