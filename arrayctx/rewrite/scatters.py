"""Sorts scatter-adds whose positions are known at compile time, so that they become sums by rows.

Each element of the result then gathers its own terms, and all can run in parallel::

    at(base)[positions].add(values)
    # becomes
    base + segment_sum(values[order], starts)
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.graph import Data, Gather, Graph, Node, Pointwise, Scatter, build
from arrayctx.graph.build.segments import segment_sum
from arrayctx.graph.inference import rebuild
from arrayctx.graph.provenance import attributed_to
from arrayctx.rewrite.folding import ConstantFolding

#: A scatter with fewer updates is not worth the memory of the index tables.
MIN_UPDATES = 1 << 14
#: With more updates per element than this, the target is small enough for each task to have a copy.
MAX_DENSITY = 32
#: The number of consecutive reads over which locality is measured, and the size of a cache line.
STRETCH, ELEMENTS_PER_LINE = 4096, 8


@dataclass
class ScatterSorting:
    """The pass. It runs after *folding*, which makes positions known, and folds its new tables."""

    folding: ConstantFolding
    enabled: bool = True

    def apply(self, graph: Graph) -> Graph:
        if not any(isinstance(node.op, Scatter) for node in graph.nodes):
            return graph
        rewritten = graph.map_nodes(_sorted)
        return graph if rewritten.outputs == graph.outputs else self.folding.apply(rewritten)


def _sorted(node: Node) -> Node | None:
    op = node.op
    if not isinstance(op, Scatter) or op.unique or not op.combine or op.combine.name != "add":
        return None
    base, positions, values = node.inputs
    # With fewer updates than elements, the sums would cost more than an update in place.
    is_worthwhile = max(MIN_UPDATES, base.size) <= positions.size <= MAX_DENSITY * base.size
    if not (is_worthwhile and isinstance(positions.op, Data)):
        return None
    rows, width = _whole_rows(positions.op.read(), base.size)
    order = np.argsort(rows, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=base.size // width))])
    narrow = np.int32 if len(rows) < 2**31 else np.int64
    with attributed_to(node.origin):
        table = build.from_host(order.astype(narrow))
        values = build.reshape(values, (len(rows), width) if width > 1 else (len(rows),))
        terms = _from_known_tables(values, table)
        if terms is None and (width >= ELEMENTS_PER_LINE or _is_local(order)):
            terms = build.gather(values, [table], in_bounds=True)
        if terms is None:
            return None
        sums = segment_sum(terms, build.from_host(starts.astype(narrow)))
        return build.pointwise("add", base, build.reshape(sums, base.shape)).with_spec(node.spec)


def _whole_rows(positions: HostArray, size: int) -> tuple[HostArray, int]:
    """The numbers of the rows that *positions* cover, and the length of a row.

    If they do not cover whole, aligned rows, each element counts as a row of length 1.
    """
    width = positions.shape[-1] if positions.ndim > 1 else 1
    lines = np.clip(positions.astype(np.int64), 0, size - 1).reshape(-1, width)
    rows = lines[:, 0] // width
    if size % width == 0 and np.array_equal(lines, rows[:, None] * width + np.arange(width)):
        return rows, width
    return lines.ravel(), 1


def _from_known_tables(values: Node, order: Node) -> Node | None:
    """``values[order]``, if that can be had by permuting only arrays known at compile time.

    That is so for a sparse product, whose values are ``coefficients * x[columns]``.
    """
    is_pointwise = isinstance(values.op, Pointwise)
    operands = []
    for x in values.inputs if is_pointwise else [values]:
        if x.ndim < values.ndim or x.shape[0] == 1:
            operands.append(x)
        elif x.trace is None:
            operands.append(build.gather(x, [order], in_bounds=True))
        elif isinstance(x.op, Gather) and all(
            at.trace is None and at.shape == order.shape for at in x.inputs[1:]
        ):
            tables = [build.gather(at, [order], in_bounds=True) for at in x.inputs[1:]]
            operands.append(rebuild(x, [x.inputs[0], *tables]))
        else:
            return None
    return rebuild(values, operands) if is_pointwise else operands[0]


def _is_local(order: HostArray) -> bool:
    """Whether reading in this *order* uses each cache line twice or more, judging by a sample."""
    lines = order[: len(order) - len(order) % STRETCH].reshape(-1, STRETCH) // ELEMENTS_PER_LINE
    sample = np.sort(lines[:: max(len(lines) // 16, 1)])
    return 2 * int(np.count_nonzero(np.diff(sample))) <= sample.size
