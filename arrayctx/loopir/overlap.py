"""Dependence tests: whether two accesses of an array can touch the same element."""

from __future__ import annotations

import math

from arrayctx.core.shapes import Shape
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr


def may_be_one_element(first: Expr, second: Expr) -> bool:
    """Whether two loads from one buffer can overlap within a single iteration of their loops."""
    (a_terms, a_start), (b_terms, b_start) = (ix.terms_of(x.args[0]) for x in (first, second))
    lanes = max(math.prod(x.dtype.shape) for x in (first, second))
    return a_terms != b_terms or abs(a_start - b_start) < lanes


def are_disjoint(first: Expr, second: Expr, shape: Shape) -> bool:
    """Whether two addresses in an array of *shape* differ for all values of their loops.

    They do if on some axis their ranges lie apart, or their strides keep them apart (the GCD test).
    """
    for a, b in zip(ix.unravel(first, shape), ix.unravel(second, shape), strict=True):
        (a_terms, a_start), (b_terms, b_start) = ix.terms_of(a), ix.terms_of(b)
        step = math.gcd(*(coefficient for _, coefficient in (*a_terms, *b_terms)))
        if ix.bounds(a)[1] < ix.bounds(b)[0] or ix.bounds(b)[1] < ix.bounds(a)[0]:
            return True
        if step and (a_start - b_start) % step:
            return True
    return False
