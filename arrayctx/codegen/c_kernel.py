"""Listings as functions in plain C, for GCC and Clang."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from arrayctx.codegen.functions import C_TYPES, Helper
from arrayctx.codegen.listing import (
    WORKER,
    Apply,
    Let,
    Line,
    Linear,
    Listing,
    Repeat,
    Set,
    Subscript,
    Term,
    Variable,
)
from arrayctx.core.dtypes import DType
from arrayctx.loopir.intrinsics import ADD_ANY_ORDER, MULTIPLY_ADD
from arrayctx.ops import FUNCTIONS, Function

#: OpenMP's operator for each function that it can reduce with, and the kinds of dtype for which.
_REDUCTIONS = {
    ADD_ANY_ORDER: ("+", "f"),
    MULTIPLY_ADD: ("+", "f"),
    FUNCTIONS["multiply"]: ("*", "f"),
    FUNCTIONS["add"]: ("+", "iu"),
    FUNCTIONS["maximum"]: ("max", "biu"),
    FUNCTIONS["minimum"]: ("min", "biu"),
}
#: A shorter sum takes less time in order than it takes to combine the lanes of a vector.
MIN_VECTOR_SUM = 16


class CFunction(NamedTuple):
    source: str
    helpers: tuple[Helper, ...]


def generate(listing: Listing, name: str) -> CFunction:
    """The function *name* that does what *listing* says. It is passed the worker's number first."""
    printer = _Printer(listing)
    parameters = ", ".join([f"long {WORKER}", *map(_parameter, listing.arguments)])
    declarations = [f"  {_declaration(each)};" for each in listing.temporaries]
    lines = [f"static NOINLINE void {name}({parameters})", "{", *declarations]
    lines += [*printer.block(listing.body, "  "), "}"]
    return CFunction("\n".join(lines), tuple(printer.helpers))


def _parameter(variable: Variable) -> str:
    return f"{C_TYPES[variable.dtype]} {'*restrict ' * variable.is_pointer}{variable.name}"


def _declaration(variable: Variable) -> str:
    scalar = f"{C_TYPES[variable.dtype]} {variable.name}"
    return scalar if variable.length is None else f"_Alignas(64) {scalar}[{variable.length}]"


class _Printer:
    def __init__(self, listing: Listing) -> None:
        self.helpers: dict[Helper, None] = {}
        self._dtypes: dict[str, DType] = {each.name: each.dtype for each in listing.temporaries}

    def block(self, body: Sequence[Line], indent: str) -> list[str]:
        lines = []
        for line in body:
            match line:
                case Let(variable, value):
                    lines.append(f"{indent}{_declaration(variable)} = {self._term(value)};")
                case Set(None, value):
                    lines.append(f"{indent}{self._term(value)};")
                case Set(target, value) if target is not None:
                    lines.append(f"{indent}{self._term(target)} = {self._term(value)};")
                case Repeat():
                    lines += self._loop(line, indent)
                case _:
                    raise AssertionError("a CPU's work-items never wait for one another")
        return lines

    def _loop(self, loop: Repeat, indent: str) -> list[str]:
        name, start, stop, lanes = loop.name, loop.start, loop.stop, loop.lanes
        head = [*self._hints(loop), f"for (long {name} = {start}; {name} < {stop}; {name}++) {{"]
        if lanes:
            at, last = f"{name}_vector", f"{stop} - {lanes}"
            first = f"{at} < {last} ? {at} : {last}"
            head = [
                f"for (long {at} = {start}; {at} < {stop}; {at} += {lanes})",
                f"FOR_LANES({name}, {first}, {lanes}) {{"
                if loop.vectors == 1
                else f"FOR_VECTORS({name}, {first}, {lanes}, {loop.vectors}) {{",
            ]
        body = self.block(loop.body, indent + "  ")
        return [*(indent + each for each in head), *body, f"{indent}}}"]

    def _hints(self, loop: Repeat) -> list[str]:
        """The pragma that lets the compiler reorder the loop's reductions, if there is one."""
        trips = None
        if isinstance(loop.start, int) and isinstance(loop.stop, int):
            trips = loop.stop - loop.start
        clauses = [self._reduction(*each) for each in loop.accumulators]
        if clauses and all(clauses) and (trips is None or trips >= MIN_VECTOR_SUM):
            return [f"REDUCTIONS({' '.join(clauses)})"]
        return []

    def _reduction(self, accumulator: str, function: Function) -> str:
        """OpenMP's clause for *accumulator*, or "" if OpenMP cannot reduce it."""
        operator, kinds = _REDUCTIONS.get(function, ("", ""))
        return f"reduction({operator}: {accumulator})" * (self._dtypes[accumulator].kind in kinds)

    def _term(self, term: Term) -> str:
        match term:
            case Apply(snippet, args):
                if snippet.helper:
                    self.helpers[snippet.helper] = None
                return snippet.template.format(*map(self._term, args))
            case Subscript(array, address):
                return f"{array}[{self._term(address)}]"
            case Linear(products):
                factors = ([self._factor(x) for x in pair if x != 1] for pair in products)
                return " + ".join(" * ".join(each) or "1" for each in factors) or "0"
        return str(term)

    def _factor(self, term: Term) -> str:
        return f"({self._term(term)})" if isinstance(term, Linear) else self._term(term)
