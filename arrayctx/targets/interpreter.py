"""Evaluates a graph one node at a time, with NumPy or a library that looks like it."""

from __future__ import annotations

import string
from collections.abc import Mapping, Sequence
from types import ModuleType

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
from arrayctx.ops import CAST, Function

_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


class Interpreter:
    """The NumPy interpreter. The JAX target overrides the methods in which JAX differs."""

    xp: ModuleType = np

    def run(self, graph: Graph, inputs: Mapping[Node, HostArray] | None = None) -> list[HostArray]:
        """The outputs of *graph*. They may share memory with each other and with the inputs."""
        values = dict(inputs or {})
        calls: dict[Node, Sequence[HostArray]] = {}
        last_reader = {x: node for node in graph.nodes for x in node.inputs}
        outputs = set(graph.outputs)
        with np.errstate(all="ignore"):
            for node in graph.nodes:
                if isinstance(node.op, Call):
                    calls[node] = self.call(node.op.callee, [values[x] for x in node.inputs])
                elif isinstance(node.op, Result):
                    values[node] = calls[node.inputs[0]][node.op.position]
                elif node not in values:
                    values[node] = self.xp.asarray(
                        self.node(node, [values[x] for x in node.inputs])
                    )
                for x in node.inputs:
                    if last_reader[x] is node and x not in outputs:
                        values.pop(x, None)
        return [values[node] for node in graph.outputs]

    def node(self, node: Node, args: Sequence[HostArray]) -> object:
        """The value of *node*, given those of its inputs."""
        xp = self.xp
        match node.op:
            case Data(buffer, read):
                return buffer if isinstance(buffer, np.ndarray) else read()
            case Constant(value):
                return self.constant(np.array(value, node.dtype))
            case Iota():
                return xp.arange(node.size, dtype=node.dtype)
            case Pointwise(function) if function is CAST:
                return (args[0] != 0) if node.dtype.kind == "b" else args[0].astype(node.dtype)
            case Pointwise(function):
                return self.pointwise(function, args)
            case View() as op:
                return xp.broadcast_to(self._view(op, node, args[0]), node.shape)
            case Reshape():
                return args[0].reshape(node.shape)
            case Roll(axis, shift):
                return xp.roll(args[0], shift, axis)
            case Concatenate(axis):
                return xp.concatenate(args, axis)
            case Update(starts, steps):
                spans = zip(starts, steps, args[1].shape, strict=True)
                region = tuple(slice(at, at + step * (n - 1) + 1, step) for at, step, n in spans)
                return self.update(args[0], region, args[1])
            case Gather(in_bounds):
                return self.gather(args[0], args[1:], in_bounds)
            case Scatter() as op:
                return self.scatter(op, *args)
            case Reduce(function, axes):
                return self.reduce(function, args[0], axes)
            case Cumulative(function, axis):
                return self.scan(function, args[0], axis)
            case Einsum(operands, output):
                *terms, result = (
                    "".join(string.ascii_letters[k] for k in t) for t in (*operands, output)
                )
                return self.einsum(f"{','.join(terms)}->{result}", args)
            case Checked(error, message):
                if args[1]:
                    raise error(message)
                return args[0]
        raise ValueError(f"{node} has no value")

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

    def _view(self, op: View, node: Node, x: HostArray) -> HostArray:
        """The view, short of broadcasting."""
        followed = [[axis for axis, step in enumerate(row) if step] for row in op.steps]
        axes = [axis for row in followed for axis in row]
        shape = [length if axis in axes else 1 for axis, length in enumerate(node.shape)]
        if len(set(axes)) < len(axes) or any(len(row) > 1 for row in followed):
            grid = self.xp.ix_(*[self.xp.arange(length) for length in shape])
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
