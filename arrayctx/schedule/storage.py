"""Which buffer holds which node."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from arrayctx.core.tagsets import name_hint
from arrayctx.graph import Call, Input, Node, Reshape, Result, View, build
from arrayctx.loopir.expr import Buffer, Space
from arrayctx.schedule.reasons import Reason


class Buffers(dict[Node, Buffer]):
    """Makes a buffer for each node that is asked for.

    A node keeps its buffer from an *earlier* attempt, unless it is now stored for another reason.
    """

    def __init__(self, reasons: Mapping[Node, Reason], earlier: Buffers | None = None) -> None:
        self._reasons = reasons
        self._made: dict[Hashable, Buffer] = {} if earlier is None else earlier._made

    def __missing__(self, node: Node) -> Buffer:
        space: Space = "value" if _is_passed_by_value(node) else "global"
        reason = self._reasons.get(node)
        key: Hashable = node, reason
        if isinstance(node.op, Result):  # Under whatever tags, it is one array.
            reason, key = Reason.WRITTEN_WHOLE, (node.op, node.inputs)
        buffer = Buffer(node.size, node.dtype, space, name_hint(node.tags), node.shape, reason)
        return self.setdefault(node, self._made.setdefault(key, buffer))


def storage_of(node: Node) -> Node:
    """The node whose buffer can serve as *node*'s, since it has the same elements in order."""
    node = without_aliases(node)
    return build.copy(node) if _is_passed_by_value(node) else node


def without_aliases(node: Node) -> Node:
    """The array of which *node* is only a reshape, or else *node* itself."""
    while _is_contiguous_alias(node):
        node = node.inputs[0]
    return node


def with_stored_operands(node: Node) -> Node | None:
    """A call, loop or branch on the buffers behind its operands. None for any other node.

    A call takes even its numbers in memory.
    """
    if not node.op.has_several_results:
        return None
    return node.with_inputs(
        map(storage_of if isinstance(node.op, Call) else without_aliases, node.inputs)
    )


def _is_contiguous_alias(node: Node) -> bool:
    if not isinstance(node.op, View):
        return isinstance(node.op, Reshape)
    x = node.inputs[0]
    old = [row for row, length in zip(node.op.steps, x.shape, strict=True) if length != 1]
    new = [axis for axis, length in enumerate(node.shape) if length != 1]
    followed = [[axis for axis in new if row[axis]] for row in old]
    return node.size == x.size and not any(node.op.offsets) and followed == [[axis] for axis in new]


def _is_passed_by_value(node: Node) -> bool:
    return isinstance(node.op, Input) and node.op.by_value
