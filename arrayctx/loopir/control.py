"""The control flow around a plan's steps: loops and branches, which a target's driver runs.

The types are generic in what names a buffer: in a plan that is the buffer itself, and in a
compiled plan its slot. A name acts as a pointer variable, so an :class:`Exchange` of two names
moves a carry into the next iteration without a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeAlias, TypeVar

from arrayctx.util.records import record

V = TypeVar("V")
W = TypeVar("W")


@record
class Run:
    """Runs the step with this number."""

    step: int


@record
class Exchange(Generic[V]):
    """Swaps the memory of two equally large buffers, without copying it."""

    first: V
    second: V


@record
class Repeat(Generic[V]):
    """Runs *body* with *counter* in ``range(count)``, but only while *flag*, if any, is true."""

    body: Block[V]
    counter: V
    #: The trip count, if it is known when compiling.
    trips: int | None
    #: Otherwise, the buffer that holds that number.
    count: V | None
    flag: V | None
    reverse: bool
    #: The buffers that it shares with the steps around it.
    shared: tuple[V, ...]


@record
class Choose(Generic[V]):
    """Runs the one of its *branches* whose number is in *index*."""

    branches: tuple[Block[V], ...]
    index: V
    shared: tuple[V, ...]


@record
class HostCopy:
    """Memory of the host that holds an offloaded temporary, in rows that move one at a time."""

    number: int
    rows: int
    row_bytes: int

    @property
    def nbytes(self) -> int:
        return self.rows * self.row_bytes


@record
class Move(Generic[V]):
    """Starts to copy *buffer* to a row on the *host*, or back. The steps after it do not wait.

    The row's number is *offset* plus what *base* holds. If there is no such row, nothing moves.
    """

    buffer: V
    host: HostCopy
    to_host: bool
    base: V | None = None
    offset: int = 0


@record
class Await(Generic[V]):
    """The steps after it wait for the last move between *buffer* and the *host*, if any."""

    buffer: V
    host: HostCopy


Item: TypeAlias = Run | Exchange[V] | Repeat[V] | Choose[V] | Move[V] | Await[V]
Block: TypeAlias = tuple[Item[V], ...]


def blocks_of(item: Item[V]) -> Sequence[Block[V]]:
    """The blocks that are nested in *item*."""
    if isinstance(item, Repeat):
        return (item.body,)
    return item.branches if isinstance(item, Choose) else ()


def walk(block: Block[V]) -> Iterator[Item[V]]:
    """All items at any depth, each before those within it."""
    for item in block:
        yield item
        for inner in blocks_of(item):
            yield from walk(inner)


def renamed(block: Block[V], name: Callable[[V], W]) -> Block[W]:
    """*block* with other names for its buffers."""

    def visit(item: Item[V]) -> Item[W]:
        if isinstance(item, Run):
            return item
        if isinstance(item, Exchange):
            return Exchange(name(item.first), name(item.second))
        if isinstance(item, Await):
            return Await(name(item.buffer), item.host)
        if isinstance(item, Move):
            base = None if item.base is None else name(item.base)
            return Move(name(item.buffer), item.host, item.to_host, base, item.offset)
        bodies = tuple(renamed(each, name) for each in blocks_of(item))
        shared = tuple(map(name, item.shared))
        if isinstance(item, Choose):
            return Choose(bodies, name(item.index), shared)
        count, flag = (None if x is None else name(x) for x in (item.count, item.flag))
        return Repeat(bodies[0], name(item.counter), item.trips, count, flag, item.reverse, shared)

    return tuple(map(visit, block))
