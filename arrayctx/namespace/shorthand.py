"""Short names for the pointwise builders, for routines that are mostly formulas."""

from __future__ import annotations

from functools import partial

from arrayctx.graph.build import pointwise

add = partial(pointwise, "add")
subtract = partial(pointwise, "subtract")
multiply = partial(pointwise, "multiply")
divide = partial(pointwise, "divide")
equal = partial(pointwise, "equal")
less = partial(pointwise, "less")
both = partial(pointwise, "logical_and")
either = partial(pointwise, "logical_or")
isnan = partial(pointwise, "isnan")
