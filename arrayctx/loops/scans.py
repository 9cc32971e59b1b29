"""The loops of a running fold.

A long one is cut into blocks. Each block's total is found, then what comes before each block, and
then the entries. A block ends on exactly the value from which the next starts, so a running sum of
non-negative numbers never falls.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Running, call, operation_cost, subexpressions
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import Assign, Body, For, Nest, Statement, new_array_entry
from arrayctx.loops.tasks import Split, Tasks, neutral
from arrayctx.loops.transforms import in_order, whole_loop
from arrayctx.ops import Function, may_regroup

#: A term that costs more is kept from the first pass for the second, and not computed again.
CHEAP_TERM = 8


@dataclass(frozen=True)
class Scan:
    """A nest that assigns the running fold of *term* to *target*."""

    nest: Nest
    function: Function
    target: Expr
    term: Expr

    @classmethod
    def of(cls, nest: Nest) -> Scan | None:
        last = nest.assignments[-1]
        if not isinstance(op := last.value.op, Running):
            return None
        return cls(nest, op.function, last.target, last.value.args[0])

    @property
    def along(self) -> Expr:
        return self.nest.ordered[0]

    @property
    def lines(self) -> Index:
        """The loops over the folds, which are independent."""
        return tuple(each for each in self.nest.loops if each is not self.along)

    @property
    def trailing(self) -> Index:
        """Those of the lines that lie side by side in memory."""
        return self.nest.loops[self.nest.loops.index(self.along) + 1 :]

    @property
    def may_split(self) -> bool:
        return may_regroup(self.function, self.term.dtype)

    @property
    def has_neutral(self) -> bool:
        return self.may_split or (self.function.name == "multiply" and self.term.dtype.kind == "f")

    def through_memory(self) -> Nest:
        """A plain nest, in which each entry combines the one stored before it with a term."""
        before = ix.clamp(ix.shifted(self.along, -1), 0, ix.extent(self.along) - 1)
        (previous,) = ix.substitute([self.target], {self.along: before})
        running = call(self.function, previous, self.term)
        value = ix.select(ix.below(self.along, 1), self.term, running)
        return replace(self.nest, assignments=(Assign(self.target, value),))

    def tasks(self, split: Split, lanes: Index = (), own_offsets: bool = False) -> list[Tasks]:
        """The passes. Each task keeps an accumulator for each point of *lanes*, among the lines.

        With *own_offsets*, each block finds what comes before it, and no pass is a single task.
        """
        function, dtype, along = self.function, self.term.dtype, self.along
        lines = tuple(each for each in self.lines if each not in lanes)
        total = new_array_entry(lanes, dtype, "private")

        def across(*body: Statement) -> Body:
            return in_order(lanes, body)

        def step(term: Expr) -> Assign:
            return Assign(total, call(function, total, term))

        start = across(Assign(total, neutral(function, dtype)))
        if split.blocks == 1:
            steps = across(step(self.term), Assign(self.target, total))
            return [Tasks(lines, [*start, whole_loop(along, steps)])]

        own, before = (new_array_entry([split.part, *self.lines], dtype) for _ in range(2))
        if own_offsets:
            before = new_array_entry(lanes, dtype, "private")
        term, first = self.term, [step(self.term)]
        if sum(map(operation_cost, subexpressions([term]))) > CHEAP_TERM:
            term, first = self.target, [Assign(self.target, term), step(self.target)]
        totals = [*start, split.block(along, across(*first)), *across(Assign(own, total))]
        offsets = [*start, whole_loop(split.part, across(Assign(before, total), step(own)))]
        steps = across(step(term), Assign(self.target, call(function, before, total)))
        entries = [*start, split.block(along, steps)]
        if not own_offsets:
            passes = [Tasks(lines, offsets), Tasks(lines, entries, split.part)]
            return [Tasks(lines, totals, split.part), *passes]
        earlier = ix.loop("earlier", 0, split.blocks)
        sums = across(step(*ix.substitute([own], {split.part: earlier})))
        offsets = [*start, For(earlier, ix.fixed(0), split.part, tuple(sums))]
        entries = [*offsets, *across(Assign(before, total)), *entries]
        return [Tasks(lines, totals, split.part), Tasks(lines, entries, split.part)]
