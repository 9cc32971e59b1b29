"""Puts a nest in a form whose inner loop a CPU's compiler vectorises well."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from arrayctx.core.dtypes import INT64, real_dtype
from arrayctx.graph import Constant, Pointwise
from arrayctx.graph.walk import postorder
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import (
    Buffer,
    Clamp,
    Expr,
    Load,
    Lookup,
    Quotient,
    Reduction,
    Remainder,
    call,
    load,
    number,
    subexpressions,
)
from arrayctx.loopir.index import Index
from arrayctx.loopir.intrinsics import (
    FROM_FMOD,
    FROM_RANK,
    INLINE,
    RANKS,
    branching,
)
from arrayctx.loopir.kernel import Assign, Body, For, Nest, expressions, substitute
from arrayctx.loops.complex_numbers import by_parts
from arrayctx.loops.integers import by_constant_divisor
from arrayctx.loops.transforms import stride_penalty
from arrayctx.ops import CAST, FUNCTIONS, WHERE
from arrayctx.ops.table import TRANSCENDENTAL
from arrayctx.util.integers import floor_power_of_two

#: A row up to this length stays in the cache from one loop over it to the next.
CACHED_ROW = 2048
#: A transpose with shorter loops stays in the cache without tiles.
LONG_LOOP = 256
#: A shorter loop is never moved to the innermost place.
SHORT_LOOP = 8
#: A loop is split into several only if it has more arrays or more operations than these.
MAX_STREAMS, MAX_OPERATIONS = 10, 60
#: Narrower vectors are not worth the iterations that overlapping them would repeat.
MIN_LANES = 4
#: What a gather instruction costs for each element beyond a plain load, in additions.
WORK_PER_GATHER = 6
#: A chain of this many dependent gathers, as in a bisection, gains from running on vectors.
LONG_SERIES = 6
#: A condition with more terms is not taken apart.
MAX_TERMS = 8

_LOGIC = {
    **dict.fromkeys(("logical_and", "bitwise_and", "multiply"), "and"),
    **dict.fromkeys(("logical_or", "bitwise_or", "add"), "or"),
    **dict.fromkeys(("logical_not", "invert"), "not"),
}


def in_vectorizable_terms(nest: Nest) -> Nest:
    """*nest* with inline math functions, and with extremes searched among integer ranks."""
    return nest.rewritten(_vectorizable)


def _nested_choices(condition: Expr, yes: Expr, no: Expr) -> Expr:
    """``yes if condition else no``, with one selection for each of the condition's terms."""
    match _logic(condition), condition.args:
        case "and", (a, b):
            return _nested_choices(a, _nested_choices(b, yes, no), no)
        case "or", (a, b):
            return _nested_choices(a, yes, _nested_choices(b, yes, no))
        case "not", (a,):
            return _nested_choices(a, no, yes)
    return ix.select(condition, yes, no)


def _logic(expr: Expr) -> str | None:
    if not (isinstance(expr.op, Pointwise) and expr.dtype.kind == "b"):
        return None
    return _LOGIC.get(expr.op.function.name)


def _choice(condition: Expr, yes: Expr, no: Expr) -> Expr:
    """``yes if condition else no``, in a form that GCC vectorises.

    It fails on a condition that joins a term from outside the loop to another term.
    """
    pending, terms = [condition], list[Expr]()
    while pending and len(terms) + len(pending) <= MAX_TERMS:
        term = pending.pop()
        pending += term.args if _logic(term) else ()
        terms += [] if _logic(term) else [term]
    loops = condition.loops | yes.loops | no.loops
    if not pending and any(term.loops != loops for term in terms):
        return _nested_choices(condition, yes, no)
    return ix.select(condition, yes, no)


def _fmod(x: Expr, divisor: Expr) -> Expr:
    """``fmod(x, divisor)``, with no call if *divisor* is 1 or a greater power of two.

    Each step of ``x - trunc(x / divisor) * divisor`` is then exact.
    """
    size = float(divisor.op.value.real) if isinstance(divisor.op, Constant) else 0
    if not (size >= 1 and math.frexp(size)[0] == 0.5):
        return call(FUNCTIONS["fmod"], x, divisor)
    whole = call(FUNCTIONS["trunc"], call(FUNCTIONS["multiply"], x, number(1 / size, x.dtype)))
    rest = call(FUNCTIONS["subtract"], x, call(FUNCTIONS["multiply"], whole, divisor))
    return call(FUNCTIONS["copysign"], rest, x)


