"""Builds the expressions for the offsets and scalars that vary among a nest's iterations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from arrayctx.core.dtypes import INT64, as_scalar
from arrayctx.graph import Constant, Node, build
from arrayctx.graph.build import pointwise

#: A value for each run of the innermost body, in order.
Integers: TypeAlias = NDArray[np.int64]


class Nest:
    """The empty loop nest, whose body runs once. :class:`Within` adds a loop to a nest."""

    def integer(self, values: Integers) -> int | Node:
        """An expression that takes these *values* in turn. It is affine or reads a table."""
        return int(values[0])

    def number(self, leaves: Sequence[Node]) -> Node:
        """Like :meth:`integer`, for constants and for scalar arguments of the program."""
        return leaves[0]


class Within(Nest):
    """A loop with a *counter*. *counts* has its length for each iteration of the *outer* nest."""

    def __init__(self, outer: Nest, counter: Node, counts: Integers) -> None:
        self._outer, self._counter, self._counts = outer, counter, counts
        self._firsts = np.cumsum(counts) - counts
        self._iterations = np.arange(counts.sum()) - np.repeat(self._firsts, counts)

    def integer(self, values: Integers) -> int | Node:
        starts, step = values[self._firsts], int(values[1]) - int(values[0])
        if not np.array_equal(values, np.repeat(starts, self._counts) + step * self._iterations):
            return self._look_up(build.from_host(values))
        start = self._outer.integer(starts)
        if not step:
            return start
        moved = self._counter if step == 1 else pointwise("multiply", self._counter, step)
        return moved if start == 0 else pointwise("add", moved, start)

    def number(self, leaves: Sequence[Node]) -> Node:
        if all(leaves[k] is leaves[k - 1] for k in np.flatnonzero(self._iterations).tolist()):
            return self._outer.number([leaves[k] for k in self._firsts])
        dtype = leaves[0].dtype
        known = [as_scalar(x.op.value, dtype) for x in leaves if isinstance(x.op, Constant)]
        if len(known) == len(leaves):
            return self._look_up(build.from_host(known))
        return self._look_up(build.concatenate([build.reshape(x, (1,)) for x in leaves], 0))

    def _look_up(self, table: Node) -> Node:
        first = build.cast(build.constant(self._outer.integer(self._firsts)), INT64)
        return build.gather(table, [pointwise("add", self._counter, first)], in_bounds=True)
