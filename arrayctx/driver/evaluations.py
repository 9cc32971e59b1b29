"""Remembers the programs for deferred graphs, so that a Python loop rewrites each only once.

Such a loop evaluates graphs that differ only in their data and their floating-point numbers. The
library's own rules look at neither, so with those alone the rewritten graph would be the same.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence

from arrayctx.driver.pipeline import AnyPipeline, Program, value_of
from arrayctx.graph import Constant, Graph, Node
from arrayctx.rewrite import Pass, RuleSet
from arrayctx.util.caching import LRUCache

#: For a larger graph, the key would be much to keep.
MAX_NODES = 5000


def varies(node: Node) -> bool:
    """Whether a leaf is an argument. An expression may well come again with another step size."""
    return node.op.is_external or (isinstance(node.op, Constant) and node.dtype.kind in "fc")


class Evaluations:
    """One context's programs, each with the positions of its arguments among a graph's leaves."""

    def __init__(self, pipeline: AnyPipeline) -> None:
        self._pipeline = pipeline
        self._known: LRUCache[Hashable, tuple[Program[object], list[int]]] = LRUCache(256)
        self._rules: list[object] = []
        self._applies = False

    def run(
        self, graph: Graph, passes: Mapping[str, Pass], compile: Callable[[], Program[object]]
    ) -> Sequence[object]:
        """Start the program that *compile* makes of *graph* with these *passes*."""
        if len(graph.nodes) > MAX_NODES or graph.has_bodies or not self._suits(passes):
            return compile()(())
        key, leaves = _structure(graph)
        if (known := self._known.find(key)) is not None:
            nodes, target = list(leaves.values()), self._pipeline.target
            return known[0]([value_of(nodes[k], target) for k in known[1]])
        program = compile()
        positions = {value: position for position, value in enumerate(leaves)}
        places = [positions.get(_value(node), -1) for node in program.bound]
        if not program.has_checks and -1 not in places:  # A fault names this graph's lines.
            self._known[key] = program.unbound(), places
        return program(())

    def _suits(self, passes: Mapping[str, Pass]) -> bool:
        enabled = [each for each in passes.values() if each.enabled]
        sets = [each for each in enabled if type(each) is RuleSet]
        if (rules := [*enabled, *(rule for each in sets for rule in each)]) != self._rules:
            self._known, self._rules = LRUCache(self._known.capacity), rules
            modules = [getattr(rule.rewrite, "__module__", "") for each in sets for rule in each]
            modules += [type(each).__module__ for each in enabled]
            self._applies = all(str(name).startswith("arrayctx.") for name in modules)
        return self._applies


def _value(node: Node) -> Hashable:
    return node.op, node.shape, node.dtype


def _structure(graph: Graph) -> tuple[Hashable, dict[Hashable, Node]]:
    """What is equal for graphs that differ only in the leaves that vary, and those leaves."""
    numbers: dict[Node, int] = {}
    leaves: dict[Hashable, Node] = {}
    lines: list[tuple[object, ...]] = []
    for node in graph.nodes:
        numbers[node] = len(lines)
        if node.inputs or not varies(node):
            lines.append((node.op, node.spec, *[numbers[x] for x in node.inputs]))
        else:
            lines.append((type(node.op), node.spec, numbers[leaves.setdefault(_value(node), node)]))
    return (*lines, *[numbers[node] for node in graph.outputs]), leaves
