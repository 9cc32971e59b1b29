"""The public operations: communication as functions from arrays, or trees of them, to new ones."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Literal, TypeVar

from arrayctx.context import ArrayContext
from arrayctx.distributed import patterns
from arrayctx.distributed.flattening import FlatTree, exchange_leaves, notify_exchange_on_error
from arrayctx.distributed.mpi import MPI, checked_rank, is_integer, require_communicator
from arrayctx.distributed.patterns import NotifyPeersOnError

T = TypeVar("T")


def sendrecv(
    actx: ArrayContext,
    x: T,
    *,
    comm: MPI.Comm,
    dest: int | None,
    source: int | None,
    tag: int | str = 0,
) -> T:
    """Send *x* to the rank *dest*, and return what the rank *source* sends.

    :param x: an array, a number, a container, or tuples, lists and dicts of those. What *source*
        sends must have the same structure, shapes and dtypes.
    :param dest: the rank to send to. With None or ``MPI.PROC_NULL``, nothing is sent.
    :param source: the rank to receive from. With None or ``MPI.PROC_NULL``, the result is zeros.
    :param tag: an integer or a string. Between two ranks, the messages under one tag are matched
        with their receives in the order of the program.
    """
    require_communicator(comm)
    dests = [] if _is_null_rank(dest) else [checked_rank(dest, comm, "dest")]
    sources = [] if _is_null_rank(source) else [checked_rank(source, comm, "source")]
    with notify_exchange_on_error(comm, "sendrecv", label := _label(tag), dests, sources):
        flat = FlatTree(actx, x)
        specs, arrays = flat.specs(), flat.arrays()
    sends, receives = dict.fromkeys(dests, arrays), dict.fromkeys(sources, specs)
    received = exchange_leaves(actx, comm, "sendrecv", label, sends, receives)
    return flat.unflatten(next(iter(received.values()), map(actx.np.zeros_like, arrays.values())))


def exchange(
    actx: ArrayContext,
    sends: Mapping[int, T],
    receives: Mapping[int, T] | None = None,
    *,
    comm: MPI.Comm,
    tag: int | str = 0,
) -> dict[int, T]:
    """Send to several ranks and receive from several, in one round of messages.

    :param sends: a dict from each rank to the arrays, or trees of arrays, that it gets.
    :param receives: a dict from each rank to arrays with the structure, shapes and dtypes to expect
        from it. Their entries are not read, and they may be NumPy's. By default it is *sends*.
    :param tag: as for :func:`sendrecv`.
    :returns: a dict from each rank in *receives* to what it has sent.
    """
    require_communicator(comm)
    dests = _by_rank(sends, comm, "sends")
    sources = dests if receives is None else _by_rank(receives, comm, "receives")
    with notify_exchange_on_error(comm, "exchange", label := _label(tag), dests, sources):
        outgoing = {peer: FlatTree(actx, tree) for peer, tree in dests.items()}
        incoming = (
            outgoing if receives is None else {k: FlatTree(actx, x) for k, x in sources.items()}
        )
        arrays = {peer: flat.arrays() for peer, flat in outgoing.items()}
        specs = {peer: flat.specs() for peer, flat in incoming.items()}
    received = exchange_leaves(actx, comm, "exchange", label, arrays, specs)
    return {peer: incoming[peer].unflatten(each) for peer, each in received.items()}


def allreduce(
    actx: ArrayContext, x: T, op: Literal["sum", "min", "max"] = "sum", *, comm: MPI.Comm
) -> T:
    """Combine the *x* of all ranks entry by entry, and return the result on each of them.

    :param x: an array, a number, or a tree of those, with the same shapes and dtypes on all ranks.
    :param op: ``"sum"``, ``"min"`` or ``"max"``.
    :returns: a tree like *x*, with its dtypes. Every rank gets the same bits.
    """
    require_communicator(comm)
    with NotifyPeersOnError(lambda: patterns.allreduce(comm, {}, op)):
        flat = FlatTree(actx, x)
        specs, arrays = flat.specs(), list(flat.arrays().values())
        _require_reducible(specs, op)
    if comm.size == 1:
        return flat.unflatten(map(actx.np.copy, arrays))
    return flat.unflatten(actx._transfer(patterns.allreduce(comm, specs, op), arrays))


def broadcast(actx: ArrayContext, x: T, root: int = 0, *, comm: MPI.Comm) -> T:
    """Return the *x* of the rank *root* on every rank.

    On the other ranks, *x* only gives the structure, shapes and dtypes to expect.
    """
    require_communicator(comm)
    root = checked_rank(root, comm, "root")
    with NotifyPeersOnError(lambda: patterns.broadcast(comm, {}, root)):
        flat = FlatTree(actx, x)
        specs = flat.specs()
        arrays = list(flat.arrays().values()) if comm.rank == root else []
    if comm.size == 1:
        return flat.unflatten(map(actx.np.copy, arrays))
    return flat.unflatten(actx._transfer(patterns.broadcast(comm, specs, root), arrays))


def _require_reducible(specs: patterns.Specs, op: object) -> None:
    if not (isinstance(op, str) and op in patterns.REDUCTIONS):
        raise ValueError(f"op must be 'sum', 'min' or 'max', not {op!r}")
    if op == "sum" and (flags := [path for path, spec in specs.items() if spec.dtype.kind == "b"]):
        raise TypeError(
            f"{flags[0]} is boolean, and cannot hold a sum. Convert it with astype(int), or use "
            "'max' for any and 'min' for all."
        )


def _is_null_rank(rank: object) -> bool:
    return rank is None or (is_integer(rank) and operator.index(rank) == MPI.PROC_NULL)


def _by_rank(trees: Mapping[int, T], comm: MPI.Comm, name: str) -> dict[int, T]:
    if not isinstance(trees, Mapping):
        raise TypeError(f"{name} must be a dict from ranks to arrays, not a {type(trees).__name__}")
    role = f"a key of {name}"
    return {checked_rank(peer, comm, role): tree for peer, tree in trees.items()}


def _label(tag: object) -> str:
    if isinstance(tag, str):
        return f"tag {str(tag)!r}"
    if not is_integer(tag):
        raise TypeError(f"tag must be an integer or a string, not a {type(tag).__name__}")
    if (number := operator.index(tag)) < 0:
        raise ValueError(f"tag cannot be negative or MPI.ANY_TAG, but is {number}")
    return f"tag {number}"
