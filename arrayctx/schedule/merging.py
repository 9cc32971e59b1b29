"""Kernel merging: joins neighbouring kernels that are too small to be worth a launch each.

It takes the kernels of a plan and gives fewer. A small temporary that only one kernel then uses
moves to its private memory::

    kernel {total = sum(x)}; kernel {for i: y[i] = x[i] / total}
    # becomes
    kernel {total = sum(x); for i: y[i] = x[i] / total}
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TypeGuard

from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Kernel, Step
from arrayctx.schedule.options import ScheduleOptions

#: A temporary up to this size that one work-item both makes and uses stays in private memory.
PRIVATE_BYTES = 2048


def merge_serial(
    steps: Sequence[Step], external: Collection[Buffer], options: ScheduleOptions
) -> list[Step]:
    """Join neighbouring kernels of one worker each. The *external* buffers stay global."""
    merged: list[Step] = []
    buffers: set[Buffer] = set()
    size = 0
    for step in steps:
        last = merged[-1] if merged else None
        if not _is_serial(step):
            merged.append(step)
            continue
        own = {buffer for buffer in step.buffers if buffer.space != "private"}
        buffers |= own
        size += len(step.subexpressions)
        if (
            _is_serial(last)
            and len(buffers) <= options.max_arguments
            and size <= options.max_operations
        ):
            merged[-1] = replace(
                last,
                body=last.body + step.body,
                nodes=last.nodes + step.nodes,
                flops=last.flops + step.flops,
                work=last.work + step.work,
            )
        else:
            merged.append(step)
            buffers, size = own, len(step.subexpressions)
    users = Counter(buffer for step in merged for buffer in step.buffers)
    unshared = {buffer for buffer, count in users.items() if count == 1 and buffer not in external}
    return [_privatized(step, unshared) if _is_serial(step) else step for step in merged]


def _is_serial(step: Step | None) -> TypeGuard[Kernel]:
    return isinstance(step, Kernel) and step.workers == 1 and step.item is None


def _privatized(kernel: Kernel, unshared: Collection[Buffer]) -> Kernel:
    small = (x for x in kernel.buffers if x.space == "global" and x.nbytes <= PRIVATE_BYTES)
    return kernel.with_buffers({x: replace(x, space="private") for x in small if x in unshared})
