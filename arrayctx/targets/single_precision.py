"""Runs single-precision programs on a device that has no double precision.

Such a program still has some ``float64`` in it: a Python number arrives as one, and ``linspace``
computes in it. Where that depends on no array, the host computes it before each launch.

Before: ``device(u, dt) = u * float32(dt)``.
After: ``device(u, h) = u * h``, with ``h = float32(dt)`` from the host.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from arrayctx.core.dtypes import FLOAT64, real_dtype
from arrayctx.graph import Graph, Input, Node
from arrayctx.targets.base import Argument, B, Executable, Target, read_argument
from arrayctx.targets.interpreter import Interpreter
from arrayctx.targets.report import ProgramPlan


def is_double(node: Node) -> bool:
    """Whether *node* is ``float64`` or ``complex128``."""
    return real_dtype(node.dtype) == FLOAT64


def first_double_on_device(graph: Graph) -> Node | None:
    """The first double-precision node that the host cannot take over from the device, if any."""
    on_host: set[Node] = set()
    for node in graph.nodes:
        if isinstance(node.op, Input):
            if node.op.by_value or _is_double_scalar(node):
                on_host.add(node)
        elif on_host.issuperset(node.inputs) and not node.op.has_several_results:
            on_host.add(node)
    read = [x for node in graph.nodes if node not in on_host for x in (node, *node.inputs)]
    read += [x for node in graph.nodes for body in node.op.bodies for x in body.all_nodes]
    return next(filter(is_double, [*read, *(x for x in graph.outputs if x.shape)]), None)


class DoublesOnHost(Executable[B]):
    """Interprets the double-precision nodes of *graph*, and has *build* compile the rest."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Node],
        target: Target[B],
        build: Callable[[Graph, Sequence[Node]], Executable[B]],
    ) -> None:
        narrowed = [x for x in graph.nodes if not is_double(x) and any(map(is_double, x.inputs))]
        fed = {
            node: Node(Input(f"host{k}", _goes_by_value(node)), (), node.spec)
            for k, node in enumerate(dict.fromkeys([*narrowed, *filter(is_double, graph.outputs)]))
        }
        self._target, self._host = target, Graph.of(*fed)
        self._needed = {node: k for k, node in enumerate(inputs) if node in self._host.nodes}
        rest = graph.substitute(fed)
        self._rest = build(rest, [*inputs, *fed.values()])
        # A plan names nodes by their positions in the graph that the target was given.
        counterparts = Graph.of(*graph.all_nodes).substitute(fed).outputs
        positions = {node: k for k, node in enumerate(counterparts)}
        self._positions = [positions[node] for node in rest.all_nodes]

    def __call__(self, arguments: Sequence[Argument[B]]) -> Sequence[B]:
        known = {x: read_argument(self._target, x, arguments[k]) for x, k in self._needed.items()}
        values = zip(self._host.outputs, Interpreter().run(self._host, known), strict=True)
        fed: list[Argument[B]] = [
            x.flat[0] if _goes_by_value(node) else self._target.upload(x) for node, x in values
        ]
        return self._rest([*arguments, *fed])

    def plan(self) -> ProgramPlan:
        plan = self._rest.plan()
        kernels = [
            replace(each, nodes=tuple(self._positions[k] for k in each.nodes))
            for each in plan.kernels
        ]
        return replace(plan, kernels=tuple(kernels))


def _is_double_scalar(node: Node) -> bool:
    return not node.shape and is_double(node)


def _goes_by_value(node: Node) -> bool:
    return not node.shape and not is_double(node)
