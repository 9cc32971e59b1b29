"""A function's name and parameters, with the roles that ``compile`` was told for them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

Names: TypeAlias = str | Iterable[str]


def as_names(given: Names) -> frozenset[str]:
    """The set of names, given one name or several."""
    if not isinstance(given, Iterable):
        raise TypeError(f"expected the name of a parameter, or several names, not {given!r}")
    return frozenset([given] if isinstance(given, str) else given)


def name_of(f: object) -> str:
    """The name by which messages call a function."""
    function = f.func if isinstance(f, functools.partial) else f
    return str(getattr(function, "__name__", type(function).__name__))


class Signature:
    """The parameters of *f*, of which some are *static* and some *donated*."""

    def __init__(self, f: Callable[..., object], static: Names = (), donated: Names = ()) -> None:
        if not callable(f):
            raise TypeError(f"expected a function, not an object of type {type(f).__name__}")
        #: What messages call the function.
        self.name = name_of(f)
        try:
            self._parameters = list(inspect.signature(f).parameters.values())
        except ValueError:  # Some builtins have no signature.
            self._parameters = [inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)]
        first = self._parameters[0] if self._parameters else None
        if first and first.kind > first.POSITIONAL_OR_KEYWORD:
            first = None
        scope = str(getattr(f, "__qualname__", "")).rpartition(".")[0]
        in_class = inspect.isfunction(f) and bool(scope) and not scope.endswith(">")
        #: The parameter that would take the instance, if the function may be a method.
        self.receiver = first.name if first and (in_class or first.name == "self") else None
        self._var_keyword = next(
            (p.name for p in self._parameters if p.kind is p.VAR_KEYWORD), None
        )
        self.static = self._known("static_argnames", static)
        self.donated = self._known("donate_argnames", donated)
        if both := self.static & self.donated:
            raise ValueError(f"{sorted(both)} cannot be both static and donated")

    def name_at(self, position: int) -> str:
        """The name of a positional argument, such as ``u`` or ``fields[2]``."""
        for offset, parameter in enumerate(self._parameters):
            if parameter.kind is parameter.VAR_POSITIONAL:
                return f"{parameter.name}[{position - offset}]"
            if offset == position:
                return parameter.name
        return f"args[{position}]"

    def wants_receiver(self, args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
        """Whether a call through an instance means to pass that instance.

        A compiled function in a class need not be a method. It is one if the call is short of an
        argument, or if its first parameter is ``self`` and there is room for one more.
        """
        if self.receiver == "self":
            rest = self._parameters[len(args) :]
            is_variadic = any(p.kind is p.VAR_POSITIONAL for p in self._parameters)
            return is_variadic or any(p.kind <= p.POSITIONAL_OR_KEYWORD for p in rest)
        return any(
            p.default is p.empty and p.name not in kwargs and p.kind <= p.POSITIONAL_OR_KEYWORD
            for p in self._parameters[len(args) :]
        )

    def is_static(self, argument: str) -> bool:
        return bool(self.static) and self._is_among(argument, self.static)

    def is_donated(self, argument: str) -> bool:
        return self._is_among(argument, self.donated)

    def _is_among(self, argument: str, chosen: frozenset[str]) -> bool:
        """Whether *chosen* has the argument's name, or the ``*args`` or ``**kwargs`` it goes to."""
        name = argument.partition("[")[0]
        return name in chosen or (
            self._var_keyword in chosen and all(p.name != name for p in self._parameters)
        )

    def _known(self, option: str, given: Names) -> frozenset[str]:
        """The names *given* for an *option*. It raises if the function has no such parameter."""
        chosen = as_names(given)
        names = [parameter.name for parameter in self._parameters]
        unknown = chosen.difference(names)
        if unknown and self._var_keyword is None:
            raise ValueError(
                f"{option} has {sorted(unknown)}, but the parameters of {self.name}() are {names}"
            )
        return chosen
