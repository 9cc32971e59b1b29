"""Turns a temporary from an array of structures into a structure of arrays, if its loops allow.

Its short last axes, which hold components, become the first. A loop that has a constant index for
each component, and runs along the other axes, then reads whole vectors::

    for i: v[i, 0] = x[i]; v[i, 1] = y[i]
    # becomes
    for i: v[0, i] = x[i]; v[1, i] = y[i]
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, Load, Lookup, load, subexpressions
from arrayctx.loopir.kernel import Invocation, Nest, NestOrInvocation
from arrayctx.schedule.options import LARGE_NEST
from arrayctx.schedule.partition import MAX_UNSTACKED


def as_struct_of_arrays(
    steps: Sequence[NestOrInvocation], external: Collection[Buffer]
) -> tuple[list[NestOrInvocation], dict[Buffer, Buffer]]:
    """*steps* with such temporaries, and the buffer that stands in place of each."""
    whole = {x for step in steps if isinstance(step, Invocation) for x in step.buffers}
    elements: defaultdict[Buffer, set[Expr]] = defaultdict(set)
    for step in steps:
        if isinstance(step, Nest) and any(map(_has_components, step.buffers)):
            for expr in step.subexpressions:
                if isinstance(expr.op, Load) and _has_components(expr.op.buffer):
                    elements[expr.op.buffer].add(expr)
    moved: dict[Expr, Expr] = {}
    transposed = {}
    for buffer, own in elements.items():
        if buffer not in external and buffer not in whole and (axes := _constant_axes(buffer, own)):
            shape = buffer.shape or ()
            transposed[buffer] = new = replace(buffer, shape=(*shape[-axes:], *shape[:-axes]))
            count = math.prod(shape[-axes:])
            for element in own:
                place, component = ix.divide(element.args[0], count)
                moved[element] = load(
                    new, ix.affine([(component, buffer.size // count), (place, 1)])
                )
    changed = [
        x.substituted(moved) if isinstance(x, Nest) and transposed.keys() & x.buffers else x
        for x in steps
    ]
    return changed, transposed


def _has_components(buffer: Buffer) -> bool:
    shape = buffer.shape or ()
    return buffer.size >= LARGE_NEST and len(shape) > 1 and shape[-1] <= MAX_UNSTACKED


def _constant_axes(buffer: Buffer, elements: Collection[Expr]) -> int:
    """How many of the last axes have a constant index in all *elements*.

    It is 0 if any is gathered, since a gather is quicker when the components lie together.
    """
    addresses = [each.args[0] for each in elements]
    if any(isinstance(each.op, Lookup) for each in subexpressions(addresses)):
        return 0
    shape = buffer.shape or ()
    for axes in range(len(shape) - 1, 0, -1):
        count = math.prod(shape[-axes:])
        if 1 < count <= MAX_UNSTACKED and not any(ix.divide(x, count)[1].loops for x in addresses):
            return axes
    return 0
