"""``actx.outline`` on the lazy contexts: traces a function once, and copies its graph per call."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Generic, NamedTuple, ParamSpec, TypeVar, cast

from arrayctx.core.dtypes import is_scalar
from arrayctx.core.spec import ArraySpec
from arrayctx.core.tags import Boundary
from arrayctx.graph import Graph, Input, Node, Primitive, build, scopes
from arrayctx.graph.node import innermost
from arrayctx.graph.primitives import Trace
from arrayctx.lazy.arguments import Arguments
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.numbers import calculate, trace_of
from arrayctx.lazy.program_cache import ProgramCache, Prologue
from arrayctx.lazy.recording import EFFECTS, record_call
from arrayctx.lazy.results import ResultTemplate
from arrayctx.lazy.tracing import current, tracing
from arrayctx.util.caching import Handle
from arrayctx.util.signatures import Signature

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

P = ParamSpec("P")
R = TypeVar("R")

# The placeholders join the caller's trace, where their names must differ from all others.
_numbers = itertools.count(1)


class _Template(NamedTuple):
    """One trace of an outlined function."""

    graph: Graph
    inputs: list[Input]
    form: ResultTemplate
    prologue: Prologue
    #: Whether it communicates or calls the host.
    has_effects: bool
    #: The one outer trace in which it is valid, as when it captures that trace's values. None if it
    #: is valid in any.
    captures: Trace | None

    def is_stale(self) -> bool:
        if self.captures is None:
            return current.afresh
        return not self.captures.active


class OutlinedFunction(Handle, Generic[P, R]):
    """Its arguments and results are tagged to be stored, so all calls share the same kernels."""

    def __init__(self, actx: LazyArrayContext, f: Callable[P, R], name: Hashable) -> None:
        functools.update_wrapper(self, f, updated=())
        self._actx, self._f, self._signature = actx, f, Signature(f)
        if name is not None:
            self._signature.name = str(name)
        self._templates: ProgramCache[_Template] = ProgramCache()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if scopes.current.derivatives:  # A template would lack the custom rules.
            return self._f(*args, **kwargs)
        arguments = Arguments(self._actx, self._signature, args, kwargs)
        template, statics, numbers = self._look_up(arguments)
        if template.has_effects:  # A copy of its graph would not repeat them.
            return self._f(*args, **kwargs)
        number_inputs = [numbers[k] for k in template.prologue.arithmetic.program_inputs]
        nodes = [
            build.constant(x) if is_scalar(x) else cast(LazyArray, x).node
            for x in (*arguments.arrays, *number_inputs)
        ]
        actual: dict[Primitive, Node] = dict(zip(template.inputs, map(_stored, nodes), strict=True))

        def substitute(node: Node) -> Node | None:
            given = actual.get(node.op) if isinstance(node.op, Input) else None
            return given and given.with_spec(node.spec).tagged(given.tags_of_type(Boundary))

        results = map(_stored, template.graph.map_nodes(substitute).outputs)
        arrays: list[object] = [self._actx._deferred(node, _visible(node)) for node in results]
        return cast(R, template.form.fill(self._actx, arrays, statics, numbers))

    def _look_up(self, arguments: Arguments) -> tuple[_Template, list[object], list[object]]:
        """The template, and the values of its guards and its tape.

        Arithmetic on traced numbers is replayed onto the caller's tape.
        """
        templates = self._templates
        templates.discard(_Template.is_stale)
        found = templates.match(arguments.key, arguments.statics, arguments.numbers, calculate)
        if found is not None:
            return found
        template, numbers = self._trace(arguments), list(arguments.numbers)
        templates.add(arguments.key, template)
        template.prologue.arithmetic.replay(numbers, calculate)
        return template, template.prologue.guards.values, numbers

    def _trace(self, arguments: Arguments) -> _Template:
        name = self._signature.name
        with tracing(name, is_compiling=False) as trace:
            prefix = f"{name}#{next(_numbers)}:"
            earlier = [each.form for each in self._templates.snapshot()]
            recording = record_call(self._actx, self._f, arguments, trace, prefix, earlier)
            graph, inputs, form, crossings, prologue, *_ = recording
            free: dict[Primitive, Input] = {
                op: dataclasses.replace(op, trace=None) for op in inputs
            }
            graph = graph.map_nodes(
                lambda n: Node(free[n.op], (), n.spec) if n.op in free else None
            )
        operands = [x for step in prologue.arithmetic.steps for x in step.operands]
        traces = [node.trace for node in graph.outputs]
        traces += map(trace_of, [*operands, *form.plain.values()])
        captures = trace if current.afresh else innermost(set(filter(None, traces)))
        return _Template(
            graph,
            list(free.values()),
            form,
            prologue,
            bool(crossings) or EFFECTS in graph,
            captures,
        )


def _stored(node: Node) -> Node:
    """*node*, tagged to be stored.

    Numbers are too, since a kernel that takes it by value would differ from one that loads it.
    """
    if node.ndim == 0 and not node.inputs:
        node = build.copy(node).with_spec(node.spec)
    return node.tagged(Boundary())


def _visible(node: Node) -> ArraySpec:
    """The spec of *node* without the tag that :func:`_stored` has added."""
    return node.spec._replace(tags=node.tags - {Boundary()})
