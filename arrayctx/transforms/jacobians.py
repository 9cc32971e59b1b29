"""Computes the matrix of a linear graph: its outputs for each unit vector of its input.

In general the graph is batched over an identity matrix. A small, sparse system is instead worked
out element by element, so that products with zero never appear::

    stack([dx[0] * a, dx[1] + dx[0]])
    # has the matrix
    [[a, 0], [1, 1]]
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Einsum, Gather, Graph, Input, Node, Pointwise, Reduce, build
from arrayctx.graph.bodies import Body, parameters_for
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.inference import label_lengths, rebuild
from arrayctx.targets.interpreter import Interpreter
from arrayctx.transforms.basics import cut, downstream, or_zeros, total
from arrayctx.transforms.batch_rules import Batch, Value
from arrayctx.transforms.batching import map_over

#: A system is small if no array in it is larger than this,
MAX_ELEMENTS = 64
#: and if it takes no more scalar operations than this, since each must be compiled.
MAX_TERMS = 1200

#: One element of a linear node, as a sparse row: its coefficient for each element of the unknown.
Row: TypeAlias = Mapping[int, Node]


def matrices(
    outputs: Sequence[Node], unknown: Node, others: Sequence[Node] = ()
) -> tuple[list[Node], list[Node]]:
    """The matrix of each of the *outputs*, and the *others* rebuilt without *unknown*.

    A matrix has the axes of *unknown* and then those of the output. The *others* are values that
    refer to *unknown* only because they come from the same loop as an output.
    """
    linear, others = downstream([unknown], [*outputs, *others]), list(others)
    if (flat := _element_by_element(outputs, list(linear))) is None:
        columns = _batched([*outputs, *others], linear)
        flat = list(map(Batch(unknown.size, False).full, columns[: len(outputs)]))
        others = [each.node for each in columns[len(outputs) :]]
    pairs = zip(flat, outputs, strict=True)
    return [build.reshape(m, (*unknown.shape, *x.shape)) for m, x in pairs], others


def _batched(outputs: Sequence[Node], linear: Mapping[Node, None]) -> list[Value]:
    """Batch the *linear* nodes over the unit vectors of the first, which is the unknown."""
    unknown = next(iter(linear))
    nodes, size = [unknown, *cut(outputs, linear)], unknown.size
    body = Body(Graph.of(*outputs).substitute(dict(zip(nodes, parameters_for(nodes), strict=True))))
    eye = pointwise("equal", build.reshape(build.iota(size), (size, 1)), build.iota(size))
    units = build.reshape(cast(eye, unknown.dtype), (size, *unknown.shape))
    return map_over(body, [Value(units, True), *map(Value, nodes[1:])], size)


def _element_by_element(outputs: Sequence[Node], linear: Sequence[Node]) -> list[Node] | None:
    """The flattened matrices, built from scalars.

    None unless the system is small, and at least a quarter of its coefficients are known to be
    zero.
    """
    unknown, *others = linear
    if not all(0 < x.size <= MAX_ELEMENTS for x in (*linear, *outputs)):
        return None
    one = build.constant(unknown.dtype.type(1))
    rows: dict[Node, list[Row]] = {unknown: [{k: one} for k in range(unknown.size)]}
    terms = dense = 0
    for node in others:
        if (found := _rows_of(node, rows)) is None:
            return None
        rows[node] = found
        if not node.op.moves_entries:
            terms, dense = terms + sum(map(len, found)), dense + node.size * unknown.size
        if terms > MAX_TERMS:
            return None
    if 4 * terms > 3 * dense or unknown.size * sum(x.size for x in outputs) > MAX_TERMS:
        return None
    return [_assembled(rows.get(x, [{}] * x.size), x, unknown.size) for x in outputs]


def _assembled(rows: Sequence[Row], like: Node, columns: int) -> Node:
    zero = build.full((), 0, like.dtype)
    elements = (row.get(k, zero) for k in range(columns) for row in rows)
    return build.concatenate([build.reshape(x, (1,)) for x in elements], 0)


def _rows_of(node: Node, rows: Mapping[Node, list[Row]]) -> list[Row] | None:
    """The row of each element of *node*, given those of its inputs. None if it is not supported."""
    op = node.op
    if isinstance(op, Pointwise):
        return [_pointwise(node, at, rows) for at in np.ndindex(node.shape)]
    if isinstance(op, Reduce):
        (x,) = node.inputs
        places = np.moveaxis(np.arange(x.size).reshape(x.shape), op.axes, range(len(op.axes)))
        return [_sum(rows[x][k] for k in line) for line in places.reshape(-1, node.size).T]
    if isinstance(op, Einsum):
        return _einsum(op, node, rows)
    if not (op.moves_entries or isinstance(op, Gather)):
        return None
    # Apply the operation to the elements' flat positions, to see where each one goes.
    pool: list[Row] = []
    inputs = list(node.inputs)
    for k, x in enumerate(inputs[: 1 if isinstance(op, Gather) else None]):
        inputs[k] = build.from_host(len(pool) + np.arange(x.size).reshape(x.shape))
        pool += rows.get(x, [{}] * x.size)
    graph = Graph.of(rebuild(node, inputs, INT64))
    if any(isinstance(x.op, Input) or x.op.has_several_results for x in graph.nodes):
        return None
    return [pool[k] for k in Interpreter().run(graph)[0].ravel().tolist()]


def _element(x: Node, at: Sequence[int]) -> Node:
    return build.view(x, (), at, [()] * x.ndim) if x.ndim else x


def _place(x: Node, at: Sequence[int]) -> int:
    return int(np.ravel_multi_index(tuple(at), x.shape)) if x.ndim else 0


def _pointwise(node: Node, at: tuple[int, ...], rows: Mapping[Node, list[Row]]) -> Row:
    assert isinstance(node.op, Pointwise)
    name, operands = node.op.function.name, node.inputs
    own = [
        [i * (n > 1) for i, n in zip(at[node.ndim - x.ndim :], x.shape, strict=True)]
        for x in operands
    ]
    given = [
        rows[x][_place(x, k)] if x in rows else None for x, k in zip(operands, own, strict=True)
    ]
    if name == "add":
        return _sum(filter(None, given))
    result = {}
    for column in sorted({column for row in given for column in row or ()}):
        scalars = [
            _element(x, k) if row is None else or_zeros(row.get(column), _element(x, k))
            for x, k, row in zip(operands, own, given, strict=True)
        ]
        result[column] = _product(scalars) if name == "multiply" else rebuild(node, scalars)
    return result


def _einsum(op: Einsum, node: Node, rows: Mapping[Node, list[Row]]) -> list[Row] | None:
    lengths = label_lengths(op, node.inputs)
    if np.prod(list(lengths.values())) > MAX_TERMS:
        return None
    terms: list[list[Row]] = [[] for _ in range(node.size)]
    for point in np.ndindex(*lengths.values()):
        index = dict(zip(lengths, point, strict=True))
        elements = [
            (x, [index[k] for k in own]) for x, own in zip(node.inputs, op.operands, strict=True)
        ]
        factors = [_element(x, at) for x, at in elements if x not in rows]
        (row,) = [rows[x][_place(x, at)] for x, at in elements if x in rows]
        scaled = {column: _product([x, *factors]) for column, x in row.items()}
        terms[_place(node, [index[k] for k in op.output])].append(scaled)
    return list(map(_sum, terms))


def _product(factors: Sequence[Node]) -> Node:
    one = build.constant(factors[0].dtype.type(1))
    result, *others = [x for x in factors if x is not one] or [one]
    for each in others:
        result = pointwise("multiply", result, each)
    return result


def _sum(rows: Iterable[Row]) -> Row:
    terms: dict[int, list[Node]] = {}
    for row in rows:
        for column, factor in row.items():
            terms.setdefault(column, []).append(factor)
    return {column: or_zeros(total(each), each[0]) for column, each in terms.items()}
