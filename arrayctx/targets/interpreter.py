"""Evaluates a graph one node at a time, with NumPy or a library that looks like it.

This defines what each primitive means. :data:`EVALUATE` has a rule for each, and the rules call the
methods of an :class:`Interpreter` wherever libraries differ.
"""

from __future__ import annotations

import math
import string
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TypeAlias, cast

import numpy as np

from arrayctx.core.dtypes import INT64, HostArray
from arrayctx.core.shapes import Shape
from arrayctx.graph import (
    Call,
    Checked,
    Concatenate,
    Constant,
    Cumulative,
    Data,
    DynamicSlice,
    DynamicUpdate,
    Einsum,
    Gather,
    Graph,
    Input,
    Iota,
    Loop,
    Node,
    Pointwise,
    Reduce,
    Reshape,
    Result,
    Roll,
    Scatter,
    SegmentSum,
    Switch,
    Update,
    View,
)
from arrayctx.graph.bodies import Body
from arrayctx.graph.primitives import Callee, StopGradient, filled
from arrayctx.graph.tables import RuleTable
from arrayctx.ops import CAST, Function

_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
#: For an einsum of at most this many terms, choosing an order takes longer than the sums.
_SMALL_EINSUM = 1 << 14

Values: TypeAlias = Sequence[HostArray]
Starts: TypeAlias = Sequence[int | HostArray]

#: The value of a node, or all its results, given the values of its inputs.
EVALUATE: RuleTable[[Interpreter, Node, Values], object]
EVALUATE = RuleTable("its evaluation")


class Interpreter:
    """The NumPy interpreter. The JAX target overrides the methods in which JAX differs."""

    xp: ModuleType = np

    def run(self, graph: Graph, inputs: Mapping[Node, HostArray] | None = None) -> list[HostArray]:
        """The outputs of *graph*. They may share memory with each other and with the inputs."""
        values = dict(inputs or {})
        results: dict[Node, Values] = {}
        last_reader = {x: node for node in graph.nodes for x in node.inputs}
        outputs = set(graph.outputs)
        with np.errstate(all="ignore"):
            for node in graph.nodes:
                if isinstance(node.op, Result):
                    values[node] = results[node.inputs[0]][node.op.position]
                elif node.op.has_several_results:
                    args = [values[x] for x in node.inputs]
                    results[node] = self.results(node, args)
                elif node not in values:
                    args = [values[x] for x in node.inputs]
                    values[node] = self.xp.asarray(self.node(node, args))
                for x in node.inputs:
                    if last_reader[x] is node and x not in outputs:
                        values.pop(x, None)
        return [values[node] for node in graph.outputs]

    def node(self, node: Node, args: Sequence[HostArray]) -> object:
        """The value of *node*, given those of its inputs."""
        return EVALUATE[node.op](node.op, self, node, args)

    def results(self, node: Node, args: Values) -> Values:
        """All results of a call, a loop or a branch, given the values of its inputs."""
        return cast(Values, EVALUATE[node.op](node.op, self, node, args))

    def call(self, callee: Callee, operands: Sequence[HostArray]) -> Sequence[HostArray]:
        return callee.on_host(*operands)

    def pointwise(self, function: Function, args: Sequence[HostArray]) -> object:
        return function.numpy(*args)

    def update(self, base: HostArray, region: tuple[slice, ...], patch: HostArray) -> object:
        result = base.copy()
        result[region] = patch
        return result

    def dynamic_slice(self, x: HostArray, starts: Starts, shape: Shape) -> object:
        return x[_region(x.shape, starts, [1] * x.ndim, shape)]

    def dynamic_update(
        self, base: HostArray, starts: Starts, steps: Sequence[int], patch: HostArray
    ) -> object:
        return self.update(base, _region(base.shape, starts, steps, patch.shape), patch)

    def loop(self, op: Loop, node: Node, args: Values) -> Values:
        count, carry = int(args[0].item()), args[1 : 1 + op.carries]
        sliced, captured = args[1 + op.carries : op.first_captured], args[op.first_captured :]
        stacked = [np.zeros(spec.shape, spec.dtype) for spec in op.results[op.carries :]]
        for counter in reversed(range(count)) if op.reverse else range(count):
            if op.flag is not None and not carry[op.flag]:
                break
            rows = [each[counter, ...] for each in sliced]
            outputs = self.run_body(op.body, [np.array(counter, INT64), *carry, *rows, *captured])
            carry = outputs[: op.carries]
            for each, row in zip(stacked, outputs[op.carries :], strict=True):
                each[counter] = row
        return [*carry, *stacked]

    def switch(self, op: Switch, args: Values) -> Values:
        return self.run_body(op.branches[int(args[0].item())], args)

    def run_body(self, body: Body, arguments: Values) -> Values:
        return self.run(body, body.bind(arguments))

    def gather(self, source: HostArray, indices: Sequence[HostArray], in_bounds: bool) -> object:
        pairs = zip(indices, source.shape, strict=False)
        return source[tuple(np.clip(i.astype(np.int64), -n, n - 1) for i, n in pairs)]

    def scatter(
        self, op: Scatter, base: HostArray, positions: HostArray, values: HostArray
    ) -> object:
        result, at = base.copy(), positions.astype(np.intp, copy=False).ravel()
        if op.combine is None:
            result[at] = values.ravel()
        else:
            getattr(np, op.combine.name).at(result, at, values.ravel())
        return result

    def reduce(self, function: Function, x: HostArray, axes: tuple[int, ...]) -> object:
        widens = {"dtype": x.dtype} if function.name in ("add", "multiply") else {}
        return getattr(self.xp, _REDUCTIONS[function.name])(x, axes, **widens)

    def cumulative(self, function: Function, x: HostArray, axis: int) -> object:
        return getattr(self.xp, function.name).accumulate(x, axis, dtype=x.dtype)

    def segment_sum(self, terms: HostArray, starts: HostArray) -> object:
        bounds = np.clip(starts.astype(np.intp), 0, len(terms))
        has_terms = bounds[:-1] < bounds[1:]
        sums = np.zeros((len(has_terms), *terms.shape[1:]), terms.dtype)
        sums[has_terms] = np.add.reduceat(terms, bounds[:-1][has_terms], 0, terms.dtype)
        return sums

    def einsum(self, spec: str, args: Sequence[HostArray]) -> object:
        is_large = len(args) > 1 and math.prod(x.size for x in args) > _SMALL_EINSUM
        return self.xp.einsum(spec, *args, optimize=is_large and args[0].dtype.kind in "fc")


