"""The operators, methods and conversions of NumPy's arrays, for arrayctx's own arrays.

Each one calls a routine of ``actx.np``, so it behaves alike on every context.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from types import MethodType
from typing import TYPE_CHECKING, ClassVar, NoReturn, Self, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import Casting, PythonScalar
from arrayctx.core.shapes import ShapeLike
from arrayctx.graph import Node
from arrayctx.namespace import indexing, pointwise
from arrayctx.namespace.dispatch import (
    Export,
)
from arrayctx.namespace.joining import same_kind_cast
from arrayctx.namespace.names import (
    Namespace,
)
from arrayctx.namespace.protocols import ArrayProtocols, is_operand
from arrayctx.namespace.routine import routine
from arrayctx.typing import Array

if TYPE_CHECKING:
    from arrayctx.namespace.memory import Flat

ArrayT = TypeVar("ArrayT", bound="ArrayMethods")

_POWER = Export(pointwise.power_operator)


def immutable_error(what: str, instead: str) -> TypeError:
    """The error for the operation *what* on an immutable array. *instead* suggests a remedy."""
    return TypeError(
        f"{what} needs a mutable array, and this one is immutable. Make a lazy context with "
        f"mutable=True, or {instead}."
    )


@routine(None)
def _in_place_result(old: Node, new: Node) -> Node:
    """What ``x += y`` leaves in ``x``, given ``x + y``."""
    if new.shape != old.shape:
        raise ValueError(
            f"a result of shape {new.shape} does not fit in place into shape {old.shape}"
        )
    return same_kind_cast(new, old.dtype)


class _Binary:
    """A descriptor for a binary operator that calls a function of the namespace."""

    def __init__(
        self, function: Export[object], reflected: bool = False, in_place: bool = False
    ) -> None:
        self._function, self._reflected, self._in_place = function, reflected, in_place

    def __get__(self, array: ArrayT, owner: type) -> Callable[[object], ArrayT]:
        return cast(
            "Callable[[object], ArrayT]", self if array is None else MethodType(self, array)
        )

    def __call__(self, array: ArrayMethods, other: object) -> object:
        if not is_operand(other) or array._defers_to(other):
            return NotImplemented
        result = array._call(
            self._function.routine, *((other, array) if self._reflected else (array, other))
        )
        return array._replace_by(result) if self._in_place else result


def _operators(function: Export[object]) -> tuple[_Binary, _Binary, _Binary]:
    """The plain, reflected and in-place operators for *function*."""
    return _Binary(function), _Binary(function, reflected=True), _Binary(function, in_place=True)


class _Method:
    """A descriptor that replaces itself on first use by a method that calls *function*.

    So the routine's module is not imported before then.
    """

    def __init__(self, function: Export[object]) -> None:
        self._function = function

    def __set_name__(self, owner: type, name: str) -> None:
        self._place = owner, name

    def __get__(self, array: ArrayMethods | None, owner: type) -> Callable[..., Array]:
        routine = self._function.routine

        def method(self: ArrayMethods, /, *args: object, **kwargs: object) -> Array:
            return cast(Array, self._call(routine, self, *args, **kwargs))

        method.__doc__ = routine.build.__doc__
        setattr(*self._place, method)
        return method if array is None else MethodType(method, array)


class ArrayMethods(ArrayProtocols):
    """The interface of ``numpy.ndarray``. A subclass defines the hooks of its base class."""

    __slots__ = ()
    __hash__: ClassVar[None] = None  # type: ignore[assignment]

    def _defers_to(self, other: object) -> bool:
        """Whether the other operand's context should run an operator."""
        return False

    def _replace_by(self, result: ArrayMethods) -> Self:
        """The value of an in-place operator such as ``+=``, given the *result* of the plain one."""
        if (result.shape, result.dtype) == (self.shape, self.dtype):
            return cast(Self, result)
        return self._call(_in_place_result, self, result)

    # Operators

    __add__, __radd__, __iadd__ = _operators(Namespace.add)
    __sub__, __rsub__, __isub__ = _operators(Namespace.subtract)
    __mul__, __rmul__, __imul__ = _operators(Namespace.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(Namespace.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(Namespace.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(Namespace.remainder)
    __pow__, __rpow__, __ipow__ = _operators(_POWER)
    __matmul__, __rmatmul__, __imatmul__ = _operators(Namespace.matmul)
    __and__, __rand__, __iand__ = _operators(Namespace.bitwise_and)
    __or__, __ror__, __ior__ = _operators(Namespace.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(Namespace.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(Namespace.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(Namespace.right_shift)
    __eq__, __ne__ = _Binary(Namespace.equal), _Binary(Namespace.not_equal)  # type: ignore[assignment]
    __lt__, __le__ = _Binary(Namespace.less), _Binary(Namespace.less_equal)
    __gt__, __ge__ = _Binary(Namespace.greater), _Binary(Namespace.greater_equal)

    def __divmod__(self, other: object) -> tuple[Self, Self]:
        return (self // other, self % other) if is_operand(other) else NotImplemented

    def __rdivmod__(self, other: object) -> tuple[Self, Self]:
        return (other // self, other % self) if is_operand(other) else NotImplemented

    def __neg__(self) -> Self:
        return self._call(Namespace.negative.routine, self)

    def __pos__(self) -> Self:
        return self._call(Namespace.positive.routine, self)

    def __abs__(self) -> Self:
        return self._call(Namespace.absolute.routine, self)

    def __invert__(self) -> Self:
        return self._call(Namespace.invert.routine, self)

    def __getitem__(self, index: object) -> Self:
        return self._call(indexing.getitem, self, index)

    def __setitem__(self, index: object, value: object) -> None:
        raise immutable_error("x[index] = value", "write x = actx.np.at(x)[index].set(value)")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no len(), and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: object) -> bool:
        return is_operand(value) and bool((self == value).any())

    # Methods and attributes

    all, any = _Method(Namespace.all), _Method(Namespace.any)
    argmax, argmin = _Method(Namespace.argmax), _Method(Namespace.argmin)
    clip, round = _Method(Namespace.clip), _Method(Namespace.round)
    cumprod, cumsum = _Method(Namespace.cumprod), _Method(Namespace.cumsum)
    diagonal, trace = _Method(Namespace.diagonal), _Method(Namespace.trace)
    dot, searchsorted = _Method(Namespace.dot), _Method(Namespace.searchsorted)
    max, min = _Method(Namespace.max), _Method(Namespace.min)
    mean, std, var = _Method(Namespace.mean), _Method(Namespace.std), _Method(Namespace.var)
    prod, sum = _Method(Namespace.prod), _Method(Namespace.sum)
    ravel, squeeze = _Method(Namespace.ravel), _Method(Namespace.squeeze)
    repeat, take = _Method(Namespace.repeat), _Method(Namespace.take)
    swapaxes = _Method(Namespace.swapaxes)
    argsort, nonzero = _Method(Namespace.argsort), _Method(Namespace.nonzero)
    argpartition = _Method(Namespace.argpartition)

    def compress(self, condition: object, *args: object, **kwargs: object) -> Self:
        """The slices along an axis for which *condition* is true."""
        return self._call(Namespace.compress.routine, condition, self, *args, **kwargs)

    def sort(self, axis: int = -1, *args: object, **kwargs: object) -> None:
        """Sort in place, which only a mutable array can do."""
        if not self._is_mutable:
            raise immutable_error("x.sort()", "write x = actx.np.sort(x)")
        self[...] = self._call(Namespace.sort.routine, self, operator.index(axis), *args, **kwargs)

    def fill(self, value: object) -> Self | None:
        """Set every entry of a mutable array to *value*."""
        if not self._is_mutable:
            raise immutable_error("x.fill()", "write x = actx.np.full_like(x, value)")
        if Namespace.ndim(value):
            raise ValueError("fill() takes one number")
        self[...] = value
        return None

    def put(self, indices: object, values: object, mode: str = "raise") -> None:
        """Write *values* at some positions among the flattened entries."""
        self._call(Namespace.put.routine, self, indices, values, mode)

    @property
    def at(self) -> NoReturn:
        """Only explains how to spell JAX's ``x.at``."""
        raise AttributeError(
            "this array has no attribute 'at'. Write actx.np.at(x)[index].set(value)."
        )

    @property
    def flat(self) -> Flat:
        from arrayctx.namespace.memory import Flat

        return Flat(self)

    @flat.setter
    def flat(self, values: object) -> None:
        self.flat[:] = values

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Casting = "unsafe",
        *,
        copy: bool = True,
    ) -> Self:
        """The entries converted to *dtype*."""
        if not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(
                f"cannot cast {self.dtype} to {np.dtype(dtype)} by the rule {casting!r}"
            )
        if order == "K" or not self.shape:
            return self._call(Namespace.astype.routine, self, dtype, copy=copy)
        return self._call(Namespace.asarray.routine, self, dtype, order, copy=copy or None)

    def conj(self) -> Self:
        """The complex conjugate."""
        return self._call(Namespace.conj.routine, self) if self.dtype.kind == "c" else self

    conjugate = conj

    def copy(self, order: str = "C") -> Self:
        """An array with the same entries that shares no memory with this one."""
        return self._call(Namespace.copy.routine, self, order)

    def flatten(self, order: str = "C") -> Self:
        """A copy of the entries as a vector."""
        return self._call(Namespace.ravel.routine, self, order).copy()

    def reshape(self, *shape: ShapeLike, order: str = "C", copy: bool | None = None) -> Self:
        """The entries under another shape, given as a tuple or as separate lengths."""
        new, keywords = (
            shape[0] if len(shape) == 1 else shape,
            {} if copy is None else {"copy": copy},
        )
        return self._call(Namespace.reshape.routine, self, new, order, **keywords)

    def transpose(self, *axes: ShapeLike | None) -> Self:
        """The axes in another order, by default reversed."""
        return self._call(
            Namespace.transpose.routine, self, axes[0] if len(axes) == 1 else axes or None
        )

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        return self._call(Namespace.matrix_transpose.routine, self)

    @property
    def real(self) -> Self:
        return self._call(Namespace.real.routine, self)

    @real.setter
    def real(self, values: object) -> None:
        self._set_part("real", values)

    @property
    def imag(self) -> Self:
        return self._call(Namespace.imag.routine, self)

    @imag.setter
    def imag(self, values: object) -> None:
        self._set_part("imag", values)

    def _set_part(self, name: str, values: object) -> None:
        from arrayctx.namespace.overwriting import set_part

        if not self._is_mutable:
            raise immutable_error(f"x.{name} = values", "compute a new array")
        self._call(set_part, self, values, name)

    # Conversions to Python, which wait for the value

    def item(self, *index: int | tuple[int, ...]) -> PythonScalar:
        """One entry as a Python number: the only one, or that at a flat or a full index."""
        at = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        chosen = self.reshape(-1)[at[0]] if len(at) == 1 else self[at] if at else self
        return cast(PythonScalar, chosen._to_host("take item() of").item())

    def tolist(self) -> object:
        """The entries as nested lists of Python numbers."""
        return self._to_host("take tolist() of").tolist()

    def __bool__(self) -> bool:
        return bool(self._to_host("branch on"))

    def __int__(self) -> int:
        return int(self._to_host("take int() of"))

    def __float__(self) -> float:
        return float(self._to_host("take float() of"))

    def __complex__(self) -> complex:
        return complex(self._to_host("take complex() of"))

    def __round__(self, ndigits: int | None = None) -> int | Self:
        if ndigits is None:
            return round(float(self))
        return self._call(Namespace.round.routine, self, ndigits)

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(
                f"only a 0-d integer array can stand for an int, not {self.dtype} of shape "
                f"{self.shape}"
            )
        return int(self._to_host("take a list index, a length, an axis or a slice from"))

    def __format__(self, spec: str) -> str:
        return format(self._to_host("format"), spec) if spec else str(self)
