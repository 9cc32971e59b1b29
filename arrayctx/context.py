"""The abstract array context: the interface that a solver is written against.

The public methods take trees of arrays. They take those apart, and pass the leaves to the private
methods that each backend defines. Loops and branches, and derivatives and batching, are in the two
base classes from ``control/``.
"""

from __future__ import annotations

import contextlib
import functools
import numbers
import sys
import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Self, TypeVar, cast, overload

import numpy
from numpy.typing import NDArray

from arrayctx.compiled import CompiledFunction as CompiledFunction
from arrayctx.compiled import CompileOptions, Decorator
from arrayctx.containers.trees import attached, flatten_tree, map_all_leaves
from arrayctx.control.methods import ControlFlowMethods
from arrayctx.control.transformations import TransformationMethods
from arrayctx.core.dtypes import HostArray, is_scalar, supported_dtype
from arrayctx.core.errors import ForeignArrayError
from arrayctx.core.spec import ArraySpec
from arrayctx.core.tagsets import TagsLike
from arrayctx.core.transfers import Transfer
from arrayctx.graph import scopes
from arrayctx.namespace.call import RoutineCall, forbids_copy
from arrayctx.namespace.dispatch import invoke
from arrayctx.namespace.names import Namespace, RandomNamespace
from arrayctx.namespace.standard import Device, entries_from_dlpack, require_device
from arrayctx.typing import Array
from arrayctx.util.caching import Handle
from arrayctx.util.extras import require_extra
from arrayctx.util.imported import derives_from, is_scipy_sparse
from arrayctx.util.signatures import Names, Signature, as_names

if TYPE_CHECKING:
    from loopy import TranslationUnit
    from scipy.sparse import sparray

    from arrayctx.control.flow import EagerControlFlow
    from arrayctx.core.tags import Axis
    from arrayctx.functional.eager import EagerTracer
    from arrayctx.kernels.calling import UserKernels
    from arrayctx.lazy.context import LazyArrayContext
    from arrayctx.namespace import signatures
    from arrayctx.namespace.semirings import Semiring
    from arrayctx.sparse import CSRMatrix, SparseMatrix
    from arrayctx.targets.base import Target

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
T = TypeVar("T")


class _Redirected(threading.local):
    """The ids of the eager contexts for which this thread is tracing a function."""

    def __init__(self) -> None:
        self.ids: set[int] = set()


_redirected = _Redirected()


