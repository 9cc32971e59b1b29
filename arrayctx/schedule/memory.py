"""Buffer assignment: keeps the peak of temporary memory low.

It takes the steps of a plan, orders them, and gives temporaries whose lifetimes do not overlap
one block of memory::

    a = f(x); b = g(a); c = h(b); out = k(c)
    # needs two blocks
    [a, c], [b]
"""

from __future__ import annotations

import bisect
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from arrayctx.graph.walk import postorder
from arrayctx.loopir.control import Await, Block, Exchange, Move, Run, blocks_of
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Step


class AccessesBuffers(Protocol):
    """A nest, a kernel or an invocation."""

    @property
    def buffers(self) -> list[Buffer]: ...
    @property
    def written(self) -> set[Buffer]: ...


T = TypeVar("T", bound=AccessesBuffers)


def order_for_low_peak(steps: Sequence[T], external: Collection[Buffer]) -> list[T]:
    """*steps* as given or in depth-first order, whichever needs less temporary memory."""
    writers: dict[Buffer, list[int]] = {}
    needs: list[list[int]] = []
    for position, step in enumerate(steps):
        needs.append(sorted({k for buffer in step.buffers for k in writers.get(buffer, ())}))
        for buffer in step.written:
            writers.setdefault(buffer, []).append(position)
    needed = set().union(*needs)
    last = [position for position in range(len(steps)) if position not in needed]
    depth_first = [steps[position] for position in postorder(last, needs.__getitem__)]
    return min(
        list(steps),
        depth_first,
        key=lambda order: total_bytes(assign_blocks([x.buffers for x in order], external)),
    )


def total_bytes(blocks: Iterable[Sequence[Buffer]]) -> int:
    """The memory that *blocks* take."""
    return sum(max(buffer.nbytes for buffer in block) for block in blocks)


def assign_blocks(
    uses: Sequence[Sequence[Buffer]], external: Collection[Buffer]
) -> list[list[Buffer]]:
    """Sort the temporaries, the global buffers that are not *external*, into shared blocks.

    *uses* has the buffers of each step.
    """
    used = [
        [
            buffer
            for buffer in dict.fromkeys(step)
            if buffer.space == "global" and buffer not in external
        ]
        for step in uses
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


def buffers_in_use(block: Block[Buffer], kernels: Sequence[Step]) -> Iterator[Sequence[Buffer]]:
    """The buffers in use at each point. Those that a loop shares are in use until its end."""
    for item in block:
        if isinstance(item, Run):
            yield kernels[item.step].buffers
        elif isinstance(item, Exchange):
            yield item.first, item.second
        elif isinstance(item, Await):
            yield (item.buffer,)
        elif isinstance(item, Move):
            yield (item.buffer,) if item.base is None else (item.buffer, item.base)
        else:
            yield item.shared
            for inner in blocks_of(item):
                yield from buffers_in_use(inner, kernels)
            yield item.shared
