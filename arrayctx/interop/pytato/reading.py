"""From pytato's graphs to ours."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pytato as pt

from arrayctx.core.dtypes import Scalar, supported_dtype
from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec
from arrayctx.core.tags import CommonSubexpressionTag, NameHint
from arrayctx.core.tagsets import inherit_tags
from arrayctx.graph import Graph, Input, Node, build
from arrayctx.interop.pytato import versions
from arrayctx.interop.pytato.lambdas import known_value, read_index_lambda
from arrayctx.interop.pytato.vocabulary import Argument, IndicesInBounds
from arrayctx.interop.pytato.walk import EXPRESSIONS, vertices
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.context import LazyArrayContext
from arrayctx.namespace.indexing import getitem
from arrayctx.namespace.joining import stack
from arrayctx.util.extras import require_extra


def from_pytato(
    expr: pt.Array | Mapping[str, pt.Array],
    actx: LazyArrayContext | None = None,
    *,
    inputs: Mapping[str, Node | Scalar] | None = None,
) -> Node | Graph:
    """A pytato array as a node, or a mapping of them, such as a ``DictOfNamedArrays``, as a graph.

    :param actx: owns the data that is not in NumPy arrays.
    :param inputs: what the placeholders and size parameters stand for, by name. Any other
        placeholder becomes an input of the graph.
    """
    named = expr if isinstance(expr, Mapping) else {"out": expr}
    graph = translate_hints(read(named, actx, inputs or {}))
    return graph if named is expr else graph["out"]


def read(
    arrays: Mapping[str, pt.Array],
    actx: LazyArrayContext | None,
    inputs: Mapping[str, Node | Scalar],
) -> Graph:
    """The graph of *arrays*, with pytato's tags as they are."""
    with versions.quietly():
        roots = dict(arrays.items())
        for array in roots.values():
            if not isinstance(array, pt.Array):
                raise TypeError(
                    "expected a pytato array or a mapping from names to those, not a "
                    f"{type(array).__name__}"
                )
        return _Reader(actx, inputs).read(roots)


def translate_hints(graph: Graph) -> Graph:
    """*graph* with our tags in place of pytato's for storing and naming an array."""

    def translate(node: Node) -> Node:
        for tag in node.tags:
            name = versions.suggested_name(tag)
            if versions.asks_for_storage(tag) or (name and name.isidentifier()):
                own = NameHint(name) if name else CommonSubexpressionTag()
                node = node.with_spec(node.spec._replace(tags=node.tags - {tag}).tagged(own))
        return node

    return graph.map_nodes(translate) if any(node.tags for node in graph.nodes) else graph


