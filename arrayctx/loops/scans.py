"""The loops of a scan, such as a cumulative sum.

A long scan is cut into blocks, and takes three passes: the total of each block, the offset that
precedes each block, and then the elements. A block ends on exactly the value from which the next
starts, so a cumulative sum of non-negative numbers never decreases.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Running, call, operation_cost, subexpressions
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import Assign, Body, For, Nest, Statement, new_array_element
from arrayctx.loops.tasks import Split, Tasks, neutral
from arrayctx.loops.transforms import in_order, whole_loop
from arrayctx.ops import Function, may_regroup

#: A term that costs more is kept from the first pass for the second, and not computed again.
CHEAP_TERM = 8


@dataclass(frozen=True)
class Scan:
    """A nest that assigns to *target* the scan of *term* by *function*."""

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
        """The loops over the independent scans."""
        return tuple(each for each in self.nest.loops if each is not self.along)

    @property
    def trailing(self) -> Index:
        """The :attr:`lines` inside the scanned loop, whose scans lie side by side in memory."""
        return self.nest.loops[self.nest.loops.index(self.along) + 1 :]

    @property
    def may_split(self) -> bool:
        return may_regroup(self.function, self.term.dtype)

    @property
    def has_neutral(self) -> bool:
        """Whether an accumulator can start from a value that leaves the first term unchanged."""
        return self.may_split or (self.function.name == "multiply" and self.term.dtype.kind == "f")

    def through_memory(self) -> Nest:
        """A plain nest, in which each element combines the one stored before it with a term."""
        before = ix.clamp(ix.shifted(self.along, -1), 0, ix.extent(self.along) - 1)
        (previous,) = ix.substitute([self.target], {self.along: before})
        running = call(self.function, previous, self.term)
        value = ix.select(ix.below(self.along, 1), self.term, running)
        return replace(self.nest, assignments=(Assign(self.target, value),))

    def tasks(self, split: Split, lanes: Index = (), own_offsets: bool = False) -> list[Tasks]:
        """The passes. Each task keeps an accumulator for each point of *lanes*, a part of lines.

        With *own_offsets*, each block computes its own offset, so that no pass is serial.
        """
        function, dtype, along = self.function, self.term.dtype, self.along
        lines = tuple(each for each in self.lines if each not in lanes)
        total = new_array_element(lanes, dtype, "private")

        def across(*body: Statement) -> Body:
            return in_order(lanes, body)

        def step(term: Expr) -> Assign:
            return Assign(total, call(function, total, term))

        start = across(Assign(total, neutral(function, dtype)))
        if split.blocks == 1:
            steps = across(step(self.term), Assign(self.target, total))
            return [Tasks(lines, [*start, whole_loop(along, steps)])]

        own, before = (new_array_element([split.part, *self.lines], dtype) for _ in range(2))
        if own_offsets:
            before = new_array_element(lanes, dtype, "private")
        term, first = self.term, [step(self.term)]
        if sum(map(operation_cost, subexpressions([term]))) > CHEAP_TERM:
            term, first = self.target, [Assign(self.target, term), step(self.target)]
        totals = [*start, split.block(along, across(*first)), *across(Assign(own, total))]
        offsets = [*start, whole_loop(split.part, across(Assign(before, total), step(own)))]
        steps = across(step(term), Assign(self.target, call(function, before, total)))
        elements = [*start, split.block(along, steps)]
        if not own_offsets:
            passes = [Tasks(lines, offsets), Tasks(lines, elements, split.part)]
            return [Tasks(lines, totals, split.part), *passes]
        earlier = ix.loop("earlier", 0, split.blocks)
        sums = across(step(*ix.substitute([own], {split.part: earlier})))
        offsets = [*start, For(earlier, ix.fixed(0), split.part, tuple(sums))]
        elements = [*offsets, *across(Assign(before, total)), *elements]
        return [Tasks(lines, totals, split.part), Tasks(lines, elements, split.part)]
