"""Communication as functions from arrays, or trees of arrays, to new ones."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Literal, SupportsIndex, TypeVar

from arrayctx.context import ArrayContext
from arrayctx.distributed import patterns
from arrayctx.distributed.mpi import MPI, checked_rank, require_communicator
from arrayctx.distributed.parcels import Parcel, exchange_leaves, refusal_sent_in_exchange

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
    """Send *x* to the rank *dest*, and return what *source* sends, which must be like *x*.

    Either may be None or ``MPI.PROC_NULL``. Then nothing is sent, or the result is zeros.
    """
    require_communicator(comm)
    dests = [] if _is_nobody(dest) else [checked_rank(dest, comm, "dest")]
    sources = [] if _is_nobody(source) else [checked_rank(source, comm, "source")]
    with refusal_sent_in_exchange(comm, "sendrecv", label := _label(tag), dests, sources):
        parcel = Parcel(actx, x)
        specs, arrays = parcel.specs(), parcel.arrays()
    sends, receives = dict.fromkeys(dests, arrays), dict.fromkeys(sources, specs)
    received = exchange_leaves(actx, comm, "sendrecv", label, sends, receives)
    return parcel.refilled(next(iter(received.values()), map(actx.np.zeros_like, arrays.values())))


def exchange(
    actx: ArrayContext,
    sends: Mapping[int, T],
    receives: Mapping[int, T] | None = None,
    *,
    comm: MPI.Comm,
    tag: int | str = 0,
) -> dict[int, T]:
    """Send ``sends[rank]`` to each rank, and return what those in *receives* send, by rank.

    ``receives[rank]`` shows the structure, shapes and dtypes to expect. Its entries are not read,
    and its arrays may be NumPy's. By default, each rank answers with the like of what it is sent.
    """
    require_communicator(comm)
    dests = _by_rank(sends, comm, "sends")
    sources = dests if receives is None else _by_rank(receives, comm, "receives")
    with refusal_sent_in_exchange(comm, "exchange", label := _label(tag), dests, sources):
        outgoing = {peer: Parcel(actx, tree) for peer, tree in dests.items()}
        incoming = (
            outgoing if receives is None else {k: Parcel(actx, x) for k, x in sources.items()}
        )
        arrays = {peer: parcel.arrays() for peer, parcel in outgoing.items()}
        specs = {peer: parcel.specs() for peer, parcel in incoming.items()}
    received = exchange_leaves(actx, comm, "exchange", label, arrays, specs)
    return {peer: incoming[peer].refilled(each) for peer, each in received.items()}


def allreduce(
    actx: ArrayContext, x: T, op: Literal["sum", "min", "max"] = "sum", *, comm: MPI.Comm
) -> T:
    """Combine the *x* of all ranks entry by entry, in its own dtype. All get the same bits."""
    require_communicator(comm)
    with patterns.RefusalSent(lambda: patterns.allreduce(comm, {}, op)):
        parcel = Parcel(actx, x)
        specs, arrays = parcel.specs(), list(parcel.arrays().values())
        _require_reducible(specs, op)
    if comm.size == 1:
        return parcel.refilled(map(actx.np.copy, arrays))
    return parcel.refilled(actx._transfer(patterns.allreduce(comm, specs, op), arrays))


def broadcast(actx: ArrayContext, x: T, root: int = 0, *, comm: MPI.Comm) -> T:
    """The *x* of the rank *root*. Elsewhere *x* only shows the structure, shapes and dtypes."""
    require_communicator(comm)
    root = checked_rank(root, comm, "root")
    with patterns.RefusalSent(lambda: patterns.broadcast(comm, {}, root)):
        parcel = Parcel(actx, x)
        specs = parcel.specs()
        arrays = list(parcel.arrays().values()) if comm.rank == root else []
    if comm.size == 1:
        return parcel.refilled(map(actx.np.copy, arrays))
    return parcel.refilled(actx._transfer(patterns.broadcast(comm, specs, root), arrays))


def _require_reducible(specs: patterns.Contents, op: object) -> None:
    if not (isinstance(op, str) and op in patterns.REDUCTIONS):
        raise ValueError(f"op must be 'sum', 'min' or 'max', not {op!r}")
    if op == "sum" and (flags := [path for path, spec in specs.items() if spec.dtype.kind == "b"]):
        raise TypeError(
            f"{flags[0]} is boolean, and cannot hold a sum. Convert it with astype(int), or use "
            "'max' for any and 'min' for all."
        )


def _is_nobody(rank: object) -> bool:
    return rank is None or (isinstance(rank, SupportsIndex) and rank == MPI.PROC_NULL)


def _by_rank(trees: Mapping[int, T], comm: MPI.Comm, name: str) -> dict[int, T]:
    if not isinstance(trees, Mapping):
        raise TypeError(f"{name} must be a dict from ranks to arrays, not a {type(trees).__name__}")
    role = f"a key of {name}"
    return {checked_rank(peer, comm, role): tree for peer, tree in trees.items()}


def _label(tag: object) -> str:
    if isinstance(tag, str):
        return f"tag {str(tag)!r}"
    if not isinstance(tag, SupportsIndex):
        raise TypeError(f"tag must be an integer or a string, not a {type(tag).__name__}")
    if (number := operator.index(tag)) < 0:
        raise ValueError(f"tag cannot be negative or MPI.ANY_TAG, but is {number}")
    return f"tag {number}"
