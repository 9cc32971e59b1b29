"""Numbers that pass into and out of a traced function.

Arithmetic among numbers alone is not part of the graph. A trace records it on a *tape*, which
Python replays in each call, so that it has Python's results and exceptions. Only the values that
meet an array are inputs of the program. For ``u / n**6``::

    tape:   a = n ** 6;  b = float64(a)
    graph:  u / b
"""

from __future__ import annotations

import itertools
import math
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, NoReturn, Self, TypeAlias, cast

import numpy as np

from arrayctx.core.dtypes import (
    BOOL,
    INT64,
    PYTHON_TYPES,
    HostArray,
    Scalar,
    as_scalar,
    is_scalar,
    is_weak,
    scalar_dtype,
)
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Input, Node, Pointwise, build, scopes
from arrayctx.graph.node import require_active
from arrayctx.graph.primitives import Trace
from arrayctx.graph.provenance import Origin, attributed_to, caller
from arrayctx.lazy import python_arithmetic
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.python_arithmetic import CONJUGATE, IMAG, IS_INTEGER, REAL
from arrayctx.ops import CAST
from arrayctx.util.caching import fingerprint

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

Operation: TypeAlias = Callable[..., object]


class LazyNumber(LazyArray):
    """A 0-d array that stands for a number, and has that number's operators.

    ``isinstance(x, float)`` holds by way of ``__class__``. It is not a real subclass of ``float``,
    since C code would then read the traced call's value unnoticed.
    """

    __slots__ = ("_number",)
    #: The value, or for a number that varies between calls, a sample of the right type.
    _number: Scalar

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._number)

    def _with_spec(self, spec: ArraySpec) -> LazyArray:
        """Python's numbers have no tags."""
        return self if self.spec.weak else super()._with_spec(spec)

    def __copy__(self) -> Self:
        return self

    def _is_scalar(self) -> bool:
        return True

    def _calculate(self, operation: Operation, *operands: object) -> Self:
        return cast(Self, as_result(self._context, calculate(operation, *operands)))

    def __round__(self, ndigits: int | None = None) -> int | Self:
        return self._whole(round) if ndigits is None else self._calculate(round, self, ndigits)

    def __floor__(self) -> int | Self:
        return self._whole(math.floor)

    def __ceil__(self) -> int | Self:
        return self._whole(math.ceil)

    def __trunc__(self) -> int | Self:
        return self._whole(math.trunc)

    def _whole(self, rounding: Operation) -> int | Self:
        return cast("int | Self", calculate(rounding, self))

    def __pow__(self, other: object, modulus: object = None) -> Self:
        if modulus is not None:
            return self._calculate(pow, self, other, modulus)
        return self._calculate(pow, self, other) if is_number(other) else super().__pow__(other)

    __ipow__ = __pow__

    def bit_length(self) -> Self:
        return self._calculate(int.bit_length, self)

    def is_integer(self) -> Self:
        return self._calculate(IS_INTEGER, self)

    def conj(self) -> Self:
        return self._calculate(CONJUGATE, self) if self.dtype.kind == "c" else self

    conjugate = conj

    @property  # type: ignore[misc]  # A number's parts cannot be set.
    def real(self) -> Self:
        return self._calculate(REAL, self)

    @property  # type: ignore[misc]
    def imag(self) -> Self:
        return self._calculate(IMAG, self)


def _unary(operation: Operation) -> Callable[[LazyNumber], object]:
    return lambda self: self._calculate(operation, self)


def _binary(name: str, reflected: bool = False) -> Callable[[LazyNumber, object], object]:
    operation = getattr(operator, f"__{name}__")
    on_arrays = getattr(LazyArray, f"__{'r' * reflected}{name}__")

    def method(self: LazyNumber, other: object) -> object:
        if not is_number(other):
            return on_arrays(self, other)
        return self._calculate(operation, *((other, self) if reflected else (self, other)))

    return method


