"""The loops of sums over segments, such as the rows of a sparse matrix. Each sum runs in order."""

from __future__ import annotations

from dataclasses import dataclass, replace

from arrayctx.core.dtypes import BOOL, INT64
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Segment, call, number
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import (
    Assign,
    Body,
    For,
    Nest,
    Statement,
    new_array_element,
    private_scalar,
)
from arrayctx.loops.tasks import Tasks
from arrayctx.loops.transforms import in_order, whole_loop
from arrayctx.ops import FUNCTIONS
from arrayctx.util.integers import ceil_div, floor_power_of_two

#: Up to this many sums of one segment are kept in private memory.
MAX_PRIVATE_SUMS = 512


@dataclass(frozen=True)
class Segments:
    """A nest that assigns to *target* the sum of *term*, from *start* to *stop* of a loop."""

    #: The loops over the segments, over the terms, and over the elements of one term.
    row: Expr
    along: Expr
    columns: Index
    target: Expr
    term: Expr
    start: Expr
    stop: Expr

    @classmethod
    def of(cls, nest: Nest) -> Segments | None:
        last = nest.assignments[-1]
        if not isinstance(op := last.value.op, Segment):
            return None
        return cls(op.row, nest.loops[0], nest.loops[1:], last.target, *last.value.args)

    def by_elements(self) -> Tasks:
        """A task for each element of the result."""
        return Tasks((self.row, *self.columns), self._sums((), scalar=False))

    def by_rows(self, parts: int) -> Tasks:
        """*parts* tasks of consecutive segments, balanced by their terms and segments."""
        sums = self._sums(self.columns, scalar=not self.columns)
        if parts == 1:
            return Tasks((), in_order([self.row], sums))
        part = ix.loop("block", 0, parts)
        share = ceil_div(ix.extent(self.row) + ix.extent(self.along), parts)
        first, find_first = self._rows_within(ix.affine([(part, share)]))
        last, find_last = self._rows_within(ix.affine([(part, share)], share))
        return Tasks((), [*find_first, *find_last, For(self.row, first, last, tuple(sums))], part)

    def _sums(self, lanes: Index, scalar: bool) -> Body:
        """Sums one segment for each point of *lanes*. With *scalar*, the loop is not vectorised."""
        dtype = self.term.dtype
        is_private = ix.iterations(lanes) <= MAX_PRIVATE_SUMS
        total = new_array_element(lanes, dtype, "private") if is_private else self.target
        steps = in_order(lanes, [Assign(total, call(FUNCTIONS["add"], total, self.term))])
        return [
            *in_order(lanes, [Assign(total, number(0, dtype))]),
            For(self.along, self.start, self.stop, tuple(steps), scalar=scalar),
            *(in_order(lanes, [Assign(self.target, total)]) if is_private else ()),
        ]

    def _rows_within(self, budget: Expr) -> tuple[Expr, list[Statement]]:
        """How many leading segments fit *budget*, and the bisection that finds that number.

        Each segment costs one, and so does each of its terms.
        """
        rows = ix.extent(self.row)
        found, reach = (private_scalar(INT64) for _ in range(2))
        one = number(1, INT64)
        tried = call(FUNCTIONS["minimum"], call(FUNCTIONS["add"], found, reach), ix.fixed(rows))
        last = ix.lookup(call(FUNCTIONS["subtract"], tried, one), rows, True)
        (terms,) = ix.substitute([self.stop], {self.row: last})
        spent = call(FUNCTIONS["add"], terms, tried)
        fits = call(FUNCTIONS["less_equal"], spent, budget, dtype=BOOL)
        halving = [
            Assign(found, ix.select(fits, tried, found)),
            Assign(reach, call(FUNCTIONS["right_shift"], reach, one)),
        ]
        return ix.lookup(found, rows + 1, True), [
            Assign(found, ix.fixed(0)),
            Assign(reach, ix.fixed(floor_power_of_two(rows))),
            replace(whole_loop(ix.loop("halving", 0, rows.bit_length()), halving), scalar=True),
        ]
