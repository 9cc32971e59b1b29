"""Lets temporaries whose lifetimes do not overlap share memory."""

from __future__ import annotations

import bisect
from collections.abc import Collection, Sequence

from arrayctx.schedule.expr import Buffer
from arrayctx.schedule.kernel import Step


def share_memory(kernels: Sequence[Step], kept: Collection[Buffer]) -> list[list[Buffer]]:
    """Sort the global buffers that are not *kept* into blocks, each to be allocated once."""
    used = [
        [buffer for buffer in kernel.buffers if buffer.space == "global" and buffer not in kept]
        for kernel in kernels
    ]
    last_use = {buffer: step for step, buffers in enumerate(used) for buffer in buffers}
    blocks: list[list[Buffer]] = []
    taken: dict[Buffer, tuple[int, int]] = {}
    free: list[tuple[int, int]] = []  # (bytes, block), in ascending order
    for step, buffers in enumerate(used):
        for buffer in (each for each in buffers if each not in taken):
            if free:
                # The tightest block that fits, or else the largest, which then grows.
                size, block = free.pop(min(bisect.bisect(free, (buffer.nbytes, -1)), len(free) - 1))
            else:
                size, block = 0, len(blocks)
                blocks.append([])
            blocks[block].append(buffer)
            taken[buffer] = max(size, buffer.nbytes), block
        for buffer in buffers:
            if last_use[buffer] == step:
                bisect.insort(free, taken[buffer])
    return blocks
