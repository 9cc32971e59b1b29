"""Generates the Python function that runs around one program in each call.

It is straight-line code, since that is much quicker than interpreting a list of guards. In outline,
for ``lambda u: u * SCALE``::

    v0 = args[0]
    if not (type(v0) is c1 and v0.shape == c2): return MISS
    v3 = c4["SCALE"]
    if not (v3 == 2.0): return MISS
    outputs = c5(v0)
    return outputs[0]
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, cast

from arrayctx.util.caching import exact_key, is_constant

Runner: TypeAlias = Callable[[tuple[object, ...], Mapping[str, object]], object]
#: A function from a value in the trace to the script's expression for it.
Express: TypeAlias = Callable[[object], str]
#: A function that gives the script's lines which repeat the trace's changes to one object.
WriteBack: TypeAlias = Callable[[Express], list[str]]


#: For more objects than this, a set of their ids is quicker.
_COMPARED_IN_PAIRS = 10


class Outcome(enum.Enum):
    """What a script returns in place of a result."""

    #: A check has failed: the program does not fit this call.
    MISS = enum.auto()
    #: The arguments overlap or are read-only, so the plain function must run.
    PLAIN = enum.auto()


class Script:
    """The source of a function of ``args`` and ``kwargs``, as it is being written.

    The user's names and values enter only through :meth:`constant`, and never as source text.
    """

    def __init__(self) -> None:
        self._constants: dict[str, object] = dict(Outcome.__members__)
        self._names: dict[int, str] = {}
        self._counter = itertools.count()
        #: The three sections, in order. An exception among the checks counts as a miss.
        self.checks: list[str] = []
        self.launch: list[str] = []
        self.results: list[str] = []

    def constant(self, value: object) -> str:
        """The name under which the script sees *value*."""
        if id(value) not in self._names:
            name = self._names[id(value)] = f"c{next(self._counter)}"
            self._constants[name] = value
        return self._names[id(value)]

    def variable(self) -> str:
        """An unused name."""
        return f"v{next(self._counter)}"

    def let(self, expression: str, section: list[str] | None = None) -> str:
        """Assign *expression* to a new variable, by default among the checks. Return its name."""
        name = self.variable()
        (self.checks if section is None else section).append(f"{name} = {expression}")
        return name

    def require(self, condition: str) -> None:
        """Make the call a miss unless *condition* holds."""
        self.checks.append(f"if not ({condition}): return MISS")

    def require_same(self, variable: str, value: object) -> None:
        self.require(f"{variable} is {self.constant(value)}")

    def require_type(self, variable: str, kind: type) -> None:
        self.require_same(f"type({variable})", kind)

    def require_equal(self, variable: str, value: object) -> None:
        """Require a value that is interchangeable with *value*, by :func:`exact_key`."""
        expected = self.constant(value)
        if type(value) in (int, str) or (type(value) is float and value and value == value):
            self.require(f"type({variable}) is type({expected}) and {variable} == {expected}")
        else:
            key, wanted = self.constant(exact_key), self.constant(exact_key(value))
            self.require(f"{variable} is {expected} or {key}({variable}) == {wanted}")

    def require_keys(self, variable: str, mapping: Iterable[object]) -> None:
        """The dict *variable* must have the keys of *mapping* in order, and not 1.0 for 1."""
        keys = tuple(mapping)
        if is_constant(keys) and not all(type(each) is str for each in keys):
            self.require_equal(f"tuple({variable})", keys)
        else:
            self.require(f"tuple({variable}) == {self.constant(keys)}")

    def require_distinct(self, variables: Sequence[str]) -> None:
        """Require that no two of *variables* are the same object."""
        if len(variables) > _COMPARED_IN_PAIRS:
            identities = ", ".join(f"id({each})" for each in variables)
            self.require(f"len({{{identities}}}) == {len(variables)}")
        elif len(variables) > 1:
            pairs = itertools.combinations(variables, 2)
            self.require(" and ".join(f"{a} is not {b}" for a, b in pairs))

    def finished(self) -> Runner:
        """Compile the script into a function."""
        lines = [
            "def run(args, kwargs):",
            " try:",
            *(f"  {line}" for line in self.checks),
            " except Exception: return MISS",
            *(f" {line}" for line in (*self.launch, *self.results)),
        ]
        exec(compile("\n".join(lines), __file__ + " (generated)", "exec"), self._constants)
        return cast(Runner, self._constants.pop("run"))
