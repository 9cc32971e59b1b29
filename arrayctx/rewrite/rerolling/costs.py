"""Decides which repeats stay unrolled, and which are split into several loops to pad less."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from arrayctx.graph import Einsum, Reduce
from arrayctx.rewrite.rerolling.repeats import MIN_ITERATIONS, Item, Place, Repeat
from arrayctx.rewrite.rerolling.steps import Step

Iterations: TypeAlias = Sequence[Sequence[Item]]

#: The compile time of a step that is likely to end a kernel. A step that fuses costs 1.
KERNEL = 20
#: Up to this cost a loop stays unrolled, so that its iterations can fuse.
UNROLLED = 1500
#: A loop with fewer iterations, such as one over Runge-Kutta stages, stays unrolled up to ten times
#: that cost.
FEW_ITERATIONS = 8
#: Splitting a loop must save this share of its work, and this many elements for each of its steps.
WORTH_SPLITTING, ELEMENTS_PER_STEP = 0.1, 200


def stays_unrolled(repeat: Repeat, iterations: int) -> bool:
    """Whether this number of *iterations* of *repeat* is better left unrolled."""
    is_short = iterations < FEW_ITERATIONS and not _has_long_loop(repeat)
    allowed = UNROLLED * (10 if is_short else 1)
    return iterations < MIN_ITERATIONS or iterations * _cost_of_iteration(repeat) <= allowed


def least_saving(iterations: Iterations) -> float:
    """How many elements of padding a split must save, for a loop with these *iterations*."""
    columns = list(_lengths(iterations))
    work = sum(int(lengths.prod(axis=1).sum()) for lengths in columns)
    return max(WORTH_SPLITTING * work, ELEMENTS_PER_STEP * sum(map(len, columns)))


def padded_work(iterations: Iterations) -> int:
    """How many elements a single loop for these *iterations* would compute, padding included."""
    return sum(len(lengths) * int(lengths.max(axis=0).prod()) for lengths in _lengths(iterations))


def _lengths(iterations: Iterations) -> Iterator[np.ndarray[tuple[int, int], np.dtype[np.int64]]]:
    """For each operation of the body, the shape that it computes in each of its iterations."""
    for column in zip(*iterations, strict=True):
        if nodes := [x.node for x in column if isinstance(x, Step)]:
            shapes = [x.inputs[1].shape if x.op.is_update else x.shape for x in nodes]
            yield np.array(shapes, np.int64)
        else:
            yield from _lengths([t for x in column if isinstance(x, Repeat) for t in x.iterations])


def _has_long_loop(repeat: Repeat) -> bool:
    inner = [x for x in repeat.iterations[0] if isinstance(x, Repeat)]
    return not all(stays_unrolled(x, len(x.iterations)) for x in inner)


def _cost_of_iteration(repeat: Repeat) -> int:
    cost = 0
    for item, wires in zip(repeat.iterations[0], repeat.wires, strict=True):
        if isinstance(item, Repeat):
            cost += len(item.iterations) * _cost_of_iteration(item)
            continue
        op = item.node.op
        reads_neighbours = op.is_reindexing and isinstance(wires[0], Place)
        is_stored = op.is_update or op.must_be_stored or isinstance(op, Reduce | Einsum)
        cost += KERNEL if is_stored or reads_neighbours else 1
    return cost
