"""Array contexts by name."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from dataclasses import dataclass

from arrayctx.context import ArrayContext
from arrayctx.core.errors import BackendUnavailableError, NoSuchDeviceError
from arrayctx.driver.options import LazyOptions
from arrayctx.util.extras import missing_extra, require_extra


@dataclass(frozen=True)
class Backend:
    module: str
    class_name: str
    #: The extras of arrayctx that bring its packages, with commas between them.
    extra: str | None = None


#: The fastest first.
BACKENDS = {
    "lazy-opencl": Backend("lazy_opencl", "LazyOpenCLArrayContext", "opencl"),
    "lazy-jax": Backend("jax", "LazyJAXArrayContext", "jax"),
    "numpy": Backend("numpy", "NumpyArrayContext"),
    "opencl": Backend("opencl", "PyOpenCLArrayContext", "opencl"),
    "jax": Backend("jax", "EagerJAXArrayContext", "jax"),
    "pytato-opencl": Backend("pytato_opencl", "PytatoPyOpenCLArrayContext", "opencl,pytato"),
    "pytato-jax": Backend("pytato_jax", "PytatoJAXArrayContext", "jax,pytato"),
}


def create_array_context(name: str | None = None, **options: object) -> ArrayContext:
    """The context called *name*, made with *options*.

    The names are ``numpy``, ``opencl``, ``jax``, ``lazy-opencl``, ``lazy-jax``,
    ``pytato-opencl`` and ``pytato-jax``. Without one, ``$ARRAYCTX_BACKEND`` decides, or else the
    fastest context that works here is taken.

    An OpenCL context gets a new queue unless *options* has one: on the device that
    ``$PYOPENCL_CTX`` names, or else on a discrete GPU, an integrated one or the CPU, in that
    order and with float64 if any has it. ``jax`` turns on JAX's global setting ``jax_enable_x64``,
    without which JAX truncates 64-bit arrays.
    """
    return create(name, options)


def create(name: str | None, options: Mapping[str, object], turn: int = 0) -> ArrayContext:
    """Processes that pass their own *turn* are spread over the devices."""
    chosen = name if name is not None else os.environ.get("ARRAYCTX_BACKEND") or None
    if chosen is None:
        return _fastest(options, turn)
    if chosen not in BACKENDS:
        origin = "" if name is not None else " in $ARRAYCTX_BACKEND"
        raise ValueError(
            f"unknown array context {chosen!r}{origin}. The names are: "
            f"{', '.join(sorted(BACKENDS))}."
        )
    backend = BACKENDS[chosen]
    lazy_options = sorted(options.keys() & LazyOptions.__annotations__)
    if lazy_options and not chosen.startswith(("lazy", "pytato")):
        raise TypeError(
            f"only a lazy context takes {', '.join(lazy_options)}, and {chosen} is eager"
        )
    make = load(backend.module, backend.class_name, backend.extra)
    if "opencl" in (backend.extra or "") and "queue" not in options:
        from arrayctx.targets.opencl.devices import default_queue

        options = {**options, "queue": default_queue(bool(options.get("profile_kernels")), turn)}
    if "jax" in (backend.extra or "") and turn:
        from arrayctx.targets.jax.target import take_device

        take_device(turn)
    if chosen == "jax":
        importlib.import_module("jax").config.update("jax_enable_x64", True)
    context: ArrayContext = make(**options)
    return context


def load(module: str, name: str, extra: str | None) -> type:
    """Something from a module of this package, or an error that says what to install."""
    require_extra(extra or "", name)
    try:
        found: type = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    except ImportError as error:
        raise missing_extra(extra or "", name, error) from error
    return found


def _fastest(options: Mapping[str, object], turn: int) -> ArrayContext:
    for name in BACKENDS:
        try:
            if _suits_as_default(BACKENDS[name], options):
                return create(name, options, turn)
        except NoSuchDeviceError:
            raise
        except BackendUnavailableError:
            continue
    raise AssertionError("the NumPy context is always available")


def _suits_as_default(backend: Backend, options: Mapping[str, object]) -> bool:
    """A device without float64 is taken only if the user asks for it, or for OpenCL's options."""
    if "opencl" not in (backend.extra or "") or options.keys() - LazyOptions.__annotations__:
        return True
    load(backend.module, backend.class_name, backend.extra)
    from arrayctx.targets.opencl.devices import suits_any_program

    return suits_any_program()