def _vectorizable(expr: Expr) -> Expr:
    function = expr.op.function if isinstance(expr.op, Pointwise) else None
    if function is WHERE:
        return _choice(*expr.args)
    if function is CAST and expr.args[0].dtype.kind == "b" and expr.dtype.kind == "f":
        return _choice(expr.args[0], number(1, expr.dtype), number(0, expr.dtype))
    if expr.args and expr.args[0].dtype.kind == "c":
        return by_parts(expr)
    if expr.dtype.kind in "iu":
        return by_constant_divisor(expr)
    if expr.dtype.kind != "f" or not isinstance(expr.op, Pointwise | Reduction):
        return expr
    name = expr.op.function.name
    if isinstance(expr.op, Reduction) and name in RANKS:
        integer = np.dtype(f"i{expr.dtype.itemsize}")
        ranks = call(RANKS[name], *expr.args, dtype=integer)
        return call(FROM_RANK, Expr(expr.op, [ranks], integer), dtype=expr.dtype)
    if name in FROM_FMOD:
        return call(FROM_FMOD[name], *expr.args, _fmod(*expr.args))
    if name == "fmod":
        return _fmod(*expr.args)
    return call(INLINE[name], *expr.args) if name in INLINE else expr


def with_branching_lookups(nest: Nest) -> Nest:
    """*nest* with its indices kept in bounds by a branch, which is quicker in a scalar loop."""
    return nest.rewritten(branching)


def is_mostly_gathers(variable: Expr, body: Body) -> bool:
    """Whether AVX-512's gather instructions would cost a loop more than its vectors save."""
    varying = [x for x in subexpressions(expressions(body)) if variable in x.loops]
    addresses = (ix.terms_of(x.args[0])[0] for x in varying if isinstance(x.op, Load))
    gathers = sum(
        any(isinstance(atom.op, Lookup) and variable in atom.loops for atom, _ in terms)
        for terms in addresses
    )
    work = sum(x.op.function.cost for x in varying if isinstance(x.op, Pointwise))
    return work < WORK_PER_GATHER * gathers and _lookups_in_series(varying) < LONG_SERIES


def _lookups_in_series(exprs: Sequence[Expr]) -> int:
    """The length of the longest chain of dependent lookups. *exprs* has arguments first."""
    depths: dict[Expr, int] = {}
    for x in exprs:
        depths[x] = isinstance(x.op, Lookup) + max((depths.get(y, 0) for y in x.args), default=0)
    return max(depths.values(), default=0)


def has_irregular_index(variable: Expr, body: Body) -> bool:
    """Whether an index in *body* jumps, wraps around or is clamped as *variable* advances."""
    roots = list(expressions(body))
    return bool(stride_penalty(variable, roots)) or any(
        isinstance(x.op, Quotient | Remainder | Clamp) and variable in x.loops
        for x in subexpressions(roots)
    )


def lanes_for(variable: Expr, body: Body, vector_bytes: int) -> int:
    """How many iterations of an innermost loop fill a vector, or 0 if it would stay scalar."""
    varying = [x for x in subexpressions(expressions(body)) if variable in x.loops]
    if any(map(_is_scalar_work, varying)) or is_mostly_gathers(variable, body):
        return 0
    # A comparison gives a mask, which is as wide as what it compares.
    data = (x for x in varying if isinstance(x.op, Load) or x.dtype.kind != "b")
    lanes = vector_bytes // min((real_dtype(x.dtype).itemsize for x in data), default=vector_bytes)
    lanes = min(lanes, floor_power_of_two(ix.extent(variable)))
    while lanes > MIN_LANES and 3 * (-ix.extent(variable) % lanes) > ix.extent(variable):
        lanes //= 2  # Too many iterations would be done twice.
    return lanes if lanes >= MIN_LANES else 0


