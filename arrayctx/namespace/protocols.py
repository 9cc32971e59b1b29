"""The protocols through which NumPy and other libraries use arrayctx's own arrays.

``np.sin(x)`` and ``np.sum(x)`` reach ``__array_ufunc__`` and ``__array_function__``, which run the
function of the same name in ``actx.np``. The Array API standard and DLPack are here too.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arrayctx.containers.protocol import is_array_container
from arrayctx.core.dtypes import DType, HostArray, is_scalar
from arrayctx.core.shapes import Shape
from arrayctx.namespace.call import AnyRoutine, forbids_copy
from arrayctx.namespace.dispatch import (
    UFUNC_METHODS,
    Export,
    call_at,
    invoke,
    is_binary_ufunc,
    ufunc_method,
)
from arrayctx.namespace.names import (
    FFTNamespace,
    LinalgNamespace,
    Namespace,
    missing_function_message,
)
from arrayctx.namespace.standard import API_VERSIONS, DLPACK_HOST, Device, require_device

_SUBMODULES: dict[str, type] = {"numpy.fft": FFTNamespace, "numpy.linalg": LinalgNamespace}
#: The ufuncs of ``scipy.special`` that a function of the namespace equals on real numbers.
_SPECIAL = {
    **{name: name for name in ("cbrt", "erf", "erfc", "exp2", "expm1", "log1p", "round")},
    "gammaln": "lgamma",
    "psi": "digamma",
}
_METADATA_FUNCTIONS = (
    np.shape,
    np.ndim,
    np.size,
    np.iscomplexobj,
    np.isrealobj,
    np.result_type,
    np.can_cast,
)


def is_operand(value: object) -> bool:
    """Whether operators take *value*: a number, a list, or any library's array of numbers.

    A container is left to its own operators.
    """
    if is_scalar(value) or isinstance(value, ArrayProtocols | list | tuple):
        return True
    return not is_array_container(value) and hasattr(type(value), "__array_priority__")


class ArrayProtocols:
    """The base of arrayctx's own arrays.

    A subclass says which namespace computes on it, and how its entries reach the host.
    """

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def shape(self) -> Shape: ...
        @property
        def dtype(self) -> DType: ...

    def _namespace(self) -> Namespace:
        """The ``actx.np`` that computes on this array."""
        raise NotImplementedError

    def _to_host(self, purpose: str) -> HostArray:
        """The entries as a NumPy array. *purpose*, such as "branch on", is for error messages."""
        raise NotImplementedError

    @property
    def _is_on_host(self) -> bool:
        """Whether NumPy can read the entries where they are."""
        return False

    @property
    def _is_mutable(self) -> bool:
        return False

    def _memory(self) -> tuple[object, HostArray]:
        """The owner of a mutable array's memory, and a NumPy array with the same layout in it."""
        raise NotImplementedError

    def _exported(self, purpose: str, writeable: bool = False) -> HostArray:
        """The entries as a NumPy array: a view if they are on the host, and otherwise a copy."""
        return self._to_host(purpose)

    def _call(self, routine: AnyRoutine, /, *args: object, **kwargs: object) -> Self:
        return cast(Self, invoke(self._namespace()._apply, routine, *args, **kwargs))

    # NumPy's protocols

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if self._is_on_host:
            return np.array(self._exported("make a NumPy array of"), dtype, copy=copy)
        raise TypeError(
            f"this {self.dtype} array of shape {self.shape} is not copied to the host silently. "
            "Call actx.to_numpy(x) for a NumPy array, or use the functions in actx.np."
        )

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: object, **kwargs: object
    ) -> object:
        operands = inputs[::2] if method == "at" else inputs
        if not all(is_operand(each) or isinstance(each, np.ndarray) for each in operands):
            return NotImplemented
        name, routine = ufunc.__name__, _ufunc_routine(ufunc, self.dtype)
        targets = inputs[:1] if method == "at" else cast("tuple[object]", kwargs.get("out", ()))
        if any(isinstance(each, np.ndarray) for each in targets):
            raise TypeError(
                f"{name}() cannot write into an existing array here, as out= does, or += "
                "on a NumPy array. Use its result, and move arrays with actx.from_numpy(x) or "
                "actx.to_numpy(x)."
            )
        if targets and not routine:
            raise TypeError(missing_function_message(Namespace, name))
        if routine and method == "at":
            call_at(self._namespace()._apply, routine, *inputs)
            return None
        if routine and method != "__call__":
            has_method = method in UFUNC_METHODS and is_binary_ufunc(routine)
            name, routine = (
                f"{name}.{method}",
                ufunc_method(routine, method) if has_method else None,
            )
        if routine:
            return self._call(routine, *inputs, **kwargs)
        return self._fall_back_to_numpy(getattr(ufunc, method), name, Namespace, inputs, kwargs)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Collection[type],
        args: tuple[object, ...],
        kwargs: Mapping[str, object],
    ) -> object:
        if function in _METADATA_FUNCTIONS:
            return getattr(Namespace, function.__name__)(*args, **kwargs)
        if function in (np.shares_memory, np.may_share_memory) and all(
            isinstance(each, ArrayProtocols) and each._is_mutable for each in args[:2]
        ):
            return getattr(Namespace, function.__name__)(*args[:2])
        name, module = function.__name__, function.__module__
        if module != "numpy" and module not in _SUBMODULES:  # np.emath.sqrt is not np.sqrt.
            return self._fall_back_to_numpy(function, f"{module}.{name}", Namespace, args, kwargs)
        owner = _SUBMODULES.get(module, Namespace)
        if routine := _routine_named(owner, name):
            return self._call(routine, *args, **kwargs)
        return self._fall_back_to_numpy(function, name, owner, args, kwargs)

    def _fall_back_to_numpy(
        self,
        function: Callable[..., object],
        name: str,
        owner: type,
        args: tuple[object, ...],
        kwargs: Mapping[str, object],
    ) -> object:
        """Run NumPy's own *function*, such as ``np.save``, which the namespace lacks.

        This works only for arrays on the host, which NumPy gets as read-only views.
        """

        def lent(value: object) -> object:
            if isinstance(value, ArrayProtocols) and value._is_on_host:
                return value._exported(f"call NumPy's {name}() on")
            if isinstance(value, list | tuple):
                return (list if isinstance(value, list) else tuple)(map(lent, value))
            return value

        if not self._is_on_host:
            raise TypeError(missing_function_message(owner, name))
        # Bypass NumPy's dispatch, which would come back here for an array in any other collection.
        implementation = getattr(function, "_implementation", function)
        try:
            return implementation(*map(lent, args), **{key: lent(x) for key, x in kwargs.items()})
        except ValueError as error:
            if "read-only" in str(error):
                error.add_note(f"actx.np has no {name}, and NumPy's may only read these arrays.")
            raise

    # The Array API standard

    def __array_namespace__(self, *, api_version: str | None = None) -> Namespace:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"the Array API versions are {API_VERSIONS}, not {api_version!r}")
        return self._namespace()

    @property
    def device(self) -> Device:
        """Where the entries are: ``"cpu"``, or PyOpenCL's or JAX's device."""
        return self._namespace()._owner._device

    def to_device(self, device: Device, /, *, stream: None = None) -> Self:
        """Return this array. A context has one device, so any other is a ``ValueError``."""
        require_device(device, self.device)
        return self

    def __dlpack_device__(self) -> tuple[int, int]:
        """Where :meth:`__dlpack__` puts the entries, which is always on the host."""
        return DLPACK_HOST

    def __dlpack__(
        self,
        /,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Export the array's own memory, read-only, if it is on the host, and otherwise a copy.

        DLPack before 1.0 cannot mark memory as read-only, so such a consumer gets a copy unless it
        passes ``copy=False``.
        """
        if forbids_copy(copy) and not self._is_on_host:
            raise BufferError(f"an array on {self.device} is exported as a copy on the host")
        is_old = max_version is None or max_version[0] < 1
        entries = self._exported("export", writeable=is_old and forbids_copy(copy))
        if copy is None and (is_old or not self._is_on_host):
            copy = True
        return cast("NDArray[np.number]", entries).__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )


def _routine_named(owner: type, name: str) -> AnyRoutine | None:
    export = getattr(owner, name, None)
    return export.routine if isinstance(export, Export) else None


def _ufunc_routine(ufunc: np.ufunc, dtype: DType) -> AnyRoutine | None:
    """The routine that computes *ufunc*, if there is one.

    The name alone does not decide that, since another library's ufunc may have the name of one of
    NumPy's and a different meaning.
    """
    name = ufunc.__name__
    if vars(np).get(name) is ufunc:
        return _routine_named(Namespace, name)
    is_special = name in _SPECIAL and getattr(sys.modules.get("scipy.special"), name, None) is ufunc
    return _routine_named(Namespace, _SPECIAL[name]) if is_special and dtype.kind != "c" else None
