"""Tells the user's code, which a trace follows, from libraries' code, which it only calls."""

from __future__ import annotations

import functools
import os
import sys
import threading
import types

import numpy as np

from arrayctx.util.caching import exact_key

_STANDARD = os.path.dirname(os.__file__) + os.sep
#: The packages whose functions need real NumPy arrays.
NUMERICAL = frozenset({"numpy", "scipy", "numba", "pandas", "matplotlib", "h5py", "jax", "torch"})
#: The packages whose functions depend on more than their arguments, or have side effects.
_STATEFUL = frozenset(
    {"random", "secrets", "uuid", "time", "datetime", "os", "posix", "nt", "io", "sys", "logging"}
    | {"threading", "thread", "concurrent", "multiprocessing", "subprocess", "socket", "shutil"}
    | {"matplotlib", "h5py", "mpi4py"}
)
#: The functions of numerical packages whose names start so read or write files.
_FILES = ("load", "save", "fromfile", "genfromtxt", "memmap", "fromregex")


def package_of(module: str) -> str:
    return module.partition(".")[0].lstrip("_")


@functools.cache
def is_library(module: str) -> bool:
    """Whether a module is in the standard library, arrayctx, or one of the packages above."""
    top = module.partition(".")[0]
    if top not in sys.stdlib_module_names:
        return top in NUMERICAL or top in _STATEFUL or top == "arrayctx"
    file = getattr(sys.modules.get(top), "__file__", None)  # A user may have a wave.py.
    return not isinstance(file, str) or file.startswith(_STANDARD) or not file.endswith(".py")


def module_of(value: object) -> str:
    """The name of the module that defines a function or a class, or else the class of *value*."""
    if isinstance(value, types.FunctionType):
        return str(value.__globals__.get("__name__"))
    owner = getattr(value, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return module_of(owner)
    return str(getattr(value, "__module__", None) or type(value).__module__)


def is_random(value: object) -> bool:
    module = module_of(value)
    return module.startswith("numpy.random") or package_of(module) in ("random", "secrets")


def is_stateful(function: object) -> bool:
    """Whether a library's function could give another result, or has an effect, in each call."""
    package, name = package_of(module_of(function)), getattr(function, "__name__", "")
    if package in NUMERICAL and name.startswith(_FILES):
        return True
    return package in _STATEFUL or is_random(function) or function is input


def is_plain_class(cls: type) -> bool:
    """Whether *cls* is the user's, and keeps all the state of its instances in attributes."""
    if cls is types.SimpleNamespace or (cls.__module__, cls.__name__) == ("argparse", "Namespace"):
        return True
    bases = [base for base in cls.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
    return bool(bases) and not any(
        is_library(base.__module__) or "__new__" in vars(base) for base in bases
    )


def is_grid(value: object) -> bool:
    """Whether *value* is one of the NumPy objects that are indexed to make arrays."""
    return any(value is each for each in (np.mgrid, np.ogrid, np.r_, np.c_))


def is_library_function(value: object) -> bool:
    """Whether *value* is a function of a library, and holds nothing that the user made."""
    if isinstance(value, np.ufunc) or is_grid(value) or type(value) is type(np.sum):
        return True
    if isinstance(value, types.BuiltinFunctionType):
        return isinstance(value.__self__, types.ModuleType | type | None)
    if not isinstance(value, types.FunctionType):
        return False
    module = module_of(value)
    return is_library(module) and is_library(str(value.__module__))


def global_random_state() -> object:
    """The state of NumPy's global generator, by which a draw inside a library is detected.

    It is None if there is no generator yet, or if another thread could be drawing too.
    """
    if "numpy.random" not in sys.modules or threading.active_count() > 1:
        return None
    return exact_key(np.random.get_state(legacy=False))


def has_drawn_since(state: object) -> bool:
    """Whether the :func:`global_random_state` is known to have changed from *state*."""
    return state is not None and global_random_state() not in (state, None)
