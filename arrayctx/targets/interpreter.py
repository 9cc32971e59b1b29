"""Evaluates a graph one node at a time, with NumPy or a library that looks like it."""

from __future__ import annotations

import string
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TypeAlias, cast

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.graph import (
    Call,
    Checked,
    Concatenate,
    Constant,
    Cumulative,
    Data,
    Einsum,
    Gather,
    Graph,
    Input,
    Iota,
    Node,
    Pointwise,
    Reduce,
    Reshape,
    Result,
    Roll,
    Scatter,
    Update,
    View,
)
from arrayctx.graph.primitives import Callee
from arrayctx.graph.tables import RuleTable
from arrayctx.ops import CAST, Function

_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}

Values: TypeAlias = Sequence[HostArray]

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
                    results[node] = cast(Values, EVALUATE[node.op](node.op, self, node, args))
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

    def constant(self, value: HostArray) -> object:
        return value

    def call(self, callee: Callee, operands: Sequence[HostArray]) -> Sequence[HostArray]:
        return callee.on_host(*operands)

    def pointwise(self, function: Function, args: Sequence[HostArray]) -> object:
        return function.numpy(*args)

    def update(self, base: HostArray, region: tuple[slice, ...], patch: HostArray) -> object:
        result = base.copy()
        result[region] = patch
        return result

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

    def scan(self, function: Function, x: HostArray, axis: int) -> object:
        return getattr(self.xp, function.name).accumulate(x, axis, dtype=x.dtype)

    def einsum(self, spec: str, args: Sequence[HostArray]) -> object:
        return self.xp.einsum(spec, *args, optimize=len(args) > 1 and args[0].dtype.kind in "fc")


@EVALUATE.rule(Input)
def _input(op: Input, on: Interpreter, node: Node, args: Values) -> object:
    raise ValueError(f"{node} has no value")


@EVALUATE.rule(Data)
def _data(op: Data, on: Interpreter, node: Node, args: Values) -> object:
    return op.buffer if isinstance(op.buffer, np.ndarray) else op.read()


@EVALUATE.rule(Constant)
def _constant(op: Constant, on: Interpreter, node: Node, args: Values) -> object:
    return on.constant(np.array(op.value, node.dtype))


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
    spans = zip(op.starts, op.steps, args[1].shape, strict=True)
    region = tuple(slice(at, at + step * (n - 1) + 1, step) for at, step, n in spans)
    return on.update(args[0], region, args[1])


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
    return on.scan(op.function, args[0], op.axis)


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


def _sliced(xp: ModuleType, op: View, node: Node, x: HostArray) -> HostArray:
    """The view, short of broadcasting."""
    followed = [[axis for axis, step in enumerate(row) if step] for row in op.steps]
    axes = [axis for row in followed for axis in row]
    shape = [length if axis in axes else 1 for axis, length in enumerate(node.shape)]
    if len(set(axes)) < len(axes) or any(len(row) > 1 for row in followed):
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
