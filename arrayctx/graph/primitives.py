"""The primitives: the few operations that a graph is made of, with their parameters and traits.

What a primitive means is in the rule tables, of which :mod:`.inference` has the first.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from arrayctx.core.dtypes import HostArray, Scalar
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.provenance import Origin, SourceMap
from arrayctx.ops import Function
from arrayctx.util.caching import exact_key


@dataclass(frozen=True)
class Primitive:
    """An operation and its parameters. The node that applies it has the shape and dtype.

    The class attributes are its *traits*, which passes ask for in place of naming primitives.
    """

    #: Its value comes from outside the graph, and so is an argument of the compiled program.
    is_external: ClassVar[bool] = False
    #: Its value is in a buffer, or passed as a number, without any loop having computed it.
    is_given: ClassVar[bool] = False
    #: An entry follows from its index alone, so it needs no memory.
    is_generated: ClassVar[bool] = False
    #: Each entry is an entry of an input, at an index that follows from its own.
    moves_entries: ClassVar[bool] = False
    #: It moves the entries of its only input, so reading it is index arithmetic.
    is_reindexing: ClassVar[bool] = False
    #: Its value may share the memory of its first input.
    may_alias: ClassVar[bool] = False
    #: Its value is the first input with some entries replaced.
    is_update: ClassVar[bool] = False
    #: An entry cannot be computed by itself, so it is never fused into its consumers.
    must_be_stored: ClassVar[bool] = False
    #: It has no value of its own. A :class:`Result` reads each of the arrays that it makes.
    has_several_results: ClassVar[bool] = False


@dataclass(eq=False)
class Trace:
    """One run of a Python function on stand-ins for its arguments."""

    name: str
    active: bool = True
    #: How many nodes have been computed from its inputs.
    operations: int = 0
    source_map: SourceMap = field(default_factory=SourceMap, repr=False)


@dataclass(frozen=True)
class Input(Primitive):
    """An argument of the program."""

    is_external = is_given = True

    name: str
    #: Whether the caller passes a number, and not an array on the device.
    by_value: bool = False
    trace: Trace | None = field(default=None, repr=False)
    #: For messages: the arguments from which Python computes it, if it is not one itself.
    sources: tuple[str, ...] = field(default=(), compare=False, repr=False)


#: In place of the buffer of data that another process sends. Reading it waits for that.
IN_TRANSIT = object()


@dataclass(frozen=True)
class Data(Primitive):
    """Entries that already exist, in C order: on the device, in a NumPy array, or in transit."""

    is_external = is_given = True

    buffer: object = field(compare=False, repr=False)
    #: Copies the entries to the host.
    read: Callable[[], HostArray] = field(compare=False, repr=False)
    #: Equal for interchangeable buffers.
    key: Hashable = field(repr=False)


@dataclass(frozen=True)
class Constant(Primitive):
    """A number. A weak node holds a Python number, any other a NumPy scalar."""

    is_generated = True

    value: Scalar = field(compare=False)
    key: Hashable = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", exact_key(self.value))


@dataclass(frozen=True)
class Iota(Primitive):
    """The int64 vector 0, 1, 2, ..."""

    is_generated = True


@dataclass(frozen=True)
class Pointwise(Primitive):
    """A scalar function of inputs that broadcast, and already have the dtypes it computes in."""

    function: Function


@dataclass(frozen=True)
class View(Primitive):
    """Slicing, transposing, broadcasting and diagonals, as one affine map of indices.

    Entry ``i`` of the result has the index ``offsets[k] + dot(steps[k], i)`` on input axis ``k``.
    """

    moves_entries = is_reindexing = may_alias = True

    offsets: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Reshape(Primitive):
    """The same entries in C order, under another shape."""

    moves_entries = is_reindexing = may_alias = True


@dataclass(frozen=True)
class Roll(Primitive):
    """A periodic shift towards higher indices."""

    moves_entries = is_reindexing = True

    axis: int
    shift: int


@dataclass(frozen=True)
class Concatenate(Primitive):
    """The inputs, one after another along an axis."""

    moves_entries = True

    axis: int


@dataclass(frozen=True)
class Update(Primitive):
    """The first input with the second laid over it, from ``starts`` on, at positive ``steps``."""

    moves_entries = is_update = True

    starts: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(frozen=True)
class Gather(Primitive):
    """``source[i, j, ...]`` for the inputs ``(source, i, j, ...)``, whose indices broadcast.

    A negative index counts from the end, and one out of range reads some entry of the source.
    """

    #: Whether every index is known to lie in ``range(length)``.
    in_bounds: bool


@dataclass(frozen=True)
class Scatter(Primitive):
    """A copy of the vector ``base`` with ``values`` written at ``positions``, in C order.

    The inputs are ``(base, positions, values)``. The last two have one shape, and the positions
    are in range.
    """

    is_update = must_be_stored = True

    #: Merges the old entry with a value. None overwrites it.
    combine: Function | None
    #: Whether no position occurs twice.
    unique: bool


@dataclass(frozen=True)
class Reduce(Primitive):
    """Folds ``add``, ``multiply``, ``maximum`` or ``minimum`` over axes, in any order."""

    function: Function
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Cumulative(Primitive):
    """The running fold of a function along an axis."""

    must_be_stored = True

    function: Function
    axis: int


@dataclass(frozen=True)
class Einsum(Primitive):
    """The product of the inputs, summed over every label that the output lacks.

    Each axis has an integer label. No label repeats within an input, and nothing broadcasts.
    """

    operands: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]


@dataclass(frozen=True)
class Checked(Primitive):
    """The first input, unless the second, a boolean scalar, is true: then an error.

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

    @abstractmethod
    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        """New arrays with the results."""

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Call(Primitive):
    """One run of a callee on the inputs."""

    must_be_stored = has_several_results = True

    callee: Callee


@dataclass(frozen=True)
class Result(Primitive):
    """One of the arrays that its input makes, which has several results."""

    is_given = True

    position: int
