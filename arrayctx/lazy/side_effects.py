"""Finds what a traced function assigns to outside itself, which its program would not repeat.

It looks at the variables, attributes and items that the function can reach, before and after the
trace. That search is bounded, so it catches the usual mistakes and proves nothing. New attributes
and items do not count, since that is how caches are filled.
"""

from __future__ import annotations

import functools
import operator
import types
import warnings
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from arrayctx.containers.trees import flatten_tree
from arrayctx.core.errors import LostUpdateWarning
from arrayctx.graph.provenance import caller
from arrayctx.lazy import static_objects
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.lost_updates import Updates
from arrayctx.lazy.static_objects import MISSING, Part
from arrayctx.util.bytecode import names_used
from arrayctx.util.caching import exact_key, fingerprint, is_constant
from arrayctx.util.imported import derives_from
from arrayctx.util.libraries import (
    global_random_state,
    has_drawn_since,
    is_library,
    is_plain_class,
    module_of,
)

R = TypeVar("R")

#: The search stops after this many variables, attributes and items, nearest first.
_MAX_PLACES = 500
_RANDOM_STATE = "the random state of {}"


class Change(NamedTuple):
    """A place whose value a function has replaced."""

    #: How the user would spell it, such as ``state.time``.
    name: str
    old: object
    new: object


class OuterState:
    """The present state of the *roots*, which are given by name, and of what they refer to.

    It does not look into the objects whose ids are in *skip*.
    """

    def __init__(self, roots: Iterable[tuple[str, object]], skip: Container[int] = ()) -> None:
        self._places: list[tuple[str, Callable[[], object], object]] = []
        pending, seen = deque(roots), set[int]()
        while pending and len(self._places) < _MAX_PLACES:
            name, holder = pending.popleft()
            if id(holder) in seen or id(holder) in skip or is_constant(holder):
                continue
            seen.add(id(holder))
            for part in _parts(holder):
                label, value = part.label.format(name), part.get(holder)
                if value is not None and value is not MISSING:
                    self._places.append((label, functools.partial(part.get, holder), value))
                    pending.append((label, value))

    def changes(self) -> Iterator[Change]:
        for name, get, old in self._places:
            if (new := get()) is not old and fingerprint(new) != fingerprint(old):
                yield Change(name, old, new)


def run_body(
    f: Callable[..., R], args: Iterable[object], skip: Container[int] = ()
) -> tuple[R, str | None]:
    """Call the body of a loop or branch. Return its result, and a message about any side effect."""
    state, random_state = OuterState([("self", f)], skip), global_random_state()
    result = f(*args)
    changed = [each.name for each in state.changes()]
    if has_drawn_since(random_state):
        changed.append(_RANDOM_STATE.format("np.random"))
    if not changed:
        return result, None
    return result, (
        f"the body of a loop or branch changes {changed[0]}, but the body is traced only once, "
        "however often it runs. Keep what changes in the carry, or return it from the branch."
    )


def warning_of_side_effects(body: Callable[..., R]) -> Callable[..., R]:
    """*body*, with a warning if it changes anything outside itself."""

    def watched(*args: object) -> R:
        result, complaint = run_body(body, args)
        if complaint:
            warnings.warn_explicit(complaint, LostUpdateWarning, *caller())
        return result

    return watched


def warn_of_lost_assignments(
    state: OuterState, updates: Updates, result: object, inputs: Container[object], function: str
) -> None:
    """Warn if a compiled *function* has replaced an array, and has not returned the new one.

    Two cases are reported elsewhere. Augmented assignments are among the *updates*. And a traced
    array that is stored outside the arguments raises an error if it is used after the trace.
    """
    returned = set(map(id, flatten_tree(result)[0]))
    for name, old, new in state.changes():
        if not (isinstance(old, LazyArray) and isinstance(new, LazyArray)):
            continue
        is_argument = old._node is not None and old._node.op in inputs
        escapes = new._state() == "traced" and not is_argument
        if not (id(new) in returned or new._node in updates or escapes):
            warnings.warn_explicit(
                f"{function}() assigns to {name}, but a compiled function does not repeat its "
                "assignments when it is called. Return the new value.",
                LostUpdateWarning,
                *caller(),
            )


def _parts(holder: object) -> Iterator[Part]:
    """The places in *holder* that the user's code could assign to, or that lead to such places."""
    kind = type(holder)
    if kind is types.FunctionType:
        assert isinstance(holder, types.FunctionType)
        if not is_library(module_of(holder)):
            yield from _variables(holder)
    elif kind is types.MethodType:
        yield from (Part("{}", operator.attrgetter(name)) for name in ("__self__", "__func__"))
    elif kind is functools.partial:
        yield from static_objects.contents(holder)
    elif issubclass(kind, tuple | list | dict) or kind is np.ndarray:
        yield from _items(holder)
    elif static_objects.is_opaque(holder):
        return
    elif derives_from(kind, "numpy.random", "Generator"):
        yield _random_state(operator.attrgetter("bit_generator.state"))
    elif derives_from(kind, "numpy.random", "RandomState"):
        yield _random_state(operator.methodcaller("get_state", legacy=False))
    elif not is_library(kind.__module__) or is_plain_class(kind):
        yield from map(static_objects.attribute_part, static_objects.state_names(holder))
    if "__wrapped__" in static_objects.attributes(holder):
        yield static_objects.attribute_part("__wrapped__")._replace(label="{}")


def _variables(function: types.FunctionType) -> Iterator[Part]:
    """The variables of a function's closure, and the globals that its code names."""
    code = function.__code__
    for position, name in enumerate(code.co_freevars):
        yield Part(name, functools.partial(static_objects.cell_value, position))
    for name in names_used(code):
        yield Part(name, functools.partial(_global, name))


def _global(name: str, function: types.FunctionType) -> object:
    return function.__globals__.get(name, MISSING)


def _items(collection: object) -> Iterator[Part]:
    if static_objects.is_large(collection):
        return
    if isinstance(collection, np.ndarray):
        for index in np.ndindex(collection.shape) if collection.dtype.hasobject else ():
            yield Part(f"{{}}{list(index)}", operator.itemgetter(index))
    else:
        yield from (x for x in static_objects.contents(collection) if x.label.startswith("{}["))


def _random_state(get: Callable[[object], Mapping[str, object]]) -> Part:
    return Part(_RANDOM_STATE, lambda generator: hash(exact_key(get(generator))))
