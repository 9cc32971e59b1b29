"""Dead code elimination across loops and branches: drops unused carries and results.

A carry that the body only passes on becomes a captured value, which is never copied::

    loop(a, b, c) {return f(a, b), b, g(c)}[0]
    # becomes
    loop(a; b) {return f(a, b)}[0]
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from arrayctx.graph import Graph, Loop, Node, Result, Switch
from arrayctx.graph.bodies import Body, parameter, position_of
from arrayctx.graph.build.calls import compound
from arrayctx.graph.primitives import ControlFlow
from arrayctx.graph.provenance import attributed_to


class _Pruned(NamedTuple):
    """A loop or branch without its unused inputs and results."""

    op: ControlFlow
    #: The old positions of its inputs and of its results.
    inputs: list[int]
    results: list[int]


def prune(graph: Graph) -> Graph:
    """*graph* without the unused inputs and results of its loops and branches."""
    if not graph.has_bodies:
        return graph
    graph = graph.map_nodes(_passed_through)
    live, pruned = set(graph.outputs), {}
    wanted: defaultdict[Node, set[int]] = defaultdict(set)
    for node in (each for each in reversed(graph.nodes) if each in live):
        if isinstance(node.op, Result):
            wanted[node.inputs[0]].add(node.op.position)
        if isinstance(node.op, Loop | Switch):
            pruned[node] = _pruned(node.op, wanted[node] | ({0} if node.op.has_effects else set()))
            live.update(node.inputs[k] for k in pruned[node].inputs)
        else:
            live.update(node.inputs)

    new: dict[Node, Node] = {}
    results: dict[Node, dict[int, Node]] = {}
    for node in (each for each in graph.nodes if each in live):
        if node in pruned:
            op, inputs, kept = pruned[node]
            with attributed_to(node.origin):
                made = compound(op, [new[node.inputs[k]] for k in inputs])
            results[node] = dict(zip(kept, made, strict=True))
        elif isinstance(node.op, Result) and node.inputs[0] in results:
            new[node] = results[node.inputs[0]][node.op.position].with_spec(node.spec)
        else:
            new[node] = node.with_inputs([new[x] for x in node.inputs])
    return Graph({name: new[node] for name, node in graph.items()})


def _passed_through(node: Node) -> Node | None:
    """If every body returns a parameter unchanged as this result, the input that it stands for."""
    if not (isinstance(node.op, Result) and isinstance(op := node.inputs[0].op, Loop | Switch)):
        return None
    k = node.op.position
    position, *others = {position_of(body.outputs[k]) for body in op.bodies}
    if position is None or others or (isinstance(op, Loop) and not _is_constant_carry(op, k)):
        return None
    source = node.inputs[0].inputs[position]
    return source.with_spec(source.spec._replace(weak=node.spec.weak))


def _is_constant_carry(op: Loop, k: int) -> bool:
    """Whether the body returns carry number *k* unchanged. The flag must stay a carry anyway."""
    return k < op.carries and k != op.flag and position_of(op.body.outputs[k]) == 1 + k


def _pruned(op: ControlFlow, wanted: Collection[int]) -> _Pruned:
    if isinstance(op, Loop):
        return _pruned_loop(op, wanted)
    assert isinstance(op, Switch)
    results = sorted(wanted)
    bodies = [_part(body, results) for body in op.branches]
    used = {at for body in bodies for at in body.parameters.values()}
    inputs = sorted(used | {0} | ({1} if op.has_effects else set()))
    return _Pruned(op.with_bodies([_renumbered(x, inputs) for x in bodies]), inputs, results)


def _pruned_loop(op: Loop, wanted: Collection[int]) -> _Pruned:
    """Keep the *wanted* results, and every carry that they depend on, even indirectly."""
    needed = {*wanted, *([] if op.flag is None else [op.flag])}
    carried = {1 + k for k in range(op.carries) if k in needed or not _is_constant_carry(op, k)}
    while True:
        results = sorted(needed)
        body = _part(op.body, results)
        used = set(body.parameters.values())
        needed.update(at - 1 for at in used & carried)
        if len(needed) == len(results):
            break
    carries = [1 + k for k in results if k < op.carries]
    sliced = [at for at in sorted(used) if op.carries < at < op.first_captured]
    inputs = [0, *carries, *sliced, *sorted(used - {0, *carries, *sliced})]
    flag = None if op.flag is None else results.index(op.flag)
    body = _renumbered(body, inputs)
    return _Pruned(
        replace(op, body=body, carries=len(carries), sliced=len(sliced), flag=flag), inputs, results
    )


def _part(body: Body, outputs: Sequence[int]) -> Body:
    """The pruned body that computes only the *outputs* at these positions.

    It is remembered, or else each round of a loop's fixed-point search would repeat the whole
    search of each loop nested in it.
    """
    return body.analysis(
        ("pruned", *outputs), lambda: Body(prune(Graph.of(*[body.outputs[k] for k in outputs])))
    )


def _renumbered(body: Body, inputs: Sequence[int]) -> Body:
    """*body* for a loop or branch that keeps only the *inputs* at these positions, in order."""
    new = {old: k for k, old in enumerate(inputs)}
    return Body(
        body.substitute({x: parameter(new[at], x.spec) for x, at in body.parameters.items()})
    )
