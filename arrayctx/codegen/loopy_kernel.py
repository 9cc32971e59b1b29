"""Listings as loopy kernels, and loopy's OpenCL C for them.

The order of a listing is final and every type in it is known. So the kernel is handed to loopy
already linearized, which skips dependency analysis and scheduling, where most of its time goes.
Each scalar function is a typed callable, because loopy's own arithmetic is C's and not NumPy's.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import islpy as isl
import loopy as lp
import pymbolic.primitives as p
from cgen import Generable, Statement
from constantdict import constantdict
from loopy.codegen import CodeGenerationState, generate_code_for_a_single_kernel
from loopy.kernel.data import GroupInameTag, Iname, LocalInameTag, UnrollHintTag
from loopy.schedule import Barrier as ScheduledBarrier
from loopy.schedule import (
    CallKernel,
    EnterLoop,
    LeaveLoop,
    ReturnFromKernel,
    RunInstruction,
    ScheduleItem,
)
from loopy.symbolic import Literal, ResolvedFunction
from loopy.target.c.codegen.expression import ExpressionToCExpressionMapper
from loopy.target.opencl import ExpressionToOpenCLCExpressionMapper, OpenCLCASTBuilder
from loopy.translation_unit import CallablesInferenceContext
from loopy.types import LoopyType, NumpyType
from pymbolic.typing import ArithmeticExpression, Expression

from arrayctx.codegen.functions import C_TYPES, EXACT, Helper, Snippet, preamble, without_builtins
from arrayctx.codegen.listing import (
    ITEM,
    WORKER,
    Apply,
    Let,
    Line,
    Linear,
    Listing,
    Repeat,
    Subscript,
    Term,
    Variable,
)
from arrayctx.core.dtypes import INT64
from arrayctx.loopir.kernel import Barrier

#: A bound on the number of work-groups, which only the launch knows.
MAX_WORKERS = 2**31 - 1


@dataclass(frozen=True)
class GeneratedKernel:
    #: A whole program, with the scalar functions that it calls as its preamble.
    unit: lp.TranslationUnit
    source: str
    helpers: tuple[Helper, ...]
    #: Whether it is a ``__kernel``, and so needs no entry.
    is_entry: bool


def generate(listing: Listing, name: str) -> GeneratedKernel:
    """The function *name* that does what *listing* says.

    For groups of work-items it is a ``__kernel``. Else it is passed the worker's number first.
    """
    is_entry = listing.items is not None
    worker = [] if is_entry else [Variable(WORKER, INT64)]
    parts = _Parts(listing)
    helpers = [snippet.helper for snippet in parts.snippets if snippet.helper]
    kernel = _Kernel(
        name=name,
        domains=parts.domains or [isl.BasicSet("{ [] }")],
        inames=constantdict(parts.inames),
        instructions=parts.instructions,
        linearization=[
            CallKernel(kernel_name=name),
            *parts.order,
            ReturnFromKernel(kernel_name=name),
        ],
        args=[_argument(each) for each in (*worker, *listing.arguments)],
        temporary_variables=constantdict(
            {each.name: _temporary(each) for each in parts.temporaries}
        ),
        assumptions=isl.BasicSet("{ : }"),
        substitutions=constantdict(),
        preambles=(("arrayctx", f"{EXACT}\n{without_builtins(preamble(helpers, 'opencl'))}"),),
        options=lp.Options(),
        target=_Target(),
        tags=frozenset(),
        state=lp.KernelState.LINEARIZED,
        index_dtype=NumpyType(INT64),
    )
    callables = {own: _Callable.of(own, snippet) for snippet, own in parts.snippets.items()}
    unit = lp.TranslationUnit(
        callables_table=constantdict({**callables, name: lp.CallableKernel(kernel)}),
        target=kernel.target,
        entrypoints=frozenset([name]),
    )
    code = generate_code_for_a_single_kernel(kernel, unit.callables_table, kernel.target, is_entry)
    source = f"{'' if is_entry else 'NOINLINE '}{code.device_programs[0].ast}"
    return GeneratedKernel(unit, source, tuple(helpers), is_entry)


def _argument(variable: Variable) -> lp.ArrayArg | lp.ValueArg:
    if variable.is_pointer:
        return lp.GlobalArg(variable.name, NumpyType(variable.dtype), shape=None)
    return lp.ValueArg(variable.name, NumpyType(variable.dtype))


def _temporary(variable: Variable) -> lp.TemporaryVariable:
    shape = () if variable.length is None else (variable.length,)
    dtype = NumpyType(variable.dtype)
    space = lp.AddressSpace.LOCAL if variable.is_local else lp.AddressSpace.PRIVATE
    return lp.TemporaryVariable(variable.name, dtype, shape, address_space=space)


class _Kernel(lp.LoopKernel):
    def __hash__(self) -> int:
        """The name is a digest already. Hashing each instruction takes half of loopy's time."""
        return hash(self.name)


