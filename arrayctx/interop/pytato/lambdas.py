"""Converts index lambdas to nodes, by evaluating the scalar expression for all indices at once."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pymbolic.primitives as p
from pytato import scalar_expr

from arrayctx.core.dtypes import (
    BOOL,
    INT64,
    DType,
    HostArray,
    is_scalar,
    sum_dtype,
    supported_dtype,
)
from arrayctx.core.shapes import Shape, broadcast_shapes
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Constant, Gather, Graph, Input, Node, build
from arrayctx.interop.pytato import versions
from arrayctx.interop.pytato.loops import Loop, Loops
from arrayctx.interop.pytato.vocabulary import (
    C99,
    C99_NAMES,
    CHAINS,
    COMPARISONS,
    OPERATORS,
    OWN,
    Opaque,
    index_name,
)
from arrayctx.ops import COPY, FUNCTIONS, identity_element
from arrayctx.targets.interpreter import Interpreter

_CHAINS: dict[type, str] = {kind: name for name, kind in CHAINS.items()} | {
    p.Max: "maximum",
    p.Min: "minimum",
}
_OPERATORS: dict[type, str] = {kind: name for name, kind in OPERATORS.items()}
_COMPARISONS = {symbol: name for name, symbol in COMPARISONS.items()}
_FROM_C99 = {c_name: name for name, c_name in C99_NAMES.items()}
_TRUTH_REDUCTIONS = {"all": "minimum", "any": "maximum"}


def read_index_lambda(
    expr: object, bindings: Mapping[str, Node], shape: Shape, dtype: DType, in_bounds: bool
) -> Node:
    """The array with the elements *expr*. With *in_bounds*, its computed indices go unchecked."""
    loops = Loops(Loop(index_name(axis), length) for axis, length in enumerate(shape))
    scope = _Scope(bindings, loops, in_bounds)
    match expr:
        case p.Call(Opaque() as function, args):
            node = _apply_opaque(function, [scope.array(each) for each in args], shape)
        case p.Subscript():
            node = scope.elements(*scope.subscripted(expr), stretch=True)
        case scalar_expr.Reduce():
            node = scope.reduction(expr, dtype)
        case _:
            node = scope.value(expr)
    node = build.cast(node, dtype)
    return node if node.shape == shape else build.broadcast_to(node, shape)


def known_value(node: Node, what: str) -> HostArray:
    """Evaluate *node* now, because a size depends on it. *what* names that size in an error."""
    graph = Graph.of(node)
    for each in graph.nodes:
        if isinstance(each.op, Input):
            raise NotImplementedError(
                f"{what} must be known before the program runs, but depends on {each.op.name!r}"
            )
    return Interpreter().run(graph)[0]


@dataclass(frozen=True)
class _Scope:
    """The arrays and loop variables that are visible at one place in an expression."""

    bindings: Mapping[str, Node]
    loops: Loops
    in_bounds: bool
    #: Whether this is under a condition. Values that it discards may have indices out of range.
    guarded: bool = False

    def value(self, expr: object) -> Node:
        if is_scalar(expr):
            return build.constant(expr)
        match expr:
            case p.NaN(kind):
                return build.constant(np.nan if kind is None else kind(np.nan))
            case p.Variable() if (axis := self.loops.axis(expr)) is not None:
                return self.loops.values(axis)
            case p.Variable() | p.Subscript():
                return self.elements(*self.subscripted(expr))
            case p.Sum((first, *rest)):
                return functools.reduce(self._add, rest, self.value(first))
            case p.Product() if (negated := _negated(expr)) is not None:
                x = self.value(negated)
                return build.pointwise("negative", build.cast(x, INT64) if x.dtype == BOOL else x)
            case p.Comparison(left, symbol, right):
                return build.pointwise(_COMPARISONS[symbol], self.value(left), self.value(right))
            case p.If(condition, then, otherwise):
                branches = map(self._guard().value, (then, otherwise))
                return build.where(self.value(condition), *branches)
            case p.Call(p.Variable(name) as function, args) if not isinstance(function, Opaque):
                return _call(name, [self.value(each) for each in args])
            case p.CommonSubexpression(child):
                return self.value(child)
            case scalar_expr.Reduce():
                return self.reduction(expr, None)
            case _ if (cast := versions.as_type_cast(expr)) is not None:
                return build.cast(self.value(cast[0]), supported_dtype(cast[1]))
            case _ if type(expr) in _CHAINS:
                head, *tail = _fields(expr)[0]
                later = self._guard() if isinstance(expr, p.LogicalAnd | p.LogicalOr) else self
                combine = functools.partial(build.pointwise, _CHAINS[type(expr)])
                return functools.reduce(combine, map(later.value, tail), self.value(head))
            case _ if type(expr) in _OPERATORS:
                return build.pointwise(_OPERATORS[type(expr)], *map(self.value, _fields(expr)))
        raise NotImplementedError(
            f"cannot convert a {type(expr).__name__} in an index lambda: {expr}"
        )

    def array(self, expr: object) -> Node:
        if not (isinstance(expr, p.Variable) and expr.name in self.bindings):
            raise ValueError(f"an index lambda uses {expr}, but binds only {sorted(self.bindings)}")
        return self.bindings[expr.name]

    def subscripted(self, expr: p.Variable | p.Subscript) -> tuple[Node, Sequence[object]]:
        """The array of which *expr* is an element, and the indices."""
        name, indices = (
            (expr, ()) if isinstance(expr, p.Variable) else (expr.aggregate, expr.index_tuple)
        )
        x = self.array(name)
        if len(indices) != x.ndim:
            raise IndexError(f"{expr} has {len(indices)} indices for an array of shape {x.shape}")
        return x, indices

    def elements(self, x: Node, indices: Sequence[object], *, stretch: bool = False) -> Node:
        """``x[indices]``: a view where that is possible, and else a gather."""
        try:
            if (view := self.loops.view(x, indices, stretch=stretch)) is not None:
                return view
        except IndexError:
            if not self.guarded:
                raise
        if self.guarded and x.size == 0:
            return build.full((), 0, x.dtype)
        whole = self.loops.whole_last_axes(x, indices)
        outer = dataclasses.replace(self, loops=Loops(self.loops[: len(self.loops) - whole]))
        computed = [outer.value(each) for each in indices[: x.ndim - whole]]
        if any(each.dtype.kind not in "iu" for each in computed):
            raise IndexError("an index lambda has an index that is not an integer")
        node = build.gather(x, computed, in_bounds=self.in_bounds or self.guarded)
        if self.guarded and isinstance(node.op, Gather):
            return Node(Gather(in_bounds=False), node.inputs, node.spec)
        return node

    def reduction(self, expr: scalar_expr.Reduce, dtype: DType | None) -> Node:
        """The value of *expr*. A sum or product is taken in *dtype*, if that is wider."""
        reducer = _Reducer(versions.reduction_name(expr), dtype)
        body, count = expr.inner_expr, len(expr.bounds)
        inner, masks = self, []
        for name, (lower, upper) in reversed(list(expr.bounds.items())):
            inner, mask = inner._inside(name, self.value(lower), self.value(upper))
            masks += [] if mask is None else [mask]
        if not masks and isinstance(body, p.Subscript):
            x, indices = self.subscripted(body)
            axes = [
                k for loop in inner.loops[:count] if (k := loop.sole_axis(x, indices)) is not None
            ]
            if len(axes) == count:
                rest = [index for axis, index in enumerate(indices) if axis not in axes]
                return self.elements(build.reduce(reducer.function, reducer.operand(x), axes), rest)
        if not masks and reducer.name == "add" and isinstance(body, p.Product):
            if (node := inner._contraction(body.children, count, reducer)) is not None:
                return node
        x = reducer.operand(inner.value(body))
        for mask in masks:
            x = build.where(mask, x, identity_element(FUNCTIONS[reducer.function], x.dtype))
        shape = broadcast_shapes(x.shape, (*inner.loops.shape[:count], *[1] * len(self.loops)))
        return build.reduce(reducer.function, build.broadcast_to(x, shape), range(count))

    def _contraction(self, exprs: Sequence[object], count: int, reducer: _Reducer) -> Node | None:
        """The einsum of a product over the first *count* loops, if it depends on them all."""
        factors = [self.value(each) for each in exprs]
        shape = broadcast_shapes(*[x.shape for x in factors])
        if len(shape) < len(self.loops) or shape[:count] != self.loops.shape[:count]:
            return None
        labels, dtype = range(len(shape)), build.common_dtype(factors)
        operands = [reducer.operand(build.cast(x, dtype)) for x in factors]
        return build.einsum(
            operands, [labels[len(shape) - x.ndim :] for x in factors], labels[count:]
        )

    def _inside(self, name: str, lower: Node, upper: Node) -> tuple[_Scope, Node | None]:
        """The scope inside one more reduction loop, and a mask of the indices within its bounds.

        The mask is None if the loop always has the same length.
        """
        lower, upper = build.cast(lower, INT64), build.cast(upper, INT64)
        what = f"the length of the reduction over {name}"
        lengths = known_value(build.pointwise("subtract", upper, lower), what).astype(np.int64)
        length = int(lengths.max(initial=0))
        start = int(lower.op.value.real) if isinstance(lower.op, Constant) else lower
        inner = dataclasses.replace(self, loops=Loops([Loop(name, length, start), *self.loops]))
        if np.all(lengths == length):
            return inner, None
        return inner._guard(), build.pointwise("less", inner.loops.values(0), upper)

    def _guard(self) -> _Scope:
        return dataclasses.replace(self, guarded=True)

    def _add(self, total: Node, term: object) -> Node:
        if (negated := _negated(term)) is not None:
            return build.pointwise("subtract", total, self.value(negated))
        if type(term) is int and term < 0:  # An unsigned total could not hold it.
            return build.pointwise("subtract", total, -term)
        return build.pointwise("add", total, self.value(term))


@dataclass(frozen=True)
class _Reducer:
    """The operation of a reduction, and the dtype declared for its result, if any."""

    name: str
    dtype: DType | None

    @property
    def function(self) -> str:
        function = _TRUTH_REDUCTIONS.get(self.name, self.name)
        if function not in FUNCTIONS:
            raise NotImplementedError(f"cannot convert the reduction {self.name!r}")
        return function

    def operand(self, x: Node) -> Node:
        """*x* in the dtype in which it is reduced."""
        if self.name not in ("add", "multiply"):
            return build.cast(x, BOOL if self.name in _TRUTH_REDUCTIONS else x.dtype)
        wide = sum_dtype(x.dtype) if self.dtype is None else np.result_type(x.dtype, self.dtype)
        return build.cast(x, wide)


def _apply_opaque(function: Opaque, operands: Sequence[Node], shape: Shape) -> Node:
    given = tuple((x.shape, x.dtype) for x in operands)
    if (given, shape) != (function.operands, function.result[0]):
        raise ValueError(
            f"the shapes and dtypes of {function.name} cannot change: it maps "
            f"{function.operands} to the shape {function.result[0]}, not {given} to {shape}"
        )
    return Node(function.op, operands, ArraySpec(*function.result))


def _call(name: str, args: Sequence[Node]) -> Node:
    if name == "pytato.zero":
        return build.full((), 0, args[0].dtype)
    own = _FROM_C99.get(name.removeprefix(C99)) or name.removeprefix(C99).removeprefix(OWN)
    if own == COPY.name:
        return build.copy(*args)
    if own not in FUNCTIONS or FUNCTIONS[own].promotes_like is None:
        raise NotImplementedError(f"an index lambda calls the unknown function {name}")
    return build.pointwise(own, *args)


def _negated(expr: object) -> object | None:
    """*x*, if *expr* is what pymbolic makes of ``-x``."""
    match expr:
        case p.Product((int(-1), x)):
            return x
    return None


def _fields(expr: object) -> list[Sequence[object]]:
    assert dataclasses.is_dataclass(expr)
    return [getattr(expr, field.name) for field in dataclasses.fields(expr)]
