"""Remembers the programs for deferred graphs, so that a Python loop rewrites each only once.

Such a loop evaluates graphs that differ only in their data and their floating-point numbers. The
library's own rules look at neither, so with those alone the rewritten graph would be the same.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arrayctx.driver.host_evaluation import MAX_BYTES_KEPT, OnHost
from arrayctx.driver.pipeline import AnyPipeline, Program, value_of
from arrayctx.graph import Constant, Graph, Node
from arrayctx.rewrite import Pass, RuleSet
from arrayctx.util.caching import LRUCache

#: A larger graph is not remembered, since its key would take too much memory.
MAX_NODES = 5000


def varies(node: Node) -> bool:
    """Whether a leaf is passed to the program as an argument.

    Floating-point constants are, since an expression often recurs with, say, another step size.
    """
    return node.op.is_external or (isinstance(node.op, Constant) and node.dtype.kind in "fc")


class Hook(NamedTuple):
    """A context's ``transform_dag``.

    Once it has returned *trials* graphs of one structure unchanged, it is skipped for that
    structure.
    """

    function: object
    trials: float


class Walk(NamedTuple):
    """The nodes of a deferred graph, in a form that is cheaper to make than a :class:`Graph`."""

    #: Each comes after its inputs. The inputs of the *known* nodes are left out.
    nodes: Sequence[Node]
    outputs: Sequence[Node]
    #: The data that stands for each node that has been evaluated.
    known: Mapping[Node, Node]


@dataclass
class _Entry:
    program: Program[object]
    #: The positions of its arguments among a graph's leaves.
    places: list[int]
    #: The latest hook, and how many graphs of this structure it has returned unchanged.
    hook: object = None
    left_alone: int = 0


class Evaluations:
    """One context's programs, by the structure of their graphs.

    With *may_stay*, small results that NumPy has computed stay on the host, as :class:`OnHost`.
    """

    def __init__(self, pipeline: AnyPipeline, may_stay: bool) -> None:
        self._pipeline, self._may_stay = pipeline, may_stay
        self._known: LRUCache[Hashable, _Entry] = LRUCache(256)
        self._rules: list[object] = []
        self._applies = False

    def run(
        self,
        graph: Graph,
        passes: Mapping[str, Pass],
        compile: Callable[[], Program[object]],
        left_by: Hook | None,
    ) -> Sequence[object]:
        """Start the program that *compile* makes of *graph* with these *passes*.

        *left_by* is the hook, if it has just returned this graph unchanged.
        """
        if len(graph.nodes) > MAX_NODES or graph.has_bodies or not self._suits(passes):
            return compile()(())
        key, leaves = _structure(Walk(graph.nodes, graph.outputs, {}))
        if (entry := self._known.find(key)) is None:
            program = compile()
            positions = {value: position for position, value in enumerate(leaves)}
            places = [positions.get(_value(node), -1) for node in program.bound]
            # A program cannot be reused if its errors would name this graph's source lines, or if a
            # pass has made new data for it.
            if program.has_checks or -1 in places:
                return program(())
            entry = self._known[key] = _Entry(program.unbound(), places)
        if left_by is not None:
            entry.left_alone = 1 + (entry.left_alone if entry.hook is left_by.function else 0)
            entry.hook = left_by.function
        return self._start(entry, list(leaves.values()))

    def run_again(
        self, walk: Walk, passes: Mapping[str, Pass], hook: Hook
    ) -> Sequence[object] | None:
        """Start the remembered program for *walk*, if there is one and *hook* may be skipped."""
        if len(walk.nodes) > MAX_NODES or not self._suits(passes):
            return None
        key, leaves = _structure(walk)
        entry = self._known.find(key)
        if entry is None or entry.hook is not hook.function or entry.left_alone < hook.trials:
            return None
        return self._start(entry, list(leaves.values()))

    def _start(self, entry: _Entry, leaves: Sequence[Node]) -> Sequence[object]:
        target, arguments = self._pipeline.target, [leaves[k] for k in entry.places]
        if self._may_stay and (results := entry.program.on_host(arguments)) is not None:
            # A view would keep all of its base alive.
            return [
                OnHost(x if x.base is None else x.copy())
                if x.nbytes <= MAX_BYTES_KEPT
                else target.upload(x)
                for x in results
            ]
        return entry.program([value_of(node, target) for node in arguments])

    def _suits(self, passes: Mapping[str, Pass]) -> bool:
        """Whether all passes and rules are the library's own. A change clears the cache."""
        enabled = [each for each in passes.values() if each.enabled]
        sets = [each for each in enabled if type(each) is RuleSet]
        rules: list[object] = [*enabled]
        for each in sets:
            rules += each
        if rules != self._rules:
            self._known, self._rules = LRUCache(self._known.capacity), rules
            modules = [getattr(rule.rewrite, "__module__", "") for each in sets for rule in each]
            modules += [type(each).__module__ for each in enabled]
            self._applies = all(str(name).startswith("arrayctx.") for name in modules)
        return self._applies


def _value(node: Node) -> Hashable:
    return node.op, node.spec.shape, node.spec.dtype


def _structure(walk: Walk) -> tuple[Hashable, dict[Hashable, Node]]:
    """A key that is equal for graphs that differ only in the leaves that vary, and those leaves."""
    numbers: dict[Node, int] = {}
    firsts: dict[Hashable, int] = {}
    leaves: dict[Hashable, Node] = {}
    lines: list[tuple[object, ...]] = []
    for number, each in enumerate(walk.nodes):
        numbers[each], node = number, walk.known.get(each, each)
        if node.inputs or not varies(node):
            lines.append((node.op, node.spec, *map(numbers.__getitem__, node.inputs)))
            continue
        if (first := firsts.setdefault(value := _value(node), number)) == number:
            leaves[value] = node
        lines.append((type(node.op), node.spec, first))
    return (*lines, *map(numbers.__getitem__, walk.outputs)), leaves
