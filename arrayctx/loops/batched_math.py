"""Batches a loop's many calls of one math function, as in reaction rates, into one tight loop.

Inlined side by side, the calls would compete for registers, and each would be compiled anew::

    for i: y[i] = exp(a * x[i]) + exp(b * x[i]) + ...
    # becomes, for each tile
    for i: t[0, i] = a * x[i]; t[1, i] = b * x[i]; ...
    for k: t[k] = exp(t[k])
    for i: y[i] = t[0, i] + t[1, i] + ...
"""

from __future__ import annotations

from dataclasses import replace

from arrayctx.graph import Pointwise
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, load, subexpressions
from arrayctx.loopir.intrinsics import INLINE
from arrayctx.loopir.kernel import Assign, Body, For, expressions, substitute
from arrayctx.loops.interleaving import interleaved_vectors
from arrayctx.loops.transforms import whole_loop
from arrayctx.loops.vector_math import UNBOUNDED, needed_again, rounded_up
from arrayctx.util.integers import floor_power_of_two

#: A function with fewer calls than this is inlined at each of them.
MIN_CALLS = 6
#: The arguments of a tile's calls take about this many bytes. The tile's length is a power of two
#: in this range.
TILE_BYTES, TILE_LENGTHS = 1 << 14, range(16, 129)

_FUNCTIONS = frozenset(INLINE.values())


def batched_length(variable: Expr, body: Body, lanes: int) -> int:
    """The length of a tile of an innermost loop, or 0 if it has too few calls or iterations."""
    levels = _levels(variable, body)
    nbytes = sum(x.dtype.itemsize for level in levels for calls in level for x in calls)
    room = min(max(TILE_BYTES // max(nbytes, 1), TILE_LENGTHS[0]), TILE_LENGTHS[-1])
    trips = floor_power_of_two(min(room, ix.extent(variable) // 4 or 1))
    return trips if levels and trips in TILE_LENGTHS and trips >= lanes else 0


def with_batched_math(loop: For, lanes: int, trips: int) -> For:
    """*loop* in tiles of length *trips*. The last tile may overlap the one before."""
    variable, body, tile = loop.variable, loop.body, ix.loop("tile_of_calls", 0, UNBOUNDED)
    levels = _levels(variable, body)
    length = ix.affine([(loop.stop, 1), (loop.start, -1)])
    beyond = ix.clamp(ix.affine([(length, 1), (tile, -trips)], -trips), 0, UNBOUNDED)
    first = ix.affine([(loop.stop, 1), (beyond, -1)], -trips)
    lane = ix.affine([(variable, 1), (first, -1)])

    def in_vectors(own: For) -> For:
        vectors = interleaved_vectors(own.variable, own.body, lanes, trips)
        return replace(own, lanes=vectors * lanes, vectors=vectors)

    def over_tile(statements: Body) -> For:
        stop = ix.shifted(first, trips)
        return in_vectors(For(variable, first, stop, substitute(statements, known)))

    known: dict[Expr, Expr] = {}
    steps: list[For] = []
    for position, level in enumerate(levels):
        now = [x for calls in level for x in calls]
        later = [x for each in levels[position + 1 :] for calls in each for x in calls]
        again = needed_again(
            variable,
            [arg for x in now for arg in x.args],
            [*(arg for x in later for arg in x.args), *expressions(body)],
            {*known, *now},
        )
        found = {x: load(Buffer(trips, x.dtype, "private"), lane) for x in again}
        fill, apply = [Assign(element, x) for x, element in found.items()], []
        for calls in level:
            count, like = len(calls) * trips, calls[0]
            arrays = [Buffer(count, x.dtype, "private") for x in like.args]
            at = ix.loop("k", 0, count)
            for k, each in enumerate(calls):
                elements = [load(array, ix.shifted(lane, k * trips)) for array in arrays]
                fill += map(Assign, elements, each.args)
                found[each] = elements[0]
            operands = [load(array, at) for array in arrays]
            call = Assign(operands[0], Expr(like.op, operands, like.dtype))
            apply.append(in_vectors(whole_loop(at, [call])))
        steps += [over_tile(fill), *apply]
        known |= found
    return For(tile, ix.fixed(0), rounded_up(length, trips), (*steps, over_tile(body)))


def _levels(variable: Expr, body: Body) -> list[list[list[Expr]]]:
    """The calls, grouped by level and then by function. A call needs only earlier levels."""
    depths: dict[Expr, int] = {}
    alike: dict[tuple[int, Pointwise, str], list[Expr]] = {}
    for expr in subexpressions(expressions(body)):
        depths[expr] = depth = max((depths[arg] for arg in expr.args), default=0)
        op = expr.op
        if isinstance(op, Pointwise) and op.function in _FUNCTIONS and variable in expr.loops:
            depths[expr] += 1
            alike.setdefault((depth, op, expr.dtype.str), []).append(expr)
    levels: dict[int, list[list[Expr]]] = {}
    for (depth, *_), calls in alike.items():
        if len(calls) >= MIN_CALLS and calls[0].dtype.kind == "f":
            levels.setdefault(depth, []).append(calls)
    return [levels[depth] for depth in sorted(levels)]
