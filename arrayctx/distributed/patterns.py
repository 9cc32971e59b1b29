"""Who sends what to whom, in an exchange and in the collective operations.

The collectives are made of the same messages as an exchange, and not left to MPI. So they have its
checks and its time limit, ranks need not start them in one order, and their results have NumPy's
NaNs and the same bits on every rank.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from arrayctx.core.dtypes import BOOL, FLOAT32, HostArray
from arrayctx.core.errors import MessageMismatchError
from arrayctx.core.spec import ArraySpec
from arrayctx.core.transfers import RunningLoop
from arrayctx.distributed.delivery import Arrays, Route, Sender, Steps
from arrayctx.distributed.loops import Ranks
from arrayctx.distributed.mailboxes import END_OF_LOOP
from arrayctx.distributed.mpi import MPI
from arrayctx.distributed.packets import Manifest
from arrayctx.graph.provenance import caller
from arrayctx.lazy import tracing

#: The arrays of a message, by their paths.
Contents: TypeAlias = Mapping[str, ArraySpec]

REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}

#: Ranks share a value if its checksums differ by no more than this share. They may round apart.
_AGREEMENT = 1e-5


@dataclass(eq=False, repr=False)
class Pattern(Route):
    """A route, with what loops and derivatives must know of it."""

    #: Whether all ranks of the communicator take part.
    is_collective: bool = False
    make_transpose: Callable[[], Pattern] | None = None
    make_sum: Callable[[], Pattern] | None = None
    group: int | None = None

    def join(self, loop: RunningLoop) -> None:
        if not isinstance(loop.companions, Ranks):
            loop.companions = Ranks(_end_of_loop, _verdict_on_loop)
        loop.companions.add(self.comm, [*self.outgoing, *self.incoming], self.is_collective)

    def transposed(self) -> Pattern | None:
        if self.make_transpose is None:
            return None
        back, purpose = self.make_transpose(), f"the transpose of {self.purpose}"
        return replace(back, name=f"transposed {self.name}", purpose=purpose, origin=self.origin)

    def as_sum(self) -> Pattern | None:
        return None if self.make_sum is None else replace(self.make_sum(), origin=self.origin)

    def election(self, is_shared: Sequence[bool]) -> Pattern:
        return _election(self.comm, is_shared)


def exchange(
    comm: MPI.Comm,
    kind: str,
    label: str,
    sends: Mapping[int, Contents],
    receives: Mapping[int, Contents],
    is_collective: bool = False,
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
        is_collective,
        lambda: exchange(comm, kind, label, receives, sends, is_collective),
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
    results = [*contents.values()]
    pattern = Pattern(
        comm, name, "allreduce", name, outgoing, incoming, results, steps, caller(), True
    )
    if _has_derivative(contents):
        summed = functools.partial(allreduce, comm, contents, "sum")
        pattern.group, pattern.make_transpose = comm.py2f(), summed
        pattern.make_sum = None if op == "sum" else summed
    return pattern


def broadcast(comm: MPI.Comm, contents: Contents, root: int) -> Pattern:
    """A binomial tree. Only the root has operands.

    Each child also tells its parent what it takes part in, so that two roots are found out.
    """
    parents, children = _tree(comm, root)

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
    results = [*contents.values()]
    pattern = Pattern(
        comm, name, "broadcast", name, outgoing, incoming, results, steps, caller(), True
    )
    if _has_derivative(contents):
        pattern.group = comm.py2f()
        pattern.make_transpose = functools.partial(_sum_on_root, comm, contents, root)
    return pattern


def _sum_on_root(comm: MPI.Comm, contents: Contents, root: int) -> Pattern:
    """A broadcast's tree, from the leaves up. Only the root has results."""
    parents, children = _tree(comm, root)

    def steps(values: Arrays, send: Sender) -> Steps:
        for child in reversed(children):
            others = yield child
            with np.errstate(all="ignore"):
                values = [np.asarray(np.add(a, b)) for a, b in zip(values, others, strict=True)]
        for parent in parents:
            send(parent, values)
        return () if parents else values

    name, manifest = f"sum (on rank {root})", _manifest(contents)
    outgoing, incoming = dict.fromkeys(parents, manifest), dict.fromkeys(children, manifest)
    results = [] if parents else [*contents.values()]
    pattern = Pattern(
        comm, name, "broadcast", name, outgoing, incoming, results, steps, caller(), True
    )
    pattern.make_transpose = functools.partial(broadcast, comm, contents, root)
    return pattern


def _tree(comm: MPI.Comm, root: int) -> tuple[list[int], list[int]]:
    """This rank's parent, if it has one, and its children in a binomial tree."""
    size, place = comm.size, (comm.rank - root) % comm.size
    span = place & -place or 1 << size.bit_length()
    distances = [1 << k for k in reversed(range(span.bit_length() - 1))]
    children = [(comm.rank + each) % size for each in distances if place + each < size]
    return [(comm.rank - span) % size] if place else [], children


def _election(comm: MPI.Comm, is_shared: Sequence[bool]) -> Pattern:
    """The rank that is first in the world counts, so that one does for all communicators."""
    base = allreduce(comm, {"results": ArraySpec((3, len(is_shared)), FLOAT32)}, "max")
    in_world = comm.group.Translate_ranks(range(comm.size), MPI.COMM_WORLD.group)
    is_first, name = in_world[comm.rank] == min(in_world), "comparison of the results"

    def steps(operands: Arrays, send: Sender) -> Steps:
        own = np.array([operands[0], np.negative(operands[0]), np.logical_not(is_shared)], FLOAT32)
        (found,) = yield from base.steps([own], send)
        most, least, is_own = found[0], -found[1], found[2] > 0
        with np.errstate(all="ignore"):
            differ = ~is_own & (most - least > _AGREEMENT * most)
        if differ.any():
            raise MessageMismatchError(
                f"the result that is differentiated at {base.origin} comes from allreduce or "
                f"broadcast, but its size goes from {least[differ][0]:g} to {most[differ][0]:g} "
                "among the ranks. If it is each rank's part of a loss, return its allreduce."
            )
        return [is_own | is_first]

    results = [ArraySpec((len(is_shared),), BOOL)]
    return Pattern(
        comm,
        name,
        base.label,
        name,
        base.outgoing,
        base.incoming,
        results,
        steps,
        base.origin,
        True,
    )


def _end_of_loop(comm: MPI.Comm, peer: int, loop: RunningLoop) -> Pattern:
    pattern = exchange(comm, "", END_OF_LOOP, {peer: {}}, {peer: {}})
    return replace(pattern, name=f"end of {loop.name}", purpose=_trips_of(loop))


def _verdict_on_loop(comm: MPI.Comm, loop: RunningLoop) -> Pattern:
    pattern, name = allreduce(comm, {}, "sum"), f"end of {loop.name}"
    return replace(pattern, name=name, label="verdict on loop", purpose=_trips_of(loop))


def _trips_of(loop: RunningLoop) -> str:
    return f"the end of a loop after {loop.trips} trip{'s' * (loop.trips != 1)}"


def _has_derivative(contents: Contents) -> bool:
    return any(spec.dtype.kind in "fc" for spec in contents.values())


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
