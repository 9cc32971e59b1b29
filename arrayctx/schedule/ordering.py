"""Takes a region, and gives its nests, tile groups and invocations in the order in which they run.

It runs fusion, copy elision, tiling and donation. The bodies of loops and branches stay unplanned.

Fusion and tiling depend on each other: a value is cheaper to store if it stays within tiles, and
only tiling can tell whether it does. So fusion first assumes that every large value will. If one
was stored on that assumption and then had to go through memory, both run a second time.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Graph, Loop, Node
from arrayctx.graph.build.calls import known_count, results_of
from arrayctx.graph.primitives import Compound
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Invocation, Nest, NestOrInvocation, relocation
from arrayctx.schedule.bodies import Region, loop_region
from arrayctx.schedule.copy_elision import elide_copies
from arrayctx.schedule.donation import donate_buffers
from arrayctx.schedule.effort import ALWAYS_TUNED, fewest_iterations
from arrayctx.schedule.fusion import fuse
from arrayctx.schedule.groups import Group
from arrayctx.schedule.in_place import overwritten_inputs, prepare_updates
from arrayctx.schedule.interchange import UntiledBody
from arrayctx.schedule.memory import order_for_low_peak
from arrayctx.schedule.nests import nest_of
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.reasons import Reason
from arrayctx.schedule.scatter_chains import join_scatters
from arrayctx.schedule.storage import Buffers, storage_of, with_stored_operands
from arrayctx.schedule.struct_of_arrays import as_struct_of_arrays
from arrayctx.schedule.tile_groups import TileGroup
from arrayctx.schedule.tiling import Work, is_worth_a_tile, tile

#: Stands for the buffer of a loop's count, if that count is known when compiling.
UNUSED = Buffer(0, INT64, "value")


class Ordered(NamedTuple):
    """A region before its loop schedule."""

    work: list[Work]
    #: The buffers of its outputs, but for the stacked ones.
    results: list[Buffer]
    #: The size of its graph.
    operations: int


def order_region(region: Region, options: ScheduleOptions) -> Ordered:
    """The work that computes the outputs of *region*."""
    graph, external = _prepared_graph(region, options), region.external
    operations = sum(bool(node.inputs) for node in graph.nodes)
    if max((node.size for node in graph.nodes), default=0) < fewest_iterations(operations):
        options = replace(options, cache_bytes=0)  # Tiles take more code too.

    @cache  # A loop mostly has the same buffers in both attempts.
    def plan_body(loop: Invocation) -> UntiledBody:
        body = loop_region(loop)
        work, results, _ = order_region(body, replace(options, cache_bytes=0, uncached_penalty=1))
        return UntiledBody(body, [each for each in work if isinstance(each, Nest)], results)

    def attempt(
        in_tiles: Container[Node], earlier: Buffers | None = None
    ) -> tuple[list[Work], list[Buffer], Buffers]:
        groups = fuse(graph, options, in_tiles)
        buffers = Buffers({x.node: x.reason for group in groups for x in group.writes}, earlier)
        buffers.update(region.inputs)
        steps = [_step_of(group, buffers) for group in groups]
        steps, results = _with_stacked_outputs(steps, [buffers[x] for x in graph.outputs], region)
        steps = order_for_low_peak(steps, {*external, *results})
        steps, results = elide_copies(steps, external, region.donated, results)
        if options.unstacks_components:
            steps, moved = as_struct_of_arrays(steps, {*external, *results})
            buffers.update({x: moved[old] for x, old in buffers.items() if old in moved})
        return tile(steps, {*external, *results}, options, plan_body), results, buffers

    is_small = operations <= ALWAYS_TUNED
    assumed = {x for x in graph.nodes if is_small and is_worth_a_tile(x.nbytes, options)}
    work, results, buffers = attempt(assumed)
    scratch = {buffer for each in work if isinstance(each, TileGroup) for buffer in each.scratch}
    in_tiles = {x for x, buffer in buffers.items() if buffer in scratch}
    if any(buffers[x].reason == Reason.REUSE for x in (assumed - in_tiles) & buffers.keys()):
        work, results, _ = attempt(in_tiles, buffers)
    return Ordered(*donate_buffers(work, external, region.donated, results), operations)


def _prepared_graph(region: Region, options: ScheduleOptions) -> Graph:
    """The graph of *region*, after the rewrites that depend on how arrays are stored."""
    donated = [node for node, buffer in region.inputs.items() if buffer in region.donated]
    graph = prepare_updates(join_scatters(Graph.of(*region.outputs)), donated, options.any_size)
    if any(node.op.has_several_results for node in graph.nodes):
        graph = graph.map_nodes(with_stored_operands)
    return Graph.of(*map(storage_of, graph.outputs))


def _step_of(group: Group, buffers: Mapping[Node, Buffer]) -> NestOrInvocation:
    if (node := group.call) is None:
        return nest_of(group, buffers)
    assert isinstance(node.op, Compound)
    results = [buffers[each] for each in results_of(node)]
    operands = [buffers[each] for each in node.inputs]
    for k, position in overwritten_inputs(node.op).items():
        operands[position] = results[k]
    if isinstance(node.op, Loop) and known_count(node) is not None:
        operands[0] = UNUSED
    return Invocation(node.op, tuple(operands), tuple(results), (node,))


def _with_stacked_outputs(
    steps: list[NestOrInvocation], results: list[Buffer], region: Region
) -> tuple[list[NestOrInvocation], list[Buffer]]:
    """*steps*, writing the last *results* straight into their rows, and the other results."""
    count = len(results) - len(region.stacked)
    places = dict(zip(results[count:], region.stacked, strict=True))
    changed = [
        x.rewritten(relocation(places)) if isinstance(x, Nest) and places.keys() & x.written else x
        for x in steps
    ]
    return changed, results[:count]
