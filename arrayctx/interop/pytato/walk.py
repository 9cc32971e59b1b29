"""Iterative walks over pytato's graphs.

They compare arrays by identity. pytato's own hashes and comparisons recurse, and treat ``-0.0`` as
equal to ``0.0``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

import pytato as pt

from arrayctx.graph.walk import postorder
from arrayctx.interop.pytato import versions

#: Arrays, and collections of named arrays.
EXPRESSIONS = (pt.Array, pt.array.AbstractResultWithNamedArrays)
_VERTICES = (*EXPRESSIONS, *versions.PARTS)


def vertices(
    roots: Iterable[pt.Array], enter: Callable[[pt.Array], bool] = lambda _: True
) -> list[pt.Array]:
    """Every vertex below *roots*, each after its parts.

    The parts of a vertex are visited only if ``enter(vertex)`` is true.
    """
    found = {id(root): root for root in roots}

    def parts(key: int) -> list[int]:
        fields = versions.fields(found[key]).values() if enter(found[key]) else ()
        own = {id(part): part for value in fields for part in _vertices_in(value)}
        found.update(own)
        return list(own)

    return [found[key] for key in postorder(list(found), parts)]


def map_data(root: pt.Array, convert: Callable[[object], object]) -> pt.Array:
    """*root* with ``convert(data)`` in each data wrapper, and all else as it is."""
    new: dict[int, object] = {}

    def replaced(value: object) -> object:
        if isinstance(value, _VERTICES):
            return new[id(value)]
        if isinstance(value, Mapping):
            kind: Callable[..., object] = type(value)
            return kind({key: replaced(each) for key, each in value.items()})
        return type(value)(map(replaced, value)) if isinstance(value, tuple | list) else value

    for vertex in vertices([root]):
        changes = {
            name: replaced(value)
            for name, value in versions.fields(vertex).items()
            if any(new[id(part)] is not part for part in _vertices_in(value))
        }
        if isinstance(vertex, pt.array.DataWrapper):
            if id(vertex.data) not in new:
                new[id(vertex.data)] = convert(vertex.data)
            if new[id(vertex.data)] is not vertex.data:
                changes["data"] = new[id(vertex.data)]
        new[id(vertex)] = versions.with_fields(vertex, changes) if changes else vertex
    return new[id(root)]


def _vertices_in(value: object) -> Iterator[pt.Array]:
    if isinstance(value, _VERTICES):
        yield value
    elif isinstance(value, Mapping | tuple | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _vertices_in(each)
