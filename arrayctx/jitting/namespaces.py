"""Proxies of what holds variables: globals, modules, instances' dicts and closures' cells.

A variable gets its proxy and its guard when it is first read, so what the function never reads
costs nothing. Assignments are noted, so that the script can repeat them on the original.
"""

from __future__ import annotations

import builtins
import types
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from arrayctx.core.errors import TracedValueError
from arrayctx.jitting.script import Express
from arrayctx.jitting.sources import Reach, Source
from arrayctx.util.libraries import is_library

if TYPE_CHECKING:
    from arrayctx.jitting.session import Session

MISSING = object()
_LAZY_IMPORT = vars(types).get("LazyImportType")


class Variables:
    """Fills *values* with proxies of the variables in *real* as they are read.

    The trace assigns directly to *values*, and :meth:`changes` finds those assignments.
    """

    def __init__(
        self,
        session: Session,
        real: Mapping[str, object],
        source: Source,
        values: dict[str, object],
    ) -> None:
        self._session, self._real, self._source, self.values = session, real, source, values
        self._read: dict[str, object] = dict(values)

    def get(self, name: str) -> object:
        """The proxy of a variable, or ``MISSING`` if there is none of that name."""
        if name not in self.values and name not in self._read:
            script, (variable, prefix, reach) = self._session.script, self._source
            if name in self._real:
                _resolve_lazy_import(self._real, name)
                source = Source(
                    script.let(f"{variable}[{script.constant(name)}]"), prefix + name, reach
                )
                self.note(name, self._session.proxy(self._real[name], source))
            else:
                script.require(f"{script.constant(name)} not in {variable}")
                self._read[name] = MISSING
        return self.values.get(name, MISSING)

    def get_all(self) -> dict[str, object]:
        """The proxies of all variables. The script then also guards their names."""
        self._session.script.require_keys(self._source.variable, self._real)
        for name in list(self._real):
            self.get(name)
        return self.values

    def note(self, name: str, proxy: object) -> None:
        self.values[name] = self._read[name] = proxy

    def changes(self) -> dict[str, object]:
        """The variables that the trace has assigned to, with their new values."""
        if gone := [k for k, x in self._read.items() if x is not MISSING and k not in self.values]:
            raise TracedValueError(f"a jit function cannot delete {self._source.name}{gone[0]}")
        changed = {
            name: value
            for name, value in self.values.items()
            if value is not self._read.get(name, MISSING) and name != "__warningregistry__"
        }
        self._session.overwritten.update(self._source.name + name for name in changed)
        return changed

    def write_back(self, express: Express) -> list[str]:
        constant, variable = self._session.script.constant, self._source.variable
        return [f"{variable}[{constant(k)}] = {express(x)}" for k, x in self.changes().items()]


def _resolve_lazy_import(variables: Mapping[str, object], name: str) -> None:
    """Do what Python 3.15 does at the first use of a name that ``lazy import`` has bound."""
    if type(variables[name]) is _LAZY_IMPORT and isinstance(variables, dict):
        variables[name] = variables[name].resolve()


class Globals(dict[str, object]):
    """The globals of a function's proxy.

    Python calls ``__missing__`` for a global that is not there yet, and stores into the dict
    directly.
    """

    def __init__(self, session: Session, real: dict[str, object]) -> None:
        super().__init__(__name__=real.get("__name__"), __builtins__=_Builtins(self))
        self._session, self.real = session, real
        source = Source(session.script.constant(real), "", Reach.CAPTURED)
        self.variables = Variables(session, real, source, self)
        session.write_backs.append(self.variables.write_back)

    def __missing__(self, name: str) -> object:
        if (proxy := self.variables.get(name)) is MISSING:
            proxy = self._session.library_proxy(vars(builtins)[name], name)
        return proxy

    def import_(
        self,
        name: str,
        globals: object = None,
        locals: object = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> object:
        """``__import__``, for an import statement within the function."""
        return self._session.module(builtins.__import__(name, self.real, None, fromlist, level))


class _Builtins(dict[str, object]):
    """The body of a class bypasses ``Globals.__missing__``, and then looks here."""

    def __init__(self, outer: Globals) -> None:
        super().__init__(__import__=outer.import_)
        self._outer = outer

    def __missing__(self, name: str) -> object:
        return self._outer[name]


def module_proxy(session: Session, module: types.ModuleType) -> types.ModuleType:
    """A module whose attributes are proxies. Those of a user's module are guarded as globals."""

    def of_library(name: str) -> object:
        found = session.library_proxy(getattr(module, name), f"{module.__name__}.{name}")
        vars(proxy)[name] = found
        return found

    class OfUser(types.ModuleType):
        def __getattr__(self, name: str) -> object:
            if (found := session.globals_of(vars(module)).variables.get(name)) is MISSING:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return found

        def __setattr__(self, name: str, value: object) -> None:
            session.globals_of(vars(module))[name] = value

    if not is_library(module.__name__):
        return OfUser(module.__name__)
    proxy = types.ModuleType(module.__name__)
    vars(proxy)["__getattr__"] = of_library
    return proxy


def fill_cell(
    session: Session, proxy: types.CellType, real: types.CellType, source: Source
) -> None:
    """Put the proxy of what the closure's cell *real* holds into the empty cell *proxy*."""
    script, first = session.script, MISSING
    if _contents(real) is MISSING:
        script.require_same(f"{script.constant(_contents)}({source.variable})", MISSING)
    else:
        inner = source._replace(variable=script.let(f"{source.variable}.cell_contents"))
        proxy.cell_contents = first = session.proxy(real.cell_contents, inner)

    def write_back(express: Express) -> list[str]:
        if _contents(proxy) is first:
            return []
        session.overwritten.add(source.name)
        return [f"{source.variable}.cell_contents = {express(proxy.cell_contents)}"]

    session.write_backs.append(write_back)


def _contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
