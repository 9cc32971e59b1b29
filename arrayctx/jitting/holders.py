"""Twins of what holds other values: namespaces, closures' cells, lists and dicts.

Each notes what the function changes in it, so that the script can do the same to the original.
"""

from __future__ import annotations

import builtins
import collections
import copy
import operator
import types
from collections.abc import Callable, Iterable, Mapping, MutableSequence, Sequence
from types import CellType, ModuleType
from typing import TYPE_CHECKING, TypeAlias, cast

from arrayctx.core.errors import TracedValueError
from arrayctx.jitting.libraries import is_library
from arrayctx.jitting.places import Place, Reach

if TYPE_CHECKING:
    from arrayctx.jitting.session import Session

#: Gives the script's expression for a value of the trace.
Express: TypeAlias = Callable[[object], str]
#: Gives the script's lines that repeat the changes to one object.
WriteBack: TypeAlias = Callable[[Express], list[str]]

MISSING = object()


class Variables:
    """Follows *values*, the twin of a dict of variables, which is filled as they are read."""

    def __init__(
        self, session: Session, real: Mapping[str, object], place: Place, values: dict[str, object]
    ) -> None:
        self._session, self._real, self._place, self.values = session, real, place, values
        self._read: dict[str, object] = dict(values)

    def get(self, name: str) -> object:
        """The twin of a variable, or ``MISSING``."""
        if name not in self.values and name not in self._read:
            script, (variable, prefix, reach) = self._session.script, self._place
            if name in self._real:
                _resolve_lazy_import(self._real, name)
                place = Place(
                    script.let(f"{variable}[{script.constant(name)}]"), prefix + name, reach
                )
                self.note(name, self._session.twin(self._real[name], place))
            else:
                script.require(f"{script.constant(name)} not in {variable}")
                self._read[name] = MISSING
        return self.values.get(name, MISSING)

    def get_all(self) -> dict[str, object]:
        self._session.script.require_keys(self._place.variable, self._real)
        for name in list(self._real):
            self.get(name)
        return self.values

    def note(self, name: str, twin: object) -> None:
        self.values[name] = self._read[name] = twin

    def changes(self) -> dict[str, object]:
        if gone := [k for k, x in self._read.items() if x is not MISSING and k not in self.values]:
            raise TracedValueError(f"a jit function cannot delete {self._place.name}{gone[0]}")
        changed = {
            name: value
            for name, value in self.values.items()
            if value is not self._read.get(name, MISSING) and name != "__warningregistry__"
        }
        self._session.overwritten.update(self._place.name + name for name in changed)
        return changed

    def write_back(self, express: Express) -> list[str]:
        constant, variable = self._session.script.constant, self._place.variable
        return [f"{variable}[{constant(k)}] = {express(x)}" for k, x in self.changes().items()]


def _resolve_lazy_import(variables: Mapping[str, object], name: str) -> None:
    """Do what Python 3.15 does at the first use of a name that ``lazy import`` has bound."""
    if type(variables[name]) is vars(types).get("LazyImportType") and isinstance(variables, dict):
        variables[name] = variables[name].resolve()


