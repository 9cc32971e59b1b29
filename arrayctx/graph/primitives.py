"""The primitives: the few operations that a graph is made of, with their parameters and traits.

The classes here hold only data. What a primitive means is in the rule tables (:mod:`.tables`), one
for each concern: :mod:`.inference` has the shapes, and other layers evaluate, differentiate and
batch.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

from arrayctx.core.dtypes import HostArray, Scalar
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.provenance import Origin, SourceMap
from arrayctx.ops import Function
from arrayctx.util.caching import exact_key
from arrayctx.util.records import record

if TYPE_CHECKING:
    from arrayctx.graph.bodies import Body
    from arrayctx.graph.node import Node

T = TypeVar("T")


@record
class Primitive:
    """An operation and its parameters. The node that applies it has the shape and dtype.

    The class attributes are its *traits*. Passes test those, so that they need not list the
    classes.
    """

    #: Its value comes from outside the graph, and so is an argument of the compiled program.
    is_external: ClassVar[bool] = False
    #: No loop computes its value, which is already in a buffer or is passed as a number.
    is_given: ClassVar[bool] = False
    #: An element follows from its index alone, so it needs no memory.
    is_generated: ClassVar[bool] = False
    #: Each element is an element of an input, at an index that follows from its own.
    moves_entries: ClassVar[bool] = False
    #: It moves the elements of its only input, so reading it is index arithmetic.
    is_reindexing: ClassVar[bool] = False
    #: Its value may share the memory of its first input.
    may_alias: ClassVar[bool] = False
    #: Its value is the first input with some elements replaced.
    is_update: ClassVar[bool] = False
    #: An element cannot be computed by itself, so it is never fused into its consumers.
    must_be_stored: ClassVar[bool] = False
    #: It has no value of its own. A :class:`Result` reads each of the arrays that it makes.
    has_several_results: ClassVar[bool] = False
    #: It only tells derivatives what to do, and otherwise passes its first inputs on.
    is_marker: ClassVar[bool] = False

    @property
    def bodies(self) -> tuple[Body, ...]:
        """The graphs that are nested in it."""
        return ()

    @property
    def token(self) -> int | None:
        """If it has effects, the position of its input that is the token. Result 0 is the next.

        The *token* is a boolean scalar that passes from each effect to the next, and so keeps
        them in order. Once something has failed it is true, and no more effects happen.
        """
        return None


#: The activity of a trace that is run only to find the types of the results, so any values will do.
TRIAL = "trying out"


@dataclass(eq=False)
class Trace:
    """One run of a Python function on placeholders for its arguments, which records a graph."""

    name: str
    active: bool = True
    #: How many nodes have been computed from its inputs.
    operations: int = 0
    source_map: SourceMap = field(default_factory=SourceMap, repr=False)
    #: The trace within which it runs, and whose values it may use, as a loop's body does.
    outer: Trace | None = field(default=None, repr=False)
    #: Whether the function is the body of a loop or branch.
    is_body: bool = False
    #: Why the function is being traced, for error messages.
    activity: str = "compiling"
    #: The node behind each placeholder, if it stands for a single value, as it does under a
    #: derivative.
    actual: dict[Primitive, Node] = field(default_factory=dict, repr=False)

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """A context in which the values of a trace that has ended can be used again."""
        self.active = True
        try:
            yield
        finally:
            self.active = False

    def is_within(self, other: Trace) -> bool:
        """Whether this is *other*, or nested in it."""
        trace: Trace | None = self
        while trace is not None and trace is not other:
            trace = trace.outer
        return trace is other


@record
class Input(Primitive):
    """An argument of the program."""

    is_external = is_given = True

    name: str
    #: Whether the caller passes a number, and not an array on the device.
    by_value: bool = False
    trace: Trace | None = field(default=None, repr=False)
    #: For error messages: the arguments from which Python computes it, if it is not one itself.
    sources: tuple[str, ...] = field(default=(), compare=False, repr=False)
    #: The least and the greatest value of an integer, if they are known.
    bounds: tuple[int, int] | None = field(default=None, compare=False, repr=False)


#: The ``buffer`` of data that another process is sending. Reading such data waits for the message.
IN_TRANSIT = object()


@record
class Data(Primitive):
    """Elements that already exist, in C order: on the device, in a NumPy array, or in transit."""

    is_external = is_given = True

    buffer: object = field(compare=False, repr=False)
    #: Copies the elements to the host.
    read: Callable[[], HostArray] = field(compare=False, repr=False)
    #: Two nodes with the same key and type are the same node.
    key: Hashable = field(repr=False)


@record
class Constant(Primitive):
    """A number. A weak node holds a Python number, any other a NumPy scalar."""

    is_generated = True

    value: Scalar = field(compare=False)
    key: Hashable = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", exact_key(self.value))


@record
class Iota(Primitive):
    """The int64 vector 0, 1, 2, ..."""

    is_generated = True


@record
class Pointwise(Primitive):
    """A scalar function of inputs that broadcast, and already have the dtypes it computes in."""

    function: Function


@record
class View(Primitive):
    """Slicing, transposing, broadcasting and diagonals, as one affine map of indices.

    Entry ``i`` of the result has the index ``offsets[k] + dot(steps[k], i)`` on input axis ``k``.
    """

    moves_entries = is_reindexing = may_alias = True

    offsets: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]


@record
class Reshape(Primitive):
    """The same elements in C order, under another shape."""

    moves_entries = is_reindexing = may_alias = True


@record
class Roll(Primitive):
    """A periodic shift towards higher indices."""

    moves_entries = is_reindexing = True

    axis: int
    shift: int


@record
class Concatenate(Primitive):
    """The inputs, one after another along an axis."""

    moves_entries = True

    axis: int


@record
class Update(Primitive):
    """The first input with the second written into it, from ``starts``, at positive ``steps``."""

    moves_entries = is_update = True

    starts: tuple[int, ...]
    steps: tuple[int, ...]


@record
class DynamicSlice(Primitive):
    """A window of the first input, whose position is computed at run time.

    The other inputs are int64 scalars, one for each of the ``starts`` that is None. A start that is
    out of range is replaced by some start that is in range.
    """

    starts: tuple[int | None, ...]


@record
class DynamicUpdate(Primitive):
    """An :class:`Update` whose position may be computed at run time.

    The inputs from the third on are int64 scalars, one for each of the ``starts`` that is None. It
    is computed by overwriting the first input, or a copy of that if it is still needed.
    """

    is_update = must_be_stored = True

    starts: tuple[int | None, ...]
    steps: tuple[int, ...]


def filled(starts: Sequence[int | None], values: Iterable[T]) -> list[int | T]:
    """*starts* with the next of *values* in place of each None."""
    remaining = iter(values)
    return [next(remaining) if at is None else at for at in starts]


@record
class Gather(Primitive):
    """``source[i, j, ...]`` for the inputs ``(source, i, j, ...)``, whose indices broadcast.

    A negative index counts from the end, and one out of range reads some element of the source.
    """

    #: Whether every index is known to lie in ``range(length)``.
    in_bounds: bool


@record
class Scatter(Primitive):
    """A copy of the vector ``base`` with ``values`` written at ``positions``, in C order.

    The inputs are ``(base, positions, values)``. The last two have one shape, and the positions
    are in range.
    """

    is_update = must_be_stored = True

    #: Merges the old element with a value. None overwrites it.
    combine: Function | None
    #: Whether no position occurs twice.
    unique: bool


@record
class Reduce(Primitive):
    """Reduces over axes by ``add``, ``multiply``, ``maximum`` or ``minimum``, in any order."""

    function: Function
    axes: tuple[int, ...]


@record
class Cumulative(Primitive):
    """A cumulative sum, product, maximum or minimum along an axis."""

    must_be_stored = True

    function: Function
    axis: int


@record
class SegmentSum(Primitive):
    """Row ``i`` is the sum of ``terms[starts[i] : starts[i + 1]]``, for inputs ``(terms, starts)``.

    The starts should rise from 0 to the number of terms. If they do not, each row is the sum of
    some terms, but no other memory is read.
    """

    must_be_stored = True


@record
class Einsum(Primitive):
    """The product of the inputs, summed over every label that the output lacks.

    Each axis has an integer label. No label repeats within an input, and nothing broadcasts.
    """

    operands: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]


@record
class Checked(Primitive):
    """A run-time check. It is the first input, but raises if the second, a boolean scalar, is true.

    There may be a third input: the offending value, a scalar that replaces ``{}`` in the message.
    """

    may_alias = True

    error: type[Exception]
    message: str

    def describe(self, culprits: Sequence[object], origin: Origin | None) -> str:
        """The error's text, given the third input's value, if any, and the user's line."""
        text = self.message.replace("{}", str(culprits[0]), 1) if culprits else self.message
        return f"{text}, at {origin}: {origin.text}".removesuffix(": ") if origin else text


