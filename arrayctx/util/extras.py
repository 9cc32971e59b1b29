"""The optional dependencies, and what to say when one is missing."""

from __future__ import annotations

import importlib.util
from types import ModuleType

from arrayctx.core.errors import BackendUnavailableError
from arrayctx.util.cache_home import require_cache_home
from arrayctx.util.garbage import rare_collections

#: For each extra of arrayctx, the packages that it brings.
PACKAGES = {
    "opencl": ("pyopencl", "loopy"),
    "jax": ("jax", "jaxlib"),
    "pytato": ("pytato", "loopy"),
}


def require_extra(extra: str, user: str) -> None:
    """Raise unless *extra* is installed, which may be several names with commas between.

    *user* is what the message says needs it.
    """
    packages = [package for each in extra.split(",") for package in PACKAGES.get(each, ())]
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise missing_extra(extra, user, f"No module named {package!r}")
    if "loopy" in packages:
        require_cache_home(user)


def import_extra(module: str, extra: str, user: str) -> ModuleType:
    """Import a module that needs *extra*, or raise an error that says what to install."""
    require_extra(extra, user)
    try:
        with rare_collections():  # An import makes many objects, and no garbage.
            return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(extra, user, error) from error


class DeferredModule:
    """Stands for a module that needs *extra*, and imports it when a name is first read."""

    def __init__(self, module: str, extra: str, user: str) -> None:
        self._source = module, extra, user

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # Tools that inspect objects must not cause the import.
            raise AttributeError(name)
        vars(self)[name] = found = getattr(import_extra(*self._source), name)
        return found


def missing_extra(extra: str, user: str, cause: object) -> BackendUnavailableError:
    """The error that says how to install *extra*."""
    extras = extra.replace("opencl", "opencl,pocl")
    return BackendUnavailableError(
        f"{user} needs a package that cannot be imported ({cause}). "
        f"Install it with `pip install 'arrayctx[{extras}]'`."
    )
