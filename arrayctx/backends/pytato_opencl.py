"""The pytato context for OpenCL."""

from __future__ import annotations

import pyopencl as cl
import pyopencl.array
import pytato as pt

from arrayctx.backends.lazy_opencl import LazyOpenCLArrayContext
from arrayctx.backends.pytato import PytatoArrayContext
from arrayctx.core.spec import ArraySpec


class PytatoPyOpenCLArrayContext(PytatoArrayContext, LazyOpenCLArrayContext):
    """A :class:`LazyOpenCLArrayContext`, with the same arguments, that also works with pytato.

    It takes pytato's arrays as operands, and its ``transform_dag`` gets a pytato DAG.
    """

    array_types = (*LazyOpenCLArrayContext.array_types, pt.Array)

    def _unfrozen(self, array: object) -> tuple[object, ArraySpec]:
        # pytato's data wrappers hold PyOpenCL's own arrays, which keep their queue.
        if type(array) is cl.array.Array and array.queue is not None:
            array.queue.finish()
            array = array.with_queue(None)
        return super()._unfrozen(array)