def with_indices_ahead(loop: For, vector_bytes: int) -> list[For]:
    """A short *loop* with lanes, after a scalar loop that looks up the indices of its gathers.

    GCC gives all the vectors in a loop one size. Four lanes of 32-bit indices would leave
    room for only two doubles at a time.
    """
    variable, assigned = loop.variable, list(expressions(loop.body))
    varying = [
        x
        for x in postorder(assigned, lambda x: () if isinstance(x.op, Lookup) else x.args)
        if variable in x.loops
    ]
    lookups = {x: x.op for x in varying if isinstance(x.op, Lookup)}
    tables = [x for x in subexpressions(lookups) if variable in x.loops and isinstance(x.op, Load)]
    narrowest = min((x.dtype.itemsize for x in varying if isinstance(x.op, Load)), default=0)
    size = min((x.dtype.itemsize for x in tables), default=narrowest)
    if size >= narrowest or size * loop.lanes >= vector_bytes or loop.start.loops:
        return [loop]
    place = ix.shifted(variable, -ix.bounds(variable)[0])
    kept = {x: load(Buffer(ix.extent(variable), INT64, "private"), place) for x in lookups}
    ahead = tuple(Assign(element, x) for x, element in kept.items())
    body = substitute(
        loop.body, {x: ix.lookup(kept[x], op.length, True) for x, op in lookups.items()}
    )
    return [replace(loop, body=ahead, scalar=True, lanes=0), replace(loop, body=body)]


def _is_scalar_work(expr: Expr) -> bool:
    """Whether *expr* calls a library, divides integers, or is on vectors already."""
    function = expr.op.function if isinstance(expr.op, Pointwise) else None
    is_slow = (
        function is not None and function.name in FUNCTIONS and function.cost >= TRANSCENDENTAL
    )
    return is_slow or bool(expr.dtype.shape)


def in_memory_order(nest: Nest) -> Index:
    """The loops of *nest*, with the one innermost along which most arrays are contiguous."""
    roots, targets = list(expressions(nest.assignments)), [a.target for a in nest.assignments]

    def penalty(variable: Expr) -> int:
        return stride_penalty(variable, roots) + stride_penalty(variable, targets)

    long = [x for x in nest.loops if ix.extent(x) >= SHORT_LOOP or x is nest.loops[-1]]
    inner = min(reversed(long), key=penalty, default=None)
    return tuple(sorted(nest.loops, key=lambda variable: variable is inner))


def transposed_loop(loops: Index, nest: Nest) -> Expr | None:
    """A long outer loop that is contiguous in an array which the innermost loop strides through."""
    if not loops or ix.extent(loops[-1]) < LONG_LOOP:
        return None
    addresses = (x.args[0] for x in nest.subexpressions if isinstance(x.op, Load))
    for steps in (dict(ix.terms_of(address)[0]) for address in addresses):
        if abs(steps.get(loops[-1], 0)) >= 8:
            for variable in loops[:-1]:
                if steps.get(variable) == 1 and ix.extent(variable) >= LONG_LOOP:
                    return variable
    return None


def independent_parts(variable: Expr, body: Body, is_row: bool) -> list[Body]:
    """Loop fission: a large *body* in parts that share no work, each for a loop of its own.

    That spares registers and cache sets. Two parts may read the same array only if the loop
    *is_row* of an outer one, and short enough to stay in the cache.
    """
    everything = subexpressions(expressions(body))
    streams = {expr.op for expr in everything if isinstance(expr.op, Load)}
    operations = sum(isinstance(expr.op, Pointwise) for expr in everything)
    # Sums in registers gain from running side by side.
    accumulates = any(isinstance(a, Assign) and variable not in a.target.loops for a in body)
    if (
        accumulates
        or len(body) == 1
        or (len(streams) <= MAX_STREAMS and operations <= MAX_OPERATIONS)
    ):
        return [body]
    rereads = is_row and ix.extent(variable) <= CACHED_ROW
    written = {each.target.op for each in body if isinstance(each, Assign)}

    # For each part: the arrays and values that tie it together, and its statements' positions.
    parts: list[tuple[set[object], list[int]]] = []
    for position, statement in enumerate(body):
        ties: set[object] = set()
        for expr in subexpressions(expressions([statement])):
            if isinstance(expr.op, Load) and (
                expr.op in written or (variable in expr.loops and not rereads)
            ):
                ties.add(expr.op)
            elif isinstance(expr.op, Pointwise) and variable in expr.loops:
                ties.add(expr)
        tied = [part for part in parts if not ties.isdisjoint(part[0])]
        parts = [part for part in parts if ties.isdisjoint(part[0])]
        positions = [position, *(k for _, own in tied for k in own)]
        parts.append((ties.union(*(own for own, _ in tied)), positions))
    return [[body[k] for k in sorted(own)] for _, own in parts]
