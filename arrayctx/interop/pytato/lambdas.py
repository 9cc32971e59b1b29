"""Index lambdas as nodes: a scalar expression is evaluated for all its indices at once."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymbolic.primitives as p
from pytato import scalar_expr

from arrayctx.dtypes import BOOL, INT64, DType, HostArray, is_scalar, sum_dtype, supported_dtype
from arrayctx.graph import Constant, Gather, Graph, Input, Node, build
from arrayctx.interop.pytato import versions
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
from arrayctx.shapes import Shape, broadcast_shapes
from arrayctx.spec import ArraySpec
from arrayctx.targets.interpreter import Interpreter

_CHAINS: dict[type, str] = {kind: name for name, kind in CHAINS.items()} | {
    p.Max: "maximum",
    p.Min: "minimum",
}
_OPERATORS: dict[type, str] = {kind: name for name, kind in OPERATORS.items()}
_COMPARISONS = {symbol: name for name, symbol in COMPARISONS.items()}
_FROM_C99 = {c_name: name for name, c_name in C99_NAMES.items()}
_TRUTH_FOLDS = {"all": "minimum", "any": "maximum"}


def read_index_lambda(
    expr: object, bindings: Mapping[str, Node], shape: Shape, dtype: DType, in_bounds: bool
) -> Node:
    """The array with the entries *expr*. With *in_bounds*, its computed indices go unchecked."""
    loops = tuple(_Loop(index_name(axis), length) for axis, length in enumerate(shape))
    scope = _Scope(bindings, loops, in_bounds)
    match expr:
        case p.Call(Opaque() as function, args):
            node = _apply_opaque(function, [scope.array(each) for each in args], shape)
        case p.Subscript() if (
            view := scope.view(scope.array(expr.aggregate), expr.index_tuple, stretch=True)
        ) is not None:
            node = view
        case scalar_expr.Reduce():
            node = scope.reduction(expr, dtype)
        case _:
            node = scope.value(expr)
    node = build.cast(node, dtype)
    return node if node.shape == shape else build.broadcast_to(node, shape)


def known_value(node: Node, what: str) -> HostArray:
    """The entries of *node*, on which the size of something depends."""
    graph = Graph.of(node)
    for each in graph.nodes:
        if isinstance(each.op, Input):
            raise NotImplementedError(
                f"{what} must be known before the program runs, but depends on {each.op.name!r}"
            )
    return Interpreter().run(graph)[0]


class _Loop(NamedTuple):
    name: str
    length: int
    start: int | Node = 0


@dataclass(frozen=True)
class _Scope:
    """The variables at one place in an expression.

    A value there is a node that broadcasts to the lengths of the loops. Those of a reduction come
    before the ones around it, so that a value from outside is one inside too.
    """

    bindings: Mapping[str, Node]
    loops: tuple[_Loop, ...]
    in_bounds: bool
    #: Whether some values are discarded, and so may come from indices that are out of range.
    guarded: bool = False

    @property
    def shape(self) -> Shape:
        return tuple(loop.length for loop in self.loops)

    def value(self, expr: object) -> Node:
        if is_scalar(expr):
            return build.constant(expr)
        match expr:
            case p.NaN(kind):
                return build.constant(np.nan if kind is None else kind(np.nan))
            case p.Variable() if (axis := self._axis(expr)) is not None:
                return self._index(axis)
            case p.Variable():
                return self._entries(self.array(expr), ())
            case p.Subscript():
                return self._entries(self.array(expr.aggregate), expr.index_tuple)
            case p.Sum((first, *rest)):
                return functools.reduce(self._add, rest, self.value(first))
            case p.Product() if (negated := _negated(expr)) is not None:
                x = self.value(negated)
                return build.pointwise("negative", build.cast(x, INT64) if x.dtype == BOOL else x)
            case p.Comparison(left, symbol, right):
                return build.pointwise(_COMPARISONS[symbol], self.value(left), self.value(right))
            case p.If(condition, then, otherwise):
                branch = dataclasses.replace(self, guarded=True).value
                return build.where(self.value(condition), branch(then), branch(otherwise))
            case p.Call(p.Variable(name) as function, args) if not isinstance(function, Opaque):
                return _call(name, [self.value(each) for each in args])
            case p.CommonSubexpression(child):
                return self.value(child)
            case scalar_expr.Reduce():
                return self.reduction(expr, None)
            case _ if (cast := versions.as_type_cast(expr)) is not None:
                return build.cast(self.value(cast[0]), supported_dtype(cast[1]))
            case _ if type(expr) in _CHAINS:
                combine = functools.partial(build.pointwise, _CHAINS[type(expr)])
                return functools.reduce(combine, map(self.value, _fields(expr)[0]))
            case _ if type(expr) in _OPERATORS:
                return build.pointwise(_OPERATORS[type(expr)], *map(self.value, _fields(expr)))
        raise NotImplementedError(
            f"cannot convert a {type(expr).__name__} in an index lambda: {expr}"
        )

    def array(self, expr: object) -> Node:
        if not (isinstance(expr, p.Variable) and expr.name in self.bindings):
            raise ValueError(f"an index lambda uses {expr}, but binds only {sorted(self.bindings)}")
        return self.bindings[expr.name]

    def view(self, x: Node, indices: Sequence[object], *, stretch: bool = False) -> Node | None:
        """``x[indices]``, if those are affine. With *stretch*, it has the lengths of all loops."""
        if len(indices) != x.ndim:
            raise IndexError(
                f"an index lambda has {len(indices)} indices for an array of shape {x.shape}"
            )
        rows = [row for each in indices if (row := self._affine(each)) is not None]
        if len(rows) < x.ndim:
            return None
        used = [stretch or any(row[k] for row in rows) for k in range(len(self.loops))]
        first = (
            0
            if stretch
            else min(
                [*(k for k, is_used in enumerate(used) if is_used), max(len(used) - x.ndim, 0)]
            )
        )
        shape = tuple(n if is_used else 1 for n, is_used in zip(self.shape, used, strict=True))
        offsets, steps = [row[-1] for row in rows], [row[first:-1] for row in rows]
        if not stretch and shape[first:] == x.shape and _is_identity(offsets, steps, x.shape):
            return x
        try:
            return build.view(x, shape[first:], offsets, steps)
        except IndexError:
            if self.guarded:
                return None
            raise

    def reduction(self, expr: scalar_expr.Reduce, dtype: DType | None) -> Node:
        """The value of *expr*. A sum or product is taken in *dtype*, if that is wider."""
        fold = versions.fold_of(expr)
        if fold not in _TRUTH_FOLDS and fold not in FUNCTIONS:
            raise NotImplementedError(f"cannot convert the reduction {expr.op} in an index lambda")
        inner, masks = self, []
        for name, (lower, upper) in reversed(list(expr.bounds.items())):
            inner, mask = inner._inside(name, self.value(lower), self.value(upper))
            masks += [] if mask is None else [mask]
        count = len(expr.bounds)

        def widened(x: Node) -> Node:
            if fold in _TRUTH_FOLDS:
                return build.cast(x, BOOL)
            if fold not in ("add", "multiply"):
                return build.cast(x, x.dtype)
            return build.cast(
                x, sum_dtype(x.dtype) if dtype is None else np.result_type(x.dtype, dtype)
            )

        function = _TRUTH_FOLDS.get(fold, fold)
        body = expr.inner_expr
        if not masks and isinstance(body, p.Subscript) and (axes := inner._whole_axes(body, count)):
            rest = [index for axis, index in enumerate(body.index_tuple) if axis not in axes]
            return self._entries(
                build.reduce(function, widened(self.array(body.aggregate)), axes), rest
            )
        if not masks and fold == "add" and isinstance(body, p.Product):
            factors = [inner.value(each) for each in body.children]
            shape = broadcast_shapes(*[x.shape for x in factors])
            if len(shape) == len(inner.loops) and shape[:count] == inner.shape[:count]:
                common = build.common_dtype(factors)
                labels = range(len(shape))
                terms = [labels[len(shape) - x.ndim :] for x in factors]
                return build.einsum(
                    [widened(build.cast(x, common)) for x in factors], terms, labels[count:]
                )
        x = widened(inner.value(body))
        for mask in masks:
            x = build.where(mask, x, identity_element(FUNCTIONS[function], x.dtype))
        shape = broadcast_shapes(x.shape, (*inner.shape[:count], *[1] * len(self.loops)))
        return build.reduce(function, build.broadcast_to(x, shape), range(count))

    def _inside(self, name: str, lower: Node, upper: Node) -> tuple[_Scope, Node | None]:
        """The scope in one more loop, and where that is within its bounds, unless everywhere."""
        lower, upper = build.cast(lower, INT64), build.cast(upper, INT64)
        what = f"the length of the reduction over {name}"
        lengths = known_value(build.pointwise("subtract", upper, lower), what).astype(np.int64)
        length = int(lengths.max(initial=0))
        start = int(lower.op.value.real) if isinstance(lower.op, Constant) else lower
        inner = dataclasses.replace(self, loops=(_Loop(name, length, start), *self.loops))
        if np.all(lengths == length):
            return inner, None
        return dataclasses.replace(inner, guarded=True), build.pointwise(
            "less", inner._index(0), upper
        )

    def _whole_axes(self, entry: p.Subscript, count: int) -> list[int] | None:
        """The axis along all of which each of the first *count* loops runs, if it does no more."""
        x, axes = self.array(entry.aggregate), []
        for loop in self.loops[:count]:
            users = [k for k, index in enumerate(entry.index_tuple) if _uses(index, loop.name)]
            if len(users) != 1 or not self._runs_along(loop, entry.index_tuple, x, users[0]):
                return None
            axes += users
        return axes

    def _runs_along(self, loop: _Loop, indices: Sequence[object], x: Node, axis: int) -> bool:
        index = indices[axis]
        return (
            len(indices) == x.ndim
            and p.Variable(loop.name) == index
            and loop[1:] == (x.shape[axis], 0)
        )

    def _entries(self, x: Node, indices: Sequence[object]) -> Node:
        if (view := self.view(x, indices)) is not None:
            return view
        if self.guarded and x.size == 0:
            return build.full((), 0, x.dtype)
        # The last axes are taken whole while the last loops run along them, and do no more.
        count, outer = x.ndim, self
        while (
            count > 1
            and outer.loops
            and self._runs_along(loop := outer.loops[-1], indices, x, count - 1)
        ):
            if any(_uses(each, loop.name) for each in indices[: count - 1]) or any(
                isinstance(each.start, Node) for each in self.loops
            ):
                break
            count, outer = count - 1, dataclasses.replace(outer, loops=outer.loops[:-1])
        computed = [outer.value(each) for each in indices[:count]]
        if any(each.dtype.kind not in "iu" for each in computed):
            raise IndexError("an index lambda has an index that is not an integer")
        node = build.gather(x, computed, in_bounds=self.in_bounds or self.guarded)
        if self.guarded and isinstance(node.op, Gather):
            return Node(Gather(in_bounds=False), node.inputs, node.spec)
        return node

    def _add(self, total: Node, term: object) -> Node:
        if (negated := _negated(term)) is not None:
            return build.pointwise("subtract", total, self.value(negated))
        if type(term) is int and term < 0:  # An unsigned total could not hold it.
            return build.pointwise("subtract", total, -term)
        return build.pointwise("add", total, self.value(term))

    def _axis(self, variable: p.Variable) -> int | None:
        return next((k for k, loop in enumerate(self.loops) if loop.name == variable.name), None)

    def _index(self, axis: int) -> Node:
        _, length, start = self.loops[axis]
        shape = (length, *[1] * (len(self.loops) - axis - 1))
        counter = build.relabel(build.iota(length), [0], range(len(shape)), shape)
        return counter if start == 0 else build.pointwise("add", counter, start)

    def _affine(self, expr: object) -> list[int] | None:
        """The factor of each loop's counter in *expr* and then its offset, if it is affine."""
        zeros = [0] * len(self.loops)
        match expr:
            case int() | np.integer():
                return [*zeros, int(expr)]
            case p.Variable() if (axis := self._axis(expr)) is not None:
                zeros[axis], start = 1, self.loops[axis].start
                return [*zeros, start] if isinstance(start, int) else None
            case p.Sum(children) | p.Product(children):
                rows = [row for each in children if (row := self._affine(each)) is not None]
                if len(rows) < len(children):
                    return None
                if isinstance(expr, p.Sum):
                    return [sum(column) for column in zip(*rows, strict=True)]
                *numbers, varying = sorted(rows, key=lambda row: any(row[:-1]))
                if not any(any(row[:-1]) for row in numbers):
                    return [math.prod(row[-1] for row in numbers) * each for each in varying]
        return None


def _is_identity(offsets: Sequence[int], steps: Sequence[Sequence[int]], shape: Shape) -> bool:
    """Whether a view that keeps its input's *shape* also keeps each entry in its place."""
    axes = [axis for axis, length in enumerate(shape) if length != 1]
    return not any(offsets) and all(steps[i][k] == (i == k) for i in axes for k in axes)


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


def _uses(expr: object, name: str) -> bool:
    return name in scalar_expr.get_dependencies(expr)
