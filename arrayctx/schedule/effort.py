"""Which nests are worth tuning. That can triple a nest's compile time, so it must repay it."""

from __future__ import annotations

from collections.abc import Sequence

from arrayctx.loopir.kernel import Nest

#: Up to this many operations, the size of a graph keeps no nest from being tuned.
ALWAYS_TUNED = 2000
#: For each further operation, a nest must have this many iterations to be tuned.
ITERATIONS_PER_OPERATION = 20


def fewest_iterations(operations: int) -> int:
    """The iterations that a nest needs to be tuned, in a graph of this many *operations*."""
    return ITERATIONS_PER_OPERATION * (operations - ALWAYS_TUNED)


def worth_tuning(nests: Sequence[Nest], operations: int, negligible: float) -> list[bool]:
    """Whether to tune each of the *nests* of a graph with this many *operations*.

    Besides those with too few iterations, the smallest nests are left untuned for as long as they
    add up to a *negligible* share of the work, as those on a multigrid cycle's coarse grids do.
    """
    fewest = fewest_iterations(operations)
    verdicts = [each.iterations >= fewest for each in nests]
    allowance = negligible * sum(each.work for each in nests)
    for position in sorted(range(len(nests)), key=lambda k: nests[k].work):
        if (allowance := allowance - nests[position].work) <= 0:
            break
        verdicts[position] = False
    return verdicts
