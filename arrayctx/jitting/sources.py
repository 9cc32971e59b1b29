"""Where a value from outside was found, and what earlier traces have learnt about that place."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from arrayctx.core.errors import TracedValueError


class Reach(enum.Enum):
    #: An argument, or an entry of one. Its numbers are traced unless they must be static.
    ARGUMENT = enum.auto()
    #: An attribute of one. Here and below, a number is static until it is seen to change.
    ATTRIBUTE = enum.auto()
    #: A global, a closure's variable, a default, or a part of those.
    CAPTURED = enum.auto()
    #: In ``static_argnames``.
    STATIC = enum.auto()


class Source(NamedTuple):
    #: The script's variable for the value.
    variable: str
    #: How the user would spell it.
    name: str
    reach: Reach


class Restart(BaseException):
    """The trace has learnt something that it should have known from its start."""


@dataclass
class Hints:
    """By the names of places. They only choose between programs that are all right."""

    static: set[str] = field(default_factory=set)
    varying: set[str] = field(default_factory=set)
    #: The key of each number when it was last static.
    seen: dict[str, Hashable] = field(default_factory=dict)
    #: For each array that is static because its entries were needed: the error if it is written.
    write_errors: dict[str, TracedValueError] = field(default_factory=dict)

    def restart_with_static(self, names: Iterable[str]) -> NoReturn:
        self.static.update(names)
        raise Restart
