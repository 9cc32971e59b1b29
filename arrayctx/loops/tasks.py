"""What the loops for running folds, segment sums and scatters share, on any device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arrayctx.core.dtypes import DType
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, load, number
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import For, Statement
from arrayctx.loops.transforms import whole_loop
from arrayctx.ops import Function, identity_element


class Tasks(NamedTuple):
    """Statements for each point of *loops*, and for each *part*, which may all run at once."""

    loops: Index
    body: Sequence[Statement]
    #: Numbers the shares into which the work has already been cut.
    part: Expr | None = None


class Split(NamedTuple):
    """A cut of a loop into consecutive blocks."""

    blocks: int
    #: Whether the statements should have one form for all sizes.
    any_size: bool

    @property
    def part(self) -> Expr:
        return ix.loop("block", 0, self.blocks)

    def block(self, variable: Expr, body: Sequence[Statement]) -> For:
        """The trips of the loop over *variable* that belong to :attr:`part`."""
        length = -(-ix.extent(variable) // self.blocks)
        start = ix.affine([(self.part, length)])
        stop = ix.clamp(ix.shifted(start, length), 0, ix.extent(variable), always=self.any_size)
        return For(variable, start, stop, tuple(body))


def entry_for(loops: Sequence[Expr], dtype: DType, is_private: bool = False) -> Expr:
    """The entry of a new array that has one for each point of *loops*."""
    buffer = Buffer(ix.iterations(loops), dtype, "private" if is_private else "global")
    return load(buffer, ix.linear(loops, tuple(map(ix.extent, loops))))


def neutral(function: Function, dtype: DType) -> Expr:
    """The value that *function* can combine with any other, even -0.0, without changing that."""
    identity = identity_element(function, dtype)
    is_signed_zero = function.name == "add" and dtype.kind in "fc"
    return number(np.negative(identity) if is_signed_zero else identity, dtype)


def serial_loop(variable: Expr, body: Sequence[Statement]) -> For:
    """A loop over all of *variable*'s range, which is not worth vectorising."""
    whole = whole_loop(variable, body)
    return For(variable, whole.start, whole.stop, whole.body, scalar=True)
