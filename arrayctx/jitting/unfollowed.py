"""Guards for the user's methods that a trace calls as they are, such as a named tuple's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType

from arrayctx.jitting.libraries import is_library, module_of
from arrayctx.jitting.script import Script
from arrayctx.util.caching import exact_key


def guard_methods(script: Script, cls: type) -> None:
    """Require that the globals which the methods of *cls* and their helpers name stay as now."""
    own = [base for base in cls.__mro__ if not is_library(base.__module__)]
    members = [member for base in own for member in vars(base).values()]
    pending = [getattr(x, "fget", None) or getattr(x, "__func__", x) for x in members]
    seen: set[FunctionType] = set()
    while pending:
        f = pending.pop()
        if not isinstance(f, FunctionType) or f in seen or is_library(module_of(f)):
            continue
        seen.add(f)
        for name in f.__globals__.keys() & _names(f.__code__):
            pending.append(value := f.__globals__[name])
            variable = script.let(f"{script.constant(f.__globals__)}[{script.constant(name)}]")
            script.require_same(variable, value)
            with suppress(TypeError):  # Only arrays and collections of them have a key.
                key = script.constant(exact_key(value))
                script.require(f"{script.constant(exact_key)}({variable}) == {key}")


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _names(each)
