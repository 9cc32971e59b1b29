"""The digamma function, composed of other operations, so that it has derivatives of any order."""

from __future__ import annotations

import math

from arrayctx.graph.build.pointwise import pointwise, where
from arrayctx.graph.node import Node

#: How far a recurrence moves the argument, to where the asymptotic series is exact in a double.
_SHIFT = 10
#: ``B[2k] / 2k`` for the Bernoulli numbers ``B``, from the highest.
_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


def digamma(x: Node) -> Node:
    """The derivative of ``lgamma`` at the real numbers *x*. It is NaN at the negative integers."""
    reflected = pointwise("less", x, 0)
    positive = where(reflected, pointwise("subtract", 1, x), x)
    far = pointwise("add", positive, _SHIFT)
    inverse = pointwise("reciprocal", far)
    square = pointwise("square", inverse)
    terms = pointwise("multiply", square, _SERIES[0])
    for coefficient in _SERIES[1:]:
        terms = pointwise("multiply", square, pointwise("add", terms, coefficient))
    terms = pointwise("add", terms, pointwise("multiply", inverse, 0.5))
    for k in reversed(range(_SHIFT)):
        passed = pointwise("add", positive, k) if k else positive
        terms = pointwise("add", terms, pointwise("reciprocal", passed))
    value = pointwise("subtract", pointwise("log", far), terms)

    offset = where(reflected, pointwise("subtract", x, pointwise("rint", x)), 0.25)
    poles = pointwise("divide", math.pi, pointwise("tan", pointwise("multiply", offset, math.pi)))
    mirrored = where(pointwise("equal", offset, 0), math.nan, pointwise("subtract", value, poles))
    return where(reflected, mirrored, value)
