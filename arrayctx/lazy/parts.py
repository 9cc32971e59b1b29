"""Reads a few elements of an evaluated array straight from its buffer.

If ``u[i, j]`` were compiled, each ``i`` and ``j`` would need another program. So a *part*, which is
a chain of views that selects from data, is copied to the host. In a small graph such as that of
``u[i, j] > 0``, a copy takes the part's place, so that one program serves all positions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.core.shapes import contiguous_strides, dot
from arrayctx.driver.faults import split
from arrayctx.driver.host_evaluation import OnHost
from arrayctx.driver.pipeline import AnyPipeline
from arrayctx.graph import Data, Graph, Node, Reshape, View
from arrayctx.graph.primitives import IN_TRANSIT
from arrayctx.targets.strided import Strided

#: The most bytes of a part that is read for ``to_numpy``.
MAX_BYTES_FOR_HOST = 1 << 24
#: The most bytes of a part that goes back to the device.
MAX_BYTES = 1 << 16
#: Parts are copied only in a graph of at most this many nodes.
MAX_NODES = 64
#: A part must also be one element, or at most this fraction of its source.
MAX_SHARE = 1 / 16


class Part(NamedTuple):
    """Where the elements of a node lie in those of its *source*."""

    source: Node
    place: Strided


def part_of(node: Node, is_source: Callable[[Node], bool] = lambda _: False) -> Part | None:
    """*node* as a part of the nearest node that is not a view, or for which *is_source* holds.

    It is None if *node* is not a proper selection with strides.
    """
    chain, source = list[Node](), node
    while isinstance(source.op, View | Reshape) and not (chain and is_source(source)):
        if source.spec.tags:  # transform_dag may have a use for them.
            return None
        chain.append(source)
        source = source.inputs[0]
    size = node.size
    if not chain or not (size == 1 or 0 < size < source.size):
        return None
    place = _only_element(chain) if size == 1 else _place(chain)
    return None if place is None else Part(source, place)


def read(pipeline: AnyPipeline, part: Part, buffer: object) -> HostArray | None:
    """The elements of *part*, whose source has *buffer*. None if that cannot be read directly."""
    if buffer is IN_TRANSIT:
        return None
    own = buffer.entries if isinstance(buffer, OnHost) else split(buffer)[0]
    target = pipeline.target
    if isinstance(own, np.ndarray):
        return part.place.copied_from(np.ascontiguousarray(own))
    if not target.can_read(own):
        return None
    pipeline.wait([buffer])
    return target.download_part(own, part.source.spec, part.place)


def read_element(pipeline: AnyPipeline, node: Node) -> HostArray | None:
    """:func:`read` for the commonest part, a 0-d view of data. None for any other node."""
    if not isinstance(node.op, View) or node.spec.tags:
        return None
    source, position = node.inputs[0], 0
    if not isinstance(source.op, Data):
        return None
    for length, at in zip(source.spec.shape, node.op.offsets, strict=True):
        position = position * length + at
    return read(pipeline, Part(source, Strided((), position, ())), source.op.buffer)


def with_parts_copied(pipeline: AnyPipeline, graph: Graph) -> Graph:
    """*graph* with new data in place of its parts, if it is small. This waits for the device."""
    nodes = graph.nodes
    if len(nodes) > MAX_NODES:
        return graph
    users = [node for node in nodes if node.inputs and not isinstance(node.op, View | Reshape)]
    if any(node.nbytes > MAX_BYTES for node in users):
        return graph
    copies = {}
    for node in dict.fromkeys(x for user in users for x in user.inputs):
        part = part_of(node) if node.nbytes <= MAX_BYTES else None
        if part is None or not isinstance(op := part.source.op, Data):
            continue
        is_small = node.size == 1 or node.size <= MAX_SHARE * part.source.size
        if is_small and (elements := read(pipeline, part, op.buffer)) is not None:
            copies[node] = pipeline.data_node(pipeline.target.upload(elements), node.spec)
    return graph.substitute(copies) if copies else graph


def _only_element(chain: Sequence[Node]) -> Strided:
    """Where the one element of a *chain* of views lies in the source."""
    position = 0
    for node in chain:
        if isinstance(op := node.op, View):
            index: list[int] = []
            for length in reversed(node.shape):
                position, at = divmod(position, length)
                index.insert(0, at)
            for length, at, row in zip(node.inputs[0].shape, op.offsets, op.steps, strict=True):
                position = position * length + at + dot(row, index)
    return Strided(chain[0].shape, position, (0,) * chain[0].ndim)


def _place(chain: Sequence[Node]) -> Strided | None:
    """Compose the views from the source on. None if a reshape would need a copy."""
    offset, strides = 0, tuple(contiguous_strides(chain[-1].inputs[0].shape))
    for node in reversed(chain):
        if isinstance(op := node.op, View):
            offset += dot(strides, op.offsets)
            strides = tuple(dot(strides, [row[k] for row in op.steps]) for k in range(node.ndim))
            continue
        shape = node.inputs[0].shape
        axes = zip(shape, strides, contiguous_strides(shape), strict=True)
        if any(length > 1 and step != plain for length, step, plain in axes):
            return None
        strides = tuple(contiguous_strides(node.shape))
    return Strided(chain[0].shape, offset, strides)
