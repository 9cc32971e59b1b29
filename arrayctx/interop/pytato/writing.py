"""From our graphs to pytato's, one array for each node."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np
import pymbolic.primitives as p
import pytato as pt
from pymbolic.typing import ArithmeticExpression as Expression
from pytools import UniqueNameGenerator

from arrayctx.core.dtypes import as_scalar
from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec
from arrayctx.driver.faults import verified
from arrayctx.driver.host_evaluation import OnHost
from arrayctx.graph import (
    Constant,
    Data,
    Gather,
    Graph,
    Input,
    Iota,
    Node,
    Pointwise,
    Reduce,
    View,
    build,
)
from arrayctx.graph.primitives import IN_TRANSIT
from arrayctx.graph.printing import operation_name
from arrayctx.interop.pytato import versions
from arrayctx.interop.pytato.vocabulary import (
    C99,
    C99_NAMES,
    CHAINS,
    COMPARISONS,
    OPERATORS,
    OWN,
    Argument,
    IndicesInBounds,
    Opaque,
    index_name,
)
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.context import LazyArrayContext
from arrayctx.ops import CAST


def to_pytato(
    graph: Mapping[str, Node | LazyArray] | Node | LazyArray, actx: LazyArrayContext | None = None
) -> pt.Array | pt.DictOfNamedArrays:
    """A node or lazy array as a pytato array, or a mapping of them as a ``DictOfNamedArrays``.

    Inputs become placeholders. Data on a device becomes frozen arrays of *actx*, which is by
    default the context of the lazy arrays. With no context, it is copied to NumPy arrays.
    """
    if not isinstance(graph, Mapping):
        return to_pytato({"out": graph}, actx)["out"].expr
    outputs: dict[str, Node] = {}
    for name, value in graph.items():
        if isinstance(value, LazyArray):
            actx = value._context if actx is None else actx
            outputs[name] = actx._thaw(value).node
        elif isinstance(value, Node):
            outputs[name] = value
        else:
            raise TypeError(
                "to_pytato() takes a node, an array of a lazy context, or a mapping from names to "
                f"those, not a {type(value).__name__}"
            )
    with versions.quietly():
        return _write(Graph(outputs), actx)


def placeholders(graph: Graph) -> dict[str, Node]:
    """The inputs of *graph*, without tags, under the names of their placeholders."""
    inputs = {node.op: node for node in graph.nodes if isinstance(node.op, Input)}
    unique = UniqueNameGenerator()
    names = {op: op.name for op in inputs if op.name.isidentifier()}
    return {
        unique(names.get(op) or _identifier(op.name)): Node(
            op, (), ArraySpec(node.shape, node.dtype)
        )
        for op, node in sorted(inputs.items(), key=lambda pair: pair[0] not in names)
    }


def _identifier(path: str) -> str:
    name = "_".join(re.findall("[A-Za-z0-9_]+", path))
    return name if name.isidentifier() else f"input_{name}"


def _write(graph: Graph, actx: LazyArrayContext | None) -> pt.DictOfNamedArrays:
    # pytato has no weak dtypes. Nodes that differ only in weakness would become two equal arrays,
    # which its mappers reject.
    graph = graph.map_nodes(lambda node: build.cast(node, node.dtype))
    names = {node.op: name for name, node in placeholders(graph).items()}
    arrays: dict[Node, pt.Array] = {}
    for node in graph.nodes:
        operands = [arrays[each] for each in node.inputs]
        if isinstance(node.op, Input):
            name = names[node.op]
            spec = node.spec if node.op == Input(name) else node.spec.tagged(Argument(node.op))
            array = versions.placeholder(name, spec)
        elif isinstance(node.op, Data):
            array = versions.data_wrapper(_data(node.op, node.spec, actx), node.spec)
        elif (array := versions.dedicated_array(node, operands)) is None:
            array = _index_lambda(node, operands)
        hash(array)  # pytato caches this, so that hashing a later array does not recurse.
        arrays[node] = array
    return pt.make_dict_of_named_arrays({name: arrays[node] for name, node in graph.items()})


def _data(op: Data, spec: ArraySpec, actx: LazyArrayContext | None) -> object:
    if isinstance(op.buffer, np.ndarray):
        return op.buffer
    if actx is None or op.buffer is IN_TRANSIT:
        return op.read()
    held = op.buffer
    buffer = held.buffer(actx._pipeline.target) if isinstance(held, OnHost) else verified(held)
    return actx._frozen(buffer, ArraySpec(spec.shape, spec.dtype))


def _index_lambda(node: Node, operands: Sequence[pt.Array]) -> pt.Array:
    bindings: dict[str, pt.Array] = {}

    def element(position: int, indices: Sequence[Expression] = ()) -> Expression:
        variable = p.Variable(f"_in{position}")
        bindings[variable.name] = operands[position]
        return p.Subscript(variable, tuple(indices)) if indices else variable

    expr = _expression(node, element)
    spec = node.spec.tagged(IndicesInBounds()) if node.op == Gather(True) else node.spec
    return versions.index_lambda(expr, bindings, spec)


def _expression(
    node: Node, element: Callable[[int, Sequence[Expression]], Expression]
) -> Expression:
    """The expression for one element of *node*. ``element(position, indices)`` reads an input."""
    axes = [p.Variable(index_name(axis)) for axis in range(node.ndim)]

    def broadcast(position: int, shape: Shape) -> Expression:
        own = node.inputs[position].shape
        lengths = enumerate(own, len(shape) - len(own))
        return element(position, [axes[k] if length == shape[k] else 0 for k, length in lengths])

    match node.op:
        case Constant() if (number := _literal(node)) is not None:
            return number
        case Iota():
            return axes[0]
        case Pointwise():
            # If all operands were literals, pytato's == would confuse those of different dtypes.
            inline = not all(isinstance(x.op, Constant) for x in node.inputs)
            numbers = [_operand_literal(x) if inline else None for x in node.inputs]
            args = [broadcast(k, node.shape) if x is None else x for k, x in enumerate(numbers)]
            return _scalar_function(node, node.op, args)
        case View(offsets, steps):
            if (number := _operand_literal(node.inputs[0])) is not None:
                return number
            return element(0, [_affine(*row, axes) for row in zip(offsets, steps, strict=True)])
        case Gather(in_bounds=True):
            count = len(node.inputs) - 1
            leading = node.ndim - (node.inputs[0].ndim - count)
            indices = [broadcast(k + 1, node.shape[:leading]) for k in range(count)]
            return element(0, [*indices, *axes[leading:]])
        case Reduce(function, reduced):
            shape, kept = node.inputs[0].shape, iter(axes)
            names = {axis: f"_r{k}" for k, axis in enumerate(reduced)}
            indices = [
                p.Variable(names[k]) if k in names else next(kept) for k in range(len(shape))
            ]
            bounds = {name: (0, shape[axis]) for axis, name in names.items()}
            return versions.reduction(function.name, element(0, indices), bounds)
    types = tuple((x.shape, x.dtype) for x in node.inputs)
    opaque = Opaque(OWN + operation_name(node), node.op, types, (node.shape, node.dtype))
    return p.Call(opaque, tuple(element(k, ()) for k in range(len(types))))


def _scalar_function(node: Node, op: Pointwise, args: Sequence[Expression]) -> Expression:
    name = op.function.name
    if op.function is CAST:
        return versions.type_cast(args[0], node.dtype)
    if name in ("negative", "subtract"):
        negated = p.Product((-1, args[-1]))
        return negated if name == "negative" else p.Sum((args[0], negated))
    if name in CHAINS:
        return CHAINS[name](tuple(args))
    if name in OPERATORS:
        operator: Callable[..., Expression] = OPERATORS[name]
        return operator(*args)
    if name in COMPARISONS:
        return p.Comparison(args[0], COMPARISONS[name], args[1])
    in_c99 = name in C99_NAMES and node.inputs[0].dtype.kind in "fc"
    return p.Call(p.Variable(C99 + C99_NAMES[name] if in_c99 else OWN + name), tuple(args))


def _affine(offset: int, steps: Sequence[int], axes: Sequence[p.Variable]) -> Expression:
    pairs = zip(steps, axes, strict=True)
    terms = [axis if step == 1 else p.Product((step, axis)) for step, axis in pairs if step]
    if not terms:
        return offset
    return p.Sum((*terms, offset) if offset else tuple(terms)) if offset or terms[1:] else terms[0]


def _literal(node: Node) -> Expression | None:
    """A constant as a literal number.

    None for ``-0.0`` and NaN, which pytato's ``==`` does not compare correctly.
    """
    if not isinstance(node.op, Constant):
        return None
    value = as_scalar(node.op.value, node.dtype)
    parts = np.array([value.real, value.imag], float)
    ambiguous = np.isnan(parts) | ((parts == 0) & np.signbit(parts))
    return None if ambiguous.any() else cast(Expression, value)


def _operand_literal(node: Node) -> Expression | None:
    """A constant as a literal that can be inlined in the expression that uses it.

    None if it has tags, or is -1: a product with that literal would be read back as a negation.
    """
    number = None if node.tags else _literal(node)
    return None if number == -1 else number
