"""Proxies of types, and of objects that a trace cannot use."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from arrayctx.core.errors import TracedValueError
from arrayctx.jitting.context import NO_CONTEXTS, ON_THE_HOST
from arrayctx.lazy.array import LazyArray, Unsized
from arrayctx.lazy.mutable.handles import is_scalar_array
from arrayctx.lazy.numbers import LazyNumber
from arrayctx.util.imported import derives_from, is_scipy_sparse
from arrayctx.util.libraries import is_random

if TYPE_CHECKING:
    from arrayctx.jitting.session import Session


def type_of(value: object) -> type:
    """The type that *value* would have outside a trace."""
    if isinstance(value, LazyNumber):
        return type(value._number)
    if isinstance(value, LazyArray):
        return value.dtype.type if is_scalar_array(value) else np.ndarray
    if isinstance(value, TypeProxy):
        return type(value._real)
    return np.ndarray if isinstance(value, Unsized) else value.__class__


class TypeProxy(type):
    """Passes for a type in ``isinstance`` and ``==``, but a call of it is traced."""

    _real: type
    _session: Session
    _construct: Callable[..., object]

    @classmethod
    def of(cls, session: Session, real: type, construct: Callable[..., object]) -> TypeProxy:
        members = {"_real": real, "_session": session, "_construct": staticmethod(construct)}
        if real in (int, float, complex) or issubclass(real, np.generic):
            members["dtype"] = np.dtype(real)  # NumPy then accepts it as a dtype.
        return type.__new__(cls, real.__name__, (), members | {"__module__": real.__module__})

    def __call__(cls, /, *args: object, **kwargs: object) -> object:
        return cls._construct(*args, **kwargs)

    def __instancecheck__(cls, value: object) -> bool:
        return issubclass(type_of(value), cls._real)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other._real if isinstance(other, TypeProxy) else other, cls._real)

    def __eq__(cls, other: object) -> bool:
        return other is cls or bool(cls._real == other)

    def __hash__(cls) -> int:
        return hash(cls._real)

    def __repr__(cls) -> str:
        return repr(cls._real)

    def __getitem__(cls, parameters: object) -> TypeProxy:
        return cls

    def __getattr__(cls, name: str) -> object:
        return cls._session.class_of(cls._real).attribute(name)

    def __setattr__(cls, name: str, value: object) -> NoReturn:
        raise TracedValueError(
            f"a jit function cannot set {cls.__name__}.{name}, an attribute of a class. Keep that "
            "in an instance or in a global."
        )


class Unusable:
    """The proxy of an object whose state a trace cannot guard, such as a random generator.

    It can be passed around and returned. Any other use raises, since it would be right for one call
    only.
    """

    _real: object
    _name: str
    _guard: Callable[[], None]

    def __init__(self, real: object, name: str, guard: Callable[[], None] = lambda: None) -> None:
        vars(self).update(_real=real, _name=name, _guard=guard)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        self._refuse()

    def original(self) -> object:
        """The object itself. From now on the script checks that each call has this very one."""
        self._guard()
        return self._real

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Unusable:
        if not callable(found := getattr(self._real, name)):
            self._refuse()
        return Unusable(found, f"{self._name}.{name}", self._guard)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        real, name = self._real, self._name
        if is_random(real):
            raise TracedValueError(
                f"{name} would draw once, while compiling, and each run would repeat that draw. "
                "Draw outside the jit function and pass the numbers in, or use arrayctx.host_call."
            )
        if isinstance(real, np.ndarray):
            raise TracedValueError(
                f"{name} is a {type(real).__name__} of {real.dtype}, but a jit function takes only "
                "plain arrays of booleans, integers, and numbers in single or double precision. "
                "Convert it outside."
            )
        if is_scipy_sparse(real) or derives_from(type(real), "arrayctx.sparse", "SparseMatrix"):
            raise TracedValueError(
                f"{name} is a sparse matrix, which a jit function cannot use. With a SciPy matrix, "
                "write arrayctx.host_call(matrix.dot, like, x), where like has the result's shape "
                "and dtype. Or use actx.compile, which compiles actx.from_numpy(matrix) @ x."
            )
        if isinstance(real, LazyArray):
            raise TracedValueError(f"{name} is a LazyArray, but {NO_CONTEXTS}")
        if callable(real):
            raise TracedValueError(
                f"{name} would run once, while compiling, and not in each call. {ON_THE_HOST}"
            )
        advice = "Pass the arrays and numbers that it needs."
        if type(real).__hash__ is not None:
            advice += " If it is an argument that never changes, name it in static_argnames."
        raise TracedValueError(
            f"{name} is a {type(real).__name__}, whose state a jit function cannot follow. {advice}"
        )


def _refuse_operators() -> None:
    binary = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"]
    names = [*binary, *(f"r{name}" for name in binary), "neg", "eq", "ne", "lt", "le", "gt", "ge"]
    names += ["call", "len", "iter", "next", "contains", "getitem", "setitem", "enter", "exit"]
    for name in (*names, "bool", "str", "repr", "format", "array", "index", "float"):
        setattr(Unusable, f"__{name}__", Unusable._refuse)


_refuse_operators()
