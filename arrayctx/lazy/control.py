"""Loops, branches and host calls on the lazy contexts: each body is traced into a nested graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np

from arrayctx.control.flow import EagerControlFlow, LoopCall
from arrayctx.control.host import TOKEN, HostFunction
from arrayctx.control.tree_types import TreeType
from arrayctx.core.dtypes import INT64, Scalar
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Loop, Node, Switch, build
from arrayctx.graph.bodies import Body
from arrayctx.graph.build.calls import ENDLESS, compound
from arrayctx.graph.crossing import BATON
from arrayctx.graph.primitives import TRIAL, Call, Compound
from arrayctx.graph.provenance import attributed_to, caller
from arrayctx.graph.scopes import Scope
from arrayctx.lazy import tracing
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.lost_updates import Updates, recording_updates
from arrayctx.lazy.numbers import KnownNumber
from arrayctx.lazy.python_arithmetic import weak
from arrayctx.lazy.side_effects import warning_of_side_effects
from arrayctx.lazy.tracing import Effects

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

R = TypeVar("R")

_INDEX = ArraySpec((), INT64, weak=True)


class _Tracing(NamedTuple):
    """The state of a body while its function is traced."""

    scope: Scope
    effects: Effects
    messages: Effects
    updates: Updates

    def close(
        self,
        placeholders: Sequence[Node | None],
        outputs: Sequence[Node],
        captured: dict[Node, int],
        has_effects: bool,
    ) -> Body:
        """The finished body. With *has_effects*, its parameter 1 and its output 0 are tokens."""
        if has_effects:
            outputs = [self.effects.token(), *outputs]
            placeholders = [placeholders[0], self.effects.first, *placeholders[1:]]
        self.updates.warn_of_unused(Graph.of(*outputs))
        return self.scope.close(placeholders, outputs, captured)


class _Iteration(NamedTuple):
    """A loop's traced body, and what the loop's node needs to know of it."""

    body: Body
    captured: list[Node]
    has_effects: bool
    #: Whether it communicates. The baton is then its last carry.
    communicates: bool
    stacked: TreeType


class TracedControlFlow(EagerControlFlow):
    """Records a ``Loop``, ``Switch`` or ``Call`` node, in place of running the Python code."""

    _actx: LazyArrayContext

    def _body(self, name: str, parameter: str, f: Callable[..., R]) -> Callable[..., R]:
        return warning_of_side_effects(super()._body(name, parameter, f))

    def _loop(self, call: LoopCall) -> tuple[object, object]:
        carry, sliced = call.carry, call.sliced or TreeType(None, "")
        length = call.count if type(call.count) is int else None
        with attributed_to(caller()):
            while (iteration := self._trace_iteration(call, sliced, length)) is None:
                pass  # The types of the carry have widened.
            if length == 0:
                empty = [build.full((0, *x.shape), 0, x.dtype) for x in iteration.stacked.specs]
                return carry.build(carry.first), self._tree(iteration.stacked, empty)
            count = node_of(ENDLESS if call.count is None else call.count, ArraySpec((), INT64))
            initial = list(map(node_of, carry.first, carry.specs))
            if call.test:
                initial.append(node_of(call.test(self._tree(carry, initial)), TOKEN))
            flag = iteration.has_effects + len(initial) - 1 if call.test else None
            baton = len(initial) if iteration.communicates else None
            if iteration.communicates:
                initial.append(tracing.baton(f"this {call.name}"))
            carries = iteration.has_effects + len(initial)
            op = Loop(
                iteration.body,
                carries,
                len(sliced.specs),
                length,
                call.reverse,
                flag,
                call.checkpoints,
                has_effects=iteration.has_effects,
            )
            rows = map(node_of, sliced.first, sliced.specs)
            results = self._run(op, [count, *initial, *rows, *iteration.captured], baton)
        return carry.build(results[: len(carry.specs)]), iteration.stacked.build(
            results[len(initial) :]
        )

    def _trace_iteration(
        self, call: LoopCall, sliced: TreeType, length: int | None
    ) -> _Iteration | None:
        """Trace the body. None if that has widened the carry's types, so it must be traced again.

        The condition of a ``while_loop`` is computed at the end of the body, so that the two can
        fuse.
        """
        carry, specs = call.carry, list(call.carry.specs)
        with self._tracing(call.name) as run:
            if length == 0:
                run.scope.trace.activity = TRIAL
            placeholder = run.scope.placeholder
            counter = placeholder("the loop's index", _INDEX, (0, (length or ENDLESS // 2) - 1))
            old = list(map(placeholder, carry.paths, specs))
            rows = list(map(placeholder, sliced.paths, [spec.row() for spec in sliced.specs]))
            index = cast(int, self._actx._deferred(counter))
            state, y = call.step(index, self._tree(carry, old), self._tree(sliced, rows))
            values = self._admit(carry, state)
            if carry.specs != specs:
                return None
            new = list(map(node_of, values, specs))
            flags = [node_of(call.test(self._tree(carry, new)), TOKEN)] if call.test else []
            stacked = self._own(y, "y")
            ys = list(map(node_of, stacked.first, map(_strong, stacked.specs)))
            captured: dict[Node, int] = {}
            has_effects, last = run.effects.last is not None, run.messages.last
            taken, passed = ([], []) if last is None else ([run.messages.first], [last])
            placeholders = [counter, *old, *[None] * len(flags), *taken, *rows]
            body = run.close(placeholders, [*new, *flags, *passed, *ys], captured, has_effects)
        return _Iteration(body, list(captured), has_effects, last is not None, stacked)

    def _branch(
        self,
        name: str,
        index: object,
        branches: dict[str, Callable[..., object]],
        operands: Sequence[object],
    ) -> object:
        message = (
            f"{name}: the branches must agree in shapes, dtypes and structure, but {{path}} is "
            f"{{old}} from {next(iter(branches))} and {{new}} from {{source}}"
        )
        kind: TreeType | None = None
        runs: list[tuple[_Tracing, list[Node]]] = []
        with attributed_to(caller()):
            for source, branch in branches.items():
                with self._tracing(name) as run:
                    result = branch(*operands)
                    kind = kind or TreeType(result, "result", message)
                    runs.append((run, list(map(as_node, self._admit(kind, result, source)))))
            assert kind is not None
            captured: dict[Node, int] = {}
            has_effects = any(run.effects.last is not None for run, _ in runs)
            batons = int(any(run.messages.last is not None for run, _ in runs))
            bodies = []
            for run, nodes in runs:
                with run.scope.trace.resumed():
                    outputs = list(map(_converted, nodes, kind.specs))
                    outputs += [run.messages.token() for _ in range(batons)]
                    placeholders = [None, *[run.messages.first] * batons]
                    bodies.append(run.close(placeholders, outputs, captured, has_effects))
            chosen = node_of(index, ArraySpec((), INT64))
            if name == "switch":
                chosen = build.pointwise(
                    "minimum", build.pointwise("maximum", chosen, 0), len(runs) - 1
                )
            op = Switch(tuple(bodies), has_effects=has_effects)
            taken = [tracing.baton(f"this {name}") for _ in range(batons)]
            count = len(kind.specs)
            results = self._run(op, [chosen, *taken, *captured], count if batons else None)
            return kind.build(results[:count])

    def _call(self, function: HostFunction, values: Sequence[object]) -> Sequence[object]:
        if tracing.current.effects is None:
            return super()._call(function, values)
        with attributed_to(caller()):
            on_device = [x if not isinstance(x, np.ndarray) else build.from_host(x) for x in values]
            on_device = [self._actx._thaw(x) if isinstance(x, LazyArray) else x for x in on_device]
            nodes = list(map(node_of, on_device, map(_strong, function.operands[1:])))
            return self._run(Call(function), nodes)

    def _as_integer(self, value: object) -> int:
        array = cast(LazyArray, value)
        if array.spec.weak and array.dtype == INT64:
            return cast(int, array)
        node = array.node
        if not np.can_cast(node.dtype, INT64):  # A huge index must not turn negative.
            node = build.pointwise("minimum", node, np.iinfo(np.int64).max)
        return cast(int, self._actx._deferred(weak(build.cast(node, INT64))))

    @contextmanager
    def _tracing(self, name: str) -> Iterator[_Tracing]:
        # Constant folding will compute what is known, but only in a compiled function.
        keeps_known = tracing.current.is_compiling
        with tracing.nested(name) as trace:
            trace.is_body = True
            scope = Scope(trace, keeps_known)
            messages = Effects(lambda: scope.placeholder("a message", BATON))
            effects = Effects(lambda: scope.placeholder("an effect", TOKEN), messages)
            with scope.entered(), effects.recording(), recording_updates() as updates:
                yield _Tracing(scope, effects, messages, updates)

    def _run(self, op: Compound, inputs: list[Node], baton: int | None = None) -> list[LazyArray]:
        """Make the node of *op*, and return its results. This passes the token in and takes it out.

        *baton* is the baton's position among the results. Outside a trace, effects and
        communications happen at once.
        """
        actx, effects = self._actx, tracing.current.effects
        if op.token is not None:
            token = build.constant(np.False_) if effects is None else effects.token()
            inputs.insert(op.token, token)
        nodes, tokens = list(compound(op, inputs)), int(op.token is not None)
        if baton is not None and not tracing.pass_baton(nodes[tokens + baton]):
            nodes = actx._communicated(nodes, nodes[tokens + baton])
        arrays = list(map(actx._deferred, nodes[tokens:]))
        if tokens and effects is None:
            actx._ready([actx._deferred(nodes[0]), *arrays])
        elif tokens and effects is not None:
            effects.advance(nodes[0])
        return arrays

    def _tree(self, kind: TreeType, nodes: Sequence[Node]) -> object:
        return kind.build(map(self._actx._deferred, nodes))


def node_of(value: object, spec: ArraySpec) -> Node:
    """The node of an array or a number, with the dtype of *spec*."""
    return _converted(as_node(value), spec)


def as_node(value: object) -> Node:
    """The node of an array or a number."""
    if isinstance(value, KnownNumber):
        return build.constant(value._number)
    if isinstance(value, LazyArray):
        return value.node
    return build.constant(cast("Node | Scalar", value))


def _converted(node: Node, spec: ArraySpec) -> Node:
    """*node* with the dtype of *spec*, and weak if that is."""
    if (node.dtype, node.spec.weak) == (spec.dtype, spec.weak):
        return node
    return weak(build.cast(node, spec.dtype)) if spec.weak else build.cast(node, spec.dtype)


def _strong(spec: ArraySpec) -> ArraySpec:
    return spec._replace(weak=False)
