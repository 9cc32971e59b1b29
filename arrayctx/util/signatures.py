"""A function's name and parameters, with the roles that ``compile`` was told for them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

Names: TypeAlias = str | Iterable[str]


def as_names(given: Names) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else given)


class Signature:
    def __init__(self, f: Callable[..., object], static: Names = (), donated: Names = ()) -> None:
        if not callable(f):
            raise TypeError(f"expected a function, not a {type(f).__name__}")
        function = f.func if isinstance(f, functools.partial) else f
        #: What messages call the function.
        self.name = str(getattr(function, "__name__", type(function).__name__))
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
        return argument.partition("[")[0] in self.static

    def is_donated(self, argument: str) -> bool:
        return argument.partition("[")[0] in self.donated

    def _known(self, option: str, given: Names) -> frozenset[str]:
        chosen = as_names(given)
        names = [parameter.name for parameter in self._parameters]
        unknown = chosen.difference(names)
        if unknown and not any(p.kind is p.VAR_KEYWORD for p in self._parameters):
            raise ValueError(
                f"{option} has {sorted(unknown)}, but the parameters of {self.name}() are {names}"
            )
        return chosen
