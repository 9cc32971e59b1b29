"""The namespaces ``actx.np``, its ``fft`` and ``linalg``, and ``actx.random``.

Each class is a table from NumPy's names to routines. The few functions that build no graph, such as
``shape`` and ``result_type``, are defined here too. After a change, run ``doc/make_signatures.py``
to update the stub that type checkers read.
"""

from __future__ import annotations

import builtins
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

import numpy
from numpy.typing import DTypeLike

from arrayctx.containers.protocol import is_array_container
from arrayctx.core.dtypes import PYTHON_TYPES, Casting, HostArray
from arrayctx.core.shapes import Shape
from arrayctx.core.spec import HasSpec
from arrayctx.namespace import joining, pointwise, shape
from arrayctx.namespace.deferred import DeferredRoutines
from arrayctx.namespace.dispatch import Apply, Export
from arrayctx.namespace.pointwise import ufunc
from arrayctx.namespace.standard import API_VERSIONS, Device, NamespaceInfo, require_device
from arrayctx.typing import Array
from arrayctx.util.caching import Handle

# These modules are imported when one of their routines is first used.
if TYPE_CHECKING:
    from arrayctx.namespace import (
        arranging,
        calculus,
        counting,
        creation,
        einsums,
        formulas,
        fourier,
        grids,
        indexing,
        linalg,
        linalg_products,
        lookups,
        matrices,
        moments,
        overwriting,
        products,
        quantiles,
        random,
        reductions,
        selecting,
        semirings,
        skipping_nan,
        sorting,
        windows,
    )
    from arrayctx.namespace.indexers import At, Grid
else:
    arranging = DeferredRoutines("arranging")
    calculus = DeferredRoutines("calculus")
    counting = DeferredRoutines("counting")
    creation = DeferredRoutines("creation")
    einsums = DeferredRoutines("einsums")
    formulas = DeferredRoutines("formulas")
    fourier = DeferredRoutines("fourier")
    grids = DeferredRoutines("grids")
    indexing = DeferredRoutines("indexing")
    linalg = DeferredRoutines("linalg")
    linalg_products = DeferredRoutines("linalg_products")
    lookups = DeferredRoutines("lookups")
    matrices = DeferredRoutines("matrices")
    moments = DeferredRoutines("moments")
    overwriting = DeferredRoutines("overwriting")
    products = DeferredRoutines("products")
    quantiles = DeferredRoutines("quantiles")
    random = DeferredRoutines("random")
    reductions = DeferredRoutines("reductions")
    selecting = DeferredRoutines("selecting")
    skipping_nan = DeferredRoutines("skipping_nan")
    sorting = DeferredRoutines("sorting")
    semirings = DeferredRoutines("semirings")
    windows = DeferredRoutines("windows")

T = TypeVar("T")


def _order_for_mypy() -> None:
    """Never called. This import makes mypy check those modules before this one.

    The import under ``TYPE_CHECKING`` does not, and mypy then cannot infer their routines' types.
    """
    from arrayctx.namespace import linalg, linalg_products  # noqa: F401


def missing_function_message(owner: type, name: str) -> str:
    """The error message for a function *name* that the namespace class *owner* lacks."""
    places = {LinalgNamespace: "actx.np.linalg", FFTNamespace: "actx.np.fft", Namespace: "actx.np"}
    here = next(place for kind, place in places.items() if issubclass(owner, kind))
    if name == "random":
        return f"{here} has no random. There is actx.random, which draws from explicit keys."
    for other, there in places.items():
        if isinstance(getattr(other, name, None), Export):
            return f"{here} has no {name}. There is {there}.{name}."
    return f"{here} has no {name}. To compute it on the host, call actx.to_numpy(x) first."


class Owner(Protocol):
    """What a namespace needs of its context, besides running calls."""

    @property
    def _device(self) -> Device: ...
    def is_array_type(self, obj: object) -> bool: ...
    def _from_dlpack(self, array: object, copy: bool | None) -> object: ...


class _ExplainsMissingNames(Handle):
    if not TYPE_CHECKING:  # A type checker that saw __getattr__ would accept any name.

        def __getattr__(self, name: str) -> object:
            raise AttributeError(missing_function_message(type(self), name), name=name, obj=self)


