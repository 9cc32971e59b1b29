"""Cuts and joins the loops of a nest, so that the innermost is long and needs no division."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from arrayctx.core.dtypes import INT64
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Quotient, Remainder, subexpressions
from arrayctx.loopir.kernel import Assign, Body, Nest, expressions, substitute
from arrayctx.loops.transforms import collapse, unrolled

#: A longer row is worth a loop of its own.
SHORT_ROW = 64
#: The longest period by which a loop is unrolled, and how many periods that loop must have.
MAX_PERIOD, MIN_PERIODS = 4, 16


def reshaped(nest: Nest) -> Nest:
    """*nest* with other loops over the same points, if those are better."""
    if nest.ordered or any(ix.bounds(each)[0] for each in nest.loops):
        return nest
    if not nest.reductions:
        return _with_rolled_rows(_split_at_divisions(nest))
    return _with_loops(nest, *collapse(nest.loops, nest.assignments))


def by_phases(variable: Expr, body: Body) -> list[tuple[Expr, Body]]:
    """An innermost loop, unrolled by the period of its divisions, and a loop for the remainder.

    An update of every other element then needs neither a division nor a selection.
    """
    period = 1
    for expr in subexpressions(expressions(body)):
        if isinstance(expr.op, Quotient | Remainder):
            if ix.terms_of(expr.args[0])[0] == [(variable, 1)]:
                period = math.lcm(period, expr.op.divisor)
    if not 1 < period <= min(MAX_PERIOD, ix.extent(variable) // MIN_PERIODS):
        return [(variable, body)]
    return [*unrolled(variable, [each for each in body if isinstance(each, Assign)], period)]


def _with_loops(nest: Nest, loops: Sequence[Expr], body: Iterable[Assign]) -> Nest:
    if tuple(loops) == nest.loops:
        return nest
    return replace(nest, loops=tuple(loops), assignments=tuple(body))


def _split_at_divisions(nest: Nest) -> Nest:
    """*nest* with two loops for each one whose variable is divided, as after a reshape."""
    while found := next(_digits(nest), None):
        variable, length = found
        outer = ix.loop(f"{ix.name(variable)}_high", 0, ix.extent(variable) // length)
        inner = ix.loop(f"{ix.name(variable)}_low", 0, length)
        body = substitute(nest.assignments, {variable: ix.affine([(outer, length), (inner, 1)])})
        at = nest.loops.index(variable)
        nest = _with_loops(nest, [*nest.loops[:at], outer, inner, *nest.loops[at + 1 :]], body)
    return nest


def _digits(nest: Nest) -> Iterator[tuple[Expr, int]]:
    """Each loop that can be split to avoid a division, with the length of the inner part."""
    for expr in nest.subexpressions:
        if isinstance(expr.op, Quotient | Remainder):
            terms, constant = ix.terms_of(expr.args[0])
            for variable, step in terms if constant == 0 else ():
                length = expr.op.divisor // math.gcd(step, expr.op.divisor)
                whole = ix.extent(variable) if variable in nest.loops else 0
                if 1 < length < whole and whole % length == 0:
                    yield variable, length


def _with_rolled_rows(nest: Nest) -> Nest:
    """One loop for the last two, if short rows are only rolled whole.

    For rows of three, ``3 * ((i + 1) % n) + j`` is ``(3 * i + j + 3) % (3 * n)``.
    """
    if len(nest.loops) < 2 or (width := ix.extent(nest.loops[-1])) > SHORT_ROW:
        return nest
    *outer, rows, column = nest.loops
    joined = {}
    for expr in nest.subexpressions:
        terms = ix.terms_of(expr)[0]
        for atom, step in terms if (column, 1) in terms else ():
            if isinstance(atom.op, Remainder) and atom.loops == {rows} and step == width:
                position = ix.affine([(atom.args[0], width), (column, 1)])
                wrapped = Expr(Remainder(width * atom.op.divisor), [position], INT64)
                joined[expr] = ix.affine([(expr, 1), (atom, -step), (column, -1), (wrapped, 1)])
    if not joined:
        return nest
    loops, body = collapse((rows, column), substitute(nest.assignments, joined))
    return _with_loops(nest, [*outer, *loops], body) if len(loops) == 1 else nest
