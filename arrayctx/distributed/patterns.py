"""Says which ranks send what to which others, in an exchange and in the collective operations.

Each function returns this rank's part of one operation, as a :class:`Pattern`.

The collectives are built from the same point-to-point messages as an exchange, and are not left to
MPI. So they have the same checks and time limit, the ranks need not start them in one order, and
their results treat NaN as NumPy does and have the same bits on every rank.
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
from arrayctx.distributed.channels import END_OF_LOOP
from arrayctx.distributed.loops import LoopRanks
from arrayctx.distributed.mpi import MPI
from arrayctx.distributed.packets import Signature
from arrayctx.distributed.requests import Arrays, MPITransfer, Sender, Steps
from arrayctx.graph.provenance import caller
from arrayctx.lazy import tracing
from arrayctx.util.integers import floor_power_of_two

#: The shapes and dtypes of the arrays in a message, by their paths.
Specs: TypeAlias = Mapping[str, ArraySpec]

REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}

#: The relative difference up to which ranks' checksums agree. They may have rounded differently.
_CHECKSUM_TOLERANCE = 1e-5


@dataclass(eq=False, repr=False)
class Pattern(MPITransfer):
    """A transfer over MPI, with what loops and derivatives need to know about it."""

    #: Whether all ranks of the communicator take part.
    is_collective: bool = False
    #: These make the results of :meth:`transposed` and :meth:`as_sum`, if there are any.
    make_transpose: Callable[[], Pattern] | None = None
    make_sum: Callable[[], Pattern] | None = None
    group: int | None = None

    def join(self, loop: RunningLoop) -> None:
        if not isinstance(loop.peers, LoopRanks):
            loop.peers = LoopRanks(_end_of_loop, _outcome_of_loop)
        loop.peers.add(self.comm, [*self.outgoing, *self.incoming], self.is_collective)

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
    sends: Mapping[int, Specs],
    receives: Mapping[int, Specs],
    is_collective: bool = False,
) -> Pattern:
    """Point-to-point messages. The operands are the arrays for each rank in *sends* in turn.

    The results likewise are those from each rank in *receives*. *kind* is the name of the user's
    call, for error messages. *is_collective* says that all ranks of *comm* take part.
    """

    def steps(operands: Arrays, send: Sender) -> Steps:
        remaining = iter(operands)
        for peer, specs in sends.items():
            send(peer, list(itertools.islice(remaining, len(specs))))
        results: list[HostArray] = []
        for peer in receives:
            results += yield peer
        return results

    ways = [f"{way} {_ranks(peers)}" for way, peers in [("to", sends), ("from", receives)] if peers]
    return Pattern(
        comm,
        name=f"{kind} ({', '.join([*ways, label])})",
        label=label,
        purpose="a message",
        outgoing={peer: _signature(specs) for peer, specs in sends.items()},
        incoming={peer: _signature(specs) for peer, specs in receives.items()},
        results=[spec for specs in receives.values() for spec in specs.values()],
        steps=steps,
        origin=caller(),
        is_collective=is_collective,
        make_transpose=lambda: exchange(comm, kind, label, receives, sends, is_collective),
    )


class _Round(NamedTuple):
    peer: int
    sends: bool
    receives: bool


def allreduce(comm: MPI.Comm, specs: Specs, op: str) -> Pattern:
    """An allreduce by recursive doubling.

    A rank beyond the greatest power of two sends its operands to a partner below that, and gets the
    results back from it.
    """
    rank, power_of_two = comm.rank, floor_power_of_two(comm.size)
    if rank >= power_of_two:
        rounds = [_Round(rank - power_of_two, True, True)]
    else:
        rounds = [_Round(rank ^ (1 << k), True, True) for k in range(power_of_two.bit_length() - 1)]
        if (extra := rank + power_of_two) < comm.size:
            rounds = [_Round(extra, False, True), *rounds, _Round(extra, True, False)]

    def steps(values: Arrays, send: Sender) -> Steps:
        for peer, sends, receives in rounds:
            if sends:
                send(peer, values)
            if receives:
                others = yield peer
                # Both ranks combine the operands in the same order, and so get the same bits.
                low, high = (values, others) if rank < peer else (others, values)
                with np.errstate(all="ignore"):
                    pairs = zip(low, high, strict=True)
                    values = (
                        others
                        if rank >= power_of_two
                        else [REDUCTIONS[op](*each) for each in pairs]
                    )
        return [np.asarray(each) for each in values]

    name, signature = f"allreduce ({op})", _signature(specs)
    outgoing = {each.peer: signature for each in rounds if each.sends}
    incoming = {each.peer: signature for each in rounds if each.receives}
    results = [*specs.values()]
    pattern = Pattern(comm, name, "allreduce", name, outgoing, incoming, results, steps, caller())
    pattern.is_collective = True
    if _has_derivative(specs):
        summed = functools.partial(allreduce, comm, specs, "sum")
        pattern.group, pattern.make_transpose = comm.py2f(), summed
        pattern.make_sum = None if op == "sum" else summed
    return pattern


def broadcast(comm: MPI.Comm, specs: Specs, root: int) -> Pattern:
    """A broadcast along a binomial tree. Only the root has operands.

    Each child also sends its parent an empty message, so that ranks which name different roots get
    an error.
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

    name, signature = f"broadcast (from rank {root})", _signature(specs)
    outgoing = dict.fromkeys(children, signature) | dict.fromkeys(parents, ())
    incoming = dict.fromkeys(parents, signature) | dict.fromkeys(children, ())
    results = [*specs.values()]
    pattern = Pattern(comm, name, "broadcast", name, outgoing, incoming, results, steps, caller())
    pattern.is_collective = True
    if _has_derivative(specs):
        pattern.group = comm.py2f()
        pattern.make_transpose = functools.partial(_sum_on_root, comm, specs, root)
    return pattern


