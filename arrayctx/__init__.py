"""Write a solver once, and run it on NumPy, OpenCL or JAX, eagerly or compiled."""

from typing import TYPE_CHECKING

from arrayctx.backends import registry as _registry
from arrayctx.backends.numpy import NumpyArrayContext
from arrayctx.backends.registry import create_array_context
from arrayctx.context import ArrayContext
from arrayctx.errors import (
    ArrayContextError,
    BackendUnavailableError,
    ForeignArrayError,
    TracedValueError,
    UnsupportedDTypeError,
)
from arrayctx.tags import Axis, CommonSubexpressionTag, NameHint
from arrayctx.typing import Array

if TYPE_CHECKING:
    from arrayctx.backends.cl_array import TaggableCLArray as TaggableCLArray
    from arrayctx.backends.cl_array import to_tagged_cl_array as to_tagged_cl_array
    from arrayctx.backends.jax import EagerJAXArrayContext as EagerJAXArrayContext
    from arrayctx.backends.jax import LazyJAXArrayContext as LazyJAXArrayContext
    from arrayctx.backends.lazy_opencl import LazyOpenCLArrayContext as LazyOpenCLArrayContext
    from arrayctx.backends.opencl import PyOpenCLArrayContext as PyOpenCLArrayContext
    from arrayctx.backends.pytato_jax import PytatoJAXArrayContext as PytatoJAXArrayContext
    from arrayctx.backends.pytato_opencl import (
        PytatoPyOpenCLArrayContext as PytatoPyOpenCLArrayContext,
    )

__version__ = "0.1.0"

# The names that need an extra are left out, so that `import *` works without it.
__all__ = [
    "Array",
    "ArrayContext",
    "ArrayContextError",
    "Axis",
    "BackendUnavailableError",
    "CommonSubexpressionTag",
    "ForeignArrayError",
    "NameHint",
    "NumpyArrayContext",
    "TracedValueError",
    "UnsupportedDTypeError",
    "create_array_context",
]

_NEEDING_EXTRAS = {
    **{each.class_name: (each.module, each.extra) for each in _registry.BACKENDS.values()},
    "TaggableCLArray": ("cl_array", "opencl"),
    "to_tagged_cl_array": ("cl_array", "opencl"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _NEEDING_EXTRAS:
            raise AttributeError(f"module 'arrayctx' has no attribute {name!r}")
        module, extra = _NEEDING_EXTRAS[name]
        return _registry.load(module, name, extra)
