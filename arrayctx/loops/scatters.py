"""The loops of a scatter whose positions may repeat. None uses an atomic operation.

Where the target is small beside the updates, each block of them goes to a copy of its own, and the
copies are then combined. Otherwise the updates can be sorted, stably, into buckets of neighbouring
positions, and each bucket applied in order.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Pointwise
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, Load, Quotient, Reduction, Scattered, call, load
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import Assign, Body, For, Nest, Statement, private_scalar
from arrayctx.loops.grid import unravel
from arrayctx.loops.tasks import Split, Tasks, neutral
from arrayctx.loops.transforms import whole_loop
from arrayctx.ops import FUNCTIONS, Function, may_regroup
from arrayctx.util.integers import ceil_div, round_up

#: Copies lie a multiple of this many elements apart, so that they share no cache line.
ALIGNMENT = 16
#: This many updates are computed ahead on vectors, if each takes at least this many operations.
STAGED_UPDATES, WORTH_STAGING = 512, 4

#: Arranges an innermost loop whose iterations are independent.
Vectorizer: TypeAlias = Callable[[For], Body]


class Update(NamedTuple):
    address: Expr
    value: Expr


@dataclass(frozen=True)
class Scatter:
    """A nest that makes some *updates* of *target* at each of its points."""

    nest: Nest
    target: Buffer
    #: Merges an old element with a value. None overwrites it.
    combine: Function | None
    updates: tuple[Update, ...]
    vectorize: Vectorizer | None = None

    @classmethod
    def of(cls, nest: Nest) -> Scatter | None:
        last = nest.assignments[-1]
        if not (isinstance(op := last.value.op, Scattered) and isinstance(last.target.op, Load)):
            return None
        updates = tuple(Update(a.target.args[0], a.value.args[0]) for a in nest.assignments)
        return cls(nest, last.target.op.buffer, op.combine, updates)

    @property
    def count(self) -> int:
        return ix.iterations(self.nest.loops) * len(self.updates)

    @property
    def may_copy(self) -> bool:
        """Whether the updates may go to separate copies of the target, which reorders them."""
        return self.combine is not None and may_regroup(self.combine, self.target.dtype)

    @property
    def independent(self) -> Index:
        """The loops whose iterations never update the same element, such as one over columns."""
        address, *others = (each.address for each in self.updates)
        return () if others else tuple(x for x in self.nest.loops if _is_digit(x, address))

    @property
    def tile(self) -> int:
        """How many iterations' updates are computed ahead on vectors, or 0 if that does not pay."""
        inner, updates = self.nest.loops[-1], len(self.updates)
        tile = min(STAGED_UPDATES >> (updates - 1).bit_length(), ix.extent(inner))
        varying = (x for x in self.nest.subexpressions if inner in x.loops)
        operations = sum(x.op.function.cost for x in varying if isinstance(x.op, Pointwise))
        return tile if tile >= ALIGNMENT and operations >= WORTH_STAGING * updates else 0

    def plain(self, independent: Index) -> Nest:
        """An ordinary nest, in which only the *independent* loops may run in parallel."""
        (update,) = self.updates
        ordered = tuple(each for each in self.nest.loops if each not in independent)
        return replace(self.nest, assignments=(self._applied(update),), ordered=ordered)

    def serial(self) -> Tasks:
        return Tasks((), self._loops(self._at(self.target, ix.fixed(0)), whole_loop))

    def with_copies(self, split: Split) -> tuple[Nest, Tasks, Nest]:
        """Three passes: clear a copy of the target for each block, update those, combine them."""
        assert self.combine is not None
        size, dtype, loops = self.target.size, self.target.dtype, self.nest.loops
        stride = round_up(size, ALIGNMENT)
        copies = Buffer(split.blocks * stride, dtype)
        every = ix.loop("i0", 0, copies.size)
        clear = Nest((every,), (Assign(load(copies, every), neutral(self.combine, dtype)),))

        long = (each for each in loops if ix.extent(each) >= 4 * split.blocks)
        shared = next(long, max(loops, key=ix.extent))

        def loop(variable: Expr, body: Body) -> For:
            return split.block(variable, body) if variable is shared else whole_loop(variable, body)

        body = self._loops(self._at(copies, ix.affine([(split.part, stride)])), loop)

        place, copy = ix.loop("i0", 0, size), ix.loop("r0", 0, split.blocks)
        element = load(copies, ix.affine([(copy, stride), (place, 1)]))
        merged = self._applied(
            Update(place, Expr(Reduction(self.combine, (copy,)), [element], dtype))
        )
        return clear, Tasks((), body, split.part), Nest((place,), (merged,))

    def in_buckets(self, split: Split, own_offsets: bool = False) -> list[Tasks]:
        """A counting sort into as many buckets as there are blocks, and then the updates.

        The five passes count each block's updates for each bucket, sum those counts over the
        blocks, find the start of each bucket, file the updates, and apply them. With *own_offsets*,
        each bucket finds its own start, so that no pass is serial.
        """
        count, block, loops = self.count, split.part, self.nest.loops
        width = ceil_div(self.target.size, split.blocks)
        bucket = ix.loop("bucket", 0, split.blocks)
        point = ix.loop("update", 0, ix.iterations(loops))
        tallies, starts = Buffer(split.blocks**2, INT64), Buffer(split.blocks + 1, INT64)
        addresses, values = Buffer(count, INT64), Buffer(count, self.target.dtype)
        total, held, slot = (private_scalar(INT64) for _ in range(3))

        def tally(number: Expr) -> Expr:
            return load(tallies, ix.affine([(block, split.blocks), (number, 1)]))

        def bucket_of(update: Update) -> Expr:
            return Expr(Quotient(width), [update.address], INT64)

        def add(element: Expr, amount: Expr) -> Assign:
            return Assign(element, call(FUNCTIONS["add"], element, amount))

        def counted(update: Update) -> Body:
            return [add(tally(bucket_of(update)), ix.fixed(1))]

        def filed(update: Update) -> Body:
            own, at = bucket_of(update), ix.lookup(slot, count, True)
            return [
                Assign(slot, call(FUNCTIONS["add"], load(starts, own), tally(own))),
                Assign(load(addresses, at), update.address),
                Assign(load(values, at), update.value),
                *counted(update),
            ]

        def own_updates(action: Callable[[Update], Body]) -> Statement:
            return split.block(point, unravel(point, loops, self._each(action)))

        def exclusive_sums(variable: Expr, element: Expr) -> Body:
            steps = [Assign(held, element), Assign(element, total), add(total, held)]
            return [Assign(total, ix.fixed(0)), whole_loop(variable, steps)]

        clear = whole_loop(bucket, [Assign(tally(bucket), ix.fixed(0))])
        lengths = Buffer(split.blocks, INT64) if own_offsets else starts
        sizes = [*exclusive_sums(block, tally(bucket)), Assign(load(lengths, bucket), total)]
        end = Assign(load(starts, ix.fixed(split.blocks)), total)
        offsets = Tasks((), [*exclusive_sums(bucket, load(starts, bucket)), end])
        if own_offsets:
            edge = ix.loop("edge", 0, starts.size)
            earlier = For(bucket, ix.fixed(0), edge, (add(total, load(lengths, bucket)),))
            sums: Body = [Assign(total, ix.fixed(0)), earlier, Assign(load(starts, edge), total)]
            offsets = Tasks((), sums, edge)
        turn = ix.loop("turn", 0, count)
        first, last = (
            ix.lookup(load(starts, ix.shifted(bucket, k)), count + 1, True) for k in range(2)
        )
        address = ix.lookup(load(addresses, turn), self.target.size, True)
        applied = For(turn, first, last, (self._applied(Update(address, load(values, turn))),))
        return [
            Tasks((), [clear, own_updates(counted)], block),
            Tasks((), sizes, bucket),
            offsets,
            Tasks((), [own_updates(filed)], block),
            Tasks((), [applied], bucket),
        ]

    def _applied(self, update: Update, target: Buffer | None = None) -> Assign:
        element = load(target or self.target, update.address)
        return Assign(
            element, call(self.combine, element, update.value) if self.combine else update.value
        )

    def _at(self, target: Buffer, offset: Expr) -> Callable[[Update], Body]:
        """The action that applies an update to *target*, at its address plus *offset*."""

        def action(update: Update) -> Body:
            moved = update._replace(address=ix.affine([(offset, 1), (update.address, 1)]))
            return [self._applied(moved, target)]

        return action

    def _loops(self, action: Callable[[Update], Body], loop: Callable[[Expr, Body], For]) -> Body:
        """*action* for each update, inside a *loop* over each variable."""
        *outer, inner = self.nest.loops
        body: Body = [loop(inner, self._each(action))]
        if self.vectorize and (tile := self.tile):
            whole = loop(inner, ())
            number = ix.loop("tile", 0, ceil_div(ix.extent(inner), tile))
            length = ix.affine([(whole.stop, 1), (whole.start, -1)])
            tiles = Expr(Quotient(tile), [ix.clamp(ix.shifted(length, tile - 1), 0, 2**62)], INT64)
            first = ix.affine([(whole.start, 1), (number, tile)])
            last = call(FUNCTIONS["minimum"], ix.shifted(first, tile), whole.stop)
            computed, actions = self._staged(action, tile, ix.affine([(inner, 1), (first, -1)]))
            trips = For(inner, first, ix.lookup(last, ix.extent(inner) + 1, True), tuple(computed))
            steps = (*self.vectorize(trips), replace(trips, body=tuple(actions), scalar=True))
            body = [For(number, ix.fixed(0), tiles, steps)]
        for variable in reversed(outer):
            body = [loop(variable, body)]
        return body

    def _each(self, action: Callable[[Update], Body]) -> Body:
        """*action* for each update. Several are all computed first, so that they share work."""
        if len(self.updates) == 1:
            return action(self.updates[0])
        computed, actions = self._staged(action, 1, ix.fixed(0))
        return [*computed, *actions]

    def _staged(self, action: Callable[[Update], Body], size: int, at: Expr) -> tuple[Body, Body]:
        """Statements that stage the updates in private arrays, and those that then act on them."""
        computed: list[Statement] = []
        actions: list[Statement] = []
        for update in self.updates:
            address, value = (load(Buffer(size, x.dtype, "private"), at) for x in update)
            computed += map(Assign, (address, value), update)
            actions += action(Update(ix.lookup(address, self.target.size, True), value))
        return computed, actions


def _is_digit(variable: Expr, address: Expr) -> bool:
    """Whether *address* determines *variable*, whatever else it depends on."""
    terms = dict(ix.terms_of(address)[0])
    step = abs(terms.pop(variable, 0))
    if not step or any(variable in atom.loops for atom in terms):
        return False
    period = step * ix.extent(variable)
    return ix.extent(ix.affine((atom, c) for atom, c in terms.items() if c % period)) <= step
