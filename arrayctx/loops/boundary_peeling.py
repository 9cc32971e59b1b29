"""Gives the interior rows of an outer loop code of their own, without the boundary's cases.

A selection computes both of its values, so a condition for the boundary would slow every row::

    for i: for j: out[i, j] = f(1, j) if i < 1 else f(i, j)
    # becomes
    for i: {if i >= 1: for j: out[i, j] = f(i, j);  else: as before}
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import operation_cost, subexpressions
from arrayctx.loopir.kernel import Assign, Body, For, Statement, expressions, substitute
from arrayctx.loops.index_set_splitting import affine_ranges

#: The interior must have this share of the rows, and take no more than this share of the work.
MIN_ROWS, MAX_WORK = 0.7, 0.75


def with_boundaries_peeled(body: Body) -> tuple[Statement, ...]:
    """*body*, with two forms of each outer loop's body where that saves enough."""
    return tuple(_with_interior(each) if isinstance(each, For) else each for each in body)


def _with_interior(loop: For) -> For:
    """*loop*, with a simpler body for its interior. A loop of 0 or 1 iterations acts as ``if``."""
    variable = loop.variable
    if not any(isinstance(each, For) for each in loop.body):
        return loop
    rows = max(affine_ranges(variable, expressions(loop.body)), key=len, default=range(0))
    if MIN_ROWS * ix.extent(variable) <= len(rows) < ix.extent(variable):
        inner = ix.loop(f"{ix.name(variable)}_inside", rows.start, rows.stop)
        simpler = substitute(loop.body, {variable: inner})
        if sum(_work(simpler)) <= MAX_WORK * sum(_work(loop.body)):
            start, stop = (ix.clamp(ix.shifted(variable, k), rows.start, rows.stop) for k in (0, 1))
            is_outside = ix.affine([(start, 1), (stop, -1)], 1)
            inside = For(inner, start, stop, with_boundaries_peeled(simpler))
            outside = For(ix.loop("boundary", 0, 1), ix.fixed(0), is_outside, loop.body)
            return replace(loop, body=(inside, outside))
    return replace(loop, body=with_boundaries_peeled(loop.body))


def _work(body: Body) -> Iterator[int]:
    """The work of each loop in *body*, in additions."""
    for loop in (each for each in body if isinstance(each, For)):
        values = subexpressions(expressions(x for x in loop.body if isinstance(x, Assign)))
        own = sum(operation_cost(x) for x in values if loop.variable in x.loops)
        yield ix.extent(loop.variable) * (own + sum(_work(loop.body)))
