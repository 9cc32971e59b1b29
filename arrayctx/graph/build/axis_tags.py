"""How the tags of axes pass from operands to a result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from arrayctx.core.dtypes import DType
from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec
from arrayctx.core.tags import Tags, inherit_tags
from arrayctx.graph.node import Node

#: For one operand, the pairs (its axis, the result's axis that runs along it).
Pairing = Callable[[int, Node], Iterable[tuple[int, int]]]


def result_spec(shape: Shape, dtype: DType, operands: Sequence[Node], pairs: Pairing) -> ArraySpec:
    """The spec of a result whose axes inherit tags as ``pairs(position, operand)`` says."""
    spec = ArraySpec(shape, dtype)
    if not any(operand.spec.axis_tags for operand in operands):
        return spec
    sources: list[list[Tags]] = [[] for _ in shape]
    for position, operand in enumerate(operands):
        for source, axis in pairs(position, operand):
            sources[axis].append(operand.spec.tags_of_axis(source))
    return spec.with_axis_tags(map(inherit_tags, sources))


def aligned_right(operand: Node, shape: Shape) -> list[tuple[int, int]]:
    """The pairs of axes when *operand* broadcasts to *shape*, without those that stretch."""
    pairs = enumerate(range(len(shape) - operand.ndim, len(shape)))
    return [(source, axis) for source, axis in pairs if operand.shape[source] == shape[axis]]