class Callee(ABC):
    """Code that the compiler cannot see into, for operands of fixed shapes and dtypes."""

    name: str
    operands: tuple[ArraySpec, ...]
    results: tuple[ArraySpec, ...]
    #: Whether it has side effects. Its first operand and its first result are then tokens.
    has_effects = False
    #: Whether it is a library function: one that never fails, and is a frozen dataclass whose
    #: fields describe it fully.
    is_library = False
    #: Whether ``loops/matrices.py`` may have a kernel for it.
    has_kernel = False
    #: What kind of code it is, for plans and error messages.
    description = "a loopy kernel"

    @property
    def host_work(self) -> int:
        """The cost of :meth:`on_host` beyond one pass over its results, in array elements."""
        return 0

    @abstractmethod
    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        """Compute the results from NumPy arrays, and return them in new arrays."""

    def write(self, operands: Sequence[HostArray], results: Sequence[HostArray]) -> None:
        """Fill *results*, which are contiguous and share no memory with the *operands*."""
        for result, value in zip(results, self.on_host(*operands), strict=True):
            result[...] = value

    def stages(
        self, operands: Sequence[HostArray], results: Sequence[HostArray], cores: int
    ) -> Iterator[Sequence[Callable[[], object]]]:
        """The work of :meth:`write`, as stages whose tasks may run side by side on *cores*."""
        yield [lambda: self.write(operands, results)]

    def __repr__(self) -> str:
        return self.name


