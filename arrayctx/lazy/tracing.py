"""Runs a function on stand-ins, and keeps the graph of what it returned."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from arrayctx.containers.trees import flatten_tree, leaf_paths, structure_key
from arrayctx.core.errors import TracedValueError
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Input, Node, provenance
from arrayctx.graph.crossing import BATON, Crossing, cut_out, first_baton
from arrayctx.graph.node import require_active
from arrayctx.graph.primitives import Trace
from arrayctx.graph.provenance import raised_at
from arrayctx.lazy.arguments import Arguments, accepted
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.guards import Guards
from arrayctx.lazy.lost_updates import recording_updates
from arrayctx.lazy.missing_values import restoring_errors
from arrayctx.lazy.numbers import GraphNumber, KnownNumber, LazyNumber, Tape, trace_of
from arrayctx.lazy.program_cache import Prologue
from arrayctx.lazy.results import ResultTemplate, held_by
from arrayctx.lazy.static_objects import static_key
from arrayctx.lazy.watching import Watcher
from arrayctx.rewrite.liveness import prune
from arrayctx.rewrite.markers import without_markers
from arrayctx.util.caching import is_constant
from arrayctx.util.garbage import rare_collections

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext
    from arrayctx.lazy.mutable.compile import Mutations


#: The name of the output that is the token after a function's last effect.
EFFECTS = "effects"
_MESSAGES = "messages"


class Effects:
    """The order of one function's or one body's effects. *start* makes the first token.

    If it may communicate, *messages* keeps the order of that in the same way, with the baton.
    """

    def __init__(self, start: Callable[[], Node], messages: Effects | None = None) -> None:
        self._start, self.messages = start, messages
        self.first: Node | None = None
        self.last: Node | None = None

    def token(self) -> Node:
        """What the next effect takes. Its own goes to :meth:`advance`."""
        if self.last is None:
            self.first = self.last = self._start()
        return self.last

    def advance(self, token: Node) -> None:
        self.last = token

    @contextmanager
    def recording(self) -> Iterator[None]:
        outer, current.effects = current.effects, self
        try:
            yield
        finally:
            current.effects = outer


class _Current(threading.local):
    trace: Trace | None = None
    effects: Effects | None = None
    #: Whether it is to find what has changed, so that outlined functions must be traced again too.
    afresh = False
    #: Whether the outermost trace is that of a compiled function.
    is_compiling = False


#: The trace that this thread is making, if any.
current = _Current()


@contextmanager
def tracing(name: str, afresh: bool = False, is_compiling: bool = True) -> Iterator[Trace]:
    """A new trace, unless one is under way. Once it ends, its values are of no use."""
    if current.trace is not None:
        yield current.trace
        return
    trace = current.trace = Trace(name)
    current.afresh, current.is_compiling = afresh, is_compiling
    provenance.current.requests = [] if is_compiling else None
    try:
        with trace.source_map.applied(), rare_collections(), restoring_errors():
            yield trace
    finally:
        current.trace, trace.active = None, False
        current.afresh = current.is_compiling = False
        provenance.current.requests = None


@contextmanager
def nested(name: str) -> Iterator[Trace]:
    """A new trace, within any that is under way."""
    if (outer := current.trace) is None:
        with tracing(name, is_compiling=False) as trace:
            yield trace
        return
    trace = current.trace = Trace(name, source_map=outer.source_map, outer=outer)
    try:
        with restoring_errors():
            yield trace
    finally:
        current.trace, trace.active = outer, False


class WithMutations(NamedTuple):
    """What a function on mutable arrays returns to :func:`record`."""

    result: object
    #: Further outputs, which follow those of the result.
    outputs: dict[str, Node]
    mutations: Mutations


class Recording(NamedTuple):
    #: Its outputs are the arrays among the function's results, any token, and what it sends.
    graph: Graph
    #: One for each array among the arguments, and then one for each number that the tape feeds.
    inputs: list[Input]
    form: ResultTemplate
    crossings: list[Crossing]
    prologue: Prologue
    #: The values on the tape in the traced call.
    numbers: list[object]
    #: The name of each array and number among the arguments.
    names: list[str]

    @property
    def received(self) -> dict[Input, ArraySpec]:
        """The graph's other inputs."""
        return {op: spec for each in self.crossings for op, spec in each.received.items()}

    def results_of(self, graph: Graph) -> Graph:
        """The recorded graph or a rewritten one, without what is sent."""
        sent = {name for each in self.crossings for name in each.sent}
        return Graph({name: node for name, node in graph.items() if name not in sent})


def baton(what: str) -> Node:
    """What the next communication takes. Its own goes to :func:`pass_baton`."""
    if current.effects is None:
        return first_baton()
    if current.effects.messages is None:
        raise NotImplementedError(
            f"{what} communicates, which it cannot under vmap or jit, or in a custom_jvp. Send a "
            "whole batch as one array, use actx.compile, or define a custom_vjp."
        )
    return current.effects.messages.token()


