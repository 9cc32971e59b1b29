"""Register blocking for einsums that multiply the rows of one operand by scalars from the other.

For a block of results, the scalars are first *staged*: computed into private memory, with whatever
gathers and arithmetic were fused into them. A micro-kernel then keeps a dozen vectors of sums in
registers, so that each vector and each scalar that it loads serves several multiplications.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from arrayctx.core.dtypes import DType
from arrayctx.graph import Pointwise
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, Load, Reduction, call, load, number, vector_of
from arrayctx.loopir.index import Index
from arrayctx.loopir.intrinsics import MULTIPLY_ADD
from arrayctx.loopir.kernel import (
    Assign,
    Body,
    For,
    Nest,
    Statement,
    new_array_element,
    private_scalar,
    substitute,
)
from arrayctx.loops.transforms import whole_loop
from arrayctx.ops import FUNCTIONS
from arrayctx.rewrite.layouts import SMALL_MATRIX
from arrayctx.util.integers import ceil_div, floor_power_of_two, round_up

#: How many of the sixteen vector registers hold sums.
ACCUMULATORS = 12
#: A longer row is cut into tiles of a few vectors.
MAX_WHOLE_ROW = 64
#: The most private memory for the scalars of one block.
MAX_STAGED_BYTES = 1 << 18

#: Puts statements inside loops over the given variables.
Nester = Callable[[Index, Body], Body]


class Product(NamedTuple):
    """A reduction that sums ``matrix * scalar``. Only *matrix* varies along the row."""

    reduction: Expr
    loops: Index
    matrix: Expr
    scalar: Expr


def products_of(nest: Nest) -> list[Product]:
    """The reductions of *nest* that suit this schedule."""
    if not nest.loops or any(each.inner for each in nest.assignments):
        return []
    found = []
    for reduction in nest.reductions:
        assert isinstance(reduction.op, Reduction)
        row, (term,) = nest.loops[-1], reduction.args
        if (
            reduction.op.contracts
            and term.op == Pointwise(FUNCTIONS["multiply"])
            and term.dtype.kind == "f"
        ):
            for matrix, scalar in (term.args, term.args[::-1]):
                if row not in scalar.loops and (
                    _runs_along(matrix, row) or _is_small(matrix, row, reduction.op.loops)
                ):
                    found.append(Product(reduction, reduction.op.loops, matrix, scalar))
    found = [each for each in found if each.reduction.dtype == found[0].reduction.dtype]
    return found if _staged_bytes(found) <= MAX_STAGED_BYTES else []


def _runs_along(matrix: Expr, row: Expr) -> bool:
    """Whether *matrix* is a load whose address advances by one with *row*."""
    terms = ix.terms_of(matrix.args[0])[0] if isinstance(matrix.op, Load) else []
    return [term for term in terms if row in term[0].loops] == [(row, 1)]


def _is_small(matrix: Expr, row: Expr, loops: Index) -> bool:
    """Whether *matrix* is the same for all rows, and cheap for each work-item to copy."""
    return row in matrix.loops <= {row, *loops} and ix.iterations([row, *loops]) <= SMALL_MATRIX


def _staged_bytes(products: Sequence[Product]) -> int:
    return sum(ix.iterations(each.loops) * each.reduction.dtype.itemsize for each in products)


@dataclass
class _Stage:
    """Staged scalars. The buffer has a row for each of *scalars* and each member of the block."""

    loops: Index
    scalars: tuple[Expr, ...]
    buffer: Buffer


class BlockedContraction:
    """The statements for one block of a nest, and the :attr:`outer` loops that run over blocks.

    The nest's last loop runs along a *row* of results. A block has consecutive rows, its *members*,
    which multiply the same matrices. A long row is cut into *tiles*.
    """

    def __init__(
        self, nest: Nest, products: Sequence[Product], vector_bytes: int, nested: Nester
    ) -> None:
        *outer, self._row = nest.loops
        self._nest, self._nested = nest, nested
        #: What each work-item does before its first block.
        self.prologue: list[Statement] = []
        self._copies: dict[tuple[Index, Expr], Expr] = {}
        self._products = list(map(self._with_contiguous_rows, products))
        self._dtype: DType = products[0].reduction.dtype
        length = ix.extent(self._row)
        self._lanes = min(vector_bytes // self._dtype.itemsize, floor_power_of_two(length))
        self._width = length if length <= MAX_WHOLE_ROW else ACCUMULATORS // 4 * self._lanes

        # Results along the next loop share the matrices, unless those vary with it.
        self.block, self._member, self.members = 1, ix.fixed(0), None
        if outer and not any(outer[-1] in each.matrix.loops for each in products):
            fitting = [n for n in (4, 8, 16, 32) if n * _staged_bytes(products) <= MAX_STAGED_BYTES]
            # Each member is one more row to write at a time, which only a long sum repays.
            terms = sum(ix.iterations(each.loops) for each in products)
            fitting = [n for n in fitting if n <= max(terms // 2, 8)]
            self.block = (
                max(fitting, default=1) if self._width < length else min(fitting, default=1)
            )
        if self.block > 1:
            across, count = outer[-1], ix.extent(outer[-1])
            self.block = min(self.block, round_up(count, 4))
            outer[-1] = ix.loop("block", 0, ceil_div(count, self.block))
            first = ix.affine([(outer[-1], self.block)])
            self.members = For(across, first, ix.clamp(ix.shifted(first, self.block), 0, count), ())
            self._member = ix.affine([(across, 1), (first, -1)])
        self.outer: Index = tuple(outer)
        #: The loop over the tiles of a row, inside the outer ones.
        self.tile = ix.loop("tile", 0, ceil_div(length, self._width))

    def body(
        self,
        finish: Callable[[Nest], Body],
        along_row: Callable[[For], Body],
        over_tiles: Callable[[Body], For],
    ) -> list[Statement]:
        """The statements for one block.

        *finish* computes one result from its sums, *along_row* arranges the loop around that, and
        *over_tiles* makes the loop over the tiles of a row.
        """
        length, width = ix.extent(self._row), self._width
        own = ix.affine([(self.tile, width)]) if width < length else ix.fixed(0)
        start = ix.clamp(own, 0, length - width)  # The last tile overlaps the one before.

        by_matrix: dict[tuple[Index, Expr], list[Product]] = {}
        for each in self._products:
            by_matrix.setdefault((each.loops, each.matrix), []).append(each)
        stages: dict[tuple[Index, tuple[Expr, ...]], _Stage] = {}
        multiply: list[Statement] = []
        totals: dict[Expr, Expr] = {}
        for (loops, matrix), products in by_matrix.items():
            scalars = tuple(each.scalar for each in products)
            rows = len(scalars) * self.block
            staged = Buffer(max(rows * ix.iterations(loops), 2), self._dtype, "private")
            stage = stages.setdefault((loops, scalars), _Stage(loops, scalars, staged))
            sums = Buffer(rows * width, self._dtype, "private")
            multiply += self._multiply(matrix, stage, sums, start)
            for k, each in enumerate(products):
                place = [(self._member, width), (self._row, 1), (start, -1)]
                totals[each.reduction] = load(sums, ix.affine(place, k * self.block * width))

        rest = substitute(self._nest.assignments, totals)
        stop = ix.clamp(ix.shifted(own, width), 0, length)
        multiply += self._for_members(
            along_row(For(self._row, own, stop, tuple(finish(Nest((), rest)))))
        )
        return [
            *self._stage(list(stages.values())),
            *([over_tiles(multiply)] if width < length else multiply),
        ]

    def _with_contiguous_rows(self, product: Product) -> Product:
        """*product*, on a private copy of its matrix if that is not contiguous along the row."""
        if _runs_along(product.matrix, self._row):
            return product
        loops = (*product.loops, self._row)
        if (loops, product.matrix) not in self._copies:
            element = new_array_element(loops, product.matrix.dtype, "private")
            self._copies[loops, product.matrix] = element
            self.prologue += self._nested(loops, [Assign(element, product.matrix)])
        return product._replace(matrix=self._copies[loops, product.matrix])

    def _for_members(self, body: Body) -> Body:
        return [replace(self.members, body=tuple(body))] if self.members else body

    def _stage(self, stages: Sequence[_Stage]) -> Body:
        """Computes the scalars. Those with the same loops go together, as they often share work."""
        assignments: dict[Index, list[Assign]] = {}
        for stage in stages:
            for k, scalar in enumerate(stage.scalars):
                element = _staged(stage, ix.shifted(self._member, k * self.block))
                assignments.setdefault(stage.loops, []).append(Assign(element, scalar))
        return self._for_members([s for each in assignments.items() for s in self._nested(*each)])

    def _multiply(self, matrix: Expr, stage: _Stage, sums: Buffer, start: Expr) -> list[Statement]:
        """The micro-kernel, which fills *sums* for the tile that begins at *start*."""
        lanes, width, rows = self._lanes, self._width, len(stage.scalars) * self.block
        vector = vector_of(self._dtype, lanes)
        offsets = [min(at, width - lanes) for at in range(0, width, lanes)]
        columns = {
            at: ix.substitute([matrix], {self._row: ix.shifted(start, at)})[0] for at in offsets
        }
        columns = {at: Expr(each.op, each.args, vector) for at, each in columns.items()}
        body: list[Statement] = []
        if self.block > 4:
            columns, body = self._packed(columns, stage.loops)

        height = 2 if ACCUMULATORS // 4 < len(offsets) <= ACCUMULATORS // 2 else 4
        height = next(n for n in (height, 3, 2, 1) if rows % n == 0)
        group = ix.loop("rows", 0, rows // height)
        zeros = number(0, vector)
        for first in range(0, len(offsets), ACCUMULATORS // height):
            begin, steps, end = [], [], []
            for k, at in itertools.product(
                range(height), offsets[first : first + ACCUMULATORS // height]
            ):
                row, total = ix.affine([(group, height)], k), private_scalar(vector)
                begin.append(Assign(total, zeros))
                steps.append(
                    Assign(total, call(MULTIPLY_ADD, columns[at], _staged(stage, row), total))
                )
                end.append(Assign(Expr(Load(sums), [ix.affine([(row, width)], at)], vector), total))
            body.append(whole_loop(group, [*begin, *self._nested(stage.loops, steps), *end]))
        return body

    def _packed(
        self, columns: dict[int, Expr], loops: Index
    ) -> tuple[dict[int, Expr], list[Statement]]:
        """Packs a tile of a large matrix into a contiguous panel, which suits the cache.

        The result is the *columns* as loads from the panel, and the statements that fill it.
        """
        panel = Buffer(ix.iterations(loops) * self._width, self._dtype, "private")
        packed = {
            at: Expr(Load(panel), [ix.affine([(ix.position(loops), self._width)], at)], each.dtype)
            for at, each in columns.items()
        }
        return packed, [*self._nested(loops, [Assign(packed[at], columns[at]) for at in columns])]


def _staged(stage: _Stage, row: Expr) -> Expr:
    return load(
        stage.buffer, ix.affine([(row, ix.iterations(stage.loops)), (ix.position(stage.loops), 1)])
    )
