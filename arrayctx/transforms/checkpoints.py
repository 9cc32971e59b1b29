"""Checkpointing: cuts a loop into segments, so that its reverse derivative keeps less.

The outer loop's tape has only the carry at the start of each segment. The backward pass runs each
segment again, and keeps the full tape of one segment at a time::

    loop of 10,000 iterations
    # becomes
    loop of 100 iterations {loop of 100 iterations}

Each level of nesting costs one more run of the original loop.
"""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Loop, Node, build
from arrayctx.graph.bodies import Body, loop_parameters, parameters_for
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.calls import compound
from arrayctx.graph.crossing import transfers_in
from arrayctx.schedule.plan import OverMemoryLimitError
from arrayctx.transforms.basics import zeros
from arrayctx.util.integers import ceil_div

#: Deeper nests save next to nothing.
MAX_LEVELS = 6
#: The fractions of a memory limit that are tried in turn as the budget for the tape of one loop.
TAPE_SHARES = (0.9, 0.6, 0.3, 0.1, 0)

T = TypeVar("T")


class _Budget(threading.local):
    #: The most bytes for the tape of one loop, in what this thread is tracing.
    nbytes: int | None = None
    #: Whether any loop has consulted the budget. If none has, a smaller one would not help.
    was_used = False


_budget = _Budget()


def within_memory(limit: int, attempt: Callable[[], T], offloads: bool = False) -> T:
    """Call *attempt*, which traces and compiles, with ever smaller tapes until it fits *limit*.

    If the target *offloads* tapes to the host, the first attempt keeps them whole.
    """
    budgets = [sys.maxsize] * offloads + [int(limit * share) for share in TAPE_SHARES]
    outer = _budget.nbytes
    try:
        while True:
            _budget.nbytes, _budget.was_used = budgets.pop(0), False
            try:
                return attempt()
            except OverMemoryLimitError:
                if not (budgets and _budget.was_used):
                    raise
    finally:
        _budget.nbytes = outer


def segment_lengths(op: Loop, residual_bytes: int) -> list[int]:
    """The length of each loop in the nest that replaces *op*, from the outermost on.

    A single length means that the loop stays as it is. There is none if its count has no bound.
    *residual_bytes* is the size of the tape of one iteration.
    """
    if op.length is None:
        return []
    carry_bytes = max(sum(spec.nbytes for spec in op.results[: op.carries]), 1)
    if op.checkpoints is not None:
        # Count states, not bytes: a carry and an iteration's residuals are one each. The innermost
        # loop may keep as many as all the others together.
        allowed = 2 * op.checkpoints if op.checkpoints < op.length else op.length
        carry_bytes = residual_bytes = 1
    elif _budget.nbytes is not None and not transfers_in(op.body):
        # A loop that communicates is left alone, since all processes must nest it in the same way.
        allowed, _budget.was_used = _budget.nbytes, True
    else:
        return [op.length]

    def cost(lengths: list[int]) -> int:
        return carry_bytes * sum(lengths[:-1]) + residual_bytes * lengths[-1]

    ratio = residual_bytes / carry_bytes
    nests = [_balanced(op.length, levels, ratio) for levels in range(1, MAX_LEVELS + 1)]
    return next((each for each in nests if cost(each) <= allowed), min(nests, key=cost))


def _balanced(iterations: int, levels: int, ratio: float) -> list[int]:
    """Lengths for a nest whose levels all keep about the same number of bytes.

    An iteration of the innermost loop keeps *ratio* times as much as one of the others.
    """
    lengths = []
    for remaining in range(levels, 1, -1):
        lengths.append(min(max(round((iterations * ratio) ** (1 / remaining)), 1), iterations))
        iterations = ceil_div(iterations, lengths[-1])
    return [*(n for n in lengths if n > 1), iterations]


def nested(op: Loop, inputs: Sequence[Node], lengths: Sequence[int]) -> Body:
    """A body that takes the *inputs* of *op*, and computes its results in a nest of loops.

    Sliced arrays are captured whole and stacked ones are carried, so that the last segment may be
    shorter than the others.
    """
    count, *rest = parameters_for(inputs)
    stacked = list(map(zeros, op.results[op.carries :]))
    state, captured = [*rest[: op.carries], *stacked], rest[op.carries :]
    return Body.returning(_level(op, lengths, state, [count, build.full((), 0, INT64), *captured]))


def _level(
    op: Loop, lengths: Sequence[int], state: Sequence[Node], fixed: Sequence[Node]
) -> Sequence[Node]:
    """The *state* after one segment, which is run as a nest of loops with these *lengths*.

    *fixed* has the original loop's count, the segment's first iteration, and the captured values.
    """
    length, stride = lengths[0], math.prod(lengths[1:])
    left = pointwise("subtract", fixed[0], fixed[1])
    count = pointwise(
        "minimum", pointwise("floor_divide", pointwise("add", left, stride - 1), stride), length
    )
    operands = [count, *state, *fixed]
    # With checkpoints=length, differentiating this loop does not nest it again.
    loop = replace(
        op, carries=len(state), sliced=0, length=length, reverse=False, checkpoints=length
    )
    counter, *parameters = loop_parameters(loop, operands)
    carry, (total, first, *captured) = parameters[: len(state)], parameters[len(state) :]
    iteration = pointwise("add", first, pointwise("multiply", counter, stride))
    if lengths[1:]:
        inner = replace(op, is_segment=bool(transfers_in(op.body)))
        outputs = _level(inner, lengths[1:], carry, [total, iteration, *captured])
    else:
        if op.reverse:
            iteration = pointwise("subtract", pointwise("subtract", total, 1), iteration)
        outputs = _iteration(op, iteration, carry, captured)
    return compound(replace(loop, body=Body.returning(outputs)), operands)


def _iteration(
    op: Loop, index: Node, state: Sequence[Node], captured: Sequence[Node]
) -> list[Node]:
    """The *state* after the original loop's iteration number *index*."""
    rows = [build.gather(x, [index], in_bounds=True) for x in captured[: op.sliced]]
    outputs = op.body([index, *state[: op.carries], *rows, *captured[op.sliced :]])
    stacked = [
        build.dynamic_update(whole, build.reshape(row, (1, *row.shape)), [index, *[0] * row.ndim])
        for whole, row in zip(state[op.carries :], outputs[op.carries :], strict=True)
    ]
    return [*outputs[: op.carries], *stacked]
