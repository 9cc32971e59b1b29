"""The opt-in checks, which rerun a graph on the host to find out what went wrong in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from arrayctx.core.dtypes import HostArray
from arrayctx.core.errors import RewriteError
from arrayctx.driver.faults import MaybeUnverified, verified
from arrayctx.graph import Graph, Input, Node, Primitive, build
from arrayctx.graph.bodies import Body
from arrayctx.graph.primitives import Callee, Result
from arrayctx.graph.printing import operation_name
from arrayctx.graph.provenance import latest_lines
from arrayctx.targets.base import AnyTarget, B, Target, read_argument
from arrayctx.targets.interpreter import Interpreter, Values

#: For evaluated data with a NaN, the description of its source, since the graph is gone by then.
_known_sources: WeakKeyDictionary[Primitive, str] = WeakKeyDictionary()


class _Rerun(Interpreter):
    """An interpreter that skips the host calls that return nothing, so as not to repeat output."""

    def call(self, callee: Callee, operands: Values) -> Values:
        is_needless = callee.has_effects and len(callee.results) == 1
        return operands[:1] if is_needless else super().call(callee, operands)


class Replay:
    """Evaluates graphs with NumPy, for the arguments of one call."""

    def __init__(
        self, target: AnyTarget, inputs: Sequence[Input], values: Sequence[object]
    ) -> None:
        self._target = target
        self._values: Mapping[Primitive, object] = dict(zip(inputs, values, strict=True))

    def run(self, graph: Graph, interpreter: Interpreter | None = None) -> list[HostArray]:
        return (interpreter or _Rerun()).run(graph, self.inputs_of(graph))

    def inputs_of(self, graph: Graph) -> dict[Node, HostArray]:
        inputs = (node for node in graph.nodes if isinstance(node.op, Input))
        return {
            node: read_argument(self._target, node, verified(self._values[node.op]))
            for node in inputs
        }


class PassChecker:
    """Compares the results after each pass with those before it."""

    def __init__(self, graph: Graph, replay: Replay) -> None:
        self._replay, self._results = replay, replay.run(graph)

    def __call__(self, name: str, graph: Graph) -> None:
        before, self._results = self._results, self._replay.run(graph)
        for output, old, new in zip(graph, before, self._results, strict=True):
            if (wrong := np.flatnonzero(~_agrees(old, new))).size:
                raise RewriteError(
                    f"the pass {name} changed {wrong.size} of the {old.size} entries of {output}, "
                    f"the first from {old.flat[wrong[0]]} to {new.flat[wrong[0]]}"
                )


def _agrees(old: HostArray, new: HostArray) -> NDArray[np.bool_]:
    """Which elements are close enough.

    A pass may reorder sums, so only half the digits must agree, relative to the largest element.
    """
    if old.dtype.kind not in "fc":
        return np.asarray(old == new)
    before, after = old.astype(complex), new.astype(complex)
    tolerance = float(np.finfo(old.dtype.name).eps) ** 0.5
    scale = abs(before).max(initial=0, where=np.isfinite(before))
    return np.asarray(np.isclose(after, before, 0, tolerance * scale, equal_nan=True))


def require_no_nans(
    graph: Graph, buffers: Sequence[MaybeUnverified[B]], target: Target[B], replay: Replay
) -> None:
    """Raise an error that names the source, if any output of *graph* in *buffers* has a NaN."""
    for (name, node), buffer in zip(graph.items(), buffers, strict=True):
        if _has_nan(target.download(verified(buffer), node.spec)):
            raise FloatingPointError(f"{name} has a NaN, {_source_of_nan(node, replay)}")


@latest_lines()
def with_nan_on_record(
    node: Node, leaf: Node, buffer: MaybeUnverified[B], target: Target[B]
) -> Node | None:
    """If the evaluated *node* has a NaN, record its source and return a copy of its data *leaf*."""
    if not _has_nan(target.download(verified(buffer), node.spec)):
        return None
    _known_sources[leaf.op] = _source_of_nan(node, Replay(target, (), ()))
    return build.copy(leaf).with_spec(leaf.spec)


def _source_of_nan(node: Node, replay: Replay) -> str:
    """A clause for an error message that says where the NaN in *node* comes from."""
    graph, finder = Graph.of(node), _NanFinder()
    (value,) = replay.run(graph, finder)
    finder.tainted.update(x for x, given in replay.inputs_of(graph).items() if _has_nan(given))
    if not _has_nan(value):
        return "which NumPy does not compute for it: a sum or a function rounds differently there"
    node = finder.source(node)
    if isinstance(node.op, Input):
        return f"which came in with the argument {node.op.name}"
    if node.op in _known_sources:
        return _known_sources[node.op]
    if not node.inputs:
        return f"which was already in a {node.spec} array or number that it uses"
    place = f" at {node.origin}: {node.origin.text}" if node.origin else ""
    return f"which {operation_name(node)} made{place}"


class _NanFinder(_Rerun):
    """An interpreter that records which nodes have a NaN."""

    def __init__(self) -> None:
        self.tainted: set[Node] = set()
        #: For each loop or branch, the first node in its bodies that made a NaN in an output.
        self._made_within: dict[Node, Node | None] = {}
        self._culprit: Node | None = None

    def source(self, node: Node) -> Node:
        """The node at which the NaN in *node* begins."""
        while True:
            if isinstance(node.op, Result):
                node = node.inputs[0]
            if culprit := self._made_within.get(node):
                return culprit
            if not (earlier := [x for x in node.inputs if x in self.tainted]):
                return node
            node = earlier[0]

    def node(self, node: Node, args: Values) -> object:
        value = np.asarray(super().node(node, args))
        self._note((node, *node.inputs), (value, *args))
        return value

    def results(self, node: Node, args: Values) -> Values:
        self._note(node.inputs, args)
        self._culprit = None
        values = super().results(node, args)
        self._made_within[node] = self._culprit
        return values

    def run_body(self, body: Body, arguments: Values) -> Values:
        inner = _NanFinder()
        values = inner.run(body, body.bind(arguments))
        spoilt = [x for x, value in zip(body.outputs, values, strict=True) if _has_nan(value)]
        sources = (x for x in map(inner.source, spoilt) if x not in body.parameters)
        self._culprit = self._culprit or next(sources, None)
        return values

    def _note(self, nodes: Sequence[Node], values: Values) -> None:
        self.tainted.update(x for x, value in zip(nodes, values, strict=True) if _has_nan(value))


def _has_nan(array: HostArray) -> bool:
    return bool(np.any(array != array))
