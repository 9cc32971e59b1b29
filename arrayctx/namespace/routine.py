"""A function of ``actx.np``: written once on graph nodes, and called on any context's arrays.

The annotations of its parameters say which of them take arrays. A context replaces those by
nodes and runs the function, at once or later; all other arguments reach it unchanged.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Generic, Literal, ParamSpec, TypeAlias, TypeVar

import numpy as np

from arrayctx.graph import Node
from arrayctx.util.caching import Handle

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

#: An array parameter that also takes a NumPy array.
Table: TypeAlias = Node
#: A table of indices, for which an empty list counts as integers.
Indices: TypeAlias = Node
#: What goes between square brackets: a tuple in which arrays have become nodes.
Subscript: TypeAlias = tuple[object, ...]
#: Given the positional and keyword arguments of a call, returns the positional ones to use.
Respelling: TypeAlias = Callable[[Sequence[object], Mapping[str, object]], Sequence[object]]


class Role(Enum):
    """What a parameter takes. The value is its annotation."""

    ARRAY = "Node"
    TABLE = "Table"
    INDICES = "Indices"
    ARRAYS = "Sequence[Node]"
    SUBSCRIPT = "Subscript"


_ROLES = {role.value + optional: role for role in Role for optional in ("", " | None")}


@dataclass(eq=False)
class Routine(Handle, Generic[P, R_co]):
    """Calling a routine directly builds nodes, which is how one is written in terms of others."""

    name: str
    build: Callable[P, R_co]
    #: Does the same on NumPy arrays. Without it, the NumPy context interprets the nodes.
    numpy: Callable[..., object] | None
    #: Whether Python numbers stay weak, as in a ufunc. Elsewhere they are 0-d arrays.
    weak: bool = False
    #: Whether NumPy's result may share memory with the operand.
    views: bool = False
    #: Whether plain numbers give a plain number, without a trip to the device.
    on_scalars: bool = False
    #: How it makes one value of whole containers: from all their entries laid end to end, or by
    #: folding its results for the leaves. None maps it over the leaves.
    collapse: Literal["flatten", "add", "logical_and"] | None = None
    #: Translates a form of call that the annotations cannot describe.
    respell: Respelling | None = None

    signature: inspect.Signature = field(init=False)
    #: How many parameters have no default.
    required: int = field(init=False)
    _by_name: Mapping[str, Role | None] = field(init=False)
    _by_position: Sequence[Role | None] = field(init=False)
    _rest: Role | None = field(init=False)

    def __post_init__(self) -> None:
        self.signature = inspect.signature(self.build)
        parameters = self.signature.parameters.values()
        self.required = sum(p.default is p.empty for p in parameters)
        roles = {p.name: _ROLES.get(p.annotation) for p in parameters}
        self._by_name = roles
        self._by_position = [roles[p.name] for p in parameters if p.kind < p.VAR_POSITIONAL]
        self._rest = next((roles[p.name] for p in parameters if p.kind is p.VAR_POSITIONAL), None)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co:
        return self.build(*args, **kwargs)

    def role(self, parameter: int | str) -> Role | None:
        """What the parameter at a position, or of a name, takes. None is anything but arrays."""
        if isinstance(parameter, str):
            return self._by_name.get(parameter)
        return self._by_position[parameter] if parameter < len(self._by_position) else self._rest


def routine(
    numpy: Callable[..., object] | Literal["same"] | None = "same",
    *,
    weak: bool = False,
    views: bool = False,
    on_scalars: bool = False,
    collapse: Literal["flatten", "add", "logical_and"] | None = None,
    respell: Respelling | None = None,
) -> Callable[[Callable[P, R]], Routine[P, R]]:
    """Make a :class:`Routine`. By default, NumPy's function of the same name is its twin."""

    def decorate(build: Callable[P, R]) -> Routine[P, R]:
        name = build.__name__.removesuffix("_")
        twin = getattr(np, name) if numpy == "same" else numpy
        return Routine(name, build, twin, weak, views, on_scalars, collapse, respell)

    return decorate
