"""Transposition: runs a linear graph backwards, from its outputs' cotangents to its inputs'.

    dy = roll(dx * z, 1)
    # becomes
    cx = roll(cy, -1) * z

As in JAX, a complex product is transposed without a conjugate.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from arrayctx.core.dtypes import INT64
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import (
    Call,
    Checked,
    Concatenate,
    Cumulative,
    DynamicSlice,
    DynamicUpdate,
    Einsum,
    Gather,
    Node,
    Pointwise,
    Reduce,
    Reshape,
    Result,
    Roll,
    Scatter,
    SegmentSum,
    Update,
    View,
    build,
)
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.build.segments import segment_numbers
from arrayctx.graph.build.views import unviewed
from arrayctx.graph.inference import label_lengths, rebuild
from arrayctx.graph.primitives import Compound, filled
from arrayctx.graph.provenance import attributed_to
from arrayctx.graph.tables import RuleTable
from arrayctx.library.function import LibraryFunction
from arrayctx.transforms.basics import cut, downstream, flip, spread, strong, zeros
from arrayctx.transforms.cotangents import Contribution, Cotangent, Masked, Window, sliced
from arrayctx.transforms.tangents import Tangents

#: Takes a cotangent for each output of a linear map, and gives one for each of its inputs.
Pullback: TypeAlias = Callable[[Tangents], Tangents]

#: A rule takes a node, the position of an input in which it is linear, and the node's cotangent. It
#: gives the contribution to the cotangent of that input.
TRANSPOSE: RuleTable[[Node, int, Node], Contribution] = RuleTable("its transpose")


@dataclass(frozen=True)
class LinearMap(Compound):
    """A linear function of its inputs, of which only the transpose is known."""

    pullback: Pullback
    specs: tuple[ArraySpec, ...]
    #: The values that the transpose reads.
    residuals: tuple[Node, ...]

    @property
    def results(self) -> tuple[ArraySpec, ...]:
        return self.specs


class Transposition:
    """The transpose of the *outputs*, which are linear in the *unknowns*."""

    def __init__(self, unknowns: Tangents, outputs: Tangents, known: Sequence[Node] = ()) -> None:
        """The search for linear nodes stops at the *known* ones, which are free of unknowns."""
        self._unknowns, self._outputs = unknowns, outputs
        self._linear = downstream(filter(None, unknowns), filter(None, outputs), set(known))

    @property
    def residuals(self) -> list[Node]:
        """The values of the forward computation that the transpose reads."""
        kept = [
            x for node in self._linear if isinstance(node.op, LinearMap) for x in node.op.residuals
        ]
        return [*cut([], self._linear), *kept]

    def __call__(self, cotangents: Tangents, initial: Mapping[int, Node] | None = None) -> Tangents:
        """The cotangent of each unknown, added to any *initial* value for its position."""
        sums: dict[Node, Cotangent] = {}
        of_results: dict[Node, dict[int, Node]] = {}

        def add(node: Node | None, contribution: Contribution | None) -> None:
            if node in self._linear and node is not None and contribution is not None and node.size:
                sums.setdefault(node, Cotangent(node.spec)).add(contribution)

        for position, start in (initial or {}).items():
            add(self._unknowns[position], start)
        for node, cotangent in zip(self._outputs, cotangents, strict=True):
            add(node, cotangent and strong(cotangent))
        for node in reversed(self._linear):
            with attributed_to(node.origin):
                if isinstance(node.op, Compound) and node in of_results:
                    given = [of_results[node].get(k) for k in range(len(node.op.results))]
                    for x, cotangent in zip(node.inputs, self._through(node, given), strict=True):
                        add(x, cotangent)
                elif isinstance(node.op, Result) and node in sums:
                    own = of_results.setdefault(node.inputs[0], {})
                    own[node.op.position] = sums.pop(node).total().node()
                elif node in sums and node.inputs:
                    whole = sums.pop(node).total()
                    for position, x in enumerate(node.inputs):
                        if x in self._linear and x.size:
                            add(x, _contribution(node, position, whole))
        return [sums[x].total().node() if x in sums and x else None for x in self._unknowns]

    def _through(self, node: Node, cotangents: Tangents) -> Tangents:
        """The cotangents of the inputs of a node with several results."""
        if isinstance(node.op, LinearMap):
            return node.op.pullback(cotangents)
        assert isinstance(node.op, Call)
        function = node.op.callee
        assert isinstance(function, LibraryFunction)
        return [
            function.transposed(node.inputs, k, cotangents) if x in self._linear else None
            for k, x in enumerate(node.inputs)
        ]


def _contribution(node: Node, position: int, cotangent: Masked) -> Contribution:
    """What the *cotangent* of *node* adds to that of its input at *position*."""
    if not isinstance(node.op, Pointwise):
        return TRANSPOSE[node.op](node.op, node, position, cotangent.node())
    value, mask = cotangent
    x, name = node.inputs[position], node.op.function.name
    if name == "where":
        chosen = node.inputs[0] if position == 1 else pointwise("logical_not", node.inputs[0])
        mask = chosen if mask is None else pointwise("logical_and", mask, chosen)
    else:
        value = _through_function(name, node, position, value)
    if x.shape == node.shape:
        return Masked(value, mask)
    extra = node.ndim - x.ndim
    axes = [k for k, n in enumerate(node.shape) if k < extra or x.shape[k - extra] != n]
    return build.reshape(build.reduce("add", Masked(value, mask).node(), axes), x.shape)


def _through_function(name: str, node: Node, position: int, c: Node) -> Node:
    """The transpose of the pointwise function *name*, applied to the cotangent *c*."""
    x = node.inputs[position]
    match name:
        case "add" | "positive" | "copy":
            return c
        case "subtract":
            return pointwise("negative", c) if position else c
        case "negative" | "conjugate":
            return pointwise(name, c)
        case "multiply" | "divide":
            return pointwise(name, c, node.inputs[1 - position])
        case "astype" if c.dtype.kind == "c" and x.dtype.kind == "f":
            return cast(pointwise("real", c), x.dtype)
        case "astype" | "real":
            return cast(c, x.dtype)
        case "imag":
            return pointwise("multiply", cast(c, x.dtype), -1j)
    raise AssertionError(f"{name} is not linear")


@TRANSPOSE.rule(Checked)
def _checked(op: Checked, node: Node, position: int, c: Node) -> Node:
    return rebuild(node, [c, *node.inputs[1:]])


@TRANSPOSE.rule(Reshape)
def _reshape(op: Reshape, node: Node, position: int, c: Node) -> Node:
    return build.reshape(c, node.inputs[0].shape)


@TRANSPOSE.rule(Roll)
def _roll(op: Roll, node: Node, position: int, c: Node) -> Node:
    return build.roll(c, op.axis, -op.shift)


@TRANSPOSE.rule(View)
def _view(op: View, node: Node, position: int, c: Node) -> Contribution:
    followed = [[k for k, step in enumerate(row) if step and node.shape[k] > 1] for row in op.steps]
    axes = [axis for row in followed for axis in row]
    if len(set(axes)) < len(axes) or any(len(row) > 1 for row in followed):
        return _scatter_add(node, c)
    c = build.reduce("add", c, [k for k in range(c.ndim) if k not in axes and c.shape[k] > 1])
    c = build.reshape(c, tuple(n if k in axes else 1 for k, n in enumerate(node.shape)))
    patch, region = unviewed(c, op.offsets, op.steps)
    return patch if patch.shape == node.inputs[0].shape else Window(region, patch)


@TRANSPOSE.rule(Concatenate)
def _concatenate(op: Concatenate, node: Node, position: int, c: Node) -> Node:
    start = sum(x.shape[op.axis] for x in node.inputs[:position])
    return build.slice_axis(c, op.axis, slice(start, start + node.inputs[position].shape[op.axis]))


@TRANSPOSE.rule(Update)
def _update(op: Update, node: Node, position: int, c: Node) -> Node:
    patch = node.inputs[1]
    spans = zip(op.starts, op.steps, patch.shape, strict=True)
    region = tuple(range(start, start + step * n, step) for start, step, n in spans)
    return sliced(c, region) if position else build.update(c, zeros(patch), region)


@TRANSPOSE.rule(DynamicUpdate)
def _dynamic_update(op: DynamicUpdate, node: Node, position: int, c: Node) -> Node:
    patch, starts = node.inputs[1], filled(op.starts, node.inputs[2:])
    if position == 0:
        return build.dynamic_update(c, zeros(patch), starts, op.steps)
    reach = tuple(step * (n - 1) + 1 for step, n in zip(op.steps, patch.shape, strict=True))
    region = tuple(range(0, n, step) for n, step in zip(reach, op.steps, strict=True))
    return sliced(build.dynamic_slice(c, starts, reach), region)


@TRANSPOSE.rule(DynamicSlice)
def _dynamic_slice(op: DynamicSlice, node: Node, position: int, c: Node) -> Contribution:
    return _window_add(filled(op.starts, node.inputs[1:]), c)


@TRANSPOSE.rule(Gather)
def _gather(op: Gather, node: Node, position: int, c: Node) -> Contribution:
    source, *indices = node.inputs
    if any(index.ndim for index in indices):
        return _scatter_add(node, c)
    starts: list[int | Node] = [cast(index, INT64) for index in indices]
    if not op.in_bounds:
        starts = [
            pointwise("remainder", at, n) for at, n in zip(starts, source.shape, strict=False)
        ]
    return _window_add([*starts, *[0] * c.ndim], build.reshape(c, (*[1] * len(indices), *c.shape)))


def _window_add(starts: Sequence[int | Node], patch: Node) -> Contribution:
    def add_to(whole: Node) -> Node:
        old = build.dynamic_slice(whole, starts, patch.shape)
        return build.dynamic_update(whole, pointwise("add", old, patch), starts)

    return add_to


def _scatter_add(node: Node, c: Node) -> Contribution:
    """The transpose of any *node* that selects elements of its first input, as a scatter-add."""
    source = node.inputs[0]
    numbered = build.reshape(build.iota(source.size), source.shape)
    places = rebuild(node, [numbered, *node.inputs[1:]], INT64)

    def add_to(whole: Node) -> Node:
        flat = build.scatter(build.reshape(whole, (whole.size,)), places, c, "add", False)
        return build.reshape(flat, whole.shape)

    return add_to


@TRANSPOSE.rule(Scatter)
def _scatter(op: Scatter, node: Node, position: int, c: Node) -> Node:
    _, places, values = node.inputs
    if position == 0:
        return c if op.combine else build.scatter(c, places, zeros(values), None, op.unique)
    picked = build.gather(c, [places], in_bounds=True)
    if op.combine or op.unique:
        return picked
    # Of several values written to one place, only the last survives, and so gets the cotangent.
    turns = build.reshape(build.iota(places.size), places.shape)
    last = build.scatter(build.full(c.shape, 0, INT64), places, turns, "maximum", False)
    is_kept = pointwise("equal", build.gather(last, [places], in_bounds=True), turns)
    return build.where(is_kept, picked, 0)


@TRANSPOSE.rule(Reduce)
def _reduce(op: Reduce, node: Node, position: int, c: Node) -> Node:
    return spread(c, op.axes, node.inputs[0].shape)


@TRANSPOSE.rule(Cumulative)
def _cumulative(op: Cumulative, node: Node, position: int, c: Node) -> Node:
    return flip(build.scan("add", flip(c, op.axis), op.axis), op.axis)


@TRANSPOSE.rule(SegmentSum)
def _segment_sum(op: SegmentSum, node: Node, position: int, c: Node) -> Node:
    terms, starts = node.inputs
    return build.gather(c, [segment_numbers(starts, terms.shape[0])], in_bounds=True)


@TRANSPOSE.rule(Einsum)
def _einsum(op: Einsum, node: Node, position: int, c: Node) -> Node:
    operands, labels = list(node.inputs), list(op.operands)
    own, operands[position], labels[position] = labels[position], c, op.output
    present = [label for label in own if any(label in each for each in labels)]
    lengths = label_lengths(op, node.inputs)
    if len(operands) > 1:
        c = build.einsum(operands, labels, present)
    return build.relabel(
        c, present if len(operands) > 1 else op.output, own, tuple(lengths[k] for k in own)
    )