class _Reader:
    """Converts the arrays of one graph, or of one function's body, each after its operands."""

    def __init__(self, actx: LazyArrayContext | None, inputs: Mapping[str, Node | Scalar]) -> None:
        self._actx, self._inputs = actx, inputs
        # All are keyed by id.
        self._nodes: dict[int, Node] = {}
        self._data: dict[int, Node] = {}
        self._results: dict[int, Mapping[str, Node]] = {}

    def read(self, roots: Mapping[str, pt.Array]) -> Graph:
        for vertex in vertices(roots.values(), lambda each: not versions.is_function(each)):
            if isinstance(vertex, pt.Array):
                self._nodes[id(vertex)] = _tagged_like(vertex, self._array(vertex))
            elif isinstance(vertex, EXPRESSIONS):
                self._results[id(vertex)] = self._named_results(vertex)
        return Graph({name: self._node(array) for name, array in roots.items()})

    def _node(self, array: pt.Array) -> Node:
        return self._nodes[id(array)]

    def _named(self, values: Mapping[str, pt.Array | Scalar]) -> dict[str, Node]:
        return {name: self._operand(value) for name, value in values.items()}

    def _operand(self, value: pt.Array | Scalar) -> Node:
        return self._node(value) if isinstance(value, pt.Array) else build.constant(value)

    def _integer(self, value: pt.Array | int) -> int:
        if not isinstance(value, pt.Array):
            return int(value)
        return int(known_value(self._node(value), "the length of an axis"))

    def _shape(self, array: pt.Array) -> Shape:
        return tuple(map(self._integer, array.shape))

    def _array(self, array: pt.Array) -> Node:
        match versions.kind_of(array):
            case "placeholder":
                return self._placeholder(array)
            case "size_param" if array.name in self._inputs:
                return build.cast(
                    build.constant(self._inputs[array.name]), supported_dtype(array.dtype)
                )
            case "size_param":
                raise ValueError(
                    f"the size parameter {array.name!r} has no value. Give it one with "
                    f"from_pytato(..., inputs={{{array.name!r}: ...}})."
                )
            case "data_wrapper":
                if id(array.data) not in self._data:
                    self._data[id(array.data)] = self._held(array.data)
                return _of_type(
                    self._data[id(array.data)], self._shape(array), array, "a data wrapper"
                )
            case "index_lambda":
                bindings, dtype = self._named(array.bindings), supported_dtype(array.dtype)
                in_bounds = IndicesInBounds() in array.tags
                return read_index_lambda(array.expr, bindings, self._shape(array), dtype, in_bounds)
            case "csr_matmul":
                return self._array(pt.to_index_lambda(array))
            case "einsum":
                operands, labels, output = versions.contraction(array)
                return build.einsum([self._node(each) for each in operands], labels, output)
            case "concatenate":
                return build.concatenate([self._node(each) for each in array.arrays], array.axis)
            case "stack":
                return stack([self._node(each) for each in array.arrays], array.axis)
            case "roll":
                return build.roll(self._node(array.array), array.axis, int(array.shift))
            case "axis_permutation":
                return build.transpose(self._node(array.array), versions.permutation(array))
            case "reshape" if array.order.upper() == "F":
                flipped = build.reshape(
                    _reversed_axes(self._node(array.array)), self._shape(array)[::-1]
                )
                return _reversed_axes(flipped)
            case "reshape":
                return build.reshape(self._node(array.array), self._shape(array))
            case "basic_index" | "contiguous_advanced_index" | "non_contiguous_advanced_index":
                return getitem(
                    self._node(array.array), tuple(map(self._index, versions.subscript(array)))
                )
            case "named_array" | "named_call_result" | "loopy_call_result":
                return self._results[id(array._container)][array.name]
        raise _unsupported(array)

    def _named_results(self, results: pt.Array) -> Mapping[str, Node]:
        match versions.kind_of(results):
            case "dict_of_named_arrays":
                return self._named(results._data)
            case "call":
                return _Reader(self._actx, self._named(results.bindings)).read(
                    results.function.returns
                )
            case "loopy_call":
                require_extra("opencl", "a LoopyCall")
                from arrayctx.interop.pytato.loopy_calls import read_loopy_call

                t_unit = results.translation_unit.with_entrypoints(results.entrypoint)
                return read_loopy_call(t_unit, self._named(results.bindings), self._actx)
        raise _unsupported(results)

    def _placeholder(self, array: pt.Array) -> Node:
        shape, what = self._shape(array), f"the placeholder {array.name!r}"
        dtype = supported_dtype(array.dtype, what)
        if array.name in self._inputs:
            given = build.constant(self._inputs[array.name])
            return _of_type(
                build.cast(given, dtype) if given.spec.weak else given, shape, array, what
            )
        op = next((tag.op for tag in array.tags if isinstance(tag, Argument)), None)
        if op is None and not array.name:
            raise ValueError("a placeholder needs a name to become an input")
        return Node(op or Input(array.name), (), ArraySpec(shape, dtype))

    def _held(self, data: object) -> Node:
        if isinstance(data, np.ndarray | np.generic):
            return build.from_host(data)
        if self._actx is not None:
            return self._actx._thaw(data).node
        if isinstance(data, LazyArray):
            return data.node
        raise TypeError(
            f"a data wrapper holds a {type(data).__name__}. Pass the lazy context that owns it, "
            "or call transfer_to_numpy() first."
        )

    def _index(self, entry: object) -> object:
        if not isinstance(entry, slice):
            return self._node(entry) if isinstance(entry, pt.Array) else entry
        taken = range(*map(self._integer, (entry.start, entry.stop, entry.step)))
        return (
            slice(taken.start, None if taken.stop < 0 else taken.stop, taken.step)
            if taken
            else slice(0)
        )


def _tagged_like(array: pt.Array, node: Node) -> Node:
    tags, axis_tags = versions.tags_of(array)
    own = frozenset(tag for tag in tags if not isinstance(tag, Argument | IndicesInBounds))
    spec = node.spec._replace(tags=inherit_tags([own, node.tags]))
    if any(axis_tags):
        pairs = zip(axis_tags, node.axes, strict=True)
        spec = spec.with_axis_tags(inherit_tags([given, axis.tags]) for given, axis in pairs)
    return node.with_spec(spec)


def _of_type(node: Node, shape: Shape, array: pt.Array, what: str) -> Node:
    spec = ArraySpec(shape, supported_dtype(array.dtype, what))
    if (node.shape, node.dtype) != (spec.shape, spec.dtype):
        raise ValueError(f"{what} has the type {spec}, but stands for an array of {node.spec}")
    return node


def _reversed_axes(x: Node) -> Node:
    return build.transpose(x, range(x.ndim)[::-1])


def _unsupported(vertex: pt.Array) -> NotImplementedError:
    distributed = versions.kind_of(vertex).startswith("distributed")
    remedy = " Use arrayctx.distributed." if distributed else ""
    return NotImplementedError(f"cannot convert pytato's {type(vertex).__name__}.{remedy}")
