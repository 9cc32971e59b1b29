"""Index-set splitting: cuts a loop where a roll wraps around or a concatenation changes parts.

Such a place is a *seam*. Between two seams the indices are affine, so the loop has no branch and
vectorises.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Below, Clamp, Expr, Quotient, Remainder, subexpressions

#: Each range costs one more copy of the loop body, so it must be at least this long.
MIN_LENGTH = 8
#: It must also cover this share of the loop.
MIN_SHARE = 0.2


def has_seam(expr: Expr, variable: Expr) -> bool:
    """Whether *expr* divides, clamps or compares an index that depends only on *variable*."""
    return isinstance(expr.op, Quotient | Remainder | Clamp | Below) and expr.loops == {variable}


def affine_ranges(variable: Expr, roots: Iterable[Expr]) -> list[range]:
    """The long parts of *variable*'s range in which *roots* have no seam, in order."""
    seamed = [expr for expr in subexpressions(roots) if has_seam(expr, variable)]
    shortest = max(MIN_LENGTH, MIN_SHARE * ix.extent(variable))
    low, high = ix.bounds(variable)
    found, pending = [], [range(low, high + 1)]
    while pending:
        part = pending.pop()
        if len(part) < shortest:
            continue
        narrowed = ix.loop("seam", part.start, part.stop)
        simplified = subexpressions(ix.substitute(seamed, {variable: narrowed}))
        cuts = {cut for expr in simplified for cut in _cuts(expr, narrowed)}
        inside = sorted(cut for cut in cuts if part.start < cut < part.stop)
        if inside:
            pending += itertools.starmap(
                range, itertools.pairwise([part.start, *inside, part.stop])
            )
        else:
            found.append(part)
    return sorted(found, key=lambda part: part.start)


def leftovers(variable: Expr, covered: Sequence[range]) -> tuple[Expr, Expr] | None:
    """One loop over what *covered* leaves out: its variable, and *variable* in terms of it."""
    low, high = ix.bounds(variable)
    count = high + 1 - low - sum(map(len, covered))
    if count == 0:
        return None
    counter = ix.loop("edge", 0, count)
    terms, skipped = [(counter, 1)], low
    for part in covered:
        is_past = ix.clamp(ix.shifted(counter, 1 + skipped - part.start), 0, 1)
        terms.append((is_past, len(part)))
        skipped += len(part)
    return counter, ix.affine(terms, low)


def _cuts(expr: Expr, variable: Expr) -> Iterator[int]:
    """The values of *variable* at which *expr* starts to follow another formula."""
    if not isinstance(expr.op, Quotient | Remainder | Clamp | Below):
        return
    terms, constant = ix.terms_of(expr.args[0])
    if [atom for atom, _ in terms] != [variable]:
        return
    low, high = ix.bounds(expr.args[0])
    thresholds: Sequence[int]
    match expr.op:
        case Clamp(least, greatest):
            thresholds = [least, greatest + 1]
        case Below(bound):
            thresholds = [bound]
        case Quotient(divisor) | Remainder(divisor):
            thresholds = range((low // divisor + 1) * divisor, high + 1, divisor)
    step = terms[0][1]
    for threshold in thresholds if len(thresholds) * MIN_SHARE <= 1 else ():
        yield -((constant - threshold) // step) if step > 0 else (constant - threshold) // -step + 1
