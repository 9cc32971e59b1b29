"""Asks for the next blocks' data ahead of time, where a loop reads more streams than a CPU follows.

Geometric factors and index tables for each face of each element are dozens of such streams.
"""

from __future__ import annotations

from arrayctx.core.dtypes import BOOL
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Load, Loop, call, load
from arrayctx.loopir.intrinsics import PREFETCH
from arrayctx.loopir.kernel import Assign, Nest, Statement, private_scalar
from arrayctx.loops.transforms import in_order
from arrayctx.schedule.options import CACHE_LINE, UNCACHED_SIZE

#: A CPU follows so many streams by itself, and any that moves by more bytes in a block.
MAX_STREAMS, LONG_STEP = 16, 512
#: How many blocks ahead the data is asked for.
DISTANCE = 2


def prefetches(nest: Nest, variable: Expr, first: Expr, rows: int) -> list[Statement]:
    """What a block does, whose so many *rows* of the loop over *variable* start at *first*."""
    streams: dict[Expr, int] = {}
    for entry in nest.subexpressions:
        if not isinstance(entry.op, Load) or entry.op.buffer in nest.written:
            continue
        terms, offset = ix.terms_of(entry.args[0])
        step = dict(terms).get(variable, 0)
        nbytes = step * rows * entry.dtype.itemsize
        if 0 < nbytes <= LONG_STEP and all(isinstance(atom.op, Loop) for atom, _ in terms):
            apart = [(atom, c) for atom, c in terms if c > step and atom not in nest.loops[:-1]]
            outer = [(atom, c) for atom, c in terms if atom in nest.loops[:-2]]
            at = ix.affine([*apart, *outer, (first, step)], offset + DISTANCE * rows * step)
            streams[load(entry.op.buffer, at)] = nbytes
    loops = {x: sorted(x.loops - first.loops - set(nest.loops[:-2]), key=ix.name) for x in streams}
    if sum(map(ix.iterations, loops.values())) <= MAX_STREAMS or nest.iterations < UNCACHED_SIZE:
        return []
    body: list[Statement] = []
    ignored = private_scalar(BOOL)
    for start, nbytes in streams.items():
        places = (
            ix.shifted(start.args[0], at // start.dtype.itemsize)
            for at in range(0, nbytes, CACHE_LINE)
        )
        own = [
            Assign(ignored, call(PREFETCH, Expr(start.op, [at], start.dtype), dtype=BOOL))
            for at in places
        ]
        body += in_order(loops[start][::-1], own)
    return body
