"""Loop nests, and the kernels that a target's loop schedule makes of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TypeAlias, TypeVar, cast

from arrayctx.core.dtypes import DType
from arrayctx.graph import Node, Pointwise
from arrayctx.graph.primitives import Compound
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import (
    Buffer,
    Expr,
    Load,
    Reduction,
    Space,
    load,
    operation_cost,
    subexpressions,
)
from arrayctx.loopir.index import Index
from arrayctx.ops import CAST, COPY, WHERE


@dataclass(frozen=True)
class Assign:
    """Writes *value* to the element that the :class:`Load` *target* names."""

    target: Expr
    value: Expr
    #: In a :class:`Nest`: the loops of the reduction inside which this happens, if any.
    inner: Index = ()


class _Code(ABC):
    """Statements, and the expressions and buffers that they use."""

    @property
    @abstractmethod
    def statements(self) -> Sequence[Statement]: ...

    @cached_property
    def subexpressions(self) -> list[Expr]:
        return subexpressions(expressions(self.statements))

    @cached_property
    def buffers(self) -> list[Buffer]:
        """The buffers that it reads or writes, in order of first mention."""
        loads = (expr.op.buffer for expr in self.subexpressions if isinstance(expr.op, Load))
        return list(dict.fromkeys(loads))

    @cached_property
    def written(self) -> set[Buffer]:
        targets = (each.target.op for each in assignments(self.statements))
        return {target.buffer for target in targets if isinstance(target, Load)}


@dataclass(frozen=True)
class Nest(_Code):
    """Assignments at each point of some loops, not yet arranged for a device."""

    loops: Index
    assignments: tuple[Assign, ...]
    #: The loops whose iterations must run one after another.
    ordered: Index = ()
    #: Whether it is worth more code, and so more time to compile, to make it faster.
    worth_tuning: bool = True
    #: The nodes that it computes.
    nodes: tuple[Node, ...] = ()
    #: About how often it runs in one call, given the loops around it.
    runs: int = 1

    @property
    def statements(self) -> Sequence[Statement]:
        return self.assignments

    def substituted(
        self, values: Mapping[Expr, Expr], buffers: Mapping[Buffer, Buffer] | None = None
    ) -> Nest:
        """This nest with each expression in *values*, and each buffer in *buffers*, replaced."""
        return replace(self, assignments=substitute(self.assignments, values, buffers))

    def with_buffers(self, buffers: Mapping[Buffer, Buffer]) -> Nest:
        """This nest with each buffer in *buffers* replaced."""
        return self if buffers.keys().isdisjoint(self.buffers) else self.substituted({}, buffers)

    def rewritten(self, change: Callable[[Expr], Expr]) -> Nest:
        """This nest with a *change* made to each expression, after its arguments."""
        new = ix.rewrite(self.subexpressions, change)
        return replace(self, assignments=_with_expressions(self.assignments, new))

    @cached_property
    def reductions(self) -> list[Expr]:
        """The reductions in the assigned values. None depends on another."""
        return [expr for expr in self.subexpressions if isinstance(expr.op, Reduction)]

    @property
    def iterations(self) -> int:
        """How often its innermost body runs."""
        return ix.iterations(self.loops) * max(self._terms, default=1)

    @cached_property
    def work(self) -> int:
        """An estimate of the time that the nest takes, in additions."""
        return self._total(operation_cost)

    @property
    def flops(self) -> int:
        return self._total(_is_arithmetic)

    @property
    def _terms(self) -> list[int]:
        """The number of terms of each reduction."""
        return [ix.iterations(x.op.loops) for x in self.reductions if isinstance(x.op, Reduction)]

    def _total(self, cost: Callable[[Expr], int]) -> int:
        """The total *cost*. A value counts once for each point of the loops that it depends on."""
        points = cache(ix.iterations)
        values = sum(cost(expr) * points(expr.loops) for expr in self.subexpressions)
        return values + ix.iterations(self.loops) * sum(self._terms)


def _is_arithmetic(expr: Expr) -> bool:
    return (
        isinstance(expr.op, Pointwise)
        and expr.dtype.kind in "fc"
        and expr.op.function not in (CAST, COPY, WHERE)
    )


@dataclass(frozen=True)
class For:
    """Runs *body* with *variable* in ``range(start, stop)``."""

    variable: Expr
    start: Expr
    stop: Expr
    body: tuple[Statement, ...]
    unroll: bool = False
    #: Whether vectorising it would make it slower.
    scalar: bool = False
    #: Unless it is 0, this many iterations run at once, and the last such group may repeat
    #: iterations of the one before. The loop must then have at least this many iterations, or none.
    lanes: int = 0
    #: How many of the processor's vectors those lanes fill, which go through each step together.
    vectors: int = 1


@dataclass(frozen=True)
class Barrier:
    """Waits for the whole work-group, whose writes to local buffers can then be read."""


Statement: TypeAlias = Assign | For | Barrier
Body: TypeAlias = Sequence[Statement]
#: For functions that give only assignments if they are given only assignments.
S = TypeVar("S", Assign, Statement)


@dataclass(frozen=True)
class Kernel(_Code):
    """Statements that each of *workers* work-groups runs, knowing its number as *worker*."""

    body: tuple[Statement, ...]
    workers: int = 1
    worker: Expr | None = None
    nodes: tuple[Node, ...] = ()
    flops: int = 0
    #: An upper bound on its :attr:`Nest.work`.
    work: int = 0
    #: The number of a work-item in its group, whose range is the group's size. Without it, a
    #: group is one work-item.
    item: Expr | None = None

    @property
    def group_size(self) -> int:
        return 1 if self.item is None else ix.extent(self.item)

    @property
    def statements(self) -> Sequence[Statement]:
        return self.body

    def with_buffers(self, buffers: Mapping[Buffer, Buffer]) -> Kernel:
        """This kernel with each buffer in *buffers* replaced."""
        if buffers.keys().isdisjoint(self.buffers):
            return self
        return replace(self, body=substitute(self.body, {}, buffers))

    def rewritten(self, change: Callable[[Expr], Expr]) -> Kernel:
        """This kernel with a *change* made to each expression, after its arguments."""
        new = ix.rewrite(self.subexpressions, change)
        return replace(self, body=_with_expressions(self.body, new))


@dataclass(frozen=True)
class Invocation:
    """A call, or a loop or branch that has yet to be planned, on buffers."""

    op: Compound
    operands: tuple[Buffer, ...]
    results: tuple[Buffer, ...]
    nodes: tuple[Node, ...]

    @property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys([*self.operands, *self.results]))

    @property
    def written(self) -> set[Buffer]:
        return set(self.results)

    def with_buffers(self, buffers: Mapping[Buffer, Buffer]) -> Invocation:
        """This invocation with each buffer in *buffers* replaced."""
        return replace(
            self,
            operands=tuple(buffers.get(each, each) for each in self.operands),
            results=tuple(buffers.get(each, each) for each in self.results),
        )


#: A step of a region before the loop schedule, and a step of a plan after it.
NestOrInvocation: TypeAlias = Nest | Invocation
Step: TypeAlias = Kernel | Invocation
#: Arranges the loops of a nest, as kernels that run one after another.
Arranger: TypeAlias = Callable[[Nest], list[Kernel]]


def private_scalar(dtype: DType) -> Expr:
    """A new variable of one work-item, to assign and to read."""
    return load(Buffer(1, dtype, "private"), ix.fixed(0))


def new_array_element(loops: Sequence[Expr], dtype: DType, space: Space = "global") -> Expr:
    """The present element of a new array that has one for each point of *loops*."""
    return load(Buffer(ix.iterations(loops), dtype, space), ix.position(loops))


def relocation(places: Mapping[Buffer, tuple[Buffer, Expr]]) -> Callable[[Expr], Expr]:
    """The rewrite that moves each buffer in *places* into another, from a given address on."""

    def change(expr: Expr) -> Expr:
        if not (isinstance(expr.op, Load) and expr.op.buffer in places):
            return expr
        buffer, start = places[expr.op.buffer]
        return Expr(Load(buffer), [ix.affine([(start, 1), (expr.args[0], 1)])], expr.dtype)

    return change


def assignments(body: Iterable[Statement]) -> Iterator[Assign]:
    """The assignments in *body*, at any depth."""
    for statement in body:
        if isinstance(statement, For):
            yield from assignments(statement.body)
        elif isinstance(statement, Assign):
            yield statement


def expressions(body: Iterable[Statement]) -> Iterator[Expr]:
    """The expressions that the statements of *body* hold."""
    for statement in body:
        if isinstance(statement, For):
            yield from (statement.start, statement.stop, *expressions(statement.body))
        elif isinstance(statement, Assign):
            yield from (statement.value, statement.target)


def reads(body: Iterable[Assign]) -> list[Expr]:
    """The expressions that *body* evaluates: its values, and the addresses of its targets."""
    return subexpressions(x for each in body for x in (each.value, *each.target.args))


def substitute(
    body: Sequence[S], values: Mapping[Expr, Expr], buffers: Mapping[Buffer, Buffer] | None = None
) -> tuple[S, ...]:
    """*body* with each expression in *values*, and each buffer in *buffers*, replaced."""
    old = list(expressions(body))
    return _with_expressions(body, dict(zip(old, ix.substitute(old, values, buffers), strict=True)))


def _with_expressions(body: Sequence[S], new: Mapping[Expr, Expr]) -> tuple[S, ...]:
    def visit(each: Statement) -> Statement:
        if isinstance(each, Barrier):
            return each
        if isinstance(each, Assign):
            return replace(each, target=new[each.target], value=new[each.value])
        inner = tuple(map(visit, each.body))
        return replace(each, start=new[each.start], stop=new[each.stop], body=inner)

    return cast("tuple[S, ...]", tuple(map(visit, body)))
