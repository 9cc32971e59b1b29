"""Custom derivative rules, ``stop_gradient`` and ``checkpoint``, while a derivative is taken.

A rule usually calls its own function. To end that recursion, the rule is traced for one order of
derivative less than its caller. At order zero the function runs without its rule.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from arrayctx.control.tree_types import TreeType, describe
from arrayctx.core.errors import DerivativeError
from arrayctx.functional.prefixes import expand_prefix
from arrayctx.functional.tracing import DIFFERENTIATING, Tree, Unknowns, trace
from arrayctx.graph import Graph, Node, Pointwise, build
from arrayctx.graph.bodies import Body, parameter
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.calls import compound
from arrayctx.graph.crossing import first_baton
from arrayctx.graph.inference import make_node
from arrayctx.graph.primitives import CustomDerivative, StopGradient
from arrayctx.lazy import tracing
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.tracing import Effects
from arrayctx.transforms.basics import cut, downstream, is_inexact, strong, zeros

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext


def stop_gradient(actx: LazyArrayContext, tree: object) -> object:
    def stopped(leaf: object) -> object:
        if not (isinstance(leaf, LazyArray) and is_inexact(leaf) and leaf.node.trace):
            return leaf
        result = actx._deferred(make_node(StopGradient(), [leaf.node]).with_spec(leaf.spec))
        # Without a derivative it is the array itself, which a write would reach.
        return result if actx._semantics is None else actx._semantics.protect(result)

    kind = TreeType(tree, "x")
    return kind.build(map(stopped, kind.first))


def checkpoint(actx: LazyArrayContext, call: Callable[[], object]) -> object:
    """Make *call* a switch of one branch, whose reverse derivative recomputes its values."""
    return actx._control._branch("checkpoint", np.int64(0), {"f": call}, ())


def with_jvp(
    actx: LazyArrayContext,
    name: str,
    rule: Callable[[object, object], object],
    args: Sequence[object],
) -> object:
    """The value that ``rule(args, tangents)`` gives, with its tangent for a derivative."""

    def apply(arguments: Tree, nodes: Sequence[Node], unknowns: Unknowns) -> _Applied:
        tangents = [t if is_inexact(t) else zeros(t) for t in unknowns.like(nodes)]
        value, tangent = _pair(
            name, "jvp", rule(_read_only(actx, arguments, nodes), arguments.build(tangents))
        )
        result = Tree(actx, value, "result")
        return result, _derivatives(actx, result, value, tangent, name)

    return _with_rule(actx, name, False, apply, args)


def with_vjp(
    actx: LazyArrayContext,
    name: str,
    forward: Callable[[Sequence[object]], object],
    backward: Callable[[object, object], object],
    args: Sequence[object],
) -> object:
    """The value that ``forward(args)`` gives, with ``backward(residuals, cotangent)``."""

    def apply(arguments: Tree, nodes: Sequence[Node], unknowns: Unknowns) -> _Applied:
        own = _read_only(actx, arguments, nodes)
        assert isinstance(own, tuple)
        value, residuals = _pair(name, "fwd", forward(own))
        result = Tree(actx, value, "result")
        cotangent = result.build(unknowns.like(result.nodes))
        found, batons = _backward(lambda: backward(residuals, cotangent), unknowns)
        if not (isinstance(found, tuple | list) and len(found) == len(own)):
            raise DerivativeError(
                f"the bwd rule of {name}() must return a tuple with a cotangent for each of its "
                f"{len(own)} arguments, not {describe(found)}"
            )
        return result, [*_derivatives(actx, Tree(actx, own, "args"), own, found, name), *batons]

    return _with_rule(actx, name, True, apply, args)


def _backward(run: Callable[[], object], unknowns: Unknowns) -> tuple[object, list[Node]]:
    """Run a backward rule. Return its result, and the baton's cotangent if there is one.

    If either rule communicates, the baton is one more argument and value of the function, and the
    backward rule's messages follow its cotangent.
    """
    assert tracing.current.effects is not None
    messages = tracing.current.effects.messages
    assert messages is not None
    forward, (given,) = messages.token(), unknowns.like([first_baton()])
    messages.advance(start := pointwise("add", given, forward))
    found, last = run(), messages.token()
    if forward is messages.first and last is start:
        messages.first = messages.last = None
        del unknowns[given]
        return found, []
    messages.advance(forward)
    return found, [last]


def _read_only(actx: LazyArrayContext, arguments: Tree, nodes: Sequence[Node]) -> object:
    """The arguments for a rule. They are read-only, since no write would reach the caller."""
    arrays = list(map(actx._deferred, nodes))
    if actx._semantics is not None:
        for each in arrays:
            actx._semantics.protect(each)
    return arguments.type.build(arrays)


#: A function's value, and what its rule gives for unknown tangents or cotangents.
_Applied = tuple[Tree, list[Node]]


class _UnorderedEffects(Effects):
    """Effects that do not wait for each other, since a rule's two halves run at different times."""

    def token(self) -> Node:
        super().token()
        assert self.first is not None
        return self.first

    def advance(self, token: Node) -> None:
        assert self.last is not None
        self.last = pointwise("logical_or", self.last, token)


