"""Which repeats should be loops, and which should be several."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from arrayctx.graph import Einsum, Reduce
from arrayctx.rewrite.rerolling.repeats import MIN_TRIPS, Item, Place, Repeat
from arrayctx.rewrite.rerolling.steps import Step

Trips: TypeAlias = Sequence[Sequence[Item]]

#: What a step that is likely to end a kernel costs to compile, in steps that fuse.
KERNEL = 20
#: Up to this cost a loop stays unrolled, so that its trips can fuse.
UNROLLED = 1500
#: A loop with fewer trips, such as one over the stages of a step, may cost ten times as much.
FEW_TRIPS = 8
#: To split a loop must save this share of its work, and so many entries for each of its steps.
WORTH_SPLITTING, ENTRIES_PER_STEP = 0.1, 200


def stays_unrolled(repeat: Repeat, trips: int) -> bool:
    """Whether so many *trips* of *repeat* are better off without a loop."""
    is_short = trips < FEW_TRIPS and not _has_long_loop(repeat)
    return trips < MIN_TRIPS or trips * _cost_of_trip(repeat) <= UNROLLED * (10 if is_short else 1)


def least_saving(trips: Trips) -> float:
    """How many entries of padding it must save to split a loop with these *trips*."""
    columns = list(_lengths(trips))
    work = sum(int(lengths.prod(axis=1).sum()) for lengths in columns)
    return max(WORTH_SPLITTING * work, ENTRIES_PER_STEP * sum(map(len, columns)))


def padded_work(trips: Trips) -> int:
    """How many entries one loop for these *trips* would go over."""
    return sum(len(lengths) * int(lengths.max(axis=0).prod()) for lengths in _lengths(trips))


def _lengths(trips: Trips) -> Iterator[np.ndarray[tuple[int, int], np.dtype[np.int64]]]:
    """For each operation of the body, the shape that it computes in each of its trips."""
    for column in zip(*trips, strict=True):
        if nodes := [x.node for x in column if isinstance(x, Step)]:
            shapes = [x.inputs[1].shape if x.op.is_update else x.shape for x in nodes]
            yield np.array(shapes, np.int64)
        else:
            yield from _lengths([t for x in column if isinstance(x, Repeat) for t in x.trips])


def _has_long_loop(repeat: Repeat) -> bool:
    inner = [x for x in repeat.trips[0] if isinstance(x, Repeat)]
    return not all(stays_unrolled(x, len(x.trips)) for x in inner)


def _cost_of_trip(repeat: Repeat) -> int:
    cost = 0
    for item, wires in zip(repeat.trips[0], repeat.wires, strict=True):
        if isinstance(item, Repeat):
            cost += len(item.trips) * _cost_of_trip(item)
            continue
        op = item.node.op
        reads_neighbours = op.is_reindexing and isinstance(wires[0], Place)
        is_stored = op.is_update or op.must_be_stored or isinstance(op, Reduce | Einsum)
        cost += KERNEL if is_stored or reads_neighbours else 1
    return cost
