"""Write a solver once, and run it on NumPy, OpenCL or JAX, eagerly or compiled.

PYTEST_DONT_REWRITE: without this, pytest warns when its plugin's package is imported before it.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from arrayctx.backends import registry as _registry
from arrayctx.backends.registry import create_array_context
from arrayctx.containers.protocol import (
    deserialize_container,
    is_array_container,
    is_array_container_type,
    serialize_container,
    static_fields,
    with_array_context,
)
from arrayctx.context import ArrayContext, CompiledFunction
from arrayctx.core.errors import (
    ArrayContextError,
    BackendUnavailableError,
    BuildError,
    DerivativeError,
    DonatedArrayError,
    ForeignArrayError,
    GraphTooLargeError,
    LostUpdateWarning,
    MixedContextsError,
    NotAnArrayContainerError,
    RecompilationWarning,
    RewriteError,
    StaleTraceError,
    TracedValueError,
    TypeMismatchError,
    UnsupportedDTypeError,
)
from arrayctx.targets.report import ProgramPlan
from arrayctx.typing import (
    ArithArrayContainer,
    ArithArrayContainerT,
    Array,
    ArrayContainer,
    ArrayContainerT,
    ArrayContextFactory,
    ArrayOrArithContainer,
    ArrayOrArithContainerOrScalar,
    ArrayOrArithContainerOrScalarT,
    ArrayOrArithContainerT,
    ArrayOrContainer,
    ArrayOrContainerOrScalar,
    ArrayOrContainerOrScalarT,
    ArrayOrContainerT,
    ArrayOrScalar,
    ArrayOrScalarT,
    ArrayT,
    ScalarLike,
)
from arrayctx.util import forks as _forks  # noqa: F401  Its hooks must see every fork.

if TYPE_CHECKING:
    from arrayctx.backends.cl_array import TaggableCLArray as TaggableCLArray
    from arrayctx.backends.cl_array import to_tagged_cl_array as to_tagged_cl_array
    from arrayctx.backends.jax import EagerJAXArrayContext as EagerJAXArrayContext
    from arrayctx.backends.jax import LazyJAXArrayContext as LazyJAXArrayContext
    from arrayctx.backends.lazy_cpu import LazyCPUArrayContext as LazyCPUArrayContext
    from arrayctx.backends.lazy_opencl import LazyOpenCLArrayContext as LazyOpenCLArrayContext
    from arrayctx.backends.numpy import NumpyArrayContext
    from arrayctx.backends.opencl import PyOpenCLArrayContext as PyOpenCLArrayContext
    from arrayctx.backends.pytato_jax import PytatoJAXArrayContext as PytatoJAXArrayContext
    from arrayctx.backends.pytato_opencl import (
        PytatoPyOpenCLArrayContext as PytatoPyOpenCLArrayContext,
    )
    from arrayctx.containers.arithmetic import with_container_arithmetic
    from arrayctx.containers.broadcast import BcastUntilActxArray, outer
    from arrayctx.containers.contexts import (
        get_container_context_opt,
        get_container_context_recursively,
        get_container_context_recursively_opt,
    )
    from arrayctx.containers.dataclass import dataclass_array_container
    from arrayctx.containers.flat import flat_size_and_dtype, flatten, unflatten
    from arrayctx.containers.multivector import register_multivector_as_array_container
    from arrayctx.containers.traversal import (
        keyed_map_array_container,
        map_array_container,
        map_reduce_array_container,
        mapped_over_array_containers,
        multimap_array_container,
        multimap_reduce_array_container,
        multimapped_over_array_containers,
        rec_keyed_map_array_container,
        rec_map_array_container,
        rec_map_container,
        rec_map_reduce_array_container,
        rec_multimap_array_container,
        rec_multimap_reduce_array_container,
    )
    from arrayctx.core.tags import (
        Axis,
        CommonSubexpressionTag,
        ElementwiseMapKernelTag,
        NameHint,
        tag_axes,
    )
    from arrayctx.jitting.control import cond, fori_loop, host_call, scan, while_loop
    from arrayctx.jitting.function import jit
    from arrayctx.kernels import make_loopy_program
    from arrayctx.sparse import CSCMatrix, CSRMatrix, SparseMatrix
    from arrayctx.testing import (
        PytestArrayContextFactory,
        PytestPyOpenCLArrayContextFactory,
        pytest_generate_tests_for_array_contexts,
    )

__version__ = "0.1.0"

# The names that need an extra are left out, so that `import *` works without it.
__all__ = [
    "ArithArrayContainer",
    "ArithArrayContainerT",
    "Array",
    "ArrayContainer",
    "ArrayContainerT",
    "ArrayContext",
    "ArrayContextError",
    "ArrayContextFactory",
    "ArrayOrArithContainer",
    "ArrayOrArithContainerOrScalar",
    "ArrayOrArithContainerOrScalarT",
    "ArrayOrArithContainerT",
    "ArrayOrContainer",
    "ArrayOrContainerOrScalar",
    "ArrayOrContainerOrScalarT",
    "ArrayOrContainerT",
    "ArrayOrScalar",
    "ArrayOrScalarT",
    "ArrayT",
    "Axis",
    "BackendUnavailableError",
    "BcastUntilActxArray",
    "BuildError",
    "CSCMatrix",
    "CSRMatrix",
    "CommonSubexpressionTag",
    "CompiledFunction",
    "DerivativeError",
    "DonatedArrayError",
    "ElementwiseMapKernelTag",
    "ForeignArrayError",
    "GraphTooLargeError",
    "LostUpdateWarning",
    "MixedContextsError",
    "NameHint",
    "NotAnArrayContainerError",
    "NumpyArrayContext",
    "ProgramPlan",
    "PytestArrayContextFactory",
    "PytestPyOpenCLArrayContextFactory",
    "RecompilationWarning",
    "RewriteError",
    "ScalarLike",
    "SparseMatrix",
    "StaleTraceError",
    "TracedValueError",
    "TypeMismatchError",
    "UnsupportedDTypeError",
    "cond",
    "create_array_context",
    "dataclass_array_container",
    "deserialize_container",
    "flat_size_and_dtype",
    "flatten",
    "fori_loop",
    "get_container_context_opt",
    "get_container_context_recursively",
    "get_container_context_recursively_opt",
    "host_call",
    "is_array_container",
    "is_array_container_type",
    "jit",
    "keyed_map_array_container",
    "make_loopy_program",
    "map_array_container",
    "map_reduce_array_container",
    "mapped_over_array_containers",
    "multimap_array_container",
    "multimap_reduce_array_container",
    "multimapped_over_array_containers",
    "outer",
    "pytest_generate_tests_for_array_contexts",
    "rec_keyed_map_array_container",
    "rec_map_array_container",
    "rec_map_container",
    "rec_map_reduce_array_container",
    "rec_multimap_array_container",
    "rec_multimap_reduce_array_container",
    "register_multivector_as_array_container",
    "scan",
    "serialize_container",
    "static_fields",
    "tag_axes",
    "unflatten",
    "while_loop",
    "with_array_context",
    "with_container_arithmetic",
]

#: The modules that are imported only when one of these names is first used.
_DEFERRED = {
    "backends.numpy": ("NumpyArrayContext",),
    "containers.arithmetic": ("with_container_arithmetic",),
    "containers.broadcast": ("BcastUntilActxArray", "outer"),
    "containers.contexts": (
        "get_container_context_opt",
        "get_container_context_recursively",
        "get_container_context_recursively_opt",
    ),
    "containers.dataclass": ("dataclass_array_container",),
    "containers.flat": ("flat_size_and_dtype", "flatten", "unflatten"),
    "containers.multivector": ("register_multivector_as_array_container",),
    "containers.traversal": (
        "keyed_map_array_container",
        "map_array_container",
        "map_reduce_array_container",
        "mapped_over_array_containers",
        "multimap_array_container",
        "multimap_reduce_array_container",
        "multimapped_over_array_containers",
        "rec_keyed_map_array_container",
        "rec_map_array_container",
        "rec_map_container",
        "rec_map_reduce_array_container",
        "rec_multimap_array_container",
        "rec_multimap_reduce_array_container",
    ),
    "core.tags": (
        "Axis",
        "CommonSubexpressionTag",
        "ElementwiseMapKernelTag",
        "NameHint",
        "tag_axes",
    ),
    "jitting.control": ("cond", "fori_loop", "host_call", "scan", "while_loop"),
    "jitting.function": ("jit",),
    "kernels": ("make_loopy_program",),
    "sparse": ("CSCMatrix", "CSRMatrix", "SparseMatrix"),
    "testing": (
        "PytestArrayContextFactory",
        "PytestPyOpenCLArrayContextFactory",
        "pytest_generate_tests_for_array_contexts",
    ),
}
_MODULE_OF = {name: module for module, names in _DEFERRED.items() for name in names}
#: The submodules that work as attributes, even if the user has not imported them.
_SUBMODULES = ("errors", "kernels", "sparse", "tags", "testing")
#: For each name that needs an optional dependency, its module in ``backends`` and its extra.
_NEEDING_EXTRAS = {
    **{each.class_name: (each.module, each.extra) for each in _registry.BACKENDS.values()},
    "TaggableCLArray": ("cl_array", "opencl"),
    "to_tagged_cl_array": ("cl_array", "opencl"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _NEEDING_EXTRAS:
            module, extra = _NEEDING_EXTRAS[name]
            return _registry.load(module, name, extra)
        if name in _SUBMODULES:
            return _import_module(f"{__name__}.{name}")
        if name not in _MODULE_OF:
            message = f"module 'arrayctx' has no attribute {name!r}"
            if not name.startswith("_") and hasattr(ArrayContext, name):
                message += f". Use actx.{name}, where actx = arrayctx.create_array_context()."
            raise AttributeError(message)
        globals()[name] = found = getattr(_import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
