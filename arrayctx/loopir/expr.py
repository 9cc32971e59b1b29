"""Interned scalar expressions: the values and indices that a kernel computes."""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal
from weakref import WeakValueDictionary

import numpy as np

from arrayctx.core.dtypes import DType
from arrayctx.graph import Constant, Node, Pointwise
from arrayctx.graph.walk import postorder
from arrayctx.ops import CAST, Function

Space = Literal["global", "value", "private", "local"]

#: The cost of updating an element at a computed position, in additions.
SCATTER_COST = 4


@dataclass(frozen=True, eq=False)
class Buffer:
    """A flat array that kernels read or write."""

    size: int
    dtype: DType
    #: A ``value`` is one number passed by value. A ``private`` array lives in one work-item,
    #: and a ``local`` one in one work-group.
    space: Space = "global"
    name: str | None = None
    #: The shape of the array that it holds, if it holds one.
    shape: tuple[int, ...] | None = None
    #: Why that array is stored, for people to read.
    reason: str | None = None

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True)
class Loop:
    """A variable that runs over ``range(start, stop)``."""

    name: str
    start: int
    stop: int
    #: Whether its range stays a literal even in a kernel that takes its sizes as arguments.
    is_rigid: bool = False


@dataclass(frozen=True)
class Affine:
    """``constant + dot(coefficients, args)``."""

    coefficients: tuple[int, ...]
    constant: int


@dataclass(frozen=True)
class Quotient:
    """A non-negative index, divided and rounded down."""

    divisor: int


@dataclass(frozen=True)
class Remainder:
    """The remainder of a non-negative index."""

    divisor: int


@dataclass(frozen=True)
class Clamp:
    """An index moved into ``[low, high]``."""

    low: int
    high: int


@dataclass(frozen=True)
class Below:
    """Whether an index is less than ``bound``."""

    bound: int


@dataclass(frozen=True)
class Lookup:
    """An integer value as an index into ``range(length)``, as a gather reads it."""

    length: int
    #: Whether the value is known to lie in that range. If not, the kernel moves it into the range.
    in_bounds: bool


@dataclass(frozen=True)
class Element:
    """The element of a graph node at the index ``args``, which is yet to be computed or loaded."""

    node: Node


@dataclass(frozen=True)
class Load:
    """The element of a buffer at the address ``args[0]``."""

    buffer: Buffer


@dataclass(frozen=True)
class Reduction:
    """The reduction of ``args[0]`` over its own ``loops``."""

    function: Function
    loops: tuple[Expr, ...]
    #: Whether it comes from an einsum, whose products may be fused with the additions.
    contracts: bool = False


@dataclass(frozen=True)
class Running:
    """The scan of ``args[0]``: its reduction over the iterations so far of the ordered loop.

    Like :class:`Segment` and :class:`Scattered`, it is only ever the whole value of an assignment.
    """

    function: Function


@dataclass(frozen=True)
class Segment:
    """The sum of ``args[0]`` as its nest's first loop runs from ``args[1]`` to ``args[2]``.

    Those bounds and the assignment's target depend on *row*, a loop that the nest does not list.
    """

    row: Expr


@dataclass(frozen=True)
class Scattered:
    """``args[0]``, combined with what the target holds. Iterations may share a target."""

    #: None overwrites the target.
    combine: Function | None


Op = (
    Loop | Affine | Quotient | Remainder | Clamp | Below | Lookup
    | Element | Load | Reduction | Running | Segment | Scattered | Constant | Pointwise
)  # fmt: skip

_interned: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()
_interning = threading.RLock()
_NO_LOOPS: frozenset[Expr] = frozenset()
_pointwise = functools.cache(Pointwise)  # The same object is quicker to compare than an equal one.
_arguments = operator.attrgetter("args")


class Expr:
    """``op`` applied to ``args``. Equal expressions are one object."""

    __slots__ = ("__weakref__", "args", "bounds", "dtype", "loops", "op")

    op: Op
    args: tuple[Expr, ...]
    dtype: DType
    #: The loop variables on which the value depends.
    loops: frozenset[Expr]
    #: The least and the greatest value, if it is an index.
    bounds: tuple[int, int] | None

    def __new__(cls, op: Op, args: Iterable[Expr], dtype: DType) -> Expr:
        args = tuple(args)
        key = (op, dtype, *map(id, args))
        if (expr := _interned.get(key)) is not None:
            return expr
        expr = object.__new__(cls)
        expr.op, expr.args, expr.dtype = op, args, dtype
        expr.loops, expr.bounds = _free_loops(expr), _bounds(op, args)
        with _interning:
            return _interned.setdefault(key, expr)

    def __repr__(self) -> str:
        return f"<Expr {self.op} {self.dtype}>"


def _free_loops(expr: Expr) -> frozenset[Expr]:
    if isinstance(expr.op, Loop):
        return frozenset([expr])
    loops = _NO_LOOPS
    for arg in expr.args:
        if not arg.loops <= loops:  # Most expressions can share the set of an argument.
            loops = arg.loops if loops <= arg.loops else loops | arg.loops
    return loops.difference(expr.op.loops) if isinstance(expr.op, Reduction) else loops


def _bounds(op: Op, args: tuple[Expr, ...]) -> tuple[int, int] | None:
    if isinstance(op, Pointwise | Element | Load):
        return None
    match op:
        case Affine(coefficients, constant):
            low = high = constant
            for arg, coefficient in zip(args, coefficients, strict=True):
                if arg.bounds is None:
                    return None
                least, greatest = arg.bounds if coefficient > 0 else arg.bounds[::-1]
                low, high = low + coefficient * least, high + coefficient * greatest
            return low, high
        case Loop(_, start, stop):
            return start, stop - 1
        case Quotient(divisor) if args[0].bounds:
            low, high = args[0].bounds
            return low // divisor, high // divisor
        case Remainder(length) | Lookup(length):
            return 0, length - 1
        case Clamp(low, high):
            return low, high
    return None


def call(function: Function, *args: Expr, dtype: DType | None = None) -> Expr:
    """*function* of *args*. The result has the dtype of the last one, unless *dtype* is given."""
    return Expr(_pointwise(function), args, args[-1].dtype if dtype is None else dtype)


def number(value: complex | np.generic, dtype: DType) -> Expr:
    """A constant, or a vector that has it in each lane."""
    return Expr(Constant(dtype.base.type(value)), (), dtype)


def convert(value: Expr, dtype: DType) -> Expr:
    """*value* as a *dtype*."""
    return value if value.dtype == dtype else call(CAST, value, dtype=dtype)


def load(buffer: Buffer, address: Expr) -> Expr:
    """An element of *buffer*, to read or to assign."""
    return Expr(Load(buffer), [address], buffer.dtype)


def vector_of(dtype: DType, lanes: int) -> DType:
    """The dtype of a vector. A :class:`Load` that has it stands for consecutive elements."""
    return np.dtype((dtype, (lanes,)))


def subexpressions(roots: Iterable[Expr]) -> list[Expr]:
    """*roots* and all below them, arguments first."""
    return postorder(roots, _arguments)


def operation_cost(expr: Expr) -> int:
    """The time that *expr* takes once its arguments are known, in additions."""
    if isinstance(expr.op, Pointwise | Running):
        return expr.op.function.cost
    return SCATTER_COST if isinstance(expr.op, Scattered) else isinstance(expr.op, Load)
