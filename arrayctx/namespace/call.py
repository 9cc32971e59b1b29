"""One call of a routine, with its array operands separated from its other arguments.

In ``sum(x, axis=0)`` the operand is ``x``, and a slot takes its place among the arguments. A
context can then put nodes, NumPy arrays or the leaves of containers into the slots.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from arrayctx.core.dtypes import HostArray, is_scalar
from arrayctx.graph import Node, build
from arrayctx.namespace.routine import Role, Routine
from arrayctx.util.caching import Handle, exact_key
from arrayctx.util.records import record

AnyRoutine: TypeAlias = Routine[..., object]


class Slot(Handle):
    """Marks where an operand stood among the arguments."""


@record
class HostValue:
    """An operand that may be on the host for any context: a list of numbers, or a NumPy table."""

    array: HostArray
    #: Whether *array* is the caller's own array, as opposed to one that was made from a list.
    is_given: bool = False


SLOT = Slot()


@dataclass(slots=True)
class RoutineCall:
    """A routine with its arguments, in which :data:`SLOT` stands for each of the operands."""

    routine: AnyRoutine
    #: The arrays, containers, numbers and host values, in order.
    operands: Sequence[object]
    args: tuple[object, ...]
    kwargs: Mapping[str, object]

    @classmethod
    def of(
        cls,
        routine: AnyRoutine,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        stack: Callable[[Sequence[object]], object],
    ) -> RoutineCall:
        """Separate the operands from the arguments. *stack* makes one array of a list of arrays."""
        operands: list[object] = []
        if routine.normalize:
            args = routine.normalize(args, kwargs)

        def take(value: object, on_host: bool) -> Slot:
            if isinstance(value, list | tuple | range):
                value = HostValue(np.array(value)) if only_numbers(value) else stack(value)
            elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
                value = HostValue(value, True) if on_host else value
            operands.append(value)
            return SLOT

        def mark(parameter: int | str, value: object) -> object:
            role = routine.role(parameter)
            if role is None or (value is None and role is not Role.SUBSCRIPT):
                return value
            if role is Role.ARRAYS:
                return [take(each, False) for each in _sequence(routine, value)]
            if role is Role.SUBSCRIPT:
                entries = value if isinstance(value, tuple) else (value,)
                return tuple(
                    take(_index_list(e), True) if _is_index_array(e) else e for e in entries
                )
            if role is Role.INDICES:
                return take(_index_list(value), True)
            return take(value, role is Role.TABLE)

        marked = tuple(map(mark, range(len(args)), args))
        return cls(
            routine, operands, marked, {name: mark(name, value) for name, value in kwargs.items()}
        )

    def on(self, operands: Sequence[object]) -> RoutineCall:
        """The same call on other operands."""
        return replace(self, operands=operands)

    def key(self) -> Hashable:
        """A cache key that is equal for calls that differ at most in their operands."""
        return (
            self.routine,
            *[arg if arg is SLOT else exact_key(arg) for arg in self.args],
            exact_key(self.kwargs),
        )

    def argument(self, name: str) -> object:
        """The argument for the parameter *name*, or None if none was passed."""
        return self._bound().get(name)

    def check(self) -> None:
        """Raise a ``TypeError`` if the arguments do not fit the routine's signature."""
        self._bound()

    def run(self, function: Callable[..., object], values: Iterable[object]) -> object:
        """Call *function* on the arguments, with *values* in place of the operands."""
        remaining = iter(values)

        def fill(parameter: int | str, arg: object) -> object:
            if arg is SLOT:
                return next(remaining)
            if isinstance(arg, list | tuple) and self.routine.role(parameter):
                return type(arg)([next(remaining) if each is SLOT else each for each in arg])
            return arg

        args = [fill(position, arg) for position, arg in enumerate(self.args)]
        return function(*args, **{name: fill(name, arg) for name, arg in self.kwargs.items()})

    def build(self, node_of: Callable[[int], Node]) -> object:
        """Build the result nodes. ``node_of(position)`` gives the node of an array operand."""
        return self.run(self.routine.build, self.nodes(node_of))

    def nodes(self, node_of: Callable[[int], Node]) -> list[Node]:
        """The node that the routine gets for each operand."""
        for arguments in enumerate(self.args), self.kwargs.items():
            for parameter, arg in arguments:
                if arg is None and self.routine.needs_array(parameter):
                    raise TypeError(f"{self.routine.name}() got None in place of an array")
        nodes = []
        for position, operand in enumerate(self.operands):
            if isinstance(operand, HostValue):
                if self.routine.role(0) is Role.TABLE and forbids_copy(self.kwargs.get("copy")):
                    raise copy_error("a NumPy array must be moved to this context")
                node = build.from_host(operand.array)
            elif is_scalar(operand):
                node = build.constant(operand)
            elif isinstance(operand, np.ndarray) and operand.ndim == 0:
                node = build.from_host(operand)
            else:
                node = node_of(position)
            nodes.append(
                build.cast(node, node.dtype) if node.spec.weak and not self.routine.weak else node
            )
        return nodes

    def _bound(self) -> Mapping[str, object]:
        try:
            return self.routine.signature.bind(*self.args, **self.kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.routine.name}{self.routine.plain_signature}: {error}") from None


def forbids_copy(copy: object) -> bool:
    """Whether this value of NumPy's parameter *copy* means never."""
    return copy is not None and not copy


def copy_error(reason: str) -> ValueError:
    """The error for ``copy=False`` where there is no way around a copy."""
    return ValueError(
        f"Unable to avoid copy while creating an array as requested: {reason}. Leave out "
        "copy=False, and a copy is made only where it is needed."
    )


def _sequence(routine: AnyRoutine, value: object) -> Iterable[object]:
    if not (isinstance(value, Iterable) and hasattr(value, "__getitem__")):
        raise TypeError(
            f"{routine.name}() takes a list or tuple of arrays, not a {type(value).__name__}"
        )
    return value


def only_numbers(value: object) -> bool:
    """Whether *value* is a number, or nested lists of them."""
    return (
        all(map(only_numbers, value))
        if isinstance(value, list | tuple | range)
        else is_scalar(value)
    )


def _is_index_array(entry: object) -> bool:
    if isinstance(entry, list | tuple | range):
        return True
    return hasattr(entry, "dtype") and hasattr(entry, "__index__") and not is_scalar(entry)


def _index_list(entry: object) -> object:
    """*entry* itself, except that an empty list becomes an empty array of integers."""
    if isinstance(entry, list | tuple | range) and only_numbers(entry) and not np.size(entry):
        return np.array(entry, np.int64)
    return entry
