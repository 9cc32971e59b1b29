"""Says why a call needs a new program."""

from __future__ import annotations

import reprlib
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from arrayctx.containers.protocol import is_array_container, static_fields
from arrayctx.containers.trees import Structure, path_step
from arrayctx.core.dtypes import PYTHON_TYPES
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.printing import describe_tags
from arrayctx.lazy.arguments import Arguments, Number
from arrayctx.util.caching import exact_key


class Fact(NamedTuple):
    key: Hashable
    text: str


#: An input descriptor, by the path of each thing in it.
Facts: TypeAlias = dict[str, Fact]


def facts_of(arguments: Arguments) -> Facts:
    """What a program for *arguments* depends on."""
    facts = {
        "the call": Fact(tuple(arguments.keywords), f"one with the keywords {arguments.keywords}")
    }
    for argument in arguments.each:
        facts.update(_structure_facts(argument.structure, argument.name))
        facts.update(
            (path, Fact(kind, _describe(leaf, kind))) for path, leaf, kind in argument.described()
        )
    return facts


def explain(new: Facts, known: Iterable[Facts]) -> str:
    """How *new* differs from the most similar of the *known* descriptors."""
    nearest = min((_differences(old, new) for old in known), key=len, default=None)
    if nearest is None:
        return "nothing has been compiled yet"
    more = f"; and {len(nearest) - 5} more" if len(nearest) > 5 else ""
    return "; ".join(nearest[:5]) + more


def _differences(old: Facts, new: Facts) -> list[str]:
    absent = Fact(None, "absent")
    pairs = {path: (old.get(path, absent), new.get(path, absent)) for path in (*new, *old)}
    return [
        f"{path} was {a.text} and is now {b.text}"
        for path, (a, b) in pairs.items()
        if a.key != b.key
    ]


def _structure_facts(structure: Structure | None, path: str) -> Iterator[tuple[str, Fact]]:
    if structure is None:
        return
    template = structure.template
    kind: type = type(template)
    keys = reprlib.repr(list(structure.keys))
    yield path, Fact((kind, exact_key(structure.keys)), f"a {kind.__name__} with the keys {keys}")
    static = static_fields(template) if is_array_container(template) else {}
    for name, value in (static if isinstance(static, dict) else {"(static part)": static}).items():
        yield f"{path}.{name}", Fact(exact_key(value), reprlib.repr(value))
    for key, child in zip(structure.keys, structure.children, strict=True):
        yield from _structure_facts(child, path + path_step(template, key))


def _describe(leaf: object, kind: Hashable) -> str:
    if isinstance(kind, Number):
        spec = kind.spec
        return (
            f"a Python {PYTHON_TYPES[spec.dtype.kind].__name__}"
            if spec.weak
            else f"a NumPy {spec.dtype}"
        )
    if not isinstance(kind, ArraySpec):
        return reprlib.repr(leaf)
    tags = describe_tags(kind)
    return f"{'a number computed as ' * kind.weak}{kind}{f' with the tags {tags}' * bool(tags)}"
