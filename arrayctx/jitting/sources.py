"""Where a value from outside was found, and what earlier traces have learnt about such values."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from arrayctx.core.errors import TracedValueError


class Reach(enum.Enum):
    """How the function gets at a value. This decides whether a number is traced or static."""

    #: An argument, or an element of one. A number is traced, unless Python needs its value.
    ARGUMENT = enum.auto()
    #: An attribute of an argument. A number is static until it is seen to change.
    ATTRIBUTE = enum.auto()
    #: A global, a closure's variable, a default, or a part of those. Numbers are as in attributes.
    CAPTURED = enum.auto()
    #: An argument in ``static_argnames``, or a part of one. Numbers and arrays are static.
    STATIC = enum.auto()


class Source(NamedTuple):
    """The way from a call to one value that the trace reads."""

    #: The script's variable for the value.
    variable: str
    #: How the user would spell it, such as ``solver.dt``.
    name: str
    reach: Reach


class Restart(BaseException):
    """The hints have changed, so the trace must begin again.

    It is not an ``Exception``, so that the user's handlers let it pass.
    """


@dataclass
class Hints:
    """What a function's traces have learnt, by the names of sources.

    Hints decide what is static and what is traced. Either choice gives a correct program.
    """

    #: The sources whose values Python needs during the trace.
    static: set[str] = field(default_factory=set)
    #: The numbers that have been seen to change, and so are traced.
    varying: set[str] = field(default_factory=set)
    #: The key of each number when it was last static.
    seen: dict[str, Hashable] = field(default_factory=dict)
    #: For each array that is static because Python needed its elements: the error to raise if the
    #: function also writes to it.
    write_errors: dict[str, TracedValueError] = field(default_factory=dict)

    def restart_with_static(self, names: Iterable[str]) -> NoReturn:
        """Abandon the trace. In the next one, the sources with these *names* are static."""
        self.static.update(names)
        raise Restart
