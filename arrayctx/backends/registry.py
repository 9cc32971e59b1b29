"""Array contexts by name."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import Literal, NamedTuple

from arrayctx.backends.defaults import preferences
from arrayctx.context import ArrayContext
from arrayctx.core.errors import BackendUnavailableError, NoSuchDeviceError
from arrayctx.driver.options import LazyOptions
from arrayctx.util.extras import import_extra


class Backend(NamedTuple):
    module: str
    class_name: str
    is_lazy: bool
    #: The library whose devices it computes on, if any.
    runtime: Literal["opencl", "jax"] | None = None
    #: The extras of arrayctx that it cannot do without, with commas between them.
    extra: str | None = None


BACKENDS = {
    "lazy-cpu": Backend("lazy_cpu", "LazyCPUArrayContext", True),
    "lazy-opencl": Backend("lazy_opencl", "LazyOpenCLArrayContext", True, "opencl", "opencl"),
    "lazy-jax": Backend("jax", "LazyJAXArrayContext", True, "jax", "jax"),
    "numpy": Backend("numpy", "NumpyArrayContext", False),
    "opencl": Backend("opencl", "PyOpenCLArrayContext", False, "opencl", "opencl"),
    "jax": Backend("jax", "EagerJAXArrayContext", False, "jax", "jax"),
    "pytato-opencl": Backend(
        "pytato_opencl", "PytatoPyOpenCLArrayContext", True, "opencl", "opencl,pytato"
    ),
    "pytato-jax": Backend("pytato_jax", "PytatoJAXArrayContext", True, "jax", "jax,pytato"),
}


def create_array_context(name: str | None = None, **options: object) -> ArrayContext:
    """The context called *name*, made with *options*.

    The names are ``numpy``, ``opencl``, ``jax``, ``lazy-cpu``, ``lazy-opencl``, ``lazy-jax``,
    ``pytato-opencl`` and ``pytato-jax``. Without one, ``$ARRAYCTX_BACKEND`` decides, or else the
    fastest context that is installed and works here is taken.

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
    if not backend.is_lazy and "mutable" in options:
        if options["mutable"] and backend.runtime == "jax":
            raise TypeError("JAX's own arrays are immutable. lazy-jax takes mutable=True.")
        options = {key: value for key, value in options.items() if key != "mutable"}
    lazy_options = sorted(options.keys() & LazyOptions.__annotations__)
    if lazy_options and not backend.is_lazy:
        raise TypeError(
            f"only a lazy context takes {', '.join(lazy_options)}, and {chosen} is eager"
        )
    if "threads" in options and chosen != "lazy-cpu":
        raise TypeError(f"only lazy-cpu takes threads, and this context is {chosen}")
    make = load(backend.module, backend.class_name, backend.extra)
    if backend.runtime == "opencl" and "queue" not in options:
        from arrayctx.targets.opencl.devices import default_queue

        options = {**options, "queue": default_queue(bool(options.get("profile_kernels")), turn)}
    if backend.runtime == "jax" and turn:
        import_extra("arrayctx.targets.jax.target", "jax", backend.class_name).take_device(turn)
    if backend.runtime == "jax" and not backend.is_lazy:
        import_extra("jax", "jax", backend.class_name).config.update("jax_enable_x64", True)
    context: ArrayContext = make(**options)
    return context


def load(module: str, name: str, extra: str | None) -> type:
    """Something from a module of this package, or an error that says what to install."""
    found: type = getattr(import_extra(f"{__package__}.{module}", extra or "", name), name)
    return found


def _fastest(options: Mapping[str, object], turn: int) -> ArrayContext:
    for name in preferences(options.keys()):
        try:
            if _suits_as_default(BACKENDS[name], options):
                return create(name, options, turn)
        except NoSuchDeviceError:
            raise
        except BackendUnavailableError as error:
            if "threads" in options:
                raise
            if name == "lazy-cpu":  # It is tried only if it is installed.
                message = f"lazy-cpu does not work, so the default is another context: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=4)
    raise AssertionError("the NumPy context is always available")


def _suits_as_default(backend: Backend, options: Mapping[str, object]) -> bool:
    """A device without float64 is taken only if the user asks for it, or for OpenCL's options."""
    if backend.runtime != "opencl" or options.keys() - LazyOptions.__annotations__:
        return True
    load(backend.module, backend.class_name, backend.extra)
    from arrayctx.targets.opencl.devices import suits_any_program

    return suits_any_program()
