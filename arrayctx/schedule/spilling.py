"""Spilling: keeps a kernel's private arrays within what a thread's stack can hold.

The largest move to a global temporary, of which each worker has its own part::

    private panel[100000]; panel[k] = ...
    # becomes
    spilled[100000 * worker + k] = ...
"""

from __future__ import annotations

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr
from arrayctx.loopir.kernel import Kernel, Step, relocation
from arrayctx.util.integers import round_up

#: The most private memory for one kernel: half of the stack that macOS gives a thread.
STACK_BYTES = 1 << 18
#: Each array starts at a multiple of this many elements, so that workers share no cache line.
ALIGNMENT = 64


def within_stack(step: Step) -> Step:
    """*step*, with no more than :data:`STACK_BYTES` of private arrays."""
    if not isinstance(step, Kernel) or step.item is not None:
        return step
    private = sorted((b for b in step.buffers if b.space == "private"), key=lambda b: b.nbytes)
    excess, spilled = sum(each.nbytes for each in private) - STACK_BYTES, []
    while excess > 0 and private[-1].size > 1:
        excess -= private[-1].nbytes
        spilled.append(private.pop())
    return step.rewritten(relocation(_places(spilled, step))) if spilled else step


def _places(spilled: list[Buffer], kernel: Kernel) -> dict[Buffer, tuple[Buffer, Expr]]:
    """The buffer and the start of each array. One buffer for each dtype spares arguments."""
    places = {}
    for dtype in dict.fromkeys(each.dtype for each in spilled):
        sizes = {b: round_up(b.size, ALIGNMENT) for b in spilled if b.dtype == dtype}
        stride, offset = sum(sizes.values()), 0
        shared = Buffer(stride * kernel.workers, dtype)
        for buffer, size in sizes.items():
            places[buffer] = shared, ix.affine([(kernel.worker or ix.fixed(0), stride)], offset)
            offset += size
    return places
