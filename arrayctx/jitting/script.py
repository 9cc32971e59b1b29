"""The Python that one program needs around it in each call, written out so that it is quick."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, cast

from arrayctx.util.caching import exact_key, is_constant

Runner: TypeAlias = Callable[[tuple[object, ...], Mapping[str, object]], object]
#: Gives the script's expression for a value of the trace.
Express: TypeAlias = Callable[[object], str]
#: Gives the script's lines that repeat the changes to one object.
WriteBack: TypeAlias = Callable[[Express], list[str]]


#: For more objects than this, a set of their ids is quicker.
_COMPARED_IN_PAIRS = 10


class Outcome(enum.Enum):
    """What a script returns in place of a result."""

    #: The program is not for this call.
    MISS = enum.auto()
    #: Only NumPy can give this call its meaning.
    PLAIN = enum.auto()


class Script:
    """A function of ``args`` and ``kwargs``. Names and values are constants, and never its text."""

    def __init__(self) -> None:
        self._constants: dict[str, object] = dict(Outcome.__members__)
        self._names: dict[int, str] = {}
        self._counter = itertools.count()
        #: An exception in these lines is a miss.
        self.checks: list[str] = []
        self.launch: list[str] = []
        self.results: list[str] = []

    def constant(self, value: object) -> str:
        if id(value) not in self._names:
            name = self._names[id(value)] = f"c{next(self._counter)}"
            self._constants[name] = value
        return self._names[id(value)]

    def variable(self) -> str:
        return f"v{next(self._counter)}"

    def let(self, expression: str, section: list[str] | None = None) -> str:
        """A new variable, by default among the checks."""
        name = self.variable()
        (self.checks if section is None else section).append(f"{name} = {expression}")
        return name

    def require(self, condition: str) -> None:
        self.checks.append(f"if not ({condition}): return MISS")

    def require_same(self, variable: str, value: object) -> None:
        self.require(f"{variable} is {self.constant(value)}")

    def require_type(self, variable: str, kind: type) -> None:
        self.require_same(f"type({variable})", kind)

    def require_equal(self, variable: str, value: object) -> None:
        """*value* is a constant, for which only an interchangeable one will do."""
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
        if len(variables) > _COMPARED_IN_PAIRS:
            identities = ", ".join(f"id({each})" for each in variables)
            self.require(f"len({{{identities}}}) == {len(variables)}")
        elif len(variables) > 1:
            pairs = itertools.combinations(variables, 2)
            self.require(" and ".join(f"{a} is not {b}" for a, b in pairs))

    def finished(self) -> Runner:
        lines = [
            "def run(args, kwargs):",
            " try:",
            *(f"  {line}" for line in self.checks),
            " except Exception: return MISS",
            *(f" {line}" for line in (*self.launch, *self.results)),
        ]
        exec(compile("\n".join(lines), __file__ + " (generated)", "exec"), self._constants)
        return cast(Runner, self._constants.pop("run"))