@record
class Compound(Primitive, ABC):
    """A primitive that runs other code and makes several arrays: a call, a loop or a branch."""

    must_be_stored = has_several_results = True

    @property
    @abstractmethod
    def results(self) -> tuple[ArraySpec, ...]:
        """The types of the arrays that it makes."""


@record
class Call(Compound):
    """One run of a callee on the inputs."""

    callee: Callee

    @property
    def results(self) -> tuple[ArraySpec, ...]:
        return self.callee.results

    @property
    def token(self) -> int | None:
        return 0 if self.callee.has_effects else None


@record
class ControlFlow(Compound):
    """Runs nested graphs. Their parameter ``k`` stands for its input ``k``."""

    #: Whether its input 1 is a token, and so output 0 of each body.
    has_effects: bool = field(default=False, kw_only=True)

    @property
    def token(self) -> int | None:
        return 1 if self.has_effects else None

    @abstractmethod
    def with_bodies(self, bodies: Sequence[Body]) -> Self:
        """The same with other bodies."""


@record
class Loop(ControlFlow):
    """Runs a body repeatedly. It stands for ``fori_loop``, ``while_loop`` and ``scan``.

    ========  =========  ==========  ==========  ==========
    inputs    count      initial...  sliced...   captured...
    body in   counter    carry...    row...      captured...
    body out             carry...    row...
    results              final...    stacked...
    ========  =========  ==========  ==========  ==========

    The counter, an int64, runs over ``range(count)``. It says which row of each sliced array an
    iteration gets, and where its own rows are stacked. Rows that no iteration fills may hold
    anything.
    """

    body: Body = field(repr=False)
    #: How many arrays are carried from iteration to iteration, and how many are sliced.
    carries: int
    sliced: int = 0
    #: An upper bound on the count, and the number of rows of each sliced or stacked array.
    length: int | None = None
    #: Whether the counter runs downwards.
    reverse: bool = False
    #: The position among the carries of a boolean scalar. The loop ends as soon as that is false.
    flag: int | None = None
    #: About how many carries its reverse derivative may keep. None leaves that to the library.
    checkpoints: int | None = None
    #: Whether it runs the iterations between two checkpoints of a loop that communicates. A reverse
    #: derivative must repeat such a loop on all processes alike, so none may keep its results
    #: instead.
    is_segment: bool = field(default=False, kw_only=True, repr=False)

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)

    def with_bodies(self, bodies: Sequence[Body]) -> Self:
        return replace(self, body=bodies[0])

    @property
    def first_captured(self) -> int:
        """The position of the first input that is the same in each iteration."""
        return 1 + self.carries + self.sliced

    @property
    def results(self) -> tuple[ArraySpec, ...]:
        specs = [node.spec for node in self.body.outputs]
        return (
            *specs[: self.carries],
            *(x.stacked(self.length or 0) for x in specs[self.carries :]),
        )


@record
class Switch(ControlFlow):
    """Runs the branch that its first input, an int64 scalar in range, picks."""

    branches: tuple[Body, ...] = field(repr=False)

    @property
    def bodies(self) -> tuple[Body, ...]:
        return self.branches

    def with_bodies(self, bodies: Sequence[Body]) -> Self:
        return replace(self, branches=tuple(bodies))

    @property
    def results(self) -> tuple[ArraySpec, ...]:
        return tuple(node.spec for node in self.branches[0].outputs)


@record
class StopGradient(Primitive):
    """Its input, as a constant for derivatives. It is gone before a graph is compiled."""

    is_marker = may_alias = True


@record
class CustomDerivative(ControlFlow):
    """The results of a function with a user's derivative. It is gone before a graph is compiled.

    The inputs are the function's results, which it passes on, then the function's arguments, the
    traced values that the function closes over, and the values that the rule captures. The ``rule``
    maps the arguments' tangents to the results' tangents or, if ``is_reverse``, the results'
    cotangents to the arguments' cotangents.
    """

    is_marker = True

    name: str
    rule: Body = field(repr=False)
    is_reverse: bool
    values: tuple[ArraySpec, ...] = field(repr=False)
    #: How many arguments the function has, and how many traced values it closes over.
    arguments: int
    closed_over: int

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.rule,)

    def with_bodies(self, bodies: Sequence[Body]) -> Self:
        return replace(self, rule=bodies[0])

    @property
    def results(self) -> tuple[ArraySpec, ...]:
        return self.values

    @property
    def argument_positions(self) -> range:
        return range(len(self.values), len(self.values) + self.arguments)


@record
class Result(Primitive):
    """One of the arrays that its input makes, which is a call, a loop or a branch."""

    is_given = True

    position: int
