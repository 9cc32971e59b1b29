"""Array contexts by name."""

from __future__ import annotations

import inspect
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
    """What is known about a context without importing it."""

    module: str
    class_name: str
    is_lazy: bool
    #: The library whose devices it computes on, if any.
    runtime: Literal["opencl", "jax"] | None = None
    #: The extras of arrayctx that it cannot do without, with commas between them.
    extra: str | None = None

    def load(self) -> type:
        """Its class, or an error that says what to install."""
        return load(self.module, self.class_name, self.extra)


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


def name_of(actx: ArrayContext) -> str:
    """The name under which :func:`create_array_context` made *actx*."""
    return next(name for name, each in BACKENDS.items() if each.class_name == type(actx).__name__)


def create(name: str | None, options: Mapping[str, object], local_rank: int = 0) -> ArrayContext:
    """As :func:`create_array_context`. MPI processes are spread over devices by *local_rank*."""
    chosen = name if name is not None else os.environ.get("ARRAYCTX_BACKEND") or None
    if chosen is None:
        return _fastest(options, local_rank)
    if not isinstance(chosen, str) or chosen not in BACKENDS:
        origin = "" if name is not None else " in $ARRAYCTX_BACKEND"
        raise ValueError(
            f"unknown array context {chosen!r}{origin}. The names are: "
            f"{', '.join(sorted(BACKENDS))}."
        )
    backend, arguments = BACKENDS[chosen], _arguments_for(chosen, options)
    make = backend.load()
    if backend.runtime == "opencl" and "queue" not in options:
        from arrayctx.targets.opencl.devices import default_queue

        arguments["queue"] = default_queue(bool(options.get("profile_kernels")), local_rank)
    if backend.runtime == "jax" and local_rank:
        target = import_extra("arrayctx.targets.jax.target", "jax", backend.class_name)
        target.select_device(local_rank)
    if backend.runtime == "jax" and not backend.is_lazy:
        import_extra("jax", "jax", backend.class_name).config.update("jax_enable_x64", True)
    context: ArrayContext = make(**arguments)
    return context


def _arguments_for(name: str, options: Mapping[str, object]) -> dict[str, object]:
    """The *options* to pass to the class of a context. Those of other contexts are refused."""
    backend, arguments = BACKENDS[name], dict(options)
    if not backend.is_lazy:
        if others := arguments.keys() - LazyOptions.__annotations__ - {"threads"}:
            own = inspect.signature(backend.load()).parameters
            if unknown := sorted(others - own.keys()):
                raise TypeError(
                    f"unknown options {unknown}: the context {name} takes {list(own) or 'none'}, "
                    f"and a lazy context takes {sorted(LazyOptions.__annotations__)}"
                )
        # The arrays of the other eager contexts are always mutable.
        if arguments.pop("mutable", False) and backend.runtime == "jax":
            raise TypeError("JAX's own arrays are immutable. lazy-jax takes mutable=True.")
        if lazy := sorted(arguments.keys() & LazyOptions.__annotations__):
            raise TypeError(f"only a lazy context takes {', '.join(lazy)}, and {name} is eager")
    if "threads" in arguments and name != "lazy-cpu":
        raise TypeError(f"only lazy-cpu takes threads, and this context is {name}")
    return arguments


def load(module: str, name: str, extra: str | None) -> type:
    """The attribute *name* of a module of this package, or an error that says what to install."""
    found: type = getattr(import_extra(f"{__package__}.{module}", extra or "", name), name)
    return found


def _fastest(options: Mapping[str, object], local_rank: int) -> ArrayContext:
    for name in preferences(options.keys()):
        try:
            if _suits_as_default(BACKENDS[name], options):
                return create(name, options, local_rank)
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
    """Whether *backend* may be the default.

    An OpenCL device without float64 may be only if the user names it, or passes an option of
    OpenCL.
    """
    if backend.runtime != "opencl" or options.keys() - LazyOptions.__annotations__:
        return True
    backend.load()
    from arrayctx.targets.opencl.devices import suits_any_program

    return suits_any_program()
