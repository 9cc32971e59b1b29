"""The optional dependencies, and what to say when one is missing."""

from __future__ import annotations

import importlib.util

from arrayctx.core.errors import BackendUnavailableError

#: For each extra of arrayctx, the packages that it brings.
PACKAGES = {
    "opencl": ("pyopencl", "loopy"),
    "jax": ("jax", "jaxlib"),
    "pytato": ("pytato", "loopy"),
}


def require_extra(extra: str, user: str) -> None:
    """Refuse to go on without what *user* needs: *extra*, or several with commas between."""
    for package in (p for each in extra.split(",") for p in PACKAGES.get(each, ())):
        if importlib.util.find_spec(package) is None:
            raise missing_extra(extra, user, f"No module named {package!r}")


def missing_extra(extra: str, user: str, cause: object) -> BackendUnavailableError:
    """The error that says how to install *extra*."""
    extras = extra.replace("opencl", "opencl,pocl")
    return BackendUnavailableError(
        f"{user} needs a package that cannot be imported ({cause}). "
        f"Install it with `pip install 'arrayctx[{extras}]'`."
    )
