"""What a jit function calls in place of the functions of NumPy, SciPy and similar libraries.

If ``actx.np`` has the function, that records it. Otherwise the library's own runs during the trace,
which is possible only if the values of its operands are known then.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import numpy as np

from arrayctx.core.dtypes import SUPPORTED, HostArray
from arrayctx.core.errors import TracedValueError
from arrayctx.graph import scopes
from arrayctx.jitting.collections import ListProxy
from arrayctx.jitting.tape import GuardedNumber
from arrayctx.jitting.type_proxies import TypeProxy, Unusable, type_of
from arrayctx.lazy.array import LazyArray, Unsized
from arrayctx.lazy.numbers import LazyNumber, calculate, is_number
from arrayctx.namespace.dispatch import collector
from arrayctx.util.libraries import is_random, module_of

if TYPE_CHECKING:
    from arrayctx.jitting.session import Session


def unwrapped(convert: Callable[[object], object], value: object) -> object:
    """*value* with real lists and types for their proxies, and *convert* applied to each leaf."""
    if isinstance(value, ListProxy):
        value = value.opened()
    if isinstance(value, Unusable):
        value._refuse()
    if isinstance(value, list | tuple):
        return collector(value)(unwrapped(convert, each) for each in value)
    if type(value) is dict:
        return {key: unwrapped(convert, each) for key, each in value.items()}
    return value._real if isinstance(value, TypeProxy) else convert(value)


class NumericalFunction:
    """The proxy of the library's function *real*. *own* is that of ``actx.np``, or None."""

    def __init__(self, session: Session, real: object, own: object, name: str) -> None:
        self._session, self._real, self._own, self._name = session, real, own, name

    def __getattr__(self, name: str) -> object:
        if not callable(found := getattr(self._real, name)) or name.startswith("_"):
            return found
        own = getattr(self._own, name, None)
        return NumericalFunction(self._session, found, own, f"{self._name}.{name}")

    def __getitem__(self, index: object) -> object:
        real, own = (getattr(x, "__getitem__", None) for x in (self._real, self._own))
        return NumericalFunction(self._session, real, own, self._name)(index)

    def __call__(self, /, *given: object, **named: object) -> object:
        lazy: list[object] = []

        def note(value: object) -> object:
            if isinstance(value, LazyArray | Unsized):
                lazy.append(value)
            return value

        args = cast("tuple[object, ...]", unwrapped(note, given))
        kwargs = cast("dict[str, object]", unwrapped(note, named))
        on_tape = all(map(is_number, args)) and all(isinstance(x, GuardedNumber) for x in lazy)
        if on_tape and isinstance(self._real, np.ufunc) and self._real.nout == 1 and not kwargs:
            return calculate(self._real, *args)
        if not callable(self._own):
            return self._on_host(args, kwargs)
        try:
            result = self._own(*args, **kwargs)
        except (TypeError, NotImplementedError):  # NumPy takes more dtypes and options.
            if any(isinstance(x, GuardedNumber) and x.dtype.kind in "iu" for x in lazy):
                fixed = unwrapped(_with_fixed_integer, args), unwrapped(_with_fixed_integer, kwargs)
                return self(*cast("list[object]", fixed[0]), **cast("dict[str, object]", fixed[1]))
            if any(not isinstance(x, LazyArray) or x._state() == "traced" for x in lazy):
                raise
            return self._on_host(args, kwargs)
        if not lazy and isinstance(result, LazyArray) and type_of(result) is not np.ndarray:
            return result._to_host("take")[()]
        return result

    def _on_host(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        """Call the library's function on NumPy arrays, and pass on its result and its writes."""
        actx = self._session.actx
        if scopes.current.scope is not None and is_random(self._real):  # A body is traced once.
            Unusable(self._real, self._name)._refuse()
        lent: dict[int, tuple[LazyArray, HostArray, HostArray]] = {}

        def lower(value: object) -> object:
            if isinstance(value, GuardedNumber):
                return value.fixed()
            if not isinstance(value, LazyArray | Unsized):
                return value
            elements = value._to_host(f"call {self._name} on")
            if isinstance(value, LazyNumber) or type_of(value) is not np.ndarray:
                return type_of(value)(elements[()])
            assert isinstance(value, LazyArray)
            return lent.setdefault(id(value), (value, elements, elements.copy()))[1]

        def lift(value: object) -> object:
            if type(value) is not np.ndarray or value.dtype not in SUPPORTED:
                return value
            for array, elements, _ in lent.values():
                if value is elements:
                    return array
                if np.may_share_memory(value, elements):
                    raise TracedValueError(
                        f"{self._name} gives a view that a jit function cannot follow. Use slices, "
                        "reshape or transpose."
                    )
            return actx._from_numpy(value)

        function = cast("Callable[..., object]", self._real)
        positional, keywords = cast(
            "tuple[tuple[object, ...], dict[str, object]]", unwrapped(lower, (args, kwargs))
        )
        result = function(*positional, **keywords)
        for array, elements, before in lent.values():
            if elements.tobytes() != before.tobytes():
                array[...] = actx._from_numpy(elements)
        return unwrapped(lift, result)


def _with_fixed_integer(value: object) -> object:
    return value.fixed() if isinstance(value, GuardedNumber) and value.dtype.kind in "iu" else value


def numerical_proxy(session: Session, real: object, name: str) -> object:
    """The proxy of a function, or of an object such as ``np.mgrid``."""
    if real is np.isscalar:
        return lambda x: (
            type_of(x) is not np.ndarray if isinstance(x, LazyArray) else np.isscalar(x)
        )
    return NumericalFunction(session, real, _counterpart(session, real), name)


def _counterpart(session: Session, real: object) -> object:
    """What ``actx.np`` has for the library's *real*, or None."""
    xp, name = session.actx.np, getattr(real, "__name__", "")
    if real is np.mgrid or real is np.ogrid:
        return xp.mgrid if real is np.mgrid else xp.ogrid
    if real is np.r_:
        return _Joiner(session)
    if real is np.asanyarray:
        return xp.asarray
    if isinstance(real, np.ufunc):  # SciPy has some of the namespace's, such as erf.
        return getattr(xp, name, None)
    module = module_of(real)
    if module.startswith(("numpy.linalg", "numpy.fft")):
        return getattr(xp.fft if "fft" in module else xp.linalg, name, None)
    return getattr(xp, name, None) if vars(np).get(name) is real else None


class _Joiner:
    """``np.r_``, for arrays and numbers."""

    def __init__(self, session: Session) -> None:
        self._xp = session.actx.np

    def __getitem__(self, index: object) -> object:
        xp, parts = self._xp, index if isinstance(index, tuple) else (index,)
        if any(isinstance(each, str) for each in parts):
            raise NotImplementedError("np.r_ takes no directives here. Use np.concatenate.")
        pieces = [np.r_[x] if isinstance(x, slice) else x for x in parts]
        pieces = [x if is_number(x) else xp.asarray(x) for x in pieces]
        dtype = xp.result_type(*pieces)
        return xp.concatenate([xp.atleast_1d(xp.asarray(x, dtype)) for x in pieces])


def numerical_constructor(session: Session, real: type) -> Callable[..., object] | None:
    """What a call of ``np.ndarray``, ``np.float32`` and the like does."""
    xp = session.actx.np

    def convert(*args: object) -> object:
        if len(args) == 1 and isinstance(x := args[0], LazyArray):
            if isinstance(x, GuardedNumber):
                return calculate(real, x)
            return xp.astype(x, real) if x.ndim else xp.astype(x, real)[()]
        return NumericalFunction(session, real, None, real.__name__)(*args)

    if real is np.ndarray:
        return NumericalFunction(session, np.zeros, xp.empty, "np.ndarray")
    return convert if real in {dtype.type for dtype in SUPPORTED} else None
