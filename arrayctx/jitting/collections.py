"""Proxies of lists, dicts and sets from outside.

Each guards what the function reads, and notes what it changes, so that the script can do the same
to the original.
"""

from __future__ import annotations

import collections
import copy
import operator
from collections.abc import Callable, Iterable, MutableSequence, Sequence
from typing import TYPE_CHECKING, cast

from arrayctx.jitting.namespaces import MISSING
from arrayctx.jitting.script import Express
from arrayctx.jitting.sources import Source

if TYPE_CHECKING:
    from arrayctx.jitting.session import Session


def elements(session: Session, real: Sequence[object], source: Source) -> list[object]:
    """The proxies of the elements of a tuple or a list."""
    script, (variable, name, reach) = session.script, source
    script.require(f"len({variable}) == {len(real)}")
    return [
        session.proxy(each, Source(script.let(f"{variable}[{k}]"), f"{name}[{k}]", reach))
        for k, each in enumerate(real)
    ]


def dict_proxy(
    session: Session, real: dict[object, object], source: Source
) -> dict[object, object]:
    """A dict of the same type and keys, with proxies for its values."""
    script, (variable, name, reach) = session.script, source
    proxy = copy.copy(real)
    session.remember(real, source, proxy)
    script.require_keys(variable, real)
    if isinstance(proxy, collections.defaultdict):
        factory = session.attribute_proxy(real, "default_factory", source)
        proxy.default_factory = cast("Callable[[], object]", factory)
    for key, value in real.items():
        inner = Source(script.let(f"{variable}[{script.constant(key)}]"), f"{name}[{key!r}]", reach)
        proxy[key] = session.proxy(value, inner)
    first = dict(proxy)

    def write_back(express: Express) -> list[str]:
        is_in_order = list(proxy)[: len(first)] == list(first)
        kept = first if is_in_order else {}
        changed = {key: x for key, x in proxy.items() if x is not kept.get(key, MISSING)}
        session.overwritten.update(f"{name}[{key!r}]" for key in changed)
        lines = [f"{variable}[{express(key)}] = {express(x)}" for key, x in changed.items()]
        return lines if is_in_order else [f"{variable}.clear()", *lines]

    session.write_backs.append(write_back)
    return proxy


def set_proxy(session: Session, real: set[object], source: Source) -> set[object]:
    """The proxy of a set of constants."""
    session.script.require_equal(source.variable, first := set(real))
    proxy = set(real)

    def write_back(express: Express) -> list[str]:
        if set(map(id, proxy)) == set(map(id, first)):
            return []
        members = ", ".join(map(express, proxy))
        return [f"{source.variable}.clear()", f"{source.variable}.update([{members}])"]

    session.write_backs.append(write_back)
    return proxy


class ListProxy:
    """Passes for a list, whose elements are guarded only once the function uses any.

    So a list that is only appended to, such as a history of results, may grow without a new
    program.
    """

    __hash__ = None  # type: ignore[assignment]

    _session: Session
    _real: list[object]
    _source: Source
    _elements: list[object]
    #: The elements as they were at first, once they have been read.
    _first: list[object] | None

    @classmethod
    def of(cls, session: Session, real: list[object], source: Source) -> ListProxy:
        proxy = object.__new__(cls)
        proxy._session, proxy._real, proxy._source = session, real, source
        proxy._elements, proxy._first = [], None
        session.write_backs.append(proxy._write_back)
        return proxy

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
        """The elements as a real list. From now on the script guards them and their number."""
        if self._first is None:
            self._first = elements(self._session, self._real, self._source)
            self._elements[:0] = self._first
        return self._elements

    def append(self, value: object) -> None:
        self._elements.append(value)

    def __getattr__(self, name: str) -> object:
        getattr(list, name)
        return getattr(self.opened(), name)

    def _write_back(self, express: Express) -> list[str]:
        first, now, (variable, name, _) = self._first or [], self._elements, self._source
        if len(now) >= len(first) and all(map(operator.is_, first, now)):
            return [f"{variable}.append({express(each)})" for each in now[len(first) :]]
        pairs = enumerate(zip(first, now, strict=False))
        self._session.overwritten.update(f"{name}[{k}]" for k, (a, b) in pairs if a is not b)
        return [f"{variable}[:] = [{', '.join(map(express, now))}]"]


def _list_method(
    operation: Callable[..., object], reflected: bool = False
) -> Callable[..., object]:
    def method(self: ListProxy, *args: object) -> object:
        operands = [x.opened() if isinstance(x, ListProxy) else x for x in (self, *args)]
        result = operation(*operands[:: -1 if reflected else 1])
        return self if result is self._elements else result

    return method


def _define_list_methods() -> None:
    """Operators go through :mod:`operator`, so that an array as the other operand has its turn."""
    methods = {each.__name__: _list_method(each) for each in (len, iter, reversed, repr)}
    names = "contains getitem setitem delitem add iadd mul imul eq ne lt le gt ge"
    methods |= {name: _list_method(getattr(operator, name)) for name in names.split()}
    methods |= {f"r{name}": _list_method(getattr(operator, name), True) for name in ("add", "mul")}
    for name, method in methods.items():
        setattr(ListProxy, f"__{name}__", method)
    MutableSequence.register(ListProxy)  # The patterns of a match statement ask for this.


_define_list_methods()