class LinalgNamespace(_ExplainsMissingNames):
    """``actx.np.linalg``."""

    def __init__(self, apply: Apply) -> None:
        self._apply = apply

    LinAlgError = numpy.linalg.LinAlgError

    # Systems of equations
    solve = Export(linalg.solve)
    solve_tridiagonal = Export(linalg.solve_tridiagonal)
    tensorsolve = Export(linalg.tensorsolve)
    lstsq = Export(linalg.lstsq)
    inv = Export(linalg.inv)
    tensorinv = Export(linalg.tensorinv)
    pinv = Export(linalg.pinv)
    det = Export(linalg.det)
    slogdet = Export(linalg.slogdet)
    matrix_power = Export(linalg.matrix_power)

    # Factorisations
    cholesky = Export(linalg.cholesky)
    qr = Export(linalg.qr)
    svd = Export(linalg.svd)
    svdvals = Export(linalg.svdvals)
    eig = Export(linalg.eig)
    eigvals = Export(linalg.eigvals)
    eigh = Export(linalg.eigh)
    eigvalsh = Export(linalg.eigvalsh)
    matrix_rank = Export(linalg.matrix_rank)
    cond = Export(linalg.cond)

    # Products and norms
    matmul = Export(products.matmul)
    tensordot = Export(products.tensordot)
    vecdot = Export(products.vecdot)
    norm = Export(products.norm)
    matrix_norm = Export(linalg_products.matrix_norm)
    vector_norm = Export(linalg_products.vector_norm)
    multi_dot = Export(linalg_products.multi_dot)
    cross = Export(linalg_products.cross)
    outer = Export(linalg_products.outer)
    trace = Export(linalg_products.trace)
    diagonal = Export(linalg_products.diagonal)
    matrix_transpose = Export(shape.matrix_transpose)


class FFTNamespace(_ExplainsMissingNames):
    """``actx.np.fft``."""

    def __init__(self, apply: Apply) -> None:
        self._apply = apply

    fft = Export(fourier.fft)
    ifft = Export(fourier.ifft)
    fft2 = Export(fourier.fft2)
    ifft2 = Export(fourier.ifft2)
    fftn = Export(fourier.fftn)
    ifftn = Export(fourier.ifftn)
    rfft = Export(fourier.rfft)
    irfft = Export(fourier.irfft)
    rfft2 = Export(fourier.rfft2)
    irfft2 = Export(fourier.irfft2)
    rfftn = Export(fourier.rfftn)
    irfftn = Export(fourier.irfftn)
    hfft = Export(fourier.hfft)
    ihfft = Export(fourier.ihfft)
    fftfreq = Export(fourier.fftfreq)
    rfftfreq = Export(fourier.rfftfreq)
    fftshift = Export(fourier.fftshift)
    ifftshift = Export(fourier.ifftshift)


class RandomNamespace(Handle):
    """``actx.random``: random numbers that are pure functions of a key."""

    def __init__(self, apply: Apply) -> None:
        self._apply = apply

    key = Export(random.key)
    split = Export(random.split)
    fold_in = Export(random.fold_in)
    uniform = Export(random.uniform)
    normal = Export(random.normal)
    integers = Export(random.integers)


