"""Prefetches the data of later blocks, where a loop reads more streams than a CPU can track.

Geometric factors and index tables for each face of each cell of a mesh are dozens of such streams.
"""

from __future__ import annotations

from arrayctx.core.dtypes import BOOL
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Expr, Load, Loop, call, load
from arrayctx.loopir.intrinsics import PREFETCH
from arrayctx.loopir.kernel import Assign, Nest, Statement, private_scalar
from arrayctx.loops.transforms import in_order
from arrayctx.schedule.options import CACHE_LINE, UNCACHED_SIZE

#: The hardware prefetcher tracks this many streams, and any that advances by more than this many
#: bytes in a block.
MAX_STREAMS, LONG_STEP = 16, 512
#: How many blocks ahead the data is prefetched.
DISTANCE = 2


def prefetches(nest: Nest, variable: Expr, first: Expr, rows: int) -> list[Statement]:
    """The prefetches for the block that has *rows* iterations of *variable*, from *first* on."""
    streams: dict[Expr, int] = {}
    for element in nest.subexpressions:
        if not isinstance(element.op, Load) or element.op.buffer in nest.written:
            continue
        terms, offset = ix.terms_of(element.args[0])
        step = dict(terms).get(variable, 0)
        nbytes = step * rows * element.dtype.itemsize
        if 0 < nbytes <= LONG_STEP and all(isinstance(atom.op, Loop) for atom, _ in terms):
            apart = [(atom, c) for atom, c in terms if c > step and atom not in nest.loops[:-1]]
            outer = [(atom, c) for atom, c in terms if atom in nest.loops[:-2]]
            at = ix.affine([*apart, *outer, (first, step)], offset + DISTANCE * rows * step)
            streams[load(element.op.buffer, at)] = nbytes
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
