"""Vector code for the functions that may call the math library, which no compiler vectorises.

A loop that calls them is cut into tiles. One loop over a tile gathers the calls' arguments in
private arrays, a second applies the functions' vector forms to those, and a third does the
rest. The first and the third have no call left in them, so the compiler vectorises them.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from arrayctx.graph import Pointwise
from arrayctx.graph.walk import postorder
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, Load, load, number, subexpressions, vector_of
from arrayctx.loopir.intrinsics import LIBRARY_CALLS
from arrayctx.loopir.kernel import Assign, Body, For, Statement, expressions, substitute

#: How many iterations a tile has.
TILE = 128
#: Each level of calls within calls costs two more loops to compile. Deeper ones stay scalar.
MAX_LEVELS = 6
#: The most private memory for one loop's arrays.
MAX_BYTES = 1 << 18
#: An upper bound for an index that has no known one.
UNBOUNDED = 1 << 48


def with_vector_math(loop: For, vector_bytes: int) -> Body:
    """*loop*, which holds only assignments and may run in any order, with vector calls."""
    levels = _levels(loop)
    if not levels or len(levels) > MAX_LEVELS:
        return [loop]
    tile = ix.loop("tile_of_calls", 0, UNBOUNDED)
    first = ix.affine([(loop.start, 1), (tile, TILE)])
    count = ix.clamp(ix.affine([(loop.stop, 1), (first, -1)]), 0, TILE, always=True)
    stop, lane = ix.affine([(first, 1), (count, 1)]), ix.affine([(loop.variable, 1), (first, -1)])

    known: dict[Expr, Expr] = {}
    body: list[Statement] = []
    arrays: list[Buffer] = []

    def array_for(expr: Expr) -> Buffer:
        arrays.append(Buffer(TILE, expr.dtype, "private"))
        return arrays[-1]

    for position, calls in enumerate(levels):
        arguments = [arg for each in calls for arg in each.args]
        later = [
            *(arg for level in levels[position + 1 :] for c in level for arg in c.args),
            *expressions(loop.body),
        ]
        kept = {
            x: load(array_for(x), lane)
            for x in needed_again(loop.variable, arguments, later, {*known, *calls})
        }
        staged = {each: [array_for(arg) for arg in each.args] for each in calls}
        fill = [
            Assign(load(b, lane), x) for c in calls for b, x in zip(staged[c], c.args, strict=True)
        ]
        fill += [Assign(element, expr) for expr, element in kept.items()]
        clear, apply = _vector_calls(staged, count, vector_bytes)
        body += [*clear, For(loop.variable, first, stop, substitute(fill, known)), *apply]
        known |= kept | {each: load(staged[each][0], lane) for each in calls}
    if sum(each.nbytes for each in arrays) > MAX_BYTES:
        return [loop]
    body.append(For(loop.variable, first, stop, substitute(loop.body, known)))
    tiles = rounded_up(ix.affine([(loop.stop, 1), (loop.start, -1)]), TILE)
    return [For(tile, ix.fixed(0), tiles, tuple(body))]


def _levels(loop: For) -> list[list[Expr]]:
    """The library calls that vary with the loop. Each needs only those of earlier levels."""
    depths: dict[Expr, int] = {}
    levels: list[list[Expr]] = []
    for expr in subexpressions(expressions(loop.body)):
        depth = max((depths[arg] for arg in expr.args), default=0)
        if (
            isinstance(expr.op, Pointwise)
            and loop.variable in expr.loops
            and expr.dtype.kind == "f"
            and expr.op.function in LIBRARY_CALLS
        ):
            if depth == len(levels):
                levels.append([])
            levels[depth].append(expr)
            depth += 1
        depths[expr] = depth
    return levels


def needed_again(
    variable: Expr, now: list[Expr], later: list[Expr], known: Collection[Expr]
) -> list[Expr]:
    """The outermost values that are computed for *now* and wanted for *later* too."""
    computed = set(postorder(now, lambda expr: () if expr in known else expr.args))
    reached = postorder(later, lambda expr: () if expr in known or expr in computed else expr.args)
    return [
        x
        for x in reached
        if x in computed and x not in known and variable in x.loops and isinstance(x.op, Pointwise)
    ]


def _vector_calls(
    staged: Mapping[Expr, list[Buffer]], count: Expr, vector_bytes: int
) -> tuple[list[Assign], list[For]]:
    """Statements that clear the lanes beyond *count*, and loops that make the calls in place."""
    clear, apply = [], []
    for dtype in dict.fromkeys(each.dtype for each in staged):
        lanes = vector_bytes // dtype.itemsize
        vector, vectors = vector_of(dtype, lanes), rounded_up(count, lanes)
        counter = ix.loop("vector", 0, TILE // lanes)
        at, last = ix.affine([(counter, lanes)]), ix.affine([(vectors, lanes)], -lanes)
        own = {each: arrays for each, arrays in staged.items() if each.dtype == dtype}
        # A huge value left in an unused lane would send the vector down the library's path.
        zeros = number(0, vector)
        clear += [
            Assign(Expr(Load(b), [last], vector), zeros) for arrays in own.values() for b in arrays
        ]
        calls = []
        for each, arrays in own.items():
            operands = [Expr(Load(buffer), [at], vector) for buffer in arrays]
            calls.append(Assign(operands[0], Expr(each.op, operands, vector)))
        apply.append(For(counter, ix.fixed(0), vectors, tuple(calls)))
    return clear, apply


def rounded_up(x: Expr, divisor: int) -> Expr:
    """``ceil(max(x, 0) / divisor)``, in a form that does not depend on the range of *x*."""
    positive = ix.clamp(x, 0, UNBOUNDED, always=bool(x.loops))
    return ix.divide(ix.shifted(positive, divisor - 1), divisor)[0]