class Namespace(_ExplainsMissingNames):
    """``actx.np``: NumPy's functions, on the arrays of one context and on containers of them."""

    __array_api_version__ = API_VERSIONS[-1]

    def __init__(self, apply: Apply, owner: Owner) -> None:
        self._apply, self._owner = apply, owner
        self.fft = FFTNamespace(apply)
        self.linalg = LinalgNamespace(apply)

    def at(self, x: T) -> At[T]:
        """Start an update of a copy of *x*, as in ``at(x)[0].set(1.0)``."""
        from arrayctx.namespace.indexers import At

        return At(self._apply, x)

    @cached_property
    def ndarray(self) -> type:
        """Makes an array as ``empty`` does. All arrays of the context are instances of it."""
        from arrayctx.namespace.memory import array_class

        return array_class(self)

    @staticmethod
    def shares_memory(a: object, b: object, /) -> builtins.bool:
        """Whether two mutable arrays have an entry in common."""
        from arrayctx.namespace.memory import overlap

        return overlap(numpy.shares_memory, a, b)

    @staticmethod
    def may_share_memory(a: object, b: object, /) -> builtins.bool:
        """Whether the spans of memory of two mutable arrays overlap."""
        from arrayctx.namespace.memory import overlap

        return overlap(numpy.may_share_memory, a, b)

    @property
    def mgrid(self) -> Grid:
        """Coordinates on a grid, as in ``x, y = mgrid[0:4, 0:1:5j]``."""
        from arrayctx.namespace.indexers import Grid

        return Grid(self._apply, sparse=False)

    @property
    def ogrid(self) -> Grid:
        """Like :attr:`mgrid`, as one array for each axis, which broadcast."""
        from arrayctx.namespace.indexers import Grid

        return Grid(self._apply, sparse=True)

    def from_dlpack(
        self, x: object, /, *, device: Device = None, copy: builtins.bool | None = None
    ) -> Array:
        """Import any library's array by DLPack. On the host, the two share memory if they can."""
        require_device(device, self._owner._device)
        return cast(Array, self._owner._from_dlpack(x, copy))

    def __array_namespace_info__(self) -> NamespaceInfo:
        return NamespaceInfo(self._owner._device)

    # Creation
    zeros = Export(creation.zeros)
    ones = Export(creation.ones)
    empty = Export(creation.empty)
    full = Export(creation.full)
    zeros_like = Export(creation.zeros_like)
    ones_like = Export(creation.ones_like)
    empty_like = Export(creation.empty_like)
    full_like = Export(creation.full_like)
    arange = Export(creation.arange)
    linspace = Export(creation.linspace)
    eye = Export(creation.eye)
    tril = Export(creation.tril)
    triu = Export(creation.triu)
    meshgrid = Export(creation.meshgrid)
    asarray = Export(creation.asarray)
    array = Export(creation.array)
    copy = Export(creation.copy)
    astype = Export(creation.astype)
    ascontiguousarray = Export(creation.ascontiguousarray)
    asfortranarray = Export(creation.asfortranarray)
    identity = Export(matrices.identity)
    tri = Export(matrices.tri)
    diag = Export(matrices.diag)
    diagflat = Export(matrices.diagflat)
    vander = Export(matrices.vander)
    logspace = Export(grids.logspace)
    geomspace = Export(grids.geomspace)
    indices = Export(grids.indices)
    ix_ = Export(grids.ix__)

    # Shape
    reshape = Export(shape.reshape)
    ravel = Export(shape.ravel)
    transpose = Export(shape.transpose)
    permute_dims = transpose
    swapaxes = Export(shape.swapaxes)
    matrix_transpose = Export(shape.matrix_transpose)
    moveaxis = Export(shape.moveaxis)
    squeeze = Export(shape.squeeze)
    expand_dims = Export(shape.expand_dims)
    broadcast_to = Export(shape.broadcast_to)
    broadcast_arrays = Export(shape.broadcast_arrays)
    flip = Export(shape.flip)
    roll = Export(shape.roll)
    diagonal = Export(shape.diagonal)
    tile = Export(shape.tile)
    repeat = Export(shape.repeat)
    atleast_1d = Export(arranging.atleast_1d)
    atleast_2d = Export(arranging.atleast_2d)
    atleast_3d = Export(arranging.atleast_3d)
    fliplr = Export(arranging.fliplr)
    flipud = Export(arranging.flipud)
    rot90 = Export(arranging.rot90)

    # Joining and splitting
    concatenate = Export(joining.concatenate)
    concat = concatenate
    stack = Export(joining.stack)
    vstack = Export(joining.vstack)
    hstack = Export(joining.hstack)
    split = Export(joining.split)
    unstack = Export(joining.unstack)
    diff = Export(joining.diff)
    pad = Export(joining.pad)
    column_stack = Export(arranging.column_stack)
    dstack = Export(arranging.dstack)
    append = Export(arranging.append)
    array_split = Export(arranging.array_split)
    hsplit = Export(arranging.hsplit)
    vsplit = Export(arranging.vsplit)

    # Arithmetic
    add = Export(ufunc("add"))
    subtract = Export(ufunc("subtract"))
    multiply = Export(ufunc("multiply"))
    divide = Export(ufunc("divide"))
    true_divide = divide
    floor_divide = Export(ufunc("floor_divide"))
    remainder = Export(ufunc("remainder"))
    mod = remainder
    fmod = Export(ufunc("fmod"))
    negative = Export(ufunc("negative"))
    positive = Export(ufunc("positive"))
    reciprocal = Export(pointwise.reciprocal)
    square = Export(ufunc("square"))
    sqrt = Export(ufunc("sqrt"))
    cbrt = Export(ufunc("cbrt"))
    hypot = Export(ufunc("hypot"))
    absolute = Export(ufunc("absolute"))
    abs = absolute
    fabs = Export(ufunc("fabs"))
    sign = Export(ufunc("sign"))
    signbit = Export(ufunc("signbit"))
    copysign = Export(ufunc("copysign"))
    floor = Export(ufunc("floor"))
    ceil = Export(ufunc("ceil"))
    trunc = Export(ufunc("trunc"))
    rint = Export(ufunc("rint"))
    maximum = Export(ufunc("maximum"))
    minimum = Export(ufunc("minimum"))
    fmax = Export(ufunc("fmax"))
    fmin = Export(ufunc("fmin"))
    conjugate = Export(ufunc("conjugate"))
    conj = conjugate
    power = Export(pointwise.power)
    pow = power
    divmod = Export(pointwise.divmod_)
    round = Export(pointwise.round_)
    around = round
    clip = Export(pointwise.clip)
    where = Export(pointwise.where)
    real = Export(pointwise.real)
    imag = Export(pointwise.imag)
    angle = Export(pointwise.angle)
    isclose = Export(pointwise.isclose)
    nextafter = Export(ufunc("nextafter"))
    float_power = Export(formulas.float_power)
    heaviside = Export(formulas.heaviside)
    select = Export(formulas.select)
    nan_to_num = Export(formulas.nan_to_num)
    deg2rad = Export(formulas.deg2rad)
    radians = deg2rad
    rad2deg = Export(formulas.rad2deg)
    degrees = rad2deg

    # Comparison, logic and bits
    equal = Export(ufunc("equal"))
    not_equal = Export(ufunc("not_equal"))
    less = Export(ufunc("less"))
    less_equal = Export(ufunc("less_equal"))
    greater = Export(ufunc("greater"))
    greater_equal = Export(ufunc("greater_equal"))
    isnan = Export(ufunc("isnan"))
    isinf = Export(ufunc("isinf"))
    isfinite = Export(ufunc("isfinite"))
    isposinf = Export(formulas.isposinf)
    isneginf = Export(formulas.isneginf)
    isreal = Export(formulas.isreal)
    iscomplex = Export(formulas.iscomplex)
    logical_and = Export(ufunc("logical_and"))
    logical_or = Export(ufunc("logical_or"))
    logical_xor = Export(ufunc("logical_xor"))
    logical_not = Export(ufunc("logical_not"))
    bitwise_and = Export(ufunc("bitwise_and"))
    bitwise_or = Export(ufunc("bitwise_or"))
    bitwise_xor = Export(ufunc("bitwise_xor"))
    invert = Export(ufunc("invert"))
    bitwise_invert = invert
    bitwise_not = invert
    left_shift = Export(ufunc("left_shift"))
    bitwise_left_shift = left_shift
    right_shift = Export(ufunc("right_shift"))
    bitwise_right_shift = right_shift

    # Transcendental functions
    sin = Export(ufunc("sin"))
    cos = Export(ufunc("cos"))
    tan = Export(ufunc("tan"))
    arcsin = Export(ufunc("arcsin"))
    asin = arcsin
    arccos = Export(ufunc("arccos"))
    acos = arccos
    arctan = Export(ufunc("arctan"))
    atan = arctan
    arctan2 = Export(ufunc("arctan2"))
    atan2 = arctan2
    sinh = Export(ufunc("sinh"))
    cosh = Export(ufunc("cosh"))
    tanh = Export(ufunc("tanh"))
    arcsinh = Export(ufunc("arcsinh"))
    asinh = arcsinh
    arccosh = Export(ufunc("arccosh"))
    acosh = arccosh
    arctanh = Export(ufunc("arctanh"))
    atanh = arctanh
    exp = Export(ufunc("exp"))
    exp2 = Export(ufunc("exp2"))
    expm1 = Export(ufunc("expm1"))
    log = Export(ufunc("log"))
    log2 = Export(ufunc("log2"))
    log10 = Export(ufunc("log10"))
    log1p = Export(ufunc("log1p"))
    erf = Export(ufunc("erf"))
    erfc = Export(ufunc("erfc"))
    logaddexp = Export(ufunc("logaddexp"))
    lgamma = Export(ufunc("lgamma"))
    digamma = Export(formulas.digamma)
    sinc = Export(formulas.sinc)

    # Reductions
    sum = Export(reductions.sum_)
    prod = Export(reductions.prod)
    min = Export(reductions.min_)
    amin = min
    max = Export(reductions.max_)
    amax = max
    all = Export(reductions.all_)
    any = Export(reductions.any_)
    count_nonzero = Export(reductions.count_nonzero)
    mean = Export(reductions.mean)
    var = Export(reductions.var)
    std = Export(reductions.std)
    argmin = Export(reductions.argmin)
    argmax = Export(reductions.argmax)
    logsumexp = Export(semirings.logsumexp)
    cumsum = Export(reductions.cumsum)
    cumprod = Export(reductions.cumprod)
    cumulative_sum = Export(reductions.cumulative_sum)
    cumulative_prod = Export(reductions.cumulative_prod)
    array_equal = Export(reductions.array_equal)
    allclose = Export(reductions.allclose)
    ptp = Export(moments.ptp)
    average = Export(moments.average)
    cov = Export(moments.cov)
    corrcoef = Export(moments.corrcoef)
    nansum = Export(skipping_nan.nansum)
    nanprod = Export(skipping_nan.nanprod)
    nanmin = Export(skipping_nan.nanmin)
    nanmax = Export(skipping_nan.nanmax)
    nanargmin = Export(skipping_nan.nanargmin)
    nanargmax = Export(skipping_nan.nanargmax)
    nanmean = Export(skipping_nan.nanmean)
    nanvar = Export(skipping_nan.nanvar)
    nanstd = Export(skipping_nan.nanstd)
    nancumsum = Export(skipping_nan.nancumsum)
    nancumprod = Export(skipping_nan.nancumprod)

    # Sampled functions and polynomials
    gradient = Export(calculus.gradient)
    trapezoid = Export(calculus.trapezoid)
    interp = Export(calculus.interp)
    convolve = Export(calculus.convolve)
    correlate = Export(calculus.correlate)
    polyval = Export(calculus.polyval)
    unwrap = Export(calculus.unwrap)

    # Products
    dot = Export(products.dot)
    vdot = Export(products.vdot)
    vecdot = Export(products.vecdot)
    matmul = Export(products.matmul)
    outer = Export(products.outer)
    inner = Export(products.inner)
    kron = Export(matrices.kron)
    tensordot = Export(products.tensordot)
    cross = Export(products.cross)
    trace = Export(products.trace)
    einsum = Export(einsums.einsum)

    # Indexing
    take = Export(indexing.take)
    take_along_axis = Export(indexing.take_along_axis)
    dynamic_slice = Export(windows.dynamic_slice)
    dynamic_update_slice = Export(windows.dynamic_update_slice)
    searchsorted = Export(indexing.searchsorted)
    digitize = Export(lookups.digitize)
    isin = Export(lookups.isin)
    unravel_index = Export(lookups.unravel_index)

    # Writing in place
    copyto = Export(overwriting.copyto)
    fill_diagonal = Export(overwriting.fill_diagonal)
    put = Export(overwriting.put)
    putmask = Export(overwriting.putmask)

    # Sorting and counting
    sort = Export(sorting.sort)
    argsort = Export(sorting.argsort)
    partition = Export(sorting.partition)
    argpartition = Export(sorting.argpartition)
    lexsort = Export(sorting.lexsort)
    median = Export(quantiles.median)
    nanmedian = Export(quantiles.nanmedian)
    quantile = Export(quantiles.quantile)
    nanquantile = Export(quantiles.nanquantile)
    percentile = Export(quantiles.percentile)
    nanpercentile = Export(quantiles.nanpercentile)
    bincount = Export(counting.bincount)
    histogram = Export(counting.histogram)
    histogram_bin_edges = Export(counting.histogram_bin_edges)
    nonzero = Export(selecting.nonzero)
    flatnonzero = Export(selecting.flatnonzero)
    argwhere = Export(selecting.argwhere)
    compress = Export(selecting.compress)
    extract = Export(selecting.extract)
    unique = Export(selecting.unique)
    unique_all = Export(selecting.unique_all)
    unique_counts = Export(selecting.unique_counts)
    unique_inverse = Export(selecting.unique_inverse)
    unique_values = Export(selecting.unique_values)

    # Dtypes and constants
    bool = bool_ = numpy.bool_
    int8, int16, int32, int64 = numpy.int8, numpy.int16, numpy.int32, numpy.int64
    uint8, uint16, uint32, uint64 = numpy.uint8, numpy.uint16, numpy.uint32, numpy.uint64
    float32, float64 = numpy.float32, numpy.float64
    complex64, complex128 = numpy.complex64, numpy.complex128
    dtype, finfo, iinfo = numpy.dtype, numpy.finfo, numpy.iinfo
    isdtype = staticmethod(numpy.isdtype)
    e, pi, euler_gamma, inf, nan = numpy.e, numpy.pi, numpy.euler_gamma, numpy.inf, numpy.nan
    newaxis = None

    @staticmethod
    def result_type(*arrays_and_dtypes: object) -> numpy.dtype[numpy.generic]:
        """The dtype to which some arrays, numbers and dtypes promote."""
        return numpy.result_type(*map(_for_promotion, arrays_and_dtypes))

    @staticmethod
    def can_cast(from_: object, to: DTypeLike, /, casting: Casting = "safe") -> builtins.bool:
        """Whether *to* holds every value of a dtype, or of an array's dtype."""
        return numpy.can_cast(_for_promotion(from_), to, casting)

    broadcast_shapes = staticmethod(numpy.broadcast_shapes)
    promote_types, issubdtype = staticmethod(numpy.promote_types), staticmethod(numpy.issubdtype)

    @staticmethod
    def shape(a: object) -> Shape:
        """The shape of an array, a number or nested lists of them."""
        return numpy.shape(_dummy_like(a))

    @staticmethod
    def ndim(a: object) -> int:
        """The number of axes of an array, a number or nested lists of them."""
        return numpy.ndim(_dummy_like(a))

    @staticmethod
    def size(a: object, axis: int | None = None) -> int:
        """The number of entries, in all or along an axis."""
        return numpy.size(_dummy_like(a), axis)

    @staticmethod
    def iscomplexobj(x: object) -> builtins.bool:
        """Whether the dtype is complex."""
        return numpy.iscomplexobj(_dummy_like(x))

    @staticmethod
    def isrealobj(x: object) -> builtins.bool:
        """Whether the dtype is not complex."""
        return numpy.isrealobj(_dummy_like(x))


def _dummy_like(value: object) -> HostArray:
    """A NumPy array with the shape and dtype of *value*, whose entries are not read."""
    if isinstance(value, list | tuple):
        return numpy.asarray(list(map(_dummy_like, value)))
    if not (hasattr(value, "shape") and hasattr(value, "dtype")):
        if is_array_container(value):
            raise TypeError(f"a {type(value).__name__} has no one shape and dtype: ask its arrays")
        return numpy.asarray(value)
    return numpy.broadcast_to(numpy.zeros((), value.dtype), value.shape)


def _for_promotion(value: object) -> DTypeLike:
    """What NumPy should promote for *value*: its dtype, or a Python number if it is weak."""
    if isinstance(value, HasSpec) and value.spec.weak:
        return cast(DTypeLike, PYTHON_TYPES[value.dtype.kind]())
    return cast(DTypeLike, value if isinstance(value, type) else getattr(value, "dtype", value))
