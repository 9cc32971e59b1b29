"""Transposes for GPUs, tiled through local memory.

Where a nest reads an array along another loop than it writes, a work-group copies a square of that
array to local memory first. So neighbouring work-items both read and write neighbouring elements::

    for i, j: y[i, j] = x[j, i] + z[i, j]
    # becomes, for each tile
    for j, i: square[j, i] = x[j, i];  barrier;  for i, j: y[i, j] = square[j, i] + z[i, j]
"""

from __future__ import annotations

from dataclasses import dataclass

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, Load, load, subexpressions
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import Assign, Barrier, Body, Kernel, Nest, expressions, substitute
from arrayctx.loops.grid import Grid, unravel
from arrayctx.loops.transforms import collapse, is_contiguous
from arrayctx.util.integers import ceil_div

#: The sides that a square may have. Along a shorter axis, the cache serves as well.
SIDES = (32, 16, 8)


@dataclass(frozen=True)
class Transpose:
    """A pointwise *body* that is contiguous along *written*, but for *loads* along *read*."""

    loops: Index
    body: Body
    written: Expr
    read: Expr
    loads: tuple[Expr, ...]

    @classmethod
    def of(cls, nest: Nest) -> Transpose | None:
        if nest.ordered or len(nest.loops) < 2:
            return None
        loops, body = collapse(nest.loops, nest.assignments)
        long = [each for each in loops if ix.extent(each) >= SIDES[-1]]
        target = body[0].target
        if (written := next((each for each in long if _runs_along(target, each)), None)) is None:
            return None
        strided = [
            each
            for each in subexpressions(expressions(body))
            if isinstance(each.op, Load)
            and each.op.buffer not in nest.written
            and not is_contiguous(each.args[0], written)
        ]
        loads = {loop: tuple(x for x in strided if _runs_along(x, loop)) for loop in long}
        read = max(long, key=lambda loop: len(loads[loop]))
        return cls(loops, body, written, read, loads[read]) if loads[read] else None

    def kernel(self, group_size: int, local_bytes: int, grid: Grid) -> Kernel | None:
        """The kernel with the largest squares that fit in local memory.

        If even the smallest do not fit for all loads, some loads are not staged. The result is None
        if none can be.
        """
        loads, shortest = list(self.loads), min(ix.extent(self.written), ix.extent(self.read))

        def fits(side: int) -> bool:
            return side * (side + 1) * sum(each.dtype.itemsize for each in loads) <= local_bytes

        while loads and not fits(SIDES[-1]):
            loads.pop()
        if not loads:
            return None
        side = next(each for each in SIDES if fits(each) and each <= shortest)
        item, axes = ix.rigid_loop("item", min(group_size, side**2)), (self.written, self.read)
        tiles = [ix.loop(f"tile{k}", 0, ceil_div(ix.extent(x), side)) for k, x in enumerate(axes)]
        within = tuple(ix.rigid_loop(f"within{k}", side) for k in range(2))

        def on_tile(order: Index, body: Body) -> Body:
            for axis, tile, offset in zip(axes, tiles, within, strict=True):
                body = grid.at(ix.affine([(tile, side), (offset, 1)]), (axis,), body)
            return grid.shared_out(item, order, body)

        # Padding each row by one element avoids bank conflicts in the local memory.
        address = ix.linear(within, (side, side + 1))
        staged = {x: load(Buffer(side * (side + 1), x.dtype, "local"), address) for x in loads}
        body = [
            *on_tile(within, [Assign(copy, element) for element, copy in staged.items()]),
            Barrier(),
            *on_tile(within[::-1], substitute(self.body, staged)),
        ]
        places = (*(each for each in self.loops if each not in axes), *tiles[::-1])
        worker = ix.loop("worker", 0, ix.iterations(places))
        return Kernel(tuple(unravel(worker, places, body)), ix.extent(worker), worker, item=item)


def _runs_along(element: Expr, loop: Expr) -> bool:
    return loop in element.loops and is_contiguous(element.args[0], loop)