def _define_operators() -> None:
    methods: dict[str, Operation] = {"rpow": _binary("pow", reflected=True)}
    for name in ("neg", "pos", "abs", "invert"):
        methods[name] = _unary(getattr(operator, name))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        methods[name] = _binary(name)
    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod")
    for name in (*arithmetic, "and", "or", "xor", "lshift", "rshift"):
        methods[name] = methods[f"i{name}"] = _binary(name)
        methods[f"r{name}"] = _binary(name, reflected=True)
    for name, method in methods.items():
        setattr(LazyNumber, f"__{name}__", method)


_define_operators()


class TracedNumber(LazyNumber):
    """Stands for a value on a tape. Its value in the traced call decides only its type."""

    __slots__ = ("_position", "_tape")

    def __init__(self, tape: Tape, position: int, number: Scalar, op: Input) -> None:
        spec = _spec_of(number)
        super().__init__(tape.actx, spec, Node(op, (), spec))
        self._tape, self._position, self._number = tape, position, number

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("arrayctx."):
            self._tape.was_asked_for_a_type = True
        return TracedNumber if self._tape.as_arrays else type(self._number)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        self._require_value("make a NumPy array of")
        raise AssertionError("a traced number has no value")


class GraphNumber(LazyNumber):
    """A Python number that the program computes, such as a loop's index."""

    __slots__ = ()

    def __init__(self, actx: LazyArrayContext, node: Node) -> None:
        super().__init__(actx, node.spec, node)
        self._number = PYTHON_TYPES[node.dtype.kind](1)


def array_for(actx: LazyArrayContext, node: Node, spec: ArraySpec) -> LazyArray:
    """The array whose value is *node*."""
    return GraphNumber(actx, node) if spec.weak else LazyArray(actx, spec, node)


_ON_HOST = object()


class KnownNumber(LazyNumber):
    """A number that a compiled function has returned. It goes to the device only if needed."""

    __slots__ = ()

    def __init__(self, actx: LazyArrayContext, number: Scalar) -> None:
        super().__init__(actx, _spec_of(number), None, _ON_HOST)
        self._number = number

    def _value(self) -> object:
        if self._buffer is _ON_HOST:
            self._buffer = self._context._pipeline.target.upload(self._to_host("upload"))
        return super()._value()

    def _to_host(self, purpose: str) -> HostArray:
        return np.array(self._number, self.dtype)

    def __repr__(self) -> str:
        return repr(self._number)


def _spec_of(number: Scalar) -> ArraySpec:
    dtype = INT64 if _is_huge(number) else scalar_dtype(number)  # It may be of either sign.
    return ArraySpec((), dtype, weak=is_weak(number))


def is_number(value: object) -> bool:
    """Whether *value* is a number or stands for one."""
    return is_scalar(value) or isinstance(value, LazyNumber)


def number_type(value: object) -> type:
    """The type of *value*, or of the number that it stands for."""
    return type(_sample(value))


def trace_of(value: object) -> Trace | None:
    """The trace to which *value* belongs, if it is a traced number."""
    return value._tape.trace if isinstance(value, TracedNumber) else None


def as_result(actx: LazyArrayContext, value: object) -> object:
    """A number as an array of *actx*, unless it is an integer that no dtype holds."""
    if not is_scalar(value) or _is_huge(value):
        return value
    return KnownNumber(actx, value)


def calculate(operation: Operation, /, *operands: object) -> object:
    """Apply *operation* to numbers: at once, on the innermost tape, or else in the graph."""
    given = [x._number if isinstance(x, KnownNumber) else x for x in operands]
    if any(isinstance(x, GraphNumber) for x in given):
        return _calculate_in_graph(operation, given)
    tapes = [x._tape for x in given if isinstance(x, TracedNumber)]
    if not tapes:
        return operation(*given)
    for tape in tapes:
        require_active(tape.trace)
    try:
        return max(tapes, key=operator.attrgetter("serial")).record(operation, given)
    except ZeroDivisionError:
        if scopes.current.scope is None:
            raise
    return _calculate_in_graph(operation, given)  # This body may never run.


