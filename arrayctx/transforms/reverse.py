"""Reverse-mode differentiation: linearises a body by the forward rules, and transposes that.

A loop records a tape, and a second loop reads it backwards::

    loop(u) {return u * u}
    # becomes
    loop(u) {return u * u; stack u};  reverse loop(c; tape) {return 2 * c * row}

A branch keeps only the results of its side effects, and computes its other values again.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from arrayctx.core.dtypes import INT64
from arrayctx.core.errors import DerivativeError
from arrayctx.core.tags import Tape
from arrayctx.graph import Call, Graph, Loop, Node, Switch, View, build
from arrayctx.graph.bodies import Body, loop_parameters, parameter, parameters_for
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.calls import compound
from arrayctx.graph.crossing import Communication, transfers_in
from arrayctx.graph.primitives import CustomDerivative
from arrayctx.graph.tables import RuleTable
from arrayctx.rewrite.liveness import prune
from arrayctx.transforms import checkpoints
from arrayctx.transforms.basics import is_inexact, or_zeros, placeholder, strong, zeros
from arrayctx.transforms.forward import (
    Activity,
    CompoundRules,
    Dual,
    push_forward,
    require_only_arguments,
    scattered,
    through_call,
)
from arrayctx.transforms.messages import Linearized
from arrayctx.transforms.residuals import choose_residuals, effect_results
from arrayctx.transforms.tangents import Tangents
from arrayctx.transforms.transpose import LinearMap, Pullback, Transposition

#: Like the forward rules, but the tangents are only ever transposed, and never evaluated.
LINEARIZE: CompoundRules = RuleTable("its reverse derivative")
LINEARIZE.rule(Call)(through_call)


def linearize(
    body: Body, arguments: Sequence[Node], active: Collection[int], wanted: Iterable[int]
) -> tuple[Sequence[Node], Transposition]:
    """The outputs of *body*, and its pullback.

    That maps the cotangents of the *wanted* outputs to those of the *active* arguments. Both are
    given by position.
    """
    unknowns = [placeholder(x) if k in active else None for k, x in enumerate(arguments)]
    values, tangents = push_forward(body, Dual(arguments, unknowns), wanted, LINEARIZE)
    return values, Transposition(unknowns, tangents, arguments)


def _opaque(
    values: Sequence[Node],
    tangents: Tangents,
    inputs: Sequence[int],
    outputs: Sequence[int],
    pullback: Pullback,
    residuals: Iterable[Node],
) -> Dual:
    """*values* with tangents that come from a :class:`LinearMap`, whose transpose is *pullback*.

    The map takes the *tangents* at the positions *inputs*, and gives those at the positions
    *outputs*.
    """
    present = [k for k, at in enumerate(inputs) if tangents[at]]

    def of_present(cotangents: Tangents) -> Tangents:
        found = pullback(cotangents)
        return [found[k] for k in present]

    op = LinearMap(of_present, tuple(zeros(values[k]).spec for k in outputs), tuple(residuals))
    derived = compound(op, list(filter(None, (tangents[at] for at in inputs))))
    return Dual(values, scattered(derived, outputs, len(values)))


class _Backward(NamedTuple):
    """A loop's body and its transpose, in terms of the body's parameters."""

    #: The outputs of the forward body.
    values: Sequence[Node]
    #: The backward body. It gives the cotangents of the carries, the running sums of those of the
    #: captured arrays, and the cotangents of the sliced rows.
    graph: Graph
    #: Its placeholders for the incoming cotangents of the carries, and for the sums so far.
    carried: list[Node]
    #: Its placeholders for the cotangents of the stacked rows.
    rows: list[Node]
    #: The forward values that it reads from the tape.
    residuals: list[Node]

    @classmethod
    def of(cls, op: Loop, parameters: Sequence[Node], active: Activity) -> _Backward:
        values, pullback = linearize(op.body, parameters, active.inputs, active.outputs)
        given = [placeholder(values[k]) for k in active.outputs]
        sums = {k: placeholder(parameters[k]) for k in active.captured}
        found = pullback(scattered(given, active.outputs, len(values)), sums)
        order = [*active.carried, *active.captured, *active.sliced]
        # Prune first, or the unused inputs of an inner loop would be kept as residuals.
        graph = Graph.of(*(or_zeros(found[k], parameters[k]) for k in order))
        graph = _pruned(graph, [*given, *sums.values()])
        carries = {x for x, at in Body(graph).parameters.items() if 0 < at <= op.carries}
        residuals = choose_residuals(graph, carries, [*given, *sums.values()])
        count = len(active.carried)
        return cls(values, graph, [*given[:count], *sums.values()], given[count:], residuals)


def _pruned(backward: Graph, unknown: Collection[Node]) -> Graph:
    """Prune *backward*, but not the forward effects in it, which a pruned copy would repeat."""
    kept = {x: placeholder(x).with_spec(x.spec) for x in effect_results(backward.outputs, unknown)}
    return prune(backward.substitute(kept)).substitute({new: old for old, new in kept.items()})


@LINEARIZE.rule(Loop)
def _loop(op: Loop, node: Node, tangents: Tangents, wanted: Collection[int]) -> Dual:
    active, inputs = Activity.of(op, node, tangents, wanted), node.inputs
    backward = _Backward.of(op, loop_parameters(op, inputs), active)
    if backward.residuals:
        lengths = checkpoints.segment_lengths(op, sum(x.nbytes for x in backward.residuals))
        if not lengths:
            raise DerivativeError(
                f"the reverse derivative of the loop at {node.origin} keeps values from each "
                "iteration, so it must know how many there can be. Pass max_steps= to while_loop, "
                "or give fori_loop static bounds. jvp and jacfwd need neither."
            )
        if len(lengths) > 1 and op.has_effects and transfers_in(op.body):
            raise DerivativeError(
                f"the loop at {node.origin} communicates and has checkpoints, so all processes run "
                "its iterations again. Its host calls would be repeated: leave them out."
            )
        if len(lengths) > 1:
            nest = checkpoints.nested(op, inputs, lengths)
            return push_forward(nest, Dual(inputs, tangents), wanted, LINEARIZE)
    values, iterations, tapes = _recording(op, inputs, backward)

    def pullback(cotangents: Tangents) -> Tangents:
        given = [or_zeros(c, values[k]) for c, k in zip(cotangents, active.outputs, strict=True)]
        count = len(active.carried)
        initial = [*given[:count], *(zeros(inputs[k]) for k in active.captured)]
        rows = dict(
            zip([*backward.residuals, *backward.rows], [*tapes, *given[count:]], strict=True)
        )
        return _replaying(op, inputs, backward, iterations, initial, rows)

    order = [*active.carried, *active.captured, *active.sliced]
    return _opaque(values, tangents, order, active.outputs, pullback, [*inputs, iterations, *tapes])


def _recording(
    op: Loop, inputs: Sequence[Node], backward: _Backward
) -> tuple[Sequence[Node], Node, list[Node]]:
    """The results of the forward loop, the number of its iterations, and its tapes."""
    outputs, operands = [*backward.values, *map(strong, backward.residuals)], list(inputs)
    at, iterations = op.carries, inputs[0]
    if op.flag is not None:  # One more carry counts the iterations.
        operands.insert(1 + at, build.full((), 0, INT64))
        op = replace(op, carries=at + 1)
        parameters = loop_parameters(op, operands)
        counter = parameters.pop(1 + at)
        outputs = list(Body.returning(outputs)(parameters))
        outputs.insert(at, pointwise("add", counter, 1))
    results = list(
        compound(replace(op, body=Body.returning(outputs), checkpoints=op.length), operands)
    )
    iterations = iterations if op.flag is None else results.pop(at)
    count = len(backward.values)
    return results[:count], iterations, [each.tagged(Tape()) for each in results[count:]]


def _replaying(
    op: Loop,
    inputs: Sequence[Node],
    backward: _Backward,
    iterations: Node,
    initial: Sequence[Node],
    rows: Mapping[Node, Node],
) -> Sequence[Node]:
    """The results of the backward loop.

    *rows* maps each residual and stacked cotangent in its body to the array that has a row of it
    for each iteration.
    """
    own = Body(backward.graph).parameters
    sliced = {x: inputs[at] for x, at in own.items() if op.carries < at < op.first_captured}
    sliced.update(rows)
    captured = {x: inputs[at] for x, at in own.items() if at >= op.first_captured}
    for x, whole in list(sliced.items()):
        if isinstance(whole.op, View) and whole.size and not any(row[0] for row in whole.op.steps):
            del sliced[x]  # All its rows are equal, as for the cotangent of a sum.
            captured[x] = build.view(
                whole.inputs[0], x.shape, whole.op.offsets, [row[1:] for row in whole.op.steps]
            )
    new = {x: parameter(0, x.spec) for x, at in own.items() if at == 0}
    nodes = [*backward.carried, *sliced, *captured]
    new.update(zip(nodes, parameters_for(nodes, 1), strict=True))
    body = Body(backward.graph.substitute(new))
    loop = Loop(body, len(initial), len(sliced), op.length, not op.reverse)
    return compound(loop, [iterations, *initial, *sliced.values(), *captured.values()])


@LINEARIZE.rule(Switch)
def _switch(op: Switch, node: Node, tangents: Tangents, wanted: Collection[int]) -> Dual:
    active, outputs, inputs = [k for k, t in enumerate(tangents) if t], sorted(wanted), node.inputs
    parameters, count = parameters_for(inputs), len(op.results)
    given = parameters_for([zeros(op.results[k]) for k in outputs], len(inputs))
    forwards, backwards = [], []
    for branch in op.branches:
        values, transposed = linearize(branch, parameters, active, outputs)
        found = transposed(scattered(given, outputs, count))
        forwards.append(values)
        backwards.append(Graph.of(*(or_zeros(found[k], inputs[k]) for k in active)))
    kept = [effect_results(each.outputs, given) for each in backwards]
    saved = list(dict.fromkeys(x for each in kept for x in each))
    bodies = [
        Body.returning([*values, *(x if x in own else zeros(x) for x in saved)])
        for values, own in zip(forwards, kept, strict=True)
    ]
    results = compound(op.with_bodies(bodies), inputs)
    new = dict(zip(saved, parameters_for(saved, len(inputs) + len(given)), strict=True))
    reverse = Switch(tuple(Body(each.substitute(new)) for each in backwards))

    def pullback(cotangents: Tangents) -> Tangents:
        return compound(reverse, [*inputs, *map(or_zeros, cotangents, given), *results[count:]])

    return _opaque(results[:count], tangents, active, outputs, pullback, [*inputs, *results])


@LINEARIZE.rule(Communication)
def _communication(
    op: Communication, node: Node, tangents: Tangents, wanted: Collection[int]
) -> Dual:
    linear = Linearized(op, node)
    values, count = linear.values, len(linear.values)
    if not linear.has_derivative:
        return Dual(values, scattered(tangents[:1], [0], count))
    outputs = [k for k, x in enumerate(values) if is_inexact(x)]

    def pullback(cotangents: Tangents) -> Tangents:
        return linear.backward(scattered(cotangents, outputs, count))

    return _opaque(values, tangents, range(len(node.inputs)), outputs, pullback, linear.residuals)


@LINEARIZE.rule(CustomDerivative)
def _custom(op: CustomDerivative, node: Node, tangents: Tangents, wanted: Collection[int]) -> Dual:
    require_only_arguments(op, node, tangents)
    places, values = op.argument_positions, node.inputs[: len(op.values)]
    outputs = range(len(values)) if op.is_reverse else sorted(wanted)

    def pullback(cotangents: Tangents) -> Tangents:
        if op.is_reverse:
            return op.rule([*map(or_zeros, cotangents, values), *node.inputs[len(values) :]])
        given = {k: c for k, c in zip(outputs, cotangents, strict=True) if c}
        active = [k for k in places if tangents[k]]
        found = _transposed_rule(op, node, active, list(given))([*node.inputs, *given.values()])
        return scattered(found, active, places.stop)[places.start :]

    return _opaque(values, tangents, places, outputs, pullback, node.inputs)


def _transposed_rule(
    op: CustomDerivative, node: Node, active: Sequence[int], outputs: Sequence[int]
) -> Body:
    """The transpose of a user's jvp rule.

    The body takes the inputs of *node* and the cotangents of the *outputs*, and gives the
    cotangents of the *active* arguments. It is found as the rule's reverse derivative, which for a
    linear function is the same at every point.
    """
    places, parameters = op.argument_positions, parameters_for(node.inputs)
    point = [zeros(x) if k in places and k not in active else x for k, x in enumerate(parameters)]
    given = parameters_for([node.inputs[k] for k in outputs], len(point))
    _, transposed = linearize(op.rule, point, active, outputs)
    found = transposed(scattered(given, outputs, len(op.values)))
    body = Body(prune(Graph.of(*(or_zeros(found[k], point[k]) for k in active))))
    if any(at in places for at in body.parameters.values()):
        raise DerivativeError(
            f"the jvp rule of {op.name}() is not linear in its tangents, so it gives no reverse "
            "derivative. If it iterates on them, define a custom_vjp."
        )
    return body