@EVALUATE.rule(Input)
def _input(op: Input, on: Interpreter, node: Node, args: Values) -> object:
    raise ValueError(f"{node} has no value")


@EVALUATE.rule(Data)
def _data(op: Data, on: Interpreter, node: Node, args: Values) -> object:
    return op.buffer if isinstance(op.buffer, np.ndarray) else op.read()


@EVALUATE.rule(Constant)
def _constant(op: Constant, on: Interpreter, node: Node, args: Values) -> object:
    return np.array(op.value, node.dtype)


@EVALUATE.rule(Iota)
def _iota(op: Iota, on: Interpreter, node: Node, args: Values) -> object:
    return on.xp.arange(node.size, dtype=node.dtype)


@EVALUATE.rule(Pointwise)
def _pointwise(op: Pointwise, on: Interpreter, node: Node, args: Values) -> object:
    if op.function is CAST:
        return (args[0] != 0) if node.dtype.kind == "b" else args[0].astype(node.dtype)
    return on.pointwise(op.function, args)


@EVALUATE.rule(View)
def _view(op: View, on: Interpreter, node: Node, args: Values) -> object:
    return on.xp.broadcast_to(_sliced(on.xp, op, node, args[0]), node.shape)


@EVALUATE.rule(Reshape)
def _reshape(op: Reshape, on: Interpreter, node: Node, args: Values) -> object:
    return args[0].reshape(node.shape)


@EVALUATE.rule(Roll)
def _roll(op: Roll, on: Interpreter, node: Node, args: Values) -> object:
    return on.xp.roll(args[0], op.shift, op.axis)


@EVALUATE.rule(Concatenate)
def _concatenate(op: Concatenate, on: Interpreter, node: Node, args: Values) -> object:
    return on.xp.concatenate(args, op.axis)


@EVALUATE.rule(Update)
def _update(op: Update, on: Interpreter, node: Node, args: Values) -> object:
    return on.update(args[0], _region(node.shape, op.starts, op.steps, args[1].shape), args[1])


