"""Who sends what to whom, in an exchange and in the collective operations.

The collectives are made of the same messages as an exchange, and not left to MPI. So they have its
checks and its time limit, ranks need not start them in one order, and their results have NumPy's
NaNs and the same bits on every rank.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.distributed.delivery import Arrays, Pattern, Sender, Steps
from arrayctx.distributed.mpi import MPI
from arrayctx.distributed.packets import Manifest
from arrayctx.graph.provenance import caller
from arrayctx.lazy import tracing

#: The arrays of a message, by their paths.
Contents: TypeAlias = Mapping[str, ArraySpec]

REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def exchange(
    comm: MPI.Comm,
    kind: str,
    label: str,
    sends: Mapping[int, Contents],
    receives: Mapping[int, Contents],
) -> Pattern:
    """Its operands and its results are those of each rank in turn."""

    def steps(operands: Arrays, send: Sender) -> Steps:
        remaining = iter(operands)
        for peer, contents in sends.items():
            send(peer, list(itertools.islice(remaining, len(contents))))
        results: list[HostArray] = []
        for peer in receives:
            results += yield peer
        return results

    ways = [f"{way} {_ranks(peers)}" for way, peers in [("to", sends), ("from", receives)] if peers]
    return Pattern(
        comm,
        f"{kind} ({', '.join([*ways, label])})",
        label,
        "a message",
        {peer: _manifest(contents) for peer, contents in sends.items()},
        {peer: _manifest(contents) for peer, contents in receives.items()},
        [spec for contents in receives.values() for spec in contents.values()],
        steps,
        caller(),
    )


class _Round(NamedTuple):
    peer: int
    sends: bool
    receives: bool


def allreduce(comm: MPI.Comm, contents: Contents, op: str) -> Pattern:
    """Recursive doubling. Ranks beyond a power of two leave the work to a partner."""
    rank, core = comm.rank, 1 << (comm.size.bit_length() - 1)
    if rank >= core:
        rounds = [_Round(rank - core, True, True)]
    else:
        rounds = [_Round(rank ^ (1 << k), True, True) for k in range(core.bit_length() - 1)]
        if (extra := rank + core) < comm.size:
            rounds = [_Round(extra, False, True), *rounds, _Round(extra, True, False)]

    def steps(values: Arrays, send: Sender) -> Steps:
        for peer, sends, receives in rounds:
            if sends:
                send(peer, values)
            if receives:
                others = yield peer
                low, high = (values, others) if rank < peer else (others, values)
                with np.errstate(all="ignore"):
                    pairs = zip(low, high, strict=True)
                    values = others if rank >= core else [REDUCTIONS[op](*each) for each in pairs]
        return [np.asarray(each) for each in values]

    name, manifest = f"allreduce ({op})", _manifest(contents)
    outgoing = {each.peer: manifest for each in rounds if each.sends}
    incoming = {each.peer: manifest for each in rounds if each.receives}
    return Pattern(
        comm, name, "allreduce", name, outgoing, incoming, [*contents.values()], steps, caller()
    )


def broadcast(comm: MPI.Comm, contents: Contents, root: int) -> Pattern:
    """A binomial tree. Only the root has operands.

    Each child also tells its parent what it takes part in, so that two roots are found out.
    """
    size, place = comm.size, (comm.rank - root) % comm.size
    span = place & -place or 1 << size.bit_length()
    parents = [(comm.rank - span) % size] if place else []
    distances = [1 << k for k in reversed(range(span.bit_length() - 1))]
    children = [(comm.rank + each) % size for each in distances if place + each < size]

    def steps(values: Arrays, send: Sender) -> Steps:
        for parent in parents:
            send(parent, ())
            values = yield parent
        for child in children:
            send(child, values)
        for child in children:
            yield child
        return values

    name, manifest = f"broadcast (from rank {root})", _manifest(contents)
    outgoing = dict.fromkeys(children, manifest) | dict.fromkeys(parents, ())
    incoming = dict.fromkeys(parents, manifest) | dict.fromkeys(children, ())
    return Pattern(
        comm, name, "broadcast", name, outgoing, incoming, [*contents.values()], steps, caller()
    )


def gather(comm: MPI.Comm, blocks: Mapping[int, Contents], root: int) -> Pattern:
    """The root's results are the *blocks* of the others in turn, each of whose operands is its own.

    The root answers when it has them all, so that every rank hears of a fault.
    """
    is_root = comm.rank == root
    senders = [rank for rank in range(comm.size) if rank != root] if is_root else [comm.rank]
    contents = [blocks.get(rank, {}) for rank in senders]

    def steps(operands: Arrays, send: Sender) -> Steps:
        if not is_root:
            send(root, operands)
            return (yield root)
        results: list[HostArray] = []
        for peer in senders:
            results += yield peer
        for peer in senders:
            send(peer, ())
        return results

    there = dict(zip(senders if is_root else [root], map(_manifest, contents), strict=True))
    back: dict[int, Manifest] = dict.fromkeys(there, ())
    outgoing, incoming = (back, there) if is_root else (there, back)
    name, results = f"gather (to rank {root})", [s for c in contents for s in c.values() if is_root]
    return Pattern(comm, name, "gather", name, outgoing, incoming, results, steps, caller())


def scatter(comm: MPI.Comm, sizes: Mapping[int, int], root: int) -> Pattern:
    """The root's operands are bytes for each other rank in turn. Only it knows their *sizes*."""
    others = [rank for rank in range(comm.size) if rank != root] if comm.rank == root else []

    def steps(operands: Arrays, send: Sender) -> Steps:
        for peer, operand in zip(others, operands, strict=True):
            send(peer, [operand])
        return () if comm.rank == root else (yield root)

    outgoing = {peer: (("a block", (sizes.get(peer, 0),), "uint8"),) for peer in others}
    name, incoming = f"split (from rank {root})", {} if comm.rank == root else {root: None}
    return Pattern(comm, name, "split", name, outgoing, incoming, (), steps, caller())


@dataclass(frozen=True)
class RefusalSent:
    """If its block raises, the ranks that would wait for this one in a pattern are told so.

    Only the peers matter, not the contents. Compiling communicates nothing, not even this.
    """

    pattern: Callable[[], Pattern]

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and tracing.current.trace is None:
            self.pattern().open().abandon(error)


def _manifest(contents: Contents) -> Manifest:
    return tuple((path, spec.shape, spec.dtype.name) for path, spec in contents.items())


def _ranks(peers: Mapping[int, object]) -> str:
    return f"rank{'s' * (len(peers) > 1)} {' '.join(map(str, sorted(peers)))}"
