"""Scalar expansion: what each primitive computes for one element of its result.

A rule takes a node and an index, and gives a scalar expression in elements of the node's inputs.
Fusion is the repeated use of these rules::

    roll(x, 1) at i
    # becomes
    x at (i - 1) % n
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from arrayctx.core.dtypes import COMPLEX128, FLOAT64
from arrayctx.core.shapes import Shape
from arrayctx.graph import (
    Concatenate,
    Constant,
    DynamicSlice,
    Einsum,
    Gather,
    Iota,
    Node,
    Pointwise,
    Reduce,
    Reshape,
    Roll,
    Update,
    View,
)
from arrayctx.graph.inference import folded_shape, summed_labels
from arrayctx.graph.primitives import filled
from arrayctx.graph.tables import RuleTable
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Reduction, call, convert, number
from arrayctx.loopir.index import Index
from arrayctx.ops import COPY, FUNCTIONS, Function
from arrayctx.schedule.options import ScheduleOptions

#: Gives an input's element at an index. The last argument holds the loops of the reduction that
#: asks.
Reader: TypeAlias = Callable[[Node, Index, Index], Expr]

#: The element of a node at an index. Primitives that must be stored are in :mod:`.stores` instead.
EXPAND: RuleTable[[Node, Index, Reader, ScheduleOptions], Expr] = RuleTable("its expansion")

#: A reduction of at most this many terms is written out, and then fuses as pointwise code does.
UNROLLED_TERMS = 4
#: Longer single-precision sums, and contractions, accumulate in double precision.
SINGLE_PRECISION_TERMS = {Reduce: 128, Einsum: 4096}


class Part(NamedTuple):
    """An input of a concatenation, and where it lies in the result."""

    node: Node
    start: int
    stop: int


def expand(node: Node, index: Index, read: Reader, options: ScheduleOptions) -> Expr:
    """The element of *node* at *index*, in terms of elements of its inputs."""
    return EXPAND[node.op](node.op, node, index, read, options)


def needs_loop(node: Node, options: ScheduleOptions) -> bool:
    """Whether each element of *node* takes a loop to compute."""
    return math.prod(folded_shape(node)) > (1 if options.any_size else UNROLLED_TERMS)


def parts_of(node: Node, axis: int) -> list[Part]:
    """The inputs of the concatenation *node*."""
    stops = itertools.accumulate(part.shape[axis] for part in node.inputs)
    return [Part(x, stop - x.shape[axis], stop) for x, stop in zip(node.inputs, stops, strict=True)]


def reachable_parts(node: Node, axis: int, index: Index) -> list[Part]:
    """The inputs of the concatenation *node* in which *index* may lie."""
    low, high = ix.bounds(index[axis])
    return [part for part in parts_of(node, axis) if part.start <= high and low < part.stop]


def replaced(index: Index, axis: int, value: Expr) -> Index:
    """*index* with another *value* on one axis."""
    return (*index[:axis], value, *index[axis + 1 :])


def window(
    whole: Shape,
    starts: Sequence[int | None],
    computed: Sequence[Expr],
    steps: Sequence[int],
    shape: Shape,
    index: Index,
) -> Index:
    """Where element *index* of a window lies. Each start that is None is one of *computed*."""
    found = []
    for length, start, step, size, i in zip(
        whole, filled(starts, computed), steps, shape, index, strict=True
    ):
        room = length - step * (size - 1)
        first = ix.lookup(start, room, False) if isinstance(start, Expr) else ix.fixed(start)
        found.append(ix.affine([(first, 1), (i, step)]))
    return tuple(found)


@EXPAND.rule(Constant)
def _constant(
    op: Constant, node: Node, index: Index, read: Reader, options: ScheduleOptions
) -> Expr:
    return number(op.value, node.dtype)


@EXPAND.rule(Iota)
def _iota(op: Iota, node: Node, index: Index, read: Reader, options: ScheduleOptions) -> Expr:
    return index[0]


@EXPAND.rule(Pointwise)
def _pointwise(
    op: Pointwise, node: Node, index: Index, read: Reader, options: ScheduleOptions
) -> Expr:
    args = [read(x, _broadcast(index, node.shape, x), ()) for x in node.inputs]
    return args[0] if op.function is COPY else call(op.function, *args, dtype=node.dtype)


@EXPAND.rule(View)
def _view(op: View, node: Node, index: Index, read: Reader, options: ScheduleOptions) -> Expr:
    rows = zip(op.offsets, op.steps, strict=True)
    source = [ix.affine(zip(index, row, strict=True), offset) for offset, row in rows]
    return read(node.inputs[0], tuple(source), ())


@EXPAND.rule(Reshape)
def _reshape(op: Reshape, node: Node, index: Index, read: Reader, options: ScheduleOptions) -> Expr:
    (x,) = node.inputs
    return read(x, ix.unravel(ix.linear(index, node.shape), x.shape), ())


@EXPAND.rule(Roll)
def _roll(op: Roll, node: Node, index: Index, read: Reader, options: ScheduleOptions) -> Expr:
    wrapped = ix.divide(ix.shifted(index[op.axis], -op.shift), node.shape[op.axis])[1]
    return read(node.inputs[0], replaced(index, op.axis, wrapped), ())


@EXPAND.rule(Concatenate)
def _concatenate(
    op: Concatenate, node: Node, index: Index, read: Reader, options: ScheduleOptions
) -> Expr:
    """Reads every part at a clamped index and selects one, so that the loop has no branch."""
    axis = op.axis

    def element(part: Part) -> Expr:
        own = ix.clamp(ix.shifted(index[axis], -part.start), 0, part.stop - part.start - 1)
        return read(part.node, replaced(index, axis, own), ())

    *earlier, last = reachable_parts(node, axis, index)
    value = element(last)
    for part in reversed(earlier):
        value = ix.select(ix.below(index[axis], part.stop), element(part), value)
    return value


@EXPAND.rule(Update)
def _update(op: Update, node: Node, index: Index, read: Reader, options: ScheduleOptions) -> Expr:
    """Reads the patch at a clamped index and selects it or the base."""
    base, patch = node.inputs
    own: list[Expr] = []
    tests: list[tuple[Expr, bool]] = []  # Each with the outcome that it has inside the patch.
    for i, start, step, length in zip(index, op.starts, op.steps, patch.shape, strict=True):
        last = (length - 1) * step
        position, between = ix.divide(ix.shifted(i, -start), step)
        if between.loops:  # Index-set splitting finds a clamp only if it precedes the division.
            position, between = ix.divide(ix.clamp(ix.shifted(i, -start), 0, last), step)
        own.append(ix.clamp(position, 0, length - 1))
        tests += [(ix.below(i, start), False), (ix.below(i, start + last + 1), True)]
        tests.append((ix.below(between, 1), True))
    if any(isinstance(test.op, Constant) and test.op.value != inside for test, inside in tests):
        return read(base, index, ())
    value = read(patch, tuple(own), ())
    for test, inside in tests:
        if not isinstance(test.op, Constant):
            old = read(base, index, ())
            value = ix.select(test, value, old) if inside else ix.select(test, old, value)
    return value


@EXPAND.rule(DynamicSlice)
def _dynamic_slice(
    op: DynamicSlice, node: Node, index: Index, read: Reader, options: ScheduleOptions
) -> Expr:
    x, *starts = node.inputs
    computed = [read(each, (), ()) for each in starts]
    return read(x, window(x.shape, op.starts, computed, [1] * x.ndim, node.shape, index), ())


@EXPAND.rule(Gather)
def _gather(op: Gather, node: Node, index: Index, read: Reader, options: ScheduleOptions) -> Expr:
    source, *tables = node.inputs
    split = node.ndim - (source.ndim - len(tables))
    found = [
        ix.lookup(
            read(table, _broadcast(index[:split], node.shape[:split], table), ()), n, op.in_bounds
        )
        for table, n in zip(tables, source.shape, strict=False)
    ]
    return read(source, (*found, *index[split:]), ())


@EXPAND.rule(Reduce)
def _reduce(op: Reduce, node: Node, index: Index, read: Reader, options: ScheduleOptions) -> Expr:
    (x,) = node.inputs

    def term(reduced: Index, loops: Index) -> Expr:
        inner, outer = iter(reduced), iter(index)
        return read(x, tuple(next(inner if k in op.axes else outer) for k in range(x.ndim)), loops)

    return _reduction(node, op.function, term, options)


@EXPAND.rule(Einsum)
def _einsum(op: Einsum, node: Node, index: Index, read: Reader, options: ScheduleOptions) -> Expr:
    labels_in_order = [*op.output, *summed_labels(op, node.inputs)]

    def term(reduced: Index, loops: Index) -> Expr:
        at = dict(zip(labels_in_order, [*index, *reduced], strict=True))
        factors = [
            read(x, tuple(at[label] for label in labels), loops)
            for x, labels in zip(node.inputs, op.operands, strict=True)
        ]
        return functools.reduce(functools.partial(call, FUNCTIONS["multiply"]), factors)

    return _reduction(node, FUNCTIONS["add"], term, options)


def _broadcast(index: Index, shape: Shape, operand: Node) -> Index:
    if operand.shape == shape:
        return index
    own = index[len(shape) - operand.ndim :]
    return tuple(ix.fixed(0) if n == 1 else i for i, n in zip(own, operand.shape, strict=True))


def _reduction(
    node: Node, function: Function, term: Callable[[Index, Index], Expr], options: ScheduleOptions
) -> Expr:
    shape = folded_shape(node)
    if not needs_loop(node, options):
        terms = [term(tuple(map(ix.fixed, at)), ()) for at in itertools.product(*map(range, shape))]
        return functools.reduce(functools.partial(call, function), terms)
    loops = ix.loops_over("r", shape)
    body = term(ix.spread(loops, shape), loops)
    long = options.any_size or math.prod(shape) > SINGLE_PRECISION_TERMS[type(node.op)]
    if long and options.has_float64 and function.name == "add" and node.dtype.kind in "fc":
        body = convert(body, FLOAT64 if node.dtype.kind == "f" else COMPLEX128)
    reduction = Reduction(function, loops, contracts=isinstance(node.op, Einsum))
    return convert(Expr(reduction, [body], body.dtype), node.dtype)