@EVALUATE.rule(DynamicSlice)
def _dynamic_slice(op: DynamicSlice, on: Interpreter, node: Node, args: Values) -> object:
    return on.dynamic_slice(args[0], filled(op.starts, args[1:]), node.shape)


@EVALUATE.rule(DynamicUpdate)
def _dynamic_update(op: DynamicUpdate, on: Interpreter, node: Node, args: Values) -> object:
    return on.dynamic_update(args[0], filled(op.starts, args[2:]), op.steps, args[1])


@EVALUATE.rule(Gather)
def _gather(op: Gather, on: Interpreter, node: Node, args: Values) -> object:
    return on.gather(args[0], args[1:], op.in_bounds)


@EVALUATE.rule(Scatter)
def _scatter(op: Scatter, on: Interpreter, node: Node, args: Values) -> object:
    return on.scatter(op, *args)


@EVALUATE.rule(Reduce)
def _reduce(op: Reduce, on: Interpreter, node: Node, args: Values) -> object:
    return on.reduce(op.function, args[0], op.axes)


@EVALUATE.rule(Cumulative)
def _cumulative(op: Cumulative, on: Interpreter, node: Node, args: Values) -> object:
    return on.cumulative(op.function, args[0], op.axis)


@EVALUATE.rule(SegmentSum)
def _segment_sum(op: SegmentSum, on: Interpreter, node: Node, args: Values) -> object:
    return on.segment_sum(*args)


@EVALUATE.rule(StopGradient)
def _stop_gradient(op: StopGradient, on: Interpreter, node: Node, args: Values) -> object:
    return args[0]


@EVALUATE.rule(Einsum)
def _einsum(op: Einsum, on: Interpreter, node: Node, args: Values) -> object:
    *terms, result = (
        "".join(string.ascii_letters[k] for k in t) for t in (*op.operands, op.output)
    )
    return on.einsum(f"{','.join(terms)}->{result}", args)


@EVALUATE.rule(Checked)
def _checked(op: Checked, on: Interpreter, node: Node, args: Values) -> object:
    if args[1]:
        raise op.error(op.describe(args[2:], node.origin))
    return args[0]


@EVALUATE.rule(Call)
def _call(op: Call, on: Interpreter, node: Node, args: Values) -> object:
    return on.call(op.callee, args)


@EVALUATE.rule(Loop)
def _loop(op: Loop, on: Interpreter, node: Node, args: Values) -> object:
    return on.loop(op, node, args)


@EVALUATE.rule(Switch)
def _switch(op: Switch, on: Interpreter, node: Node, args: Values) -> object:
    return on.switch(op, args)


def _region(whole: Shape, starts: Starts, steps: Sequence[int], shape: Shape) -> tuple[slice, ...]:
    """The slices for a window of *shape*, shifted if need be to lie within the shape *whole*."""
    region = []
    for length, start, step, size in zip(whole, starts, steps, shape, strict=True):
        reach = step * (size - 1) + 1
        first = min(max(int(start), 0), length - reach)
        region.append(slice(first, first + reach, step))
    return tuple(region)


def _sliced(xp: ModuleType, op: View, node: Node, x: HostArray) -> HostArray:
    """What the view selects from *x*, with length 1 along the axes that it broadcasts."""
    # For each axis of x, the axes of the view that move along it.
    followed = [[axis for axis, step in enumerate(row) if step] for row in op.steps]
    axes = [axis for row in followed for axis in row]
    shape = [length if axis in axes else 1 for axis, length in enumerate(node.shape)]
    if len(set(axes)) < len(axes) or any(len(row) > 1 for row in followed):
        # No slice can express a diagonal or a sliding window.
        grid = xp.ix_(*[xp.arange(length) for length in shape])
        rows = zip(op.offsets, op.steps, followed, strict=True)
        index = [at + sum(row[k] * grid[k] for k in own) for at, row, own in rows]
        entries: HostArray = x[tuple(index)]
        return entries

    def part(offset: int, row: tuple[int, ...], own: list[int]) -> int | slice:
        if not own:
            return offset
        stop = offset + row[own[0]] * node.shape[own[0]]
        return slice(offset, stop if stop >= 0 else None, row[own[0]])

    sliced = x[(*map(part, op.offsets, op.steps, followed), ...)]
    return sliced.transpose(np.argsort(axes).tolist()).reshape(shape)
