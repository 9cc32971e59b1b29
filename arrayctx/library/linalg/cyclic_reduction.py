"""Long tridiagonal systems as a graph, in which all equations are worked on side by side.

Equations ``2k`` and ``2k + 1`` are a *link* between two pairs of unknowns: ``x[2k - 1], x[2k]`` and
``x[2k + 1], x[2k + 2]``. Each round joins neighbouring links, by eliminating the pair that they
share with partial pivoting. The new link takes the place of the left one, and the two pivot rows
that of the right one. Once a single link is left, rounds in the other order find the unknowns.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Loop, Node, build
from arrayctx.graph.bodies import Body, loop_parameters
from arrayctx.graph.build.calls import compound
from arrayctx.library.linalg.matrices import epsilon
from arrayctx.library.linalg.terms import Term, pivoted, where
from arrayctx.util.integers import ceil_div

#: An equation: its coefficients, and then its right side.
Row = Sequence[Term]


def solved_by_reduction(operands: Sequence[Node]) -> tuple[Node, Node]:
    """The solutions of systems along the first axis, and whether a pivot may be rounding error.

    The *operands* are three diagonals and the right sides, all of one shape.
    """
    n, *batch = operands[0].shape
    dtype, links = operands[0].dtype, ceil_div(n, 2)
    place = Term(build.reshape(build.iota(links), (links, *[1] * len(batch))))
    zero = Term(build.full((links, *batch), 0, dtype))

    def equations(offset: int) -> Row:
        """The even or the odd equations. A system of odd size is padded with ``x[n] == 0``."""
        number = place * 2 + offset
        lower, diagonal, upper, b = (_at(Term(x), number.apply("minimum", n - 1)) for x in operands)
        is_real = number.apply("less", n)
        return [
            where(is_real.apply("logical_and", number > 0), lower, 0),
            where(is_real, diagonal, 1),
            where(number.apply("less", n - 1), upper, 0),
            where(is_real, b, 0),
        ]

    def join(distance: Term, *state: Term) -> Row:
        """One round of elimination, which joins the links that are *distance* apart."""
        left = place.apply("bitwise_and", distance.apply("invert"))
        right = left + distance
        a = [_at(x, left) for x in state[:10]]
        b = [_at(x, right.apply("minimum", links - 1)) for x in state[:10]]
        # The columns are the shared pair, the left one, the right one and the right side.
        rows = [[*x[2:4], *x[:2], zero, zero, x[4]] for x in (a[:5], a[5:])]
        rows += [[*x[:2], zero, zero, *x[2:]] for x in (b[:5], b[5:])]
        first, rest = _eliminated(rows)
        second, (upper, lower) = _eliminated(rest)
        new = zip([*upper, *lower, *state[10:]], [*first, *second], state, strict=True)
        is_idle = place.apply("bitwise_and", distance - 1).apply("not_equal", 0) | (
            right > links - 1
        )
        return [where(is_idle, old, where(place > left, pivot, link)) for link, pivot, old in new]

    # A link is two equations of five terms each. Two pivot rows have seven and six terms.
    even, odd = equations(0), equations(1)
    state = _rounds(join, [*even[:3], zero, even[3], zero, *odd, zero, zero, zero], [], links)

    # The outer two of the last link's unknowns lie beyond the system.
    ends = [_at(x, Term(build.full((1,) * zero.node.ndim, 0, INT64))) for x in state]
    top, ((pivot, side),) = _eliminated([[ends[k + 1], ends[k + 2], ends[k + 4]] for k in (0, 5)])
    last = side / pivot
    start = (top[2] - top[1] * last) / top[0]

    def substitute(distance: Term, p: Term, q: Term, last: Term, *rows: Term) -> Row:
        """One round of back substitution. *p* and *q* hold the pair of unknowns of each link."""
        before, after = (place - distance).apply("maximum", 0), place + distance
        is_end, after = after > links - 1, after.apply("minimum", links - 1)
        known = [_at(p, before), _at(q, before)]
        known += [where(is_end, last, _at(p, after)), where(is_end, 0, _at(q, after))]
        second = _unknown(rows[7:], known)
        first = _unknown(rows[:7], [second, *known])
        is_active = (place.apply("bitwise_and", distance * 2 - 1) - distance).is_zero
        return where(is_active, first, p), where(is_active, second, q)

    p, q = _rounds(substitute, [zero, zero + start], [last, *state], links, reverse=True)
    number = Term(build.reshape(build.iota(n), (n, *[1] * len(batch))))
    pair = (number + 1).apply("right_shift", 1)
    inner = pair.apply("minimum", links - 1)
    x = where(number.apply("bitwise_and", 1).is_zero, _at(q, inner), _at(p, inner))

    pivots = [where(place > 0, state[k], end).magnitude for k, end in ((0, top[0]), (7, pivot))]
    magnitudes = [each.magnitude for each in (*even[:3], *odd[:3])]
    least = _folded("minimum", pivots)
    is_reliable = least > _folded("maximum", magnitudes) * (n * epsilon(dtype))
    doubtful = is_reliable.apply("logical_not").fold("maximum", *range(len(batch)))
    return where(pair > links - 1, last, x).node, doubtful.node


def _at(x: Term, places: Term) -> Term:
    """The entries of *x* at some *places* along the first axis."""
    return Term(
        build.gather(x.node, [build.reshape(places.node, (places.node.size,))], in_bounds=True)
    )


def _folded(name: str, terms: Sequence[Term]) -> Term:
    """The ``minimum`` or ``maximum`` over all *terms*, and along their first axis."""
    return functools.reduce(lambda x, y: x.apply(name, y), terms).fold(name, 0)


def _eliminated(rows: Sequence[Row]) -> tuple[Row, list[Row]]:
    """The row whose first coefficient is largest, and the others without that unknown."""
    top, others = rows[0], []
    for row in rows[1:]:
        top, other = pivoted(top, row)
        others.append(other)
    return top, [
        [x - first / top[0] * above for x, above in zip(rest, top[1:], strict=True)]
        for first, *rest in others
    ]


def _unknown(row: Row, known: Sequence[Term]) -> Term:
    """The first unknown of *row*, given the others."""
    products = (c * x for c, x in zip(row[1:-1], known, strict=True))
    return functools.reduce(Term.__sub__, products, row[-1]) / row[0]


def _rounds(
    step: Callable[..., Row], state: Row, fixed: Row, links: int, reverse: bool = False
) -> Row:
    """``state = step(distance, *state, *fixed)`` for each power of two below *links*."""
    count = (links - 1).bit_length()
    inputs = [build.full((), count, INT64), *(each.node for each in (*state, *fixed))]
    loop = Loop(Body({}), len(state), 0, count, reverse)
    level, *parameters = map(Term, loop_parameters(loop, inputs))
    results = step(Term(build.full((), 1, INT64)).apply("left_shift", level), *parameters)
    body = Body.returning([each.node for each in results])
    return list(map(Term, compound(loop.with_bodies([body]), inputs)))
