"""Reductions, scans and contractions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from arrayctx.core.spec import ArraySpec
from arrayctx.graph.build.axis_tags import result_spec
from arrayctx.graph.build.pointwise import cast, common_dtype
from arrayctx.graph.build.views import full, relabel
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Cumulative, Einsum, Reduce
from arrayctx.ops import FUNCTIONS, identity_element


def reduce(name: str, x: Node, axes: Sequence[int]) -> Node:
    """The fold of ``add``, ``multiply``, ``maximum`` or ``minimum`` over *axes*, in *x*'s dtype."""
    function = FUNCTIONS[name]
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = tuple(x.shape[axis] for axis in kept)
    if x.size == 0:
        return full(shape, identity_element(function, x.dtype), x.dtype)
    if not axes:
        return cast(x, x.dtype)
    spec = result_spec(shape, x.dtype, [x], lambda *_: [(k, kept.index(k)) for k in kept])
    return Node(Reduce(function, tuple(sorted(axes))), [x], spec)


def scan(name: str, x: Node, axis: int) -> Node:
    """The running fold of the function *name* along *axis*, in *x*'s dtype."""
    if x.size == 0 or x.shape[axis] == 1:
        return x
    return Node(
        Cumulative(FUNCTIONS[name], axis),
        [x],
        ArraySpec(x.shape, x.dtype, axis_tags=x.spec.axis_tags),
    )


def einsum(
    operands: Sequence[Node], labels: Sequence[Sequence[Hashable]], output: Sequence[Hashable]
) -> Node:
    """The contraction of *operands*, whose axes have *labels*. Axes of length 1 broadcast."""
    lengths = _label_lengths(operands, labels)
    dtype = common_dtype([cast(operand, operand.dtype) for operand in operands])
    shape = tuple(lengths[label] for label in output)
    if 0 in lengths.values():
        return full(shape, 0, dtype)

    numbers = {label: number for number, label in enumerate(dict.fromkeys([*output, *lengths]))}
    factors, numbered = [], []
    for operand, own in zip(operands, labels, strict=True):
        real = [k if n == lengths[k] else None for k, n in zip(own, operand.shape, strict=True)]
        kept = list(dict.fromkeys(label for label in real if label is not None))
        factors.append(cast(relabel(operand, real, kept, tuple(lengths[k] for k in kept)), dtype))
        numbered.append(tuple(numbers[label] for label in kept))

    def pairs(position: int, _: Node) -> list[tuple[int, int]]:
        return [pair for pair in enumerate(numbered[position]) if pair[1] < len(output)]

    op = Einsum(tuple(numbered), tuple(range(len(output))))
    return Node(op, factors, result_spec(shape, dtype, factors, pairs))


def _label_lengths(
    operands: Sequence[Node], labels: Sequence[Sequence[Hashable]]
) -> dict[Hashable, int]:
    lengths: dict[Hashable, int] = {}
    for operand, own in zip(operands, labels, strict=True):
        within: dict[Hashable, int] = {}
        for label, length in zip(own, operand.shape, strict=True):
            known = lengths.setdefault(label, length)
            if within.setdefault(label, length) != length or len({1, known, length}) > 2:
                shapes = ", ".join(str(each.shape) for each in operands)
                raise ValueError(
                    f"einsum: index {label!r} has the lengths {known} and {length} in operands "
                    f"of shapes {shapes}"
                )
            if known == 1:
                lengths[label] = length
    return lengths
