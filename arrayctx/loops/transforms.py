"""Loop transformations, and the lowering of reductions, for any device's schedule."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from arrayctx.graph import Pointwise
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import (
    Affine,
    Buffer,
    Expr,
    Load,
    Reduction,
    call,
    load,
    number,
    subexpressions,
)
from arrayctx.loopir.index import Index
from arrayctx.loopir.intrinsics import ADD_ANY_ORDER, MULTIPLY_ADD
from arrayctx.loopir.kernel import (
    Assign,
    Body,
    For,
    Nest,
    S,
    expressions,
    new_array_element,
    substitute,
)
from arrayctx.ops import FUNCTIONS, identity_element


def whole_loop(variable: Expr, body: Body, unroll: bool = False) -> For:
    """A loop over all of *variable*'s range."""
    low, high = ix.bounds(variable)
    return For(variable, ix.fixed(low), ix.fixed(high + 1), tuple(body), unroll)


def in_order(loops: Sequence[Expr], body: Body) -> Body:
    """*body* at all points of *loops*, one after another."""
    for variable in reversed(loops):
        body = [whole_loop(variable, body)]
    return body


def collapse(loops: Index, body: Sequence[S], any_step: bool = False) -> tuple[Index, Sequence[S]]:
    """Merges neighbouring *loops* that *body* uses only as one contiguous position.

    With *any_step* that position may have any stride. Whether loops merge then depends on the
    sizes, so it does not suit a kernel that serves any size.
    """
    merged = list(loops)
    for position in reversed(range(len(loops) - 1)):
        outer, inner = merged[position : position + 2]
        if _run_together(outer, inner, list(expressions(body)), any_step):
            both = ix.loop(ix.name(inner), 0, ix.iterations([outer, inner]))
            body = substitute(body, {outer: ix.fixed(0), inner: both})
            merged[position : position + 2] = [both]
    return tuple(merged), body


def _run_together(outer: Expr, inner: Expr, roots: list[Expr], any_step: bool) -> bool:
    if {outer, inner} & set(roots):
        return False
    for expr in subexpressions(roots):
        if outer in expr.args or inner in expr.args:
            steps = dict(ix.terms_of(expr)[0]) if isinstance(expr.op, Affine) else {outer: 1}
            step = steps.get(inner, 0)
            if (abs(step) > 1 and not any_step) or steps.get(outer, 0) != step * ix.extent(inner):
                return False
    return True


def unrolled(
    variable: Expr, body: Sequence[Assign], factor: int
) -> list[tuple[Expr, tuple[Assign, ...]]]:
    """The variable and body of a loop unrolled by *factor*, and those of any remainder loop."""
    low, high = ix.bounds(variable)

    def at(*values: Expr) -> tuple[Assign, ...]:
        return tuple(each for value in values for each in substitute(body, {variable: value}))

    group = ix.loop(ix.name(variable), 0, ix.extent(variable) // factor)
    loops = [(group, at(*(ix.affine([(group, factor)], low + k) for k in range(factor))))]
    if left := ix.extent(variable) % factor:
        rest = ix.loop(ix.name(variable), 0, left)
        loops.append((rest, at(ix.shifted(rest, high + 1 - left))))
    return loops


def stride_penalty(variable: Expr, roots: Sequence[Expr]) -> int:
    """How many of the loads in *roots* would jump through memory as *variable* advances."""
    addresses = (expr.args[0] for expr in subexpressions(roots) if isinstance(expr.op, Load))
    return sum(not is_contiguous(address, variable) for address in addresses)


def is_contiguous(address: Expr, variable: Expr) -> bool:
    """Whether *address* moves by at most one element as *variable* advances."""
    terms = [(atom, c) for atom, c in ix.terms_of(address)[0] if variable in atom.loops]
    return all(
        abs(c) == 1
        and (atom is variable or (ix.nesting(atom) and is_contiguous(atom.args[0], variable)))
        for atom, c in terms
    )


@dataclass(frozen=True)
class Accumulation:
    """The reductions of a nest, as assignments to private accumulators."""

    start: list[Assign]
    #: For the loops of each reduction, the assignments inside them.
    steps: dict[Index, list[Assign]]
    finish: Body

    @classmethod
    def of(cls, nest: Nest, lanes: int = 1, lane: Expr | None = None) -> Accumulation:
        """With a *lane*, each accumulator is an array of *lanes* elements that it indexes."""
        start, totals = [], {}
        steps: dict[Index, list[Assign]] = {}
        for reduction in nest.reductions:
            op, dtype, (term,) = reduction.op, reduction.dtype, reduction.args
            assert isinstance(op, Reduction)
            total = load(Buffer(lanes, dtype, "private"), lane or ix.fixed(0))
            start.append(Assign(total, number(identity_element(op.function, dtype), dtype)))
            steps.setdefault(op.loops, []).append(Assign(total, _step(op, total, term)))
            totals[reduction] = total
        for each in nest.assignments:
            if each.inner:
                steps.setdefault(each.inner, []).append(each)
        return cls(start, steps, substitute([a for a in nest.assignments if not a.inner], totals))


def _step(reduction: Reduction, total: Expr, term: Expr) -> Expr:
    if reduction.function is not FUNCTIONS["add"] or term.dtype.kind != "f":
        return call(reduction.function, total, term)
    if reduction.contracts and term.op == Pointwise(FUNCTIONS["multiply"]):
        return call(MULTIPLY_ADD, *term.args, total)
    return call(ADD_ANY_ORDER, total, term)


def written_out(nest: Nest) -> Nest:
    """*nest* with its reductions unrolled fully, so that it has no inner loops."""
    values = {}
    for reduction in nest.reductions:
        assert isinstance(reduction.op, Reduction)
        loops = reduction.op.loops
        points = itertools.product(*(map(ix.fixed, range(ix.extent(each))) for each in loops))
        terms = (
            ix.substitute(reduction.args, dict(zip(loops, at, strict=True)))[0] for at in points
        )
        values[reduction] = functools.reduce(functools.partial(_step, reduction.op), terms)
    return nest.substituted(values)


def split_reductions(nest: Nest, part: Expr, parts: int) -> tuple[Nest, Nest]:
    """Two nests: one stores a partial result of each reduction, and one combines all *parts*.

    The caller must make each value of *part* cover its own share of the reductions' loops.
    """
    shape = tuple(map(ix.extent, nest.loops))
    each_part = ix.loop("r0", 0, parts)
    first, totals = [each for each in nest.assignments if each.inner], {}
    for reduction in nest.reductions:
        assert isinstance(reduction.op, Reduction)
        partial = Buffer(parts * ix.iterations(nest.loops), reduction.dtype)
        written, read = (
            load(partial, ix.linear((k, *nest.loops), (parts, *shape))) for k in (part, each_part)
        )
        first.append(Assign(written, reduction))
        totals[reduction] = Expr(
            Reduction(reduction.op.function, (each_part,)), [read], reduction.dtype
        )
    second = substitute([each for each in nest.assignments if not each.inner], totals)
    return Nest(nest.loops, tuple(first)), Nest(nest.loops, second)


def stored_apart(nest: Nest, reductions: Sequence[Expr]) -> tuple[Nest, Nest]:
    """Two nests: one stores the results of these *reductions*, and one does all else."""
    stored = {x: new_array_element(nest.loops, x.dtype) for x in reductions}
    first = tuple(Assign(element, reduction) for reduction, element in stored.items())
    return replace(nest, assignments=first), nest.substituted(stored)
