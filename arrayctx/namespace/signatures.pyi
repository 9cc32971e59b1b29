"""The namespaces as users call them. ``python doc/make_signatures.py`` writes this file."""

# fmt: off
# ruff: noqa
# mypy: disable-error-code="assignment, override"

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol, SupportsIndex

from numpy.typing import ArrayLike, DTypeLike

from arrayctx.core.dtypes import Casting, Scalar
from arrayctx.core.shapes import AxesLike, ShapeLike
from arrayctx.namespace import names
from arrayctx.namespace.standard import Device
from arrayctx.typing import Array
from arrayctx.typing import ArrayOrContainerOrScalar as Operand

class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array

class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array

class QRResult(NamedTuple):
    Q: Array
    R: Array

class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array

class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array

class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array

class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array

class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array

class BinaryUFunc(Protocol):
    def __call__(self, x1: Operand, x2: Operand, /, out: Operand | tuple[Operand | None,
            ...] | None = None, *, dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array: ...
    def outer(self, A: Operand, B: Operand, /, *, dtype: DTypeLike | None = None) -> Array:
        """The function of each entry of *A* with each entry of *B*."""
    def reduce(self, /, array: Operand, axis: AxesLike = 0, dtype: DTypeLike | None = None,
            out: Operand | None = None, keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The entries along some axes, combined by the function."""
    def accumulate(self, /, array: Operand, axis: SupportsIndex = 0, dtype: DTypeLike | None = None,
            out: Operand | None = None) -> Array:
        """The running results of combining the entries along an axis."""
    def reduceat(self, /, array: Operand, indices: Operand, axis: SupportsIndex = 0,
            dtype: DTypeLike | None = None, out: Operand | None = None) -> Array:
        """Reduce each slice from one of the *indices* to the next, taking at least one entry."""
    def at(self, a: Operand, indices: object, b: Operand, /) -> None: ...

class FFTNamespace(names.FFTNamespace):
    def fft(self, /, a: Operand, n: SupportsIndex | None = None, axis: SupportsIndex = -1,
            norm: Literal['backward', 'forward', 'ortho'] | None = None,
            out: Operand | None = None) -> Array:
        """The discrete Fourier transform along an axis, which is cropped or padded to *n*
        points."""
    def fft2(self, /, a: Operand, s: Sequence[SupportsIndex | None] | None = None,
            axes: Sequence[SupportsIndex] | None = (-2, -1), norm: Literal['backward', 'forward',
            'ortho'] | None = None, out: Operand | None = None) -> Array:
        """The transform along several axes, by default the last two, with the lengths *s*."""
    def fftfreq(self, /, n: SupportsIndex, d: Operand | None = None, device: Device = None, *,
            dtype: DTypeLike | None = None) -> Array:
        """The frequencies of the modes of *n* points that are *d* apart, by default 1."""
    def fftn(self, /, a: Operand, s: Sequence[SupportsIndex | None] | None = None,
            axes: Sequence[SupportsIndex] | None = None, norm: Literal['backward', 'forward',
            'ortho'] | None = None, out: Operand | None = None) -> Array:
        """The transform along several axes, by default all, with the lengths *s*."""
    def fftshift(self, /, x: Operand, axes: AxesLike = None) -> Array:
        """*x* with the zero frequency in the middle of some axes, by default of all."""
    def hfft(self, /, a: Operand, n: SupportsIndex | None = None, axis: SupportsIndex = -1,
            norm: Literal['backward', 'forward', 'ortho'] | None = None,
            out: Operand | None = None) -> Array:
        """The real spectrum of a Hermitian signal, of which *a* is the first half."""
    def ifft(self, /, a: Operand, n: SupportsIndex | None = None, axis: SupportsIndex = -1,
            norm: Literal['backward', 'forward', 'ortho'] | None = None,
            out: Operand | None = None) -> Array:
        """The inverse of :func:`fft`."""
    def ifft2(self, /, a: Operand, s: Sequence[SupportsIndex | None] | None = None,
            axes: Sequence[SupportsIndex] | None = (-2, -1), norm: Literal['backward', 'forward',
            'ortho'] | None = None, out: Operand | None = None) -> Array:
        """The inverse of :func:`fft2`."""
    def ifftn(self, /, a: Operand, s: Sequence[SupportsIndex | None] | None = None,
            axes: Sequence[SupportsIndex] | None = None, norm: Literal['backward', 'forward',
            'ortho'] | None = None, out: Operand | None = None) -> Array:
        """The inverse of :func:`fftn`."""
    def ifftshift(self, /, x: Operand, axes: AxesLike = None) -> Array:
        """The inverse of :func:`fftshift`."""
    def ihfft(self, /, a: Operand, n: SupportsIndex | None = None, axis: SupportsIndex = -1,
            norm: Literal['backward', 'forward', 'ortho'] | None = None,
            out: Operand | None = None) -> Array:
        """The inverse of :func:`hfft`."""
    def irfft(self, /, a: Operand, n: SupportsIndex | None = None, axis: SupportsIndex = -1,
            norm: Literal['backward', 'forward', 'ortho'] | None = None,
            out: Operand | None = None) -> Array:
        """The inverse of :func:`rfft`. Its length is even unless *n* says otherwise."""
    def irfft2(self, /, a: Operand, s: Sequence[SupportsIndex | None] | None = None,
            axes: Sequence[SupportsIndex] | None = (-2, -1), norm: Literal['backward', 'forward',
            'ortho'] | None = None, out: Operand | None = None) -> Array:
        """The inverse of :func:`rfft2`. The last length is even unless *s* says otherwise."""
    def irfftn(self, /, a: Operand, s: Sequence[SupportsIndex | None] | None = None,
            axes: Sequence[SupportsIndex] | None = None, norm: Literal['backward', 'forward',
            'ortho'] | None = None, out: Operand | None = None) -> Array:
        """The inverse of :func:`rfftn`. The last length is even unless *s* says otherwise."""
    def rfft(self, /, a: Operand, n: SupportsIndex | None = None, axis: SupportsIndex = -1,
            norm: Literal['backward', 'forward', 'ortho'] | None = None,
            out: Operand | None = None) -> Array:
        """The modes of a real signal whose frequencies are not negative."""
    def rfft2(self, /, a: Operand, s: Sequence[SupportsIndex | None] | None = None,
            axes: Sequence[SupportsIndex] | None = (-2, -1), norm: Literal['backward', 'forward',
            'ortho'] | None = None, out: Operand | None = None) -> Array:
        """:func:`fft2` of a real signal, with half of the modes along the last of the axes."""
    def rfftfreq(self, /, n: SupportsIndex, d: Operand | None = None, device: Device = None, *,
            dtype: DTypeLike | None = None) -> Array:
        """The frequencies of the modes that :func:`rfft` gives."""
    def rfftn(self, /, a: Operand, s: Sequence[SupportsIndex | None] | None = None,
            axes: Sequence[SupportsIndex] | None = None, norm: Literal['backward', 'forward',
            'ortho'] | None = None, out: Operand | None = None) -> Array:
        """:func:`fftn` of a real signal, with half of the modes along the last of the axes."""

class LinalgNamespace(names.LinalgNamespace):
    def cholesky(self, a: Operand, /, *, upper: bool = False) -> Array:
        """The lower triangular ``L`` with ``L @ L.mT.conj() == a``, or if *upper* its adjoint."""
    def cond(self, /, x: Operand, p: float | Literal['fro', 'nuc'] | None = None) -> Array:
        """The condition number in the norm of order *p*, by default 2. It may be infinite."""
    def cross(self, x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
        """The cross product of vectors with three components."""
    def det(self, /, a: Operand) -> Array:
        """The determinant."""
    def diagonal(self, x: Operand, /, *, offset: SupportsIndex = 0) -> Array:
        """A diagonal of the matrices in the last two axes."""
    def eig(self, /, a: Operand) -> EigResult:
        """The eigenvalues, and the eigenvectors as columns. Both are complex, whatever their
        values."""
    def eigh(self, /, a: Operand, UPLO: str = 'L') -> EighResult:
        """The eigenvalues of a Hermitian matrix in ascending order, and its eigenvectors as
        columns."""
    def eigvals(self, /, a: Operand) -> Array:
        """The eigenvalues. They are complex, whatever their values."""
    def eigvalsh(self, /, a: Operand, UPLO: str = 'L') -> Array:
        """The eigenvalues of a Hermitian matrix in ascending order. Only one triangle is read."""
    def inv(self, /, a: Operand) -> Array:
        """The inverse."""
    def lstsq(self, /, a: Operand, b: Operand, rcond: Operand | None = None) -> tuple[Array, Array,
            Array, Array]:
        """The least-squares solution of ``a @ x == b``, the residuals, rank and singular values."""
    def matmul(self, x1: Operand, x2: Operand, /, out: Operand | tuple[Operand | None,
            ...] | None = None, *, dtype: DTypeLike | None = None,
            casting: Casting = 'same_kind') -> Array:
        """The matrix product. Leading axes broadcast."""
    def matrix_norm(self, x: Operand, /, *, keepdims: bool = False, ord: float | Literal['fro',
            'nuc'] | None = 'fro') -> Array:
        """A norm of the matrices in the last two axes."""
    def matrix_power(self, /, a: Operand, n: SupportsIndex) -> Array:
        """The product of *n* copies of *a*, or of its inverse if *n* is negative."""
    def matrix_rank(self, /, A: Operand, tol: Operand | None = None, hermitian: bool = False, *,
            rtol: Operand | None = None) -> Array:
        """How many singular values exceed *tol*, or *rtol* times the largest."""
    def matrix_transpose(self, x: Operand, /) -> Array:
        """*x* with its last two axes exchanged."""
    def multi_dot(self, /, arrays: Iterable[Operand], *, out: Operand | None = None) -> Array:
        """The product of matrices, in the cheapest order. The first and last may be vectors."""
    def norm(self, /, x: Operand, ord: float | Literal['fro', 'nuc'] | None = None,
            axis: AxesLike = None, keepdims: bool = False) -> Array:
        """A vector or matrix norm."""
    def outer(self, x1: Operand, x2: Operand, /) -> Array:
        """The outer product of two vectors."""
    def pinv(self, /, a: Operand, rcond: Operand | None = None, hermitian: bool = False, *,
            rtol: Operand | None = 1e-15) -> Array:
        """The pseudo-inverse. Singular values up to *rcond* or *rtol* times the largest count as
        0."""
    def qr(self, /, a: Operand, mode: Literal['reduced', 'complete', 'r'] = 'reduced') -> QRResult:
        """The factors ``Q``, with orthonormal columns, and upper triangular ``R``, or only
        ``R``."""
    def slogdet(self, /, a: Operand) -> SlogdetResult:
        """The sign of the determinant, and the logarithm of its modulus."""
    def solve(self, /, a: Operand, b: Operand) -> Array:
        """The *x* for which ``a @ x == b``. *b* is a vector if it has one axis, and else
        matrices."""
    def solve_tridiagonal(self, /, lower: Operand, diagonal: Operand, upper: Operand, b: Operand,
            axis: SupportsIndex = -1) -> Array:
        """The *x* with ``lower[i] * x[i - 1] + diagonal[i] * x[i] + upper[i] * x[i + 1] ==
        b[i]``."""
    def svd(self, /, a: Operand, full_matrices: bool = True, compute_uv: bool = True,
            hermitian: bool = False) -> SVDResult:
        """The singular value decomposition, or only the values."""
    def svdvals(self, x: Operand, /) -> Array:
        """The singular values, in descending order."""
    def tensordot(self, /, a: Operand, b: Operand, axes: SupportsIndex | tuple[ShapeLike,
            ShapeLike] = 2) -> Array:
        """The sum of products over pairs of axes, or over *a*'s last *axes* and *b*'s first."""
    def tensorinv(self, /, a: Operand, ind: int = 2) -> Array:
        """The inverse for ``tensordot(..., ind)``."""
    def tensorsolve(self, /, a: Operand, b: Operand, axes: Sequence[int] | None = None) -> Array:
        """The *x* for which ``tensordot(a, x, x.ndim) == b``, once *a*'s *axes* are moved last."""
    def trace(self, x: Operand, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
        """The sum along a diagonal of the matrices in the last two axes."""
    def vecdot(self, x1: Operand, x2: Operand, /, out: Operand | tuple[Operand | None,
            ...] | None = None, *, axis: SupportsIndex = -1, dtype: DTypeLike | None = None,
            casting: Casting = 'same_kind') -> Array:
        """The sum of ``conj(x1) * x2`` along one axis. The other axes broadcast."""
    def vector_norm(self, x: Operand, /, *, axis: AxesLike = None, keepdims: bool = False,
            ord: float = 2) -> Array:
        """A norm of the entries along any axes, taken as one vector."""

class RandomNamespace(names.RandomNamespace):
    def fold_in(self, /, key: Operand, data: Operand) -> Array:
        """The key that :func:`split` gives in row *data*, such as the number of a step or a
        rank."""
    def integers(self, /, key: Operand, shape: ShapeLike = (), minval: Operand | None = None,
            maxval: Operand | None = None, dtype: DTypeLike = ..., *, low: Operand | None = None,
            high: Operand | None = None) -> Array:
        """Uniform random integers in ``[minval, maxval)``. *minval* is 0 by default."""
    def key(self, /, seed: Operand) -> Array:
        """The key for an integer of up to 64 bits: a ``uint32`` array of shape ``(2,)``."""
    def normal(self, /, key: Operand, shape: ShapeLike = (), dtype: DTypeLike = ...) -> Array:
        """Normal random numbers with mean 0 and variance 1. A complex one has 1/2 in each part."""
    def split(self, /, key: Operand, num: ShapeLike = 2) -> Array:
        """*num* independent keys, as the rows of an array. Do not use *key* again afterwards."""
    def uniform(self, /, key: Operand, shape: ShapeLike = (), dtype: DTypeLike = ...,
            minval: Operand | None = None, maxval: Operand | None = None, *,
            low: Operand | None = None, high: Operand | None = None) -> Array:
        """Uniform random numbers in ``[minval, maxval)``, by default in ``[0, 1)``."""

class Namespace(names.Namespace):
    fft: FFTNamespace
    linalg: LinalgNamespace
    def abs(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``absolute`` of each entry."""
    def absolute(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``absolute`` of each entry."""
    def acos(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arccos`` of each entry."""
    def acosh(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arccosh`` of each entry."""
    add: BinaryUFunc
    def all(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            keepdims: bool = False, *, where: Operand | None = None) -> Array:
        """Whether all entries along some axes are true, that is, not zero."""
    def allclose(self, /, a: Operand, b: Operand, rtol: Operand | None = None,
            atol: Operand | None = None, equal_nan: bool = False) -> Array:
        """Whether :func:`isclose` holds everywhere, as a 0-d array."""
    def amax(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The greatest entry along some axes. It is NaN if any entry is."""
    def amin(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The least entry along some axes. It is NaN if any entry is."""
    def angle(self, /, z: Operand, deg: bool = False) -> Array:
        """The angle between a complex number and the positive real axis."""
    def any(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            keepdims: bool = False, *, where: Operand | None = None) -> Array:
        """Whether any entry along some axes is true, that is, not zero."""
    def append(self, /, arr: Operand, values: Operand, axis: SupportsIndex | None = None) -> Array:
        """*values* after *arr* along an axis, or after its flattened entries."""
    def arange(self, /, start: Scalar | None = None, stop: Scalar | None = None,
            step: Scalar | None = None, dtype: DTypeLike | None = None, *,
            device: Device = None) -> Array:
        """Values from *start* up to but not including *stop*, in steps of *step*."""
    def arccos(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arccos`` of each entry."""
    def arccosh(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arccosh`` of each entry."""
    def arcsin(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arcsin`` of each entry."""
    def arcsinh(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arcsinh`` of each entry."""
    def arctan(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arctan`` of each entry."""
    arctan2: BinaryUFunc
    def arctanh(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arctanh`` of each entry."""
    def argmax(self, /, a: Operand, axis: SupportsIndex | None = None, out: Operand | None = None,
            *, keepdims: bool = False) -> Array:
        """The first index of the greatest entry, along an axis or among all. NaN counts as
        greatest."""
    def argmin(self, /, a: Operand, axis: SupportsIndex | None = None, out: Operand | None = None,
            *, keepdims: bool = False) -> Array:
        """The first index of the least entry, along an axis or among all. NaN counts as least."""
    def argpartition(self, /, a: Operand, kth: ShapeLike, axis: SupportsIndex | None = -1,
            kind: Literal['introselect'] = 'introselect', order: None = None) -> Array:
        """The positions that :func:`partition` takes its entries from."""
    def argsort(self, /, a: Operand, axis: SupportsIndex | None = -1, kind: str | None = None,
            order: None = None, *, stable: bool | None = None, descending: bool = False) -> Array:
        """The positions that :func:`sort` takes its entries from. Equal entries keep their
        order."""
    def argwhere(self, /, a: Operand, *, size: SupportsIndex | None = None,
            fill_value: Operand | None = None) -> Array:
        """A row of indices for each entry that is not zero."""
    def around(self, /, a: Operand, decimals: SupportsIndex = 0,
            out: Operand | None = None) -> Array:
        """*a* rounded to *decimals* places, with ties to even."""
    def array(self, /, object: Operand, dtype: DTypeLike | None = None, *, copy: bool | None = True,
            order: Literal['A', 'C', 'F', 'K'] | None = 'K', subok: bool = False,
            ndmin: SupportsIndex = 0) -> Array:
        """Like :func:`asarray`, but it copies by default, and has at least *ndmin* axes."""
    def array_equal(self, /, a1: Operand, a2: Operand, equal_nan: bool = False) -> Array:
        """Whether two arrays have the same shape and entries, as a 0-d array."""
    def array_split(self, /, ary: Operand, indices_or_sections: ShapeLike,
            axis: SupportsIndex = 0) -> list[Array]:
        """Like ``split``, but the first sections may be one entry longer than the others."""
    def asarray(self, /, a: Operand, dtype: DTypeLike | None = None, order: Literal['A', 'C', 'F',
            'K'] | None = None, *, copy: bool | None = None, device: Device = None) -> Array:
        """An array of this context from one of its arrays, a NumPy array, a number or nested
        lists."""
    def ascontiguousarray(self, /, a: Operand, dtype: DTypeLike | None = None) -> Array:
        """*a* in C order, with at least one axis. The OpenCL context always copies."""
    def asfortranarray(self, /, a: Operand, dtype: DTypeLike | None = None) -> Array:
        """Like :func:`ascontiguousarray`, in Fortran's order."""
    def asin(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arcsin`` of each entry."""
    def asinh(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arcsinh`` of each entry."""
    def astype(self, x: Operand, dtype: DTypeLike, /, *, copy: bool = True,
            device: Device = None) -> Array:
        """*x* converted to *dtype*."""
    def atan(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arctan`` of each entry."""
    atan2: BinaryUFunc
    def atanh(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``arctanh`` of each entry."""
    def atleast_1d(self, /, *arys: Operand) -> Array:
        """Each array with at least one axis."""
    def atleast_2d(self, /, *arys: Operand) -> Array:
        """Each array with at least two axes. A vector becomes a row."""
    def atleast_3d(self, /, *arys: Operand) -> Array:
        """Each array with at least three axes. A matrix gets a new last axis."""
    def average(self, /, a: Operand, axis: AxesLike = None, weights: Operand | None = None,
            returned: bool = False, *, keepdims: bool = False) -> Array:
        """The weighted mean along some axes, and if *returned* also the sum of the weights."""
    def bincount(self, x: Operand, /, weights: Operand | None = None, minlength: SupportsIndex = 0,
            *, length: SupportsIndex | None = None) -> Array:
        """How often each of 0, 1, 2... occurs in *x*, or the sum of the *weights* at its
        occurrences."""
    bitwise_and: BinaryUFunc
    def bitwise_invert(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None,
            *, dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``invert`` of each entry."""
    bitwise_left_shift: BinaryUFunc
    def bitwise_not(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``invert`` of each entry."""
    bitwise_or: BinaryUFunc
    bitwise_right_shift: BinaryUFunc
    bitwise_xor: BinaryUFunc
    def broadcast_arrays(self, /, *args: Operand) -> tuple[Array, ...]:
        """The arrays stretched to their common shape."""
    def broadcast_to(self, /, array: Operand, shape: ShapeLike) -> Array:
        """*array* stretched to *shape*."""
    def cbrt(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``cbrt`` of each entry."""
    def ceil(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``ceil`` of each entry."""
    def clip(self, /, a: Operand, a_min: Operand | None = None, a_max: Operand | None = None,
            out: Operand | None = None, *, min: Operand | None = None, max: Operand | None = None,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """*a* limited to an interval. A bound that is None does not apply."""
    def column_stack(self, /, tup: Iterable[Operand]) -> Array:
        """Vectors and matrices joined as columns."""
    def compress(self, /, condition: Operand, a: Operand, axis: SupportsIndex | None = None,
            out: Operand | None = None, *, size: SupportsIndex | None = None,
            fill_value: Operand | None = None) -> Array:
        """The slices of *a* along an axis, or its flattened entries, for which a vector is true."""
    def concat(self, arrays: Iterable[Operand], /, axis: SupportsIndex | None = 0,
            out: Operand | None = None, *, dtype: DTypeLike | None = None,
            casting: Casting = 'same_kind') -> Array:
        """The arrays joined along an existing axis, or flattened and joined if *axis* is None."""
    def concatenate(self, arrays: Iterable[Operand], /, axis: SupportsIndex | None = 0,
            out: Operand | None = None, *, dtype: DTypeLike | None = None,
            casting: Casting = 'same_kind') -> Array:
        """The arrays joined along an existing axis, or flattened and joined if *axis* is None."""
    def conj(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``conjugate`` of each entry."""
    def conjugate(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``conjugate`` of each entry."""
    def convolve(self, /, a: Operand, v: Operand, mode: Literal['full', 'same',
            'valid'] = 'full') -> Array:
        """The discrete convolution of two vectors."""
    def copy(self, /, a: Operand, order: Literal['A', 'C', 'F', 'K'] | None = 'K') -> Array:
        """An array with the entries of *a* that shares no memory with it."""
    copysign: BinaryUFunc
    def copyto(self, dst: Operand, /, src: Operand, casting: Casting = 'same_kind',
            where: Operand | None = None) -> None:
        """Copy *src* into *dst*, wherever *where* is true."""
    def corrcoef(self, /, x: Operand, y: Operand | None = None, rowvar: bool = True, *,
            dtype: DTypeLike | None = None) -> Array:
        """Pearson's correlation coefficients, for the variables of :func:`cov`."""
    def correlate(self, /, a: Operand, v: Operand, mode: Literal['full', 'same',
            'valid'] = 'valid') -> Array:
        """For each shift ``k``, the sum of ``a[n + k] * conj(v[n])``."""
    def cos(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``cos`` of each entry."""
    def cosh(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``cosh`` of each entry."""
    def count_nonzero(self, /, a: Operand, axis: AxesLike = None, *,
            keepdims: bool = False) -> Array:
        """How many entries along some axes are not zero."""
    def cov(self, /, m: Operand, y: Operand | None = None, rowvar: bool = True, bias: bool = False,
            ddof: int | None = None, fweights: Operand | None = None,
            aweights: Operand | None = None, *, dtype: DTypeLike | None = None) -> Array:
        """The covariance matrix of the rows of *m* and *y*, or with ``rowvar=False`` of the
        columns."""
    def cross(self, /, a: Operand, b: Operand, axisa: int = -1, axisb: int = -1, axisc: int = -1,
            axis: int | None = None) -> Array:
        """The cross product of vectors with three components."""
    def cumprod(self, /, a: Operand, axis: SupportsIndex | None = None,
            dtype: DTypeLike | None = None, out: Operand | None = None) -> Array:
        """The running product along an axis, or along the flattened entries."""
    def cumsum(self, /, a: Operand, axis: SupportsIndex | None = None,
            dtype: DTypeLike | None = None, out: Operand | None = None) -> Array:
        """The running sum along an axis, or along the flattened entries."""
    def cumulative_prod(self, x: Operand, /, *, axis: SupportsIndex | None = None,
            dtype: DTypeLike | None = None, out: Operand | None = None,
            include_initial: bool = False) -> Array:
        """The running product along an axis. With *include_initial*, it starts with a one."""
    def cumulative_sum(self, x: Operand, /, *, axis: SupportsIndex | None = None,
            dtype: DTypeLike | None = None, out: Operand | None = None,
            include_initial: bool = False) -> Array:
        """The running sum along an axis. With *include_initial*, it starts with a zero."""
    def deg2rad(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """Degrees as radians."""
    def degrees(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """Radians as degrees."""
    def diag(self, /, v: Operand, k: SupportsIndex = 0) -> Array:
        """The *k*-th diagonal of a matrix, or the matrix that has a vector there."""
    def diagflat(self, /, v: Operand, k: SupportsIndex = 0) -> Array:
        """The matrix that has the entries of *v* on its *k*-th diagonal."""
    def diagonal(self, /, a: Operand, offset: SupportsIndex = 0, axis1: SupportsIndex = 0,
            axis2: SupportsIndex = 1) -> Array:
        """A diagonal of the matrices along two axes, as the last axis of the result."""
    def diff(self, /, a: Operand, n: SupportsIndex = 1, axis: SupportsIndex = -1,
            prepend: Operand | None = None, append: Operand | None = None) -> Array:
        """The *n*-th differences of neighbours along an axis."""
    def digamma(self, x: Operand, /) -> Array:
        """The derivative of ``lgamma``."""
    def digitize(self, /, x: Operand, bins: Operand, right: bool = False) -> Array:
        """The bin of each entry, given monotonic edges. If *right*, a bin includes its right
        edge."""
    divide: BinaryUFunc
    def divmod(self, x1: Operand, x2: Operand, /, out: Operand | tuple[Operand | None,
            ...] | None = None, *, dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> tuple[Array, Array]:
        """``(x1 // x2, x1 % x2)``."""
    def dot(self, /, a: Operand, b: Operand, out: Operand | None = None) -> Array:
        """The sum of products over the last axis of *a* and the last but one of *b*."""
    def dstack(self, /, tup: Iterable[Operand]) -> Array:
        """The arrays joined along a third axis."""
    def dynamic_slice(self, /, operand: Operand, start_indices: Iterable[Operand],
            slice_sizes: Sequence[SupportsIndex]) -> Array:
        """The window of shape *slice_sizes* that begins at *start_indices*, one for each axis."""
    def dynamic_update_slice(self, /, operand: Operand, update: Operand,
            start_indices: Iterable[Operand]) -> Array:
        """A copy of *operand* with *update* in the window that begins at *start_indices*."""
    def einsum(self, subscripts: Operand, /, *operands: Operand, out: Operand | None = None,
            dtype: DTypeLike | None = None, casting: Casting = 'safe',
            optimize: object = None) -> Array:
        """Einstein summation, as *subscripts* describes it. The order is always optimised."""
    def empty(self, /, shape: ShapeLike, dtype: DTypeLike | None = None, order: Literal['A', 'C',
            'F', 'K'] | None = 'C', *, device: Device = None) -> Array:
        """An array to be filled in. It starts as zeros, so that all contexts agree."""
    def empty_like(self, /, a: Operand, dtype: DTypeLike | None = None, order: Literal['A', 'C',
            'F', 'K'] | None = 'K', subok: bool = True, shape: ShapeLike | None = None, *,
            device: Device = None) -> Array:
        """An array like *a*, to be filled in. It starts as zeros."""
    equal: BinaryUFunc
    def erf(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``erf`` of each entry."""
    def erfc(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``erfc`` of each entry."""
    def exp(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``exp`` of each entry."""
    def exp2(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``exp2`` of each entry."""
    def expand_dims(self, /, a: Operand, axis: ShapeLike) -> Array:
        """*a* with new axes of length 1."""
    def expm1(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``expm1`` of each entry."""
    def extract(self, /, condition: Operand, arr: Operand, *, size: SupportsIndex | None = None,
            fill_value: Operand | None = None) -> Array:
        """``arr[condition]``, for a mask of the same shape."""
    def eye(self, /, N: SupportsIndex, M: SupportsIndex | None = None, k: SupportsIndex = 0,
            dtype: DTypeLike | None = None, order: Literal['A', 'C', 'F', 'K'] | None = 'C', *,
            device: Device = None) -> Array:
        """A matrix with ones on its *k*-th diagonal."""
    def fabs(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``fabs`` of each entry."""
    def fill_diagonal(self, a: Operand, /, val: Operand, wrap: bool = False) -> None:
        """Write *val* to the main diagonal of *a*, repeating its entries if there are too few."""
    def flatnonzero(self, /, a: Operand, *, size: SupportsIndex | None = None,
            fill_value: Operand | None = None) -> Array:
        """The positions of the flattened entries that are not zero."""
    def flip(self, /, m: Operand, axis: AxesLike = None) -> Array:
        """*m* reversed along some axes, by default along all."""
    def fliplr(self, /, m: Operand) -> Array:
        """*m* with its columns reversed."""
    def flipud(self, /, m: Operand) -> Array:
        """*m* with its rows reversed."""
    float_power: BinaryUFunc
    def floor(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``floor`` of each entry."""
    floor_divide: BinaryUFunc
    fmax: BinaryUFunc
    fmin: BinaryUFunc
    fmod: BinaryUFunc
    def full(self, /, shape: ShapeLike, fill_value: Operand, dtype: DTypeLike | None = None,
            order: Literal['A', 'C', 'F', 'K'] | None = 'C', *, device: Device = None) -> Array:
        """An array filled with *fill_value*."""
    def full_like(self, /, a: Operand, fill_value: Operand, dtype: DTypeLike | None = None,
            order: Literal['A', 'C', 'F', 'K'] | None = 'K', subok: bool = True,
            shape: ShapeLike | None = None, *, device: Device = None) -> Array:
        """An array filled with *fill_value*, by default of the shape and dtype of *a*."""
    def geomspace(self, /, start: Operand, stop: Operand, num: SupportsIndex = 50,
            endpoint: bool = True, dtype: DTypeLike | None = None, axis: int = 0) -> Array:
        """*num* values from *start* to *stop*, with a constant ratio."""
    def gradient(self, /, f: Operand, *varargs: Operand, axis: AxesLike = None,
            edge_order: Literal[1, 2] = 1) -> Array:
        """The derivative along each axis, by central differences inside and one-sided ones at the
        ends."""
    greater: BinaryUFunc
    greater_equal: BinaryUFunc
    heaviside: BinaryUFunc
    def histogram(self, /, a: Operand, bins: Operand | None = None, range: Operand | None = None,
            density: bool | None = None, weights: Operand | None = None) -> tuple[Array, Array]:
        """How many entries lie in each bin, and the edges. The last bin includes its right edge."""
    def histogram_bin_edges(self, /, a: Operand, bins: Operand | None = None,
            range: Operand | None = None, weights: Operand | None = None) -> Array:
        """The edges that :func:`histogram` uses."""
    def hsplit(self, /, ary: Operand, indices_or_sections: ShapeLike) -> list[Array]:
        """``split`` between columns, or along a vector."""
    def hstack(self, /, tup: Iterable[Operand], *, dtype: DTypeLike | None = None,
            casting: Casting = 'same_kind') -> Array:
        """The arrays joined as columns, or end to end if they are vectors."""
    hypot: BinaryUFunc
    def identity(self, /, n: SupportsIndex, dtype: DTypeLike | None = None) -> Array:
        """The identity matrix."""
    def imag(self, /, val: Operand) -> Array:
        """The imaginary part."""
    def indices(self, /, dimensions: ShapeLike, dtype: DTypeLike = ...,
            sparse: bool = False) -> Array:
        """For each axis, the index along it of each point of a grid."""
    def inner(self, a: Operand, b: Operand, /) -> Array:
        """The sum of products over the last axes of both."""
    def interp(self, /, x: Operand, xp: Operand, fp: Operand, left: Operand | None = None,
            right: Operand | None = None, period: Operand | None = None) -> Array:
        """Interpolate linearly between the points ``(xp, fp)``, at *x*. *xp* must be increasing."""
    def invert(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``invert`` of each entry."""
    def isclose(self, /, a: Operand, b: Operand, rtol: Operand | None = None,
            atol: Operand | None = None, equal_nan: bool = False) -> Array:
        """Whether ``abs(a - b) <= atol + rtol * abs(b)``. The defaults are 1e-5 and 1e-8."""
    def iscomplex(self, /, x: Operand) -> Array:
        """Where the imaginary part is not zero."""
    def isfinite(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``isfinite`` of each entry."""
    def isin(self, /, element: Operand, test_elements: Operand, assume_unique: bool = False,
            invert: bool = False) -> Array:
        """Whether each entry of *element* is among *test_elements*."""
    def isinf(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``isinf`` of each entry."""
    def isnan(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``isnan`` of each entry."""
    def isneginf(self, /, x: Operand, out: Operand | None = None) -> Array:
        """Where *x* is negative infinity."""
    def isposinf(self, /, x: Operand, out: Operand | None = None) -> Array:
        """Where *x* is positive infinity."""
    def isreal(self, /, x: Operand) -> Array:
        """Where the imaginary part is zero."""
    def ix_(self, /, *args: Operand) -> tuple[Array, ...]:
        """Subscripts that select every combination of some vectors of integers."""
    def kron(self, /, a: Operand, b: Operand) -> Array:
        """The Kronecker product: blocks of *b*, each scaled by an entry of *a*."""
    left_shift: BinaryUFunc
    less: BinaryUFunc
    less_equal: BinaryUFunc
    def lexsort(self, /, keys: Iterable[Operand], axis: SupportsIndex = -1) -> Array:
        """The positions that sort by the last of the *keys*, its ties by the one before, and so
        on."""
    def lgamma(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``lgamma`` of each entry."""
    def linspace(self, /, start: Operand, stop: Operand, num: SupportsIndex = 50,
            endpoint: bool = True, retstep: bool = False, dtype: DTypeLike | None = None,
            axis: int = 0, *, device: Device = None) -> Array:
        """*num* evenly spaced values from *start* to *stop*."""
    def log(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``log`` of each entry."""
    def log10(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``log10`` of each entry."""
    def log1p(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``log1p`` of each entry."""
    def log2(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``log2`` of each entry."""
    logaddexp: BinaryUFunc
    logical_and: BinaryUFunc
    def logical_not(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``logical_not`` of each entry."""
    logical_or: BinaryUFunc
    logical_xor: BinaryUFunc
    def logspace(self, /, start: Operand, stop: Operand, num: SupportsIndex = 50,
            endpoint: bool = True, base: Operand | None = None, dtype: DTypeLike | None = None,
            axis: int = 0) -> Array:
        """*num* powers of *base*, by default of 10, with evenly spaced exponents."""
    def logsumexp(self, /, a: Operand, axis: AxesLike = None, *, keepdims: bool = False) -> Array:
        """``log(sum(exp(a)))`` over some axes, without overflow. For no entries it is ``-inf``."""
    def matmul(self, x1: Operand, x2: Operand, /, out: Operand | tuple[Operand | None,
            ...] | None = None, *, dtype: DTypeLike | None = None,
            casting: Casting = 'same_kind') -> Array:
        """The matrix product. Leading axes broadcast."""
    def matrix_transpose(self, x: Operand, /) -> Array:
        """*x* with its last two axes exchanged."""
    def max(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The greatest entry along some axes. It is NaN if any entry is."""
    maximum: BinaryUFunc
    def mean(self, /, a: Operand, axis: AxesLike = None, dtype: DTypeLike | None = None,
            out: Operand | None = None, keepdims: bool = False, *,
            where: Operand | None = None) -> Array:
        """The arithmetic mean along some axes."""
    def median(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            overwrite_input: bool = False, keepdims: bool = False) -> Array:
        """The middle entry over some axes, or the mean of the two in the middle."""
    def meshgrid(self, /, *xi: Operand, copy: bool = True, sparse: bool = False,
            indexing: Literal['xy', 'ij'] = 'xy') -> tuple[Array, ...]:
        """Coordinate arrays for the grid that some vectors span."""
    def min(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The least entry along some axes. It is NaN if any entry is."""
    minimum: BinaryUFunc
    mod: BinaryUFunc
    def moveaxis(self, /, a: Operand, source: ShapeLike, destination: ShapeLike) -> Array:
        """*a* with some axes in new places, and the others in their old order."""
    multiply: BinaryUFunc
    def nan_to_num(self, /, x: Operand, copy: bool = True, nan: Operand | None = None,
            posinf: Operand | None = None, neginf: Operand | None = None) -> Array:
        """*x* with NaN and the infinities replaced: by default by 0, and the extreme finite
        numbers."""
    def nanargmax(self, /, a: Operand, axis: SupportsIndex | None = None,
            out: Operand | None = None, *, keepdims: bool = False) -> Array:
        """The first index of the greatest entry. If all are NaN, that is a ``ValueError``."""
    def nanargmin(self, /, a: Operand, axis: SupportsIndex | None = None,
            out: Operand | None = None, *, keepdims: bool = False) -> Array:
        """The first index of the least entry. If all are NaN, that is a ``ValueError``."""
    def nancumprod(self, /, a: Operand, axis: SupportsIndex | None = None,
            dtype: DTypeLike | None = None, out: Operand | None = None) -> Array:
        """The running product, with NaN as 1."""
    def nancumsum(self, /, a: Operand, axis: SupportsIndex | None = None,
            dtype: DTypeLike | None = None, out: Operand | None = None) -> Array:
        """The running sum, with NaN as 0."""
    def nanmax(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The greatest entry along some axes. It is NaN only if all are."""
    def nanmean(self, /, a: Operand, axis: AxesLike = None, dtype: DTypeLike | None = None,
            out: Operand | None = None, keepdims: bool = False, *,
            where: Operand | None = None) -> Array:
        """The mean of the entries along some axes that are not NaN."""
    def nanmedian(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            overwrite_input: bool = False, keepdims: bool = False) -> Array:
        """The median of the entries that are not NaN."""
    def nanmin(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The least entry along some axes. It is NaN only if all are."""
    def nanpercentile(self, /, a: Operand, q: Operand, axis: AxesLike = None,
            out: Operand | None = None, overwrite_input: bool = False, method: str = 'linear',
            keepdims: bool = False) -> Array:
        """The percentiles of the entries that are not NaN."""
    def nanprod(self, /, a: Operand, axis: AxesLike = None, dtype: DTypeLike | None = None,
            out: Operand | None = None, keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The product over some axes, with NaN as 1."""
    def nanquantile(self, /, a: Operand, q: Operand, axis: AxesLike = None,
            out: Operand | None = None, overwrite_input: bool = False, method: str = 'linear',
            keepdims: bool = False) -> Array:
        """The quantiles of the entries that are not NaN."""
    def nanstd(self, /, a: Operand, axis: AxesLike = None, dtype: DTypeLike | None = None,
            out: Operand | None = None, ddof: float = 0, keepdims: bool = False, *,
            where: Operand | None = None, correction: float | None = None) -> Array:
        """The standard deviation of the entries along some axes that are not NaN."""
    def nansum(self, /, a: Operand, axis: AxesLike = None, dtype: DTypeLike | None = None,
            out: Operand | None = None, keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The sum over some axes, with NaN as 0."""
    def nanvar(self, /, a: Operand, axis: AxesLike = None, dtype: DTypeLike | None = None,
            out: Operand | None = None, ddof: float = 0, keepdims: bool = False, *,
            where: Operand | None = None, correction: float | None = None) -> Array:
        """The variance of the entries along some axes that are not NaN."""
    def negative(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``negative`` of each entry."""
    nextafter: BinaryUFunc
    def nonzero(self, /, a: Operand, *, size: SupportsIndex | None = None,
            fill_value: Operand | None = None) -> tuple[Array, ...]:
        """For each axis, the indices of the entries that are not zero."""
    not_equal: BinaryUFunc
    def ones(self, /, shape: ShapeLike, dtype: DTypeLike | None = None, order: Literal['A', 'C',
            'F', 'K'] | None = 'C', *, device: Device = None) -> Array:
        """An array of ones."""
    def ones_like(self, /, a: Operand, dtype: DTypeLike | None = None, order: Literal['A', 'C', 'F',
            'K'] | None = 'K', subok: bool = True, shape: ShapeLike | None = None, *,
            device: Device = None) -> Array:
        """Ones, by default of the shape and dtype of *a*."""
    def outer(self, /, a: Operand, b: Operand, out: Operand | None = None) -> Array:
        """Every product of an entry of *a* and an entry of *b*, as a matrix."""
    def pad(self, /, array: Operand, pad_width: ArrayLike | dict[int, ArrayLike],
            mode: Literal['constant', 'edge', 'reflect', 'symmetric', 'wrap'] = 'constant', *,
            constant_values: Operand | None = None) -> Array:
        """*array* with entries added before and after it along each axis."""
    def partition(self, /, a: Operand, kth: ShapeLike, axis: SupportsIndex | None = -1,
            kind: Literal['introselect'] = 'introselect', order: None = None) -> Array:
        """The entries with the *kth* in its sorted place, and none that is greater before it."""
    def percentile(self, /, a: Operand, q: Operand, axis: AxesLike = None,
            out: Operand | None = None, overwrite_input: bool = False, method: str = 'linear',
            keepdims: bool = False) -> Array:
        """:func:`quantile`, with *q* in percent."""
    def permute_dims(self, /, a: Operand, axes: AxesLike = None) -> Array:
        """*a* with its axes in another order, by default reversed."""
    def polyval(self, /, p: Operand, x: Operand) -> Array:
        """The polynomial with the coefficients *p*, from the highest power down, by Horner's
        rule."""
    def positive(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``positive`` of each entry."""
    pow: BinaryUFunc
    power: BinaryUFunc
    def prod(self, /, a: Operand, axis: AxesLike = None, dtype: DTypeLike | None = None,
            out: Operand | None = None, keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The product over some axes, by default over all."""
    def ptp(self, /, a: Operand, axis: AxesLike = None, out: Operand | None = None,
            keepdims: bool = False) -> Array:
        """The range of the entries along some axes: the maximum minus the minimum."""
    def put(self, a: Operand, /, ind: Operand, v: Operand, mode: Literal['raise', 'wrap',
            'clip'] = 'raise') -> None:
        """Write *v* at the positions *ind* of the flattened *a*, repeating it if it is too
        short."""
    def putmask(self, a: Operand, /, mask: Operand, values: Operand) -> None:
        """Set ``a.flat[k]`` to ``values[k]`` wherever ``mask.flat[k]`` is true. *values*
        repeats."""
    def quantile(self, /, a: Operand, q: Operand, axis: AxesLike = None, out: Operand | None = None,
            overwrite_input: bool = False, method: str = 'linear', keepdims: bool = False) -> Array:
        """The values below which the fractions *q* of the entries lie. The axes of *q* come
        first."""
    def rad2deg(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """Radians as degrees."""
    def radians(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """Degrees as radians."""
    def ravel(self, /, a: Operand, order: Literal['A', 'C', 'F', 'K'] = 'C') -> Array:
        """The entries of *a* as a vector."""
    def real(self, /, val: Operand) -> Array:
        """The real part."""
    def reciprocal(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``1 / x``, in the dtype of *x*."""
    remainder: BinaryUFunc
    def repeat(self, /, a: Operand, repeats: Operand, axis: SupportsIndex | None = None, *,
            total_repeat_length: SupportsIndex | None = None) -> Array:
        """*a* with each entry along *axis* repeated."""
    def reshape(self, a: Operand, /, shape: ShapeLike, order: Literal['A', 'C', 'F', 'K'] = 'C', *,
            copy: bool | None = None) -> Array:
        """The entries of *a* under another shape, in which one length may be -1."""
    right_shift: BinaryUFunc
    def rint(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``rint`` of each entry."""
    def roll(self, /, a: Operand, shift: ShapeLike, axis: AxesLike = None) -> Array:
        """*a* shifted periodically along some axes, or along its flattened entries."""
    def rot90(self, /, m: Operand, k: SupportsIndex = 1, axes: ShapeLike = (0, 1)) -> Array:
        """*m* turned *k* times by a right angle, from the first of two axes towards the second."""
    def round(self, /, a: Operand, decimals: SupportsIndex = 0,
            out: Operand | None = None) -> Array:
        """*a* rounded to *decimals* places, with ties to even."""
    def searchsorted(self, /, a: Operand, v: Operand, side: Literal['left', 'right'] = 'left',
            sorter: Operand | None = None) -> Array:
        """The positions at which the values *v* would be inserted into the sorted vector *a*."""
    def select(self, /, condlist: Iterable[Operand], choicelist: Iterable[Operand],
            default: Operand | None = None) -> Array:
        """The entry of the first choice whose condition holds, or else of *default*, which is 0."""
    def sign(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``sign`` of each entry."""
    def signbit(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``signbit`` of each entry."""
    def sin(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``sin`` of each entry."""
    def sinc(self, /, x: Operand) -> Array:
        """``sin(pi * x) / (pi * x)``, and 1 at zero."""
    def sinh(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``sinh`` of each entry."""
    def sort(self, /, a: Operand, axis: SupportsIndex | None = -1, kind: str | None = None,
            order: None = None, *, stable: bool | None = None, descending: bool = False) -> Array:
        """The entries in order along an axis, or all of them in a vector. NaN comes last."""
    def split(self, /, ary: Operand, indices_or_sections: ShapeLike,
            axis: SupportsIndex = 0) -> list[Array]:
        """*ary* cut into equal sections, or at the given indices."""
    def sqrt(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``sqrt`` of each entry."""
    def square(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``square`` of each entry."""
    def squeeze(self, /, a: Operand, axis: AxesLike = None) -> Array:
        """*a* without the given axes of length 1, by default without all of them."""
    def stack(self, /, arrays: Iterable[Operand], axis: SupportsIndex = 0,
            out: Operand | None = None, *, dtype: DTypeLike | None = None,
            casting: Casting = 'same_kind') -> Array:
        """Arrays of one shape joined along a new axis."""
    def std(self, /, a: Operand, axis: AxesLike = None, dtype: DTypeLike | None = None,
            out: Operand | None = None, ddof: float = 0, keepdims: bool = False, *,
            where: Operand | None = None, correction: float | None = None) -> Array:
        """The standard deviation along some axes."""
    subtract: BinaryUFunc
    def sum(self, /, a: Operand, axis: AxesLike = None, dtype: DTypeLike | None = None,
            out: Operand | None = None, keepdims: bool = False, initial: Operand | None = None,
            where: Operand | None = None) -> Array:
        """The sum over some axes, by default over all."""
    def swapaxes(self, /, a: Operand, axis1: SupportsIndex, axis2: SupportsIndex) -> Array:
        """*a* with two axes exchanged."""
    def take(self, /, a: Operand, indices: Operand, axis: SupportsIndex | None = None,
            out: Operand | None = None, mode: Literal['raise', 'wrap', 'clip'] = 'raise') -> Array:
        """The entries at *indices* along an axis, or among the flattened entries."""
    def take_along_axis(self, /, arr: Operand, indices: Operand,
            axis: SupportsIndex | None = -1) -> Array:
        """For each line of *arr* along an axis, the entries at the matching line of *indices*."""
    def tan(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``tan`` of each entry."""
    def tanh(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``tanh`` of each entry."""
    def tensordot(self, /, a: Operand, b: Operand, axes: SupportsIndex | tuple[ShapeLike,
            ShapeLike] = 2) -> Array:
        """The sum of products over pairs of axes, or over *a*'s last *axes* and *b*'s first."""
    def tile(self, /, A: Operand, reps: ShapeLike) -> Array:
        """*A* repeated as a whole, *reps* times along each axis."""
    def trace(self, /, a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1,
            dtype: DTypeLike | None = None, out: Operand | None = None) -> Array:
        """The sum along a diagonal."""
    def transpose(self, /, a: Operand, axes: AxesLike = None) -> Array:
        """*a* with its axes in another order, by default reversed."""
    def trapezoid(self, /, y: Operand, x: Operand | None = None, dx: Operand | None = None,
            axis: SupportsIndex = -1) -> Array:
        """The integral along an axis by the trapezoidal rule, over the points *x* or in steps
        *dx*."""
    def tri(self, /, N: SupportsIndex, M: SupportsIndex | None = None, k: SupportsIndex = 0,
            dtype: DTypeLike | None = None) -> Array:
        """A matrix with ones on and below its *k*-th diagonal."""
    def tril(self, /, m: Operand, k: SupportsIndex = 0) -> Array:
        """*m* with zeros above its *k*-th diagonal."""
    def triu(self, /, m: Operand, k: SupportsIndex = 0) -> Array:
        """*m* with zeros below its *k*-th diagonal."""
    true_divide: BinaryUFunc
    def trunc(self, x: Operand, /, out: Operand | tuple[Operand | None, ...] | None = None, *,
            dtype: DTypeLike | None = None, casting: Casting = 'same_kind',
            where: Operand = True) -> Array:
        """``trunc`` of each entry."""
    def unique(self, /, ar: Operand, return_index: bool = False, return_inverse: bool = False,
            return_counts: bool = False, axis: SupportsIndex | None = None, *,
            equal_nan: bool = True, sorted: bool = True, size: SupportsIndex | None = None,
            fill_value: Operand | None = None) -> Array:
        """The distinct entries, or slices along an axis, in order."""
    def unique_all(self, x: Operand, /, *, size: SupportsIndex | None = None,
            fill_value: Operand | None = None) -> UniqueAllResult:
        """All four results of :func:`unique`. Each NaN is distinct."""
    def unique_counts(self, x: Operand, /, *, size: SupportsIndex | None = None,
            fill_value: Operand | None = None) -> UniqueCountsResult:
        """The distinct entries in order, and how often each occurs. Each NaN is distinct."""
    def unique_inverse(self, x: Operand, /, *, size: SupportsIndex | None = None,
            fill_value: Operand | None = None) -> UniqueInverseResult:
        """The distinct entries in order, and which of them each entry is. Each NaN is distinct."""
    def unique_values(self, x: Operand, /, *, size: SupportsIndex | None = None,
            fill_value: Operand | None = None) -> Array:
        """The distinct entries in order. Each NaN is distinct."""
    def unravel_index(self, /, indices: Operand, shape: ShapeLike, order: Literal['C',
            'F'] = 'C') -> tuple[Array, ...]:
        """The indices along each axis, for positions among the flattened entries of that
        *shape*."""
    def unstack(self, x: Operand, /, *, axis: SupportsIndex = 0) -> tuple[Array, ...]:
        """The slices of *x* along an axis."""
    def unwrap(self, /, p: Operand, discont: Operand | None = None, axis: SupportsIndex = -1, *,
            period: Operand | None = None) -> Array:
        """*p* with each jump of at least *discont* shortened by whole periods, by default of 2
        pi."""
    def vander(self, /, x: Operand, N: SupportsIndex | None = None,
            increasing: bool = False) -> Array:
        """The Vandermonde matrix, whose *N* columns are powers of the vector *x*."""
    def var(self, /, a: Operand, axis: AxesLike = None, dtype: DTypeLike | None = None,
            out: Operand | None = None, ddof: float = 0, keepdims: bool = False, *,
            where: Operand | None = None, correction: float | None = None) -> Array:
        """The variance along some axes, with ``count - ddof`` as the divisor."""
    def vdot(self, a: Operand, b: Operand, /) -> Array:
        """The sum of ``conj(a) * b`` over all entries."""
    def vecdot(self, x1: Operand, x2: Operand, /, out: Operand | tuple[Operand | None,
            ...] | None = None, *, axis: SupportsIndex = -1, dtype: DTypeLike | None = None,
            casting: Casting = 'same_kind') -> Array:
        """The sum of ``conj(x1) * x2`` along one axis. The other axes broadcast."""
    def vsplit(self, /, ary: Operand, indices_or_sections: ShapeLike) -> list[Array]:
        """``split`` between rows."""
    def vstack(self, /, tup: Iterable[Operand], *, dtype: DTypeLike | None = None,
            casting: Casting = 'same_kind') -> Array:
        """The arrays joined as rows."""
    def where(self, condition: Operand, x: Operand | None = None, y: Operand | None = None, /, *,
            size: SupportsIndex | None = None, fill_value: Operand | None = None) -> Array:
        """*x* where *condition* is true, and *y* elsewhere. Without those two, it is
        ``nonzero``."""
    def zeros(self, /, shape: ShapeLike, dtype: DTypeLike | None = None, order: Literal['A', 'C',
            'F', 'K'] | None = 'C', *, device: Device = None) -> Array:
        """An array of zeros."""
    def zeros_like(self, /, a: Operand, dtype: DTypeLike | None = None, order: Literal['A', 'C',
            'F', 'K'] | None = 'K', subok: bool = True, shape: ShapeLike | None = None, *,
            device: Device = None) -> Array:
        """Zeros, by default of the shape and dtype of *a*."""
