"""Runs a function on placeholders for its arguments, and keeps all that a program needs of it.

That is the graph of its results, the guards on its static objects, the tape of its arithmetic on
numbers, and a template from which each call rebuilds the result.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import numpy as np

from arrayctx.containers.trees import flatten_tree, leaf_paths, structure_key
from arrayctx.core.errors import TracedValueError
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Input, Node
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
from arrayctx.lazy.side_effects import OuterState, warn_of_lost_assignments
from arrayctx.lazy.static_objects import static_key
from arrayctx.lazy.tracing import Effects
from arrayctx.lazy.watching import Watcher
from arrayctx.rewrite.liveness import prune
from arrayctx.rewrite.markers import without_markers
from arrayctx.util.caching import is_constant

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext
    from arrayctx.lazy.mutable.compile import Mutations

#: The name of the output that is the token after a function's last effect.
EFFECTS = "effects"
_MESSAGES = "messages"


class WithMutations(NamedTuple):
    """What a function on mutable arrays returns to :func:`record_call`."""

    result: object
    #: Further outputs, which follow those of the result.
    outputs: dict[str, Node]
    mutations: Mutations


class Recording(NamedTuple):
    """One finished trace of a function."""

    #: Its outputs are the arrays among the function's results, any token, and what it sends.
    graph: Graph
    #: One for each array among the arguments, and then one for each number from the tape.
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
        """The graph's other inputs, which messages fill."""
        return {op: spec for each in self.crossings for op, spec in each.received.items()}

    def results_of(self, graph: Graph) -> Graph:
        """The recorded graph or a rewritten one, without what is sent."""
        sent = {name for each in self.crossings for name in each.sent}
        return Graph({name: node for name, node in graph.items() if name not in sent})


def with_crossings(graph: Graph, last: Node, trace: Trace) -> tuple[Graph, list[Crossing]]:
    """Cut the communications up to the baton *last* out of *graph*. Return the rest, and them."""
    graph, crossings = cut_out(prune(without_markers(Graph({_MESSAGES: last, **graph}))), trace)
    return Graph({name: node for name, node in graph.items() if name != _MESSAGES}), crossings


def record_call(
    actx: LazyArrayContext,
    f: Callable[..., object],
    arguments: Arguments,
    trace: Trace,
    prefix: str = "",
    earlier: Iterable[ResultTemplate] = (),
) -> Recording:
    """Trace *f*. The names of its inputs start with *prefix*.

    An object in the result that is also in those of *earlier* traces is one that *f* captures, and
    so gets no guard.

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


def is_output(leaf: object) -> TypeGuard[LazyArray]:
    """Whether a leaf of a result is computed by the program, and not by Python."""
    return isinstance(leaf, GraphNumber) or (
        isinstance(leaf, LazyArray) and not isinstance(leaf, LazyNumber)
    )


def _record(
    actx: LazyArrayContext,
    f: Callable[..., object],
    arguments: Arguments,
    tape: Tape,
    earlier: Iterable[ResultTemplate],
) -> Recording:
    args, kwargs, given = arguments.placeholders(tape)
    start = Input("the first baton", trace=tape.trace)
    messages = Effects(lambda: Node(start, (), BATON))
    effects = Effects(lambda: tape.constant(EFFECTS, np.False_).node, messages)
    names = [each.name for each in arguments.each]
    state = OuterState([*zip(names, [*args, *kwargs.values()], strict=True), ("self", f)])
    with (
        Watcher(arguments.statics) as watcher,
        recording_updates() as updates,
        effects.recording(),
        restoring_errors(),
    ):
        result = f(*args, **kwargs)
    guards = Guards(arguments.statics, watcher)
    warn_of_lost_assignments(state, updates, result, given, tape.trace.name)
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
        started = Graph.of(*graph.outputs, messages.last).substitute(
            {messages.first: first_baton()}
        )
        *nodes, last = started.outputs
        graph = Graph(dict(zip(graph, nodes, strict=True)))
        graph, crossings = with_crossings(graph, last, tape.trace)
    graph, number_inputs, arithmetic = tape.finish(graph)
    return Recording(
        graph,
        [*(op for op in given if not op.by_value), *number_inputs],
        form,
        crossings,
        Prologue(guards, arithmetic),
        tape.values,
        [op.name for op in given],
    )


def _take_apart(
    actx: LazyArrayContext, result: object, tape: Tape, guards: Guards
) -> tuple[dict[str, Node], ResultTemplate]:
    """The outputs of the graph for *result*, by name, and the template for the rest of it."""
    leaves, structure = flatten_tree(result)
    outputs, plain, numbers = {}, {}, {}
    for position, (path, leaf) in enumerate(
        zip(leaf_paths(structure, "result"), actx._converted(leaves), strict=True)
    ):
        is_kept = id(leaf) in guards.positions or isinstance(leaf, KnownNumber)
        own = leaf if is_kept else accepted(actx, leaf, f"{path} of {tape.trace.name}()")
        if (on_tape := tape.position_of(own)) is not None:
            numbers[position] = on_tape
        elif is_output(own):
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
