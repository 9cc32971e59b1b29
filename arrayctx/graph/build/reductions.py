"""Reductions, scans and contractions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from arrayctx.core.shapes import one_axis
from arrayctx.graph.build.pointwise import cast, common_dtype
from arrayctx.graph.build.views import full, relabel
from arrayctx.graph.inference import make_node
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Cumulative, Einsum, Reduce
from arrayctx.ops import FUNCTIONS, identity_element


def reduce(name: str, x: Node, axes: Sequence[int]) -> Node:
    """*x* reduced over *axes*, in its own dtype.

    *name* is ``"add"``, ``"multiply"``, ``"maximum"`` or ``"minimum"``.
    """
    function, axes = FUNCTIONS[name], sorted({one_axis(axis, x.ndim) for axis in axes})
    if x.size == 0:
        shape = tuple(length for axis, length in enumerate(x.shape) if axis not in axes)
        return full(shape, identity_element(function, x.dtype), x.dtype)
    if not axes:
        return cast(x, x.dtype)
    return make_node(Reduce(function, tuple(axes)), [x])


def scan(name: str, x: Node, axis: int) -> Node:
    """Like ``numpy.cumsum`` along *axis*, but with the function *name* and in the dtype of *x*."""
    if x.size == 0 or x.shape[axis] == 1:
        return x
    return make_node(Cumulative(FUNCTIONS[name], one_axis(axis, x.ndim)), [x])


def einsum(
    operands: Sequence[Node], labels: Sequence[Sequence[Hashable]], output: Sequence[Hashable]
) -> Node:
    """Like ``numpy.einsum``: the product of *operands*, summed over the labels not in *output*.

    *labels* has a sequence for each operand, with a label for each of its axes, as in
    ``einsum([a, b], ["ij", "jk"], "ik")``. Axes of length 1 broadcast.
    """
    lengths = _label_lengths(operands, labels)
    if len(lengths.keys() & output) != len(output):
        raise ValueError(f"einsum: the output {output!r} must have distinct labels from {labels!r}")
    dtype = common_dtype([cast(operand, operand.dtype) for operand in operands])
    if 0 in lengths.values():
        return full(tuple(lengths[label] for label in output), 0, dtype)

    numbers = {label: number for number, label in enumerate(dict.fromkeys([*output, *lengths]))}
    factors, numbered = [], []
    for operand, own in zip(operands, labels, strict=True):
        # Drop the axes that broadcast, and take the diagonal where a label repeats.
        full_length = [
            k if n == lengths[k] else None for k, n in zip(own, operand.shape, strict=True)
        ]
        kept = list(dict.fromkeys(label for label in full_length if label is not None))
        factor = relabel(operand, full_length, kept, tuple(lengths[k] for k in kept))
        factors.append(cast(factor, dtype))
        numbered.append(tuple(numbers[label] for label in kept))
    return make_node(Einsum(tuple(numbered), tuple(range(len(output)))), factors)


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