def _calculate_in_graph(operation: Operation, operands: Sequence[object]) -> object:
    arrays = [x for x in operands if isinstance(x, LazyArray)]
    with attributed_to(caller()):
        nodes = [
            x.node if isinstance(x, LazyArray) else build.constant(cast(Scalar, x))
            for x in operands
        ]
        result = python_arithmetic.evaluate(operation, nodes)
    if result is None:
        return operation(*(x.item() if isinstance(x, LazyArray) else x for x in operands))
    return arrays[0]._context._deferred(result)


class Entry(NamedTuple):
    """Refers to an earlier value on the tape."""

    position: int


class Step(NamedTuple):
    operation: Operation
    #: Each is an :class:`Entry`, or a number that the function captured.
    operands: tuple[object, ...]
    #: The type of the result, or of the exception. The program is valid only if each call's is the
    #: same.
    outcome: type
    origin: Origin

    @property
    def key(self) -> Hashable:
        return self.operation, *map(fingerprint, self.operands)


class Arithmetic(NamedTuple):
    """A finished tape."""

    steps: Sequence[Step]
    #: The positions of the values that are inputs of the program.
    program_inputs: Sequence[int]

    def replay(self, values: list[object], call: Operation = operator.call) -> Step | None:
        """Append each step's result to the arguments' *values*.

        It stops at a step whose outcome differs from the traced one, and returns that step.
        """
        for step in self.steps:
            try:
                value = call(
                    step.operation,
                    *[values[x.position] if type(x) is Entry else x for x in step.operands],
                )
            except Exception as error:  # If it is new, a new trace raises it in the user's code.
                value = error.with_traceback(None)
            values.append(value)
            if type(value) is not step.outcome and number_type(value) is not step.outcome:
                return step
        return None


