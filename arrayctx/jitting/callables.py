"""Proxies of the user's functions, and of what wraps them: methods, partials and properties.

The proxy of a function has the same code, but proxies for its globals, closure and defaults.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, cast

from arrayctx.jitting.namespaces import MISSING, Variables, fill_cell
from arrayctx.jitting.sources import Reach, Source
from arrayctx.jitting.type_proxies import type_of
from arrayctx.util import libraries
from arrayctx.util.libraries import is_library_function
from arrayctx.util.signatures import name_of

if TYPE_CHECKING:
    from arrayctx.jitting.session import Session

_CACHED = type(functools.cache(int))


class Wrapper:
    """A callable for which a trace calls ``__wrapped__``, such as another jit function."""


def callable_proxy(session: Session, value: object, source: Source) -> object | None:
    """The proxy of *value*, or None if it is not a callable that a trace can follow."""

    def part(attribute: str) -> object:
        """The proxy of an attribute. It keeps the name of the whole, which users know."""
        inner = source._replace(variable=session.script.let(f"{source.variable}.{attribute}"))
        return session.proxy(getattr(value, attribute), inner)

    def function(attribute: str) -> Callable[..., object]:
        return cast("Callable[..., object]", part(attribute))

    if isinstance(value, types.FunctionType):
        is_own = not libraries.is_library(libraries.module_of(value))
        return _function(session, value, source) if is_own else _decorated(session, value, source)
    if isinstance(value, types.MethodType) and not is_library_function(value.__func__):
        return types.MethodType(function("__func__"), part("__self__"))
    if isinstance(value, Wrapper | _CACHED):
        return _WrapperProxy(session, value, source, function("__wrapped__"))
    if type(value) is functools.partial:
        args = cast("tuple[object, ...]", session.attribute_proxy(value, "args", source))
        keywords = cast("dict[str, object]", session.attribute_proxy(value, "keywords", source))
        return functools.partial(function("func"), *args, **keywords)
    if type(value) is property:
        return property(function("fget"), function("fset"))  # type: ignore[arg-type]
    if isinstance(value, staticmethod | classmethod):
        return type(value)(function("__func__"))
    if type(value) is functools.cached_property:
        proxy = functools.cached_property(function("func"))
        proxy.attrname = value.attrname
        return proxy
    return None


def _function(session: Session, real: types.FunctionType, source: Source) -> types.FunctionType:
    """The proxy of a user's function.

    Its parts are guarded and not its identity, so another closure of the same code needs no new
    program.
    """
    script, variable, code = session.script, source.variable, real.__code__
    script.require_same(f"{variable}.__code__", code)
    script.require_same(f"{variable}.__globals__", real.__globals__)
    cells = real.__closure__ or ()
    sources = [
        Source(script.let(f"{variable}.__closure__[{k}]"), name, Reach.CAPTURED)
        for k, name in enumerate(code.co_freevars)
    ]
    # The function must have its proxy before its cells are filled, since one may hold it.
    new = [(x, at) for x, at in zip(cells, sources, strict=True) if id(x) not in session.proxies]
    for cell, at in zip(cells, sources, strict=True):
        if id(cell) in session.proxies:
            session.proxy(cell, at)
        else:
            session.remember(cell, at, types.CellType())
    closure = tuple(cast(types.CellType, session.proxies[id(cell)]) for cell in cells)
    proxy = types.FunctionType(code, session.globals_of(real.__globals__), None, None, closure)
    proxy.__name__, proxy.__qualname__ = real.__name__, real.__qualname__
    session.remember(real, source, proxy)
    for cell, at in new:
        fill_cell(session, cast(types.CellType, session.proxies[id(cell)]), cell, at)
    for attribute in ("__defaults__", "__kwdefaults__", "__dict__"):
        if given := getattr(real, attribute):
            name = f"{real.__name__}.{attribute}"
            inner = Source(script.let(f"{variable}.{attribute}"), name, Reach.CAPTURED)
            setattr(proxy, attribute, session.proxy(given, inner))
    if not vars(real):
        # The usual case. Its guard is cheaper than those of an empty dict's proxy.
        script.require(f"not {variable}.__dict__")
        attributes = Source(f"{variable}.__dict__", f"{real.__name__}.", Reach.CAPTURED)
        session.write_backs.append(Variables(session, {}, attributes, vars(proxy)).write_back)
    return proxy


def _decorated(session: Session, real: types.FunctionType, source: Source) -> Callable[..., object]:
    """The proxy of a library's wrapper around a user's function, as from ``np.errstate``."""
    session.script.require_same(source.variable, real)

    def followed(value: object) -> object:
        if not isinstance(value, types.FunctionType | Wrapper) or is_library_function(value):
            return value
        return session.proxy(
            value, Source(session.script.constant(value), source.name, Reach.CAPTURED)
        )

    def dispatched(first: object, /, *args: object, **kwargs: object) -> object:
        chosen = followed(vars(real)["dispatch"](type_of(first)))
        return cast("Callable[..., object]", chosen)(first, *args, **kwargs)

    if vars(real).keys() >= {"dispatch", "registry"}:  # It is from functools.singledispatch.
        return dispatched
    cells = tuple(types.CellType(followed(x.cell_contents)) for x in real.__closure__ or ())
    proxy = types.FunctionType(real.__code__, real.__globals__, None, real.__defaults__, cells)
    proxy.__kwdefaults__ = real.__kwdefaults__
    return proxy


class _WrapperProxy:
    """The proxy of a jit function or a cached one. It calls *function*, and binds as a method.

    Attributes that the user keeps on the wrapper are guarded and assigned like globals.
    """

    _function: Callable[..., object]
    _attributes: Variables

    def __init__(
        self, session: Session, real: object, source: Source, function: Callable[..., object]
    ) -> None:
        inner = Source(f"{source.variable}.__dict__", f"{source.name}.", Reach.CAPTURED)
        attributes = Variables(session, vars(real), inner, {})
        session.write_backs.append(attributes.write_back)
        vars(self).update(__name__=name_of(real), _function=function, _attributes=attributes)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") or (found := self._attributes.get(name)) is MISSING:
            raise AttributeError(f"'function' object has no attribute {name!r}")
        return found

    def __setattr__(self, name: str, value: object) -> None:
        self._attributes.values[name] = value

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self
