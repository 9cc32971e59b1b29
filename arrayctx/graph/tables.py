"""Tables with one rule for each kind of primitive. Each concern of the compiler keeps one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Concatenate, Generic, ParamSpec, TypeVar, cast

from arrayctx.graph.primitives import Primitive

P = ParamSpec("P")
R = TypeVar("R")
Op = TypeVar("Op", bound=Primitive)


class RuleTable(Generic[P, R]):
    """``table[op]`` is the rule for a primitive. It takes that primitive, and then *P*."""

    def __init__(self, concern: str) -> None:
        self.concern = concern
        self._rules: dict[type, Callable[Concatenate[Primitive, P], R]] = {}

    def rule(
        self, *kinds: type[Op]
    ) -> Callable[[Callable[Concatenate[Op, P], R]], Callable[Concatenate[Op, P], R]]:
        """A decorator that makes a function the rule for *kinds* and their subclasses."""

        def add(rule: Callable[Concatenate[Op, P], R]) -> Callable[Concatenate[Op, P], R]:
            for kind in kinds:
                if kind in self._rules:
                    raise ValueError(f"{kind.__name__} already has a rule for {self.concern}")
                self._rules[kind] = cast("Callable[Concatenate[Primitive, P], R]", rule)
            return rule

        return add

    def covers(self, kind: type[Primitive]) -> bool:
        """Whether there is a rule for primitives of this *kind*."""
        return not self._rules.keys().isdisjoint(kind.__mro__)

    def __getitem__(self, op: Primitive) -> Callable[Concatenate[Primitive, P], R]:
        for kind in type(op).__mro__:
            if kind in self._rules:
                return self._rules[kind]
        raise NotImplementedError(f"{type(op).__name__} has no rule for {self.concern}")
