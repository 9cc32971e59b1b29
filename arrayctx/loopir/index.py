"""Index arithmetic that simplifies itself, using the ranges of the loop variables."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from arrayctx.core.dtypes import BOOL, INT64
from arrayctx.core.shapes import Shape, contiguous_strides
from arrayctx.graph import Constant, Pointwise
from arrayctx.graph.walk import postorder
from arrayctx.loopir.expr import (
    Affine,
    Below,
    Buffer,
    Clamp,
    Expr,
    Load,
    Lookup,
    Loop,
    Quotient,
    Remainder,
    call,
)
from arrayctx.ops import WHERE

Index: TypeAlias = tuple[Expr, ...]
Terms: TypeAlias = list[tuple[Expr, int]]

_INDEX_OPS = (Loop, Affine, Quotient, Remainder, Clamp, Lookup)

#: Stencils ask for the same few indices over and over.
_memoized = functools.lru_cache(maxsize=4096)


@_memoized
def fixed(value: int) -> Expr:
    """A constant index."""
    return Expr(Affine((), value), (), INT64)


def loop(name: str, start: int, stop: int) -> Expr:
    """A loop variable."""
    return Expr(Loop(name, start, stop), (), INT64)


def rigid_loop(name: str, stop: int) -> Expr:
    """A loop variable whose range does not depend on the size of any array."""
    return Expr(Loop(name, 0, stop, is_rigid=True), (), INT64)


def is_rigid(x: Expr) -> bool:
    """Whether the index *x* is made of :func:`rigid_loop` variables."""
    return bool(x.loops) and all(isinstance(k.op, Loop) and k.op.is_rigid for k in x.loops)


def name(variable: Expr) -> str:
    """The name of a loop variable."""
    assert isinstance(variable.op, Loop)
    return variable.op.name


@_memoized
def loops_over(prefix: str, shape: Shape) -> Index:
    """One loop variable for each axis of *shape* whose length is not 1."""
    lengths = [length for length in shape if length != 1]
    return tuple(loop(f"{prefix}{k}", 0, length) for k, length in enumerate(lengths))


def spread(loops: Index, shape: Shape) -> Index:
    """The index into *shape* made of the *loops* from :func:`loops_over`, and zeros."""
    remaining = iter(loops)
    return tuple(fixed(0) if length == 1 else next(remaining) for length in shape)


def bounds(x: Expr) -> tuple[int, int]:
    """Inclusive bounds on the index *x*."""
    assert x.bounds is not None, f"{x} is not an index"
    return x.bounds


def extent(x: Expr) -> int:
    """How many values the loop variable *x* takes."""
    low, high = bounds(x)
    return high - low + 1


def iterations(loops: Iterable[Expr]) -> int:
    """How often the body of *loops* runs."""
    return math.prod(map(extent, loops))


@_memoized
def nesting(x: Expr) -> int:
    """How deeply divisions, remainders and clamps nest in the index *x*."""
    if not x.args or isinstance(x.op, Lookup):
        return 0
    return max(map(nesting, x.args)) + (not isinstance(x.op, Affine))


def terms_of(x: Expr) -> tuple[Terms, int]:
    """*x* as a list of (atom, coefficient) and a constant. An *atom* is any index but a sum."""
    if isinstance(x.op, Affine):
        return list(zip(x.args, x.op.coefficients, strict=True)), x.op.constant
    return [(x, 1)], 0


def affine(terms: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    """``constant`` plus the sum of ``coefficient * index`` over *terms*."""
    return _affine(tuple(terms), constant)


@_memoized
def _affine(terms: tuple[tuple[Expr, int], ...], constant: int) -> Expr:
    sums: dict[Expr, int] = {}
    for x, scale in terms:
        atoms, offset = terms_of(x)
        constant += scale * offset
        for atom, coefficient in atoms:
            sums[atom] = sums.get(atom, 0) + scale * coefficient
    kept = sorted((term for term in sums.items() if term[1]), key=lambda term: _order(term[0]))
    if rejoined := _rejoin_digits(kept):
        return affine(rejoined, constant)
    if len(kept) == 1 and kept[0][1] == 1 and constant == 0:
        return kept[0][0]
    return Expr(Affine(tuple(c for _, c in kept), constant), [atom for atom, _ in kept], INT64)


@_memoized
def shifted(x: Expr, by: int) -> Expr:
    """``x + by``."""
    return affine([(x, 1)], by) if by else x


def linear(index: Sequence[Expr], shape: Shape) -> Expr:
    """The position of *index* in a C-ordered array of *shape*."""
    return affine(zip(index, contiguous_strides(shape), strict=True))


def position(loops: Sequence[Expr]) -> Expr:
    """The number of the present point of *loops*, counted in C order."""
    return linear(loops, tuple(map(extent, loops)))


def unravel(address: Expr, shape: Shape) -> Index:
    """The index of the element at *address* in C order."""
    digits = []
    for length in reversed(shape):
        address, digit = divide(address, length)
        digits.append(digit)
    return tuple(reversed(digits))


@_memoized
def divide(x: Expr, divisor: int) -> tuple[Expr, Expr]:
    """``divmod(x, divisor)``."""
    terms, constant = terms_of(x)
    whole = [(atom, c // divisor) for atom, c in terms if c % divisor == 0]
    part = [(atom, c) for atom, c in terms if c % divisor]
    low, high = bounds(affine(part, constant))
    periods = low // divisor
    rest = affine(part, constant - periods * divisor)
    if periods == high // divisor:
        return affine(whole, periods), rest

    # In (20*i + j) // 40 with j < 20, j does not matter.
    for unit in sorted({math.gcd(c, divisor) for _, c in part} - {1}, reverse=True):
        if _splits_at(rest, unit):
            coarse, fine = divide(rest, unit)
            quotient, remainder = divide(coarse, divisor // unit)
            return affine([*whole, (quotient, 1)], periods), affine([(remainder, unit), (fine, 1)])

    if isinstance(rest.op, Quotient):
        quotient = divide(rest.args[0], rest.op.divisor * divisor)[0]
    else:
        quotient = Expr(Quotient(divisor), [rest], INT64)
    # (y % n + 1) % n is (y + 1) % n, so that equal rolls have equal indices.
    unwrapped = [
        (atom.args[0] if isinstance(atom.op, Remainder) and atom.op.divisor == divisor else atom, c)
        for atom, c in part
    ]
    if unwrapped == part:
        remainder = Expr(Remainder(divisor), [rest], INT64)
    else:
        remainder = divide(affine(unwrapped, constant), divisor)[1]
    return affine([*whole, (quotient, 1)], periods), remainder


@_memoized
def clamp(x: Expr, low: int, high: int, always: bool = False) -> Expr:
    """*x* moved into ``[low, high]``.

    With *always*, even a needless clamp is kept, so that the form does not depend on any size.
    """
    if always:
        return Expr(Clamp(low, high), [x], INT64)
    least, greatest = bounds(x)
    if low <= least and greatest <= high:
        return x
    low, high = min(max(least, low), high), max(min(greatest, high), low)
    return fixed(low) if low == high else Expr(Clamp(low, high), [x], INT64)


@_memoized
def below(x: Expr, bound: int) -> Expr:
    """``x < bound``."""
    least, greatest = bounds(x)
    if greatest < bound or least >= bound:
        return Expr(Constant(np.bool_(greatest < bound)), (), BOOL)
    return Expr(Below(bound), [x], BOOL)


def lookup(value: Expr, length: int, in_bounds: bool) -> Expr:
    """The index that a gather takes from the integer *value*."""
    if isinstance(value.op, _INDEX_OPS) and bounds(value)[0] >= 0 and bounds(value)[1] < length:
        return value
    return fixed(0) if length == 1 else Expr(Lookup(length, in_bounds), [value], INT64)


def select(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    """One of two values."""
    if isinstance(condition.op, Constant):
        return if_true if condition.op.value else if_false
    return call(WHERE, condition, if_true, if_false)


def rebuild(expr: Expr, args: Sequence[Expr]) -> Expr:
    """*expr* with other arguments, simplified anew."""
    if tuple(args) == expr.args:
        return expr
    match expr.op:
        case Affine(coefficients, constant):
            return affine(zip(args, coefficients, strict=True), constant)
        case Quotient(divisor):
            return divide(args[0], divisor)[0]
        case Remainder(divisor):
            return divide(args[0], divisor)[1]
        case Clamp(low, high):
            return clamp(args[0], low, high)
        case Below(bound):
            return below(args[0], bound)
        case Lookup(length, in_bounds):
            return lookup(args[0], length, in_bounds)
        case Pointwise(function) if function is WHERE:
            return select(*args)
    return Expr(expr.op, args, expr.dtype)


def substitute(
    roots: Sequence[Expr],
    values: Mapping[Expr, Expr],
    buffers: Mapping[Buffer, Buffer] | None = None,
) -> list[Expr]:
    """*roots* with each expression in *values*, and each buffer in *buffers*, replaced.

    Nothing is replaced within the new values. :func:`rewrite` can change nested expressions.
    """
    new = dict(values)
    for expr in postorder(roots, lambda each: () if each in values else each.args):
        if expr in values:
            continue
        args = [new[arg] for arg in expr.args]
        if buffers and isinstance(expr.op, Load) and expr.op.buffer in buffers:
            new[expr] = Expr(Load(buffers[expr.op.buffer]), args, expr.dtype)
        else:
            new[expr] = rebuild(expr, args)
    return [new[root] for root in roots]


def rewrite(exprs: Iterable[Expr], change: Callable[[Expr], Expr]) -> dict[Expr, Expr]:
    """The new form of each of *exprs*, which come after their arguments.

    *change* is given each expression once its arguments have been rewritten.
    """
    new: dict[Expr, Expr] = {}
    for expr in exprs:
        new[expr] = change(rebuild(expr, [new[arg] for arg in expr.args]))
    return new


@_memoized
def _order(x: Expr) -> str:
    """Sorts the terms of a sum in a way that does not depend on how it was built."""
    if isinstance(x.op, Loop):
        return x.op.name
    return "~~" if isinstance(x.op, Lookup) else f"~{x.op}{[_order(arg) for arg in x.args]}"


def _splits_at(x: Expr, unit: int) -> bool:
    """Whether ``x // unit`` needs no division."""
    terms, constant = terms_of(x)
    low, high = bounds(affine([(atom, c) for atom, c in terms if c % unit], constant))
    return low // unit == high // unit


def _rejoin_digits(terms: Terms) -> Terms | None:
    """Replace some ``y % n + n * (y // n)`` by ``y``, which undoes a reshape."""
    quotients = {atom: c for atom, c in terms if isinstance(atom.op, Quotient)}
    for atom, c in terms if quotients else ():
        if isinstance(atom.op, Remainder):
            (y,), divisor = atom.args, atom.op.divisor
            quotient = divide(y, divisor)[0]
            if quotients.get(quotient) == c * divisor:
                return [*terms, (atom, -c), (quotient, -c * divisor), (y, c)]
    return None
