"""Says why a call needs a new program, for ``f.explain`` and ``f.recompilations``."""

from __future__ import annotations

import reprlib
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from arrayctx.containers.trees import Structure, path_step, static_parts
from arrayctx.graph.printing import describe_tags
from arrayctx.lazy.arguments import Arguments, Role
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.program_cache import Prologue
from arrayctx.lazy.static_objects import static_key


class Fact(NamedTuple):
    """One part of a cache key, and how a message describes it."""

    key: Hashable
    text: str


#: The parts of a cache key, by their paths, such as ``state.u``.
Facts: TypeAlias = dict[str, Fact]


def facts_of(arguments: Arguments) -> Facts:
    """The parts of the cache key of *arguments*."""
    keywords = Fact(tuple(arguments.keywords), f"one with the keywords {arguments.keywords}")
    return {"the call": keywords} | {path: fact for path, _, fact in _parts(arguments)}


def explain_mismatch(prologue: Prologue, arguments: Arguments) -> str | None:
    """Which guard or step fails, for a program that has the key of *arguments*. None if none."""
    names = {id(value): path for path, value, _ in _parts(arguments)}
    if reason := prologue.guards.explain(arguments.statics, names):
        return reason
    values = list(arguments.numbers)
    if (step := prologue.arithmetic.replay(values)) is None:
        return None
    return (
        f"the arithmetic on numbers at {step.origin} gave {step.outcome.__name__} and now gives "
        f"{type(values[-1]).__name__}"
    )


def explain(new: Facts, known: Iterable[Facts]) -> str:
    """How the key *new* differs from the most similar of the *known* ones."""
    nearest = min((_differences(old, new) for old in known), key=len, default=None)
    if nearest is None:
        return "nothing has been compiled yet"
    more = f"; and {len(nearest) - 5} more" if len(nearest) > 5 else ""
    return "; ".join(nearest[:5]) + more


def _differences(old: Facts, new: Facts) -> list[str]:
    absent = Fact(None, "absent")
    pairs = {path: (old.get(path, absent), new.get(path, absent)) for path in (*new, *old)}
    return [
        f"{path} was {a.text} and is now {b.text if b.text != a.text else 'a different one'}"
        for path, (a, b) in pairs.items()
        if a.key != b.key
    ]


def _parts(arguments: Arguments) -> Iterator[tuple[str, object, Fact]]:
    for argument in arguments.each:
        yield from _structure_parts(argument.structure, argument.name)
        for path, leaf, role, key in argument.described():
            yield path, leaf, Fact(key, _describe(leaf, role))


def _structure_parts(structure: Structure | None, path: str) -> Iterator[tuple[str, object, Fact]]:
    if structure is None:
        return
    template, keys = structure.template, structure.keys
    kind: type = type(template)
    text = f"a {kind.__name__} with the keys {reprlib.repr(list(keys))}"
    yield path, None, Fact((kind, static_key(keys, [])), text)
    for name, value in static_parts(template).items():
        yield f"{path}.{name}", value, Fact(static_key(value, []), reprlib.repr(value))
    for key, child in zip(keys, structure.children, strict=True):
        yield from _structure_parts(child, path + path_step(template, key))


def _describe(leaf: object, role: Role) -> str:
    if role is Role.NUMBER:
        kind = leaf.__class__
        origin = {"builtins": "Python ", "numpy": "NumPy "}.get(kind.__module__, "")
        return f"a {origin}{kind.__name__}"
    if role is Role.ARRAY and isinstance(leaf, LazyArray):
        tags = describe_tags(leaf.spec)
        return f"{leaf.spec}{f' with the tags {tags}' * bool(tags)}"
    return reprlib.repr(leaf)
