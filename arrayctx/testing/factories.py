"""Factories, which make a fresh context for each test."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

from arrayctx.backends.registry import BACKENDS
from arrayctx.context import ArrayContext
from arrayctx.core.errors import BackendUnavailableError

if TYPE_CHECKING:
    import pyopencl as cl


class PytestArrayContextFactory:
    """Makes a new context each time that it is called.

    For a context class of your own, subclass the factory of its base and override ``actx_class``,
    as an attribute or as a property.
    """

    #: The name of the context that it makes, or makes a subclass of.
    backend: ClassVar[str] = "numpy"

    @classmethod
    def is_available(cls) -> bool:
        """Whether this machine can make the context."""
        try:
            cls._require()
        except BackendUnavailableError:
            return False
        return True

    @classmethod
    def instances(cls) -> Sequence[Self]:
        """The factories that each test runs with."""
        return [cls()]

    @property
    def actx_class(self) -> Callable[..., ArrayContext]:
        """The class of the context."""
        return BACKENDS[self.backend].load()

    def __call__(self) -> ArrayContext:
        return self.actx_class()

    def __repr__(self) -> str:
        own = type(self).__module__ == __name__
        return self.backend if own else type(self).__name__

    @classmethod
    def _require(cls) -> None:
        """Raise a ``BackendUnavailableError`` if this machine cannot make the context."""
        BACKENDS[cls.backend].load()


class PytestNumpyArrayContextFactory(PytestArrayContextFactory):
    """Makes ``numpy`` contexts."""


class PytestLazyCPUArrayContextFactory(PytestArrayContextFactory):
    """Makes ``lazy-cpu`` contexts."""

    backend = "lazy-cpu"

    @classmethod
    def _require(cls) -> None:
        BACKENDS[cls.backend].load()()  # Only making one shows that there is a C compiler.


class PytestEagerJAXArrayContextFactory(PytestArrayContextFactory):
    """Makes ``jax`` contexts, and turns on JAX's global setting ``jax_enable_x64``."""

    backend = "jax"

    def __call__(self) -> ArrayContext:
        importlib.import_module("jax").config.update("jax_enable_x64", True)
        return super().__call__()


class PytestLazyJAXArrayContextFactory(PytestEagerJAXArrayContextFactory):
    """Makes ``lazy-jax`` contexts."""

    backend = "lazy-jax"


class PytestPytatoJAXArrayContextFactory(PytestEagerJAXArrayContextFactory):
    """Makes ``pytato-jax`` contexts."""

    backend = "pytato-jax"


class PytestPyOpenCLArrayContextFactory(PytestArrayContextFactory):
    """Makes ``opencl`` contexts on *device*, each with a queue of its own."""

    backend = "opencl"

    def __init__(self, device: cl.Device) -> None:
        self.device = device

    @classmethod
    def instances(cls) -> Sequence[Self]:
        """One for each device in ``$PYOPENCL_TEST``, or else one for the default device."""
        return [cls(device) for device in _devices()]

    def get_command_queue(self) -> tuple[cl.Context, cl.CommandQueue]:
        """An OpenCL context for the device, and a new queue in it."""
        import pyopencl as cl

        return self._context, cl.CommandQueue(self._context)

    def __call__(self) -> ArrayContext:
        return self.actx_class(self.get_command_queue()[1])

    def __repr__(self) -> str:
        if "PYOPENCL_TEST" in os.environ:  # There may be several devices to tell apart.
            return f"{super().__repr__()}@{self.device.name.strip()}"
        return super().__repr__()

    @cached_property
    def _context(self) -> cl.Context:
        import pyopencl as cl

        return cl.Context([self.device])

    @classmethod
    def _require(cls) -> None:
        super()._require()
        from arrayctx.targets.opencl.pocl import prepare

        for device in _devices():
            prepare(device)


class PytestLazyOpenCLArrayContextFactory(PytestPyOpenCLArrayContextFactory):
    """Makes ``lazy-opencl`` contexts."""

    backend = "lazy-opencl"


class PytestPytatoPyOpenCLArrayContextFactory(PytestPyOpenCLArrayContextFactory):
    """Makes ``pytato-opencl`` contexts."""

    backend = "pytato-opencl"


def _devices() -> list[cl.Device]:
    from pyopencl.tools import get_test_platforms_and_devices

    from arrayctx.targets.opencl.devices import default_queue

    if not os.environ.get("PYOPENCL_TEST"):
        return [default_queue().device]
    return [device for _, devices in get_test_platforms_and_devices() for device in devices]
