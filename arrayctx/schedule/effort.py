"""Which nests are worth tuning. That can triple a nest's compile time, so it must repay it."""

from __future__ import annotations

from collections.abc import Sequence

from arrayctx.loopir.kernel import Nest

#: In a graph beyond this many operations,
ALWAYS_TUNED = 2000
#: a nest must have this many iterations for each further operation.
ITERATIONS_PER_OPERATION = 20


def fewest_iterations(operations: int) -> int:
    """How many a nest must have to be tuned, in a graph of so many *operations*."""
    return ITERATIONS_PER_OPERATION * (operations - ALWAYS_TUNED)


def worth_tuning(nests: Sequence[Nest], operations: int, negligible: float) -> list[bool]:
    """For each of a graph's *nests*, whether it is.

    Nor are the least of them, while together they do no more than the *negligible* share of the
    work, such as those on the coarse grids of a multigrid cycle.
    """
    fewest = fewest_iterations(operations)
    verdicts = [each.iterations >= fewest for each in nests]
    allowance = negligible * sum(each.work for each in nests)
    for position in sorted(range(len(nests)), key=lambda k: nests[k].work):
        if (allowance := allowance - nests[position].work) <= 0:
            break
        verdicts[position] = False
    return verdicts