def _sum_on_root(comm: MPI.Comm, specs: Specs, root: int) -> Pattern:
    """The transpose of a broadcast: a sum up the same tree. Only the root has results."""
    parents, children = _tree(comm, root)

    def steps(values: Arrays, send: Sender) -> Steps:
        for child in reversed(children):
            others = yield child
            with np.errstate(all="ignore"):
                values = [np.asarray(np.add(a, b)) for a, b in zip(values, others, strict=True)]
        for parent in parents:
            send(parent, values)
        return () if parents else values

    name, signature = f"sum (on rank {root})", _signature(specs)
    outgoing, incoming = dict.fromkeys(parents, signature), dict.fromkeys(children, signature)
    results = [] if parents else [*specs.values()]
    pattern = Pattern(comm, name, "broadcast", name, outgoing, incoming, results, steps, caller())
    pattern.is_collective = True
    pattern.make_transpose = functools.partial(broadcast, comm, specs, root)
    return pattern


def _tree(comm: MPI.Comm, root: int) -> tuple[list[int], list[int]]:
    """This rank's parent, if it has one, and its children in a binomial tree."""
    size, place = comm.size, (comm.rank - root) % comm.size
    span = place & -place or 1 << size.bit_length()
    distances = [1 << k for k in reversed(range(span.bit_length() - 1))]
    children = [(comm.rank + each) % size for each in distances if place + each < size]
    return [(comm.rank - span) % size] if place else [], children


def _election(comm: MPI.Comm, is_shared: Sequence[bool]) -> Pattern:
    """Chooses the rank that counts each shared value, and checks that all ranks have that value.

    It is the rank with the lowest number in ``COMM_WORLD``, so that different communicators choose
    the same one. One allreduce finds the greatest and the least checksum of each value, and whether
    any rank does not take it for shared.
    """
    base = allreduce(comm, {"results": ArraySpec((3, len(is_shared)), FLOAT32)}, "max")
    in_world = comm.group.Translate_ranks(range(comm.size), MPI.COMM_WORLD.group)
    is_first, name = in_world[comm.rank] == min(in_world), "comparison of the results"

    def steps(operands: Arrays, send: Sender) -> Steps:
        own = np.array([operands[0], np.negative(operands[0]), np.logical_not(is_shared)], FLOAT32)
        (found,) = yield from base.steps([own], send)
        most, least, is_own = found[0], -found[1], found[2] > 0
        with np.errstate(all="ignore"):
            differ = ~is_own & (most - least > _CHECKSUM_TOLERANCE * most)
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
        name=name,
        label=base.label,
        purpose=name,
        outgoing=base.outgoing,
        incoming=base.incoming,
        results=results,
        steps=steps,
        origin=base.origin,
        is_collective=True,
    )


