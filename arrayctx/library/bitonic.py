"""A stable sort as a graph, for a device that has no library for it."""

from __future__ import annotations

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Node, build
from arrayctx.graph.bodies import Body, loop_parameters
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.calls import compound
from arrayctx.graph.build.gathers import picked, positions_along
from arrayctx.graph.build.pointwise import sorts_before
from arrayctx.graph.primitives import Loop


def sorted_with_order(x: Node, axis: int) -> tuple[Node, Node]:
    """The sorted lines of a real array, and the positions that their entries come from.

    This builds a loop over the rounds of a bitonic sorting network, in the variant in which every
    comparison puts the lesser entry first. A partner beyond the end can then count as greatest, so
    the length need not be a power of two.
    """
    length = x.shape[axis]
    # The partner of position i is i ^ mask.
    masks = [
        mask
        for level in range((length - 1).bit_length())
        for mask in [(2 << level) - 1, *(1 << bit for bit in reversed(range(level)))]
    ]
    here = positions_along(x, axis)
    count, order = build.full((), len(masks), INT64), build.broadcast_to(here, x.shape)
    inputs = [count, x, order, build.from_host(masks)]
    loop = Loop(Body({}), 2, 1, len(masks))
    _, keys, order, mask = loop_parameters(loop, inputs)

    partner = pointwise("bitwise_xor", here, mask)
    partner = build.where(pointwise("less", partner, length), partner, here)
    other_keys, other_order = picked(keys, partner, axis), picked(order, partner, axis)
    other_is_less = build.where(
        pointwise("less", other_order, order),
        pointwise("logical_not", sorts_before(keys, other_keys)),
        sorts_before(other_keys, keys),
    )
    swaps = pointwise("equal", other_is_less, pointwise("less", here, partner))
    body = Body.returning(
        [build.where(swaps, other_keys, keys), build.where(swaps, other_order, order)]
    )
    keys, order = compound(loop.with_bodies([body]), inputs)
    return keys, order
