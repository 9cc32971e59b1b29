"""The pytato context for JAX."""

from __future__ import annotations

import pytato as pt

from arrayctx.backends.jax import LazyJAXArrayContext
from arrayctx.backends.pytato import PytatoArrayContext
from arrayctx.core.dtypes import supported_dtype
from arrayctx.core.spec import ArraySpec


class PytatoJAXArrayContext(PytatoArrayContext, LazyJAXArrayContext):
    """A :class:`LazyJAXArrayContext`, with the same arguments, that also works with pytato.

    It takes pytato's arrays as operands, and its ``transform_dag`` gets a pytato DAG.
    """

    array_types = (*LazyJAXArrayContext.array_types, pt.Array)

    def _unfrozen(self, array: object) -> tuple[object, ArraySpec]:
        import jax  # Not before a context is made.

        if isinstance(array, jax.Array):  # pytato's data wrappers hold JAX's own arrays.
            return array, ArraySpec(array.shape, supported_dtype(array.dtype))
        return super()._unfrozen(array)
