"""Converts pytato's calls of loopy kernels. Importing this module needs PyOpenCL."""

from __future__ import annotations

from collections.abc import Mapping

import loopy as lp

from arrayctx.context import ArrayContext
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, build
from arrayctx.graph.build import calls
from arrayctx.interop.pytato.lambdas import known_value
from arrayctx.kernels.binding import declared_dtype, size_parameters
from arrayctx.kernels.calling import loopy_callee


def read_loopy_call(
    t_unit: lp.TranslationUnit, bindings: Mapping[str, Node], actx: ArrayContext | None
) -> dict[str, Node]:
    """The outputs of a kernel by name. If there is an *actx*, it transforms the kernel first."""
    if actx is not None:
        t_unit = actx._user_kernels.transformed(actx, t_unit)
    kernel = t_unit.default_entrypoint
    sizes = {
        name: int(known_value(bindings[name], f"the size {name} of {kernel.name}"))
        for name in size_parameters(kernel) & bindings.keys()
    }
    operands = {}
    for name in sorted(bindings.keys() - sizes.keys()):
        x, declared = bindings[name], declared_dtype(kernel, name)
        operands[name] = build.cast(x, x.dtype if declared is None else declared)
    callee = loopy_callee(
        t_unit, {name: ArraySpec(x.shape, x.dtype) for name, x in operands.items()}, sizes
    )
    return dict(
        zip(callee.binding.results, calls.call(callee, list(operands.values())), strict=True)
    )