class ArrayContext(ControlFlowMethods, TransformationMethods, Handle):
    """Creates arrays on one device and computes with them.

    Make one with :func:`create_array_context`. Its attribute :attr:`np` has NumPy's functions.

    The conversions, :meth:`wait` and the tagging methods take an array, an array container, or
    tuples, lists and dicts of those, and return the same structure. Numbers and None pass through
    them unchanged.
    """

    #: The types of this context's arrays, for ``isinstance``.
    array_types: tuple[type, ...] = ()

    @cached_property
    def np(self) -> signatures.Namespace:
        """NumPy's functions, for this context's arrays."""
        return cast("signatures.Namespace", Namespace(self._apply_active, self))

    @cached_property
    def random(self) -> signatures.RandomNamespace:
        """Random numbers from explicit keys."""
        return cast("signatures.RandomNamespace", RandomNamespace(self._apply_active))

    @property
    def permits_inplace_modification(self) -> bool:
        """Whether ``x[index] = value`` works."""
        return False

    @property
    def supports_nonscalar_broadcasting(self) -> bool:
        """Whether arrays of different shapes broadcast."""
        return True

    @property
    def permits_advanced_indexing(self) -> bool:
        """Whether an array can be indexed by integer arrays."""
        return True

    def is_array_type(self, obj: object) -> bool:
        """Whether *obj* is one of the :attr:`array_types`."""
        return isinstance(obj, self.array_types)

    @overload
    def from_numpy(self, array: NDArray[numpy.number | numpy.bool_]) -> Array: ...
    @overload
    def from_numpy(self, array: T) -> T: ...
    def from_numpy(self, array: object) -> object:
        """Copy NumPy arrays into this context. A SciPy sparse matrix becomes a ``CSRMatrix``."""
        if isinstance(array, list) and array and all(map(is_scalar, flatten_tree(array)[0])):
            raise TypeError(
                "from_numpy() takes NumPy arrays. For a list of numbers, use actx.np.asarray()."
            )
        return self._convert(array, lambda leaves: map(self._put, leaves), attach=self)

    @overload
    def to_numpy(self, array: Array) -> NDArray[numpy.number]: ...
    @overload
    def to_numpy(self, array: T) -> T: ...
    def to_numpy(self, array: object) -> object:
        """Copy arrays, frozen or not, to the host, and return them as NumPy arrays."""
        return self._convert(array, self._active._to_numpy, attach=None)

    def freeze(self, array: T) -> T:
        """Evaluate arrays and detach them from this context.

        A frozen array holds its value and no graph, so it is the form in which to cache or pickle
        an array. To compute with it, call :meth:`thaw` on this context or on a clone.
        """
        return self._convert(array, self._active._freeze, attach=None)

    def thaw(self, array: T) -> T:
        """Make frozen arrays usable in this context."""
        return self._convert(array, lambda leaves: map(self._active._thaw, leaves), attach=self)

    def freeze_thaw(self, array: T) -> T:
        """Evaluate arrays, and return them as arrays of this context that hold no graph."""
        return self.thaw(self.wait(array) if scopes.current.transformations else self.freeze(array))

    def wait(self, array: T) -> T:
        """Evaluate arrays, block until they are computed, and return them."""
        self._active._wait(
            [leaf for leaf in flatten_tree(array)[0] if not _is_number_or_none(leaf)]
        )
        return array

    def tag(self, tags: TagsLike, array: T) -> T:
        """Return *array* with *tags* added. A context whose arrays have no tags ignores them."""
        tags = tuple(tags) if isinstance(tags, Iterable) else tags
        return self._retag_all(array, lambda spec: spec.tagged(tags))

    def tag_axis(self, iaxis: int, tags: TagsLike, array: T) -> T:
        """Return *array* with *tags* added to its axis *iaxis*."""
        tags = tuple(tags) if isinstance(tags, Iterable) else tags
        return self._retag_all(array, lambda spec: spec.axis_tagged(iaxis, tags))

    def einsum(
        self,
        spec: str,
        *args: Array,
        arg_names: Sequence[str | None] | None = None,
        tagged: TagsLike = (),
        semiring: Semiring | None = None,
    ) -> Array:
        """Compute ``actx.np.einsum(spec, *args)``, perhaps with tags or in another semiring.

        :param spec: subscripts in NumPy's notation, such as ``"ij,j->i"``.
        :param arg_names: a name or None for each operand. The names do not affect the result.
        :param tagged: tags for the result.
        :param semiring: if given, entries are added where they would be multiplied. In place of the
            sum, ``"log"`` takes ``logsumexp``, ``"max-plus"`` the maximum and ``"min-plus"`` the
            minimum.
        """
        if arg_names is not None and len(arg_names) != len(args):
            raise ValueError(f"einsum got {len(args)} arrays but {len(arg_names)} names")
        if semiring is None:
            result = self.np.einsum(spec, *args)
        else:
            from arrayctx.namespace.semirings import semiring_einsum

            result = cast(Array, invoke(self.np._apply, semiring_einsum, spec, semiring, *args))
        return self.tag(tagged, result) if tagged else result

    @overload
    def compile(
        self,
        f: Callable[P, R],
        *,
        static_argnames: Names = (),
        donate_argnames: Names = (),
        memory_limit: int | None = None,
        offload: bool = False,
        check_traces: int | None = None,
    ) -> CompiledFunction[P, R]: ...
    @overload
    def compile(
        self,
        *,
        static_argnames: Names = (),
        donate_argnames: Names = (),
        memory_limit: int | None = None,
        offload: bool = False,
        check_traces: int | None = None,
    ) -> Decorator: ...
    def compile(
        self,
        f: Callable[P, R] | EllipsisType = ...,
        *,
        static_argnames: Names = (),
        donate_argnames: Names = (),
        memory_limit: int | None = None,
        offload: bool = False,
        check_traces: int | None = None,
    ) -> CompiledFunction[P, R] | Decorator:
        """Return a function that computes the same as *f*, by a compiled program.

        A lazy context traces *f* and builds a program once for each structure, shape and dtype of
        the arguments. An eager context runs *f* as it is. Without *f*, this returns a decorator.

        :param static_argnames: parameters that are constants of the program, so that each new
            value compiles again. Other numbers are inputs of the program.
        :param donate_argnames: parameters whose arrays the caller gives up, so that results can
            take their memory.
        :param memory_limit: a limit in bytes for temporaries. Values are recomputed to fit it.
        :param offload: whether an OpenCL device may also keep temporaries in the host's memory,
            to fit *memory_limit*. Other contexts ignore it.
        :param check_traces: how many of each program's first calls trace *f* again, and raise
            :class:`StaleTraceError` if it has changed. The default is the context's option.
        """
        options = CompileOptions(memory_limit, check_traces, offload)
        static, donated = as_names(static_argnames), as_names(donate_argnames)

        def decorate(f: Callable[Q, T], /) -> CompiledFunction[Q, T]:
            return self._compiled(f, Signature(f, static, donated), options)

        return decorate if isinstance(f, EllipsisType) else decorate(f)

    def release_memory(self) -> None:
        """Give the memory that is kept for reuse back to the device."""

    def outline(self, f: Callable[P, R], *, id: Hashable = None) -> Callable[P, R]:
        """Return a form of *f* that a lazy context traces only once for each kind of arguments.

        Each call of it then gets the same kernels. *id* is its name in messages. An eager context
        returns *f* itself.
        """
        return f

    def call_loopy(self, t_unit: TranslationUnit, /, **kwargs: object) -> dict[str, Array]:
        """Run a loopy kernel on arrays and numbers, and return its outputs by name.

        Sizes that follow from the arrays' shapes may be left out.
        """
        return self._user_kernels.call(self._active, t_unit, kwargs)

    def transform_loopy_program(self, t_unit: TranslationUnit) -> TranslationUnit:
        """Override this to transform each kernel for :meth:`call_loopy`, once.

        A kernel that is left without parallel loops gets one if that is provably safe.
        """
        return t_unit

    def make_csr_matrix(
        self,
        shape: tuple[int, int],
        elem_values: Array,
        elem_col_indices: Array,
        row_starts: Array,
        *,
        tags: TagsLike = frozenset(),
        axes: Sequence[Axis] | None = None,
    ) -> CSRMatrix:
        """Make a sparse matrix from the three arrays of the compressed sparse row format.

        :param shape: the numbers of rows and of columns.
        :param elem_values: the stored entries, row after row.
        :param elem_col_indices: the column of each stored entry.
        :param row_starts: the position of each row's first entry, and then the number of entries.
        :param tags: tags for the matrix.
        :param axes: the tags of its two axes.
        """
        from pytools.tag import normalize_tags

        from arrayctx.core.tags import Axis
        from arrayctx.sparse import CSRMatrix

        arrays = self.thaw((elem_values, elem_col_indices, row_starts))
        return CSRMatrix(
            self, shape, *arrays, normalize_tags(tags), tuple(axes or (Axis(), Axis()))
        )

    def sparse_matmul(self, x1: SparseMatrix, x2: T) -> T:
        """Multiply the sparse matrix *x1* with each array in *x2*, along its first axis."""
        from arrayctx.sparse import CompressedMatrix

        if not isinstance(x1, CompressedMatrix):
            raise TypeError(f"expected a matrix from make_csr_matrix(), not a {type(x1).__name__}")
        return x1 @ self.thaw(x2)

    def clone(self) -> Self:
        """Another context of the same class on the same device, with nothing memoized on it."""
        cls = type(self)
        clone = object.__new__(cls)
        for name, value in vars(self).items():
            if "memoize" not in name and not isinstance(getattr(cls, name, None), cached_property):
                vars(clone)[name] = value
        return clone

    def __hash__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is not hashable, so that no cache keeps it alive")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.device_name}>"

    # What a backend provides

    @property
    @abstractmethod
    def device_name(self) -> str:
        """A description of the device that this context computes on."""

    @abstractmethod
    def _apply(self, call: RoutineCall) -> object:
        """Run a function of the namespace on operands that are not containers."""

    @abstractmethod
    def _from_numpy(self, array: HostArray) -> object: ...

    @abstractmethod
    def _to_numpy(self, arrays: list[object]) -> Iterable[HostArray]: ...

    @abstractmethod
    def _freeze(self, arrays: list[object]) -> Iterable[object]: ...

    @abstractmethod
    def _thaw(self, array: object) -> object: ...

    @abstractmethod
    def _wait(self, arrays: list[object]) -> None: ...

    @property
    def _device(self) -> Device:
        """The value of the attribute ``device`` of this context's arrays."""
        return self.device_name

    def _borrowed(self, array: HostArray) -> object | None:
        """An array of this context that shares the memory of *array*, or None if that cannot be."""
        return None

    def _retag(self, array: object, change: Callable[[ArraySpec], ArraySpec]) -> object:
        """*array* with the tags that *change* gives its spec. By default they are only checked."""
        own = cast(Array, self._thaw(array))
        change(ArraySpec(own.shape, own.dtype))
        return array

    def _compiled(
        self, f: Callable[P, R], signature: Signature, options: CompileOptions
    ) -> CompiledFunction[P, R]:
        return CompiledFunction(self, f, signature)

    @property
    def _control(self) -> EagerControlFlow:
        from arrayctx.control.flow import EagerControlFlow

        return EagerControlFlow(self) if self._active is self else self._active._control

    def _transfer(self, transfer: Transfer, operands: Sequence[Array]) -> Sequence[Array]:
        """The results of a communication. By default it runs at once."""
        if self._active is not self:
            return self._active._transfer(transfer, operands)
        with transfer.open() as request:
            request.start(list(self._to_numpy(list(operands))))
            arrays = map(self._from_numpy, request.finish())
        return [
            cast(Array, self._retag(array, functools.partial(lambda new, _: new, spec)))
            for array, spec in zip(arrays, transfer.results, strict=True)
        ]

    def _foreign(self, array: object) -> TypeError:
        """The error for something that is not an array of this context."""
        kind, name = type(array), type(self).__name__
        if isinstance(array, numpy.ndarray):
            return ForeignArrayError(
                f"a NumPy array ({array.dtype}, shape {array.shape}) is not an array of this "
                f"{name}. It is on the host: move it to the context with actx.from_numpy(x)."
            )
        if (jax := sys.modules.get("jax")) and isinstance(array, jax.core.Tracer):
            return ForeignArrayError(
                f"jax.grad, jax.jit, jax.vmap and the like cannot trace through a {name}, whose "
                "arrays are not JAX's. Use them with create_array_context('jax'), or use "
                "actx.compile in place of jax.jit."
            )
        if is_scipy_sparse(array):
            return ForeignArrayError(
                f"a SciPy sparse matrix ({kind.__name__}) is not an array of this {name}. Convert "
                "it with matrix = actx.from_numpy(matrix), and multiply with matrix @ x."
            )
        if derives_from(kind, "arrayctx.sparse", "SparseMatrix"):
            return ForeignArrayError(
                f"this takes dense arrays, and a {kind.__name__} is sparse. Use matrix @ x, as in "
                "an iterative solver, or give SciPy matrix.to_scipy(). For a dense copy, write "
                "actx.from_numpy(matrix.to_scipy().toarray())."
            )
        if hasattr(kind, "__array_priority__") or hasattr(kind, "__array_ufunc__"):
            return ForeignArrayError(
                f"this {kind.__name__} belongs to another array context, not to this {name}. Move "
                "it with actx.from_numpy(other.to_numpy(x)), or between contexts of one kind "
                "with actx.thaw(other.freeze(x))."
            )
        return TypeError(
            f"expected an array of this {name}, a container or a number, not a {kind.__name__}"
        )

    # Tracing on an eager context. For grad, vmap and the like, it lends its arrays to a lazy
    # context, its tracer, and redirects its own methods there until the trace ends.

    def _tracer_target(self) -> Target[Any]:
        """The target on which the tracer runs its programs."""
        from arrayctx.targets.interpreted import InterpretedTarget

        return InterpretedTarget()

    def _to_tracer(self, array: object) -> tuple[object, ArraySpec]:
        """A buffer of the tracer's target with the current entries of *array*, and its spec."""
        (entries,) = self._to_numpy([array])
        return entries, ArraySpec(entries.shape, supported_dtype(entries.dtype))

    def _from_tracer(self, buffer: object, spec: ArraySpec) -> object:
        """A frozen array of this context for a buffer of the tracer's target."""
        (frozen,) = self._freeze([self._from_numpy(cast(HostArray, buffer))])
        return frozen

    @cached_property
    def _tracer(self) -> EagerTracer:
        from arrayctx.functional.eager import EagerTracer

        # Containers check that their arrays have these types.
        self.array_types = (*self.array_types, *EagerTracer.array_types)
        return EagerTracer(self)

    @property
    def _active(self) -> ArrayContext:
        """The tracer while this thread is tracing for this context, and otherwise this context."""
        return self._tracer if id(self) in _redirected.ids else self

    def _apply_active(self, call: RoutineCall) -> object:
        if "device" in call.kwargs:
            keywords = dict(call.kwargs)
            require_device(keywords.pop("device"), self._device)
            call = RoutineCall(call.routine, call.operands, call.args, keywords)
        return self._active._apply(call)

    def _traced(self, run: Callable[[LazyArrayContext], R]) -> R:
        if self._active is not self:
            return self._tracer._traced(run)
        tracer = self._tracer  # It must be created before the redirection starts.
        _redirected.ids.add(id(self))
        try:
            result = tracer._traced(run)
        finally:
            _redirected.ids.remove(id(self))
        return cast(R, tracer.settled(result))

    @contextmanager
    def _as_itself(self) -> Iterator[None]:
        """Suspend the redirection to the tracer, for the length of a ``with`` block."""
        was_redirected = _redirected.ids & {id(self)}
        _redirected.ids -= was_redirected
        try:
            yield
        finally:
            _redirected.ids |= was_redirected

    def _has_traced(self, array: object) -> bool:
        return "_tracer" in vars(self) and self._tracer.owns(array)

    def _adopted(self, array: object) -> object:
        """Convert an array that has outlived a trace to this context. Raise for any other."""
        if not self._has_traced(array):
            raise self._foreign(array)
        return self._tracer.settled(array)

    # Helpers of the public methods

    @cached_property
    def _user_kernels(self) -> UserKernels:
        require_extra("opencl", "call_loopy()")
        from arrayctx.kernels.calling import UserKernels

        return UserKernels()

    def _from_dlpack(self, array: object, copy: bool | None) -> object:
        if not isinstance(array, numpy.ndarray) and self.is_array_type(array):
            with contextlib.suppress(ForeignArrayError):
                return self.np.asarray(array, copy=copy)
        entries = entries_from_dlpack(array, copy)
        if not copy and (borrowed := self._active._borrowed(entries)) is not None:
            return borrowed
        if forbids_copy(copy):
            raise BufferError(
                f"a {type(self).__name__} cannot use the memory of this {type(array).__name__} as "
                "it is. Leave out copy=False."
            )
        return self._put(entries)

    def _put(self, array: object) -> object:
        """Do :meth:`from_numpy` for one leaf."""
        if isinstance(array, numbers.Number) and self.is_array_type(array):
            return array  # It is the placeholder for a number in a trace.
        if not isinstance(array, numpy.ndarray):
            if is_scipy_sparse(array):
                from arrayctx.sparse import CSRMatrix

                return CSRMatrix.from_scipy(self, cast("sparray", array))
            raise TypeError(f"from_numpy() takes NumPy arrays, not a {type(array).__name__}")
        # NumPy imports its masked arrays, slowly, when they are first named.
        if type(array) is not numpy.ndarray and isinstance(array, numpy.ma.MaskedArray):
            raise TypeError(
                "from_numpy() would lose the mask of a masked array: pass x.filled() instead"
            )
        return self._from_numpy(numpy.asarray(array, supported_dtype(array.dtype)))

    def _convert(
        self,
        tree: T,
        convert: Callable[[list[object]], Iterable[object]],
        attach: ArrayContext | None,
    ) -> T:
        """Apply *convert* to all arrays of *tree* at once, and attach the result to *attach*."""
        # A container may insist that its arrays belong to its context, so detach it first.
        converted = _map_arrays(convert, attached(tree, None))
        return converted if attach is None else attached(converted, attach)

    def _retag_all(self, tree: T, change: Callable[[ArraySpec], ArraySpec]) -> T:
        return _map_arrays(
            lambda leaves: (self._active._retag(leaf, change) for leaf in leaves), tree
        )


def _is_number_or_none(leaf: object) -> bool:
    return leaf is None or is_scalar(leaf)


def _map_arrays(convert: Callable[[list[object]], Iterable[object]], tree: T) -> T:
    def replace(leaves: list[object]) -> list[object]:
        converted = iter(convert([leaf for leaf in leaves if not _is_number_or_none(leaf)]))
        return [leaf if _is_number_or_none(leaf) else next(converted) for leaf in leaves]

    return map_all_leaves(replace, tree)