class _Parts:
    """The domains, instructions and callables of a listing."""

    def __init__(self, listing: Listing) -> None:
        self.domains: list[isl.BasicSet] = []
        self.inames: dict[str, Iname] = {}
        self.instructions: list[lp.InstructionBase] = []
        self.order: list[ScheduleItem] = []
        self.snippets: dict[Snippet, str] = {}
        self.temporaries = list(listing.temporaries)
        if listing.items is not None:
            self._add_iname(WORKER, 0, MAX_WORKERS, GroupInameTag(0))
            self._add_iname(ITEM, 0, listing.items, LocalInameTag(0))
        self._add_block(listing.body, frozenset(self.inames))

    def _add_iname(
        self,
        name: str,
        start: int | str,
        stop: int | str,
        *tags: lp.kernel.data.InameImplementationTag,
    ) -> None:
        parameters = ", ".join(bound for bound in (start, stop) if isinstance(bound, str))
        self.domains.append(
            isl.BasicSet(f"[{parameters}] -> {{ [{name}] : {start} <= {name} < {stop} }}")
        )
        self.inames[name] = Iname(name, frozenset(tags))

    def _add_block(self, body: Sequence[Line], within: frozenset[str]) -> None:
        for line in body:
            label = f"s{len(self.instructions)}"
            if isinstance(line, Barrier):
                self.instructions.append(
                    lp.BarrierInstruction(label, within_inames=within, synchronization_kind="local")
                )
                self.order.append(ScheduledBarrier("", "local", "local", label))
                continue
            if isinstance(line, Repeat):
                self._add_iname(
                    line.name, line.start, line.stop, *([UnrollHintTag()] if line.unroll else [])
                )
                self.order.append(EnterLoop(iname=line.name))
                self._add_block(line.body, within | {line.name})
                self.order.append(LeaveLoop(iname=line.name))
                continue
            if isinstance(line, Let):
                self.temporaries.append(line.variable)
            target = line.variable.name if isinstance(line, Let) else line.target
            self.instructions.append(self._instruction(target, line.value, label, within))
            self.order.append(RunInstruction(insn_id=label))

    def _instruction(
        self, target: Term | None, value: Term, label: str, within: frozenset[str]
    ) -> lp.InstructionBase:
        """loopy assigns only to variables and entries, so a vector is stored by a call."""
        if target is not None and not isinstance(target, Apply):
            assignee = self._assignee(target)
            return lp.Assignment(assignee, self._expression(value), id=label, within_inames=within)
        written: tuple[Term, ...] = ()
        if target is not None:
            written, template = target.args, f"{target.snippet.template} = {{}}"
            value = Apply(
                target.snippet._replace(name="store", template=template), (*written, value)
            )
        call = self._expression(value)
        assert isinstance(call, p.Call)
        assignees = tuple(map(self._assignee, written))
        return lp.CallInstruction(assignees, call, id=label, within_inames=within)

    def _assignee(self, term: Term) -> p.Variable | p.Subscript:
        assignee = self._expression(term)
        assert isinstance(assignee, p.Variable | p.Subscript)
        return assignee

    def _expression(self, term: Term) -> ArithmeticExpression:
        match term:
            case Apply(snippet, args):
                name = self.snippets.setdefault(snippet, f"{snippet.name}_{len(self.snippets)}")
                return p.Call(
                    ResolvedFunction(p.Variable(name)), tuple(map(self._expression, args))
                )
            case Subscript(array, index):
                return p.Subscript(p.Variable(array), (self._expression(index),))
            case Linear(products):
                return p.flattened_sum(
                    [p.flattened_product([*map(self._expression, pair)]) for pair in products]
                )
            case str():
                return p.Variable(term)
        return term


class _Callable(lp.ScalarCallable):
    """A function that is emitted by filling in a snippet."""

    @classmethod
    def of(cls, name: str, snippet: Snippet) -> _Callable:
        result: Mapping[int | str, LoopyType] = constantdict({-1: NumpyType(snippet.dtype)})
        return cls(name, result, name_in_target=snippet.template)

    def with_types(
        self,
        arg_id_to_dtype: Mapping[int | str, LoopyType],
        clbl_inf_ctx: CallablesInferenceContext,
    ) -> tuple[_Callable, CallablesInferenceContext]:
        """The callable was made for its operands' types, so there is nothing to infer."""
        return self, clbl_inf_ctx

    def emit_call(
        self,
        expression_to_code_mapper: ExpressionToCExpressionMapper,
        expression: p.Call,
        target: lp.TargetBase,
    ) -> Expression:
        assert self.name_in_target is not None
        args = [expression_to_code_mapper(arg, type_context="i") for arg in expression.parameters]
        return Literal(self.name_in_target.format(*args))


class _ExpressionMapper(ExpressionToOpenCLCExpressionMapper):
    def map_subscript(self, expr: p.Subscript, type_context: str) -> Expression:
        """Every array is flat and its index simplified, so isl need not look at either."""
        return p.Subscript(expr.aggregate, self.rec(expr.index_tuple[0], "i"))


class _ASTBuilder(OpenCLCASTBuilder):
    def get_temporary_decls(  # type: ignore[override]  # loopy's own returns a list too.
        self, codegen_state: CodeGenerationState, schedule_index: int
    ) -> list[Generable]:
        """Declares all temporaries. All are used, so there is no need to search for their uses."""
        variables = codegen_state.kernel.temporary_variables.values()
        return [self.get_temporary_var_declarator(codegen_state, each) for each in variables]

    def emit_multiple_assignment(
        self, codegen_state: CodeGenerationState, insn: lp.MultiAssignmentBase
    ) -> Statement:
        """The call does its own assigning, if any."""
        return Statement(str(codegen_state.expression_to_code_mapper(insn.expression)))

    def get_expression_to_c_expression_mapper(
        self, codegen_state: CodeGenerationState
    ) -> _ExpressionMapper:
        return _ExpressionMapper(codegen_state)


class _Target(lp.OpenCLTarget):
    """OpenCL C in which complex numbers are two-component vectors."""

    def get_device_ast_builder(self) -> _ASTBuilder:
        return _ASTBuilder(self)

    def dtype_to_typename(self, dtype: LoopyType | None) -> str:
        assert dtype is not None
        return C_TYPES[dtype.numpy_dtype]
