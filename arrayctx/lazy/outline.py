"""``actx.outline`` on the lazy contexts: one trace, and a copy of its graph for each call."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Generic, NamedTuple, ParamSpec, TypeVar, cast

from arrayctx.core.spec import ArraySpec
from arrayctx.core.tags import Boundary
from arrayctx.graph import Graph, Input, Node, Primitive, build
from arrayctx.lazy.arguments import Arguments
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.tracing import ResultForm, record, tracing
from arrayctx.util.caching import LRUCache
from arrayctx.util.signatures import Signature

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

P = ParamSpec("P")
R = TypeVar("R")

# The stand-ins join the caller's trace, where their names must differ from all others.
_numbers = itertools.count(1)


class _Template(NamedTuple):
    graph: Graph
    inputs: list[Input]
    form: ResultForm
    communicates: bool

    @property
    def is_stale(self) -> bool:
        """Whether it captured values of a trace that has ended."""
        return any(node.trace and not node.trace.active for node in self.graph.outputs)


class OutlinedFunction(Generic[P, R]):
    """Its arguments and results are stored, so that each call is cut into the same kernels."""

    def __init__(self, actx: LazyArrayContext, f: Callable[P, R], name: Hashable) -> None:
        functools.update_wrapper(self, f, updated=())
        self._actx, self._f, self._signature = actx, f, Signature(f)
        if name is not None:
            self._signature.name = str(name)
        self._templates: LRUCache[Hashable, _Template] = LRUCache(64)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        arguments = Arguments(self._actx, self._signature, args, kwargs)
        template = self._templates.get(arguments.key)
        if template is None or template.is_stale:
            template = self._templates[arguments.key] = self._trace(arguments)
        if template.communicates:  # A copy of its graph would not.
            return self._f(*args, **kwargs)
        nodes = [
            x.node if isinstance(x, LazyArray) else build.constant(x) for x in arguments.inputs
        ]
        actual: dict[Primitive, Node] = dict(zip(template.inputs, map(_stored, nodes), strict=True))

        def substitute(node: Node) -> Node | None:
            given = actual.get(node.op) if isinstance(node.op, Input) else None
            return given and given.with_spec(node.spec).tagged(given.tags_of_type(Boundary))

        results = map(_stored, template.graph.map_nodes(substitute).outputs)
        return cast(R, template.form.fill(self._actx._deferred(n, _visible(n)) for n in results))

    def _trace(self, arguments: Arguments) -> _Template:
        name = self._signature.name
        with tracing(name) as trace:
            prefix = f"{name}#{next(_numbers)}:"
            graph, inputs, form, crossings = record(self._actx, self._f, arguments, trace, prefix)
            free: dict[Primitive, Input] = {
                op: dataclasses.replace(op, trace=None) for op in inputs
            }
            graph = graph.map_nodes(
                lambda n: Node(free[n.op], (), n.spec) if n.op in free else None
            )
        return _Template(graph, list(free.values()), form, bool(crossings))


def _stored(node: Node) -> Node:
    """A number is stored too, since a kernel that takes it by value would be another kernel."""
    if node.ndim == 0 and not node.inputs:
        node = build.copy(node).with_spec(node.spec)
    return node.tagged(Boundary())


def _visible(node: Node) -> ArraySpec:
    return node.spec._replace(tags=node.tags - {Boundary()})
