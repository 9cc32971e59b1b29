"""A function of ``actx.np``: written once on graph nodes, and called on any context's arrays.

The annotations of its parameters say which of them take arrays. A context replaces those by
nodes and runs the function, at once or later; all other arguments reach it unchanged.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Generic, Literal, ParamSpec, TypeAlias, TypeVar

import numpy as np

from arrayctx.graph import Node
from arrayctx.util.caching import Handle

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

#: An array parameter that also takes a NumPy array, such as a table of coefficients or bin edges.
Table: TypeAlias = Node
#: Like ``Table``, for indices. An empty list counts as an array of integers.
Indices: TypeAlias = Node
#: What goes between square brackets: a tuple in which arrays have become nodes.
Subscript: TypeAlias = tuple[object, ...]
#: Given the positional and keyword arguments of a call, returns the positional arguments to use.
Normalizer: TypeAlias = Callable[[Sequence[object], Mapping[str, object]], Sequence[object]]
Collapse: TypeAlias = Literal["flatten", "add", "logical_and"] | None


class Role(Enum):
    """The kind of array argument that a parameter takes. The value is its annotation."""

    ARRAY = "Node"
    TABLE = "Table"
    INDICES = "Indices"
    ARRAYS = "Sequence[Node]"
    SUBSCRIPT = "Subscript"


_ROLES = {role.value + optional: role for role in Role for optional in ("", " | None")}


@dataclass(eq=False)
class Routine(Handle, Generic[P, R_co]):
    """A function from nodes to nodes, with what a context must know to run it on arrays.

    Calling a routine directly builds nodes, so one routine can be written in terms of others.
    """

    name: str
    build: Callable[P, R_co]
    #: Does the same on NumPy arrays. Without it, or if it returns NotImplemented, the NumPy context
    #: interprets the nodes.
    numpy: Callable[..., object] | None
    #: Whether Python numbers stay weak, as in a ufunc. Elsewhere they are 0-d arrays.
    weak: bool = False
    #: Whether NumPy's result may share memory with the operand.
    views: bool = False
    #: Whether a call on plain numbers is computed on the host, and gives a plain number.
    on_scalars: bool = False
    #: How it reduces whole containers to one value. "flatten" concatenates all their entries
    #: first. The name of a ufunc combines the results for the leaves. None maps it over the leaves.
    collapse: Collapse = None
    #: Rewrites a form of call that the annotations cannot describe into one that they can.
    normalize: Normalizer | None = None
    #: Whether a call writes the result to its first argument, and returns None.
    in_place: bool = False

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.build)

    @property
    def plain_signature(self) -> inspect.Signature:
        """The signature without annotations, as users see it."""
        parameters = self.signature.parameters.values()
        return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])

    @cached_property
    def required(self) -> int:
        """How many parameters have no default."""
        return sum(p.default is p.empty for p in self.signature.parameters.values())

    @cached_property
    def ufunc(self) -> np.ufunc | None:
        """NumPy's function of this name, if that is a ufunc."""
        found = vars(np).get(self.name)
        return found if isinstance(found, np.ufunc) else None

    @cached_property
    def is_elementwise(self) -> bool:
        """Whether, like a ufunc, it broadcasts its result to ``out`` and takes a ``where`` mask."""
        if self.ufunc is not None:
            return self.ufunc.signature is None
        return self.name in ("clip", "erf", "erfc", "lgamma")

    @cached_property
    def takes_out(self) -> bool:
        return self.is_elementwise or bool(self.ufunc) or "out" in self.signature.parameters

    @cached_property
    def out_position(self) -> int:
        """The position of the first parameter that is written to, or else a huge number."""
        if self.in_place:
            return 0
        if (out := self.signature.parameters.get("out")) and out.kind < out.VAR_POSITIONAL:
            return list(self.signature.parameters).index("out")
        if self.ufunc is not None:
            return self.ufunc.nin
        return 1 if self.is_elementwise else sys.maxsize

    @cached_property
    def _roles(self) -> tuple[Mapping[int | str, Role | None], Role | None]:
        """The roles by name and by position, and that of all further positional arguments."""
        roles: dict[int | str, Role | None] = {}
        rest = None
        for position, p in enumerate(self.signature.parameters.values()):
            roles[p.name] = role = _ROLES.get(p.annotation)
            if p.kind < p.VAR_POSITIONAL:
                roles[position] = role
            elif p.kind is p.VAR_POSITIONAL:
                rest = role
        return roles, rest

    @cached_property
    def _optional(self) -> frozenset[int | str]:
        """The positions and names of the parameters whose annotations allow None."""
        return frozenset(
            key
            for position, p in enumerate(self.signature.parameters.values())
            if str(p.annotation).endswith("| None")
            for key in (position, p.name)
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co:
        return self.build(*args, **kwargs)

    def role(self, parameter: int | str) -> Role | None:
        """The role of the parameter at a position or of a name, or None if it takes no arrays."""
        roles, rest = self._roles
        return roles.get(parameter, None if isinstance(parameter, str) else rest)

    def needs_array(self, parameter: int | str) -> bool:
        """Whether the parameter at a position, or of a name, takes arrays and never None."""
        return self.role(parameter) is not None and parameter not in self._optional


def routine(
    numpy: Callable[..., object] | Literal["same"] | None = "same",
    *,
    weak: bool = False,
    views: bool = False,
    on_scalars: bool = False,
    collapse: Collapse = None,
    normalize: Normalizer | None = None,
    in_place: bool = False,
) -> Callable[[Callable[P, R]], Routine[P, R]]:
    """Make a :class:`Routine`. *numpy* defaults to NumPy's function of the same name."""

    def decorate(build: Callable[P, R]) -> Routine[P, R]:
        name = build.__name__.removesuffix("_")
        numpy_function = getattr(np, name) if numpy == "same" else numpy
        return Routine(
            name, build, numpy_function, weak, views, on_scalars, collapse, normalize, in_place
        )

    return decorate


def unless_given(numpy_function: Callable[..., object], *keywords: str) -> Callable[..., object]:
    """Wrap a NumPy function so that it declines calls with any of *keywords*, which it lacks."""

    def run(*args: object, **kwargs: object) -> object:
        if any(kwargs.pop(name, None) is not None for name in keywords):
            return NotImplemented
        return numpy_function(*args, **kwargs)

    return run
