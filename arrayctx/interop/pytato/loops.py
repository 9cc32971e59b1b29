"""The index variables of an index lambda, and the analysis of subscripts that use them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pymbolic.primitives as p
from pytato.scalar_expr import get_dependencies

from arrayctx.core.shapes import Shape
from arrayctx.graph import Node, build


class Loop(NamedTuple):
    """A variable that counts up from ``start``, which may depend on the loops around it."""

    name: str
    length: int
    start: int | Node = 0

    def sole_axis(self, x: Node, indices: Sequence[object]) -> int | None:
        """The axis of *x* that this loop traverses fully in ``x[indices]``.

        None unless its variable is exactly one of the *indices*, and occurs in no other.
        """
        axes = [k for k, index in enumerate(indices) if self.name in get_dependencies(index)]
        if len(axes) != 1 or p.Variable(self.name) != indices[axes[0]]:
            return None
        return axes[0] if (self.start, self.length) == (0, x.shape[axes[0]]) else None


class Loops(tuple[Loop, ...]):
    """The loops around an expression. Its value is a node that broadcasts to their lengths.

    The loops of a reduction come before those around it. Broadcasting aligns the last axes, so a
    value from outside the reduction can then be used inside it as it is.
    """

    @property
    def shape(self) -> Shape:
        return tuple(loop.length for loop in self)

    def axis(self, variable: p.Variable) -> int | None:
        return next((k for k, loop in enumerate(self) if loop.name == variable.name), None)

    def values(self, axis: int) -> Node:
        """The values that the variable of one loop takes."""
        _, length, start = self[axis]
        shape = (length, *[1] * (len(self) - axis - 1))
        counter = build.relabel(build.iota(length), [0], range(len(shape)), shape)
        return counter if start == 0 else build.pointwise("add", counter, start)

    def view(self, x: Node, indices: Sequence[object], *, stretch: bool) -> Node | None:
        """``x[indices]``, if those are affine. With *stretch*, it has the lengths of all loops."""
        rows = self._rows(indices)
        if rows is None:
            return None
        offsets = [row[-1] for row in rows]
        if stretch:
            return build.view(x, self.shape, offsets, [row[:-1] for row in rows])
        used = [k for k in range(len(self)) if any(row[k] for row in rows)]
        axes = range(min([*used, max(len(self) - x.ndim, 0)]), len(self))
        shape = tuple(self[k].length if k in used else 1 for k in axes)
        steps = [[row[k] for k in axes] for row in rows]
        if shape == x.shape and not any(offsets):
            long = [axis for axis, length in enumerate(shape) if length != 1]
            if all(steps[i][k] == (i == k) for i in long for k in long):
                return x
        return build.view(x, shape, offsets, steps)

    def whole_last_axes(self, x: Node, indices: Sequence[object]) -> int:
        """How many of the last loops simply traverse the last axes of *x* in ``x[indices]``."""
        if any(isinstance(loop.start, Node) for loop in self):
            return 0
        most = min(len(self), x.ndim - 1)
        return next((k for k in range(most) if self[~k].sole_axis(x, indices) != x.ndim + ~k), most)

    def _rows(self, exprs: Sequence[object]) -> list[list[int]] | None:
        rows = [row for expr in exprs if (row := self._affine(expr)) is not None]
        return rows if len(rows) == len(exprs) else None

    def _affine(self, expr: object) -> list[int] | None:
        """The factor of each loop's counter in *expr* and then its offset, if it is affine."""
        match expr:
            case int() | np.integer():
                return [*[0] * len(self), int(expr)]
            case p.Variable() if (axis := self.axis(expr)) is not None:
                factors, start = [int(k == axis) for k in range(len(self))], self[axis].start
                return [*factors, start] if isinstance(start, int) else None
            case p.Sum(terms) if rows := self._rows(terms):
                return [sum(column) for column in zip(*rows, strict=True)]
            case p.Product(terms) if rows := self._rows(terms):
                *numbers, varying = sorted(rows, key=lambda row: any(row[:-1]))
                if not any(any(row[:-1]) for row in numbers):
                    return [math.prod(row[-1] for row in numbers) * each for each in varying]
        return None
