"""How many vectors of a loop to work on side by side.

A processor overlaps the iterations of a loop only if a few of them fit into its window of
instructions. A long chain of dependent operations, such as ``tanh(exp(x))``, then waits at each
link. Several vectors that go through each operation together fill those waits.
"""

from __future__ import annotations

from arrayctx.graph import Pointwise
from arrayctx.loopir.expr import Expr, subexpressions
from arrayctx.loopir.kernel import Body, expressions

#: A shorter chain, in additions, overlaps with those of the next iterations.
LONG_CHAIN = 20
#: This many independent operations keep a core busy. More would only run out of registers.
BUSY = 8
#: The share of the iterations that may be done twice because the last vectors overlap.
MAX_WASTE = 0.15


def interleaved_vectors(variable: Expr, body: Body, lanes: int, trips: int) -> int:
    """How many vectors of *lanes* to interleave in an innermost loop of length *trips*."""
    chains: dict[Expr, int] = {}
    work = 0
    for expr in subexpressions(expressions(body)):
        op = expr.op
        cost = op.function.cost if isinstance(op, Pointwise) and variable in expr.loops else 0
        chains[expr], work = cost + max((chains[x] for x in expr.args), default=0), work + cost
    chain = max(chains.values())
    for factor in (4, 2) if chain >= LONG_CHAIN else ():
        wide = factor * lanes
        if factor * work <= BUSY * chain and wide <= trips and -trips % wide <= MAX_WASTE * trips:
            return factor
    return 1
