"""A kernel as a flat list of statements with names for everything.

Kernels of one structure have equal listings, so each is generated and built only once.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from arrayctx.codegen.functions import (
    Snippet,
    function_snippet,
    index_snippet,
    literal_snippet,
    vector_snippet,
)
from arrayctx.core.dtypes import BOOL, INT64, DType, as_scalar
from arrayctx.graph import Constant, Pointwise
from arrayctx.graph.walk import postorder
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import (
    Affine,
    Below,
    Buffer,
    Clamp,
    Expr,
    Load,
    Lookup,
    Loop,
    Op,
    Quotient,
    Remainder,
    subexpressions,
)
from arrayctx.loopir.kernel import Assign, Barrier, For, Kernel, Statement, expressions, reads
from arrayctx.loopir.overlap import may_be_one_element
from arrayctx.ops import Function
from arrayctx.schedule.options import SPARE_ARGUMENTS, ScheduleOptions

#: A value that is used once gets no name, unless calls would then nest more deeply than this.
MAX_NESTING = 12
#: The variables that hold the work-group's number, and the work-item's within it.
WORKER, ITEM = "worker", "item"


class Apply(NamedTuple):
    snippet: Snippet
    args: tuple[Term, ...]


class Subscript(NamedTuple):
    array: str
    address: Term


class Linear(NamedTuple):
    """A sum of products of two integers."""

    products: tuple[tuple[Term, Term], ...]


Term: TypeAlias = int | str | Apply | Subscript | Linear


class Variable(NamedTuple):
    name: str
    dtype: DType
    #: The length of a private or local array, or else None.
    length: int | None = None
    is_pointer: bool = False
    is_local: bool = False


class Set(NamedTuple):
    #: A variable, an element, or the vector at an element. None if the value is there for its
    #: effect.
    target: Term | None
    value: Term


class Let(NamedTuple):
    """Gives a temporary its only value, for the rest of the block."""

    variable: Variable
    value: Term


class Repeat(NamedTuple):
    name: str
    start: int | str
    stop: int | str
    unroll: bool
    body: tuple[Line, ...]
    #: Each variable that the iterations accumulate in, and the function by which they do.
    accumulators: tuple[tuple[str, Function], ...]
    #: As in :class:`~arrayctx.loopir.kernel.For`.
    lanes: int
    vectors: int


Line: TypeAlias = Set | Let | Repeat | Barrier


@dataclass(frozen=True)
class Listing:
    name: str
    arguments: tuple[Variable, ...]
    #: The private and local variables, other than those that a :class:`Let` declares.
    temporaries: tuple[Variable, ...]
    body: tuple[Line, ...]
    #: The size of a work-group, if its work-items know their numbers.
    items: int | None = None

    @cached_property
    def function_name(self) -> str:
        """A name that only equal listings share."""
        return f"{self.name}_{hashlib.sha256(repr(self).encode()).hexdigest()[:12]}"


def list_kernel(
    kernel: Kernel, options: ScheduleOptions, hoists: bool = False
) -> tuple[Listing, list[Buffer | int]]:
    """The listing of *kernel*, and what to pass for each of its arguments.

    With ``options.any_size``, extents, strides and offsets become arguments too. With *hoists*, the
    invariants of an innermost loop are computed before it, since GCC does not hoist a branch.
    """
    lister = _Lister(kernel, options, hoists)
    body = lister.block(kernel.body)
    names = [buffer.name for buffer in kernel.buffers if buffer in kernel.written and buffer.name]
    name = _identifier(names[0]) if names else "kernel"
    items = kernel.group_size if kernel.item else None
    listing = Listing(name, tuple(lister.arguments), tuple(lister.temporaries), body, items)
    return listing, lister.passed


def _identifier(name: str) -> str:
    """*name*, reduced to ASCII letters, digits and underscores."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_0123456789")[:40] or "array"