class Globals(dict[str, object]):
    """Python asks a subclass of dict for each global that it lacks, and stores into it directly."""

    def __init__(self, session: Session, real: dict[str, object]) -> None:
        super().__init__(__name__=real.get("__name__"), __builtins__=_Builtins(self))
        self._session, self.real = session, real
        place = Place(session.script.constant(real), "", Reach.CAPTURED)
        self.variables = Variables(session, real, place, self)
        session.write_backs.append(self.variables.write_back)

    def __missing__(self, name: str) -> object:
        if (twin := self.variables.get(name)) is MISSING:
            twin = self._session.library_twin(vars(builtins)[name], name)
        return twin

    def import_(
        self,
        name: str,
        globals: object = None,
        locals: object = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> object:
        return self._session.module(builtins.__import__(name, self.real, None, fromlist, level))


class _Builtins(dict[str, object]):
    """The body of a class looks here for the globals that nothing has stored."""

    def __init__(self, outer: Globals) -> None:
        super().__init__(__import__=outer.import_)
        self._outer = outer

    def __missing__(self, name: str) -> object:
        return self._outer[name]


def module_twin(session: Session, module: ModuleType) -> ModuleType:
    def of_library(name: str) -> object:
        found = session.library_twin(getattr(module, name), f"{module.__name__}.{name}")
        vars(twin)[name] = found
        return found

    class OfUser(ModuleType):
        def __getattr__(self, name: str) -> object:
            if (found := session.globals_of(vars(module)).variables.get(name)) is MISSING:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return found

        def __setattr__(self, name: str, value: object) -> None:
            session.globals_of(vars(module))[name] = value

    if not is_library(module.__name__):
        return OfUser(module.__name__)
    twin = ModuleType(module.__name__)
    vars(twin)["__getattr__"] = of_library
    return twin


def fill_cell(session: Session, twin: CellType, real: CellType, place: Place) -> None:
    """Make *twin* that of a closure's cell."""
    script, first = session.script, MISSING
    if _contents(real) is MISSING:
        script.require_same(f"{script.constant(_contents)}({place.variable})", MISSING)
    else:
        inner = place._replace(variable=script.let(f"{place.variable}.cell_contents"))
        twin.cell_contents = first = session.twin(real.cell_contents, inner)

    def write_back(express: Express) -> list[str]:
        if _contents(twin) is first:
            return []
        session.overwritten.add(place.name)
        return [f"{place.variable}.cell_contents = {express(twin.cell_contents)}"]

    session.write_backs.append(write_back)


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def entries(session: Session, real: Sequence[object], place: Place) -> list[object]:
    """The twins of the entries of a tuple or a list."""
    script, (variable, name, reach) = session.script, place
    script.require(f"len({variable}) == {len(real)}")
    return [
        session.twin(each, Place(script.let(f"{variable}[{k}]"), f"{name}[{k}]", reach))
        for k, each in enumerate(real)
    ]


def dict_twin(session: Session, real: dict[object, object], place: Place) -> dict[object, object]:
    script, (variable, name, reach) = session.script, place
    twin = copy.copy(real)
    session.remember(real, place, twin)
    script.require_keys(variable, real)
    if isinstance(twin, collections.defaultdict):
        factory = session.attribute_twin(real, "default_factory", place)
        twin.default_factory = cast("Callable[[], object]", factory)
    for key, value in real.items():
        inner = Place(script.let(f"{variable}[{script.constant(key)}]"), f"{name}[{key!r}]", reach)
        twin[key] = session.twin(value, inner)
    first = dict(twin)

    def write_back(express: Express) -> list[str]:
        is_in_order = list(twin)[: len(first)] == list(first)
        kept = first if is_in_order else {}
        changed = {key: x for key, x in twin.items() if x is not kept.get(key, MISSING)}
        session.overwritten.update(f"{name}[{key!r}]" for key in changed)
        lines = [f"{variable}[{express(key)}] = {express(x)}" for key, x in changed.items()]
        return lines if is_in_order else [f"{variable}.clear()", *lines]

    session.write_backs.append(write_back)
    return twin


def set_twin(session: Session, real: set[object], place: Place) -> set[object]:
    """The twin of a set of constants."""
    session.script.require_equal(place.variable, first := set(real))
    twin = set(real)

    def write_back(express: Express) -> list[str]:
        if set(map(id, twin)) == set(map(id, first)):
            return []
        members = ", ".join(map(express, twin))
        return [f"{place.variable}.clear()", f"{place.variable}.update([{members}])"]

    session.write_backs.append(write_back)
    return twin


class ListTwin:
    """Its entries are read at their first use. So a list that is only appended to may grow."""

    __hash__ = None  # type: ignore[assignment]

    _session: Session
    _real: list[object]
    _place: Place
    _entries: list[object]
    #: The entries as they were at first, once they have been read.
    _first: list[object] | None

    @classmethod
    def of(cls, session: Session, real: list[object], place: Place) -> ListTwin:
        twin = object.__new__(cls)
        twin._session, twin._real, twin._place = session, real, place
        twin._entries, twin._first = [], None
        session.write_backs.append(twin._write_back)
        return twin

    def __new__(cls, values: Iterable[object] = ()) -> list[object]:  # type: ignore[misc]
        """For libraries that make a new list as ``type(x)(values)``."""
        return list(values)

    def __copy__(self) -> list[object]:
        return list(self.opened())

    def __deepcopy__(self, memo: dict[int, object]) -> list[object]:
        return copy.deepcopy(self.opened(), memo)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    def opened(self) -> list[object]:
        if self._first is None:
            self._first = entries(self._session, self._real, self._place)
            self._entries[:0] = self._first
        return self._entries

    def append(self, value: object) -> None:
        self._entries.append(value)

    def __getattr__(self, name: str) -> object:
        getattr(list, name)
        return getattr(self.opened(), name)

    def _write_back(self, express: Express) -> list[str]:
        first, now, (variable, name, _) = self._first or [], self._entries, self._place
        if len(now) >= len(first) and all(map(operator.is_, first, now)):
            return [f"{variable}.append({express(each)})" for each in now[len(first) :]]
        pairs = enumerate(zip(first, now, strict=False))
        self._session.overwritten.update(f"{name}[{k}]" for k, (a, b) in pairs if a is not b)
        return [f"{variable}[:] = [{', '.join(map(express, now))}]"]


def _list_method(
    operation: Callable[..., object], reflected: bool = False
) -> Callable[..., object]:
    def method(self: ListTwin, *args: object) -> object:
        operands = [x.opened() if isinstance(x, ListTwin) else x for x in (self, *args)]
        result = operation(*operands[:: -1 if reflected else 1])
        return self if result is self._entries else result

    return method


def _define_list_methods() -> None:
    """Operators go through :mod:`operator`, so that an array as the other operand has its turn."""
    methods = {each.__name__: _list_method(each) for each in (len, iter, reversed, repr)}
    names = "contains getitem setitem delitem add iadd mul imul eq ne lt le gt ge"
    methods |= {name: _list_method(getattr(operator, name)) for name in names.split()}
    methods |= {f"r{name}": _list_method(getattr(operator, name), True) for name in ("add", "mul")}
    for name, method in methods.items():
        setattr(ListTwin, f"__{name}__", method)
    MutableSequence.register(ListTwin)  # The patterns of a match statement ask for this.


_define_list_methods()
