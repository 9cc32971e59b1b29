"""Puts modules into ``sys.modules`` that stand in for ``arraycontext`` and its submodules."""

from __future__ import annotations

import functools
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

import numpy as np

import arrayctx
from arrayctx import testing
from arrayctx.compat import compile_internals, messages, spellings
from arrayctx.containers.traversal import KEYED_MAP_HOOKS
from arrayctx.context import ArrayContext
from arrayctx.core.errors import BackendUnavailableError
from arrayctx.namespace.dispatch import REDUCTION_HOOKS

PACKAGE = "arraycontext"

#: Each comes after its parent. Names have moved among these modules over the years, so every module
#: of the alias has every name.
SUBMODULES = [
    "container",
    "container.arithmetic",
    "container.dataclass",
    "container.traversal",
    "context",
    "impl",
    "impl.jax",
    "impl.numpy",
    "impl.pyopencl",
    "impl.pyopencl.taggable_cl_array",
    "impl.pytato",
    "impl.pytato.compile",
    "impl.pytato.utils",
    "loopy",
    "metadata",
    "pytest",
    "transform_metadata",
    "typing",
]

#: The modules in which a name is looked up, in order.
_SOURCES = (spellings, compile_internals, testing, arrayctx)


class _Alias(ModuleType):
    """One module of the alias. It imports an extra only when a name needs it."""

    def __getattr__(self, name: str) -> object:
        if name == "__all__":
            return [*arrayctx.__all__, "stringify_array_container_tree"]
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        try:
            return _resolve(name)
        except AttributeError:
            raise AttributeError(
                f"{self.__name__}, which is arrayctx's alias, has no {name!r}"
            ) from None


def install() -> None:
    """Make ``import arraycontext`` and its submodules give arrayctx's objects in this process."""
    present = sys.modules.get(PACKAGE)
    if isinstance(present, _Alias):
        return
    if present is not None:
        raise RuntimeError(
            f"{PACKAGE} is already imported, from {getattr(present, '__file__', 'elsewhere')}, "
            "and its objects do not mix with arrayctx's. Call arrayctx.compat.install() before "
            "anything imports it, or start with `python -m arrayctx.compat script.py`."
        )
    KEYED_MAP_HOOKS.add(messages.with_messages_exchanged)
    REDUCTION_HOOKS.add(_as_numpy_scalar)
    for name in (PACKAGE, *(f"{PACKAGE}.{each}" for each in SUBMODULES)):
        module = sys.modules[name] = _Alias(name, "An alias of arrayctx.")
        module.__spec__, module.__path__ = ModuleSpec(name, None, is_package=True), []
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)


def _as_numpy_scalar(result: object) -> object:
    """A reduction's result as the NumPy scalar that clients expect, and not a 0-d array."""
    is_installed = isinstance(sys.modules.get(PACKAGE), _Alias)
    return result[()] if is_installed and type(result) is np.ndarray else result


@functools.cache
def _resolve(name: str) -> object:
    source = next((each for each in _SOURCES if name in each.__all__), arrayctx)
    try:
        return getattr(source, name)
    except BackendUnavailableError as error:
        if not name.endswith("ArrayContext"):
            raise
        return _unavailable(name, str(error))


def _unavailable(name: str, reason: str) -> type:
    """A context that can be subclassed, but raises an error when it is made.

    Libraries subclass every context on import, including those whose extras are not installed.
    """

    def refuse(cls: type, /, *args: object, **kwargs: object) -> NoReturn:
        raise BackendUnavailableError(reason)

    return type(name, (ArrayContext,), {"__new__": refuse, "__module__": PACKAGE})
