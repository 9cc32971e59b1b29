"""Proxies of the user's classes and their instances, whose methods are traced like any function.

An instance's proxy has a class of its own, and does Python's attribute lookup itself. So it finds
proxies of the methods, and each attribute that is read gets a guard.
"""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import Field
from types import MemberDescriptorType, MethodType
from typing import TYPE_CHECKING, ClassVar, Self, cast

from arrayctx.containers.protocol import Children, is_array_container_type, serialize_container
from arrayctx.core.errors import TracedValueError
from arrayctx.jitting.namespaces import MISSING, Variables
from arrayctx.jitting.script import Express
from arrayctx.jitting.sources import Reach, Source
from arrayctx.jitting.type_proxies import TypeProxy, type_of
from arrayctx.lazy.static_objects import slot_names
from arrayctx.util.libraries import is_library

if TYPE_CHECKING:
    from arrayctx.jitting.session import Session

#: Attributes that describe a class to Python or NumPy. A proxy's class has the real ones.
_DESCRIPTIONS = {"__dataclass_fields__", "__match_args__", "__array_ufunc__"}
#: Special methods that :class:`Instance` calls itself, or not at all.
_NOT_FORWARDED = {"__init__", "__del__", "__getattr__", "__getattribute__", "__setattr__"}


class ClassView:
    """Gives proxies for the attributes of a user's class, and makes proxies of its instances."""

    def __init__(self, session: Session, real: type) -> None:
        self.session, self.real = session, real
        source = Source(session.script.constant(vars(real)), f"{real.__name__}.", Reach.CAPTURED)
        self._own = Variables(session, vars(real), source, {})

    def find(self, name: str, after: type | None = None) -> object:
        """The unbound proxy of what the user's classes define under *name*, or ``MISSING``.

        With *after*, the search starts behind that base, as it does for ``super``.
        """
        order = self.real.__mro__
        for base in order[order.index(after) + 1 if after else 0 :]:
            if not is_library(base.__module__):
                if (found := self.session.class_of(base)._own.get(name)) is not MISSING:
                    return found
        return MISSING

    def bound(self, found: object, instance: object) -> object:
        """Apply the descriptor protocol to the class attribute *found*."""
        get = getattr(type(found), "__get__", None)
        owner = self.session.library_proxy(self.real, self.real.__name__)
        return found if get is None else get(found, instance, owner)

    def attribute(self, name: str) -> object:
        """The attribute *name*, as it is read from the class itself."""
        if (name.startswith("__") and name != "__init__") or (found := self.find(name)) is MISSING:
            return getattr(self.real, name)
        return self.bound(found, None)

    def blank(self) -> Instance:
        """An instance without attributes, which has no original."""
        return object.__new__(self._proxy_class)

    def construct(self, /, *args: object, **kwargs: object) -> object:
        """What a call of the class gives within the trace."""
        if is_library(self.real.__module__) or getattr(self.real, "__abstractmethods__", None):
            return self.real(*args, **kwargs)
        if callable(initialize := self.find("__init__")):
            initialize(instance := self.blank(), *args, **kwargs)
            return instance
        return self.adopt(self.real(*args, **kwargs))

    def adopt(self, made: object) -> Instance:
        """The proxy to use in place of an instance that was made within the trace."""
        proxy = self.blank()
        stored(proxy).update(state_of(made))
        return proxy

    @functools.cached_property
    def _proxy_class(self) -> type[Instance]:
        members: dict[str, object] = {"_view": self, "__module__": self.real.__module__}
        for base in self.real.__mro__[::-1]:
            for name, value in vars(base).items():
                if name in _DESCRIPTIONS:
                    members[name] = value
                elif name.endswith("__") and name not in _NOT_FORWARDED and callable(value):
                    if not is_library(base.__module__) and not isinstance(value, type):
                        members[name] = _forwarder(name)
        base = _Container if is_array_container_type(self.real) else Instance
        return type(self.real.__name__, (base,), members)


def _forwarder(name: str) -> Callable[..., object]:
    """A special method that calls the proxy of the user's. Python looks for it on the type."""

    def method(self: Instance, /, *args: object, **kwargs: object) -> object:
        result, view = getattr(self, name)(*args, **kwargs), type(self)._view
        return view.adopt(result) if type(result) is view.real else result  # A library made it.

    return method