def pass_baton(node: Node) -> bool:
    """Have the function communicate at each call, even in vain. False if none is being traced."""
    if current.effects is None or current.effects.messages is None:
        return False
    current.effects.messages.advance(node)
    return True


def with_crossings(graph: Graph, last: Node, trace: Trace) -> tuple[Graph, list[Crossing]]:
    """*graph*, with all that communicates up to the baton *last* cut out."""
    graph, crossings = cut_out(prune(without_markers(Graph({_MESSAGES: last, **graph}))), trace)
    return Graph({name: node for name, node in graph.items() if name != _MESSAGES}), crossings


def record(
    actx: LazyArrayContext,
    f: Callable[..., object],
    arguments: Arguments,
    trace: Trace,
    prefix: str = "",
    earlier: Iterable[ResultTemplate] = (),
) -> Recording:
    """Trace *f*. What it has also returned in *earlier* traces is something that it captures.

    Code such as ``math.cos(t) if np.isscalar(t) else xp.cos(t)`` needs the value of whatever passes
    for a number. It gets a second trace, in which the numbers pass for arrays.
    """
    first, second = Tape(actx, trace, prefix), Tape(actx, trace, prefix)
    try:
        return _record(actx, f, arguments, first, earlier)
    except TracedValueError as error:
        if not first.was_asked_for_a_type:
            raise
        second.as_arrays = True
        try:
            recording = _record(actx, f, arguments, second, earlier)
        except Exception:
            raise error from None
        warnings.warn_explicit(
            f"this needs the value of a number passed to {trace.name}(), and a trace has none. So "
            "the function was traced again with 0-d arrays for its numbers, for which isinstance() "
            "and np.isscalar() are false. Use the functions in actx.np on numbers too, or name the "
            "parameter in static_argnames.",
            UserWarning,
            *raised_at(error),
        )
        return recording


def _record(
    actx: LazyArrayContext,
    f: Callable[..., object],
    arguments: Arguments,
    tape: Tape,
    earlier: Iterable[ResultTemplate],
) -> Recording:
    args, kwargs, given = arguments.stand_ins(tape)
    start = Input("the first baton", trace=tape.trace)
    messages = Effects(lambda: Node(start, (), BATON))
    effects = Effects(lambda: tape.constant(EFFECTS, np.False_).node, messages)
    with (
        Watcher(arguments.statics) as watcher,
        recording_updates() as updates,
        effects.recording(),
        restoring_errors(),
    ):
        result = f(*args, **kwargs)
    guards = Guards(arguments.statics, watcher)
    if isinstance(result, WithMutations):
        outputs, form = _take_apart(actx, result.result, tape, guards)
        outputs, form = outputs | result.outputs, replace(form, mutations=result.mutations)
    else:
        outputs, form = _take_apart(actx, result, tape, guards)
    captured = {id(each) for other in earlier for each in other.kept}
    guards.add_results([each for each in form.kept if id(each) not in captured])
    if effects.last is not None:
        outputs[EFFECTS] = effects.last
    graph, crossings = Graph(outputs), list[Crossing]()
    updates.warn_of_unused(Graph.of(*graph.outputs, *filter(None, [messages.last])))
    if messages.first is not None and messages.last is not None:
        *nodes, last = (
            Graph.of(*graph.outputs, messages.last)
            .substitute({messages.first: first_baton()})
            .outputs
        )
        graph, crossings = with_crossings(
            Graph(dict(zip(graph, nodes, strict=True))), last, tape.trace
        )
    graph, fed, arithmetic = tape.finish(graph)
    return Recording(
        graph,
        [*(op for op in given if not op.by_value), *fed],
        form,
        crossings,
        Prologue(guards, arithmetic),
        tape.values,
        [op.name for op in given],
    )


def _take_apart(
    actx: LazyArrayContext, result: object, tape: Tape, guards: Guards
) -> tuple[dict[str, Node], ResultTemplate]:
    leaves, structure = flatten_tree(result)
    outputs, plain, numbers = {}, {}, {}
    for position, (path, leaf) in enumerate(
        zip(leaf_paths(structure, "result"), actx._converted(leaves), strict=True)
    ):
        as_it_is = id(leaf) in guards.positions or isinstance(leaf, KnownNumber)
        own = leaf if as_it_is else accepted(actx, leaf, f"{path} of {tape.trace.name}()")
        if (place := tape.position_of(own)) is not None:
            numbers[position] = place
        elif isinstance(own, GraphNumber) or (
            isinstance(own, LazyArray) and not isinstance(own, LazyNumber)
        ):
            outputs[f"{path} #{position}" if path in outputs else path] = own.node
        else:
            require_active(trace_of(own))
            plain[position] = own
    passed = {
        guards.positions[id(each)]: each
        for each in (*plain.values(), *held_by(structure))
        if id(each) in guards.positions
    }
    statics: list[object] = []
    structure_key(structure, lambda value: static_key(value, statics, any_object=True))
    kept = [
        each
        for each in (*statics, *plain.values())
        if not (is_constant(each) or id(each) in guards.positions)
    ]
    return outputs, ResultTemplate(structure, plain, numbers, passed, kept)