class _Lister:
    def __init__(self, kernel: Kernel, options: ScheduleOptions, hoists: bool) -> None:
        self.arguments: list[Variable] = []
        self.passed: list[Buffer | int] = []
        self.temporaries: list[Variable] = []
        self._any_size = options.any_size
        self._max_arguments = options.max_arguments + SPARE_ARGUMENTS
        self._hoists = hoists
        #: The names of what has been computed before the present loop.
        self._hoisted: dict[Expr, Term] = {}
        self._counts: Counter[str] = Counter()
        self._loops = {x: name for x, name in [(kernel.worker, WORKER), (kernel.item, ITEM)] if x}
        self._buffers = {
            each: self._declare(each, each in kernel.written) for each in kernel.buffers
        }

    def block(self, body: Sequence[Statement]) -> tuple[Line, ...]:
        lines: list[Line] = []
        assignments: list[Assign] = []
        for each in body:
            if isinstance(each, Assign):
                assignments.append(each)
                continue
            lines += self._assignments(assignments)
            lines += self._loop(each) if isinstance(each, For) else [each]
            assignments = []
        return (*lines, *self._assignments(assignments))

    def _declare(self, buffer: Buffer, written: bool) -> str:
        if buffer.space == "private":
            length = buffer.size if buffer.size > 1 else None
            self.temporaries.append(Variable(self._fresh("acc"), buffer.dtype, length))
            return self.temporaries[-1].name
        if buffer.space == "local":
            name = self._fresh("shared")
            self.temporaries.append(Variable(name, buffer.dtype, buffer.size, is_local=True))
            return name
        # The suffix keeps a hinted name apart from every keyword and function.
        name = self._fresh(
            f"{_identifier(buffer.name)}_v" if buffer.name else "out" if written else "in"
        )
        self.arguments.append(Variable(name, buffer.dtype, is_pointer=buffer.space == "global"))
        self.passed.append(buffer)
        return name

    def _fresh(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem] - 1}"

    def _let(self, stem: str, dtype: DType, value: Term, lines: list[Line]) -> str:
        name = self._fresh(stem)
        lines.append(Let(Variable(name, dtype), value))
        return name

    def _size(self, value: int) -> int | str:
        """An extent, a stride or an offset: a literal, or for any size a new argument."""
        if not self._any_size or len(self.arguments) >= self._max_arguments:
            return value
        self.arguments.append(Variable(self._fresh("n"), INT64))
        self.passed.append(value)
        return self.arguments[-1].name

    def _loop(self, loop: For) -> list[Line]:
        lines: list[Line] = []

        def bound(expr: Expr, stem: str) -> int | str:
            if isinstance(expr.op, Affine) and not expr.args:
                value = ix.bounds(expr)[0]
                return self._size(value) if value and not ix.is_rigid(loop.variable) else value
            terms = self._terms([expr], lines)
            return self._let(stem, INT64, terms[expr], lines)

        if loop.start.loops and loop.stop is ix.shifted(loop.start, 1):
            # One iteration needs no loop.
            self._loops[loop.variable] = str(bound(loop.start, "at"))
            return [*lines, *self.block(loop.body)]
        start, stop = bound(loop.start, "start"), bound(loop.stop, "stop")
        name = self._loops[loop.variable] = self._fresh("i")
        if self._hoists and (invariants := _invariants(loop)):
            terms = self._terms(invariants, lines)
            self._hoisted = {x: self._let("t", x.dtype, terms[x], lines) for x in invariants}
        body = self.block(loop.body)
        self._hoisted = {}
        if loop.scalar:
            body = (Set(None, Apply(Snippet("scalar", "STAY_SCALAR", BOOL), ())), *body)
        accumulators = () if loop.scalar else self._accumulators(loop)
        form = loop.lanes, loop.vectors
        return [*lines, Repeat(name, start, stop, loop.unroll, body, accumulators, *form)]

    def _accumulators(self, loop: For) -> tuple[tuple[str, Function], ...]:
        """The accumulators of *loop*, if it is innermost and its iterations share nothing else."""
        found: dict[Expr, tuple[str, Function]] = {}
        for each in loop.body:
            if not isinstance(each, Assign):
                return ()
            target, value = each.target, each.value
            if loop.variable in target.loops:
                continue
            assert isinstance(target.op, Load)
            buffer = target.op.buffer
            is_register = buffer.space == "private" and buffer.size == 1 and not buffer.dtype.shape
            if not (is_register and isinstance(value.op, Pointwise) and target in value.args):
                return ()
            found[target] = self._buffers[buffer], value.op.function
        others = (x for x in loop.body if isinstance(x, Assign) and x.target not in found)
        is_read = found and not found.keys().isdisjoint(subexpressions(expressions(others)))
        return () if is_read else tuple(found.values())

    def _assignments(self, assignments: Sequence[Assign]) -> list[Line]:
        """Straight-line code. The temporaries of each run come before its first assignment."""
        lines: list[Line] = []
        for run in _independent_runs(assignments):
            terms = self._terms(list(expressions(run)), lines, {each.target for each in run})
            lines += (Set(terms[each.target], terms[each.value]) for each in run)
        return lines

    def _terms(
        self, roots: list[Expr], lines: list[Line], targets: Collection[Expr] = ()
    ) -> dict[Expr, Term]:
        """A term for each of *roots*. Shared and deeply nested parts are named in *lines*."""
        terms, depths = dict(self._hoisted), dict.fromkeys(self._hoisted, 0)
        order = postorder(roots, lambda expr: () if expr in terms else expr.args)
        order = [expr for expr in order if expr not in terms]
        uses = Counter([*roots, *(arg for expr in order for arg in expr.args)])
        for expr in order:
            term = terms[expr] = self._term(expr, [terms[arg] for arg in expr.args])
            depths[expr] = 1 + max((depths[arg] for arg in expr.args), default=0)
            if expr in targets or not expr.args or isinstance(term, str):
                continue
            shared = uses[expr] > 1 and not _is_brief(expr, depths[expr])
            if shared or depths[expr] > MAX_NESTING:
                terms[expr], depths[expr] = self._let("t", expr.dtype, term, lines), 0
        return terms

    def _term(self, expr: Expr, args: list[Term]) -> Term:
        size = int if self._any_size and ix.is_rigid(expr) else self._size
        match expr.op:
            case Loop():
                return self._loops[expr]
            case Affine(coefficients, constant):
                steps = [1 if c == 1 else size(c) for c in coefficients]
                offset = [(size(constant), 1)] if constant else []
                return Linear((*zip(steps, args, strict=True), *offset))
            case Quotient(divisor):
                return Apply(Snippet("quotient", "(({}) / {})", INT64), (*args, size(divisor)))
            case Remainder(divisor) if (
                ix.bounds(expr.args[0])[1] < 2 * divisor and not self._any_size
            ):
                return Apply(index_snippet("wrap_index", 2), (*args, divisor))
            case Remainder(divisor):
                return Apply(Snippet("modulo", "(({}) % {})", INT64), (*args, size(divisor)))
            case Clamp(low, high):
                return Apply(
                    index_snippet("clamp_index", 3), (*args, self._size(low), self._size(high))
                )
            case Below(bound):
                return Apply(Snippet("below", "({} < {})", BOOL), (*args, self._size(bound)))
            case Lookup(_, True):
                return Apply(Snippet("as_index", "(long){}", INT64), tuple(args))
            case Lookup(length, _):
                return Apply(index_snippet("safe_index", 2), (*args, self._size(length)))
            case Load(buffer) if expr.dtype != buffer.dtype:
                return Apply(
                    vector_snippet(expr.dtype, buffer.space),
                    (self._element(buffer, expr.args[0], args[0]),),
                )
            case Load(buffer):
                return self._element(buffer, expr.args[0], args[0])
            case Constant(value):
                return Apply(literal_snippet(as_scalar(value, expr.dtype.base), expr.dtype), ())
            case Pointwise(function):
                operands = tuple(arg.dtype for arg in expr.args)
                return Apply(function_snippet(function, operands, expr.dtype), tuple(args))
        raise AssertionError(f"{expr} has no place in a kernel")

    def _element(self, buffer: Buffer, address: Expr, index: Term) -> Term:
        if buffer.space == "value" or (buffer.space == "private" and buffer.size == 1):
            return self._buffers[buffer]
        terms, offset = ix.terms_of(address)
        if self._any_size and buffer.space == "global" and terms and not offset:
            # A zero offset is an argument like any other.
            products = index.products if isinstance(index, Linear) else ((1, index),)
            index = Linear((*products, (self._size(0), 1)))
        return Subscript(self._buffers[buffer], index)


