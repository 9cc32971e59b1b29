"""The classes behind ``compile``, under the names in ``arraycontext.impl.pytato.compile``."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn, ParamSpec, TypeVar

from arrayctx.lazy.compile import TracedFunction, TracedProgram
from arrayctx.lazy.context import LazyArrayContext
from arrayctx.util.signatures import Names, Signature

__all__ = [
    "BaseLazilyCompilingFunctionCaller",
    "CompiledFunction",
    "LazilyJAXCompilingFunctionCaller",
    "LazilyPyOpenCLCompilingFunctionCaller",
    "_args_to_device_buffers",
]

P = ParamSpec("P")
R = TypeVar("R")

BaseLazilyCompilingFunctionCaller = TracedFunction
CompiledFunction = TracedProgram

#: The methods by which a subclass would take over code generation from pytato.
_CODE_GENERATION = ("_dag_to_compiled_func", "_dag_to_transformed_pytato_prg")


class _ByContext(type):
    """Makes what ``actx.compile`` returns an instance of the caller for that kind of context."""

    def __instancecheck__(cls, instance: object) -> bool:
        if super().__instancecheck__(instance):
            return True
        return type(instance) is TracedFunction and any(
            base.__name__ == vars(cls).get("_context_class") for base in type(instance.actx).__mro__
        )


class _Caller(TracedFunction[P, R], metaclass=_ByContext):
    def __init__(
        self, actx: LazyArrayContext, f: Callable[P, R], static_argnames: Names = ()
    ) -> None:
        overridden = [name for name in _CODE_GENERATION if hasattr(self, name)]
        # On an MPI context the override cuts the graph at its messages, as arrayctx does itself.
        if overridden and not hasattr(actx, "mpi_communicator"):
            raise NotImplementedError(
                f"{type(self).__name__} overrides {overridden[0]}, which arrayctx never calls. "
                "To change a program, override transform_dag of the context."
            )
        super().__init__(actx, f, Signature(f, static_argnames))


class LazilyPyOpenCLCompilingFunctionCaller(_Caller[P, R]):
    """A compiled function of a lazy OpenCL context."""

    _context_class = "LazyOpenCLArrayContext"


class LazilyJAXCompilingFunctionCaller(_Caller[P, R]):
    """A compiled function of a lazy JAX context."""

    _context_class = "LazyJAXArrayContext"


def _args_to_device_buffers(*args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError(
        "arrayctx generates its own code, and cannot run pytato's. Call what actx.compile returns."
    )