class Tape:
    """Records the arithmetic on the numbers among one function's arguments."""

    _serials = itertools.count()
    _placeholder_type: type[TracedNumber] = TracedNumber

    def __init__(self, actx: LazyArrayContext, trace: Trace, prefix: str) -> None:
        self.actx, self.trace, self.prefix, self.serial = actx, trace, prefix, next(self._serials)
        #: The arguments and then each step's result, as they are in the traced call.
        self.values: list[object] = []
        self._steps: list[Step] = []
        self._placeholders: dict[Input, TracedNumber] = {}
        self._results: dict[Hashable, TracedNumber] = {}
        #: Whether the placeholders tell ``isinstance`` that they are arrays, and whether the
        #: function has asked for the type of any.
        self.as_arrays = self.was_asked_for_a_type = False

    def argument(self, op: Input, number: object) -> TracedNumber:
        """The placeholder for the next argument. All of them come before the first step."""
        return self._append(op, cast(Scalar, _sample(number)))

    def record(self, operation: Operation, operands: Sequence[object]) -> TracedNumber:
        """The placeholder for the result of *operation*."""
        recorded = tuple(x if (at := self.position_of(x)) is None else Entry(at) for x in operands)
        step = Step(operation, recorded, object, caller())
        if step.key in self._results:
            return self._results[step.key]
        try:
            value = operation(*map(_sample, operands))
        except Exception as error:  # The function may catch it.
            self._steps.append(step._replace(outcome=type(error)))
            self.values.append(None)
            raise
        if not is_scalar(value):
            raise TypeError(
                f"arithmetic on the numbers passed to {self.trace.name}() gave a "
                f"{type(value).__name__}. Name their parameters in static_argnames."
            )
        self._steps.append(step._replace(outcome=type(value)))
        ops = [cast(Input, x.node.op) for x in operands if isinstance(x, TracedNumber)]
        sources = tuple(dict.fromkeys(name for op in ops for name in op.sources or [op.name]))
        name = f"{self.prefix}number #{len(self.values)} from {sources[0]}"
        op = Input(name, True, self.trace, sources)
        result = self._results[step.key] = self._append(op, value)
        return result

    def constant(self, name: str, number: np.generic) -> TracedNumber:
        """A placeholder for a fixed *number*, so that the passes cannot fold it."""
        self._steps.append(Step(type(number), (number,), type(number), caller()))
        return self._append(Input(self.prefix + name, True, self.trace), number)

    def position_of(self, value: object) -> int | None:
        """Where *value* is on this tape, if it is."""
        return value._position if isinstance(value, TracedNumber) and value._tape is self else None

    def finish(self, graph: Graph) -> tuple[Graph, list[Input], Arithmetic]:
        """*graph* as it is to be compiled, its inputs from this tape, and the steps to those."""
        if any(number.dtype.kind in "iu" for number in self._placeholders.values()):
            graph = graph.map_nodes(lambda n: self._cast_on_host(n) or self._compare_on_host(n))
        used = {node.op for node in graph.nodes if isinstance(node.op, Input)}
        inputs = [op for op in self._placeholders if op in used]
        positions = [self._as_numpy(self._placeholders[op])._position for op in inputs]
        # Break the reference cycle between the placeholders and the tape.
        self._placeholders, self._results = {}, {}
        return graph, inputs, Arithmetic(self._steps, positions)

    def _append(self, op: Input, number: Scalar) -> TracedNumber:
        placeholder = self._placeholders[op] = self._placeholder_type(
            self, len(self.values), number, op
        )
        self.values.append(number)
        return placeholder

    def _cast_on_host(self, node: Node) -> Node | None:
        """Move a cast from a Python integer onto the tape, so that it need not fit in 64 bits."""
        if node.op != Pointwise(CAST) or node.dtype.kind in "iu":
            return None
        number = self._integer_for(node.inputs[0])
        if number is None:
            return None
        return self.record(node.dtype.type, [number]).node.with_spec(node.spec)

    def _compare_on_host(self, node: Node) -> Node | None:
        """Move a comparison with an integer beyond 64 bits onto the tape.

        Its result is the same for all elements of the other operand, so 0 can stand for those.
        """
        if not (isinstance(node.op, Pointwise) and node.dtype == BOOL and len(node.inputs) == 2):
            return None
        numbers = [self._integer_for(each) for each in node.inputs]
        huge = [each for each in numbers if each is not None and _is_huge(each._number)]
        if not huge:
            return None
        for each in huge:
            with suppress(OverflowError):  # This guards that it stays beyond 64 bits.
                self.record(_as_integer, [each])
        operands = [0 if each is None else each for each in numbers]
        answer = self.record(node.op.function.numpy, operands)
        return build.broadcast_to(answer.node, node.shape).with_spec(node.spec)

    def _integer_for(self, node: Node) -> TracedNumber | None:
        """The placeholder for a Python integer whose input is *node*."""
        number = self._placeholders.get(node.op) if isinstance(node.op, Input) else None
        return number if number is not None and isinstance(number._number, int) else None

    def _as_numpy(self, number: TracedNumber) -> TracedNumber:
        """*number* as a NumPy scalar, which is what a program takes."""
        if isinstance(number._number, np.generic):
            return number
        is_integer = number.dtype.kind in "iu"
        return self.record(_as_integer if is_integer else number.dtype.type, [number])


def _is_huge(number: Scalar) -> bool:
    return isinstance(number, int) and not -(2**63) <= number < 2**64


def _as_integer(number: int) -> np.generic:
    """An int64, or beyond that a uint64."""
    return as_scalar(number, scalar_dtype(number))


def _sample(value: object) -> object:
    return value._number if isinstance(value, LazyNumber) else value
