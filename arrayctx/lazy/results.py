"""What a traced function returned, and how each call rebuilds that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from arrayctx.containers.trees import Structure, unflatten_tree
from arrayctx.lazy.guards import SKIPPED
from arrayctx.lazy.numbers import as_result
from arrayctx.lazy.static_objects import attributes, with_attributes
from arrayctx.util.records import record

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext
    from arrayctx.lazy.mutable.compile import Mutations


@record
class ResultTemplate:
    """All of a function's result except the arrays, which each call fills in."""

    structure: Structure | None
    #: Each leaf that is static, by its position.
    plain: Mapping[int, object]
    #: For each leaf that is computed from numbers alone: its position on the tape.
    numbers: Mapping[int, int]
    #: The static objects that came from the arguments, by their positions among the guards' values.
    #: Each call returns its own objects in their place.
    passed: Mapping[int, object]
    #: The other static objects, which every call returns.
    kept: Sequence[object]
    #: On a mutable context: the function's writes, and which results share memory.
    mutations: Mutations | None = None

    @cached_property
    def _is_tuple_of_arrays(self) -> bool:
        tree = self.structure
        return (
            tree is not None
            and type(tree.template) is tuple
            and not (self.plain or self.numbers or any(tree.children))
        )

    def fill(
        self,
        actx: LazyArrayContext,
        arrays: list[object],
        statics: Sequence[object],
        numbers: Sequence[object],
    ) -> object:
        """One call's result, given its *arrays* and the values of its guards and its tape."""
        if self._is_tuple_of_arrays:
            return tuple(arrays)
        if not (self.plain or self.numbers or self.passed):
            return unflatten_tree(self.structure, arrays)
        own = {
            id(old): new
            for position, old in self.passed.items()
            if (new := statics[position]) is not old and new is not SKIPPED
        }
        others = {k: own.get(id(leaf), leaf) for k, leaf in self.plain.items()}
        others |= {k: as_result(actx, numbers[place]) for k, place in self.numbers.items()}
        for position in sorted(others):
            arrays.insert(position, others[position])
        return unflatten_tree(_replaced(self.structure, own) if own else self.structure, arrays)


def held_by(structure: Structure | None) -> Iterator[object]:
    """The keys in a tree and the attributes of its containers, which a rebuilt tree shares."""
    if structure is not None:
        yield from structure.keys
        yield from attributes(structure.template).values()
        for child in structure.children:
            yield from held_by(child)


def _replaced(structure: Structure | None, new: Mapping[int, object]) -> Structure | None:
    """*structure* with other objects for some of those that it holds, by their ids."""
    if structure is None:
        return None
    template = structure.template
    changes = {name: new[id(x)] for name, x in attributes(template).items() if id(x) in new}
    return Structure(
        with_attributes(template, changes) if changes else template,
        tuple(new.get(id(key), key) for key in structure.keys),
        tuple(_replaced(child, new) for child in structure.children),
    )