class Instance:
    """The proxy of a user's object. Its ``__dict__`` has the attributes read or set so far."""

    __slots__ = ("__dict__", "__weakref__", "_variables")
    _view: ClassVar[ClassView]

    def __new__(cls, /, *args: object, **kwargs: object) -> Self:
        """For libraries that make a new instance as ``type(x)(...)``."""
        return cast(Self, cls._view.construct(*args, **kwargs))

    def __getattribute__(self, name: str) -> object:
        view, variables = type(self)._view, _variables_of(self)
        if name == "__class__":
            return view.real
        if name == "__dict__":
            return variables.get_all() if variables else stored(self)
        if name in _DESCRIPTIONS:
            return getattr(view.real, name)
        found = view.find(name)
        if isinstance(found, property):
            return view.bound(found, self)
        own = variables.get(name) if variables else stored(self).get(name, MISSING)
        if own is not MISSING:
            return own
        if found is not MISSING and not isinstance(found, MemberDescriptorType):
            return view.bound(found, self)
        if name.startswith("__") and hasattr(type(self), name):
            return object.__getattribute__(self, name)
        if callable(fallback := view.find("__getattr__")):
            return fallback(self, name)
        raise AttributeError(f"{view.real.__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        if callable(custom := type(self)._view.find("__setattr__")):
            custom(self, name, value)
        else:
            _set(self, name, value)

    def __delattr__(self, name: str) -> None:
        raise TracedValueError(f"a jit function cannot delete the attribute {name}")

    def __copy__(self) -> Instance:
        return type(self)._view.adopt(self)

    def __deepcopy__(self, memo: dict[int, object]) -> Instance:
        proxy = memo[id(self)] = type(self)._view.blank()
        stored(proxy).update(copy.deepcopy(state_of(self), memo))
        return proxy


class _Container(Instance):
    """The proxy of an array container. Its type is registered, so that it counts as one."""


@serialize_container.register(_Container)
def _serialize_by_class(instance: _Container) -> Children:
    return serialize_container(instance)


def _set(instance: Instance, name: str, value: object) -> None:
    """``object.__setattr__`` for a proxy."""
    found = type(instance)._view.find(name)
    if hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType):
        cast(property, found).__set__(instance, value)
    else:
        stored(instance)[name] = value


def stored(instance: Instance) -> dict[str, object]:
    """The real ``__dict__`` of a proxy. Reading it adds no guard."""
    return cast("dict[str, object]", object.__getattribute__(instance, "__dict__"))


def _variables_of(instance: Instance) -> Variables | None:
    """None for an instance that was made within the trace."""
    try:
        return cast(Variables, object.__getattribute__(instance, "_variables"))
    except AttributeError:
        return None


def state_of(value: object) -> Mapping[str, object]:
    """All attributes of an instance, or of its proxy."""
    state: Mapping[str, object] = getattr(value, "__dict__", {})
    if isinstance(value, Instance) or not (slots := slot_names(type(value))):
        return state
    return {**state, **{name: getattr(value, name) for name in slots if hasattr(value, name)}}


def instance_proxy(session: Session, real: object, source: Source) -> Instance:
    script, proxy = session.script, session.class_of(type(real)).blank()
    session.remember(real, source, proxy)
    state = f"{script.constant(state_of)}({{}})" if slot_names(type(real)) else "{}.__dict__"
    reach = Reach.ATTRIBUTE if source.reach is Reach.ARGUMENT else source.reach
    inner = Source(script.let(state.format(source.variable)), f"{source.name}.", reach)
    variables = Variables(session, state_of(real), inner, stored(proxy))
    object.__setattr__(proxy, "_variables", variables)
    session.write_backs.append(
        lambda express: assignments(
            session, source.variable, type(real), variables.changes(), express
        )
    )
    return proxy


def assignments(
    session: Session, variable: str, cls: type, state: Mapping[str, object], express: Express
) -> list[str]:
    """The script's lines that set attributes. They bypass ``__setattr__``, which was traced."""
    constant, slots = session.script.constant, slot_names(cls)
    return [
        f"object.__setattr__({variable}, {constant(name)}, {express(value)})"
        if name in slots
        else f"{variable}.__dict__[{constant(name)}] = {express(value)}"
        for name, value in state.items()
    ]


class _Super:
    """What ``super()`` gives for a proxy."""

    def __init__(self, start: type, receiver: Instance | TypeProxy) -> None:
        self._start, self._receiver = start, receiver

    def __getattribute__(self, name: str) -> object:
        start, receiver = map(
            object.__getattribute__(self, "__dict__").get, ("_start", "_receiver")
        )
        is_class = isinstance(receiver, TypeProxy)
        view = receiver._session.class_of(receiver._real) if is_class else type(receiver)._view
        if (found := view.find(name, after=start)) is not MISSING:
            return view.bound(found, None if is_class else receiver)
        if name == "__setattr__":
            return MethodType(_set, receiver)
        return getattr(super(start, view.real if is_class else receiver), name)


def traced_super(*args: object) -> object:
    """``super``, which also finds the proxies of the bases' methods."""
    if not args:
        frame = sys._getframe(1)
        args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
    start, receiver = args
    start = start._real if isinstance(start, TypeProxy) else start
    assert isinstance(start, type)
    is_proxy = isinstance(receiver, Instance | TypeProxy)
    return _Super(start, cast(Instance, receiver)) if is_proxy else super(start, receiver)


def traced_replace(session: Session, instance: object, /, **changes: object) -> object:
    """``dataclasses.replace``, which would call the class itself."""
    fields: Mapping[str, Field[object]] = instance.__dataclass_fields__  # type: ignore[attr-defined]
    kept = {k: getattr(instance, k) for k, x in fields.items() if x.init and k not in changes}
    cls = cast(type, session.library_proxy(type_of(instance), ""))
    return cls(**kept, **changes)
