"""Turns pytato's send and receive nodes into arrayctx's messages.

grudge's lazy context exchanges a halo by a keyed map that makes, of each leaf::

    staple_distributed_send(leaf, rank, tag, stapled_to=make_distributed_recv(rank, tag, ...))

It then indexes the results with arrays of the context, which pytato's nodes cannot take. So they
are replaced as they leave the map, by one :func:`~arrayctx.distributed.exchange` for all leaves.
"""

from __future__ import annotations

import dataclasses
import enum
import numbers
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar, cast

from arrayctx.containers.trees import flatten_tree, unflatten_tree
from arrayctx.lazy.array import LazyArray

if TYPE_CHECKING:
    import pytato as pt

T = TypeVar("T")


def with_messages_exchanged(tree: T) -> T:
    """*tree* with what is received in place of each receive node that has a send stapled to it."""
    leaves, structure = flatten_tree(tree)
    positions = [k for k, leaf in enumerate(leaves) if _is_message(leaf)]
    if not positions:
        return tree
    received = dict(zip(positions, _exchange([leaves[k] for k in positions]), strict=True))
    return cast(T, unflatten_tree(structure, [received.get(k, x) for k, x in enumerate(leaves)]))


def _is_message(leaf: pt.Array) -> bool:
    return (
        _mapper_method(leaf) == "map_distributed_send_ref_holder"
        and _mapper_method(leaf.passthrough_data) == "map_distributed_recv"
        and isinstance(leaf.send.data, LazyArray)
    )


def _mapper_method(leaf: object) -> object:
    """What kind of pytato's nodes *leaf* is, without importing pytato."""
    return getattr(type(leaf), "_mapper_method", None)


def _exchange(holders: Sequence[pt.Array]) -> list[object]:
    """What each of *holders* receives."""
    actx = holders[0].send.data._context
    if (comm := getattr(actx, "mpi_communicator", None)) is None:
        raise TypeError(
            f"pytato's send and receive nodes need a context with an mpi_communicator, which this "
            f"{type(actx).__name__} lacks"
        )
    from arrayctx.distributed import exchange  # That initialises MPI.

    sends: defaultdict[int, dict[str, object]] = defaultdict(dict)
    receives: defaultdict[int, dict[str, object]] = defaultdict(dict)
    places = []
    for each in holders:
        send, receive = each.send, each.passthrough_data
        _add_to_message(sends[send.dest_rank], send.comm_tag, send.data)
        places.append(
            (receive, _add_to_message(receives[receive.src_rank], receive.comm_tag, receive))
        )
    # Each array is named after its tag, so the exchange notices if the ranks disagree on the tags.
    received = exchange(actx, dict(sends), dict(receives), comm=comm, tag="pytato")
    return [_with_axes(received[node.src_rank][name], node) for node, name in places]


def _add_to_message(message: dict[str, object], tag: object, array: object) -> str:
    """Put *array* into *message* under a new name for *tag*, and return that name."""
    name = _tag_text(tag)
    name = f"{name} #{len(message)}" if name in message else name
    message[name] = array
    return name


def _tag_text(tag: object) -> str:
    """Text that is the same on all ranks for equal tags, which ``repr`` need not be."""
    if isinstance(tag, tuple):
        return f"({', '.join(map(_tag_text, tag))})"
    if isinstance(tag, frozenset):
        return f"{{{', '.join(sorted(map(_tag_text, tag)))}}}"
    if isinstance(tag, type):
        return tag.__qualname__
    if dataclasses.is_dataclass(tag):
        values = tuple(getattr(tag, each.name) for each in dataclasses.fields(tag) if each.compare)
        return type(tag).__qualname__ + _tag_text(values)
    is_plain = isinstance(tag, str | bytes | numbers.Number | enum.Enum | None)
    return str(tag) if is_plain else type(tag).__qualname__


def _with_axes(array: object, receive: pt.Array) -> object:
    assert isinstance(array, LazyArray)
    return array._with_spec(array.spec.with_axis_tags(axis.tags for axis in receive.axes))