def _invariants(loop: For) -> list[Expr]:
    """The outermost values in an innermost *loop* that are the same in each of its iterations."""
    assigned = [each for each in loop.body if isinstance(each, Assign)]
    if len(assigned) < len(loop.body):
        return []
    written, varying = {each.target.op for each in assigned}, set[Expr]()
    invariants: dict[Expr, None] = {}
    for expr in subexpressions(expressions(assigned)):
        changes = loop.variable in expr.loops or (isinstance(expr.op, Load) and expr.op in written)
        if changes or not varying.isdisjoint(expr.args):
            varying.add(expr)
            invariants.update((x, None) for x in expr.args if x not in varying)
    return [x for x in invariants if x.args and not isinstance(x.op, Affine | Load)]


def _independent_runs(assignments: Sequence[Assign]) -> Iterator[list[Assign]]:
    """*assignments* in runs, within which none may read an element that an earlier one writes."""
    read = {x.op for x in reads(assignments)} if len(assignments) > 1 else set()
    run: list[Assign] = []
    written: dict[Op, list[Expr]] = {}
    for each in assignments:
        if written and any(
            may_be_one_element(element, target)
            for element in reads([each])
            for target in written.get(element.op, ())
        ):
            yield run
            run, written = [], {}
        run.append(each)
        if each.target.op in read:
            written.setdefault(each.target.op, []).append(each.target)
    yield run


def _is_brief(expr: Expr, depth: int) -> bool:
    """Whether *expr* is about as short as a name for it."""
    return isinstance(expr.op, Affine) and depth <= 2
