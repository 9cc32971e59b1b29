"""Runs an innermost loop in whole vectors, so that its body is compiled only once.

The last vector overlaps the one before. A loop that works in place cannot repeat an iteration, so
there a second loop does what is left over.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr
from arrayctx.loopir.kernel import Assign, Body, For, reads, substitute
from arrayctx.loops.batched_math import batched_length, with_batched_math
from arrayctx.loops.interleaving import interleaved_vectors
from arrayctx.loops.vectorizing import lanes_for, with_indices_ahead

#: Gives a worker's share of a loop, which is empty or has at least the given number of iterations.
Sharer = Callable[[Expr, Body, int], For]


def in_whole_vectors(
    variable: Expr, body: Body, vector_bytes: int, tunes: bool, share: Sharer
) -> list[For]:
    """The loops for a *body* of assignments, or [] if it is better left to the compiler."""
    assigned = [each for each in body if isinstance(each, Assign)]
    lanes = lanes_for(variable, body, vector_bytes)
    if not lanes or _accumulates(variable, assigned):
        return []
    batch = batched_length(variable, body, lanes) if tunes else 0
    vectors = interleaved_vectors(variable, body, lanes, ix.extent(variable)) if tunes else 1
    step, rest = batch or vectors * lanes, list[For]()
    if _works_in_place(assigned) and (left := ix.extent(variable) % step):
        if step == lanes:
            return []
        low, high = ix.bounds(variable)
        last = ix.loop(ix.name(variable), high + 1 - left, high + 1)
        rest.append(share(last, substitute(body, {variable: last}), left))
        whole = ix.loop(ix.name(variable), low, high + 1 - left)
        variable, body = whole, substitute(body, {variable: whole})
    loop = share(variable, body, step)
    if batch:
        return [with_batched_math(loop, lanes, batch), *rest]
    return [*with_indices_ahead(replace(loop, lanes=step, vectors=vectors), vector_bytes), *rest]


def _works_in_place(assignments: Sequence[Assign]) -> bool:
    written = {each.target.op for each in assignments}
    return any(expr.op in written for expr in reads(assignments))


def _accumulates(variable: Expr, assignments: Sequence[Assign]) -> bool:
    """Whether an iteration passes a value to the next. One for its own use does not count."""
    read = set(reads(assignments))
    return any(
        variable not in each.target.loops
        and (each.target not in read or each.target in reads(assignments[: k + 1]))
        for k, each in enumerate(assignments)
    )