def _with_rule(
    actx: LazyArrayContext,
    name: str,
    is_reverse: bool,
    apply: Callable[[Tree, Sequence[Node], Unknowns], _Applied],
    args: Sequence[object],
) -> object:
    """Trace a rule with *apply*, and return the value with a ``CustomDerivative`` marker on it.

    The marker's body is the part of the rule that depends on the unknown tangents or cotangents.
    The rest is computed with the value, and passed to the marker as further inputs.
    """
    arguments, asked = Tree(actx, tuple(args), "args"), Unknowns()
    applied: list[_Applied] = []

    def call(placeholders: list[Node]) -> object:
        applied.append(apply(arguments, placeholders, asked))
        return [actx._deferred(x) for x in (*applied[0][0].nodes, *applied[0][1])]

    given = [
        (path, x, x.spec) for path, x in zip(arguments.type.paths, arguments.nodes, strict=True)
    ]
    traced = trace(
        actx,
        name,
        DIFFERENTIATING,
        call,
        given,
        derivatives=-1,
        effects=_UnorderedEffects,
        unknowns=asked,
        may_communicate=is_reverse,
    )
    result, unknowns = applied[0][0], list(asked.values())
    outputs = list(traced.body(traced.arguments))
    linear = downstream(unknowns, outputs, set(traced.arguments) - set(unknowns))
    late = build.constant(np.False_)
    if traced.has_effects:
        outputs[-1], late = _split_tokens(outputs[-1], linear)
    nodes, count = traced.finish(actx, outputs), len(result.nodes)
    values, derived, operands = nodes[:count], nodes[count:], list(arguments.nodes)
    if traced.baton is not None:
        values.append(outputs[traced.baton[1]])
        operands.append(traced.arguments[traced.baton[0]])
    # A value may share a loop with its tangent.
    values = list(Graph.of(*values).substitute({x: zeros(x) for x in unknowns}).outputs)
    if late.inputs:  # This ties the late effects to the derivative.
        derived = [build.where(late, zeros(x), x) for x in derived]
    linear = downstream(unknowns, derived, set(traced.arguments) - set(unknowns))
    used = [
        x
        for x in traced.arguments[len(given) :]
        if x.trace and is_inexact(x) and x not in linear and x not in operands[len(given) :]
    ]
    inputs = [*values, *operands, *used]
    places = {x: k for k, x in enumerate(unknowns, 0 if is_reverse else count)}
    places |= {x: k for k, x in enumerate(cut(derived, linear), len(inputs))}
    inputs += list(places)[len(unknowns) :]
    rule = Body(Graph.of(*derived).substitute({x: parameter(k, x.spec) for x, k in places.items()}))
    specs = tuple(x.spec for x in values)
    op = CustomDerivative(name, rule, is_reverse, specs, len(operands), len(used))
    results = compound(op, inputs)
    if traced.baton is not None:
        tracing.pass_baton(results[count])
    return result.build(results[:count])


def _split_tokens(joined: Node, linear: dict[Node, None]) -> tuple[Node, Node]:
    """The token for the effects that need no tangent, and that for the others."""
    groups: tuple[list[Node], list[Node]] = [], [build.constant(np.False_)]
    while isinstance(joined.op, Pointwise):
        joined, token = joined.inputs
        groups[token in linear].append(token)
    early, late = (
        functools.reduce(functools.partial(pointwise, "logical_or"), x)
        for x in ([joined, *groups[0]], groups[1])
    )
    return early, late


def _pair(name: str, rule: str, result: object) -> tuple[object, object]:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise DerivativeError(
            f"the {rule} rule of {name}() must return a pair, not {describe(result)}"
        )
    return result[0], result[1]


def _derivatives(
    actx: LazyArrayContext, like: Tree, tree: object, given: object, name: str
) -> list[Node]:
    """The tangents or cotangents that a rule has *given* for *tree*. None stands for zeros."""

    def fail(problem: str) -> DerivativeError:
        return DerivativeError(f"what the rule of {name}() returns {problem}")

    found = []
    entries = expand_prefix(given, tree, like.root, fail)
    for entry, path, own in zip(entries, like.type.paths, like.nodes, strict=True):
        if entry is None or not is_inexact(own):
            found.append(zeros(own))
            continue
        node = next(iter(Tree(actx, entry, path).nodes), None)
        loses_parts = node is not None and node.dtype.kind == "c" and own.dtype.kind == "f"
        if node is None or node.shape != own.shape or loses_parts:
            raise fail(f"has {describe(entry)} for {path}, which is {own.spec}")
        found.append(build.cast(strong(node), own.dtype))
    return found
