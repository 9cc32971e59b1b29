"""Runs a function on stand-ins, and keeps the graph of what it returned."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from arrayctx.containers.trees import Structure, flatten_tree, leaf_paths, unflatten_tree
from arrayctx.graph import Graph, Input
from arrayctx.graph.primitives import Trace
from arrayctx.lazy.arguments import Arguments, accepted
from arrayctx.lazy.array import LazyArray

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext


class _Current(threading.local):
    trace: Trace | None = None


#: The trace that this thread is making, if any.
current = _Current()


@contextmanager
def tracing(name: str) -> Iterator[Trace]:
    """A new trace, unless one is under way. Once it ends, its values are of no use."""
    if current.trace is not None:
        yield current.trace
        return
    trace = current.trace = Trace(name)
    try:
        yield trace
    finally:
        current.trace, trace.active = None, False


@dataclass(frozen=True)
class ResultForm:
    """What a function returned, but for its arrays."""

    structure: Structure | None
    #: The position and value of each leaf that is no array. Every call returns it as it is.
    plain: Sequence[tuple[int, object]]

    @cached_property
    def _is_tuple_of_arrays(self) -> bool:
        tree = self.structure
        return (
            tree is not None
            and type(tree.template) is tuple
            and not (self.plain or any(tree.children))
        )

    def fill(self, arrays: Iterable[object]) -> object:
        leaves = list(arrays)
        if self._is_tuple_of_arrays:
            return tuple(leaves)
        for position, leaf in self.plain:
            leaves.insert(position, leaf)
        return unflatten_tree(self.structure, leaves)


def record(
    actx: LazyArrayContext,
    f: Callable[..., object],
    arguments: Arguments,
    trace: Trace,
    prefix: str = "",
) -> tuple[Graph, list[Input], ResultForm]:
    """The graph of *f*, its inputs in the order of ``arguments.inputs``, and its result's form."""
    args, kwargs, inputs = arguments.stand_ins(trace, prefix)
    leaves, structure = flatten_tree(f(*args, **kwargs))
    outputs, plain = {}, []
    for position, (path, leaf) in enumerate(
        zip(leaf_paths(structure, "result"), actx._converted(leaves), strict=True)
    ):
        result = accepted(actx, leaf, f"{path} of {trace.name}()")
        if isinstance(result, LazyArray):
            outputs[f"{path} #{position}" if path in outputs else path] = result.node
        else:
            plain.append((position, result))
    return Graph(outputs), inputs, ResultForm(structure, plain)
