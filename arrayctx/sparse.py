"""Sparse matrices in compressed rows or columns, whose arrays belong to an array context.

The classes here check their arguments and handle containers. The products themselves are routines
in ``namespace/compressed.py``.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self, TypeVar, cast

import numpy as np

from arrayctx.containers.trees import Composite
from arrayctx.containers.zipping import map_leaves
from arrayctx.core.dtypes import DType, HostArray
from arrayctx.core.shapes import as_shape
from arrayctx.core.tags import Axis
from arrayctx.core.tagsets import Tags
from arrayctx.namespace import compressed
from arrayctx.namespace.call import AnyRoutine
from arrayctx.namespace.dispatch import invoke
from arrayctx.typing import Array

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array, sparray, spmatrix

    from arrayctx.context import ArrayContext

T = TypeVar("T")


class SparseMatrix:
    """A matrix of which only the nonzero entries are stored."""

    shape: tuple[int, int]
    # Makes `matrix @ numpy_array` reach the matrix first.
    __array_ufunc__ = None


class CompressedMatrix(SparseMatrix, Composite):
    """The base of the CSR and CSC formats. ``compile`` and ``freeze`` see the arrays in it."""

    def __matmul__(self, other: T) -> T:
        def times(x: Array) -> Array:
            shape = getattr(x, "shape", ())
            if shape[:1] != self.shape[1:]:
                raise ValueError(
                    f"a matrix of shape {self.shape} cannot multiply an array of shape {shape}"
                )
            return self._times(x)

        return cast(T, map_leaves(times, [other]))

    def __rmatmul__(self, other: T) -> T:
        def times(x: Array) -> Array:
            if getattr(x, "ndim", 0) not in (1, 2) or x.shape[-1] != self.shape[0]:
                raise ValueError(
                    f"only a vector or matrix whose last axis has {self.shape[0]} entries can "
                    f"multiply a matrix of shape {self.shape} from the left"
                )
            return self._transposed_times(x.T).T

        return cast(T, map_leaves(times, [other]))

    def _with_children(self, children: Mapping[str, object]) -> Self:
        result = copy.copy(self)
        vars(result).update(children)
        return result

    def _times(self, x: Array) -> Array:
        raise NotImplementedError

    def _transposed_times(self, x: Array) -> Array:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class CSRMatrix(CompressedMatrix):
    """A sparse matrix in compressed sparse row (CSR) format.

    Make one with :meth:`ArrayContext.make_csr_matrix` or :meth:`from_scipy`. ``matrix @ x``
    multiplies along the first axis of an array *x*, or of each array in a container.
    """

    _context: ArrayContext = field(repr=False)
    shape: tuple[int, int]
    elem_values: Array
    elem_col_indices: Array
    row_starts: Array
    tags: Tags
    axes: tuple[Axis, ...]

    def __post_init__(self) -> None:
        values, columns, starts = self.elem_values, self.elem_col_indices, self.row_starts
        if len(as_shape(self.shape)) != 2 or len(self.axes) != 2:
            raise ValueError(f"a matrix has two axes, but got shape {self.shape} and {self.axes}")
        object.__setattr__(self, "shape", as_shape(self.shape))
        if columns.dtype.kind not in "iu" or starts.dtype.kind not in "iu":
            raise TypeError(f"indices must be integers, not {columns.dtype} and {starts.dtype}")
        if (
            values.ndim != 1
            or columns.shape != values.shape
            or starts.shape != (self.shape[0] + 1,)
        ):
            raise ValueError(
                f"a CSR matrix of shape {self.shape} needs equally long vectors of values and "
                f"columns, and {self.shape[0] + 1} row starts, not shapes {values.shape}, "
                f"{columns.shape} and {starts.shape}"
            )

    @staticmethod
    def from_scipy(actx: ArrayContext, matrix: sparray | spmatrix) -> CSRMatrix:
        """Copy a SciPy sparse matrix, in any format, into the context *actx*."""
        from scipy import sparse

        if not sparse.issparse(matrix):
            raise TypeError(f"expected a sparse matrix of SciPy's, not a {type(matrix).__name__}")
        rows = sparse.csr_array(matrix)
        arrays = actx.from_numpy((rows.data[: rows.nnz], rows.indices[: rows.nnz], rows.indptr))
        return actx.make_csr_matrix(rows.shape, *arrays)

    def to_scipy(self) -> csr_array:
        """Copy the matrix to the host, as a ``scipy.sparse.csr_array``."""
        from scipy import sparse

        values, columns, starts = map(self._on_host, self._children().values())
        columns = (
            columns.astype(np.int64) % self.shape[1]
            if _has_negative_columns(columns, self)
            else columns
        )
        matrix = sparse.csr_array((values, columns, starts), self.shape)
        matrix.check_format()
        return matrix

    @property
    def dtype(self) -> DType:
        return self.elem_values.dtype

    @property
    def T(self) -> CSCMatrix:
        """The transpose, which shares the arrays."""
        return CSCMatrix(self)

    def diagonal(self, k: int = 0) -> Array:
        """The *k*-th diagonal as a dense vector: the entries at ``(i, i + k)``."""
        return self._run(compressed.diagonal, self.shape[1], operator.index(k))

    def _children(self) -> dict[str, object]:
        names = "elem_values", "elem_col_indices", "row_starts"
        return {name: getattr(self, name) for name in names}

    def _static_parts(self) -> dict[str, object]:
        return {"shape": self.shape, "tags": self.tags, "axes": self.axes, "np": self._context.np}

    def _times(self, x: Array) -> Array:
        return self._run(compressed.product, x)

    def _transposed_times(self, x: Array) -> Array:
        return self._run(compressed.transposed_product, x, self.shape[1])

    def _run(self, routine: AnyRoutine, *args: object) -> Array:
        return cast(
            Array, invoke(self._context.np._apply, routine, *self._children().values(), *args)
        )

    def _on_host(self, array: object) -> HostArray:
        is_on_host = isinstance(array, np.ndarray)
        return np.array(array) if is_on_host else cast(HostArray, self._context.to_numpy(array))


def _has_negative_columns(columns: HostArray, matrix: CSRMatrix) -> bool:
    """Whether some column indices count from the end, and all of them are in range."""
    width = matrix.shape[1]
    return -width <= int(columns.min(initial=0)) < 0 and int(columns.max()) < width


@dataclass(frozen=True, eq=False)
class CSCMatrix(CompressedMatrix):
    """Compressed sparse columns: the transpose of a :class:`CSRMatrix`."""

    #: The transpose.
    T: CSRMatrix

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", self.T.shape[::-1])

    def to_scipy(self) -> csc_array:
        """Copy the matrix to the host, as a ``scipy.sparse.csc_array``."""
        return self.T.to_scipy().T

    @property
    def dtype(self) -> DType:
        return self.T.dtype

    def diagonal(self, k: int = 0) -> Array:
        """The *k*-th diagonal as a dense vector: the entries at ``(i, i + k)``."""
        return self.T.diagonal(-operator.index(k))

    def _children(self) -> dict[str, object]:
        return {"T": self.T}

    def _static_parts(self) -> dict[str, object]:
        return {}

    def _times(self, x: Array) -> Array:
        return self.T._transposed_times(x)

    def _transposed_times(self, x: Array) -> Array:
        return self.T._times(x)
