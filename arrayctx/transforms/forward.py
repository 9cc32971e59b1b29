"""Forward-mode differentiation: computes a tangent beside each value that needs one.

A loop or branch carries its tangents along::

    loop(u) {return u * u}
    # becomes
    loop(u, du) {return u * u, du * u + u * du}
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from arrayctx.core.errors import DerivativeError
from arrayctx.graph import Call, Loop, Node, Result, Switch
from arrayctx.graph.bodies import Body, loop_parameters, parameters_for
from arrayctx.graph.build.calls import compound, results_of
from arrayctx.graph.crossing import Communication
from arrayctx.graph.primitives import CustomDerivative
from arrayctx.graph.provenance import attributed_to
from arrayctx.graph.tables import RuleTable
from arrayctx.graph.walk import postorder
from arrayctx.library.function import LibraryFunction
from arrayctx.transforms.basics import or_zeros, strong
from arrayctx.transforms.dependence import bits, operands_of, positions, result_sources, union
from arrayctx.transforms.messages import Linearized
from arrayctx.transforms.tangents import TANGENT, Tangents


class Dual(NamedTuple):
    """Some values, and the tangent of each."""

    values: Sequence[Node]
    tangents: Tangents


#: A rule takes a node, its inputs' tangents and the positions of the results that need one.
CompoundRules = RuleTable[[Node, Tangents, Collection[int]], Dual]
FORWARD: CompoundRules = RuleTable("its derivative")


def push_forward(
    body: Body, given: Dual, wanted: Iterable[int], rules: CompoundRules = FORWARD
) -> Dual:
    """The outputs of *body* for the *given* parameters, with the tangents that are *wanted*."""
    asked = {body.outputs[k] for k in wanted}
    needed = set(postorder(asked, lambda node: operands_of(node, True)))
    needed_results: defaultdict[Node, set[int]] = defaultdict(set)
    for node in needed:
        if isinstance(node.op, Result):
            needed_results[node.inputs[0]].add(node.op.position)

    values = {old: new.with_spec(old.spec) for old, new in body.bind(given.values).items()}
    tangents = {x: t and strong(t) for x, t in body.bind(given.tangents).items() if x in needed}
    results: dict[Node, Dual] = {}
    for old in (node for node in body.nodes if node not in values):
        if isinstance(old.op, Result):
            made, k = results[old.inputs[0]], old.op.position
            values[old], tangents[old] = made.values[k].with_spec(old.spec), made.tangents[k]
            continue
        node = values[old] = old.with_inputs([values[x] for x in old.inputs])
        incoming = [tangents.get(x) for x in old.inputs]
        with attributed_to(old.origin):
            if node.op.has_several_results:
                results[old] = _through_compound(node, incoming, needed_results[old], rules)
            elif old in needed and any(incoming) and operands_of(node, True) and node.size:
                tangents[old] = TANGENT[node.op](node.op, strong(node), incoming)
    outputs = body.outputs
    return Dual(
        [values[x] for x in outputs], [tangents.get(x) if x in asked else None for x in outputs]
    )


def _through_compound(
    node: Node, tangents: Tangents, needed: Collection[int], rules: CompoundRules
) -> Dual:
    sources = result_sources(node, True)
    active = bits(k for k, t in enumerate(tangents) if t) & union(sources[k] for k in needed)
    if not active:
        return Dual(results_of(node), [None] * len(sources))
    useful = [t if active >> k & 1 else None for k, t in enumerate(tangents)]
    return rules[node.op](node.op, node, useful, [k for k in needed if sources[k] & active])


def scattered(
    values: Sequence[Node | None], places: Sequence[int], length: int
) -> list[Node | None]:
    """A list of *length* items, with *values* at the given *places* and None at the others."""
    found = dict(zip(places, values, strict=True))
    return [found.get(k) for k in range(length)]


class Activity(NamedTuple):
    """Which values of a loop have tangents.

    The first three fields are positions among its inputs, and *stacked* among its results.
    """

    carried: list[int]
    sliced: list[int]
    captured: list[int]
    stacked: list[int]

    @classmethod
    def of(cls, op: Loop, node: Node, tangents: Tangents, wanted: Collection[int]) -> Activity:
        sources, given = result_sources(node, True), [k for k, t in enumerate(tangents) if t]
        useful = positions(union(sources[k] for k in wanted))
        return cls(
            [k for k in useful if 0 < k <= op.carries and sources[k - 1] & bits(given)],
            [k for k in given if op.carries < k < op.first_captured],
            [k for k in given if k >= op.first_captured],
            sorted(k for k in wanted if k >= op.carries),
        )

    @property
    def inputs(self) -> list[int]:
        return [*self.carried, *self.sliced, *self.captured]

    @property
    def outputs(self) -> list[int]:
        return [*(k - 1 for k in self.carried), *self.stacked]


@FORWARD.rule(Loop)
def _loop(op: Loop, node: Node, tangents: Tangents, wanted: Collection[int]) -> Dual:
    active, inputs = Activity.of(op, node, tangents, wanted), node.inputs
    # In the new loop, each group of inputs is followed by its tangents, and likewise for results.
    # *order* lists them as pairs of the old position and whether it is the tangent.
    groups = [
        (range(1 + op.carries), active.carried),
        (range(1 + op.carries, op.first_captured), active.sliced),
        (range(op.first_captured, len(inputs)), active.captured),
    ]
    order = [(k, is_tangent) for pair in groups for is_tangent in (0, 1) for k in pair[is_tangent]]
    operands = [
        or_zeros(tangents[k], inputs[k]) if is_tangent else inputs[k] for k, is_tangent in order
    ]
    wider = replace(
        op, carries=op.carries + len(active.carried), sliced=op.sliced + len(active.sliced)
    )
    parameters = dict(zip(order, loop_parameters(wider, operands), strict=True))
    count = len(inputs)
    given = Dual(
        [parameters[k, 0] for k in range(count)], [parameters.get((k, 1)) for k in range(count)]
    )
    values, derived = push_forward(op.body, given, active.outputs)

    groups = [
        (range(op.carries), [k - 1 for k in active.carried]),
        (range(op.carries, len(values)), active.stacked),
    ]
    order = [(k, is_tangent) for pair in groups for is_tangent in (0, 1) for k in pair[is_tangent]]
    body = Body.returning(
        or_zeros(derived[k], values[k]) if is_tangent else values[k] for k, is_tangent in order
    )
    results = dict(zip(order, compound(replace(wider, body=body), operands), strict=True))
    places = range(len(values))
    return Dual([results[k, 0] for k in places], [results.get((k, 1)) for k in places])


@FORWARD.rule(Switch)
def _switch(op: Switch, node: Node, tangents: Tangents, wanted: Collection[int]) -> Dual:
    active = [k for k, t in enumerate(tangents) if t]
    outputs, count = sorted(wanted), len(node.inputs)
    operands = [*node.inputs, *filter(None, tangents)]
    parameters = parameters_for(operands)
    given = Dual(parameters[:count], scattered(parameters[count:], active, count))
    bodies = []
    for branch in op.branches:
        values, derived = push_forward(branch, given, outputs)
        bodies.append(
            Body.returning([*values, *(or_zeros(derived[k], values[k]) for k in outputs)])
        )
    results, count = compound(op.with_bodies(bodies), operands), len(op.results)
    return Dual(results[:count], scattered(results[count:], outputs, count))


@FORWARD.rule(CustomDerivative)
def _custom(op: CustomDerivative, node: Node, tangents: Tangents, wanted: Collection[int]) -> Dual:
    require_only_arguments(op, node, tangents)
    if op.is_reverse:
        raise DerivativeError(
            f"{op.name}() has a custom_vjp, which gives no forward derivative{_place(node)}. Use "
            "grad, vjp or jacrev, or define a custom_jvp, which gives both."
        )
    arguments = list(node.inputs)
    for k in op.argument_positions:
        arguments[k] = or_zeros(tangents[k], arguments[k])
    derived = op.rule(arguments)
    return Dual(
        node.inputs[: len(derived)], [t if k in wanted else None for k, t in enumerate(derived)]
    )


@FORWARD.rule(Communication)
def _communication(
    op: Communication, node: Node, tangents: Tangents, wanted: Collection[int]
) -> Dual:
    linear = Linearized(op, node)
    if not linear.has_derivative:
        return Dual(linear.values, scattered(tangents[:1], [0], len(linear.values)))
    return Dual(*linear.forward(tangents))


@FORWARD.rule(Call)
def through_call(op: Call, node: Node, tangents: Tangents, wanted: Collection[int]) -> Dual:
    """A library function has its own derivative rule. A user's code has none, which is an error."""
    if isinstance(op.callee, LibraryFunction):
        results = results_of(node)
        return Dual(results, op.callee.tangents(node.inputs, results, tangents))
    raise DerivativeError(
        f"cannot differentiate {op.callee.name}, {op.callee.description}{_place(node)}. Call it in "
        "a function that has an actx.custom_jvp or actx.custom_vjp, or pass its arguments through "
        "actx.stop_gradient."
    )


def require_only_arguments(op: CustomDerivative, node: Node, tangents: Tangents) -> None:
    """Raise if a value that the function closes over has a tangent, which its rule cannot use."""
    if any(tangents[op.argument_positions.stop :][: op.closed_over]):
        raise DerivativeError(
            f"{op.name}() has a custom derivative for its arguments, but it also uses a value that "
            f"is being differentiated{_place(node)}. Pass that as an argument."
        )


def _place(node: Node) -> str:
    return f", at {node.origin}" if node.origin else ""
