"""Takes a graph without regard to the bodies in it, and gives its nests and calls in order.

It runs fusion, copy elision, tiling and donation. Fusion stores more readily what will stay within
tiles, and only tiling can tell what does. So fusion first hopes for the best, and then tries again
if some of that had to go through memory.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import NamedTuple

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Graph, Loop, Node
from arrayctx.graph.build.calls import known_count, results_of
from arrayctx.graph.primitives import Compound
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, Load, load
from arrayctx.loopir.kernel import Invocation, Nest
from arrayctx.schedule.bodies import Region
from arrayctx.schedule.copy_elision import elide_copies
from arrayctx.schedule.donation import NestOrCall, donate_buffers
from arrayctx.schedule.effort import ALWAYS_TUNED, fewest_iterations
from arrayctx.schedule.fusion import fuse
from arrayctx.schedule.in_place import overwritten_inputs, prepare_updates
from arrayctx.schedule.memory import order_for_low_peak
from arrayctx.schedule.nests import nest_of
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.reasons import Reason
from arrayctx.schedule.scatter_chains import join_scatters
from arrayctx.schedule.storage import Buffers, storage_of, with_stored_operands
from arrayctx.schedule.struct_of_arrays import as_struct_of_arrays
from arrayctx.schedule.tile_groups import TileGroup
from arrayctx.schedule.tiling import Work, is_worth_a_tile, tile

#: In place of the buffer of a count that is known.
UNUSED = Buffer(0, INT64, "value")


class Ordered(NamedTuple):
    work: list[Work]
    results: list[Buffer]
    #: The buffers that came from outside.
    fixed: set[Buffer]
    operations: int


def in_order(region: Region, options: ScheduleOptions) -> Ordered:
    """The work that computes the outputs of *region*."""
    given, donated, rows = region.given, region.homes, region.rows
    graph = join_scatters(Graph.of(*region.outputs))
    graph = prepare_updates(
        graph, [x for x, at in given.items() if at in donated], options.any_size
    )
    if any(node.op.has_several_results for node in graph.nodes):
        graph = graph.map_nodes(with_stored_operands)
    graph = Graph.of(*map(storage_of, graph.outputs))
    operations = sum(bool(node.inputs) for node in graph.nodes)
    if max((node.size for node in graph.nodes), default=0) < fewest_iterations(operations):
        options = replace(options, cache_bytes=0)  # Tiles take more code too.
    fixed = {*given.values(), *donated, *(buffer for buffer, _ in rows)}

    def plan_body(body: Region) -> tuple[list[Nest], list[Buffer]]:
        work, results, *_ = in_order(body, replace(options, cache_bytes=0, uncached_penalty=1))
        return [each for each in work if isinstance(each, Nest)], results

    def attempt(in_tiles: Container[Node]) -> tuple[list[Work], list[Buffer], Buffers]:
        groups = fuse(graph, options, in_tiles)
        buffers = Buffers({write.node: write.reason for each in groups for write in each.writes})
        buffers.update(given)
        results = [buffers[node] for node in graph.outputs]
        nests: list[NestOrCall] = [
            _invocation(g.call, buffers) if g.call else nest_of(g, buffers) for g in groups
        ]
        if rows:
            places = dict(zip(results[-len(rows) :], rows, strict=True))
            nests, results = [_in_rows(each, places) for each in nests], results[: -len(rows)]
        nests = order_for_low_peak(nests, {*fixed, *results})
        nests, results = elide_copies(nests, fixed, donated, results)
        if options.unstacks_components:
            nests, planar = as_struct_of_arrays(nests, {*fixed, *results})
            buffers.update({x: planar[at] for x, at in buffers.items() if at in planar})
        return tile(nests, {*fixed, *results}, options, plan_body), results, buffers

    is_small = operations <= ALWAYS_TUNED
    hoped = {x for x in graph.nodes if is_small and is_worth_a_tile(x.nbytes, options)}
    work, results, buffers = attempt(hoped)
    scratch = {buffer for each in work if isinstance(each, TileGroup) for buffer in each.scratch}
    if any(
        x in hoped and b.reason == Reason.REUSE and b not in scratch for x, b in buffers.items()
    ):
        work, results, _ = attempt({x for x, buffer in buffers.items() if buffer in scratch})
    return Ordered(*donate_buffers(work, fixed, donated, results), fixed, operations)


def _invocation(node: Node, buffers: Mapping[Node, Buffer]) -> Invocation:
    assert isinstance(node.op, Compound)
    results = [buffers[each] for each in results_of(node)]
    operands = [buffers[each] for each in node.inputs]
    for k, position in overwritten_inputs(node.op).items():
        operands[position] = results[k]
    if isinstance(node.op, Loop) and known_count(node) is not None:
        operands[0] = UNUSED
    return Invocation(node.op, tuple(operands), tuple(results), (node,))


def _in_rows(step: NestOrCall, places: Mapping[Buffer, tuple[Buffer, Expr]]) -> NestOrCall:
    """*step*, writing some of its buffers as rows of larger ones."""
    if isinstance(step, Invocation) or step.written.isdisjoint(places):
        return step
    moved = {}
    for each in step.assignments:
        if isinstance(op := each.target.op, Load) and op.buffer in places:
            whole, start = places[op.buffer]
            moved[each.target] = load(whole, ix.affine([(start, 1), (each.target.args[0], 1)]))
    return step.substituted(moved)
