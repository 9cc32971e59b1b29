"""Loop fusion: decides which nodes are stored, and inlines the rest into the loops that use them.

It takes a graph and gives groups. Each becomes a loop nest, whose intermediates skip memory::

    t = a * b; u = t + 1; v = t - 1
    # becomes one group
    for i: t = a[i] * b[i]; u[i] = t + 1; v[i] = t - 1

One backward pass over the graph collects, for each node, the indices at which its consumers
need it. The node is then either expanded at each of them, or stored by a group one *level*
earlier. Groups of one level are independent, so those with the same loops are one group: that
fuses sibling outputs and sibling reductions.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Container

from arrayctx.core.shapes import Shape
from arrayctx.core.tags import Boundary
from arrayctx.core.tagsets import asks_for_storage
from arrayctx.graph import Concatenate, Graph, Node
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr
from arrayctx.loopir.index import Index
from arrayctx.rewrite.layouts import has_contiguous_rows, is_small_matrix, row_operand
from arrayctx.schedule.costs import CostModel, Reuse
from arrayctx.schedule.expand import expand, needs_loop, reachable_parts
from arrayctx.schedule.groups import Group, Grouping, Use, Write, element
from arrayctx.schedule.in_place import EarlyRead
from arrayctx.schedule.options import LARGE_NEST, ScheduleOptions
from arrayctx.schedule.partition import MAX_UNSTACKED, Box, Partitioner
from arrayctx.schedule.reasons import Reason
from arrayctx.schedule.stores import STORE

#: A concatenation is stored when one index could fall into more parts than this.
MAX_SELECTED_PARTS = 3
#: A node is stored when divisions and remainders nest more deeply in its index.
MAX_INDEX_NESTING = 4
#: A node is stored when a small nest would compute it at more indices.
MAX_COPIES = 64


def fuse(graph: Graph, options: ScheduleOptions, in_tiles: Container[Node] = ()) -> list[Group]:
    """The groups that compute the outputs of *graph*, in an order in which they can run.

    A trial fusion stores every node that is reused. If the cost model would rather recompute some
    of those, fusion runs again. The nodes *in_tiles* are expected to stay in the cache if stored.
    """
    partitioner = Partitioner(graph.nodes, options)
    reused: dict[Node, Reuse] = {}

    def record_reuse(node: Node, reuse: Reuse) -> bool:
        reused[node] = reuse
        return True

    fusion = _Fusion(graph, options, partitioner, record_reuse)
    if reused:
        stored = {write.node for group in fusion.groups for write in group.writes}
        model = CostModel(graph.nodes, reused, stored - reused.keys(), options, in_tiles)
        if not all(itertools.starmap(model.worth_storing, reused.items())):
            fusion = _Fusion(graph, options, partitioner, model.worth_storing)
    return sorted(fusion.groups, key=lambda group: group.level)[::-1]


class _Fusion(Grouping):
    """One backward pass over a graph, which the constructor runs."""

    def __init__(
        self,
        graph: Graph,
        options: ScheduleOptions,
        partitioner: Partitioner,
        worth_storing: Callable[[Node, Reuse], bool],
    ) -> None:
        super().__init__()
        self._options, self._partitioner, self._worth_storing = options, partitioner, worth_storing
        #: For each level and shape of loops, the group that further siblings may join.
        self._open: dict[tuple[int, Shape], Group] = {}

        outputs = set(graph.outputs)
        for node in reversed(graph.nodes):
            uses = self.take_uses(node)
            if node.op.is_given:
                for producer in node.inputs:  # It must run before every use of every result.
                    self.add_uses(producer, uses)
            elif node.size == 0:
                continue
            elif node in outputs or node.op.has_several_results:
                self._store(node, uses, Reason.RESULT)
            elif uses and (reason := self._reason_to_store(node, uses)):
                self._store(node, uses, reason)
            else:
                for use in uses:
                    use.group.arguments.discard(node)
                    self._expand(node, use)

    # Whether to store

    def _reason_to_store(self, node: Node, uses: Collection[Use]) -> Reason | None:
        if any(use.group.call for use in uses):
            return Reason.OPERAND
        if node.op.is_generated:
            return None
        if node.op.must_be_stored:
            return Reason.IN_ORDER
        if asks_for_storage(node.tags):
            return Reason.TAGGED
        if node.op.moves_entries and any(_is_too_intricate(node, use.element.args) for use in uses):
            return Reason.INDEX
        if node.op.is_reindexing:
            return None
        if not all(self._within_limits(use.group, node) for use in uses) or _fans_out(node, uses):
            return Reason.KERNEL_SIZE
        reuse = _reuse(node, uses)
        if needs_loop(node, self._options):
            if reuse.repeats:
                return Reason.REUSE
            return None if all(map(_admits_reduction, uses)) else Reason.REDUCTION
        is_reused = reuse.repeats > 0 or reuse.hoisted
        return Reason.REUSE if is_reused and self._worth_storing(node, reuse) else None

    def _within_limits(self, group: Group, node: Node) -> bool:
        inputs = MAX_SELECTED_PARTS if isinstance(node.op, Concatenate) else len(node.inputs)
        options = self._options
        scale = options.large_nest_allowance if group.iterations >= LARGE_NEST else 1
        return (
            len(group.arguments) + inputs < scale * options.max_arguments
            and len(group.expansions) < scale * options.max_operations
        )

    # Where to store

    def _store(self, node: Node, uses: Collection[Use], reason: Reason) -> None:
        level = max((use.group.level for use in uses), default=-1)
        if node.op.must_be_stored:
            STORE[node.op](node.op, node, self, level + 1)
            return

        boxes = self._partitioner.boxes(node)
        fused = self._fused_stores(node, boxes, [use for use in uses if use.group.level == level])
        for box in boxes:
            use = fused.get(box)
            if use is None:
                group = self._shared_group(level if fused else level + 1, box.lengths, node)
                use = Use(group, element(node, box.at(group.loops)), ())
            use.group.write(Write(node, use.element.args, use.element, use.inner, reason))
            self._expand(node, use)

    def _fused_stores(self, node: Node, boxes: list[Box], first_uses: list[Use]) -> dict[Box, Use]:
        """For each box of *node*, a use whose group can store the box as it computes it.

        Such a use visits each element of its box exactly once. The result is empty unless all the
        *first_uses* qualify.
        """
        fused: dict[Box, Use] = {}
        if node.tags_of_type(Boundary) or any(use.group.call for use in first_uses):
            return fused
        for use in first_uses:
            loops = use.group.loops + use.inner
            lengths = tuple(map(ix.extent, loops))
            fitting = (box for box in boxes if box.lengths == lengths and box not in fused)
            box = next((box for box in fitting if box.at(loops) == use.element.args), None)
            if box is None or use.group.ordered or not self._within_limits(use.group, node):
                return {}
            if use.inner and needs_loop(node, self._options):
                return {}
            fused[box] = use
        return fused if len(fused) <= 1 or len(boxes) <= MAX_UNSTACKED else {}

    def _shared_group(self, level: int, lengths: Shape, node: Node) -> Group:
        group = self._open.get((level, lengths))
        if node.tags_of_type(EarlyRead):
            return self.new_group(level, lengths)
        if group is None or not (self._options.fuse_siblings and self._within_limits(group, node)):
            group = self._open[level, lengths] = self.new_group(level, lengths)
        return group

    # Expansion

    def _packs_operands(self, node: Node, use: Use) -> bool:
        """Whether *node* is an einsum that :mod:`arrayctx.loops.contractions` will block."""
        row = row_operand(node) if self._options.packs_operands else None
        return (
            row is not None
            and needs_loop(node, self._options)
            and use.element.args[-1:] == use.group.loops[-1:]
            and (has_contiguous_rows(node, row) or is_small_matrix(node, row))
        )

    def _expand(self, node: Node, use: Use) -> None:
        packed = use.packed or self._packs_operands(node, use)

        def read(x: Node, index: Index, inner: Index) -> Expr:
            return self.read(use.group, x, index, inner or use.inner, packed)

        use.group.expansions[use.element] = expand(node, use.element.args, read, self._options)


def _is_too_intricate(node: Node, index: Index) -> bool:
    """Whether finding the element of *node* at *index* takes too much arithmetic or selecting."""
    return max(map(ix.nesting, index), default=0) > MAX_INDEX_NESTING or (
        isinstance(node.op, Concatenate)
        and len(reachable_parts(node, node.op.axis, index)) > MAX_SELECTED_PARTS
    )


def _fans_out(node: Node, uses: Collection[Use]) -> bool:
    """Whether far smaller nests would each need many copies of *node*, as in a tree of sums."""
    if len(uses) <= MAX_COPIES:
        return False
    copies = Counter(use.group for use in uses if use.group.iterations < LARGE_NEST)
    return any(
        n > MAX_COPIES and node.size > n * group.iterations // 2 for group, n in copies.items()
    )


def _admits_reduction(use: Use) -> bool:
    """Whether a reduction can run at *use*: inside all of the group's loops, and no other one."""
    return not (use.inner or use.group.ordered) and use.element.loops == set(use.group.loops)


def _reuse(node: Node, uses: Collection[Use]) -> Reuse:
    evaluations, hoisted = 0, False
    for use in uses:
        loops = list(use.group.loops + use.inner)
        if use.packed and use.group.loops[-1] not in use.element.loops:
            loops.remove(use.group.loops[-1])
        while loops and loops[-1] not in use.element.loops:
            loops.pop()
            hoisted = True
        evaluations += ix.iterations(loops)
    contracted = any(use.inner and not use.element.loops >= set(use.group.loops) for use in uses)
    repeats = max(evaluations / node.size - 1, 0)
    return Reuse(repeats, len({use.group for use in uses}), hoisted, contracted)
