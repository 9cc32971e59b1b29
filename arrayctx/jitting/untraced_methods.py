"""Guards for the user's methods that a trace calls as they are, such as a named tuple's.

Such a method sees the real globals, so the trace never learns what it reads. Its code is searched
for names instead, and the script checks every variable that those could refer to.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from types import FunctionType, ModuleType

from arrayctx.jitting.instances import state_of
from arrayctx.jitting.script import Script
from arrayctx.util.bytecode import names_used
from arrayctx.util.caching import exact_key
from arrayctx.util.libraries import is_library, is_plain_class, module_of


def guard_methods(script: Script, cls: type) -> None:
    """Require that whatever the methods of *cls* and their helpers name keeps its value."""
    pending = [member for names in _namespaces(cls) for member in names.values()]
    seen: set[FunctionType] = set()
    while pending:
        member = pending.pop()
        f = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        if isinstance(f, FunctionType) and f not in seen and not is_library(module_of(f)):
            seen.add(f)
            pending += _guard_variables(script, cls, f)


def _guard_variables(script: Script, cls: type, f: FunctionType) -> list[object]:
    """Guard the globals and closure of *f*, and the attributes of those and of *cls*.

    It returns all their values.
    """
    constant, names = script.constant, names_used(f.__code__)
    found: list[tuple[str, object]] = [(constant(cls), cls)]
    found += [
        (f"{constant(f.__globals__)}[{constant(name)}]", f.__globals__[name])
        for name in names
        if name in f.__globals__
    ]
    for cell in f.__closure__ or ():
        with suppress(ValueError):  # The variable has no value.
            found.append((f"{constant(cell)}.cell_contents", cell.cell_contents))
    seen: set[int] = set()
    for expression, value in found:  # The list grows meanwhile.
        variable = script.let(expression)
        script.require_same(variable, value)
        with suppress(TypeError):  # Only arrays, constants and collections of them have a key.
            key = constant(exact_key(value))
            script.require(f"{constant(exact_key)}({variable}) == {key}")
        if id(value) not in seen:
            seen.add(id(value))
            attributes = {name: x for each in _namespaces(value)[::-1] for name, x in each.items()}
            lookup = constant(_attribute)
            found += [
                (f"{lookup}({variable}, {constant(k)})", attributes[k])
                for k in names
                if k in attributes
            ]
    return [value for _, value in found]


def _namespaces(value: object) -> list[Mapping[str, object]]:
    """Where the attributes of a user's module, class or object are looked up, in order."""
    if isinstance(value, ModuleType):
        return [] if is_library(value.__name__) else [vars(value)]
    if isinstance(value, type):
        return [vars(base) for base in value.__mro__ if not is_library(base.__module__)]
    return [state_of(value), *_namespaces(type(value))] if is_plain_class(type(value)) else []


def _attribute(value: object, name: str) -> object:
    """What is stored under *name*, without running any property."""
    return next(names[name] for names in _namespaces(value) if name in names)
