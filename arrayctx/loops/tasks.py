"""Independent tasks, into which scans, segment sums and scatters are cut on any device."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from arrayctx.core.dtypes import DType
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, number
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import Body, For
from arrayctx.ops import Function, identity_element
from arrayctx.util.integers import ceil_div


class Tasks(NamedTuple):
    """Statements for each point of *loops*, and for each *part*, which may all run at once."""

    loops: Index
    body: Body
    #: If the work has already been cut into shares, the variable that numbers them.
    part: Expr | None = None


class Split(NamedTuple):
    """A cut of a loop into consecutive blocks."""

    blocks: int
    #: Whether the statements should have one form for all sizes.
    any_size: bool

    @property
    def part(self) -> Expr:
        return ix.loop("block", 0, self.blocks)

    def block(self, variable: Expr, body: Body) -> For:
        """The iterations of the loop over *variable* that belong to :attr:`part`."""
        length = ceil_div(ix.extent(variable), self.blocks)
        start = ix.affine([(self.part, length)])
        stop = ix.clamp(ix.shifted(start, length), 0, ix.extent(variable), always=self.any_size)
        return For(variable, start, stop, tuple(body))


def neutral(function: Function, dtype: DType) -> Expr:
    """The identity of *function*. For a sum of floats it is -0.0, which keeps a zero's sign."""
    identity = identity_element(function, dtype)
    is_signed_zero = function.name == "add" and dtype.kind in "fc"
    return number(np.negative(identity) if is_signed_zero else identity, dtype)
