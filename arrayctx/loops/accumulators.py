"""Gives a long reduction several vectors of accumulators, so that no step waits for the last.

A C compiler uses one vector at most, and none for a maximum that must notice NaN::

    for i: total += x[i]
    # becomes
    for block: for lane: a[lane] += x[8 * block + lane]; b[lane] += x[8 * block + 4 + lane]
    for lane: total += a[lane] + b[lane]
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arrayctx.core.dtypes import DType, integer_range
from arrayctx.graph import Pointwise
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import (
    Buffer,
    Expr,
    call,
    convert,
    load,
    number,
    operation_cost,
    subexpressions,
)
from arrayctx.loopir.intrinsics import ADD_ANY_ORDER, MULTIPLY_ADD, RANKS
from arrayctx.loopir.kernel import Assign, Body, For, Statement, expressions, substitute
from arrayctx.loops.vectorizing import has_irregular_index, lanes_for
from arrayctx.ops import CAST, FUNCTIONS, Function, identity_element
from arrayctx.util.integers import ceil_div

#: This many vectors of accumulators hide the latency of a step.
VECTORS = 4
#: A step that costs more than this, in additions, hides its own latency.
LIGHT_STEP = 12
#: A loop must fill the accumulators this often to repay combining them.
MIN_BLOCKS = 16

_ADD = FUNCTIONS["add"]
#: For each function that reduces booleans, the one that does the same on integer masks.
_BITWISE = {
    **dict.fromkeys(("add", "maximum"), FUNCTIONS["bitwise_or"]),
    **dict.fromkeys(("multiply", "minimum"), FUNCTIONS["bitwise_and"]),
}


class _Total(NamedTuple):
    """A scalar accumulator, and how to compute it with a partial accumulator in each lane."""

    element: Expr
    #: Combines two accumulators.
    function: Function
    #: The function of a lane's step, and its arguments, among which *element* stands for the lane.
    step: Function
    args: tuple[Expr, ...]
    #: Converts a lane to the dtype of the scalar accumulator, if the two differ.
    conversion: Function | None = None

    @classmethod
    def of(cls, step: Assign, lane_bytes: int, terms: int) -> _Total:
        """The accumulator that *step* updates. *terms* bounds the terms at one lane position."""
        op = step.value.op
        assert isinstance(op, Pointwise)
        element, function, args = step.target, op.function, step.value.args
        if (ranking := RANKS.get(function.name)) and args[1].op == Pointwise(ranking):
            return cls(element, function, function, (element, *args[1].args), ranking)
        if element.dtype.kind == "b":  # A comparison's mask is as wide as what it compares.
            mask = convert(args[1], np.dtype(f"u{lane_bytes}"))
            return cls(element, function, _BITWISE[function.name], (element, mask), CAST)
        if function in (ADD_ANY_ORDER, _ADD) and (narrow := _narrowed(args[1], terms)):
            return cls(element, _ADD, _ADD, (element, narrow), CAST)
        is_sum = function in (ADD_ANY_ORDER, MULTIPLY_ADD)
        return cls(element, _ADD if is_sum else function, function, args)

    @property
    def dtype(self) -> DType:
        """The dtype of a lane."""
        return self.args[-1].dtype

    @property
    def identity(self) -> Expr:
        dtype = self.element.dtype if self.conversion is CAST else self.dtype
        return number(identity_element(self.function, dtype), self.dtype)

    def taking(self, lanes: Sequence[Expr]) -> Assign:
        """The assignment that combines *lanes* into the scalar accumulator."""
        function = self.step if self.conversion else self.function
        value = functools.reduce(functools.partial(call, function), lanes)
        if self.conversion:
            value = call(self.conversion, value, dtype=self.element.dtype)
        return Assign(self.element, call(self.function, self.element, value))


def _narrowed(term: Expr, count: int) -> Expr | None:
    """The widened integer *term* in a narrower dtype, if that can hold *count* such terms."""
    source = term
    while source.op == Pointwise(CAST) and np.can_cast(source.args[0].dtype, source.dtype):
        (source,) = source.args
    if source.dtype.kind not in "biu" or source.dtype.itemsize > 2:
        return None
    extreme = max(integer_range(source.dtype), key=abs)
    dtype = np.promote_types(np.min_scalar_type(count * extreme), source.dtype)
    return convert(source, dtype) if dtype.itemsize < term.dtype.itemsize else None


def with_vector_accumulators(body: Body, vector_bytes: int) -> Body:
    """The reduction loops in *body*, with an accumulator for each lane where that pays."""
    before: list[Statement] = []
    after: list[Statement] = []

    def visit(statements: Body, runs: int) -> Iterator[Statement]:
        for each in statements:
            if not isinstance(each, For):
                yield each
            elif not all(isinstance(x, Assign) for x in each.body):
                yield replace(each, body=tuple(visit(each.body, runs * ix.extent(each.variable))))
            elif parts := _in_lanes(each, runs, vector_bytes):
                before.append(parts[0])
                yield from parts[1:-1]
                after.append(parts[-1])
            else:
                yield each

    inside = list(visit(body, 1) if vector_bytes else body)
    return [*before, *inside, *after]


def _in_lanes(loop: For, runs: int, vector_bytes: int) -> list[For]:
    """The loops in place of *loop*, which is entered *runs* times, or [] if they would not pay.

    The four loops clear the lanes, run the whole blocks, run the remaining iterations, and combine
    the lanes.
    """
    variable, assigned = loop.variable, [each for each in loop.body if isinstance(each, Assign)]
    lanes = lanes_for(variable, assigned, vector_bytes)
    if not lanes or loop.scalar or has_irregular_index(variable, assigned):
        return []
    reducing = (each for each in assigned if variable not in each.target.loops)
    lane_bytes, terms = min(vector_bytes // lanes, 8), runs * ix.extent(variable) // lanes
    if not (totals := [_Total.of(each, lane_bytes, terms) for each in reducing]):
        return []
    vectors = sum(ceil_div(lanes * each.dtype.itemsize, vector_bytes) for each in totals)
    cost = sum(map(operation_cost, subexpressions(expressions(assigned))))
    copies = max(VECTORS // vectors, 1)
    is_better = copies > 1 or any(each.conversion for each in totals)
    width = copies * lanes
    if not is_better or cost > LIGHT_STEP * len(totals) or ix.extent(variable) < MIN_BLOCKS * width:
        return []

    lane, block = ix.loop("lane", 0, lanes), ix.loop("lanes", 0, ix.extent(variable) // width + 1)
    length = ix.affine([(loop.stop, 1), (loop.start, -1)])
    blocks = ix.divide(ix.clamp(length, 0, ix.extent(variable)), width)[0]
    stores = [each for each in assigned if variable in each.target.loops]
    clear, steps = list[Statement](), list[Statement]()
    elements: list[list[Expr]] = [[] for _ in totals]
    for copy in range(copies):
        own = []
        for total, its_elements in zip(totals, elements, strict=True):
            element = load(Buffer(lanes, total.dtype, "private"), lane)
            clear.append(Assign(element, total.identity))
            args = (element if x is total.element else x for x in total.args)
            own.append(Assign(element, call(total.step, *args)))
            its_elements.append(element)
        iteration = ix.affine([(loop.start, 1), (block, width), (lane, 1)], copy * lanes)
        steps += substitute([*own, *stores], {variable: iteration})

    def over_lanes(body: Body) -> For:
        return For(lane, ix.fixed(0), ix.fixed(lanes), tuple(body), lanes=lanes)

    rest = ix.affine([(loop.start, 1), (blocks, width)])
    return [
        over_lanes(clear),
        For(block, ix.fixed(0), blocks, (over_lanes(steps),)),
        replace(loop, start=rest, scalar=True),
        replace(over_lanes(list(map(_Total.taking, totals, elements))), lanes=0),
    ]
