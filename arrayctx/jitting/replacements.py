"""Chooses the proxy of a class, or of a function that a library or Python itself defines."""

from __future__ import annotations

import builtins
import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import numpy as np

from arrayctx.containers.trees import flatten_tree, unflatten_tree
from arrayctx.jitting import scalars
from arrayctx.jitting.instances import Instance, traced_replace, traced_super
from arrayctx.jitting.numerical import (
    NumericalFunction,
    numerical_constructor,
    numerical_proxy,
    unwrapped,
)
from arrayctx.jitting.type_proxies import TypeProxy, Unusable, type_of
from arrayctx.jitting.untraced_methods import guard_methods
from arrayctx.lazy.array import LazyArray
from arrayctx.util import libraries

if TYPE_CHECKING:
    from arrayctx.jitting.session import Session

#: With a seed, these give the same numbers in each call of the plain function too.
_SEEDED = {"default_rng", "RandomState", "Random"}


def class_proxy(session: Session, real: type, name: str) -> object:
    """A :class:`TypeProxy` if calls of *real* must be traced, and otherwise *real* itself."""
    construct: Callable[..., object] | None
    if real is super:
        return traced_super
    if real in (int, float, complex):
        construct = scalars.conversion(real)
    elif real is type:
        construct = functools.partial(_type, session)
    elif libraries.is_plain_class(real):
        construct = session.class_of(real).construct
    elif libraries.is_library(real.__module__) and libraries.is_stateful(real):
        construct = _stateful(session, real, name)
    else:
        construct = numerical_constructor(session, real)
        guard_methods(session.script, real)
    return real if construct is None else TypeProxy.of(session, real, construct)


def function_proxy(session: Session, real: Callable[..., object], name: str) -> object:
    """What to call in place of a library's function. That may be the function itself."""
    package = libraries.package_of(libraries.module_of(real))
    if real is min or real is max:
        return scalars.extremum(session.actx, real)
    if real is round or package in ("math", "cmath"):
        return scalars.math_function(session.actx, real)
    if real is isinstance:
        return _isinstance
    if real is print:
        return functools.partial(_print, session)
    if real is dataclasses.replace:
        return functools.partial(traced_replace, session)
    if libraries.is_stateful(real):
        return _stateful(session, real, name)
    if package in libraries.NUMERICAL or isinstance(real, np.ufunc):
        return numerical_proxy(session, real, name)
    return real


def _stateful(session: Session, real: Callable[..., object], name: str) -> Callable[..., object]:
    """Refuses any call, except one that makes a random generator from a seed."""
    refused = Unusable(real, name)

    def function(*args: object, **kwargs: object) -> object:
        seeds = [*args, *kwargs.values()]
        if getattr(real, "__name__", "") not in _SEEDED or all(x is None for x in seeds):
            refused._refuse()
        generator = real(*map(_known, args), **{k: _known(x) for k, x in kwargs.items()})
        return NumericalFunction(session, generator, None, name)

    return function


def _known(value: object) -> object:
    """*value* with Python's numbers and lists for its lazy arrays."""
    return unwrapped(lambda x: x.tolist() if isinstance(x, LazyArray) else x, value)


def _type(session: Session, *args: object) -> object:
    if len(args) != 1:
        return cast("Callable[..., object]", type)(*args)
    return session.library_proxy(type_of(args[0]), "")


def _isinstance(value: object, kinds: type) -> bool:
    return issubclass(type_of(value), kinds)


def _print(session: Session, *args: object, **kwargs: object) -> None:
    """Print in each call, with that call's values."""
    options = {key: session.original(value) for key, value in kwargs.items()}
    to_errors = options.get("file") is sys.stderr
    leaves, structure = flatten_tree(unwrapped(lambda x: x, args))
    traced = {k: x for k, x in enumerate(leaves) if isinstance(x, LazyArray)}
    scalar = {k for k, x in traced.items() if issubclass(type_of(x), np.generic)}
    leaves = [str(x) if isinstance(x, Instance) else x for x in leaves]
    fixed = [None if k in traced else session.original(x) for k, x in enumerate(leaves)]
    positions = list(traced)

    def print(*values: np.typing.NDArray[np.generic]) -> None:
        known = {k: x[()] if k in scalar else x for k, x in zip(positions, values, strict=True)}
        shown = unflatten_tree(structure, [known.get(k, x) for k, x in enumerate(fixed)])
        show = cast("Callable[..., None]", builtins.print)
        show(*cast("tuple[object]", shown), **options | ({"file": sys.stderr} if to_errors else {}))

    session.actx.host_call(print, None, *traced.values())