def _end_of_loop(comm: MPI.Comm, peer: int, loop: RunningLoop) -> Pattern:
    """Empty messages whose purpose states the iteration count, so that a difference is an error."""
    pattern = exchange(comm, "", END_OF_LOOP, {peer: {}}, {peer: {}})
    return replace(pattern, name=f"end of {loop.name}", purpose=_trips_of(loop))


def _outcome_of_loop(comm: MPI.Comm, loop: RunningLoop) -> Pattern:
    """An empty allreduce, through which a fault on any rank reaches all of them."""
    pattern, name = allreduce(comm, {}, "sum"), f"end of {loop.name}"
    return replace(pattern, name=name, label="outcome of loop", purpose=_trips_of(loop))


def _trips_of(loop: RunningLoop) -> str:
    return f"the end of a loop after {loop.trips} iteration{'s' * (loop.trips != 1)}"


def _has_derivative(specs: Specs) -> bool:
    return any(spec.dtype.kind in "fc" for spec in specs.values())


def gather(comm: MPI.Comm, blocks: Mapping[int, Specs], root: int) -> Pattern:
    """Each other rank sends its operands to the root, whose results are all of those in turn.

    *blocks* has the types of what each rank sends. The root answers when it has received them all,
    so that every rank hears of a fault.
    """
    is_root = comm.rank == root
    senders = [rank for rank in range(comm.size) if rank != root] if is_root else [comm.rank]
    specs = [blocks.get(rank, {}) for rank in senders]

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

    to_root = dict(zip(senders if is_root else [root], map(_signature, specs), strict=True))
    answers: dict[int, Signature] = dict.fromkeys(to_root, ())
    outgoing, incoming = (answers, to_root) if is_root else (to_root, answers)
    name = f"gather (to rank {root})"
    results = [spec for block in specs for spec in block.values()] if is_root else []
    return Pattern(comm, name, "gather", name, outgoing, incoming, results, steps, caller())


def scatter(comm: MPI.Comm, sizes: Mapping[int, int], root: int) -> Pattern:
    """The root sends each other rank one of its operands, a byte array. Only it knows *sizes*."""
    others = [rank for rank in range(comm.size) if rank != root] if comm.rank == root else []

    def steps(operands: Arrays, send: Sender) -> Steps:
        for peer, operand in zip(others, operands, strict=True):
            send(peer, [operand])
        return () if comm.rank == root else (yield root)

    outgoing = {peer: (("a block", (sizes.get(peer, 0),), "uint8"),) for peer in others}
    name, incoming = f"split (from rank {root})", {} if comm.rank == root else {root: None}
    return Pattern(comm, name, "split", name, outgoing, incoming, (), steps, caller())


@dataclass(frozen=True)
class NotifyPeersOnError:
    """A context for checking an operation's arguments. An error in it is also sent to the peers.

    The ranks that would wait for this one in the *pattern* then raise at once. Only the pattern's
    ranks matter, and not its arrays. Nothing is sent while a function is being compiled.

    It is no ``contextlib.contextmanager``, whose frame would be taken for the user's line.
    """

    pattern: Callable[[], Pattern]

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and tracing.current.trace is None:
            self.pattern().open().abandon(error)


def _signature(specs: Specs) -> Signature:
    return tuple((path, spec.shape, spec.dtype.name) for path, spec in specs.items())


def _ranks(peers: Mapping[int, object]) -> str:
    return f"rank{'s' * (len(peers) > 1)} {' '.join(map(str, sorted(peers)))}"
